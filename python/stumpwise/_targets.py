"""Whatever is passed as y and sample_weight, in one pass and with no sorting of the rows."""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from stumpwise import _engine
from stumpwise._columns import is_missing, plain
from stumpwise._device import on_host

_MISSING_CODE = np.iinfo(np.uint32).max
# The types that a label's JSON type stands for.
_USUAL_TYPES = ("bool", "int64", "float64")


@dataclass
class Target:
    """y as the engine takes it."""

    #: The labels or numbers, in any one-dimensional container.
    given: Any
    #: The numbers, or each row's position in `labels`.
    encoded: np.ndarray
    #: The distinct labels, or None for regression.
    labels: list[Any] | None = None
    #: The NumPy type of the labels, where their Python type does not tell.
    label_type: str | None = None
    name: str | None = None

    @cached_property
    def cells(self) -> np.ndarray:
        return np.asarray(self.given)

    def dataset(self, table: _engine.Table, sample_weight: Any = None) -> _engine.Dataset:
        weights = weights_of(sample_weight, table.shape[0])
        return _engine.Dataset(table, self.encoded, self.labels, weights)


def target_of(y: Any, task: str) -> Target:
    if y is None:
        raise ValueError("stumpwise requires y to be passed, but the target y is None")
    if task == "classification" and (factors := _factors_of_series(y)):
        codes, distinct = factors
        target = _classes(np.asarray(distinct))
        return replace(target, given=y, encoded=target.encoded[codes], name=_name_of(y))
    cells = np.asarray(on_host(y))
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise ValueError(f"row {np.argmax(y.mask)} has a target that is missing (masked)")
    # NumPy would turn a NaN among text into the word.
    if isinstance(y, list | tuple) and cells.dtype.kind == "U" and "nan" in cells:
        cells = np.asarray(y, dtype=object)
    if cells.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if cells.ndim != 1:
        cells = column_or_1d(cells, warn=True)
    target = _classes(cells) if task == "classification" else _numbers(cells)
    return replace(target, name=_name_of(y))


def weights_of(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = _floats(np.asarray(on_host(sample_weight)), "sample_weight")
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    # The core refuses these too, but not in the words that scikit-learn's callers look for.
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(rows,)}")
    if (negative := weights < 0).any():
        row = negative.argmax()
        raise ValueError(
            f"Negative values in data passed to `sample_weight`: row {row} has {weights[row]}"
        )
    return weights


def classes_of(labels: list[Any], label_type: str | None) -> np.ndarray:
    """The labels as an array of the type that y had."""
    if label_type is None:
        return np.array(labels)
    try:
        dtype = np.dtype(label_type)
        # A model file may come from anywhere, and must not ask for gigabytes a label.
        if dtype.kind in "biufOMmS" and dtype.itemsize <= 16:
            return np.array(labels).astype(dtype) if dtype.kind != "O" else np.array(labels, dtype)
    except (TypeError, ValueError, OverflowError, SyntaxError):
        pass
    raise ValueError(f"not a valid stumpwise model: its labels cannot be of type {label_type!r}")


def _name_of(y: Any) -> str | None:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else None


def _factors_of_series(y: Any) -> tuple[np.ndarray, Any] | None:
    """Codes and distinct labels, for the series that NumPy would make an object a row of."""
    pd, pl = sys.modules.get("pandas"), sys.modules.get("polars")
    if pd and isinstance(y, pd.Series) and not isinstance(y.dtype, np.dtype):
        return y.array.factorize(use_na_sentinel=False)
    if pl and isinstance(y, pl.Series) and y.dtype in (pl.String, pl.Categorical, pl.Enum):
        distinct = y.unique().cast(pl.String).sort(nulls_last=True)
        codes = y.cast(pl.Enum(distinct.drop_nulls())).to_physical().cast(pl.UInt32)
        return codes.fill_null(len(distinct) - 1).to_numpy(), distinct
    return None


def _floats(cells: np.ndarray, what: str) -> np.ndarray:
    if cells.dtype.kind in "Mmc":
        raise ValueError(f"{what} must hold real numbers, but has the type {cells.dtype}")
    if cells.dtype.kind == "O":
        cells = np.where(np.vectorize(is_missing, [bool])(cells), np.nan, cells)
    try:
        return np.require(cells, np.float64, "A")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold numbers: {error}") from error


def _numbers(cells: np.ndarray) -> Target:
    numbers = _floats(cells, "y")
    return Target(numbers, numbers)


def _classes(cells: np.ndarray) -> Target:
    if cells.dtype.kind == "T":
        cells = cells.astype(object)
    codes, firsts = _engine.factorize(np.ascontiguousarray(cells))
    # The same label can have several spellings in memory, as 0.0 has.
    positions: dict[Any, int] = {}
    merged = [
        _MISSING_CODE if is_missing(label) else positions.setdefault(plain(label), len(positions))
        for label in _python_labels(cells[firsts])
    ]
    if len(positions) < len(merged):
        codes = np.array(merged, np.uint32)[codes]
    labels = list(positions)
    _check_discrete(labels)
    return Target(cells, codes, labels, _label_type(cells.dtype))


def _python_labels(distinct: np.ndarray) -> list[Any]:
    if distinct.dtype.kind in "Mm":
        return np.where(np.isnat(distinct), np.array(None), distinct.astype(np.int64)).tolist()
    return distinct.astype({"S": str, "f": float}.get(distinct.dtype.kind, object)).tolist()


def _label_type(dtype: np.dtype) -> str | None:
    if dtype.kind == "U" or dtype.name in _USUAL_TYPES:
        return None
    return "bytes" if dtype.kind == "S" else dtype.name


def _check_discrete(labels: list[Any]) -> None:
    for label in labels:
        if isinstance(label, float) and np.isfinite(label) and not label.is_integer():
            raise ValueError(
                f"Unknown label type: continuous. y holds {label}, which is not a whole number. "
                "To predict numbers, use AdaBoostRegressor."
            )
