"""Dask collections as blocks of numbered rows on the workers."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from dask.array import Array
from distributed import Future

from stumpwise._tables import check_not_empty, check_two_dimensions
from stumpwise._targets import Target, target_of
from stumpwise.dask._cluster import Cluster
from stumpwise.dask._worker import Census, census_of, join, piece_of


@dataclass
class Block:
    """Neighbouring rows, which Dask can compute again."""

    piece: Future
    rows: int
    first_row: int
    #: Its partitions, in the words of a message.
    place: str
    fingerprint: int | None = None


def is_lazy(data: Any) -> bool:
    return dask.is_dask_collection(data) and hasattr(data, "npartitions")


def by_rows(X: Any) -> Any:
    """X, with whole rows in every partition."""
    if not is_lazy(X):
        raise TypeError(
            f"X must be a Dask array or data frame, but is a {type(X).__name__}. "
            "For data in this process, use the estimators of the stumpwise package itself."
        )
    check_two_dimensions((math.nan,) * X.ndim)
    return X.rechunk({1: -1}) if isinstance(X, Array) and X.numblocks[1] > 1 else X


def aligned(X: Any, y: Any, sample_weight: Any) -> list[tuple[Any, Any, Any]]:
    """The matching partitions of all three, still lazy."""
    X = by_rows(X)
    if y is None:
        raise ValueError("stumpwise requires y to be passed, but the target y is None")
    tables = _partitions(X)
    if sample_weight is None or np.isscalar(sample_weight):
        weights = [sample_weight] * len(tables)
    else:
        weights = _like(X, sample_weight, "sample_weight")
    return list(zip(tables, _like(X, y, "y"), weights, strict=True))


def blocks_of(
    cluster: Cluster, partitions: list[tuple[Any, Any, Any]], task: str
) -> tuple[list[Block], Target]:
    """Computes the partitions. The target has no rows, only their type and labels."""
    client, prepare = cluster.client, dask.delayed(piece_of)
    tasks = [prepare(*parts, task, position) for position, parts in enumerate(partitions)]
    pieces = cluster.hold(client.compute(tasks, optimize_graph=False))
    counts = cluster.hold(client.map(census_of, pieces))
    censuses = cluster.gather(counts)
    check_not_empty((sum(census.rows for census in censuses),))

    blocks, first_row = [], 0
    for run in runs_to_join([census.rows for census in censuses], len(cluster.workers())):
        piece, place = pieces[run[0]], f"partition {run[0]}"
        if len(run) > 1:
            [piece] = cluster.hold([client.submit(join, *(pieces[at] for at in run))])
            place = f"partitions {run[0]} to {run[-1]}"
        blocks.append(Block(piece, sum(censuses[at].rows for at in run), first_row, place))
        first_row += sum(censuses[at].numbered for at in run)
    kept = {block.piece.key for block in blocks}
    for future in (*counts, *pieces):
        if future.key not in kept:
            future.release()
    cluster.settle([block.piece for block in blocks])
    return blocks, _target([census for census in censuses if census.rows], task)


def runs_to_join(rows: list[int], workers: int) -> list[list[int]]:
    """The partitions that have rows, with small neighbours together.

    A block has its own index and histograms, whose size goes with the square root of all rows.
    For a small partition those would cost more than a copy of it does.
    """
    most = min(64 * math.sqrt(sum(rows)), sum(rows) / (4 * max(workers, 1)))
    runs: list[list[int]] = []
    room = 0.0
    for position, count in enumerate(rows):
        is_small = count < most / 4
        if 0 < count <= room and is_small:
            runs[-1].append(position)
            room -= count
        elif count:
            runs.append([position])
            room = most - count if is_small else 0
    return runs


def _target(censuses: list[Census], task: str) -> Target:
    try:
        dtype = np.result_type(*{census.target_type for census in censuses})
    except TypeError as error:
        raise ValueError(f"y has different types in different partitions: {error}") from error
    target = target_of(np.empty(0, dtype), task)
    target.name = censuses[0].target_name
    if target.labels is not None:
        target.labels = list({label for census in censuses for label in census.labels})
    return target


def _partitions(collection: Any) -> list[Any]:
    # Optimised one by one, X and y could be cut or shuffled in different ways.
    partitions = collection.to_delayed(optimize_graph=False)
    return list(partitions.ravel()) if isinstance(collection, Array) else partitions


def _lengths(collection: Any) -> tuple[int, ...] | None:
    is_known = isinstance(collection, Array) and not math.isnan(collection.shape[0])
    return collection.chunks[0] if is_known else None


def _like(X: Any, column: Any, name: str) -> list[Any]:
    """The partitions of one value for each row, cut as X is where that can be known."""
    lengths = _lengths(X)
    if is_lazy(column) and isinstance(column, Array) and math.prod(column.shape[1:]) > 1:
        raise ValueError(f"{name} must have one value for each row, but has shape {column.shape}")
    if lengths and (_lengths(column) or not is_lazy(column)):
        if len(column) != sum(lengths):
            raise ValueError(f"X has {sum(lengths)} rows, but {name} has {len(column)}")
        if is_lazy(column):
            return _partitions(column.rechunk({0: lengths}))
        rows, borders = getattr(column, "iloc", column), np.cumsum([0, *lengths])
        return [dask.delayed(rows[start:end], traverse=False) for start, end in pairwise(borders)]
    if not is_lazy(column) or column.npartitions != X.npartitions:
        raise ValueError(
            f"{name} must be a Dask collection in the same {X.npartitions} partitions as X, "
            "such as a column of the same data frame"
        )
    return _partitions(column)
