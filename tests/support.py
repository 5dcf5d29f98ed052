"""Seeded data, and small tools that several test files share."""

import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1


def exact_in_float32(X):
    """scikit-learn rounds to float32 and we do not, so fair comparisons start from it."""
    return X.astype(np.float32).astype(np.float64)


def classes_data(rows=300, classes=2, seed=0, columns=6, flip=0.05):
    X, y = make_classification(
        rows,
        columns,
        n_informative=4,
        n_redundant=0,
        n_classes=classes,
        flip_y=flip,
        random_state=seed,
    )
    return exact_in_float32(X), y


def numbers_data(rows=300, seed=0):
    X, y = make_friedman1(rows, 6, noise=1.0, random_state=seed)
    return exact_in_float32(X), y


def mixed_frame(rows=400, seed=0):
    """Numbers, text, booleans and dates with gaps, and a score that depends on them all."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=rows).round(3),
            "count": rng.integers(0, 9, rows),
            "colour": rng.choice(["red", "green", "blue", "grey"], rows),
            "member": rng.random(rows) < 0.4,
            "joined": np.datetime64("2020-01-01", "s") + rng.integers(0, 900, rows).astype("m8[D]"),
        }
    )
    score = frame["size"] + 0.2 * frame["count"] + 1.5 * frame["colour"].isin(["red", "grey"])
    score += 1.0 * frame["member"] + (frame["joined"] > "2021-03-01") + rng.normal(size=rows) / 2
    for name in ("size", "colour", "joined"):
        frame[name] = frame[name].mask(rng.random(rows) < 0.1)
    return frame, score.to_numpy()


def into_classes(score, classes):
    return np.searchsorted(np.quantile(score, np.arange(1, classes) / classes), score)


def saved_bytes(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.json"))
        return path.read_bytes()


def splits(model):
    """Each round's features and thresholds."""
    return [(tree.tree_.feature.tolist(), tree.tree_.threshold.tolist()) for tree in model]


@contextmanager
def no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield
