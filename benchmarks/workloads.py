"""The tables that the benchmark fits: made from a seed, or read from a file."""

import gzip
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.datasets import load_svmlight_file, make_classification, make_friedman1
from sklearn.model_selection import train_test_split

#: The kinds of values that a synthetic table can hold. Each stresses another part of a learner.
SHAPES = (
    "plain",
    "few-valued",
    "skewed",
    "sorted",
    "categorical",
    "half-missing",
    "noise",
    "sparse",
)
TEST_ROWS = 20_000
STORED_PER_SPARSE_ROW = 50


@dataclass
class Workload:
    name: str
    regression: bool
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray


def synthetic(rows: int, columns: int, classes: int, shape: str, seed: int) -> Workload:
    """Row-major float32, unless the shape says otherwise. No classes means regression."""
    rng, total = np.random.default_rng(seed), rows + TEST_ROWS
    if shape == "sparse":
        X, y = _word_counts(total, columns, classes, rng)
    else:
        X, y = _dense(total, columns, classes, seed)
        if shape == "sorted":
            order = np.append(np.argsort(X[:rows, 0]), np.arange(rows, total))
            X, y = X[order], y[order]
        X, y = _with_value_shape(X, shape, rng), rng.permutation(y) if shape == "noise" else y
    name = f"{rows:,} x {columns:,}, " + (f"{classes} classes" if classes else "regression")
    name += "" if shape == "plain" else f", {shape}"
    return Workload(name, not classes, X[:rows], y[:rows], X[rows:], y[rows:])


def read_file(path: Path, target: str) -> tuple[Any, np.ndarray]:
    """The features and the target in a CSV, Parquet or LibSVM file."""
    if {".libsvm", ".svm"} & set(path.suffixes):
        X, y = load_svmlight_file(str(path))
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    else:
        X = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, na_values="?")
        y = X.pop(target).to_numpy()
    return X, y


def from_file(path: Path, target: str, regression: bool, seed: int) -> Workload:
    """The table in a file, with a random quarter held out."""
    X, y = read_file(path, target)
    if not regression:
        # XGBoost takes no other labels than 0, 1, 2 and so on.
        y = np.unique(y, return_inverse=True)[1]
    X, X_test, y, y_test = train_test_split(X, y, random_state=seed)
    return Workload(path.name.partition(".")[0], regression, X, y, X_test, y_test)


def from_images(folder: Path) -> Workload:
    """The four gzipped IDX files of MNIST or Fashion-MNIST, with a column for each pixel."""

    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    def part(prefix: str) -> tuple[np.ndarray, np.ndarray]:
        y = read(f"{prefix}-labels-idx1-ubyte.gz", 8)
        X = read(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(len(y), -1)
        return X.astype(np.float32), y.astype(int)

    return Workload(folder.name, False, *part("train"), *part("t10k"))


def _dense(rows: int, columns: int, classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    if classes:
        informative = max(columns // 2, min(columns, 8))
        X, y = make_classification(
            rows,
            columns,
            n_informative=informative,
            n_redundant=min(columns // 7, columns - informative),
            n_classes=classes,
            n_clusters_per_class=max(1, min(4, 2**informative // classes)),
            flip_y=0.05,
            random_state=seed,
        )
    else:
        X, y = make_friedman1(rows, columns, noise=1.0, random_state=seed)
    return np.ascontiguousarray(X, np.float32), y


def _with_value_shape(X: np.ndarray, shape: str, rng: np.random.Generator) -> Any:
    if shape == "few-valued":
        return np.round(X / X.std(axis=0))
    if shape == "skewed":
        return np.exp(3 * X / X.std(axis=0))
    if shape == "half-missing":
        return np.where(rng.random(X.shape, np.float32) < 0.5, np.float32("nan"), X)
    if shape == "categorical":
        levels = np.clip(4 * X / X.std(axis=0) + 12, 0, 23).astype(int)
        names = [f"c{level}" for level in rng.permutation(24)]
        columns = (pd.Categorical.from_codes(codes, names) for codes in levels.T)
        return pd.DataFrame({f"x{at}": column for at, column in enumerate(columns)})
    return X


def _word_counts(
    rows: int, columns: int, classes: int, rng: np.random.Generator
) -> tuple[Any, np.ndarray]:
    stored = rows * STORED_PER_SPARSE_ROW
    # A word's frequency falls with its rank, as in text.
    words = (columns ** rng.random(stored)).astype(np.int32) - 1
    starts = np.arange(0, stored + 1, STORED_PER_SPARSE_ROW, dtype=np.int32)
    X = scipy.sparse.csr_matrix((np.ones(stored, np.float32), words, starts), (rows, columns))
    X.sum_duplicates()
    scores = X @ rng.normal(size=(columns, max(classes, 1)))
    scores += rng.normal(size=scores.shape) - scores.mean(axis=0)
    return X, scores.argmax(axis=1) if classes else scores[:, 0]
