"""The cross-validated estimators, against GridSearchCV and plain fits."""

import _thread
import json
import pickle
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_hastie_10_2
from sklearn.exceptions import NotFittedError
from sklearn.metrics import balanced_accuracy_score, get_scorer, log_loss
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import stumpwise
from stumpwise import (
    AdaBoostClassifier,
    AdaBoostClassifierCV,
    AdaBoostRegressor,
    AdaBoostRegressorCV,
)
from support import classes_data, into_classes, mixed_frame, numbers_data, saved_bytes, splits
from test_scikit_learn import WAIVED

GRID = {"n_estimators": [20, 3, 8], "learning_rate": [0.5, 1.0], "max_depth": [1, 2]}
ONE = {"n_estimators": [10]}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [AdaBoostClassifierCV(), AdaBoostRegressorCV()], expected_failed_checks=lambda _: WAIVED
)
def test_scikit_learns_checks(estimator, check):
    if check.func.__name__ in WAIVED:
        # These may fail whatever the grid, and on their tiny tables the default one runs for long.
        estimator = clone(estimator).set_params(param_grid=ONE)
    check(estimator)


def assert_same_results(ours, theirs):
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for name, column in theirs.cv_results_.items():
        if name.endswith("_score") and name != "rank_test_score":
            assert_allclose(ours.cv_results_[name], column, rtol=1e-9, atol=1e-12, err_msg=name)
        elif not name.endswith("_time"):
            assert list(ours.cv_results_[name]) == list(column), name
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert splits(ours.best_estimator_) == splits(theirs.best_estimator_)


@pytest.mark.parametrize(
    ("scoring", "classes"),
    [
        ("accuracy", 3),
        ("balanced_accuracy", 3),
        ("neg_log_loss", 3),
        ("roc_auc", 2),
        ("f1_macro", 3),
        ("neg_brier_score", 2),
        (lambda model, X, y: np.mean(model.predict(X) == y) - len(model) / 1000, 2),
    ],
)
def test_a_classifiers_scores_are_those_of_separate_fits(scoring, classes):
    X, y = classes_data(classes=classes)
    y, options = np.array(["a", "b", "c"])[y], {"cv": KFold(3), "scoring": scoring}
    if scoring == "neg_brier_score":
        y = y == "b"
    ours = AdaBoostClassifierCV(GRID, calibration="none", **options).fit(X, y)
    theirs = GridSearchCV(AdaBoostClassifier(calibration="none"), GRID, **options).fit(X, y)
    assert_same_results(ours, theirs)


@pytest.mark.parametrize(
    "scoring",
    [
        "r2",
        "neg_mean_squared_error",
        "neg_root_mean_squared_error",
        "neg_mean_absolute_error",
        "neg_median_absolute_error",
    ],
)
@pytest.mark.parametrize(
    "cv", [TimeSeriesSplit(3), ShuffleSplit(2, train_size=0.5, random_state=0)]
)
def test_a_regressors_scores_are_those_of_separate_fits(scoring, cv):
    X, y = numbers_data()
    grid, options = GRID | {"algorithm": ["gradient"]}, {"cv": cv, "scoring": scoring}
    ours = AdaBoostRegressorCV(grid, **options).fit(X, y)
    assert_same_results(ours, GridSearchCV(AdaBoostRegressor(), grid, **options).fit(X, y))


@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision"])
def test_weights_count_in_the_fits_and_the_scores(scoring):
    (X, y), weights = classes_data(), np.random.default_rng(0).integers(0, 4, 300)
    ours = AdaBoostClassifierCV(ONE, cv=KFold(3), scoring=scoring).fit(X, y, weights)
    for fold, (train, test) in enumerate(KFold(3).split(X)):
        model = AdaBoostClassifier(n_estimators=10).fit(X[train], y[train], weights[train])
        expected = get_scorer(scoring)(model, X[test], y[test], sample_weight=weights[test])
        assert ours.cv_results_[f"split{fold}_test_score"] == pytest.approx([expected])


def test_rounds_that_are_added_in_stages_score_as_one_fit_does():
    X, y = make_hastie_10_2(1_000, random_state=0)
    grid = {"algorithm": ["gentle"], "learning_rate": [0.2], "subsample": [0.8]}
    staged = AdaBoostClassifierCV(grid, cv=3).fit(X, y).cv_results_
    rounds = staged["param_n_estimators"].tolist()
    assert rounds[-1] >= 400
    whole = AdaBoostClassifierCV(grid | {"n_estimators": rounds}, cv=3).fit(X, y).cv_results_
    assert_array_equal(staged["mean_test_score"], whole["mean_test_score"])


