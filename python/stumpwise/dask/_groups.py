"""Brings `groups` to the driver, which chooses the rows to hold out.

The engine on a cluster counts only the rows of positive weight, so it takes a group's number for
each of those, in order. Only which rows share a number matters to it, so the numbers need not be
the ones that one machine would give.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import dask
import numpy as np
from distributed import Future

from stumpwise._groups import encode_groups
from stumpwise.dask._cluster import Cluster
from stumpwise.dask._partitions import Block, is_lazy
from stumpwise.dask._worker import BlockData, errors_located_in


class _PartitionGroups(NamedTuple):
    """A partition's groups, in a form in which each name travels only once."""

    distinct: np.ndarray
    #: For each row, the position of its group in `distinct`.
    positions: np.ndarray


def group_tasks(groups: Any) -> list[Any]:
    """A task for each partition of `groups`, and none unless it is a Dask collection."""
    if not is_lazy(groups):
        return []
    if groups.ndim != 1:
        raise ValueError(f"groups must have one entry for each row, but has {groups.ndim} axes")
    partitions, encode = groups.to_delayed(optimize_graph=False), dask.delayed(_encode_partition)
    return [encode(partition, position) for position, partition in enumerate(partitions)]


def gather_groups(
    cluster: Cluster, groups: Any, partitions: Sequence[Future], blocks: Sequence[Block]
) -> np.ndarray | None:
    """A number for each row of positive weight. `partitions` are the results of `group_tasks`."""
    if partitions:
        groups = _join(cluster.gather(partitions))
    numbers = encode_groups(groups, sum(block.rows for block in blocks))
    if numbers is None:
        return None
    masks = cluster.hold(cluster.client.map(_has_weight, [block.data for block in blocks]))
    return numbers[np.concatenate(cluster.gather(masks))]


def _encode_partition(groups: Any, position: int) -> _PartitionGroups:
    values = np.asarray(groups)
    with errors_located_in(f"partition {position}"):
        numbers = encode_groups(values, len(values))
    assert numbers is not None
    _, first_rows, positions = np.unique(numbers, return_index=True, return_inverse=True)
    return _PartitionGroups(values[first_rows], positions)


def _join(partitions: list[_PartitionGroups]) -> np.ndarray:
    """Numbers for the rows of all partitions, in which the same group has the same one."""
    distinct = [partition.distinct for partition in partitions]
    # NumPy's common type for integers and floats would merge long ids.
    is_mixed = len({values.dtype.kind for values in distinct if len(values)}) != 1
    present = [values for values in distinct if len(values) or is_mixed]
    joined = np.concatenate(present, dtype=object if is_mixed else None)
    numbers = encode_groups(joined, len(joined))
    assert numbers is not None
    starts = np.cumsum([0, *map(len, distinct[:-1])])
    rows = [
        partition.positions + start for partition, start in zip(partitions, starts, strict=True)
    ]
    return numbers[np.concatenate(rows)]


def _has_weight(data: BlockData) -> np.ndarray:
    return np.ones(len(data.y), bool) if data.weights is None else data.weights > 0
