"""Whatever is passed as X, as a table of the engine's. Floats are borrowed, not copied."""

import sys
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import issparse

from stumpwise._columns import FLOATS, as_floats, check_integers, column_of_array, exceeds
from stumpwise._device import on_host
from stumpwise._engine import Column, Model, Table


def is_pandas(X: Any) -> bool:
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)


def has_text_names(X: Any) -> bool:
    return not is_pandas(X) or all(isinstance(label, str) for label in X.columns.tolist())


def is_arrow(X: Any) -> bool:
    return hasattr(X, "__arrow_c_stream__") and len(getattr(X, "shape", (0, 0))) == 2


def table_of(X: Any, model: Model | None = None, n_jobs: int | None = None) -> Table:
    """With a `model`, a frame's columns that it does not need are left unread."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in FLOATS and X.flags.aligned:
        return Table.from_matrix(X)
    if is_pandas(X):
        from stumpwise._pandas import table_of_frame

        return table_of_frame(X, model.feature_names if model else None)
    if is_arrow(X):
        return Table.from_arrow(_arrow_stream(X), model.feature_names if model else None, n_jobs)
    if issparse(X):
        return _table_of_sparse(X)
    return _table_of_array(array_of(X), model)


def array_of(X: Any) -> np.ndarray:
    """`np.asarray`, except that no number becomes text or merges with another."""
    if isinstance(X, np.ma.MaskedArray):
        if X.dtype.kind == "f":
            return np.asarray(X.filled(np.nan))
        return np.where(np.ma.getmaskarray(X), np.array(None), X.data.astype(object))
    array = np.asarray(on_host(X))
    kind = array.dtype.kind
    if array.ndim == 0:
        raise ValueError(
            f"X must be an array, a list of rows, a data frame or a sparse matrix, "
            f"but has the type {type(X).__name__}"
        )
    if array.ndim == 1 and (
        hasattr(X, "to_frame") or any(isinstance(it, dict) for it in array[:1])
    ):
        raise ValueError(
            "Expected 2D array, got a series or a list of dictionaries. Make it a data frame: "
            "frame[:1] is one row, frame[['name']] one column, and pandas.DataFrame(X) takes "
            "dictionaries."
        )
    if isinstance(X, list | tuple) and (kind in "US" or (kind == "f" and exceeds(array))):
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


def _table_of_array(array: np.ndarray, model: Model | None) -> Table:
    if array.dtype.names and array.ndim == 1:
        names = list(array.dtype.names)
        columns = [column_of_array(name, array[name]) for name in names]
        return Table.from_columns(len(array), columns, names)
    check_two_dimensions(array.shape)
    if array.dtype.kind in "biufc":
        floats = as_floats(array)
        if array.dtype.kind in "iu" and floats.dtype == np.float64:
            for position, values in enumerate(array.T):
                check_integers(str(position), values)
        return Table.from_matrix(floats)
    categorical = set(model.categorical_features if model else ())
    columns = [_column(at, values, at in categorical) for at, values in enumerate(array.T)]
    return Table.from_columns(len(array), columns)


def _column(position: int, values: np.ndarray, categorical: bool) -> Column:
    # NumPy turns the numbers of a mixed table into text.
    if values.dtype.kind in "US" and not categorical:
        for number in (np.int64, np.float64):
            with suppress(ValueError, OverflowError):
                values = values.astype(number)
                break
    return column_of_array(str(position), values)


def _arrow_stream(frame: Any) -> object:
    polars = sys.modules.get("polars")
    if polars and isinstance(frame, polars.DataFrame):
        # Polars exports these two types in forms that Arrow's specification does not have.
        standard = {polars.Null: polars.Float32, polars.Int128: polars.Decimal(38, 0)}
        if standard.keys() & set(frame.dtypes):
            frame = frame.cast(standard)
    return frame.__arrow_c_stream__()


def _table_of_sparse(matrix: Any) -> Table:
    check_two_dimensions(matrix.shape)
    by_column = matrix.tocsc()
    if not by_column.has_canonical_format:
        by_column = by_column.copy()
        by_column.sum_duplicates()
    starts, values = by_column.indptr.astype(np.uintp), by_column.data
    if values.dtype.kind in "iu" and exceeds(values):
        for position, (start, end) in enumerate(pairwise(starts)):
            check_integers(str(position), values[start:end])
    values = as_floats(values).astype(np.float64, copy=False)
    return Table.from_sparse(matrix.shape[0], starts, by_column.indices.astype(np.uint32), values)


def is_plain_csr(X: Any) -> bool:
    """Whether `rows_of_csr` can take X."""
    if type(X) is np.ndarray or not issparse(X) or X.format != "csr" or X.ndim != 2:
        return False
    kind = X.dtype.kind
    return kind in "bf" or (kind in "iu" and not exceeds(X.data))


def rows_of_csr(matrix: Any) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The width and the three arrays, so that predicting takes no time for each column."""
    features = np.require(matrix.indices, np.int32, ["A", "C"]).view(np.uint32)
    values = np.ascontiguousarray(as_floats(matrix.data))
    return matrix.shape[1], matrix.indptr.astype(np.uintp), features, values
