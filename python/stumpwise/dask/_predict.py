"""A fitted estimator applied to each partition of a Dask collection."""

from typing import Any

import dask
import numpy as np
from dask.array import Array

from stumpwise._targets import target_of, weights_of
from stumpwise.dask._partitions import aligned, by_rows
from stumpwise.dask._worker import blaming, check_lengths


class _Sealed:
    """Keeps Dask from looking inside an estimator, which is iterable and has a length."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator


def lazily(estimator: Any, method: str, X: Any) -> Any:
    """An array for an array. For a frame, a series or a frame with the same index."""
    X, sealed = by_rows(X), _Sealed(estimator)
    shared = dask.delayed(sealed, traverse=False)
    # Applied to no rows, it finds the result's type and any wrong columns straight away.
    if not isinstance(X, Array):
        meta = _on_frame(X._meta, sealed, method)
        return X.map_partitions(_on_frame, shared, method, meta=meta, enforce_metadata=False)
    meta = _on_array(np.empty((0, X.shape[1])), sealed, method)
    return X.map_blocks(
        _on_array,
        shared,
        method,
        meta=meta[:, :0] if meta.ndim == 2 else meta,
        dtype=meta.dtype,
        chunks=(X.chunks[0], *meta.shape[1:]),
        drop_axis=[1] if meta.ndim == 1 else [],
    )


def score(estimator: Any, data: tuple[Any, Any, Any], client: Any) -> float:
    """Accuracy or R², from a few sums for each partition."""
    shared, sums_of = dask.delayed(_Sealed(estimator), traverse=False), dask.delayed(_sums)
    tasks = [sums_of(shared, *parts, position) for position, parts in enumerate(aligned(*data))]
    weights, losses, means, spreads = np.transpose(dask.compute(*tasks, scheduler=client))
    if not weights.any():
        raise ValueError("there are no rows to score: X is empty, or every weight is zero")
    if estimator._task == "classification":
        return float(1 - losses.sum() / weights.sum())
    spread = spreads.sum() + weights @ (means - np.average(means, weights=weights)) ** 2
    return float(1 - losses.sum() / spread if spread else not losses.any())


def _on_array(X: Any, sealed: _Sealed, method: str) -> np.ndarray:
    return getattr(sealed.estimator, method)(X)


def _on_frame(frame: Any, sealed: _Sealed, method: str) -> Any:
    import pandas as pd

    values = _on_array(frame, sealed, method)
    if values.ndim == 1:
        # Dask cannot tell what an empty series of objects holds, and then writes no Parquet.
        is_text = values.dtype.kind in "OU" and isinstance(sealed.estimator.classes_[0], str)
        return pd.Series(values, frame.index, "string" if is_text else None)
    return pd.DataFrame(values, frame.index, sealed.estimator.classes_)


def _sums(sealed: _Sealed, X: Any, y: Any, sample_weight: Any, position: int) -> list[float]:
    """The weight, the loss, and for numbers their mean and their squares about it."""
    estimator, rows = sealed.estimator, X.shape[0]
    with blaming(f"partition {position}"):
        check_lengths(X, y)
        weights = weights_of(sample_weight, rows)
        weights = np.ones(rows) if weights is None else weights
        if not weights.any():
            return [0.0] * 4
        y = target_of(y, estimator._task).cells
        if estimator._task == "classification":
            return [weights.sum(), (1 - estimator.score(X, y, weights)) * weights.sum(), 0.0, 0.0]
        predicted = estimator.predict(X)
    mean = np.average(y, weights=weights)
    return [weights.sum(), weights @ (y - predicted) ** 2, mean, weights @ (y - mean) ** 2]
