"""Every way in which a fit waits for the cluster.

Dask's own blocking calls can wait for ever on a frozen worker or a lost scheduler. So each call
here is started on the client's event loop and polled. It may take any time while the cluster shows
signs of life, and raises `ClusterError` once there have been none for `Cluster.timeout` seconds.
"""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine, Iterable, Mapping, Sequence
from concurrent import futures as threaded
from typing import Any, NamedTuple, cast

import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, futures_of
from distributed.actor import ProxyRPC
from distributed.client import ClosedClientError, FuturesCancelledError
from distributed.protocol import to_serialize

from stumpwise.dask._reservations import Reservations

TIMEOUT_SETTING = "stumpwise.timeout"
#: While a wait goes on, the scheduler is asked about the workers once in this many seconds.
_CHECK_SECONDS = 0.5
#: A worker that does not answer a first direct call in this time is taken to be out of reach.
_REACH_SECONDS = 3.0
#: How long a nanny is given to restart its worker, before the survivors take its rows.
_RESTART_SECONDS = 10.0
#: The pause between looks at the list of workers, while waiting for one to arrive.
_WORKER_POLL_SECONDS = 0.05
#: The pause between looks at unfinished tasks. It grows with their number, so that polling takes
#: only a small part of the driver's time.
_TASK_POLL_SECONDS = 0.005
_POLL_SECONDS_PER_TASK = 1e-5
_NO_WORKERS = "the cluster has had no workers"
#: Dask's error for an actor whose worker has gone. It has no type of its own.
_ACTOR_LOST = "Worker holding Actor was lost"
#: What Dask's reasons for cancelling a future mean. Each can bring on the later ones, so the first
#: that is found is the cause.
_CANCELLATION_CAUSES = {
    "scheduler-restart": (
        "the cluster was restarted, which discards all its tasks and data. "
        "Persist any persisted data anew, and fit again."
    ),
    "scheduler-connection-lost": (
        "the client lost its connection to the scheduler, which discards its tasks and data. "
        "Persist any persisted data anew, and fit again."
    ),
    "already forgotten": (
        "scattered data was lost with its worker, and Dask cannot compute it again: "
        "read it from files instead."
    ),
    "lost dependencies": (
        "the data depends on futures that the cluster does not have: "
        "they were cancelled or released, or belong to another cluster."
    ),
}
_CANCELLED = "the fit's tasks, or the data that they depend on, were cancelled"


class ClusterError(RuntimeError):
    """The cluster failed in a way that the fit could not recover from.

    Attributes
    ----------
    unfinished : estimator or None
        The rounds that were finished, if any. It can predict and be saved, and calling its
        `fit` on the same data goes on from there.
    """

    unfinished: Any = None


class ActorAddress(NamedTuple):
    #: The worker's address.
    worker: str
    #: The key of the task that made the actor.
    key: str


