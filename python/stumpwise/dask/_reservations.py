"""Keeps an adaptive cluster from closing the workers that a fit uses.

The scheduler does not see calls to actors, so a boosting worker looks idle to it. `Adaptive` then
closes that worker, even though the scheduler declines to retire one with an actor, and a scheduler
with an `idle-timeout` shuts down. Both leave alone a worker that has a long-running task.

A *reservation* is such a task. It does nothing and takes none of the worker's threads. It ends when
its future is released, which the scheduler also does if the driver dies.
"""

import time
import uuid
from collections.abc import Collection

from distributed import Client, Future, Status, get_worker, secede
from distributed.worker import thread_state

#: Above the priorities that users give, so that a reservation takes a worker's next free thread.
_PRIORITY = 1_000_000
#: The pause between a reservation's looks at whether it has been released. Only its own thread
#: lingers for this long: the scheduler counts the worker as free at once.
_POLL_SECONDS = 0.1


class Reservations:
    """One fit's reservations, at most one on each worker."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._by_worker: dict[str, Future] = {}

    def keep_only(self, workers: Collection[str]) -> None:
        """Reserves the workers with these addresses, and lets all others go."""
        for address in self._by_worker.keys() - workers:
            self._by_worker.pop(address).release()
        for address in workers - self._by_worker.keys():
            key = f"stumpwise-reservation-{uuid.uuid4().hex}"
            self._by_worker[address] = self._client.submit(
                _wait_for_release, key=key, workers=[address], priority=_PRIORITY
            )


def _wait_for_release() -> None:
    worker = get_worker()
    task = worker.state.tasks[thread_state.key]
    secede()
    # Heartbeats report how long the active tasks have run. The scheduler would expect as much of
    # each reservation that is yet to start, and `Adaptive` would add workers for that.
    worker.active_keys.discard(task.key)
    while task.state != "cancelled" and worker.status not in (Status.closing, Status.closed):
        time.sleep(_POLL_SECONDS)
