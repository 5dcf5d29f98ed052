"""Turns Dask collections into blocks of rows on the workers.

A *block* is one partition, or several small neighbours joined. The rows of positive weight are
numbered through all blocks in order. The engine's random sampling goes by those numbers, which is
why the partitioning cannot change the model.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from dask.array import Array
from distributed import Future

from stumpwise._tables import check_not_empty, check_two_dimensions
from stumpwise._targets import Target, encode_target
from stumpwise.dask._cluster import Cluster
from stumpwise.dask._worker import (
    PartitionInfo,
    concatenate,
    join_partitions,
    partition_info,
    prepare_partition,
)

#: Joining stops at this many rows times the square root of all rows. A block's histograms grow
#: with that root, and at this size they are small beside its rows. To measure it, give
#: `benchmarks.cluster` many `--partitions`.
_JOINED_ROWS_PER_ROOT = 64
#: Joining leaves at least this many blocks for each worker, so that the loads can be evened out.
_MIN_BLOCKS_PER_WORKER = 4
#: A partition is joined only if this many of its size would fit in a block. Otherwise the copy
#: would gain too little.
_MIN_PARTITIONS_PER_BLOCK = 4

#: Computes lazy values and brings their results here.
Compute = Callable[[Sequence[Any]], Sequence[Any]]


@dataclass
class Block:
    """Neighbouring rows, which Dask can compute again."""

    #: The task whose result is the `BlockData`.
    data: Future
    rows: int
    #: How many rows of positive weight come before it.
    first_row: int
    #: Its partitions, in the words of a message.
    description: str
    #: Its checksum, once an actor has reported it.
    fingerprint: int | None = None


def is_lazy(data: Any) -> bool:
    return dask.is_dask_collection(data) and hasattr(data, "npartitions")


def with_whole_rows(X: Any) -> Any:
    """X, with whole rows in every partition."""
    if not is_lazy(X):
        raise TypeError(
            f"X must be a Dask array or data frame, but is a {type(X).__name__}. "
            "For data in this process, use the estimators of the stumpwise package itself."
        )
    check_two_dimensions((math.nan,) * X.ndim)
    return X.rechunk({1: -1}) if isinstance(X, Array) and X.numblocks[1] > 1 else X


def aligned_partitions(
    X: Any, y: Any, sample_weight: Any, compute: Compute
) -> list[tuple[Any, Any, Any]]:
    """The matching partitions of all three, still lazy. `compute` may be used to count rows."""
    X = with_whole_rows(X)
    if y is None:
        raise ValueError("stumpwise requires y to be passed, but the target y is None")
    tables = _partitions(X)
    count_table_rows = cache(lambda: _count_rows(X, compute))

    def cut_like_X(column: Any, name: str) -> list[Any]:
        if not _needs_counting(X, column):
            return _partition_like(X, column, name)
        return _cut_again(column, _count_rows(column, compute), count_table_rows(), name)

    if sample_weight is None or np.isscalar(sample_weight):
        weights = [sample_weight] * len(tables)
    else:
        weights = cut_like_X(sample_weight, "sample_weight")
    return list(zip(tables, cut_like_X(y, "y"), weights, strict=True))


def prepare_partitions(partitions: list[tuple[Any, Any, Any]], task: str) -> list[Any]:
    """A task for each partition, whose result is its `BlockData`."""
    prepare = dask.delayed(prepare_partition)
    return [prepare(*parts, task, position) for position, parts in enumerate(partitions)]


def compute_blocks(
    cluster: Cluster, prepared: list[Future], task: str
) -> tuple[list[Block], Target]:
    """Makes blocks of the prepared partitions. The target has only the rows' type and labels."""
    client = cluster.client
    info_futures = cluster.hold(client.map(partition_info, prepared))
    infos = cluster.gather(info_futures)
    check_not_empty((sum(info.rows for info in infos),))

    blocks, first_row = [], 0
    for group in group_partitions([info.rows for info in infos], len(cluster.workers())):
        data, description = prepared[group[0]], f"partition {group[0]}"
        if len(group) > 1:
            [data] = cluster.hold(
                [client.submit(join_partitions, *(prepared[position] for position in group))]
            )
            description = f"partitions {group[0]} to {group[-1]}"
        blocks.append(
            Block(data, sum(infos[position].rows for position in group), first_row, description)
        )
        first_row += sum(infos[position].rows_of_positive_weight for position in group)
    kept = {block.data.key for block in blocks}
    for future in (*info_futures, *prepared):
        if future.key not in kept:
            future.release()
    cluster.wait([block.data for block in blocks])
    return blocks, _combined_target([info for info in infos if info.rows], task)


