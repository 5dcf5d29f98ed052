"""A lower learning rate needs more rounds. Writes rounds_and_rate.png."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_classification

from stumpwise import AdaBoostClassifier

X, y = make_classification(6000, 12, n_informative=8, flip_y=0.1, random_state=0)
figure, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
print("rate  best round  held-out error there  at the end")
for rate in (1.0, 0.3, 0.1, 0.03):
    model = AdaBoostClassifier(
        n_estimators=500, learning_rate=rate, max_depth=3, algorithm="gentle"
    )
    # One fit gives the error at every number of rounds.
    history = model.fit(X[:2000], y[:2000]).diagnose(X[2000:], y[2000:]).history
    errors = history["held_out_error"]
    print(f"{rate:<4}  {errors.argmin() + 1:>10}  {errors.min():>20.1%}  {errors[-1]:>10.1%}")
    ax.semilogx(history["round"], 100 * errors, label=f"learning_rate={rate}")
ax.set(xlabel="Round", ylabel="Held-out error (%)")
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False)
figure.savefig("rounds_and_rate.png")
