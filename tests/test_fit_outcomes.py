"""A fit says truthfully how it ended, and a remedy for imbalance helps."""

import warnings

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from stumpwise import AdaBoostClassifier, AdaBoostRegressor


@pytest.mark.parametrize("algorithm", ["SAMME", "SAMME.R", "real", "gentle", "logit"])
def test_undersampling_finds_the_rare_class(algorithm):
    X, y = make_classification(8000, 8, n_informative=4, weights=[0.96], random_state=1)

    def fit(**params):
        return AdaBoostClassifier(algorithm=algorithm, **params).fit(X[:4000], y[:4000])

    def recall(model):
        return balanced_accuracy_score(y[4000:], model.predict(X[4000:]))

    def auc(model):
        return roc_auc_score(y[4000:], model.decision_function(X[4000:]))

    plain, undersampled = fit(), fit(undersample=True)
    assert undersampled.n_estimators_ == 50
    assert recall(undersampled) > recall(plain) + 0.05
    assert auc(undersampled) > auc(plain) - 0.03


def test_a_fit_that_ran_all_its_rounds_says_so_after_going_back():
    X, y = make_classification(600, flip_y=0.3, random_state=0)
    model = AdaBoostClassifier(max_depth=3, early_stopping=True, n_iter_no_change=100).fit(X, y)
    assert (model.n_estimators_ < 50, model.stop_reason_) == (True, "n_estimators")
    assert model.set_params(n_iter_no_change=3).fit(X, y).stop_reason_ == "early_stopping"


@pytest.mark.filterwarnings("ignore:With learning_rate")
def test_a_fit_that_diverges_says_so():
    X, y = make_friedman1(200, random_state=0)
    model = AdaBoostRegressor(algorithm="gradient", learning_rate=5, n_estimators=500)
    with pytest.warns(UserWarning, match="diverged"):
        model.fit(X, y)
    assert model.stop_reason_ == "diverged"
    assert np.isfinite(model.predict(X)).all()


def test_a_classifier_that_is_worse_than_a_constant_says_so():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(3000, 6))
    y = np.digitize(X[:, 0] + rng.normal(size=3000), [1.8, 2.6, 3.2, 3.8])
    with pytest.warns(UserWarning, match=r"worse than it began.*largest class"):
        model = AdaBoostClassifier(algorithm="SAMME.R", max_depth=2).fit(X, y)
    assert model.score(X, y) < (y == 0).mean()


@pytest.mark.parametrize("algorithm", ["SAMME", "real", "gentle", "logit", "R2", "gradient"])
def test_sound_fits_to_pure_noise_are_not_warned_of(algorithm):
    rng = np.random.default_rng(0)
    for rows in 40, 3000:
        X, y = rng.normal(size=(rows, 3)), rng.normal(size=rows)
        with warnings.catch_warnings(action="error"):
            if algorithm in ("R2", "gradient"):
                AdaBoostRegressor(algorithm=algorithm).fit(X, y)
            else:
                AdaBoostClassifier(algorithm=algorithm).fit(X, y > 1)


def test_a_target_of_names_that_each_occur_once_is_warned_of():
    X = np.arange(200.0)[:, None]
    with pytest.warns(UserWarning, match="looks like ids"):
        AdaBoostClassifier(n_estimators=1).fit(X, [f"order {row}" for row in range(200)])


def test_two_leaves_are_the_same_stump_as_one_level():
    rng = np.random.default_rng(0)
    kind = rng.integers(0, 4, 600)
    X, y = np.array(list("abcd"))[kind, None], 2 * kind + rng.integers(0, 4, 600)
    by_leaves = AdaBoostClassifier(max_leaf_nodes=2).fit(X, y)
    assert by_leaves.rules() == AdaBoostClassifier(max_depth=1).fit(X, y).rules()