def test_a_candidate_that_cannot_win_gets_no_more_rounds():
    X, y = make_hastie_10_2(1_000, random_state=0)
    grid = {"algorithm": ["gentle"], "learning_rate": [0.3, 1e-4]}
    results = pd.DataFrame(AdaBoostClassifierCV(grid, cv=3).fit(X, y).cv_results_)
    rounds = results.groupby("param_learning_rate")["param_n_estimators"].max()
    assert rounds[1e-4] == 35 < rounds[0.3]


def test_the_temperature_comes_from_the_out_of_fold_votes():
    (X, y), cv = classes_data(2_400, flip=0.1), KFold(3)
    params = {"n_estimators": 100, "max_depth": 5}
    grid = {name: [value] for name, value in params.items()}
    search = AdaBoostClassifierCV(grid, cv=cv).fit(X[:600], y[:600])
    raw, votes, totals = AdaBoostClassifier(**params, calibration="none"), np.empty(600), []
    for train, test in cv.split(X[:600]):
        totals.append(raw.fit(X[train], y[train]).estimator_weights_.sum())
        votes[test] = raw.decision_function(X[test]) * totals[-1] / 2
    factor = json.loads(saved_bytes(search))["link"]["softmax"]["inverse_temperature"]
    factor *= search.estimator_weights_.sum() / np.mean(totals)
    losses = [log_loss(y[:600], 1 / (1 + np.exp(-factor * k * votes))) for k in (0.9, 1, 1.1)]
    assert np.argmin(losses) == 1 and losses[1] == pytest.approx(-search.best_score_)
    raw.fit(X[:600], y[:600])
    assert_array_equal(search.decision_function(X), raw.decision_function(X))
    tested = [log_loss(y[600:], model.predict_proba(X[600:])) for model in (search, raw)]
    assert tested[0] < 0.5 * tested[1]


@pytest.mark.parametrize(
    ("search", "plain", "data"),
    [
        (AdaBoostClassifierCV, AdaBoostClassifier, classes_data(2_600, classes=3, seed=2)),
        (AdaBoostRegressorCV, AdaBoostRegressor, numbers_data(2_600)),
    ],
)
def test_the_default_search_beats_the_defaults_on_any_number_of_threads(search, plain, data):
    (X, y), test = (part[:300] for part in data), [part[300:] for part in data]
    one, two = (search(n_jobs=threads).fit(X, y) for threads in (1, 2))
    assert max(one.cv_results_["param_n_estimators"]) >= 200, "the rounds must be added in stages"
    assert saved_bytes(one) == saved_bytes(two)
    assert_array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    assert 1 - one.score(*test) < 0.8 * (1 - plain().fit(X, y).score(*test))
    assert 1 - plain(**one.best_params_).fit(X, y).score(*test) < 1.2 * (1 - one.score(*test))


def test_the_default_search_keeps_to_class_weights():
    X, y = classes_data(12_000, flip=0.0)
    kept = (y == 0) | (np.arange(len(y)) % 20 == 0)
    X_train, y_train = X[:2_000][kept[:2_000]], y[:2_000][kept[:2_000]]
    plain, balanced = (
        balanced_accuracy_score(
            y[2_000:],
            AdaBoostClassifierCV(class_weight=weight).fit(X_train, y_train).predict(X[2_000:]),
        )
        for weight in (None, "balanced")
    )
    assert balanced > plain + 0.03


@pytest.mark.parametrize(("rows", "folds"), [(3, 3), (4_900, 5), (10_000, 2), (20_000, 1)])
def test_large_tables_use_fewer_folds(rows, folds):
    X = np.arange(rows)[:, None] % 7
    assert AdaBoostRegressorCV({"n_estimators": [1]}).fit(X, X[:, 0]).n_splits_ == folds


def folds_seen(X, y, **options):
    """Each fold's first column, as a scorer sees it."""
    seen, groups = [], options.pop("groups", None)
    search = AdaBoostClassifierCV(ONE, scoring=lambda _, X, y: seen.append(X[:, 0]) or 0, **options)
    search.fit(X, y, groups=groups)
    return seen


