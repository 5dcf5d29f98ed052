"""What the mathematics of two-class AdaBoost says must hold. H is half of SAMME's vote."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from stumpwise import AdaBoostClassifier
from support import classes_data

ROUNDS = 40


@pytest.fixture(scope="module", params=[1, 3], ids="depth {}".format)
def fit(request):
    """A model, its rows, their signs, and H after each round."""
    X, y = classes_data(500, flip=0.2)
    model = AdaBoostClassifier(n_estimators=ROUNDS, max_depth=request.param, calibration="none")
    model.fit(X, y)
    totals = np.cumsum(model.estimator_weights_)[:, np.newaxis]
    return model, X, 2 * y - 1, np.array(list(model.staged_decision_function(X))) * totals / 4


def test_an_error_of_a_fifth_gives_the_textbook_vote_and_factors():
    X, y = np.arange(10.0).reshape(-1, 1), np.array([0, 1, 0, 0, 0, 1, 1, 1, 0, 1])
    model = AdaBoostClassifier(n_estimators=2, criterion="error").fit(X, y)
    assert model.estimator_errors_[0] == pytest.approx(0.2)
    assert model.estimator_weights_[0] / 2 == pytest.approx(0.693, abs=5e-4)
    weights = np.where(model[0].predict(X) == y, 0.5, 2.0)
    assert model.estimator_errors_[1] == pytest.approx(
        np.average(model[1].predict(X) != y, weights=weights)
    )


def test_the_rows_just_misclassified_hold_half_of_the_weight(fit):
    model, X, signs, H = fit
    for tree, scores in zip(model, H, strict=True):
        wrong = 2 * tree.predict(X) - 1 != signs
        assert np.average(wrong, weights=np.exp(-signs * scores)) == pytest.approx(0.5, abs=1e-9)


def test_the_exponential_loss_is_the_product_of_the_normalisers_and_bounds_the_error(fit):
    model, X, signs, H = fit
    errors = model.estimator_errors_
    bound = np.cumprod(2 * np.sqrt(errors * (1 - errors)))
    assert_allclose(np.exp(-signs * H).mean(axis=1), bound, rtol=1e-9)
    assert np.all(1 - np.array(list(model.staged_score(X, signs > 0))) <= bound)


def test_the_natural_probability_is_the_sigmoid_of_twice_the_vote(fit):
    model, X, _, H = fit
    assert_allclose(model.predict_proba(X)[:, 1], expit(2 * H[-1]), atol=1e-12)


def test_the_loss_is_least_at_half_the_log_odds():
    X = np.repeat([[0.0], [1.0]], 100, axis=0)
    y = np.r_[np.arange(100) < 30, np.arange(100) < 90]
    model = AdaBoostClassifier(n_estimators=200, calibration="none").fit(X, y)
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.3, 0.9], atol=1e-4)


def test_the_textbook_stump_has_the_least_error_of_all():
    X, y = classes_data(80, flip=0.3)
    model = AdaBoostClassifier(n_estimators=15, criterion="error").fit(X, y)
    w = np.full(len(y), 1 / len(y))
    for tree, error, vote in zip(
        model, model.estimator_errors_, model.estimator_weights_, strict=True
    ):
        errors = np.array(
            [w @ ((values > threshold) != y) for values in X.T for threshold in values]
        )
        assert error == pytest.approx(min(errors.min(), 1 - errors.max()), abs=1e-12)
        w = w * np.exp(vote * (tree.predict(X) != y))
        w /= w.sum()


@pytest.mark.parametrize("rescale", [np.exp, np.cbrt, lambda X: 1e-30 * X, lambda X: X + 1e6])
def test_an_increasing_rescaling_changes_no_training_prediction(rescale):
    X, y = classes_data(classes=3)
    plain, scaled = (AdaBoostClassifier(max_depth=2).fit(each, y) for each in (X, rescale(X)))
    assert_array_equal(plain.decision_function(X), scaled.decision_function(rescale(X)))
