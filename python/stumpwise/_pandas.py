"""Converts a pandas frame into a table of the engine's.

pandas is optional, so this module is imported only once there is such a frame.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from stumpwise._columns import (
    FLOATS,
    Feature,
    array_to_column,
    as_floats,
    category_name,
    check_integers,
    codes_to_column,
    features_of,
    has_large_integers,
    is_missing,
    times_to_column,
)
from stumpwise._engine import Column, Model, Table, columns_to_read

# Up to this many rows, copying a frame of floats into one matrix is quicker than converting its
# columns one by one. This matters when predicting a few rows at a time.
_MAX_ROWS_TO_COPY = 1_000
# Looking up one of pandas' categories takes about as long as listing this many of them.
_CATEGORY_LOOKUP_COST = 8


def frame_to_table(frame: Any, model: Model | None) -> Table:
    """The columns that `model` needs, or all but a saved index."""
    names, rows = list(map(str, frame.columns.tolist())), len(frame)
    wanted = model.feature_names if model else None
    # A model with names picks its columns from the matrix by itself.
    may_pass_all = wanted is not None or len(columns_to_read(names, None)) == len(names)
    if may_pass_all and rows <= _MAX_ROWS_TO_COPY and _holds_one_kind_of_float(frame):
        return Table.from_matrix(as_floats(frame.to_numpy()), names)
    positions = range(len(names)) if names == wanted else columns_to_read(names, wanted)
    arrays = list(_column_arrays(frame))
    columns = [
        _pandas_array_to_column(names[position], arrays[position], feature)
        for position, feature in zip(positions, features_of(model, len(positions)), strict=True)
    ]
    return Table.from_columns(rows, columns, wanted or [names[position] for position in positions])


def _holds_one_kind_of_float(frame: Any) -> bool:
    # Listing all the types is slow, and the first column alone rules out most frames.
    first = next(iter(_column_arrays(frame)), None)
    if not isinstance(first, np.ndarray) or first.dtype not in FLOATS:
        return False
    return set(map(id, frame.dtypes.tolist())) == {id(first.dtype)}


def _column_arrays(frame: Any) -> Iterable[Any]:
    # The public way builds a series for each column, which takes longer than all the rest.
    if hasattr(frame, "_iter_column_arrays"):
        return frame._iter_column_arrays()
    return (
        series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
        for _, series in frame.items()
    )


def _pandas_array_to_column(name: str, array: Any, feature: Feature) -> Column:
    dtype = array.dtype
    if isinstance(array, pd.Categorical):
        return _categorical_to_column(array.codes, dtype.categories)
    if isinstance(dtype, np.dtype):
        return array_to_column(name, np.asarray(array), feature)
    if isinstance(dtype, pd.ArrowDtype) or getattr(dtype, "storage", None) == "pyarrow":
        import pyarrow

        stream = pyarrow.table({name: pyarrow.array(array)}).__arrow_c_stream__()
        return Table.from_arrow(stream, [name], 1).columns()[0]
    if isinstance(dtype, pd.StringDtype | pd.BooleanDtype):
        codes, distinct = array.factorize()
        return codes_to_column(codes, list(distinct))
    if isinstance(dtype, pd.DatetimeTZDtype):
        return times_to_column(name, array.tz_convert(None).to_numpy())
    if isinstance(dtype, pd.PeriodDtype):
        return times_to_column(name, array.to_timestamp().to_numpy())
    if isinstance(dtype, pd.SparseDtype):
        return _sparse_to_column(name, array)
    if dtype.kind in "iuf":
        if has_large_integers(array.dropna().to_numpy(dtype.type)):
            return Column.integers(array.to_numpy(object, na_value=None).tolist())
        floats = dtype.type if dtype.kind == "f" else np.float64
        return Column.floats(array.to_numpy(floats, na_value=np.nan))
    return array_to_column(name, array.to_numpy(), feature)


def _categorical_to_column(codes: np.ndarray, categories: Any) -> Column:
    if len(codes) * _CATEGORY_LOOKUP_COST > len(categories):
        return codes_to_column(codes, categories.tolist())
    # There are few rows and many categories, so only those that occur are converted.
    return Column.names(
        [category_name(categories[code]) if code >= 0 else None for code in codes.tolist()]
    )


def _sparse_to_column(name: str, array: Any) -> Column:
    if array.dtype.kind not in "iuf" or is_missing(array.fill_value) or array.fill_value != 0:
        return array_to_column(name, array.to_dense())
    check_integers(name, array.sp_values)
    rows = array.sp_index.to_int_index().indices
    return Column.sparse(rows.astype(np.uint32), array.sp_values.astype(np.float64))
