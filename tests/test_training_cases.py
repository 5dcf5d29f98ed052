"""Small inputs on which AdaBoost is easy to get wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.dummy import DummyRegressor
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from stumpwise import AdaBoostClassifier, AdaBoostRegressor
from support import classes_data, no_warnings, numbers_data, splits

FOUR_ROWS = np.arange(4.0).reshape(-1, 1)
HALVES = [0, 0, 1, 1]


def neighbours(start, dtype):
    values = [dtype(start)]
    while len(values) < 4:
        values.append(np.nextafter(values[-1], dtype(np.inf)))
    return np.array(values)


def assert_finite(model, X):
    outputs = (model.predict_proba(X), model.predict_log_proba(X), model.decision_function(X))
    for values in (*outputs, model.estimator_weights_, model.feature_importances_):
        assert np.isfinite(values).all()


@pytest.mark.parametrize(
    "values",
    [
        1.7e9 + np.arange(4),
        np.arange(1, 5) * 1e-9,
        np.array([-1e300, 1e300, 1.7e308, 1.79e308]),
        *(neighbours(start, dtype) for start in (0, 1, -3) for dtype in (np.float32, np.float64)),
    ],
    ids=str,
)
def test_values_are_compared_in_their_own_precision(values):
    X = values.reshape(-1, 1)
    model = AdaBoostClassifier().fit(X, HALVES)
    assert (len(model), model.stop_reason_) == (1, "perfect_fit")
    assert_array_equal(model.predict(X), HALVES)
    assert_array_equal(model[0].predict(X), HALVES)


def test_a_perfect_first_tree_is_confident_and_finite():
    model = AdaBoostClassifier(learning_rate=0.3).fit(FOUR_ROWS, HALVES)
    assert (model.estimator_weights_[0], model.estimator_errors_[0]) == (1, 0)
    assert not model.estimator_weights_[1:].any() and model.estimator_errors_[1:].all()
    assert_finite(model, FOUR_ROWS)
    assert model.predict_proba(FOUR_ROWS)[range(4), HALVES].min() > 0.9


def test_a_later_perfect_tree_is_not_outvoted():
    X = np.array([(1, 1), (1, 0), (4, 3), (3, 0), (4, 3), (3, 5), (5, 4)])
    y = [0, 0, 0, 1, 0, 1, 0]
    model = AdaBoostClassifier(max_depth=2).fit(X, y)
    assert (len(model), model.stop_reason_, model.score(X, y)) == (2, "perfect_fit", 1)
    assert model.estimator_weights_[1] == pytest.approx(1 + model.estimator_weights_[0])


@pytest.mark.parametrize(
    ("X", "y", "frequencies"),
    [
        (np.ones((10, 2)), [0] * 5 + [1] * 5, [0.5, 0.5]),
        (np.ones((10, 2)), [0] * 3 + [1] * 7, [0.3, 0.7]),
        (np.ones((10, 2)), [0] * 2 + [1] * 5 + [2] * 3, [0.2, 0.5, 0.3]),
        ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], [0.5, 0.5]),
    ],
)
def test_with_nothing_to_learn_the_model_gives_the_class_frequencies(X, y, frequencies):
    with pytest.warns(UserWarning, match="deeper") as caught:
        model = AdaBoostClassifier().fit(X, y)
    assert (len(caught), model.stop_reason_) == (1, "no_better_than_chance")
    assert_allclose(model.predict_proba(X), [frequencies] * len(y), atol=1e-9)
    assert_array_equal(model.predict(X), np.argmax(frequencies))
    assert_finite(model, X)


def test_probabilities_are_near_the_true_rates():
    X = np.repeat([[0.0], [1.0]], 2_000, axis=0)
    y = np.r_[np.arange(2_000) < 600, np.arange(2_000) < 1_980]
    shares = AdaBoostClassifier().fit(X, y).predict_proba([[0], [1]])[:, 1]
    assert_allclose(shares, [0.30, 0.99], atol=0.01)


@pytest.mark.parametrize("algorithm", ["SAMME", "SAMME.R", "real", "gentle", "logit"])
def test_one_class_is_what_every_method_gives(algorithm):
    model = AdaBoostClassifier(algorithm=algorithm).fit(FOUR_ROWS, ["a"] * 4)
    for labels in (model.predict(FOUR_ROWS), *model.staged_predict(FOUR_ROWS)):
        assert labels.tolist() == ["a"] * 4
    for shares in (model.predict_proba(FOUR_ROWS), *model.staged_predict_proba(FOUR_ROWS)):
        assert shares.tolist() == [[1]] * 4
    for votes in (model.decision_function(FOUR_ROWS), *model.staged_decision_function(FOUR_ROWS)):
        assert votes.tolist() == [[0]] * 4
    assert list(model.staged_score(FOUR_ROWS, ["a"] * 4)) == [1]


@pytest.mark.parametrize("whole_class", [False, True])
def test_rows_of_weight_zero_count_as_absent(whole_class):
    X, y = classes_data(classes=4)
    kept = y != 1 if whole_class else np.arange(len(y)) % 3 > 0
    options = {"max_depth": 2, "min_samples_leaf": 5, "calibration": "none"}
    with no_warnings():
        weighted = AdaBoostClassifier(**options).fit(X, y, kept.astype(float))
    without = AdaBoostClassifier(**options).fit(X[kept], y[kept])
    assert splits(weighted) == splits(without)
    assert_allclose(weighted.estimator_weights_, without.estimator_weights_, atol=1e-9)
    assert weighted.classes_.tolist() == [0, 1, 2, 3]
    expected = np.zeros((len(y), 4))
    expected[:, without.classes_] = without.predict_proba(X)
    assert_allclose(weighted.predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize("scale", [1e308, 1e-308, 5e-324, 7])
def test_the_scale_of_the_weights_does_not_matter(scale):
    X, y = classes_data()
    plain, scaled = (AdaBoostClassifier().fit(X, y, w) for w in (None, np.full(len(y), scale)))
    assert splits(scaled) == splits(plain)
    assert_allclose(scaled.predict_proba(X), plain.predict_proba(X), atol=1e-9)


def test_a_whole_number_weight_gives_the_trees_of_that_many_copies():
    X, y = classes_data()
    copies = np.random.default_rng(0).integers(1, 4, len(y))
    weighted = AdaBoostClassifier().fit(X, y, copies)
    repeated = AdaBoostClassifier().fit(X.repeat(copies, axis=0), y.repeat(copies))
    assert splits(weighted) == splits(repeated)
    assert_allclose(weighted.estimator_weights_, repeated.estimator_weights_, atol=1e-9)


@pytest.mark.parametrize("rate", [2, 5, 23, 1e6])
def test_a_step_that_cannot_lower_the_loss_stays_finite_and_warns_once(rate):
    X, y = load_iris(return_X_y=True)
    with pytest.warns(UserWarning, match="learning_rate") as caught:
        model = AdaBoostClassifier(learning_rate=rate).fit(X, y)
    assert len(caught) == 1
    assert_finite(model, X)


def test_votes_past_the_range_of_exp_stay_finite():
    X, y = classes_data(flip=0.2)
    model = AdaBoostClassifier(n_estimators=5_000, max_depth=4).fit(X, y)
    assert len(model) == 5_000 and model.estimator_weights_.sum() > 2_000
    assert_finite(model, X)
    assert model.score(X, y) == 1


def test_other_estimators_get_weights_of_mean_one():
    X, y = load_breast_cancer(return_X_y=True)
    boosted = AdaBoostClassifier(SVC(), n_estimators=5).fit(X[::2], y[::2])
    alone = SVC().fit(X[::2], y[::2])
    assert_array_equal(boosted[0].predict(X), alone.predict(X))
    assert boosted.score(X[1::2], y[1::2]) > alone.score(X[1::2], y[1::2]) - 0.03


def test_an_estimator_that_takes_no_weights_is_boosted_on_resamples():
    X, y = classes_data(600)
    model = AdaBoostClassifier(KNeighborsClassifier(), n_estimators=8).fit(X[::2], y[::2])
    assert len({tuple(learner.predict(X)) for learner in model}) == len(model) > 1
    assert model.score(X[1::2], y[1::2]) > 0.75


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostRegressor])
def test_base_estimator_is_answered_with_its_new_name(kind):
    with pytest.raises(TypeError, match="write estimator="):
        kind(base_estimator=SVC())
    with pytest.raises(TypeError, match="write estimator__C="):
        kind(SVC()).set_params(base_estimator__C=2)


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf, None])
def test_a_bad_weight_is_refused_by_row(weight):
    with pytest.raises(ValueError, match="row 2"):
        AdaBoostClassifier().fit(FOUR_ROWS, HALVES, [1, 1, weight, 1])


def test_many_whole_number_labels_get_one_warning_that_points_to_the_regressor():
    X, _ = classes_data(500)
    y = np.argsort(np.argsort(X[:, 0])) * 179 // 500
    with pytest.warns(UserWarning, match="(?i)regress") as caught:
        model = AdaBoostClassifier(n_estimators=5).fit(X, y)
    assert (len(caught), model.n_classes_) == (1, 179)


@pytest.mark.parametrize("options", [{}, {"algorithm": "gradient", "learning_rate": 0.3}], ids=str)
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1, 1.7e9), (1e100, 0), (1e-100, 0)])
def test_the_scale_of_a_regression_target_does_not_matter(scale, shift, options):
    X, y = numbers_data()
    plain = AdaBoostRegressor(**options).fit(X, y).score(X, y)
    predicted = AdaBoostRegressor(**options).fit(X, y * scale + shift).predict(X)
    assert plain > 0.75
    assert r2_score(y, (predicted - shift) / scale) == pytest.approx(plain, abs=0.005)


def test_r2_goes_back_to_its_best_round_when_the_training_loss_rises():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(500, 1))
    y = 3 * X[:, 0] + rng.lognormal(size=500)
    model = AdaBoostRegressor(n_estimators=200, loss="exponential", learning_rate=0.1).fit(X, y)
    assert model.stop_reason_ == "training_loss_rose" and len(model) < 200
    assert model.score(X, y) == pytest.approx(max(model.staged_score(X, y)))
    assert model.score(X, y) > 0.15


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator", [None, DummyRegressor()])
def test_r2_whose_first_learner_is_rejected_stays_finite(estimator):
    X, y = np.ones((40, 2)), np.arange(40.0) % 2
    model = AdaBoostRegressor(estimator).fit(X, y)
    assert (len(model), model.stop_reason_) == (1, "no_better_than_chance")
    assert_allclose(model.predict(X), 0.5, atol=0.25)
    if estimator is None:
        assert model.feature_importances_.tolist() == [0, 0]


@pytest.mark.parametrize("algorithm", ["R2", "gradient"])
def test_a_constant_target_is_predicted_exactly(algorithm):
    X, _ = numbers_data()
    model = AdaBoostRegressor(algorithm=algorithm).fit(X, np.full(len(X), 0.1))
    assert model.stop_reason_ == "perfect_fit"
    assert_array_equal(model.predict(X), 0.1)
    assert_array_equal(model.feature_importances_, 0)
