"""The estimators among scikit-learn's own checks and tools."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence
from sklearn.model_selection import cross_validate
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_text
from sklearn.utils.estimator_checks import parametrize_with_checks

from stumpwise import AdaBoostClassifier, AdaBoostRegressor, RuleTree
from support import classes_data, into_classes, mixed_frame, numbers_data

# The two checks that scikit-learn waives for its own AdaBoost.
WAIVED = {
    f"check_sample_weight_equivalence_on_{form}_data": "ties and resamples depend on the rows"
    for form in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [AdaBoostClassifier(), AdaBoostRegressor()], expected_failed_checks=lambda _: WAIVED
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (AdaBoostClassifier, ensemble.AdaBoostClassifier),
        (AdaBoostRegressor, ensemble.AdaBoostRegressor),
    ],
)
def test_every_parameter_default_method_and_attribute_is_there(ours, theirs):
    for name, parameter in inspect.signature(theirs).parameters.items():
        if parameter.default != "deprecated":
            mine = inspect.signature(ours).parameters[name]
            assert (mine.kind, mine.default) == (parameter.kind, parameter.default)
    X, y = classes_data()
    X = pd.DataFrame(X).add_prefix("x")
    ours, theirs = ours(n_estimators=3).fit(X, y), theirs(n_estimators=3).fit(X, y)
    public = {name for name in dir(theirs) if not name.startswith("_")}
    assert public - set(dir(ours)) <= {"estimator_params"}
    assert ours.estimator_.get_params() == theirs.estimator_.get_params()
    assert list(ours) == ours[:] == [ours[at] for at in range(len(ours))] == ours.estimators_


def test_it_works_inside_scikit_learns_tools():
    X, y = classes_data()
    model = AdaBoostClassifier(n_estimators=10)
    assert CalibratedClassifierCV(model, cv=2).fit(X, y).score(X, y) > 0.7
    assert (
        ensemble.BaggingClassifier(model, n_estimators=3, random_state=0).fit(X, y).score(X, y)
        > 0.7
    )
    top = model.fit(X, y).feature_importances_.argmax()
    assert np.ptp(partial_dependence(model, X, [top], grid_resolution=5)["average"]) > 0.1
    with config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        fits = cross_validate(model, X, y, cv=2, params={"sample_weight": y}, return_estimator=True)
    assert all(fit.predict(X).all() for fit in fits["estimator"])


def test_trees_are_scikit_learns_own_and_are_built_on_demand():
    X, y = classes_data(classes=3)
    model = AdaBoostClassifier(max_depth=2).fit(X, np.array(["a", "b", "c"])[y])
    size = len(pickle.dumps(model))
    assert "estimators_" not in vars(model)
    assert {type(tree) for tree in model} == {DecisionTreeClassifier}
    assert "class: a" in export_text(model[0]) and model[0].get_depth() == 2
    assert len(pickle.dumps(model)) == size
    assert len(model.set_params(n_estimators=4).fit(X, y).estimators_) == 4


@pytest.mark.parametrize("form", ["array", "frame"])
def test_the_trees_of_samme_cast_the_ensembles_votes(form):
    frame, score = mixed_frame()
    X = frame if form == "frame" else frame[["size", "count"]].to_numpy()
    model = AdaBoostClassifier(max_depth=2).fit(X, into_classes(score, 2))
    trees = [tree for tree in model if form == "array" or isinstance(tree, RuleTree)]
    assert len(trees) > 20
    previous = 0
    totals = np.cumsum(model.estimator_weights_)
    for tree, total, decisions in zip(
        model, totals, model.staged_decision_function(X), strict=True
    ):
        if tree in trees:
            assert_array_equal(tree.predict(X), decisions * total > previous)
            assert_array_equal(tree.predict_proba(X).argmax(axis=1), tree.predict(X))
        previous = decisions * total


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("algorithm", ["real", "gentle"])
def test_the_trees_of_real_valued_algorithms_add_up_to_the_decision(algorithm, classes):
    X, y = classes_data(classes=classes)
    model = AdaBoostClassifier(algorithm=algorithm, max_depth=2).fit(X, y)
    assert {type(tree) for tree in model} == {DecisionTreeRegressor}
    assert_allclose(sum(tree.predict(X) for tree in model), model.decision_function(X), atol=1e-9)


def test_decimals_on_a_threshold_go_the_same_way_in_a_scikit_learn_tree():
    X, y = numbers_data()
    X = (3 * X).round(1)
    model = AdaBoostRegressor(algorithm="gradient", max_depth=4).fit(X[::3], y[::3])
    assert {type(tree) for tree in model} == {DecisionTreeRegressor}
    total = sum(tree.predict(X) for tree in model)
    assert np.ptp(model.predict(X) - total) < 1e-9


def test_a_split_on_a_boolean_is_a_scikit_learn_tree():
    X = pd.DataFrame({"flag": [True, False] * 30, "noise": np.arange(60) // 2})
    for y in (X["flag"], ~X["flag"]):
        tree = AdaBoostClassifier().fit(X, y)[0]
        assert type(tree) is DecisionTreeClassifier
        assert_array_equal(tree.predict(X.to_numpy(float)), y)


def test_a_split_on_categories_comes_as_rules():
    X = pd.DataFrame({"colour": ["red", "green", "blue"] * 30})
    y = np.where(X["colour"] == "green", "go", "stop")
    tree = AdaBoostClassifier().fit(X, y)[0]
    assert isinstance(tree, RuleTree)
    assert_array_equal(tree.predict(X), y)
    assert all(word in str(tree) for word in ("colour", "go", "stop"))
