"""Converts a one-dimensional NumPy array into a column of the engine's.

A column holds floats, times or categories. A *cell* is one Python object of an object array. The
*codes* of a categorical column are each row's position in its list of names.

Aligned float32 and float64 arrays are borrowed, not copied. No conversion may make two different
values equal, so whole numbers past 2^53 keep their digits. Text is passed on as it is written: the
engine decides on spellings, on dates in text and on missing markers.
"""

import datetime
from decimal import Decimal
from enum import Enum, auto
from numbers import Integral, Real
from typing import Any

import numpy as np

from stumpwise import _engine
from stumpwise._engine import Column, Model

FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
# Each float type holds every whole number up to this size.
_EXACT_IN_FLOAT32 = 2**24
_EXACT_IN_FLOAT64 = 2**53
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# By name, since pandas need not be installed.
_MISSING_TYPES = {"NoneType", "NAType", "NaTType"}
_TEXT_TYPES = (str, bytes)
_NUMBER_TYPES = (Real, Decimal)
_BOOLEAN_TYPES = (bool, np.bool_)
_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_VALUE_TYPES = (*_NUMBER_TYPES, *_BOOLEAN_TYPES, *_TIME_TYPES)
# A column that mixes text with up to this many different numbers is taken for categories, as in
# 1, 2, "3+". With more it is probably numeric with a stray word such as "n/a", and is refused.
_MAX_NUMBERS_AMONG_TEXT = 20
# The engine holds whole numbers as signed 128-bit integers.
_INTEGER_LIMIT = 2**127
_BOOLEAN_NAMES = ["false", "true"]


class Feature(Enum):
    """What a column is read for. That settles cells whose types alone would not."""

    NEW = auto()
    CATEGORICAL = auto()
    ORDERED = auto()


def features_of(model: Model | None, count: int) -> list[Feature]:
    """What each of `count` columns is read for, in the order of the model's features."""
    if model is None:
        return [Feature.NEW] * count
    features = [Feature.ORDERED] * count
    for position in model.categorical_features:
        # A table of the wrong width is the engine's to refuse.
        if position < count:
            features[position] = Feature.CATEGORICAL
    return features


def is_missing(cell: Any) -> bool:
    """Whether a cell is None, pandas' NA or NaT, or a NaN, which is unequal to itself."""
    return type(cell).__name__ in _MISSING_TYPES or bool(cell != cell)


def to_python_scalar(value: Any) -> Any:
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
        fits_float32 = width <= 2 or not reaches_magnitude(values, _EXACT_IN_FLOAT32)
    return np.require(values, np.float32 if fits_float32 else np.float64, "A")


def reaches_magnitude(values: np.ndarray, size: int = _EXACT_IN_FLOAT64) -> bool:
    """Whether any of the numbers reaches `size`, past which whole numbers may merge as floats."""
    if values.size == 0:
        return False
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    return bool(high.item() >= size or low.item() <= -size)


def has_large_integers(values: np.ndarray) -> bool:
    return values.dtype.kind in "iu" and values.dtype.itemsize == 8 and reaches_magnitude(values)


def check_integers(name: str, values: np.ndarray) -> None:
    """Refuses a sparse column in which two different integers would become the same float64."""
    if has_large_integers(values):
        _engine.check_distinct_as_floats(name, values.tolist())


def unmasked(values: np.ma.MaskedArray) -> np.ndarray:
    """A plain array with a missing value wherever the mask is set."""
    kind = values.dtype.kind
    if kind in "fMm":
        return np.asarray(values.filled(np.nan if kind == "f" else values.dtype.type("NaT")))
    return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))


def array_to_column(name: str, values: np.ndarray, feature: Feature = Feature.NEW) -> Column:
    kind = values.dtype.kind
    if values.dtype in FLOATS and values.flags.aligned:
        return Column.floats(values)
    if kind == "b":
        return Column.categories(values.astype(np.uint32), _BOOLEAN_NAMES)
    if kind in "iufc":
        floats = as_floats(values)
        if floats.itemsize == 8 and has_large_integers(values):
            return Column.integers(values.tolist())
        return Column.floats(floats)
    if kind in "Mm":
        return times_to_column(name, values)
    if kind in "US":
        codes, first_rows = _engine.factorize(np.ascontiguousarray(values))
        names = values[first_rows].tolist()
        return Column.categories(codes, names) if kind == "U" else codes_to_column(codes, names)
    return _objects_to_column(name, values.astype(object, copy=False), feature)


def codes_to_column(codes: np.ndarray, distinct: list[Any]) -> Column:
    # pandas' -1 for a missing value wraps round to a position past the names.
    return Column.categories(codes.astype(np.uint32), list(map(category_name, distinct)))


def category_name(cell: Any) -> str | None:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        # The engine decodes this form, and models of format 1 have it as the name.
        return repr(bytes(cell))
    if is_missing(cell):
        return None
    if isinstance(cell, (*_BOOLEAN_TYPES, float, np.floating)):
        return _engine.label_name(to_python_scalar(cell))
    return str(cell)


