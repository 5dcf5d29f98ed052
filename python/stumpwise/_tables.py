"""Converts whatever is passed as X into a table of the engine's.

Floats are borrowed, not copied, and a sparse matrix is never made dense. pandas, Polars and
PyArrow are optional, so they are recognised without being imported. Some messages keep
scikit-learn's wording, because its estimator checks look for it.
"""

import sys
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import issparse

from stumpwise._columns import FLOATS, array_to_column, as_floats, check_integers, reaches_magnitude
from stumpwise._device import on_host
from stumpwise._engine import Column, Model, Table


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

        return frame_to_table(X, model.feature_names if model else None)
    if is_arrow(X):
        return Table.from_arrow(_arrow_stream(X), model.feature_names if model else None, n_jobs)
    if issparse(X):
        return _sparse_to_table(X)
    return _array_to_table(to_array(X), model)


def to_array(X: Any) -> np.ndarray:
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


def _array_to_table(array: np.ndarray, model: Model | None) -> Table:
    if array.dtype.names and array.ndim == 1:
        names = list(array.dtype.names)
        columns = [array_to_column(name, array[name]) for name in names]
        return Table.from_columns(len(array), columns, names)
    check_two_dimensions(array.shape)
    if array.dtype.kind in "biufc":
        floats = as_floats(array)
        if array.dtype.kind in "iu" and floats.dtype == np.float64:
            for position, values in enumerate(array.T):
                check_integers(str(position), values)
        return Table.from_matrix(floats)
    categorical = set(model.categorical_features if model else ())
    columns = [
        _typed_column(position, values, position in categorical)
        for position, values in enumerate(array.T)
    ]
    return Table.from_columns(len(array), columns)


def _typed_column(position: int, values: np.ndarray, categorical: bool) -> Column:
    # NumPy turns the numbers of a mixed table into text, so text that parses is read back.
    if values.dtype.kind in "US" and not categorical:
        for number in (np.int64, np.float64):
            with suppress(ValueError, OverflowError):
                values = values.astype(number)
                break
    return array_to_column(str(position), values)


def _arrow_stream(frame: Any) -> object:
    polars = sys.modules.get("polars")
    if polars and isinstance(frame, polars.DataFrame):
        # Polars exports these two types in forms that Arrow's specification does not have.
        standard = {polars.Null: polars.Float32, polars.Int128: polars.Decimal(38, 0)}
        if standard.keys() & set(frame.dtypes):
            frame = frame.cast(standard)
    return frame.__arrow_c_stream__()


def _sparse_to_table(matrix: Any) -> Table:
    check_two_dimensions(matrix.shape)
    by_column = matrix.tocsc()
    if not by_column.has_canonical_format:
        by_column = by_column.copy()
        by_column.sum_duplicates()
    starts, values = by_column.indptr.astype(np.uintp), by_column.data
    if values.dtype.kind in "iu" and reaches_magnitude(values):
        for position, (start, end) in enumerate(pairwise(starts)):
            check_integers(str(position), values[start:end])
    values = as_floats(values).astype(np.float64, copy=False)
    return Table.from_sparse(matrix.shape[0], starts, by_column.indices.astype(np.uint32), values)


def can_predict_from_csr(X: Any) -> bool:
    """Whether X is a CSR matrix whose values `csr_arrays` can convert without loss."""
    if type(X) is np.ndarray or not issparse(X) or X.format != "csr" or X.ndim != 2:
        return False
    kind = X.dtype.kind
    return kind in "bf" or (kind in "iu" and not reaches_magnitude(X.data))


def csr_arrays(matrix: Any) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The width, row starts, column indices and values.

    Predicting from these takes time for the stored values only, however many columns there are.
    """
    features = np.require(matrix.indices, np.int32, ["A", "C"]).view(np.uint32)
    values = np.ascontiguousarray(as_floats(matrix.data))
    return matrix.shape[1], matrix.indptr.astype(np.uintp), features, values
