"""Turns `groups` into the numbers by which the engine keeps rows together."""

from typing import Any

import numpy as np

from stumpwise._columns import to_python_scalar
from stumpwise._device import on_host


def encode_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """A number for each row, which is the same for the same group."""
    if groups is None:
        return None
    values = np.asarray(on_host(groups))
    if values.shape != (n_rows,):
        raise ValueError(
            f"groups must have one entry for each of the {n_rows} rows, "
            f"but has shape {values.shape}"
        )
    if values.dtype.kind in "iub":
        return values.astype(np.uint64)
    numbers: dict[Any, int] = {}
    cells = [to_python_scalar(cell) for cell in values.tolist()]
    codes = [numbers.setdefault(cell, len(numbers)) for cell in cells]
    for group, number in numbers.items():
        # NaN is unequal to itself, and pandas' NA does not say.
        if group is None or (group == group) is not True:
            raise ValueError(f"groups is missing for row {codes.index(number)}")
    return np.array(codes, dtype=np.uint64)