def times_to_column(name: str, values: np.ndarray) -> Column:
    unit = np.datetime_data(values.dtype)[0]
    if unit not in _TICKS_PER_SECOND:
        if unit in ("ps", "fs", "as"):
            raise ValueError(f'column "{name}" counts in {unit}, but the finest unit is ns')
        unit = "s"
    ticks = np.require(values, f"{values.dtype.kind}8[{unit}]", "A").view(np.int64)
    return Column.times(name, ticks, _TICKS_PER_SECOND[unit], values.dtype.kind == "M")


def _objects_to_column(name: str, cells: np.ndarray, feature: Feature) -> Column:
    """Chooses the kind of column from the types of the cells."""
    types = set(map(type, cells))
    present_types = {kind for kind in types if kind.__name__ not in _MISSING_TYPES}
    # Floats do not decide the kind, because NaN marks missing values in columns of any type.
    deciding_types = present_types - {float, np.float64}
    if any(_is_read_by_name(kind, feature) for kind in deciding_types):
        return _text_to_column(name, cells, feature)
    if deciding_types and all(map(_is_time, deciding_types)):
        return _time_objects_to_column(name, cells)
    if present_types != types:
        cells = np.where([type(cell) in present_types for cell in cells], cells, np.nan)
    numbers = _objects_to_floats(name, cells)
    if deciding_types and deciding_types <= set(_BOOLEAN_TYPES):
        is_nan = np.isnan(numbers)
        # Booleans beside floats other than 0, 1 and NaN are a numeric column after all.
        if (is_nan | (numbers == 0) | (numbers == 1)).all():
            missing_code = len(_BOOLEAN_NAMES)
            codes = np.where(is_nan, missing_code, numbers).astype(np.uint32)
            return Column.categories(codes, _BOOLEAN_NAMES)
    if reaches_magnitude(numbers):
        return _large_numbers_to_column(name, cells, numbers)
    return Column.floats(numbers)


def _is_read_by_name(kind: type, feature: Feature) -> bool:
    if issubclass(kind, _TEXT_TYPES) or kind.__name__ == "Interval":
        return True
    # A pandas Categorical may hold any objects, and a row that is taken from it holds them bare.
    return feature is Feature.CATEGORICAL and not issubclass(kind, _VALUE_TYPES)


def _is_time(kind: type) -> bool:
    return issubclass(kind, _TIME_TYPES) or kind.__name__ == "Period"


def _objects_to_floats(name: str, cells: np.ndarray) -> np.ndarray:
    try:
        return cells.astype(np.float64)
    except TypeError as error:
        raise TypeError(f'column "{name}" cannot be read: {error}') from error
    except (OverflowError, ValueError) as error:
        raise ValueError(f'column "{name}" cannot be read as numbers: {error}') from error


def _large_numbers_to_column(name: str, cells: np.ndarray, numbers: np.ndarray) -> Column:
    """Cells of which some are past 2^53. `numbers` holds their nearest floats."""
    large = cells[(abs(numbers) >= _EXACT_IN_FLOAT64) & np.isfinite(numbers)]
    integers = [int(cell) for cell in large if isinstance(cell, Integral | Decimal)]
    if any(abs(cell) >= _INTEGER_LIMIT for cell in integers):
        raise ValueError(f'column "{name}" holds whole numbers of over 38 digits')
    present = numbers[~np.isnan(numbers)]
    if len(integers) == len(large) and np.isfinite(present).all() and not (present % 1).any():
        return Column.integers([None if is_missing(cell) else int(cell) for cell in cells])
    _engine.check_distinct_as_floats(name, integers)
    return Column.floats(numbers)


def _text_to_column(name: str, cells: np.ndarray, feature: Feature) -> Column:
    try:
        codes, first_rows = _engine.factorize(cells)
    except TypeError as error:
        raise TypeError(f'column "{name}" cannot be read: {error}') from error
    distinct = cells[first_rows].tolist()
    if feature is Feature.NEW:
        _check_no_stray_text(name, distinct, first_rows)
    return codes_to_column(codes, distinct)


def _check_no_stray_text(name: str, distinct: list[Any], first_rows: np.ndarray) -> None:
    n_numbers = sum(not is_missing(cell) for cell in distinct if isinstance(cell, _NUMBER_TYPES))
    text_codes = [code for code, cell in enumerate(distinct) if isinstance(cell, _TEXT_TYPES)]
    if text_codes and n_numbers > max(_MAX_NUMBERS_AMONG_TEXT, len(text_codes)):
        first_text = text_codes[0]
        raise ValueError(
            f'column "{name}" holds numbers, but row {first_rows[first_text]} holds the text '
            f"{distinct[first_text]!r}: replace it with NaN, or make the whole column text"
        )


def _time_objects_to_column(name: str, cells: np.ndarray) -> Column:
    ticks = [None if is_missing(cell) else _to_numpy_time(cell) for cell in cells]
    types = set(map(type, ticks)) - {type(None)}
    if types not in ({np.datetime64}, {np.timedelta64}, set()):
        raise ValueError(f'column "{name}" mixes dates, durations or numbers')
    return times_to_column(name, np.array(ticks, "m8" if types == {np.timedelta64} else "M8"))


def _to_numpy_time(cell: Any) -> Any:
    """A date as datetime64 in UTC, and a duration or a time of day as timedelta64."""
    if hasattr(cell, "to_timestamp"):
        cell = cell.to_timestamp()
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
