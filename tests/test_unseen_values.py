"""Missing values and categories that a fit never saw follow the sample weight."""

import numpy as np
import pandas as pd
import pytest

from stumpwise import AdaBoostClassifier, AdaBoostRegressor

CLASSIFIERS = [
    {},
    {"min_samples_leaf": 2},
    {"min_samples_split": 4},
    {"subsample": 0.9},
    {"weight_trimming": 0.01},
    {"undersample": True},
    {"class_weight": "balanced"},
    *({"algorithm": name} for name in ("SAMME.R", "real", "gentle", "logit", "gradient")),
]
REGRESSORS = [{}, {"algorithm": "gradient"}, {"algorithm": "gradient", "subsample": 0.9}]
MODELS = [
    *(AdaBoostClassifier(calibration="none", **params) for params in CLASSIFIERS),
    *(AdaBoostRegressor(max_depth=1, **params) for params in REGRESSORS),
]


def table(values, kind):
    if kind == "number":
        return pd.DataFrame({"x": np.array(values, float)})
    return pd.DataFrame({"x": [None if value is None else f"c{value}" for value in values]})


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("kind", ["number", "category"])
@pytest.mark.parametrize("heavy", [0, 1])
def test_they_go_with_the_few_heavy_rows(model, kind, heavy):
    y = np.where(np.arange(200) < 60, heavy, 1 - heavy)
    model.set_params(n_estimators=5, random_state=0).fit(table(y, kind), y, 1 + 3 * (y == heavy))
    scores = getattr(model, "decision_function", model.predict)
    on_heavy, on_light, *unseen = scores(table([heavy, 1 - heavy, None, 7], kind))
    assert on_heavy != on_light
    assert unseen[0] == on_heavy
    assert kind == "number" or unseen[1] == on_heavy


@pytest.mark.parametrize("algorithm", ["SAMME", "gentle", "logit"])
@pytest.mark.parametrize("kind", ["number", "category"])
@pytest.mark.parametrize("weight", [2, 3, 5, 7, 11])
@pytest.mark.parametrize("first", [0, 1])
def test_a_tie_between_a_weight_and_repeated_rows_is_a_tie(algorithm, kind, weight, first):
    y = np.array([first] * 4 + [1 - first] * 4 * weight)
    weights = np.where(y == first, weight, 1)
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=1, calibration="none")
    repeated = y.repeat(weights)
    unseen = table([None], kind)
    expected = model.fit(table(repeated, kind), repeated).predict(unseen)
    assert model.fit(table(y, kind), y, weights).predict(unseen) == expected


@pytest.mark.parametrize("kind", ["number", "category"])
def test_a_row_outside_the_sample_is_trained_on_where_it_is_predicted(kind):
    """Most samples lack the one missing value, which still sets the value of its leaf."""
    y = (np.arange(200) >= 150) * 1.0
    X = table([None, *y[1:]], kind)
    y[0] = 100
    for seed in range(8):
        params = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1.0, "subsample": 0.2}
        model = AdaBoostRegressor(algorithm="gradient", random_state=seed, **params)
        predicted = model.fit(X, y).predict(X)
        beside = predicted == predicted[0]
        assert predicted[0] == pytest.approx(y[beside].mean())
