"""What runs on the workers: tasks that prepare partitions, and the actor that holds them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof
from distributed import get_worker

from stumpwise import _engine
from stumpwise._tables import is_pandas, table_of
from stumpwise._targets import target_of, weights_of


class Census(NamedTuple):
    """What the driver needs to know of a partition."""

    rows: int
    #: The rows of positive weight, which alone have numbers.
    numbered: int
    labels: list[Any]
    target_type: np.dtype | None
    target_name: str | None


class Piece:
    """The rows of a partition, or of several small neighbours."""

    def __init__(self, X: Any, y: np.ndarray, weights: np.ndarray | None, census: Census) -> None:
        self.X, self.y, self.weights, self.census = X, y, weights, census

    def __sizeof__(self) -> int:
        return sizeof(self.X) + sizeof(self.y) + sizeof(self.weights)


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Rows in messages are counted within their partition, so that is named too."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{place}: {error}") from error


def check_lengths(X: Any, y: Any) -> None:
    if len(y) != X.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows, but y has {len(y)}: partition them alike")


def piece_of(X: Any, y: Any, sample_weight: Any, task: str, position: int) -> Piece:
    """One task takes all three, so that after a loss they are recomputed together."""
    rows = X.shape[0]
    with blaming(f"partition {position}"):
        check_lengths(X, y)
        if rows == 0:
            return Piece(X, np.empty(0), None, Census(0, 0, [], None, None))
        target, weights = target_of(y, task), weights_of(sample_weight, rows)
        target.dataset(_engine.Table.from_columns(rows, []), weights)
    numbered = rows if weights is None else int(np.count_nonzero(weights))
    census = Census(rows, numbered, target.labels or [], target.cells.dtype, target.name)
    return Piece(X, target.cells, weights, census)


def census_of(piece: Piece) -> Census:
    return piece.census


def join(*pieces: Piece) -> Piece:
    tables = [piece.X for piece in pieces]
    if is_pandas(tables[0]):
        from dask.dataframe.dispatch import concat

        X = concat(tables, ignore_index=True, ignore_order=True)
    else:
        from dask.array.dispatch import concatenate_lookup

        X = concatenate_lookup.dispatch(type(tables[0]))(tables)
    y = np.concatenate([piece.y for piece in pieces])
    weights = [piece.weights for piece in pieces if piece.weights is not None]
    return Piece(X, y, np.concatenate(weights) if weights else None, pieces[0].census)


class Shard:
    """The actor. Its errors are returned, so that anything raised means that it is lost."""

    def __init__(
        self,
        pieces: list[Piece],
        first_rows: list[int],
        places: list[str],
        target: tuple[str, np.dtype],
        n_jobs: int | None,
    ) -> None:
        task, target_type = target
        # Dask sets OMP_NUM_THREADS=1, which the engine would follow.
        threads = get_worker().state.nthreads if n_jobs is None else n_jobs
        blocks = []
        for piece, first_row, place in zip(pieces, first_rows, places, strict=True):
            with blaming(place):
                y = target_of(piece.y.astype(target_type, copy=False), task)
                data = y.dataset(table_of(piece.X, n_jobs=threads), piece.weights)
            blocks.append((data, first_row))
        self._rows = _engine.Shard(blocks, threads)
        self._changes = 0

    def fingerprints(self) -> list[int]:
        return self._rows.fingerprints

    def replay(self, log: list[bytes]) -> Any:
        self._changes += len(log)
        return _outcome(self._rows.replay, log) or True

    def execute(self, step: bytes, changes: int, is_change: bool) -> Any:
        # Dask makes a lost actor anew under the same name, and it must not pass for the old one.
        if changes != self._changes:
            return None
        self._changes += is_change
        return _outcome(self._rows.execute, step)


def _outcome(method: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return method(argument)
    except Exception as error:
        return error
    except BaseException as panic:
        return RuntimeError(f"the engine failed on a worker: {panic}")
