"""Friedman's machine against scikit-learn's, and the classes that stand in for its own."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import stumpwise
from stumpwise import GradientBoostingClassifier, GradientBoostingRegressor, RuleTree
from support import classes_data, into_classes, mixed_frame, no_warnings, numbers_data, saved_bytes

# The two checks that scikit-learn waives for its own classes.
WAIVED = {
    f"check_sample_weight_equivalence_on_{form}_data": "ties depend on the rows"
    for form in ("dense", "sparse")
}
REGRESSION_LOSSES = [
    {"loss": "squared_error"},
    {"loss": "absolute_error"},
    {"loss": "huber", "alpha": 0.8},
    {"loss": "quantile", "alpha": 0.9},
    {"loss": "quantile", "alpha": 0.07},
]
# Small leaves can often be cut off by several features, which is a tie.
UNTIED = {"n_estimators": 20, "learning_rate": 0.3, "min_samples_leaf": 12, "random_state": 0}


def problem(classes, rows=400):
    """The estimator class and data for this many classes, of which none means regression."""
    if classes:
        return GradientBoostingClassifier, *classes_data(rows, classes)
    return GradientBoostingRegressor, *numbers_data(rows)


def scores_of(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def assert_same_as_scikit_learn(ours, X, y, weights=None):
    names = inspect.signature(getattr(ensemble, type(ours).__name__)).parameters
    given = {name: value for name, value in ours.get_params(False).items() if name in names}
    given.pop("criterion", None)
    theirs = getattr(ensemble, type(ours).__name__)(**given).fit(X, y, weights)
    ours.fit(X, y, weights)
    assert_allclose(scores_of(ours, X), scores_of(theirs, X), rtol=0, atol=1e-9)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-9)
    return theirs


@pytest.mark.parametrize("init", [None, "zero"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("classes", "loss"), [(2, "log_loss"), (2, "exponential"), (3, "log_loss"), (7, "log_loss")]
)
def test_a_classifier_is_scikit_learns(classes, loss, is_weighted, init):
    X, y = classes_data(600, classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y)) if is_weighted else None
    # With equal weights the first gradients take few values, so splits tie unless X is one column.
    X = X if is_weighted else X[:, :1]
    ours = GradientBoostingClassifier(loss=loss, init=init, **UNTIED)
    theirs = assert_same_as_scikit_learn(ours, X, y, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    staged = zip(ours.staged_decision_function(X), theirs.staged_decision_function(X), strict=True)
    for own, other in staged:
        assert_allclose(own, other, atol=1e-9, strict=True)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES, ids=str)
def test_a_regressor_with_weights_is_scikit_learns(loss):
    X, y = numbers_data(600)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    # Deeper down, a node's rows are often all above their quantile, and scikit-learn may still
    # split it on rounding error.
    ours = GradientBoostingRegressor(**loss, **UNTIED | {"max_depth": 2, "n_estimators": 12})
    assert_same_as_scikit_learn(ours, X, y, weights)


@pytest.mark.parametrize("weights", ["none", "ones", "whole"])
@pytest.mark.parametrize("loss", REGRESSION_LOSSES, ids=str)
def test_quantiles_follow_scikit_learns_rules_where_they_fall_between_rows(loss, weights):
    rng = np.random.default_rng(1)
    # Groups of 100 rows put each of these quantiles exactly between two.
    X = np.repeat(np.arange(4.0), 100)[:, None]
    y = rng.normal(size=400) + 0.4 * X[:, 0]
    given = {"none": None, "ones": np.ones(400), "whole": np.tile([1.0, 3.0], 200)}[weights]
    ours = GradientBoostingRegressor(**loss, n_estimators=2, learning_rate=0.5, max_depth=2)
    assert_same_as_scikit_learn(ours, X, y, given)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_trees_and_their_leaves_are_scikit_learns(classes):
    estimator, X, y = problem(classes)
    ours = estimator(**UNTIED | {"n_estimators": 4, "max_depth": 2})
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    theirs = assert_same_as_scikit_learn(ours, X, y, weights)
    assert ours.estimators_.shape == theirs.estimators_.shape
    for own, other in zip(ours.estimators_.flat, theirs.estimators_.flat, strict=True):
        assert_allclose(own.predict(X), other.predict(X), atol=1e-9)
    assert_array_equal(ours.apply(X), theirs.apply(X), strict=True)
    method = "predict_proba" if classes else "predict"
    assert_allclose(getattr(ours.init_, method)(X), getattr(theirs.init_, method)(X))


@pytest.mark.parametrize(
    ("classes", "loss"), [(0, "squared_error"), (2, "exponential"), (3, "log_loss")]
)
def test_an_init_estimator_gives_scikit_learns_scores(classes, loss, tmp_path):
    estimator, X, y = problem(classes)
    init = LogisticRegression(tol=1e-12) if classes else LinearRegression()
    # scikit-learn hands its init estimator float32, in which a fit would differ from ours.
    X = X.astype(np.float32)
    ours = estimator(loss=loss, init=init, **UNTIED)
    theirs = getattr(ensemble, estimator.__name__)(loss=loss, init=init, **UNTIED).fit(X, y)
    assert_allclose(scores_of(ours.fit(X, y), X), scores_of(theirs, X), atol=1e-4)
    assert_array_equal(list(ours.staged_predict(X))[-1], ours.predict(X))
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), ours.predict(X))
    longer = estimator(loss=loss, init=init, **UNTIED | {"n_estimators": 25}).fit(X, y)
    ours.set_params(warm_start=True, n_estimators=25).fit(X, y)
    assert_array_equal(scores_of(ours, X), scores_of(longer, X))
    for call in (lambda: ours.save(tmp_path / "m.json"), lambda: ours.shap_values(X)):
        with pytest.raises(ValueError, match="init estimator"):
            call()


def test_an_init_estimator_never_sees_the_rows_that_early_stopping_holds_out():
    X, y = numbers_data()
    y[-30:] += 1000
    model = GradientBoostingRegressor(init=DummyRegressor(), n_iter_no_change=3, time_ordered=True)
    model.fit(X, y)
    assert model.init_.constant_.item() == pytest.approx(y[:-30].mean())
    errors = [np.mean((y - staged)[-30:] ** 2) for staged in model.staged_predict(X)]
    assert_allclose(model.history_["validation_loss"], errors)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_it_stops_where_scikit_learn_would_on_the_same_losses(classes):
    estimator, X, y = problem(classes, 600)
    model = estimator(n_estimators=300, learning_rate=0.3, n_iter_no_change=4, tol=0.002)
    model.fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    if classes:
        staged = model.staged_predict_proba(X[400:])
        losses = [(2 if classes == 2 else 1) * log_loss(y[400:], each) for each in staged]
    else:
        losses = [np.mean((y[400:] - each) ** 2) for each in model.staged_predict(X[400:])]
    assert_allclose(model.history_["validation_loss"], losses)
    stops = [at for at in range(4, len(losses)) if losses[at] + 0.002 >= max(losses[at - 4 : at])]
    assert stops == [model.n_estimators_ - 1] and model.stop_reason_ == "early_stopping"
    model.set_params(early_stopping=True).fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    assert model.history_["validation_loss"].argmin() == model.n_estimators_ - 1


def test_only_the_sample_sets_the_leaves_and_the_rest_gives_the_out_of_bag_scores():
    # With one whole step on a leaf for each row, exactly the sampled rows are fitted.
    X, y = np.arange(200.0)[:, None], np.random.default_rng(0).normal(size=200)
    params = {"n_estimators": 1, "learning_rate": 1.0, "max_depth": None, "subsample": 0.6}
    model = GradientBoostingRegressor(**params).fit(X, y)
    errors = (y - model.predict(X)) ** 2
    left_out = errors > 1e-18
    assert 60 < left_out.sum() < 100 and model.train_score_[0] < 1e-18
    assert model.oob_score_ == pytest.approx(errors[left_out].mean())
    before = ((y - y.mean())[left_out] ** 2).mean()
    assert model.oob_improvement_[0] == pytest.approx(before - model.oob_score_)

    # The sample depends only on the seed and the round.
    model.set_params(loss="absolute_error", max_depth=1).fit(X, y)
    for leaf in np.unique(leaves := model.apply(X)[:, 0]):
        sampled = y[(leaves == leaf) & ~left_out]
        median = np.quantile(sampled, 0.5, method="inverted_cdf")
        assert_allclose(model.predict(X)[leaves == leaf], median)
    assert not hasattr(model.set_params(subsample=1.0).fit(X, y), "oob_score_")


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_a_table_is_taken_as_it_is_and_the_model_has_every_use(classes, tmp_path):
    frame, score = mixed_frame()
    y = np.array(["a", "b", "c", "d"])[into_classes(score, classes)] if classes else score
    estimator = GradientBoostingClassifier if classes else GradientBoostingRegressor
    with no_warnings():
        model = estimator(n_estimators=30, subsample=0.8, max_depth=None, max_leaf_nodes=5)
        model.fit(frame, y)
    assert model.score(frame, y) > 0.7
    assert RuleTree in {type(tree) for tree in model.estimators_.flat}
    values, baseline = model.shap_values(frame)
    assert_allclose(values.sum(axis=1) + baseline, scores_of(model, frame), atol=1e-9)
    history = model.diagnose(frame, y).history
    assert {len(column) for column in history.values()} == {30}
    model.report(frame, y, tmp_path / "report.html")
    assert "Gradient boosting" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert model.rules().count("Round ") == 30
    for name in ("model.json", "model.bin"):
        model.save(tmp_path / name)
        loaded = stumpwise.load(tmp_path / name)
        assert type(loaded) is estimator and loaded.get_params() == model.get_params()
        assert_array_equal(scores_of(loaded, frame), scores_of(model, frame))
        assert_array_equal(loaded.oob_improvement_, model.oob_improvement_)
    loaded.set_params(warm_start=True, n_estimators=35).fit(frame, y)
    assert saved_bytes(loaded) == saved_bytes(model.set_params(n_estimators=35).fit(frame, y))


def test_a_class_without_weight_keeps_its_place_and_is_never_predicted():
    X, y = classes_data(classes=3)
    model = GradientBoostingClassifier(n_estimators=10).fit(X, y, y != 1)
    assert model.estimators_.shape == (10, 3)
    assert not model.predict_proba(X)[:, 1].any() and model.score(X, y, y != 1) > 0.8


def test_a_monitor_sees_the_rounds_and_the_losses_so_far():
    X, y = classes_data(classes=3)
    seen = []

    def monitor(i, so_far, _):
        seen.append((so_far.train_score_[i], so_far.oob_improvement_[i], len(so_far.estimators_)))
        return i == 4

    model = GradientBoostingClassifier(subsample=0.5).fit(X, y, monitor=monitor)
    assert seen == list(zip(model.train_score_, model.oob_improvement_, range(1, 6), strict=True))


def test_verbose_prints_the_losses_of_the_new_rounds(capsys):
    X, y = classes_data(classes=3)
    model = GradientBoostingClassifier(n_estimators=5, warm_start=True).fit(X, y)
    model.set_params(n_estimators=40, verbose=1).fit(X, y)
    header, *lines = (line.split() for line in capsys.readouterr().out.splitlines())
    assert header == ["Iter", "Train", "Loss", "Remaining", "Time"]
    expected = [[str(at), f"{model.train_score_[at - 1]:.4f}"] for at in [*range(6, 16), 25, 35]]
    assert [line[:2] for line in lines] == expected


def test_a_fit_that_overshoots_ends_with_finite_numbers_and_says_so():
    X, y = numbers_data()
    with pytest.warns(UserWarning) as caught:
        model = GradientBoostingRegressor(n_estimators=500, learning_rate=50).fit(X, y)
    assert model.stop_reason_ == "diverged" and "diverged" in str(caught[0].message)
    assert np.isfinite(pickle.loads(pickle.dumps(model)).predict(X)).all()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"ccp_alpha": 0.1}, "ccp_alpha must be 0"),
        ({"criterion": "gini"}, "criterion"),
        ({"init": "mean"}, "init must be"),
        ({"init": LinearRegression()}, "predict_proba"),
        ({"init": LogisticRegression(), "calibration": "auto"}, "init estimator"),
        ({"loss": "exponential"}, "3 classes"),
        ({"loss": "quantile"}, "log_loss or exponential"),
    ],
)
def test_what_it_lacks_is_refused_by_name(params, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingClassifier(**params).fit(*classes_data(classes=3))


@pytest.mark.parametrize("classes", [0, 3])
def test_every_parameter_default_method_and_attribute_is_there(classes):
    ours, X, y = problem(classes)
    theirs = getattr(ensemble, ours.__name__)
    for name, parameter in inspect.signature(theirs).parameters.items():
        if name != "criterion":
            own = inspect.signature(ours).parameters[name]
            assert (own.kind, own.default) == (parameter.kind, parameter.default)
    X = pd.DataFrame(X).add_prefix("x")
    ours, theirs = (each(n_estimators=2, subsample=0.5).fit(X, y) for each in (ours, theirs))
    assert {name for name in dir(theirs) if not name.startswith("_")} - set(dir(ours)) <= {"alpha"}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [GradientBoostingClassifier(n_estimators=20), GradientBoostingRegressor(n_estimators=20)],
    expected_failed_checks=lambda _: WAIVED,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
