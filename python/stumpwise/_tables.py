"""Converts whatever is passed as X into a table of the engine's.

Floats are borrowed, not copied, and a sparse matrix is never made dense. pandas, Polars and
PyArrow are optional, so they are recognised without being imported. Some messages keep
scikit-learn's wording, because its estimator checks look for it.
"""

import sys
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse import issparse

from stumpwise._columns import (
    FLOATS,
    Feature,
    array_to_column,
    as_floats,
    features_of,
    has_large_integers,
    reaches_magnitude,
    unmasked,
)
from stumpwise._device import on_host
from stumpwise._engine import Column, Model, Table, columns_to_read
from stumpwise._sparse import sparse_to_table


def is_pandas(X: Any) -> bool:
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)


def has_text_names(X: Any) -> bool:
    """Whether X's column labels, if it has any, are all text."""
    return not is_pandas(X) or all(isinstance(label, str) for label in X.columns.tolist())


def is_arrow(X: Any) -> bool:
    return hasattr(X, "__arrow_c_stream__") and len(getattr(X, "shape", (0, 0))) == 2


def to_table(X: Any, model: Model | None = None, n_jobs: int | None = None) -> Table:
    """With a `model`, a frame's columns that it does not need are left unread."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in FLOATS and X.flags.aligned:
        return Table.from_matrix(X)
    if is_pandas(X):
        from stumpwise._pandas import frame_to_table

        return frame_to_table(X, model)
    if is_arrow(X):
        wanted = model.feature_names if model else None
        return Table.from_arrow(_arrow_stream(X, wanted), wanted, n_jobs, model)
    if issparse(X):
        check_two_dimensions(X.shape)
        return sparse_to_table(X)
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        return _records_to_table(X, list(X.dtype.names), model)
    return _array_to_table(to_array(X), model)


def issue_warnings(messages: list[str]) -> None:
    """Issues the engine's warnings at the line that called into this package."""
    package, frame, level = f"{__package__}.", sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(package):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, UserWarning, stacklevel=level)


def to_array(X: Any) -> np.ndarray:
    """`np.asarray`, except that no number becomes text or merges with another."""
    if isinstance(X, np.ma.MaskedArray) and not X.dtype.names:
        return unmasked(X)
    array = np.asarray(on_host(X))
    kind = array.dtype.kind
    if array.ndim == 0:
        raise ValueError(
            f"X must be an array, a list of rows, a data frame or a sparse matrix, "
            f"but has the type {type(X).__name__}"
        )
    is_series = hasattr(X, "to_frame")
    if array.ndim == 1 and (is_series or any(isinstance(first, dict) for first in array[:1])):
        raise ValueError(
            "Expected 2D array, got a series or a list of dictionaries. Make it a data frame: "
            "frame[:1] is one row, frame[['name']] one column, and pandas.DataFrame(X) takes "
            "dictionaries."
        )
    # NumPy has turned numbers into text, or large integers into floats: keep the cells instead.
    if isinstance(X, list | tuple) and (kind in "US" or (kind == "f" and reaches_magnitude(array))):
        return np.asarray(X, dtype=object)
    return array


def check_not_empty(shape: tuple[int, ...]) -> None:
    for count, what in zip(shape, ("sample", "feature"), strict=False):
        if count == 0:
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")


def check_two_dimensions(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array instead, of shape {shape}. Reshape your "
            "data: X.reshape(-1, 1) makes one feature, and X.reshape(1, -1) makes one row."
        )


def _records_to_table(records: np.ndarray, names: list[str], model: Model | None) -> Table:
    names = [names[at] for at in columns_to_read(names, model.feature_names if model else None)]
    convert = unmasked if isinstance(records, np.ma.MaskedArray) else np.asarray
    columns = [
        array_to_column(name, convert(records[name]), feature)  # type: ignore[arg-type]
        for name, feature in zip(names, features_of(model, len(names)), strict=True)
    ]
    return Table.from_columns(len(records), columns, names)


def _array_to_table(array: np.ndarray, model: Model | None) -> Table:
    if array.dtype.names and array.ndim == 1:
        return _records_to_table(array, list(array.dtype.names), model)
    check_two_dimensions(array.shape)
    if array.dtype.kind in "biufc":
        floats = as_floats(array)
        if floats.itemsize < 8 or not has_large_integers(array):
            return Table.from_matrix(floats)
    features = features_of(model, array.shape[1])
    columns = [_typed_column(at, values, features[at]) for at, values in enumerate(array.T)]
    return Table.from_columns(len(array), columns)


def _typed_column(position: int, values: np.ndarray, feature: Feature) -> Column:
    # NumPy turns the numbers of a mixed table into text, so text that parses is read back.
    if values.dtype.kind in "US" and feature is not Feature.CATEGORICAL:
        for number in (np.int64, np.float64):
            with suppress(ValueError, OverflowError):
                values = values.astype(number)
                break
    return array_to_column(str(position), values, feature)


def _arrow_stream(frame: Any, wanted: list[str] | None) -> object:
    polars = sys.modules.get("polars")
    if polars and isinstance(frame, polars.DataFrame):
        frame = _exportable(polars, frame, wanted)
    return frame.__arrow_c_stream__()


def _exportable(polars: Any, frame: Any, wanted: list[str] | None) -> Any:
    """A Polars frame without the types whose export breaks Arrow's specification, or aborts."""
    replacements = {polars.Null: polars.Float32, polars.Int128: polars.Decimal(38, 0)}
    refused = (polars.Object, polars.List, polars.Array, polars.Struct)
    if set(map(type, frame.dtypes)).isdisjoint([*replacements, *refused]):
        return frame
    frame = frame[:, columns_to_read(frame.columns, wanted)]
    for name, kind in frame.schema.items():
        if isinstance(kind, refused):
            raise ValueError(
                f'column "{name}" has the type {kind}, which is not a number, a category or a time'
            )
    return frame.cast(replacements)
