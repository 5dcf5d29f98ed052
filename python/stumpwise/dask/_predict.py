"""Applies a fitted estimator to each partition of a Dask collection, to predict or to score."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.array import Array

from stumpwise._targets import check_sample_weight, encode_target
from stumpwise.dask._partitions import aligned_partitions, with_whole_rows
from stumpwise.dask._worker import check_lengths, errors_located_in


class _OpaqueEstimator:
    """Keeps Dask from looking inside an estimator, which is iterable and has a length."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator


class _PartitionScore(NamedTuple):
    """The sums from which the score of all partitions follows."""

    weight: float = 0.0
    #: The weight of the wrong rows, or the weighted sum of squared errors.
    loss: float = 0.0
    #: In regression, the target's mean and its weighted sum of squares about that mean.
    mean: float = 0.0
    sum_of_squares: float = 0.0


def predict_lazily(estimator: Any, method: str, X: Any) -> Any:
    """An array for an array. For a frame, a series or a frame with the same index."""
    X, wrapped = with_whole_rows(X), _OpaqueEstimator(estimator)
    shared = dask.delayed(wrapped, traverse=False)
    # Applied to no rows, it finds the result's type and any wrong columns straight away.
    if not isinstance(X, Array):
        meta = _on_frame(X._meta, wrapped, method)
        return X.map_partitions(_on_frame, shared, method, meta=meta, enforce_metadata=False)
    meta = _on_array(np.empty((0, X.shape[1])), wrapped, method)
    return X.map_blocks(
        _on_array,
        shared,
        method,
        meta=meta[:, :0] if meta.ndim == 2 else meta,
        dtype=meta.dtype,
        chunks=(X.chunks[0], *meta.shape[1:]),
        drop_axis=[1] if meta.ndim == 1 else [],
    )


def score(estimator: Any, X: Any, y: Any, sample_weight: Any, client: Any) -> float:
    """Accuracy or R², from a few sums for each partition."""

    def compute(tasks: Sequence[Any]) -> Sequence[Any]:
        return dask.compute(*tasks, scheduler=client)

    shared = dask.delayed(_OpaqueEstimator(estimator), traverse=False)
    tasks = [
        dask.delayed(_score_partition)(shared, *parts, position)
        for position, parts in enumerate(aligned_partitions(X, y, sample_weight, compute))
    ]
    weights, losses, means, sums_of_squares = np.transpose(compute(tasks))
    if not weights.any():
        raise ValueError("there are no rows to score: X is empty, or every weight is zero")
    if estimator._task == "classification":
        return float(1 - losses.sum() / weights.sum())
    between_partitions = weights @ (means - np.average(means, weights=weights)) ** 2
    total_sum_of_squares = sums_of_squares.sum() + between_partitions
    if total_sum_of_squares == 0:
        # For a constant target, scikit-learn gives 1 to perfect predictions and else 0.
        return float(not losses.any())
    return float(1 - losses.sum() / total_sum_of_squares)


def _on_array(X: Any, wrapped: _OpaqueEstimator, method: str) -> np.ndarray:
    return getattr(wrapped.estimator, method)(X)


def _on_frame(frame: Any, wrapped: _OpaqueEstimator, method: str) -> Any:
    import pandas as pd

    values = _on_array(frame, wrapped, method)
    if values.ndim == 1:
        # Dask cannot tell what an empty series of objects holds, and then writes no Parquet.
        is_text = values.dtype.kind in "OU" and isinstance(wrapped.estimator.classes_[0], str)
        return pd.Series(values, frame.index, "string" if is_text else None)
    return pd.DataFrame(values, frame.index, wrapped.estimator.classes_)


def _score_partition(
    wrapped: _OpaqueEstimator, X: Any, y: Any, sample_weight: Any, position: int
) -> _PartitionScore:
    estimator, rows = wrapped.estimator, X.shape[0]
    with errors_located_in(f"partition {position}"):
        check_lengths(X, y)
        weights = check_sample_weight(sample_weight, rows)
        weights = np.ones(rows) if weights is None else weights
        if not weights.any():
            return _PartitionScore()
        y = encode_target(y, estimator._task).array
        if estimator._task == "classification":
            error_rate = 1 - estimator.score(X, y, weights)
            return _PartitionScore(weight=weights.sum(), loss=error_rate * weights.sum())
        predicted = estimator.predict(X)
    mean = np.average(y, weights=weights)
    return _PartitionScore(
        weight=weights.sum(),
        loss=weights @ (y - predicted) ** 2,
        mean=mean,
        sum_of_squares=weights @ (y - mean) ** 2,
    )
