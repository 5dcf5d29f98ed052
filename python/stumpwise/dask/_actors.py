"""The actor pool of one fit: where the actors go, how they are called, and how one is replaced.

A *step* is an encoded request of the engine's, which every actor carries out on its own blocks.
The *log* lists the steps that changed the actors' state. That state follows from an actor's blocks
and the log alone, so the log is the only checkpoint: a replacement catches up by replaying it.

Every block is either held by exactly one actor or waiting in `_unassigned`. No actor ever gets a
step twice: one that may have missed a step is replaced.
"""

import logging
import time
import uuid
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from distributed import Future

from stumpwise.dask._cluster import ActorAddress, Cluster, ClusterError
from stumpwise.dask._partitions import Block
from stumpwise.dask._worker import ShardActor, ShardSettings

logger = logging.getLogger("stumpwise.dask")

#: Rows are rebuilt this many times for one step. After that the step itself is taken to be what
#: kills the workers, as when it exhausts their memory.
_MAX_REBUILDS = 3
#: A block is moved only if its worker would otherwise hold over this multiple of an even share,
#: since moving rows costs more than a small imbalance does.
_MAX_IMBALANCE = 1.1
#: A step of a round runs on the worker's event loop, which saves a switch of threads, if the last
#: `_RECENT_STEPS` (a few rounds' worth) each took under `_QUICK_STEP_SECONDS`. A longer one would
#: delay the worker's heartbeats. `benchmarks.cluster` measures the time of a round.
_RECENT_STEPS = 32
_QUICK_STEP_SECONDS = 0.25


@dataclass
class ClusterStats:
    """What a fit cost. Bytes are those of steps and replies, to and from all workers.

    Attributes
    ----------
    workers : int
        The workers that held rows at the end.
    recoveries : int
        How many times a worker's rows were lost and rebuilt.
    round_trips, round_bytes : int
        The exchanges with the workers during the boosting rounds, and their size.
    setup_trips, setup_bytes : int
        The same outside the rounds: for the schema, the bins, and the samples for calibration
        and validation.
    """

    workers: int = 0
    recoveries: int = 0
    round_trips: int = 0
    round_bytes: int = 0
    setup_trips: int = 0
    setup_bytes: int = 0


@dataclass(eq=False)
class _Actor:
    """The driver's record of one `ShardActor`."""

    future: Future
    address: ActorAddress
    blocks: list[Block]

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.blocks)


