"""Every way in which a fit waits for the cluster.

Dask's own blocking calls can wait for ever on a frozen worker or a lost scheduler. So each call
here is started on the client's event loop and polled. It may take any time while the cluster shows
signs of life, and raises `ClusterError` once there have been none for `Cluster.timeout` seconds.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Sequence
from concurrent import futures as threaded
from typing import Any, NamedTuple, cast

import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker
from distributed.actor import ProxyRPC
from distributed.protocol import to_serialize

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
    """One fit's use of a client. Leaving it releases all that the fit put on the workers."""

    def __init__(self, client: Client) -> None:
        if client.asynchronous:
            raise ValueError("stumpwise.dask needs a blocking client, not asynchronous=True")
        self.client = client
        self.timeout: float = parse_timedelta(dask.config.get(TIMEOUT_SETTING, "60s"))
        self._held_futures: list[Future] = []
        self._is_direct: bool | None = client.direct_to_workers
        self._known_workers = self.workers()

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        # A traceback keeps the futures alive, so counting references would not free them.
        for future in self._held_futures:
            future.release()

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

    def usable_workers(self, lost: set[str]) -> list[str]:
        """At least one worker. It first waits briefly for the `lost` ones to be replaced."""
        start = time.monotonic()
        while True:
            workers, waited = self.workers(), time.monotonic() - start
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

    def wait(self, futures: Sequence[Future]) -> None:
        """Waits for tasks, and raises the first failure."""
        pending = list(futures)
        last_checked = last_healthy = time.monotonic()
        while pending := [future for future in pending if not self._has_finished(future)]:
            time.sleep(_TASK_POLL_SECONDS + len(pending) * _POLL_SECONDS_PER_TASK)
            now = time.monotonic()
            if now - last_checked > _CHECK_SECONDS:
                last_checked = now
                reason = _reason_for_stall(self.workers())
                if not reason:
                    last_healthy = now
                elif now - last_healthy > self.timeout:
                    raise self._timed_out(reason)

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        """The small results of some tasks."""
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
            # A closed client cancels its futures too, and that deserves its own message.
            self._check_scheduler()
            raise ClusterError(
                "part of the data was lost or cancelled, and Dask cannot compute it again. "
                "Scattered data goes with its worker: read it from files instead."
            )
        if status == "error":
            try:
                future.result(self.timeout)
            except KilledWorker as error:
                raise ClusterError(
                    "workers keep dying while they prepare the data, perhaps for lack of memory"
                ) from error
        return status == "finished"

    def _schedule(
        self, function: Callable[..., Coroutine[Any, Any, Any]], *arguments: Any
    ) -> threaded.Future[Any]:
        """Starts a coroutine on the client's event loop, without waiting for it."""

        async def run() -> Any:
            return await function(*arguments)

        loop = cast(Any, self.client.loop).asyncio_loop
        if self.client.status != "running" or loop.is_closed():
            raise ClusterError("the client is closed, or has lost its scheduler")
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
                raise ClusterError("the client is closed, or has lost its scheduler")
            return call.result()
        finally:
            call.cancel()

    def _timed_out(self, what: str) -> ClusterError:
        return ClusterError(
            f"{what} for {self.timeout:g} s. The Dask setting {TIMEOUT_SETTING} allows longer."
        )


def _reason_for_stall(workers: dict[str, dict[str, Any]]) -> str:
    """What keeps the cluster from running tasks, if anything does."""
    if not workers:
        return _NO_WORKERS
    counts = [info["metrics"].get("task_counts", {}) for info in workers.values()]
    is_busy = any(count.get(state) for count in counts for state in ("executing", "long-running"))
    if not is_busy and any(info["status"] == "paused" for info in workers.values()):
        return "no task has run, with a worker paused for lack of memory,"
    return ""
