"""A pandas frame as a table of the engine's. It is imported only once there is such a frame."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from stumpwise._columns import (
    FLOATS,
    as_floats,
    category_name,
    check_integers,
    column_of_array,
    column_of_codes,
    column_of_times,
    is_missing,
)
from stumpwise._engine import Column, Table

# Up to this many rows, copying a frame of floats is quicker than visiting its columns.
_SHORT_FRAME = 1_000
# Looking up one of pandas' categories takes about as long as listing this many.
_LOOKUP_COST = 8


def table_of_frame(frame: Any, wanted: list[str] | None) -> Table:
    """The `wanted` columns, or all."""
    names, rows = list(map(str, frame.columns.tolist())), len(frame)
    if rows <= _SHORT_FRAME and _holds_one_kind_of_float(frame):
        return Table.from_matrix(as_floats(frame.to_numpy()), names)
    needed = set(names if wanted is None else wanted)
    arrays = zip(names, _arrays(frame), strict=True)
    columns = [_column(name, array) for name, array in arrays if name in needed]
    return Table.from_columns(rows, columns, [name for name in names if name in needed])


def _holds_one_kind_of_float(frame: Any) -> bool:
    # The first column settles most frames, and listing all types takes a while.
    first = next(iter(_arrays(frame)), None)
    if not isinstance(first, np.ndarray) or first.dtype not in FLOATS:
        return False
    return set(map(id, frame.dtypes.tolist())) == {id(first.dtype)}


def _arrays(frame: Any) -> Iterable[Any]:
    # The public way builds a series for each column, which takes longer than all the rest.
    if hasattr(frame, "_iter_column_arrays"):
        return frame._iter_column_arrays()
    return (
        it.to_numpy() if isinstance(it.dtype, np.dtype) else it.array for _, it in frame.items()
    )


def _column(name: str, array: Any) -> Column:
    dtype = array.dtype
    if isinstance(array, pd.Categorical):
        return _column_of_categorical(array.codes, dtype.categories)
    if isinstance(dtype, np.dtype):
        return column_of_array(name, np.asarray(array))
    if isinstance(dtype, pd.ArrowDtype) or getattr(dtype, "storage", None) == "pyarrow":
        import pyarrow

        stream = pyarrow.table({name: pyarrow.array(array)}).__arrow_c_stream__()
        return Table.from_arrow(stream, None, 1).columns()[0]
    if isinstance(dtype, pd.StringDtype | pd.BooleanDtype):
        codes, distinct = array.factorize()
        return column_of_codes(codes, list(distinct))
    if isinstance(dtype, pd.DatetimeTZDtype):
        return column_of_times(name, array.tz_convert(None).to_numpy())
    if isinstance(dtype, pd.PeriodDtype):
        return column_of_times(name, array.to_timestamp().to_numpy())
    if isinstance(dtype, pd.SparseDtype):
        return _column_of_sparse(name, array)
    if dtype.kind in "iuf":
        check_integers(name, array.dropna().to_numpy(dtype.type))
        floats = dtype.type if dtype.kind == "f" else np.float64
        return Column.floats(array.to_numpy(floats, na_value=np.nan))
    return column_of_array(name, array.to_numpy())


def _column_of_categorical(codes: np.ndarray, categories: Any) -> Column:
    if len(codes) * _LOOKUP_COST > len(categories):
        return column_of_codes(codes, categories.tolist())
    return Column.names(
        [category_name(categories[at]) if at >= 0 else None for at in codes.tolist()]
    )


def _column_of_sparse(name: str, array: Any) -> Column:
    if array.dtype.kind not in "iuf" or is_missing(array.fill_value) or array.fill_value != 0:
        return column_of_array(name, array.to_dense())
    check_integers(name, array.sp_values)
    rows = array.sp_index.to_int_index().indices
    return Column.sparse(rows.astype(np.uint32), array.sp_values.astype(np.float64))
