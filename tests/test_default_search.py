"""The default search: its average of several fits, its time limit, and tall tables."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import TimeSeriesSplit

import stumpwise
from stumpwise import (
    AdaBoostClassifier,
    AdaBoostClassifierCV,
    AdaBoostRegressorCV,
)
from support import classes_data, into_classes, mixed_frame, numbers_data, saved_bytes

KINDS = pytest.mark.parametrize("classes", [0, 2, 3])


@cache
def searched(classes):
    """A search that ended in an average, and its rows. No classes means regression."""
    X, score = mixed_frame(600) if classes else numbers_data()
    y = into_classes(score, classes) if classes else score
    search = (AdaBoostClassifierCV if classes else AdaBoostRegressorCV)().fit(X, y)
    assert len(search.members_) > 1 and search.stop_reason_ == "averaged"
    return search, X, y


def members_fitted(search, X, y):
    plain = type(search.best_estimator_)
    options = {"calibration": "none"} if plain is AdaBoostClassifier else {}
    return [plain(**own["params"], **options).fit(X, y) for own in search.members_]


def test_an_average_of_regressors_is_the_weighted_mean_of_separate_fits():
    search, X, y = searched(0)
    fits, weights = members_fitted(search, X, y), [own["weight"] for own in search.members_]
    assert sum(weights) == pytest.approx(1) and weights == sorted(weights, reverse=True)
    assert_allclose(search.predict(X), np.dot(weights, [fit.predict(X) for fit in fits]))
    importances = np.dot(weights, [fit.feature_importances_ for fit in fits])
    assert_allclose(search.feature_importances_, importances)
    assert search.n_estimators_ == sum(fit.n_estimators_ for fit in fits)


@pytest.mark.parametrize("classes", [2, 3])
def test_an_average_of_classifiers_is_a_positive_sum_of_the_scores_of_separate_fits(classes):
    search, X, y = searched(classes)
    scores = np.column_stack(
        [fit.decision_function(X).ravel() for fit in members_fitted(search, X, y)]
    )
    factors = np.linalg.lstsq(scores, search.decision_function(X).ravel(), rcond=None)[0]
    assert_allclose(scores @ factors, search.decision_function(X).ravel(), atol=1e-9)
    assert (factors > 0).all()


def test_the_score_of_an_average_is_that_of_its_members_out_of_fold():
    X, y = numbers_data()
    # A row is sampled by its position, which these folds keep.
    cv = TimeSeriesSplit(2, test_size=50)
    search, errors = AdaBoostRegressorCV(cv=cv).fit(X, y), []
    weights = [own["weight"] for own in search.members_]
    for train, test in cv.split(X):
        fits = members_fitted(search, X[train], y[train])
        predicted = np.dot(weights, [fit.predict(X[test]) for fit in fits])
        errors.append(np.sqrt(np.mean((predicted - y[test]) ** 2)))
    assert search.score_ == pytest.approx(-np.mean(errors))
    assert len(weights) > 1 and search.score_ > search.best_score_


@KINDS
def test_an_average_saves_and_pickles(classes, tmp_path):
    search, X, _ = searched(classes)
    copies = [pickle.loads(pickle.dumps(search))]
    for name in ("model.json", "model.bin"):
        search.save(tmp_path / name)
        copies.append(stumpwise.load(tmp_path / name))
    for copy in copies:
        assert_array_equal(copy.predict(X), search.predict(X))
        assert saved_bytes(copy) == saved_bytes(search)
    recorded = json.loads(saved_bytes(search))["metadata"]["members"]
    for record, member in zip(recorded, search.members_, strict=True):
        assert record["weight"] == member["weight"]
        assert record["params"].items() >= member["params"].items()


@KINDS
def test_an_average_is_explained(classes, tmp_path):
    search, X, y = searched(classes)
    values, baseline = search.shap_values(X)
    scores = search.decision_function(X) if classes else search.predict(X)
    assert_allclose(values.sum(axis=1) + baseline, scores, atol=1e-9)
    assert_allclose(baseline, scores.mean(axis=0), atol=1e-9)
    for rows, origin in [(slice(None), "training"), (slice(200), "held-out")]:
        search.report(X[rows], y[rows], tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert f"{len(y[rows])} {origin} rows" in page
    assert f"the average of {len(search.members_)} fits" in page
    assert not any(finding.settings for finding in search.diagnose(X, y).findings)
    assert len(search.estimators_) == search.n_estimators_


def test_a_loaded_average_takes_a_warm_start(tmp_path):
    search, X, y = searched(0)
    search.save(tmp_path / "model.json")
    model = stumpwise.load(tmp_path / "model.json")
    model.set_params(warm_start=True, n_estimators=search.n_estimators_ + 20).fit(X, y)
    assert_allclose(list(model.staged_predict(X))[-21], search.predict(X))
    assert model.score(X, y) > search.score(X, y)


@pytest.mark.parametrize("kind", [AdaBoostClassifierCV, AdaBoostRegressorCV])
def test_an_average_stays_monotonic(kind):
    X, y = numbers_data(500)
    y = y > np.median(y) if kind is AdaBoostClassifierCV else y
    # The target falls and then rises with the third feature.
    rows = np.repeat(X[:40], 30, axis=0)
    rows[:, 2] = np.tile(np.linspace(0, 1, 30), 40)
    least_steps = []
    for constraint in (None, {2: 1}):
        search = kind(monotonic_cst=constraint).fit(X, y)
        scores = getattr(search, "decision_function", search.predict)(rows)
        least_steps.append(np.diff(scores.reshape(40, 30)).min())
    assert len(search.members_) > 1 and least_steps[0] < 0 <= least_steps[1]


def test_of_equally_good_models_the_smallest_is_taken():
    X = np.arange(300)[:, None] % 2
    search = AdaBoostClassifierCV(scoring="accuracy").fit(X, X[:, 0])
    assert search.best_score_ == 1 and len(search.members_) == 1
    assert search.best_params_["n_estimators"] == 5


def test_a_grid_or_a_scorer_of_your_own_gives_one_member():
    _, X, y = searched(0)
    for options in ({"param_grid": {"max_depth": [2, 3]}}, {"scoring": "neg_max_error"}):
        search = AdaBoostRegressorCV(cv=2, **options).fit(X, y)
        assert search.members_ == [{"weight": 1, "params": search.best_params_}]
        assert search.score_ == search.best_score_


def test_random_ids_cost_the_search_under_one_percent():
    X, y = classes_data(22_000)
    X = pd.DataFrame(X).add_prefix("x")
    ids = np.char.add("c", np.random.default_rng(0).integers(100, size=len(y)).astype(str))
    losses = []
    for frame in (X, X.assign(id=ids)):
        search = AdaBoostClassifierCV(cv=3).fit(frame[:2_000], y[:2_000])
        losses.append(log_loss(y[2_000:], search.predict_proba(frame[2_000:])))
    assert losses[1] < 1.01 * losses[0]


@pytest.mark.parametrize("grid", [None, {"n_estimators": [1_000_000], "max_depth": [3, 4]}])
def test_a_search_without_time_still_gives_a_model(grid, tmp_path):
    X, y = classes_data(1_000, flip=0.2)
    search = AdaBoostClassifierCV(grid, max_time=1e-9).fit(X, y)
    assert search.ran_out_of_time_ and search.n_estimators_ == search.best_params_["n_estimators"]
    assert search.score(X, y) > 0.7
    assert_allclose(search.predict_proba(X).sum(axis=1), 1)
    search.report(X, y, tmp_path / "report.html")
    assert "1,000 training rows" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_max_time_ends_a_search_that_would_take_hours():
    X, y = classes_data(20_000, flip=0.3)
    grid = {"n_estimators": [1_000_000], "max_depth": [3, 4], "algorithm": ["gentle"]}
    search = AdaBoostClassifierCV(grid, max_time=0.3).fit(X, y)
    assert search.ran_out_of_time_ and search.n_estimators_ == search.best_params_["n_estimators"]


@pytest.mark.parametrize("max_time", [1e6, np.inf])
def test_time_to_spare_changes_nothing(max_time):
    search, X, y = searched(2)
    limited = AdaBoostClassifierCV(max_time=max_time).fit(X, y)
    assert not limited.ran_out_of_time_ and saved_bytes(limited) == saved_bytes(search)


@pytest.mark.parametrize("max_time", [0, -1, np.nan, "soon", True])
def test_max_time_is_checked(max_time):
    with pytest.raises(ValueError, match="max_time must be a number of seconds"):
        AdaBoostRegressorCV(max_time=max_time).fit(*numbers_data())


@pytest.mark.parametrize(("cv", "fitted_rows"), [(None, 90_000), (2, 100_000)])
def test_a_tall_table_keeps_the_model_of_its_fold_unless_cv_is_given(cv, fitted_rows, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(100_000, 1))
    y = X[:, 0] + rng.normal(size=len(X))
    search = AdaBoostRegressorCV(cv=cv).fit(X, y)
    assert not search.ran_out_of_time_
    assert_allclose(search.predict(np.arange(4)[:, None]), np.arange(4), atol=0.1)
    metadata = json.loads(saved_bytes(search))["metadata"]
    assert ("rows_before_holdout" in metadata) == (fitted_rows < len(X))
    search.report(X, y, tmp_path / "report.html")
    assert "100,000 training rows" in (tmp_path / "report.html").read_text(encoding="utf-8")
