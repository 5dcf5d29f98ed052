"""The actors of one fit: where they go, how they are called, and how a lost one is replaced.

An actor's state follows from its blocks and the steps so far, so the log of those steps is the
only checkpoint. No actor ever gets a step twice: one that may have missed a step is replaced.
"""

import logging
import time
import uuid
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from distributed import Future

from stumpwise.dask._cluster import Actor, Cluster, ClusterError
from stumpwise.dask._partitions import Block
from stumpwise.dask._worker import Shard

logger = logging.getLogger("stumpwise.dask")

#: Rows are rebuilt this many times for one step before the step itself is blamed.
_MOST_REBUILDS = 3
#: A block moves if its worker would otherwise hold this much more than an even share.
_UNEVENNESS = 1.1
#: A step of a round is taken to be brief if this many before it were, each within this time.
_RECENT_STEPS, _BRIEF_SECONDS = 32, 0.25


@dataclass
class ClusterStats:
    """What a fit cost. Bytes are those of steps and replies, to and from all workers."""

    #: The workers that held rows at the end.
    workers: int = 0
    #: How many times an actor was lost, and its rows were rebuilt.
    recoveries: int = 0
    round_trips: int = 0
    round_bytes: int = 0
    #: Outside the rounds: the schema, the bins, and samples for calibration and validation.
    setup_trips: int = 0
    setup_bytes: int = 0


@dataclass
class _Member:
    future: Future
    actor: Actor
    blocks: list[Block]


class Crew:
    """Holds all blocks in actors, and exchanges steps for replies."""

    def __init__(
        self, cluster: Cluster, blocks: list[Block], target: tuple[str, np.dtype], n_jobs: Any
    ) -> None:
        self.stats = ClusterStats()
        self._cluster, self._target, self._n_jobs = cluster, target, n_jobs
        self._members: list[_Member] = []
        self._homeless = blocks
        self._log: list[bytes] = []
        self._lost: set[str] = set()
        self._recent_seconds = deque([_BRIEF_SECONDS], _RECENT_STEPS)

    def exchange(self, step: bytes, is_change: bool, in_round: bool) -> list[bytes]:
        """The replies of all rows to a step."""
        replies: list[bytes] = []
        asked, start = list(self._members), time.monotonic()
        is_brief = in_round and max(self._recent_seconds) < _BRIEF_SECONDS
        for _ in range(_MOST_REBUILDS + 1):
            asked += self._house()
            arguments = step, len(self._log), is_change
            replies += self._call(asked, "execute", *arguments, is_brief=is_brief)[1]
            if not self._homeless:
                break
            asked = []
        else:
            raise ClusterError(
                f"rows were rebuilt {_MOST_REBUILDS} times in a row, and lost again each time. "
                "The workers may be running out of memory: their logs will tell."
            )
        self._recent_seconds.append(time.monotonic() - start)
        if is_change:
            self._log.append(step)
        stats, size = self.stats, sum(len(step) + len(reply) for reply in replies)
        if in_round:
            stats.round_trips, stats.round_bytes = stats.round_trips + 1, stats.round_bytes + size
        else:
            stats.setup_trips, stats.setup_bytes = stats.setup_trips + 1, stats.setup_bytes + size
        return replies

    def _call(
        self, members: list[_Member], method: str, *arguments: Any, is_brief: bool = False
    ) -> tuple[list[_Member], list[Any]]:
        """Those who answered, and their answers. The others' blocks become homeless."""
        actors = [member.actor for member in members]
        answers = (
            self._cluster.call(actors, method, *arguments, is_brief=is_brief) if actors else []
        )
        living, results = [], []
        for member, answer in zip(members, answers, strict=True):
            if isinstance(answer, Exception):
                raise answer
            if answer is None:
                self._bury(member)
            else:
                living.append(member)
                results.append(answer)
        return living, results

    def _bury(self, member: _Member) -> None:
        address, rows = member.actor.address, sum(block.rows for block in member.blocks)
        logger.warning("Lost the worker %s. Rebuilding its %s rows.", address, f"{rows:,}")
        member.future.release()
        self._members = [other for other in self._members if other is not member]
        self._homeless = self._homeless + member.blocks
        self._lost.add(address)
        self.stats.recoveries += 1

    def _house(self) -> list[_Member]:
        """Starts actors for the homeless blocks, and brings them up to date."""
        if not self._homeless:
            return []
        loads = dict.fromkeys(self._cluster.usable_workers(self._lost), 0)
        blocks, self._homeless, self._lost = self._homeless, [], set()
        for member in self._members:
            if member.actor.address in loads:
                loads[member.actor.address] += sum(block.rows for block in member.blocks)
        pieces = [block.piece for block in blocks]
        self._cluster.settle(pieces)
        homes = assign([block.rows for block in blocks], self._cluster.locate(pieces), loads)
        shares: dict[str, list[Block]] = {}
        for block, home in zip(blocks, homes, strict=True):
            shares.setdefault(home, []).append(block)
        members = self._start(shares)
        self._members += members
        members, fingerprints = self._call(members, "fingerprints")
        for member, found in zip(members, fingerprints, strict=True):
            _check_unchanged(member.blocks, found)
        if self._log:
            members, _ = self._call(members, "replay", self._log)
        self.stats.workers = len({member.actor.address for member in self._members})
        return members

    def _start(self, shares: Mapping[str, list[Block]]) -> list[_Member]:
        cluster = self._cluster
        futures = cluster.hold(
            cluster.client.submit(
                Shard,
                [block.piece for block in blocks],
                [block.first_row for block in blocks],
                [block.place for block in blocks],
                self._target,
                self._n_jobs,
                key=f"stumpwise-shard-{uuid.uuid4().hex}",
                actor=True,
                workers=[address],
                allow_other_workers=True,
            )
            for address, blocks in shares.items()
        )
        holders: list[list[str]] = [[]]
        while not all(holders):
            cluster.settle(futures)
            holders = cluster.locate(futures)
        return [
            _Member(future, Actor(address, str(future.key)), blocks)
            for future, [address, *_], blocks in zip(futures, holders, shares.values(), strict=True)
        ]


def assign(rows: Sequence[int], holders: Sequence[list[str]], loads: dict[str, int]) -> list[str]:
    """A worker for each block: one that has it already, as far as the loads stay even."""
    loads, homes = dict(loads), {}
    most = _UNEVENNESS * (sum(rows) + sum(loads.values())) / len(loads)
    largest_first = sorted(range(len(rows)), key=lambda block: -rows[block])
    for may_move in (False, True):
        for block in (block for block in largest_first if block not in homes):
            limit = max(most - rows[block], 0)
            near = [at for at in holders[block] if at in loads and loads[at] <= limit]
            if near or may_move:
                homes[block] = min(near or loads, key=loads.__getitem__)
                loads[homes[block]] += rows[block]
    return [homes[block] for block in range(len(rows))]


def _check_unchanged(blocks: list[Block], fingerprints: list[int]) -> None:
    for block, fingerprint in zip(blocks, fingerprints, strict=True):
        if block.fingerprint not in (None, fingerprint):
            raise ClusterError(
                f"a worker was lost, and {block.place} came out different when computed again. "
                "Its source has changed, or it depends on a shuffle or on unseeded random "
                "numbers: write the table to files first, and read it from there."
            )
        block.fingerprint = fingerprint
