"""Converts whatever is passed as y and sample_weight for the engine.

A *label* is one distinct value of y, and a row's *code* is its label's position in the list of
labels. Labels are found by hashing, in one pass with no sorting of the rows, so the list is in no
particular order: the engine sorts it. Some messages keep scikit-learn's wording, because its
estimator checks look for it.
"""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from stumpwise import _engine
from stumpwise._columns import is_missing, to_python_scalar
from stumpwise._device import on_host

_MISSING_CODE = np.iinfo(np.uint32).max
# The widest NumPy scalar that a label can be, which is a long double.
_MAX_LABEL_BYTES = 16
# Labels of these types need no `label_type`, since NumPy infers it from their Python values.
_DEFAULT_LABEL_TYPES = ("bool", "int64", "float64")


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
    def array(self) -> np.ndarray:
        """`given` as a NumPy array. It is made on demand, since that is slow for text."""
        return np.asarray(self.given)

    def dataset(self, table: _engine.Table, sample_weight: Any = None) -> _engine.Dataset:
        weights = check_sample_weight(sample_weight, table.shape[0])
        return _engine.Dataset(table, self.encoded, self.labels, weights)


def encode_target(y: Any, task: str) -> Target:
    if y is None:
        raise ValueError("stumpwise requires y to be passed, but the target y is None")
    if task == "classification" and (factorized := _factorize_series(y)):
        codes, distinct = factorized
        target = _encode_classes(np.asarray(distinct))
        return replace(target, given=y, encoded=target.encoded[codes], name=_series_name(y))
    values = np.asarray(on_host(y))
    _check_not_masked(y, "target")
    # NumPy would turn a NaN among text into the word.
    if isinstance(y, list | tuple) and values.dtype.kind == "U" and "nan" in values:
        values = np.asarray(y, dtype=object)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if values.ndim != 1:
        values = column_or_1d(values, warn=True)
    target = _encode_classes(values) if task == "classification" else _encode_numbers(values)
    return replace(target, name=_series_name(y))


def spelled_as_classes(target: Target, model: _engine.Model | None) -> Target:
    """The target with its text labels spelled as the classes of `model`, or of a new model.

    The engine does this itself. It is needed only where Python compares labels.
    """
    if not target.labels or not all(isinstance(label, str) for label in target.labels):
        return target
    spelled = _engine.spell_as_classes(target.labels, model)
    if spelled == target.labels or _MISSING_CODE in target.encoded:
        return target
    values = labels_to_array(spelled, target.label_type)[target.encoded]
    return replace(_encode_classes(values), name=target.name)


def check_sample_weight(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    _check_not_masked(sample_weight, "sample_weight")
    weights = _to_float64(np.asarray(on_host(sample_weight)), "sample_weight")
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


def labels_to_array(labels: list[Any], label_type: str | None) -> np.ndarray:
    """The labels as an array of the type that y had."""
    if label_type is None:
        return np.array(labels)
    try:
        dtype = np.dtype(label_type)
        # A model file may come from anywhere, and must not ask for gigabytes a label.
        if dtype.kind in "biufOMmS" and dtype.itemsize <= _MAX_LABEL_BYTES:
            if dtype.kind == "O":
                return np.array(labels, dtype)
            if dtype.kind == "S":
                return np.char.encode(np.array(labels, str))
            return np.array(labels).astype(dtype)
    except (TypeError, ValueError, OverflowError, SyntaxError):
        pass
    raise ValueError(f"not a valid stumpwise model: its labels cannot be of type {label_type!r}")


def _check_not_masked(values: Any, what: str) -> None:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"row {np.argmax(values.mask)} has a {what} that is missing (masked)")


def _series_name(y: Any) -> str | None:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else None


def _factorize_series(y: Any) -> tuple[np.ndarray, Any] | None:
    """The codes and labels of a pandas or Polars series of text or categories, and else None.

    Converting such a series to NumPy would make a Python object for every row.
    """
    pd, pl = sys.modules.get("pandas"), sys.modules.get("polars")
    if pd and isinstance(y, pd.Series) and not isinstance(y.dtype, np.dtype):
        return y.array.factorize(use_na_sentinel=False)
    if pl and isinstance(y, pl.Series) and y.dtype in (pl.String, pl.Categorical, pl.Enum):
        distinct = y.unique().cast(pl.String).sort(nulls_last=True)
        codes = y.cast(pl.Enum(distinct.drop_nulls())).to_physical().cast(pl.UInt32)
        return codes.fill_null(len(distinct) - 1).to_numpy(), distinct
    return None


def _to_float64(values: np.ndarray, what: str) -> np.ndarray:
    if values.dtype.kind in "Mmc":
        raise ValueError(f"{what} must hold real numbers, but has the type {values.dtype}")
    if values.dtype.kind == "O":
        values = np.where(np.vectorize(is_missing, [bool])(values), np.nan, values)
    try:
        return np.require(values, np.float64, "A")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold numbers: {error}") from error


def _encode_numbers(values: np.ndarray) -> Target:
    numbers = _to_float64(values, "y")
    return Target(numbers, numbers)


def _encode_classes(values: np.ndarray) -> Target:
    if values.dtype.kind == "T":
        values = values.astype(object)
    codes, first_rows = _engine.factorize(np.ascontiguousarray(values))
    # The engine compares bytes, but one label can have several: 0.0 and -0.0, or the NaNs.
    positions: dict[Any, int] = {}
    merged = []
    for label in _python_labels(values[first_rows]):
        if is_missing(label):
            merged.append(_MISSING_CODE)
        else:
            merged.append(positions.setdefault(to_python_scalar(label), len(positions)))
    if len(positions) < len(merged):
        codes = np.array(merged, np.uint32)[codes]
    labels = list(positions)
    _check_discrete(labels)
    return Target(values, codes, labels, _label_type(values.dtype))


def _python_labels(distinct: np.ndarray) -> list[Any]:
    """The labels as values that a model file can hold. Dates and durations become integers."""
    if distinct.dtype.kind in "Mm":
        return np.where(np.isnat(distinct), np.array(None), distinct.astype(np.int64)).tolist()
    if distinct.dtype.kind == "S":
        try:
            return [label.decode() for label in distinct.tolist()]
        except UnicodeDecodeError as error:
            raise ValueError(f"y holds {error.object!r}, which is not UTF-8: decode it") from error
    return distinct.astype(float if distinct.dtype.kind == "f" else object).tolist()


def _label_type(dtype: np.dtype) -> str | None:
    if dtype.kind == "U" or dtype.name in _DEFAULT_LABEL_TYPES:
        return None
    return "bytes" if dtype.kind == "S" else dtype.name


def _check_discrete(labels: list[Any]) -> None:
    for label in labels:
        if isinstance(label, float) and np.isfinite(label) and not label.is_integer():
            raise ValueError(
                f"Unknown label type: continuous. y holds {label}, which is not a whole number. "
                "To predict numbers, use AdaBoostRegressor."
            )
