"""What runs on the workers: the tasks that prepare partitions, and the actor that holds them.

A *shard* is all the blocks that one actor holds.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof
from distributed import get_worker

from stumpwise import _engine
from stumpwise._tables import is_pandas, to_table
from stumpwise._targets import check_sample_weight, encode_target


class PartitionInfo(NamedTuple):
    """What the driver needs to know of a partition."""

    rows: int
    #: The rows of positive weight, which are the only ones that the engine counts.
    rows_of_positive_weight: int
    labels: list[Any]
    target_type: np.dtype | None
    target_name: str | None


@dataclass(frozen=True)
class ShardSettings:
    """What every actor of a fit needs to know, besides its rows."""

    task: str
    #: The type that y has over all partitions, to which each one's is converted.
    target_type: np.dtype
    n_jobs: int | None


class BlockData:
    """The rows of a partition, or of several small neighbours."""

    def __init__(
        self, X: Any, y: np.ndarray, weights: np.ndarray | None, info: PartitionInfo
    ) -> None:
        self.X, self.y, self.weights, self.info = X, y, weights, info

    def __sizeof__(self) -> int:
        return sizeof(self.X) + sizeof(self.y) + sizeof(self.weights)


@contextmanager
def errors_located_in(description: str) -> Iterator[None]:
    """Adds the partition to a message, since its row numbers count from that partition's start."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{description}: {error}") from error


def check_lengths(X: Any, y: Any) -> None:
    if len(y) != X.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows, but y has {len(y)}: partition them alike")


def prepare_partition(X: Any, y: Any, sample_weight: Any, task: str, position: int) -> BlockData:
    """Checks a partition. One task takes X, y and weights, so a loss recomputes them together."""
    rows = X.shape[0]
    with errors_located_in(f"partition {position}"):
        check_lengths(X, y)
        if rows == 0:
            return BlockData(X, np.empty(0), None, PartitionInfo(0, 0, [], None, None))
        target, weights = encode_target(y, task), check_sample_weight(sample_weight, rows)
        # This makes the engine check the target and the weights, without converting X yet.
        target.dataset(_engine.Table.from_columns(rows, []), weights)
    rows_of_positive_weight = rows if weights is None else int(np.count_nonzero(weights))
    info = PartitionInfo(
        rows, rows_of_positive_weight, target.labels or [], target.array.dtype, target.name
    )
    return BlockData(X, target.array, weights, info)


def partition_info(data: BlockData) -> PartitionInfo:
    return data.info


def concatenate(*parts: Any) -> Any:
    """The rows of several partitions of one collection."""
    if is_pandas(parts[0]):
        from dask.dataframe.dispatch import concat

        return concat(list(parts), ignore_index=True, ignore_order=True)
    from dask.array.dispatch import concatenate_lookup

    return concatenate_lookup.dispatch(type(parts[0]))(parts)


def join_partitions(*block_data: BlockData) -> BlockData:
    X = concatenate(*(data.X for data in block_data))
    y = np.concatenate([data.y for data in block_data])
    weights = [data.weights for data in block_data if data.weights is not None]
    return BlockData(X, y, np.concatenate(weights) if weights else None, block_data[0].info)


class ShardActor:
    """The Dask actor that holds a shard and carries out steps on it.

    Its methods return their errors. So the driver can take None, or anything that is raised, to
    mean that the actor is lost.
    """

    def __init__(
        self,
        block_data: list[BlockData],
        first_rows: list[int],
        descriptions: list[str],
        settings: ShardSettings,
    ) -> None:
        # Dask sets OMP_NUM_THREADS=1, which the engine would follow.
        threads = get_worker().state.nthreads if settings.n_jobs is None else settings.n_jobs
        blocks = []
        for data, first_row, description in zip(block_data, first_rows, descriptions, strict=True):
            with errors_located_in(description):
                y = data.y.astype(settings.target_type, copy=False)
                target = encode_target(y, settings.task)
                dataset = target.dataset(to_table(data.X, n_jobs=threads), data.weights)
            blocks.append((dataset, first_row))
        self._shard = _engine.Shard(blocks, threads)
        #: How many steps of the driver's log have been carried out.
        self._log_position = 0

    def fingerprints(self) -> list[int]:
        """A checksum of each block."""
        return self._shard.fingerprints

    def replay(self, log: list[bytes]) -> Any:
        """Catches up with the other actors. Success is True, because None means lost."""
        self._log_position += len(log)
        return _result_or_error(self._shard.replay, log) or True

    def execute(self, step: bytes, log_position: int, changes_state: bool) -> Any:
        """The reply to a step, or None if this actor is not in the state that the step expects."""
        # Dask makes a lost actor anew under the same name, and it must not pass for the old one.
        if log_position != self._log_position:
            return None
        if changes_state:
            self._log_position += 1
        return _result_or_error(self._shard.execute, step)


def _result_or_error(method: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return method(argument)
    except Exception as error:
        return error
    except BaseException as panic:
        return RuntimeError(f"the engine failed on a worker: {panic}")
