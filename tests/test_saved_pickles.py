"""Every release opens the pickles that earlier ones wrote, whole, and predicts as they did.

`python tests/test_saved_pickles.py FOLDER` writes the pickles that no folder has, each with the
answers that the installed release gives. It replaces nothing. Run it on the oldest NumPy and
scikit-learn that pyproject.toml allows, since newer ones read their pickles but not the reverse.
"""

import dataclasses
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from stumpwise import (
    AdaBoostClassifier,
    AdaBoostClassifierCV,
    AdaBoostRegressor,
    AdaBoostRegressorCV,
    Diagnosis,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RuleTree,
)
from user_code import Line, NearestMean, pseudo_huber

FOLDER = Path(__file__).parent / "saved_models"
PICKLES = sorted(FOLDER.glob("*/pickles/*.pickle"))
METHODS = ("predict", "predict_proba", "decision_function")
ATTRIBUTES = (
    *("classes_", "n_classes_", "n_features_in_", "feature_names_in_", "n_estimators_"),
    *("stop_reason_", "estimator_weights_", "estimator_errors_", "history_", "estimators_"),
    *("feature_importances_", "feature_counts_", "cluster_stats_", "best_estimator_"),
    *("best_params_", "best_score_", "best_index_", "cv_results_", "n_splits_"),
    *("train_score_", "oob_scores_", "oob_improvement_", "n_trees_per_iteration_", "init_"),
)

TABLE = pd.read_csv(FOLDER / "training.csv", parse_dates=["joined"])
MIXED = TABLE[["size", "count", "colour", "member", "joined"]]
NUMBERS = TABLE[["size", "count"]].fillna(0).astype(float)
SCORE = TABLE["score"]
TWO = np.where(SCORE.gt(SCORE.median()), "yes", "no")
THREE = np.digitize(SCORE, [1.5, 3]).astype(np.int16)

# scikit-learn warns about its own estimators when they come from another of its versions.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def describe(value):
    """All that a user can read from an object, as JSON's types."""
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.kind, "values": describe(value.tolist())}
    if isinstance(value, dict):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, bool | int | float | str | np.generic):
        return value.item() if isinstance(value, np.generic) else value
    return {"type": getattr(value, "__name__", type(value).__name__)} | describe(contents(value))


def contents(value):
    if isinstance(value, BaseEstimator) and type(value).__module__.startswith("stumpwise"):
        found = {name: getattr(value, name) for name in ATTRIBUTES if hasattr(value, name)}
        if found:
            rows = (MIXED if value.n_features_in_ == MIXED.shape[1] else NUMBERS)[:12]
            rows = rows if "feature_names_in_" in found else rows.to_numpy()
            found |= {name: getattr(value, name)(rows) for name in METHODS if hasattr(value, name)}
        return {"params": value.get_params(deep=False), "is_fitted": bool(found)} | found
    if isinstance(value, RuleTree):
        return {"predict": value.predict(MIXED[:12]), "importances": value.feature_importances_}
    if hasattr(value, "tree_"):
        return {name: getattr(value.tree_, name) for name in ("feature", "threshold", "value")}
    if isinstance(value, Diagnosis | Exception) or dataclasses.is_dataclass(value):
        return vars(value)
    return {}


def assert_matches(found, recorded, place=""):
    """A later release may add keys, such as new parameters, but may not change any."""
    if isinstance(recorded, dict):
        for key, expected in recorded.items():
            assert key in found, f"{place}/{key} is missing"
            assert_matches(found[key], expected, f"{place}/{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), place
        for position, (item, expected) in enumerate(zip(found, recorded, strict=True)):
            assert_matches(item, expected, f"{place}/{position}")
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=1e-12, abs=1e-14, nan_ok=True), place
    else:
        assert (type(found), found) == (type(recorded), recorded), place


def continue_fitting(estimator):
    """Fits an unfitted estimator, or adds rounds to a warm start."""
    X = MIXED if estimator.get_params().get("estimator") is None else NUMBERS
    if "n_estimators" in estimator.get_params():
        estimator.set_params(n_estimators=6)
    return estimator.fit(X, TWO)


def is_fitted_again(path):
    return path.name.startswith(("unfitted", "warm-start"))


def answers_to(path):
    loaded = pickle.loads(path.read_bytes())
    answers = {"loaded": describe(loaded)}
    if is_fitted_again(path):
        answers["fitted again"] = describe(continue_fitting(loaded))
    return answers


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parts[-3]}/{path.stem}")
def test_a_saved_pickle_opens_whole(path):
    recorded = json.loads(path.with_suffix(".answers.json").read_bytes())
    # A new fit has the same trees and decisions, but a later release may calibrate it differently.
    if (new_fit := recorded.get("fitted again")) and new_fit["params"].get("calibration") == "auto":
        del new_fit["predict_proba"]
    assert_matches(answers_to(path), recorded)
    pickled_again = pickle.loads(pickle.dumps(pickle.loads(path.read_bytes())))
    assert_matches(describe(pickled_again), recorded["loaded"])