def group_partitions(rows: list[int], workers: int) -> list[list[int]]:
    """The positions of the partitions in each block, given the number of rows in each.

    Every block has its own index and histograms, which for a small partition cost more than
    copying it into a larger block. Empty partitions are left out.
    """
    max_rows = min(
        _JOINED_ROWS_PER_ROOT * math.sqrt(sum(rows)),
        sum(rows) / (_MIN_BLOCKS_PER_WORKER * max(workers, 1)),
    )
    groups: list[list[int]] = []
    room = 0.0
    for position, count in enumerate(rows):
        if count == 0:
            continue
        is_small = count < max_rows / _MIN_PARTITIONS_PER_BLOCK
        if is_small and count <= room:
            groups[-1].append(position)
            room -= count
        else:
            groups.append([position])
            room = max_rows - count if is_small else 0
    return groups


def _combined_target(infos: list[PartitionInfo], task: str) -> Target:
    try:
        dtype = np.result_type(*{info.target_type for info in infos})
    except TypeError as error:
        raise ValueError(f"y has different types in different partitions: {error}") from error
    target = encode_target(np.empty(0, dtype), task)
    target.name = infos[0].target_name
    if target.labels is not None:
        target.labels = list({label for info in infos for label in info.labels})
    return target


def _partitions(collection: Any) -> list[Any]:
    # Optimised one by one, X and y could be cut or shuffled in different ways.
    partitions = collection.to_delayed(optimize_graph=False)
    return list(partitions.ravel()) if isinstance(collection, Array) else partitions


def _known_lengths(collection: Any) -> tuple[int, ...] | None:
    is_known = isinstance(collection, Array) and not math.isnan(collection.shape[0])
    return collection.chunks[0] if is_known else None


def _needs_counting(X: Any, column: Any) -> bool:
    """Whether the two are cut in different places, and Dask does not know where.

    `.values` optimises each collection by itself, which joins more files for fewer columns. Two
    data frames are never matched by position, since their indexes may well differ.
    """
    if not is_lazy(column) or column.npartitions == X.npartitions or _has_columns(column):
        return False
    has_array = isinstance(X, Array) or isinstance(column, Array)
    return has_array and not (_known_lengths(X) and _known_lengths(column))


def _has_columns(column: Any) -> bool:
    return isinstance(column, Array) and math.prod(column.shape[1:]) > 1


def _count_rows(collection: Any, compute: Compute) -> Sequence[int]:
    known = _known_lengths(collection)
    return known or compute([partition.shape[0] for partition in _partitions(collection)])


def _cut_again(column: Any, lengths: Sequence[int], wanted: Sequence[int], name: str) -> list[Any]:
    """Turns a column's partitions of these `lengths` into ones of the `wanted` lengths."""
    if sum(lengths) != sum(wanted):
        raise ValueError(f"X has {sum(wanted)} rows, but {name} has {sum(lengths)}")
    partitions, starts = _partitions(column), np.cumsum([0, *lengths[:-1]])
    rows = partitions if isinstance(column, Array) else [part.iloc for part in partitions]
    recut = []
    for start, end in pairwise(np.cumsum([0, *wanted])):
        first, last = np.searchsorted(starts, [start, max(start, end - 1)], side="right") - 1
        pieces = [
            rows[old][max(start - starts[old], 0) : end - starts[old]]
            for old in range(first, last + 1)
        ]
        recut.append(dask.delayed(concatenate)(*pieces))
    return recut


def _partition_like(X: Any, column: Any, name: str) -> list[Any]:
    """The partitions of one value for each row, cut as X is where that can be known."""
    lengths = _known_lengths(X)
    if _has_columns(column):
        raise ValueError(f"{name} must have one value for each row, but has shape {column.shape}")
    if lengths and (_known_lengths(column) or not is_lazy(column)):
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
