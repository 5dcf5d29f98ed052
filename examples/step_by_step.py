"""AdaBoost on ten points, one round at a time, with its weights and votes."""

import numpy as np

from stumpwise import AdaBoostClassifier

X = np.arange(10.0).reshape(-1, 1)
y = np.array([1, 1, -1, -1, -1, -1, 1, 1, 1, -1])


def show(name: str, values: np.ndarray, form: str) -> None:
    print(f"  {name:<8}", *(f"{value:>6{form}}" for value in values))


show("x", X[:, 0], ".0f")
show("y", y, "d")
weights = np.full(10, 0.1)
for rounds in (1, 2, 3):
    # criterion="error" gives the textbook's stump: the one that gets the least weight wrong.
    model = AdaBoostClassifier(n_estimators=rounds, criterion="error").fit(X, y)
    stump, error = model.estimators_[-1].predict(X), model.estimator_errors_[-1]
    alpha = 0.5 * np.log((1 - error) / error)
    print(f"\nRound {rounds}: error {error:.3f}, so alpha = ln((1 - e) / e) / 2 = {alpha:.3f}")
    show("weight", weights, ".3f")
    show("stump", stump, "d")
    show("ensemble", model.predict(X), "d")

    # The textbook's update, by hand, gives the model's own weights. Its vote is twice alpha.
    weights = weights * np.exp(-alpha * y * stump)
    weights /= weights.sum()
    assert np.allclose(weights, model.boosted_weights(X, y))
    assert np.isclose(2 * alpha, model.estimator_weights_[-1])

print(f"\nNo one stump gets all ten right, but these three score {model.score(X, y):.0%}:\n")
print(model.rules())
