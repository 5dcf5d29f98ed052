"""Features with thousands of categories: their signal is found, and their noise is not fitted."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.neighbors import KNeighborsClassifier

import stumpwise
from stumpwise import AdaBoostClassifier, AdaBoostRegressor
from support import into_classes, saved_bytes

GRADIENT = {"algorithm": "gradient", "max_depth": 4, "learning_rate": 0.1, "n_estimators": 60}


def customers(rows, names, effect):
    """A number and an id, and a noisy score to which each id adds an amount of its own."""
    rng = np.random.default_rng(0)
    size, ids = rng.normal(size=rows), rng.integers(names, size=rows)
    frame = pd.DataFrame({"size": size, "id": np.char.add("c", ids.astype(str))})
    return frame, size + effect * rng.normal(size=names)[ids] + rng.normal(size=rows)


def held_out_loss(X, score, classes, weights=None):
    half = len(X) // 2
    weights = weights if weights is None else weights[:half]
    if not classes:
        model = AdaBoostRegressor(**GRADIENT).fit(X[:half], score[:half], weights)
        return mean_squared_error(score[half:], model.predict(X[half:])) ** 0.5
    y = into_classes(score, classes)
    model = AdaBoostClassifier(**GRADIENT, calibration="none").fit(X[:half], y[:half], weights)
    return log_loss(y[half:], model.predict_proba(X[half:]))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_random_ids_cost_under_one_percent(classes, is_weighted):
    X, score = customers(12_000, 300, effect=0)
    weights = np.random.default_rng(1).integers(1, 4, len(X)) if is_weighted else None
    with_ids, without = (held_out_loss(own, score, classes, weights) for own in (X, X[["size"]]))
    assert with_ids < 1.01 * without


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_ids_that_matter_are_used(classes):
    X, score = customers(12_000, 300, effect=1)
    assert held_out_loss(X, score, classes) < 0.87 * held_out_loss(X[["size"]], score, classes)


def test_a_smoothed_model_is_the_same_for_any_threads_and_order_of_rows():
    X, score = customers(20_000, 500, effect=0.5)
    y, order = score > 0, np.random.default_rng(0).permutation(len(X))
    params = GRADIENT | {"max_depth": 8, "n_estimators": 8, "calibration": "none"}
    one = AdaBoostClassifier(**params, n_jobs=1).fit(X, y)
    two = AdaBoostClassifier(**params, n_jobs=2).fit(X.iloc[order], y[order])
    assert saved_bytes(one) == saved_bytes(two)


def test_a_column_keeps_as_many_categories_as_the_manual_says(tmp_path):
    ids = np.arange(17_000).repeat(10)
    X = pd.DataFrame({"id": pd.Categorical.from_codes(ids, [f"c{n}" for n in range(17_000)])})
    model = AdaBoostRegressor(algorithm="gradient", n_estimators=1).fit(X, ids % 2)
    model.save(tmp_path / "model.bin")
    predicted = stumpwise.load(tmp_path / "model.bin").predict(X[::10])
    (kind,) = json.loads(saved_bytes(model))["schema"]["kinds"]
    kept = [int(name[1:]) for name in kind["categories"]]
    assert len(kept) == 16_384
    assert_array_equal(predicted[kept].round(), np.array(kept) % 2)


@pytest.mark.parametrize("algorithm", ["SAMME", "gentle", "gradient", "gbm"])
@pytest.mark.parametrize("rows", [1_000, 30_000])
def test_max_categories_leaves_a_feature_alone(algorithm, rows):
    X, score = customers(rows, 40, effect=1)
    params = {"algorithm": algorithm, "max_depth": 3, "n_estimators": 5}
    y, sizes = score > 0, X[["size"]]
    under, at = (AdaBoostClassifier(**params, max_categories=most).fit(X, y) for most in (39, 40))
    expected = AdaBoostClassifier(**params).fit(sizes, y).decision_function(sizes)
    assert_array_equal(under.decision_function(X), expected)
    assert at.feature_importances_[1] > 0.1


def test_max_categories_is_checked():
    X, score = customers(50, 5, effect=1)
    with pytest.raises(ValueError, match="max_categories must be at least 1"):
        AdaBoostRegressor(max_categories=0).fit(X, score)
    with pytest.raises(ValueError, match="max_categories cannot be combined with estimator"):
        AdaBoostClassifier(KNeighborsClassifier(), max_categories=3).fit(X[["size"]], score > 0)
