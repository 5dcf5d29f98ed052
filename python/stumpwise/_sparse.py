"""Converts SciPy's sparse matrices for the engine, without making them dense.

An entry that is stored twice counts as `toarray` counts it. SciPy's own routines trust a matrix's
index arrays and crash on damaged ones, so those are checked before any routine runs.
"""

import copy
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import issparse

from stumpwise._columns import as_floats, check_integers, has_large_integers
from stumpwise._engine import Table


def checked(matrix: Any) -> Any:
    """The same entries in a matrix that is safe to convert, or a ValueError if it is damaged."""
    try:
        if matrix.format == "coo":
            # Only the constructor checks the coordinates.
            return type(matrix)((matrix.data, (matrix.row, matrix.col)), matrix.shape)
        if matrix.format not in ("csr", "csc", "bsr"):
            matrix = matrix.tocsr()
        # The check rebinds the arrays of the object that it is given.
        matrix = copy.copy(matrix)
        matrix.check_format(full_check=True)
        # SciPy leaves this out if the last entry of indptr is 0.
        if (np.diff(matrix.indptr) < 0).any():
            raise ValueError("indptr must not decrease")
    except ValueError as error:
        raise ValueError(f"the sparse matrix is damaged: {error}") from error
    return matrix


def sparse_to_table(matrix: Any) -> Table:
    by_column = checked(matrix).tocsc()
    if not by_column.has_canonical_format:
        by_column = by_column.copy()
        by_column.sum_duplicates()
    starts, values = by_column.indptr.astype(np.uintp), by_column.data
    if has_large_integers(values):
        for position, (start, end) in enumerate(pairwise(starts)):
            check_integers(str(position), values[start:end])
    values = as_floats(values).astype(np.float64, copy=False)
    return Table.from_sparse(matrix.shape[0], starts, by_column.indices.astype(np.uint32), values)


def can_predict_from_csr(X: Any) -> bool:
    """Whether X is a CSR matrix whose values `csr_arrays` can convert without loss."""
    if type(X) is np.ndarray or not issparse(X) or X.format != "csr" or X.ndim != 2:
        return False
    if X.dtype.kind == "b":
        # The engine adds repeated entries, but True twice is True.
        return checked(X).has_canonical_format
    return X.dtype.kind in "fiu" and not has_large_integers(X.data)


def csr_arrays(matrix: Any) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The width, row starts, column indices and values, which the engine checks.

    Predicting from these takes time for the stored values only, however many columns there are.
    """
    features = matrix.indices
    if features.itemsize > 4:
        # A damaged index must not wrap round to a valid one.
        features = features.clip(-1, matrix.shape[1])
    features = np.require(features, np.int32, ["A", "C"]).view(np.uint32)
    values = np.ascontiguousarray(as_floats(matrix.data))
    return matrix.shape[1], matrix.indptr.astype(np.uintp), features, values