def test_folds_are_shuffled_and_keep_class_shares_and_groups():
    X, y = np.arange(200)[:, None], np.arange(200) >= 160
    folds = folds_seen(X, y, cv=4)
    assert sorted(np.concatenate(folds)) == list(range(200))
    assert all((len(fold), y[fold].sum()) == (50, 10) and np.ptp(fold[:40]) > 99 for fold in folds)
    assert not np.array_equal(folds[0], folds_seen(X, y, cv=4, random_state=1)[0])
    grouped = folds_seen(X, y, groups=np.arange(200) // 8)
    assert sum(len(set(fold // 8)) for fold in grouped) == 25 and len(grouped) == 5


def test_it_stands_in_for_its_best_estimator(tmp_path):
    frame, score = mixed_frame()
    y = pd.Series(np.array(["low", "mid", "top"])[into_classes(score, 3)], name="grade")
    search = AdaBoostClassifierCV({"estimator": [DecisionTreeClassifier(max_depth=2)]} | ONE)
    with pytest.raises(NotFittedError):
        search.predict(frame)
    expected = search.fit(frame, y).predict_proba(frame)
    search.save(tmp_path / "model.json")
    for copy in (stumpwise.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(search))):
        assert_array_equal(copy.predict_proba(frame[frame.columns[::-1]]), expected)
    assert list(search.feature_names_in_) == list(frame) and "shap_values" in dir(search)
    assert json.loads(saved_bytes(search))["metadata"]["params"]["max_depth"] == 2


def test_sparse_input_gives_the_dense_result():
    X, y = classes_data()
    X[X < 0.5] = 0
    dense, sparse = (
        AdaBoostClassifierCV(GRID, scoring="f1").fit(form, y).cv_results_["mean_test_score"]
        for form in (X, scipy.sparse.coo_matrix(X))
    )
    assert_array_equal(dense, sparse)


def test_a_class_that_a_fold_lacks_costs_that_fold_alone():
    X, y = classes_data()
    y[0] = 2
    results = AdaBoostClassifierCV(ONE, cv=KFold(3)).fit(X, y).cv_results_
    assert -1.5 < results["split0_test_score"][0] < results["split1_test_score"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param_grid": {"depth": [1]}}, "names 'depth'"),
        ({"param_grid": {"n_jobs": [1]}}, "names 'n_jobs'"),
        ({"param_grid": []}, "param_grid is empty"),
        ({"param_grid": {"max_depth": [1, 0]}}, "max_depth must be"),
        ({"param_grid": {"early_stopping": [True]}}, "early_stopping cannot be combined"),
        ({"param_grid": {"categorical_features": [[0]]}}, "binned once"),
        ({"param_grid": {"estimator": [KNeighborsClassifier()]}}, "use GridSearchCV"),
        ({"param_grid": {"class_weight": [None]}, "class_weight": "balanced"}, "in one place"),
        ({"cv": 1}, "cv must be at least 2"),
        ({"cv": 301}, "at most the number of samples, 300"),
        ({"cv": []}, "no folds"),
        ({"cv": [([0, 0, 1], [2])]}, "row 0 twice"),
        ({"cv": [([0, 1], [])]}, "a fold without any"),
        ({"scoring": "r2"}, "scoring=r2 cannot be combined with classification"),
        ({"scoring": "best"}, "'scoring' parameter"),
        ({"scoring": ["accuracy", "f1"]}, "one name or function"),
        ({"scoring": lambda *_: np.nan, "param_grid": ONE}, "no candidate has a score"),
    ],
)
def test_what_makes_no_sense_is_refused(options, message):
    search = AdaBoostClassifierCV(**options)
    with pytest.raises(ValueError, match=message):
        search.fit(*classes_data())
    assert not [name for name in vars(search) if name.endswith("_")]


def test_a_scorers_exception_comes_through():
    with pytest.raises(ZeroDivisionError):
        AdaBoostClassifierCV(ONE, scoring=lambda *_: 1 / 0).fit(*classes_data())


def test_ctrl_c_ends_a_search_that_would_take_hours(sigint_raises):
    X, y = classes_data(20_000, flip=0.3)
    search = AdaBoostClassifierCV({"n_estimators": [1_000_000], "max_depth": [3, 4]})
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, y)


def test_verbose_prints_each_score(capsys):
    search = AdaBoostRegressorCV(ONE, verbose=1).fit(*numbers_data())
    assert capsys.readouterr().out == f"n_estimators=10: {search.best_score_:.6g}\n"


def test_the_command_finds_the_same_model(tmp_path):
    X, y = classes_data()
    frame = pd.DataFrame(X.round(3)).add_prefix("x")
    frame.assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    command = [sys.executable, "-m", "stumpwise", "tune", tmp_path / "rows.csv", "--json"]
    command += ["--target", "label", "-o", tmp_path / "model.json"]
    theirs, ours = (
        json.loads(subprocess.check_output(command)),
        AdaBoostClassifierCV().fit(frame, y),
    )
    assert (theirs["best_params"], theirs["best_score"]) == (ours.best_params_, ours.best_score_)
    command[3], command[-1] = "train", tmp_path / "trained.json"
    assert json.loads(subprocess.check_output(command))["members"] == ours.members_
    for name in ("model.json", "trained.json"):
        saved = stumpwise.load(tmp_path / name)
        assert_array_equal(saved.predict_proba(frame), ours.predict_proba(frame))