class Cluster:
    """One fit's use of a client. Leaving it releases the workers, and all that was put on them.

    `inputs` are the fit's arguments, whose own futures can tell why a task was cancelled.
    """

    def __init__(self, client: Client, inputs: Iterable[Any]) -> None:
        if client.asynchronous:
            raise ValueError("stumpwise.dask needs a blocking client, not asynchronous=True")
        self.client = client
        self.timeout: float = parse_timedelta(dask.config.get(TIMEOUT_SETTING, "60s"))
        self._inputs = [data for data in inputs if dask.is_dask_collection(data)]
        self._held_futures: list[Future] = []
        self._reservations = Reservations(client)
        self._is_direct: bool | None = client.direct_to_workers
        self._known_workers = self.workers()

    def __enter__(self) -> "Cluster":
        self.reserve(self._known_workers)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.reserve(())
        # A traceback keeps the futures alive, so counting references would not free them.
        for future in self._held_futures:
            future.release()
        if isinstance(error, ClosedClientError):
            raise self._disconnected() from error

    def reserve(self, workers: Collection[str]) -> None:
        """Keeps an adaptive cluster from closing these workers, and lets the others go."""
        self._reservations.keep_only(workers)

    def hold(self, futures: Iterable[Future]) -> list[Future]:
        """Keeps futures until the fit ends, and returns them."""
        futures = list(futures)
        self._held_futures += futures
        return futures

    def workers(self) -> dict[str, dict[str, Any]]:
        """What the scheduler knows of each worker that is not on its way out."""
        workers = self._ask_scheduler(lambda: self.client.scheduler.identity(n_workers=-1))[
            "workers"
        ]
        return {
            address: info
            for address, info in workers.items()
            if info["status"] in ("running", "paused")
        }

    def usable_workers(self, lost: set[str], data: Sequence[Future]) -> list[str]:
        """At least one worker for `data`. It first waits briefly for the `lost` to be replaced."""
        start = time.monotonic()
        while True:
            self.check_not_cancelled(data)
            workers, waited = self.workers(), time.monotonic() - start
            self.reserve(workers)
            # A worker that has gone is expected back if it has a nanny to restart it.
            expected = sum(
                address in workers or bool(info["nanny"])
                for address, info in self._known_workers.items()
            )
            has_recovered = len(workers) >= expected and lost.isdisjoint(workers)
            if workers and (has_recovered or waited > _RESTART_SECONDS):
                self._known_workers = workers
                running = [
                    address for address in workers if workers[address]["status"] == "running"
                ]
                return sorted(running or workers)
            if not workers and waited > self.timeout:
                raise self._timed_out(_NO_WORKERS)
            time.sleep(_WORKER_POLL_SECONDS)

    def wait(self, futures: Sequence[Future], pinned: Mapping[Future, str] | None = None) -> None:
        """Waits for tasks, and raises the first failure. Workers that join are reserved.

        `pinned` has the only worker on which a task may run. If that goes, the task is given up.
        """
        pending = list(futures)
        last_checked = last_healthy = time.monotonic()
        while pending := [future for future in pending if not self._has_finished(future)]:
            time.sleep(_TASK_POLL_SECONDS + len(pending) * _POLL_SECONDS_PER_TASK)
            now = time.monotonic()
            if now - last_checked > _CHECK_SECONDS:
                last_checked = now
                workers = self.workers()
                self.reserve(workers)
                if pinned:
                    pending = [future for future in pending if pinned[future] in workers]
                reason = _reason_for_stall(workers)
                if not reason:
                    last_healthy = now
                elif now - last_healthy > self.timeout:
                    raise self._timed_out(reason)

    def compute(self, values: Sequence[Any]) -> list[Any]:
        """The values, with the Dask collections among them computed and brought here."""
        started = self.client.compute(list(values), traverse=False)
        results = iter(self.gather(self.hold(it for it in started if isinstance(it, Future))))
        return [next(results) if isinstance(it, Future) else it for it in started]

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        """The results of some tasks."""
        self.wait(futures)
        call = self._schedule(lambda: self.client.gather(list(futures), asynchronous=True))
        try:
            # A result that is lost just now has to be computed again.
            while threaded.wait([call], _CHECK_SECONDS).not_done:
                self._check_scheduler()
                self.wait(futures)
            self.wait(futures)
            return call.result()
        finally:
            call.cancel()

    def locate(self, futures: Sequence[Future]) -> list[list[str]]:
        """The workers that hold each task's result, if it is ready."""
        keys = [future.key for future in futures]
        holders = self._ask_scheduler(lambda: self.client.scheduler.who_has(keys=keys))
        return [list(holders.get(key, ())) for key in keys]

    def check_not_cancelled(self, futures: Iterable[Future]) -> None:
        """Raises an error that names the cause, if any of these futures is cancelled."""
        if not any(future.cancelled() for future in futures):
            return
        # A closed client cancels its futures too, and gives no reason.
        self._check_scheduler()
        reasons = set()
        try:
            futures_of([*self._held_futures, *self._inputs], self.client)
        except FuturesCancelledError as error:
            reasons = {group.reason for group in error.error_groups}
        causes = (cause for reason, cause in _CANCELLATION_CAUSES.items() if reason in reasons)
        raise ClusterError(next(causes, _CANCELLED))

    def call(
        self,
        actors: Sequence[ActorAddress],
        method: str,
        *arguments: Any,
        on_event_loop: bool = False,
    ) -> list[Any]:
        """Calls all actors at once. One that is lost gives None.

        This is the message that Dask's own actor proxy sends. The proxy is not used because it
        resends after a loss, cannot be cancelled, and by default goes through the scheduler.
        `on_event_loop` runs the method on the worker's event loop, not in a separate thread.
        """
        if self._is_direct is None:
            self._is_direct = self._can_reach(actors)
        # Numbers and bytes travel as they are, which is quicker.
        args = [
            to_serialize(argument) if isinstance(argument, list) else argument
            for argument in arguments
        ]
        message = {
            "function": method,
            "args": args,
            "kwargs": {"separate_thread": not on_event_loop},
        }
        calls = [self._schedule(self._call_actor, actor, message) for actor in actors]
        heartbeats: dict[str, tuple[float, float]] = {}
        try:
            while unanswered := threaded.wait(calls, _CHECK_SECONDS).not_done:
                workers = self.workers()
                for actor, call in zip(actors, calls, strict=True):
                    if call in unanswered and not self._is_alive(actor.worker, workers, heartbeats):
                        call.cancel()
                if all(call.done() for call in calls):
                    break
        finally:
            for call in calls:
                call.cancel()
        return [None if call.cancelled() or call.exception() else call.result() for call in calls]

    async def _call_actor(self, actor: ActorAddress, message: dict[str, Any]) -> Any:
        client, address = self.client, actor.worker
        worker = client.rpc(address) if self._is_direct else ProxyRPC(client.scheduler, address)
        reply = await worker.actor_execute(actor=actor.key, **message)
        return reply["result"] if reply["status"] == "OK" else None

    def _can_reach(self, actors: Sequence[ActorAddress]) -> bool:
        """Whether workers can be called directly, which a firewall or a gateway may forbid."""
        addresses = {actor.worker for actor in actors}
        pings = [self._schedule(self.client.rpc(address).ping) for address in addresses]
        threaded.wait(pings, _REACH_SECONDS)
        failed = {
            address
            for address, ping in zip(addresses, pings, strict=True)
            if ping.cancel() or ping.exception()
        }
        # If some answer, a failure may be a worker that has just been lost, not a firewall.
        return not failed or (failed != addresses and failed.isdisjoint(self.workers()))

    def _is_alive(
        self, address: str, workers: dict[str, Any], heartbeats: dict[str, tuple[float, float]]
    ) -> bool:
        """Whether a worker is still in the cluster. Raises if its heartbeats have stopped.

        `heartbeats` keeps each worker's last one, with the time at which we first saw it.
        """
        if address not in workers:
            return False
        # The scheduler's clock need not agree with ours.
        beat, now = workers[address]["last_seen"], time.monotonic()
        if address not in heartbeats or heartbeats[address][0] != beat:
            heartbeats[address] = beat, now
        if now - heartbeats[address][1] > self.timeout:
            raise self._timed_out(f"the worker {address} is still connected, but has been silent")
        return True

    def _check_scheduler(self) -> None:
        """Raises if the scheduler is gone or does not answer."""
        self.workers()

    def _has_finished(self, future: Future) -> bool:
        status = future.status
        if status == "cancelled":
            self.check_not_cancelled([future])
        if status == "error":
            try:
                future.result(self.timeout)
            except KilledWorker as error:
                raise ClusterError(
                    "workers keep dying while they prepare the data, perhaps for lack of memory"
                ) from error
            except RuntimeError as error:
                # Such an actor did start. The first call to it finds that it is lost.
                if str(error) != _ACTOR_LOST:
                    raise
                return True
        return status == "finished"

    def _schedule(
        self, function: Callable[..., Coroutine[Any, Any, Any]], *arguments: Any
    ) -> threaded.Future[Any]:
        """Starts a coroutine on the client's event loop, without waiting for it."""

        async def run() -> Any:
            return await function(*arguments)

        loop = cast(Any, self.client.loop).asyncio_loop
        if self.client.status != "running" or loop.is_closed():
            raise self._disconnected()
        return asyncio.run_coroutine_threadsafe(run(), loop)

    def _ask_scheduler(self, question: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        call, start = self._schedule(question), time.monotonic()
        try:
            while threaded.wait([call], _CHECK_SECONDS).not_done:
                if time.monotonic() - start > self.timeout:
                    raise self._timed_out("the scheduler has not answered")
                if self.client.status != "running":
                    break
            if not call.done() or call.cancelled() or call.exception():
                raise self._disconnected()
            return call.result()
        finally:
            call.cancel()

    def _disconnected(self) -> ClusterError:
        if self.client.status in ("closing", "closed"):
            return ClusterError("the client is closed")
        return ClusterError("the client has lost its connection to the scheduler")

    def _timed_out(self, what: str) -> ClusterError:
        return ClusterError(
            f"{what} for {self.timeout:g} s. The Dask setting {TIMEOUT_SETTING} allows longer."
        )


def _reason_for_stall(workers: dict[str, dict[str, Any]]) -> str:
    """What keeps the cluster from running tasks, if anything does."""
    if not workers:
        return _NO_WORKERS
    counts = [info["metrics"].get("task_counts", {}) for info in workers.values()]
    # Long-running tasks are no sign of progress, since every reservation is one.
    is_busy = any(count.get("executing") for count in counts)
    if not is_busy and any(info["status"] == "paused" for info in workers.values()):
        return "no task has run, with a worker paused for lack of memory,"
    return ""