def test_every_case_has_a_saved_pickle():
    assert {path.stem for path in PICKLES} >= CASES.keys()


@pytest.mark.parametrize("estimator", [AdaBoostRegressor(), AdaBoostClassifierCV()], ids=str)
def test_a_parameter_that_is_newer_than_a_pickle_gets_its_default(estimator):
    del estimator.categorical_features
    assert pickle.loads(pickle.dumps(estimator)).get_params() == type(estimator)().get_params()


def classifier(estimator=None, **params):
    return AdaBoostClassifier(estimator, **{"n_estimators": 3} | params)


def regressor(estimator=None, **params):
    return AdaBoostRegressor(estimator, **{"n_estimators": 3} | params)


def fit_on_cluster(name, y):
    import dask.array as da

    import stumpwise.dask
    from cluster.clusters import local_client

    with local_client(workers=2) as client:
        estimator = getattr(stumpwise.dask, name)(n_estimators=3, max_depth=2, client=client)
        return estimator.fit(da.from_array(NUMBERS.to_numpy(), (60, -1)), np.asarray(y))


def cluster_error():
    from stumpwise.dask import ClusterError

    error = ClusterError("the client is closed, or has lost its scheduler")
    error.unfinished = fit_on_cluster("AdaBoostClassifier", TWO)
    return error


GRID = {"max_depth": [1, 2], "n_estimators": [2, 3]}
CASES = {
    "classifier": lambda: classifier(n_jobs=1).fit(NUMBERS.to_numpy(), TWO),
    "categories-and-dates": lambda: classifier(
        algorithm="real", max_depth=3, class_weight={1: 2.0}, weight_bounds=(0, 3)
    ).fit(MIXED, THREE),
    "early-stopping": lambda: classifier(algorithm="logit", early_stopping=True).fit(MIXED, TWO),
    "regressor": lambda: regressor(max_depth=2, random_state=4).fit(MIXED, SCORE),
    "classifier-cv": lambda: AdaBoostClassifierCV(GRID, cv=2).fit(MIXED, THREE),
    "regressor-cv": lambda: AdaBoostRegressorCV(GRID, cv=2, scoring="r2").fit(MIXED, SCORE),
    "tree-as-estimator": lambda: classifier(DecisionTreeClassifier(max_depth=2)).fit(NUMBERS, TWO),
    "scikit-learn-learner": lambda: classifier(GaussianNB()).fit(NUMBERS, TWO),
    "custom-learner": lambda: classifier(NearestMean(), algorithm="SAMME.R").fit(NUMBERS, THREE),
    "custom-learner-regressor": lambda: regressor(Line()).fit(NUMBERS.to_numpy(), SCORE),
    "custom-loss": lambda: regressor(algorithm="gradient", loss=pseudo_huber).fit(NUMBERS, SCORE),
    "unfitted": lambda: classifier(algorithm="gentle", max_depth=2, n_jobs=2),
    "unfitted-cv": lambda: AdaBoostClassifierCV(GRID, cv=2, scoring="accuracy"),
    "warm-start": lambda: classifier(warm_start=True, subsample=0.8, max_depth=2).fit(MIXED, TWO),
    "warm-start-custom-learner": lambda: classifier(
        NearestMean(), algorithm="SAMME.R", warm_start=True
    ).fit(NUMBERS, TWO),
    "rule-tree": lambda: classifier().fit(MIXED, TABLE["colour"].isin(["red", "grey"]))[0],
    "diagnosis": lambda: classifier(n_estimators=1).fit(MIXED, THREE).diagnose(MIXED, THREE),
    "dask-classifier": lambda: fit_on_cluster("AdaBoostClassifier", THREE),
    "dask-regressor": lambda: fit_on_cluster("AdaBoostRegressor", SCORE),
    "gbm-classifier": lambda: GradientBoostingClassifier(n_estimators=3, subsample=0.7).fit(
        MIXED, THREE
    ),
    "gbm-quantile": lambda: GradientBoostingRegressor(
        n_estimators=3, loss="quantile", alpha=0.8
    ).fit(MIXED, SCORE),
    "gbm-init": lambda: GradientBoostingRegressor(n_estimators=3, init=Line()).fit(NUMBERS, SCORE),
    "unfitted-gbm": lambda: GradientBoostingClassifier(loss="exponential", max_depth=2),
    "warm-start-gbm": lambda: GradientBoostingClassifier(n_estimators=3, warm_start=True).fit(
        MIXED, TWO
    ),
    "dask-gbm": lambda: fit_on_cluster("GradientBoostingRegressor", SCORE),
    "dask-error": cluster_error,
}


def save_missing_pickles(folder):
    folder.mkdir(exist_ok=True)
    saved = {path.stem for path in PICKLES}
    for name, make in CASES.items():
        if name in saved:
            continue
        path = folder / f"{name}.pickle"
        original = make()
        path.write_bytes(pickle.dumps(original))
        answers = answers_to(path)
        assert_matches(answers["loaded"].get("predict"), describe(original).get("predict"))
        path.with_suffix(".answers.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    save_missing_pickles(Path(sys.argv[1]))
