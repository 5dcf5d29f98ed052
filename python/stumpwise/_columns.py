"""One column of NumPy's as a column of the engine's."""

import datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from stumpwise import _engine
from stumpwise._engine import Column

FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_EXACT_IN_FLOAT32 = 2**24
_EXACT_IN_FLOAT64 = 2**53
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# By name, since pandas need not be installed.
_MISSING_TYPES = {"NoneType", "NAType", "NaTType"}
_NUMBER_TYPES = (Real, Decimal)
_BOOLEAN_TYPES = (bool, np.bool_)
_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
# Among text, up to this many different numbers pass for codes, as in 1, 2, "3+".
_MOST_CODES = 20


def is_missing(cell: Any) -> bool:
    return type(cell).__name__ in _MISSING_TYPES or bool(cell != cell)


def plain(value: Any) -> Any:
    """Python's own type in place of a NumPy scalar."""
    return value.item() if isinstance(value, np.generic) else value


def as_floats(values: np.ndarray) -> np.ndarray:
    """Numbers as float32 or float64, with no copy if they are that already."""
    kind, width = values.dtype.kind, values.dtype.itemsize
    if kind == "c":
        raise ValueError("Complex data not supported")
    if kind == "f":
        fits_float32 = width <= 4
    else:
        fits_float32 = width <= 2 or not exceeds(values, _EXACT_IN_FLOAT32)
    return np.require(values, np.float32 if fits_float32 else np.float64, "A")


def exceeds(values: np.ndarray, size: int = _EXACT_IN_FLOAT64) -> bool:
    """Whether any of the numbers reaches `size`, past which whole numbers may merge as floats."""
    if values.size == 0:
        return False
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    return bool(high.item() >= size or low.item() <= -size)


def check_integers(name: str, values: np.ndarray) -> None:
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8 and exceeds(values):
        _engine.check_apart(name, values.tolist())


def column_of_array(name: str, values: np.ndarray) -> Column:
    kind = values.dtype.kind
    if values.dtype in FLOATS and values.flags.aligned:
        return Column.floats(values)
    if kind == "b":
        return Column.categories(values.astype(np.uint32), ["false", "true"])
    if kind in "iufc":
        floats = as_floats(values)
        if floats.itemsize == 8:
            check_integers(name, values)
        return Column.floats(floats)
    if kind in "Mm":
        return column_of_times(name, values)
    if kind in "US":
        codes, firsts = _engine.factorize(np.ascontiguousarray(values))
        return Column.categories(codes, values[firsts].astype(str).tolist())
    return _column_of_objects(name, values.astype(object, copy=False))


def column_of_codes(codes: np.ndarray, distinct: list[Any]) -> Column:
    # pandas' -1 for a missing value wraps round to a position past the names.
    return Column.categories(codes.astype(np.uint32), list(map(category_name, distinct)))


def category_name(cell: Any) -> str | None:
    if isinstance(cell, str):
        return cell
    if is_missing(cell):
        return None
    if isinstance(cell, (*_BOOLEAN_TYPES, float, np.floating)):
        return _engine.label_name(plain(cell))
    return str(cell)


def column_of_times(name: str, values: np.ndarray) -> Column:
    unit = np.datetime_data(values.dtype)[0]
    if unit not in _TICKS_PER_SECOND:
        if unit in ("ps", "fs", "as"):
            raise ValueError(f'column "{name}" counts in {unit}, but the finest unit is ns')
        unit = "s"
    ticks = np.require(values, f"{values.dtype.kind}8[{unit}]", "A").view(np.int64)
    return Column.times(name, ticks, _TICKS_PER_SECOND[unit], values.dtype.kind == "M")


def _column_of_objects(name: str, cells: np.ndarray) -> Column:
    types = set(map(type, cells))
    present = {kind for kind in types if kind.__name__ not in _MISSING_TYPES}
    # NaN is how a column of any other type often marks a missing value.
    telling = present - {float, np.float64}
    if any(issubclass(kind, str) for kind in telling):
        return _column_of_text(name, cells)
    if telling and all(issubclass(kind, _TIME_TYPES) for kind in telling):
        return _column_of_time_objects(name, cells)
    if present != types:
        cells = np.where([type(cell) in present for cell in cells], cells, np.nan)
    numbers = _numbers(name, cells)
    if telling and telling <= set(_BOOLEAN_TYPES):
        codes = np.select([numbers == 0, numbers == 1, np.isnan(numbers)], [0, 1, 2], 3)
        if codes.max() < 3:
            return Column.categories(codes.astype(np.uint32), ["false", "true"])
    return Column.floats(numbers)


def _numbers(name: str, cells: np.ndarray) -> np.ndarray:
    try:
        numbers = cells.astype(np.float64)
    except TypeError as error:
        raise TypeError(f'column "{name}" cannot be read: {error}') from error
    except (OverflowError, ValueError) as error:
        raise ValueError(f'column "{name}" cannot be read as numbers: {error}') from error
    if exceeds(numbers):
        large = cells[(abs(numbers) >= _EXACT_IN_FLOAT64) & np.isfinite(numbers)]
        whole = [int(cell) for cell in large if isinstance(cell, Integral | Decimal)]
        if any(abs(cell) >= 2**127 for cell in whole):
            raise ValueError(f'column "{name}" holds whole numbers of over 38 digits')
        _engine.check_apart(name, whole)
    return numbers


def _column_of_text(name: str, cells: np.ndarray) -> Column:
    try:
        codes, firsts = _engine.factorize(cells)
    except TypeError as error:
        raise TypeError(f'column "{name}" cannot be read: {error}') from error
    distinct = cells[firsts].tolist()
    words = [at for at, cell in enumerate(distinct) if isinstance(cell, str)]
    numbers = sum(isinstance(cell, _NUMBER_TYPES) for cell in distinct if not is_missing(cell))
    if numbers > max(_MOST_CODES, len(words)):
        raise ValueError(
            f'column "{name}" holds numbers, but row {firsts[words[0]]} holds the text '
            f"{distinct[words[0]]!r}: replace it with NaN, or make the whole column text"
        )
    return column_of_codes(codes, distinct)


def _column_of_time_objects(name: str, cells: np.ndarray) -> Column:
    ticks = [None if is_missing(cell) else _tick(cell) for cell in cells]
    types = set(map(type, ticks)) - {type(None)}
    if types not in ({np.datetime64}, {np.timedelta64}, set()):
        raise ValueError(f'column "{name}" mixes dates, durations or numbers')
    return column_of_times(name, np.array(ticks, "m8" if types == {np.timedelta64} else "M8"))


def _tick(cell: Any) -> Any:
    if hasattr(cell, "to_numpy"):
        return cell.to_numpy()
    if isinstance(cell, datetime.datetime) and cell.tzinfo is not None:
        cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(cell, datetime.time):
        day = datetime.datetime.min
        cell = datetime.datetime.combine(day, cell, tzinfo=None) - day
    if isinstance(cell, datetime.timedelta):
        return np.timedelta64(cell)
    return np.datetime64(cell) if isinstance(cell, datetime.date) else cell
