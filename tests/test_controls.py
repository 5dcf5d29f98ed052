"""Each control helps on the kind of data that it is for."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from stumpwise import AdaBoostClassifier

SEEDS = range(3)


def error_with_wrong_labels(**params):
    """A tenth of the training labels are flipped, and none of the test labels."""
    errors = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(6_000, 5))
        y = (X[:, 0] > -0.5) & (X[:, 1] > -0.6)
        noisy = y[:1_000] ^ (rng.random(1_000) < 0.1)
        model = AdaBoostClassifier(n_estimators=300, max_depth=3, calibration="none", **params)
        errors.append(1 - model.fit(X[:1_000], noisy).score(X[1_000:], y[1_000:]))
    return np.mean(errors)


def balanced_error_at_1_to_100(**params):
    errors = []
    for seed in SEEDS:
        X, y = make_classification(
            30_300, 8, n_informative=4, weights=[100 / 101], flip_y=0, random_state=seed
        )
        model = AdaBoostClassifier(max_depth=3, calibration="none", **params)
        model.fit(X[:10_100], y[:10_100])
        errors.append(1 - balanced_accuracy_score(y[10_100:], model.predict(X[10_100:])))
    return np.mean(errors)


@pytest.mark.parametrize("control", [{"weight_bounds": (0.0, 3.0)}, {"early_stopping": True}])
def test_it_helps_with_wrong_labels(control):
    assert error_with_wrong_labels(**control) < 0.8 * error_with_wrong_labels()


@pytest.mark.parametrize("control", [{"class_weight": "balanced"}, {"undersample": True}])
def test_it_helps_with_a_rare_class(control):
    assert balanced_error_at_1_to_100(**control) < 0.7 * balanced_error_at_1_to_100()


def test_the_temperature_follows_the_weights_of_the_validation_rows():
    X, y = make_classification(4_000, flip_y=0.1, random_state=0)
    (X, X_held), (y, y_held) = np.split(X, 2), np.split(y, 2)
    is_wrong = AdaBoostClassifier().fit(X, y).predict(X_held) != y_held
    weights = np.where(is_wrong, 3.0, 1.0)
    model = AdaBoostClassifier().fit(X, y, eval_set=(X_held, y_held, weights))
    votes = model.decision_function(X_held)[:, None]
    oracle = LogisticRegression(C=1e9, fit_intercept=False).fit(votes, y_held, weights)
    np.testing.assert_allclose(model.predict_proba(X_held), oracle.predict_proba(votes), atol=0.01)
