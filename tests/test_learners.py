"""Weak learners and losses of the user's own."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier

import stumpwise
from stumpwise import AdaBoostClassifier, AdaBoostRegressor
from support import classes_data, into_classes, mixed_frame, numbers_data, saved_bytes, splits


class CustomTree(DecisionTreeClassifier):
    """A subclass might do anything, so the engine must not stand in for it."""


@pytest.mark.parametrize(
    ("tree", "options"),
    [
        (DecisionTreeClassifier(max_depth=2, random_state=5), {"max_depth": 2}),
        (DecisionTreeClassifier(min_samples_leaf=9), {"max_depth": 1000, "min_samples_leaf": 9}),
        (
            DecisionTreeClassifier(max_depth=3, criterion="log_loss", max_features="sqrt"),
            {"max_depth": 3, "criterion": "entropy", "max_features": "sqrt"},
        ),
    ],
)
def test_a_scikit_learn_tree_is_grown_by_the_engine(tree, options):
    X, y = classes_data()
    mapped = AdaBoostClassifier(tree, n_estimators=5).fit(X, y)
    assert saved_bytes(mapped) == saved_bytes(
        AdaBoostClassifier(n_estimators=5, **options).fit(X, y)
    )
    assert mapped.estimator_ is tree and not hasattr(tree, "tree_")


def test_a_scikit_learn_regression_tree_is_grown_by_the_engine():
    mapped = AdaBoostRegressor(DecisionTreeRegressor(max_depth=4)).fit(*numbers_data())
    assert saved_bytes(mapped) == saved_bytes(AdaBoostRegressor(max_depth=4).fit(*numbers_data()))


@pytest.mark.parametrize(
    "option", [{"ccp_alpha": 0.01}, {"splitter": "random"}, {"class_weight": "balanced"}], ids=str
)
def test_a_tree_option_that_the_engine_lacks_is_not_dropped(option):
    tree = DecisionTreeClassifier(max_depth=2, **option)
    model = AdaBoostClassifier(tree, n_estimators=3).fit(*classes_data())
    assert all(learner.get_params().items() >= option.items() for learner in model)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"algorithm": "SAMME.R"},
        {"subsample": 0.6},
        {"early_stopping": True, "n_iter_no_change": 2},
    ],
    ids=str,
)
def test_a_custom_stump_gives_the_model_of_the_built_in_one(options, classes):
    X, y = classes_data(400, classes, flip=0.2)
    y = np.array(["c", "a", "b"])[y]
    shared = {"n_estimators": 12, "calibration": "none", **options}
    built_in = AdaBoostClassifier(min_samples_leaf=20, **shared).fit(X, y)
    custom = AdaBoostClassifier(CustomTree(max_depth=1, min_samples_leaf=20), **shared).fit(X, y)
    assert all(type(learner) is CustomTree for learner in custom)
    assert splits(custom) == splits(built_in)
    for name in ("staged_predict_proba", "staged_decision_function"):
        assert_allclose(list(getattr(custom, name)(X)), list(getattr(built_in, name)(X)), atol=1e-9)
    assert_array_equal(custom.predict(X), built_in.predict(X))
    assert_allclose(custom.feature_importances_, built_in.feature_importances_, atol=1e-9)


def test_boosted_naive_bayes_is_scikit_learns():
    X, y = classes_data(classes=3)
    ours = AdaBoostClassifier(GaussianNB(), n_estimators=6, calibration="sklearn").fit(X, y)
    theirs = ensemble.AdaBoostClassifier(GaussianNB(), n_estimators=6).fit(X, y)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, atol=1e-9)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert not hasattr(ours, "feature_importances_")


def test_each_round_gets_a_seed_of_its_own_and_fits_repeat():
    def seeds(random_state):
        model = AdaBoostClassifier(ExtraTreeClassifier(max_depth=2), n_estimators=10)
        model.set_params(random_state=random_state)
        return [learner.random_state for learner in model.fit(*classes_data())]

    assert seeds(None) == seeds(None) != seeds(1)
    assert len(set(seeds(None))) == 10


def test_a_custom_learner_is_pickled_but_not_saved(tmp_path):
    X, y = numbers_data()
    model = AdaBoostRegressor(LinearRegression(), n_estimators=4).fit(X, y)
    assert model.score(X, y) > 0.6
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    with pytest.raises(ValueError, match="pickle"):
        model.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas])
def test_a_custom_learner_gets_the_frame_with_its_columns_in_order(form):
    frame, score = mixed_frame()
    frame, y = frame[["count", "colour"]].fillna("none"), into_classes(score, 2)
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), [1]), remainder="passthrough"
    )
    model = AdaBoostClassifier(make_pipeline(encoder, LogisticRegression()), n_estimators=3)
    model.fit(form(frame), y)
    assert model.feature_names_in_.tolist() == ["count", "colour"]
    assert model.score(form(frame), y) > 0.6
    assert_array_equal(model.predict(form(frame.iloc[:, ::-1])), model.predict(form(frame)))
    with pytest.raises(ValueError, match='column "count" is needed'):
        model.predict(form(frame[["colour"]]))


def test_a_custom_learner_takes_an_arrow_table():
    X, y = numbers_data()
    table = pa.table(dict(zip("abcdef", X.T, strict=True)))
    from_table, from_array = (
        AdaBoostRegressor(LinearRegression()).fit(each, y) for each in (table, X)
    )
    assert_allclose(from_table.predict(table.select(list("fedcba"))), from_array.predict(X))


def test_a_custom_learner_stops_early_on_an_eval_set():
    X, y = classes_data()
    model = AdaBoostClassifier(CustomTree(max_depth=1), early_stopping=True, n_iter_no_change=3)
    model.fit(X, y, eval_set=(X[:100], 1 - y[:100]))
    assert model.stop_reason_ == "early_stopping"
    assert len(model.estimators_) == len(list(model.staged_predict(X))) < 10


def test_a_custom_learner_can_start_warm():
    X, y = classes_data()
    model = AdaBoostClassifier(CustomTree(max_depth=1), n_estimators=4, warm_start=True).fit(X, y)
    first = list(model)
    model.set_params(n_estimators=9).fit(X, y)
    at_once = AdaBoostClassifier(CustomTree(max_depth=1), n_estimators=9).fit(X, y)
    assert model[:4] == first
    assert_allclose(model.predict_proba(X), at_once.predict_proba(X), atol=1e-12)


def test_a_useless_custom_learner_gives_the_class_frequencies():
    X, y = np.eye(10), [0] * 3 + [1] * 7
    with pytest.warns(UserWarning):
        model = AdaBoostClassifier(DummyClassifier(strategy="constant", constant=0)).fit(X, y)
    assert_allclose(model.predict_proba(X), [[0.3, 0.7]] * 10)


class Broken:
    def __init__(self, prediction):
        self.prediction = prediction

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.full(len(X), self.prediction())


@pytest.mark.parametrize(
    ("kind", "prediction", "error", "message"),
    [
        (AdaBoostClassifier, lambda: 1 / 0, ZeroDivisionError, "division"),
        (AdaBoostClassifier, lambda: 9, ValueError, "predicted 9"),
        (AdaBoostRegressor, lambda: np.nan, ValueError, "not finite"),
    ],
)
def test_a_learners_failure_reaches_the_caller(kind, prediction, error, message):
    with pytest.raises(error, match=message):
        kind(Broken(prediction)).fit(*classes_data())


def squared_error(y, scores):
    return scores - y, 1.0


def log_loss(y, scores):
    if scores.ndim == 1:
        shares, truth = expit(scores), y
    else:
        shares, truth = softmax(scores, axis=1), np.eye(scores.shape[1])[y]
    return shares - truth, shares * (1 - shares)


def test_squared_error_as_a_function_gives_the_built_in_model(tmp_path):
    X, y = numbers_data()
    shared = {"algorithm": "gradient", "n_estimators": 10, "min_samples_leaf": 10}
    own = AdaBoostRegressor(loss=squared_error, **shared).fit(X, y)
    assert_allclose(own.predict(X), AdaBoostRegressor(**shared).fit(X, y).predict(X), atol=1e-6)
    own.save(tmp_path / "model.json")
    assert_array_equal(stumpwise.load(tmp_path / "model.json").predict(X), own.predict(X))


@pytest.mark.parametrize("classes", [2, 3])
def test_log_loss_as_a_function_gives_logitboost(classes):
    X, y = classes_data(classes=classes)
    shared = {"n_estimators": 10, "learning_rate": 0.5, "calibration": "none"}
    own = AdaBoostClassifier(algorithm="gradient", loss=log_loss, **shared).fit(X, y)
    logit = AdaBoostClassifier(algorithm="logit", **shared).fit(X, y)
    assert_allclose(own.predict_proba(X), logit.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda y, scores: {}["key"], KeyError, "key"),
        (lambda y, scores: scores - y, ValueError, "a gradient and a Hessian"),
        (lambda y, scores: (y[1:], y[1:]), ValueError, r"shape \(300,\)"),
        (lambda y, scores: (y * np.nan, 1), ValueError, "finite"),
    ],
)
def test_a_failure_in_a_loss_reaches_the_caller(loss, error, message):
    with pytest.raises(error, match=message):
        AdaBoostRegressor(algorithm="gradient", loss=loss).fit(*numbers_data())
