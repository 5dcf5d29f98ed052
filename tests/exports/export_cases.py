"""The tables and models on which the exports are tried."""

import json
from functools import cache

import numpy as np
import pandas as pd
from runtimes import kind_of
from sklearn.base import clone

from stumpwise import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from support import into_classes, saved_bytes

TOWNS = ["O'Hare", 'the "Loop"', "a\\", "Köln", "*/ x??/", "two\nlines", "$@ %s", "'); --"]
LABELS = np.array(["it's", 'a "b"', "c\\", "é */"])
CLASSIFIERS = {
    **{
        name: AdaBoostClassifier(algorithm=name)
        for name in ("SAMME", "SAMME.R", "real", "gentle", "logit", "gradient")
    },
    "sklearn": AdaBoostClassifier(calibration="sklearn"),
    "gbm": GradientBoostingClassifier(subsample=0.8),
}
REGRESSORS = {
    "R2": AdaBoostRegressor(),
    "squares": AdaBoostRegressor(algorithm="gradient", learning_rate=0.3),
    "gamma": AdaBoostRegressor(algorithm="gradient", loss="gamma", learning_rate=0.3),
    "quantile": GradientBoostingRegressor(loss="quantile"),
    "poisson": GradientBoostingRegressor(loss="poisson"),
}


@cache
def awkward_table(rows=600):
    """Every kind of column, with gaps and awkward names, and a score that depends on them all."""
    rng = np.random.default_rng(0)
    moments = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 10**8, rows), "s")
    frame = pd.DataFrame(
        {
            'size "cm"': rng.normal(size=rows),
            "label": rng.integers(0, 9, rows).astype(float),
            "owner's town": rng.choice(TOWNS, rows),
            "grade": pd.Categorical(rng.choice([3, 10, 25, 40], rows)),
            "member": pd.array(rng.random(rows) < 0.4, "boolean"),
            "joined": moments.as_unit("us"),
            "last seen": (moments[::-1] + pd.Timedelta("250us")).tz_localize("Etc/GMT+5"),
            "wait": pd.to_timedelta(rng.integers(0, 10**6, rows), "s").as_unit("us"),
        }
    )
    score = rng.normal(size=rows) / 4
    for name, column in frame.items():
        codes, _ = pd.factorize(column, sort=True)
        effect = np.sin(codes * 2.0) if kind_of(column) == "O" else 2 * codes / codes.max()
        is_missing = rng.random(rows) < 0.1
        frame[name] = column.mask(is_missing)
        score += np.where(is_missing, rng.uniform(-1, 3), effect)
    return frame, score


@cache
def fitted(name, classes, depth):
    frame, score = awkward_table()
    shape = {"max_depth": depth, "n_estimators": 40 if depth == 1 else 12}
    if name in REGRESSORS:
        return clone(REGRESSORS[name]).set_params(**shape).fit(frame, np.exp(score / 4))
    labels = LABELS[into_classes(score, classes)]
    return clone(CLASSIFIERS[name]).set_params(**shape).fit(frame, labels)


def thresholds_of(model):
    """The finite thresholds of each feature, from the model file."""
    file = json.loads(saved_bytes(model))
    kinds, splits = file["schema"]["kinds"], file.get("splits", {})
    thresholds = splits.get("threshold", [])
    if isinstance(thresholds, dict):
        thresholds = np.take(thresholds["dictionary"], thresholds["codes"])
    features = [at for at in splits.get("feature", []) if isinstance(kinds[at], str)]
    by_feature = [[] for _ in kinds]
    for feature, threshold in zip(features, np.array(thresholds, float), strict=True):
        by_feature[feature] += [threshold] * bool(np.isfinite(threshold))
    return by_feature


def hard_rows(model, frame, rows=300):
    """Rows of thresholds, their neighbours, infinities, gaps and unseen names."""
    rng = np.random.default_rng(1)
    columns = {}
    for (name, column), thresholds in zip(frame.items(), thresholds_of(model), strict=True):
        values, kind = np.array(thresholds), kind_of(column)
        if kind == "f":
            neighbours = [np.nextafter(values[values != 0], end) for end in (-np.inf, np.inf)]
            extra = pd.Series(np.concatenate([values, values, *neighbours, [-np.inf, np.inf]]))
        elif kind in "Mm":
            micros = (values * 1e6).round().astype(np.int64)
            extra = pd.Series(
                np.concatenate([micros, micros, micros - 1, micros + 1]).view("m8[us]")
            )
            if kind == "M":
                extra = (pd.Timestamp(0, tz="UTC") + extra).dt.tz_convert(column.dt.tz)
        elif isinstance(column.dtype, pd.CategoricalDtype):
            extra, column = pd.Series([77] * 3, dtype=object), column.astype(object)
        else:
            extra = pd.Series(["unseen", "o'hare", "0"] if kind == "O" else [], dtype=column.dtype)
        pool = pd.concat([extra, column.dropna()[:12], column[column.isna()][:3]])
        drawn = pool.iloc[rng.integers(0, len(pool), rows)].reset_index(drop=True)
        columns[name] = drawn.astype(
            "category" if frame[name].dtype == "category" else column.dtype
        )
    return pd.DataFrame(columns)


def assert_agrees(runtime, model, frame):
    labels, numbers = runtime(model, frame)
    if not hasattr(model, "classes_"):
        np.testing.assert_allclose(numbers[:, 0], model.predict(frame), rtol=1e-11, atol=1e-12)
        return
    np.testing.assert_allclose(numbers, model.predict_proba(frame), rtol=0, atol=1e-12)
    labels = model.classes_[numbers.argmax(axis=1)] if labels is None else labels
    np.testing.assert_array_equal(labels, model.predict(frame))
