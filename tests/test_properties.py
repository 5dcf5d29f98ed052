"""What must hold for any parameters on any table, tried on seeded random ones."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from stumpwise import AdaBoostClassifier, AdaBoostRegressor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SEEDS = range(120)
#: These include the sizes around the blocks in which rows are predicted, and one past the samples
#: that a fit takes of large tables.
ROWS = [23, 64, 127, 257, 258, 259, 515, 1026, 4500]


def odd_table(rng, rows):
    """Heavy tails, ties, gaps, a constant, a flag and categories, and a noisy function of them."""
    tail = rng.standard_cauchy(rows)
    gappy = np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows))
    kind = rng.choice(["ash", "elm", "oak", "yew", None], rows)
    X = pd.DataFrame(
        {
            "smooth": rng.normal(size=rows).astype("float32"),
            "tail": tail,
            "steps": rng.integers(0, 4, rows),
            "gappy": gappy,
            "constant": 1.0,
            "flag": rng.random(rows) < 0.2,
            "kind": kind,
        }
    )
    signal = X.smooth + np.tanh(tail) + np.isnan(gappy) + (kind == "oak") + rng.normal(size=rows)
    return X, signal.to_numpy()


def random_case(seed, *, may_sample):
    """An estimator and its data. Without `may_sample`, it samples, holds out and counts no rows."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    X, signal = odd_table(rng, pick(*ROWS))
    params = {
        "n_estimators": pick(2, 5, 9),
        "learning_rate": pick(0.1, 0.5, 1.0),
        "learning_rate_decay": pick(1.0, 1.0, 0.8),
        "max_depth": pick(1, 2, 3),
        "max_features": pick(None, None, 4),
        "min_weight_fraction_leaf": pick(0.0, 0.0, 0.0312),
        "random_state": seed,
    }
    if may_sample:
        params |= {"subsample": pick(1.0, 0.7), "min_samples_leaf": pick(1, 4)}
    if rng.random() < 0.35:
        losses = [("gradient", "squared_error"), ("gradient", "huber"), ("gradient", "huber")]
        algorithm, loss = pick(*losses, *[("R2", "linear"), ("R2", "square")] * may_sample)
        y = signal * pick(1e-6, 1, 1e6) + pick(0, 0, 1000)
        return AdaBoostRegressor(algorithm=algorithm, loss=loss, **params), X, y
    algorithm = pick("SAMME", "SAMME.R", "gentle", "logit", *["real"] * may_sample)
    params |= {"algorithm": algorithm, "class_weight": pick(None, None, "balanced")}
    params["calibration"] = pick("auto", "none") if may_sample else "none"
    if algorithm != "logit":
        params |= {"weight_bounds": pick(None, (0.2, 5)), "criterion": pick("gini", "entropy")}
    y = np.digitize(signal, np.quantile(signal, pick([0.5], [0.85], [0.3, 0.6, 0.9])))
    return AdaBoostClassifier(**params), X, y


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_the_rows_changes_nothing(seed):
    model, X, y = random_case(seed, may_sample=False)
    rng = np.random.default_rng(seed)
    weights, order = rng.integers(0, 4, len(y)), rng.permutation(len(y))
    shuffled = clone(model).fit(X.iloc[order], y[order], weights[order])
    unseen = odd_table(rng, 200)[0].mask(rng.random((200, X.shape[1])) < 0.1).astype({"flag": bool})
    assert (outputs(shuffled, unseen) == outputs(model.fit(X, y, weights), unseen)).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_integer_weights_equal_repeated_rows(seed):
    model, X, y = random_case(seed, may_sample=False)
    rng = np.random.default_rng(seed)
    weights = rng.integers(0, 4, len(y))
    repeats = np.repeat(np.arange(len(y)), weights)
    repeated, seen = clone(model).fit(X.iloc[repeats], y[repeats]), X[weights > 0]
    expected = outputs(model.fit(X, y, weights), seen)
    assert outputs(repeated, seen) == pytest.approx(expected, rel=1e-9, abs=1e-9 * np.ptp(y))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_warm_start_equals_one_longer_fit(seed):
    model, X, y = random_case(seed, may_sample=True)
    rounds = model.n_estimators
    in_two = clone(model).set_params(n_estimators=rounds // 2, warm_start=True).fit(X, y)
    first_rounds, first_outputs = in_two.n_estimators_, in_two.predict(X)
    in_two.set_params(n_estimators=rounds).fit(X, y)
    assert (list(in_two.staged_predict(X))[first_rounds - 1] == first_outputs).all()
    # One fit of R2 may go back to before the rounds that a warm start has to keep.
    if model.fit(X, y).n_estimators_ >= first_rounds:
        assert (outputs(in_two, X) == outputs(model, X)).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_stages_and_curves_equal_direct_scores(seed):
    model, X, y = random_case(seed, may_sample=True)
    stages = list(model.fit(X, y).staged_predict(X))
    assert (stages[-1] == model.predict(X)).all()
    if hasattr(model, "classes_"):
        assert list(model.staged_predict_proba(X))[-1] == pytest.approx(model.predict_proba(X))
        errors = [(stage != y).mean() for stage in stages]
    else:
        errors = [np.abs(stage - y).mean() for stage in stages]
    assert model.diagnose(X, y).history["training_error"] == pytest.approx(errors)
