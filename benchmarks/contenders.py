"""Each library at equal depth, rounds and threads, and otherwise at its defaults.

A *peer* is another library, and a *booster* is a peer that uses histograms. A *contender* is a
peer, "stumpwise", or one of `FRAMES`, which is stumpwise given that library's data frame.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.workloads import Workload

BOOSTERS = ("lightgbm", "xgboost", "catboost")
PEERS = (*BOOSTERS, "sklearn")
FRAMES = ("pandas", "polars")
LIGHTGBM_MOST_LEAVES = 131_072


@dataclass(frozen=True)
class Settings:
    depth: int
    rounds: int
    threads: int
    #: More parameters for stumpwise alone.
    ours: dict[str, Any] = field(default_factory=dict)
    #: Whether a peer keeps its own depth and rounds.
    are_defaults: bool = False


def estimator_of(name: str, settings: Settings, workload: Workload) -> Any:
    kind = "Regressor" if workload.regression else "Classifier"
    shared = {"n_estimators": settings.rounds, "max_depth": settings.depth}
    if settings.are_defaults:
        shared = {}
    if name == "lightgbm":
        import lightgbm

        if not settings.are_defaults:
            shared["num_leaves"] = min(2**settings.depth, LIGHTGBM_MOST_LEAVES)
        estimator_class = getattr(lightgbm, f"LGBM{kind}")
        return estimator_class(**shared, n_jobs=settings.threads, verbose=-1)
    if name == "xgboost":
        import xgboost

        estimator_class = getattr(xgboost, f"XGB{kind}")
        return estimator_class(**shared, n_jobs=settings.threads, enable_categorical=True)
    if name == "catboost":
        import catboost

        estimator_class = getattr(catboost, f"CatBoost{kind}")
        quiet = {"verbose": False, "allow_writing_files": False}
        categorical = text_columns(workload.X) or None
        return estimator_class(
            **shared, **quiet, thread_count=settings.threads, cat_features=categorical
        )
    if name == "sklearn":
        from sklearn import ensemble, tree

        estimator_class = getattr(ensemble, f"AdaBoost{kind}")
        if settings.are_defaults:
            return estimator_class(random_state=0)
        learner = getattr(tree, f"DecisionTree{kind}")(max_depth=settings.depth)
        return estimator_class(learner, n_estimators=settings.rounds, random_state=0)
    import stumpwise

    return getattr(stumpwise, f"AdaBoost{kind}")(**shared, n_jobs=settings.threads, **settings.ours)


def inputs_for(name: str, X: Any, X_test: Any) -> tuple[Any, Any]:
    """The tables in the form that a contender needs. This work is not timed."""
    if name in FRAMES:
        return _frame(name, X), _frame(name, X_test)
    text = text_columns(X)
    if name in ("lightgbm", "xgboost") and text:
        types = {column: X[column].astype("category").dtype for column in text}
        known = {column: X_test[column].where(X_test[column].isin(X[column])) for column in text}
        return X.astype(types), X_test.assign(**known).astype(types)
    if name == "catboost" and text:
        as_text = dict.fromkeys(text, object)
        blanks = dict.fromkeys(text, "")
        return X.astype(as_text).fillna(blanks), X_test.astype(as_text).fillna(blanks)
    if name == "sklearn":
        encoder = imputer_and_one_hot(X)
        return encoder.fit_transform(X), encoder.transform(X_test)
    return X, X_test


def imputer_and_one_hot(X: Any) -> Any:
    """What scikit-learn's AdaBoost needs in front of it."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import OneHotEncoder

    if text := text_columns(X):
        one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        return make_column_transformer((one_hot, text), remainder=SimpleImputer())
    return SimpleImputer()


def text_columns(X: Any) -> list[str]:
    return list(X.select_dtypes(exclude="number")) if isinstance(X, pd.DataFrame) else []


def _frame(library: str, X: Any) -> Any:
    if isinstance(X, np.ndarray):
        X = pd.DataFrame(X).add_prefix("x")
    if library == "pandas":
        return X
    import polars

    return polars.from_pandas(X)