class ActorPool:
    """Keeps all blocks in actors, and exchanges steps for replies."""

    def __init__(self, cluster: Cluster, blocks: list[Block], settings: ShardSettings) -> None:
        self.stats = ClusterStats()
        self._cluster = cluster
        self._settings = settings
        self._actors: list[_Actor] = []
        self._unassigned = blocks
        self._log: list[bytes] = []
        self._lost_workers: set[str] = set()
        # It starts with one slow entry, so that no step counts as quick before many were timed.
        self._recent_seconds = deque([_QUICK_STEP_SECONDS], _RECENT_STEPS)

    def exchange(self, step: bytes, changes_state: bool, in_round: bool) -> list[bytes]:
        """Sends a step to every actor and returns their replies. The engine calls this."""
        start = time.monotonic()
        is_quick = in_round and max(self._recent_seconds) < _QUICK_STEP_SECONDS
        arguments = step, len(self._log), changes_state
        replies: list[bytes] = []
        to_call = list(self._actors)
        for _ in range(_MAX_REBUILDS + 1):
            to_call += self._assign_blocks()
            replies += self._call(to_call, "execute", *arguments, on_event_loop=is_quick).values()
            if not self._unassigned:
                break
            # The survivors have answered, so only the replacements are called next.
            to_call = []
        else:
            raise ClusterError(
                f"rows were rebuilt {_MAX_REBUILDS} times in a row, and lost again each time. "
                "The workers may be running out of memory: their logs will tell."
            )
        self._recent_seconds.append(time.monotonic() - start)
        if changes_state:
            self._log.append(step)
        self._count_trip(sum(len(step) + len(reply) for reply in replies), in_round)
        return replies

    def _count_trip(self, size: int, in_round: bool) -> None:
        if in_round:
            self.stats.round_trips += 1
            self.stats.round_bytes += size
        else:
            self.stats.setup_trips += 1
            self.stats.setup_bytes += size

    def _call(
        self, actors: list[_Actor], method: str, *arguments: Any, on_event_loop: bool = False
    ) -> dict[_Actor, Any]:
        """The result of each actor that answered. The others are removed from the pool."""
        if not actors:
            return {}
        addresses = [actor.address for actor in actors]
        answers = self._cluster.call(addresses, method, *arguments, on_event_loop=on_event_loop)
        results = {}
        for actor, answer in zip(actors, answers, strict=True):
            if isinstance(answer, Exception):
                raise answer
            if answer is None:
                self._remove_lost(actor)
            else:
                results[actor] = answer
        return results

    def _remove_lost(self, actor: _Actor) -> None:
        # A restart or a cancellation takes the actors too, and is no loss of a worker.
        self._cluster.check_not_cancelled(block.data for block in actor.blocks)
        worker = actor.address.worker
        logger.warning("Lost the worker %s. Rebuilding its %s rows.", worker, f"{actor.rows:,}")
        actor.future.release()
        self._actors.remove(actor)
        self._unassigned = self._unassigned + actor.blocks
        self._lost_workers.add(worker)
        self.stats.recoveries += 1

    def _assign_blocks(self) -> list[_Actor]:
        """Starts actors for the unassigned blocks, and returns them once they have caught up."""
        if not self._unassigned:
            return []
        blocks, self._unassigned = self._unassigned, []
        workers = self._cluster.usable_workers(self._lost_workers, [block.data for block in blocks])
        self._lost_workers = set()
        actors = self._start_actors(self._blocks_by_worker(blocks, workers))
        self._actors += actors
        self._cluster.reserve({actor.address.worker for actor in self._actors})
        fingerprints = self._call(actors, "fingerprints")
        for actor, found in fingerprints.items():
            _check_unchanged(actor.blocks, found)
        actors = list(fingerprints)
        if self._log:
            actors = list(self._call(actors, "replay", self._log))
        self.stats.workers = len({actor.address.worker for actor in self._actors})
        return actors

    def _blocks_by_worker(self, blocks: list[Block], workers: list[str]) -> dict[str, list[Block]]:
        loads = dict.fromkeys(workers, 0)
        for actor in self._actors:
            if actor.address.worker in loads:
                loads[actor.address.worker] += actor.rows
        futures = [block.data for block in blocks]
        self._cluster.wait(futures)
        holders = self._cluster.locate(futures)
        chosen = choose_workers([block.rows for block in blocks], holders, loads)
        by_worker: dict[str, list[Block]] = {}
        for block, worker in zip(blocks, chosen, strict=True):
            by_worker.setdefault(worker, []).append(block)
        return by_worker

    def _start_actors(self, blocks_by_worker: Mapping[str, list[Block]]) -> list[_Actor]:
        cluster = self._cluster
        futures = cluster.hold(
            cluster.client.submit(
                ShardActor,
                [block.data for block in blocks],
                [block.first_row for block in blocks],
                [block.description for block in blocks],
                self._settings,
                key=f"stumpwise-shard-{uuid.uuid4().hex}",
                actor=True,
                workers=[worker],
            )
            for worker, blocks in blocks_by_worker.items()
        )
        # The actors are pinned, or an idle worker could steal one and hold twice its share. If a
        # worker goes meanwhile, the first call to its actor finds that out.
        workers = dict(zip(futures, blocks_by_worker, strict=True))
        cluster.wait(futures, pinned=workers)
        return [
            _Actor(future, ActorAddress(worker, str(future.key)), blocks_by_worker[worker])
            for future, worker in workers.items()
        ]


def choose_workers(
    rows: Sequence[int], holders: Sequence[list[str]], loads: dict[str, int]
) -> list[str]:
    """A worker for each block: one that has its data already, as far as the loads stay even.

    Block i has `rows[i]` rows, and its data is on the workers `holders[i]`. `loads` has the rows
    that each usable worker holds so far.
    """
    loads = dict(loads)
    max_load = _MAX_IMBALANCE * (sum(rows) + sum(loads.values())) / len(loads)
    largest_first = sorted(range(len(rows)), key=lambda block: -rows[block])
    chosen: dict[int, str] = {}
    # The first pass places the blocks that can stay where they are, and the second the rest.
    for may_move in (False, True):
        for block in largest_first:
            if block in chosen:
                continue
            limit = max(max_load - rows[block], 0)
            with_room = [each for each in holders[block] if each in loads and loads[each] <= limit]
            if with_room or may_move:
                chosen[block] = min(with_room or loads, key=loads.__getitem__)
                loads[chosen[block]] += rows[block]
    return [chosen[block] for block in range(len(rows))]


def _check_unchanged(blocks: list[Block], fingerprints: list[int]) -> None:
    """Records each block's checksum, and refuses one that differs from the earlier record."""
    for block, fingerprint in zip(blocks, fingerprints, strict=True):
        if block.fingerprint not in (None, fingerprint):
            raise ClusterError(
                f"a worker was lost, and {block.description} came out different when computed "
                "again. Its source has changed, or it depends on a shuffle or on unseeded random "
                "numbers: write the table to files first, and read it from there."
            )
        block.fingerprint = fingerprint
