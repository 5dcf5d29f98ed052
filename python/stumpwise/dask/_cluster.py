"""Every way in which a fit waits for the cluster. None of them can wait for ever."""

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


class Actor(NamedTuple):
    address: str
    key: str


class Cluster:
    """One fit's use of a client. Leaving it releases all that the fit put on the workers."""

    def __init__(self, client: Client) -> None:
        if client.asynchronous:
            raise ValueError("stumpwise.dask needs a blocking client, not asynchronous=True")
        self.client = client
        self.timeout: float = parse_timedelta(dask.config.get(TIMEOUT_SETTING, "60s"))
        self._held: list[Future] = []
        self._is_direct: bool | None = client.direct_to_workers
        self._known = self.workers()

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        # A traceback keeps the futures alive, so counting references would not free them.
        for future in self._held:
            future.release()

    def hold(self, futures: Iterable[Future]) -> list[Future]:
        futures = list(futures)
        self._held += futures
        return futures

    def workers(self) -> dict[str, dict[str, Any]]:
        """What the scheduler knows of each worker that is not on its way out."""
        workers = self._ask(lambda: self.client.scheduler.identity(n_workers=-1))["workers"]
        return {at: info for at, info in workers.items() if info["status"] in ("running", "paused")}

    def usable_workers(self, lost: set[str]) -> list[str]:
        """At least one worker, after a moment for the lost to go and for nannies' new ones."""
        start = time.monotonic()
        while True:
            workers, waited = self.workers(), time.monotonic() - start
            due = sum(at in workers or bool(info["nanny"]) for at, info in self._known.items())
            is_whole = len(workers) >= due and lost.isdisjoint(workers)
            if workers and (is_whole or waited > _RESTART_SECONDS):
                self._known = workers
                running = [at for at in workers if workers[at]["status"] == "running"]
                return sorted(running or workers)
            if not workers and waited > self.timeout:
                raise self._timed_out(_NO_WORKERS)
            time.sleep(0.05)

    def settle(self, futures: Sequence[Future]) -> None:
        """Waits for tasks, and raises the first failure."""
        pending, checked, alive = list(futures), time.monotonic(), time.monotonic()
        while pending := [future for future in pending if not self._has_finished(future)]:
            time.sleep(0.005 + len(pending) * 1e-5)
            if (now := time.monotonic()) - checked > _CHECK_SECONDS:
                checked, obstacle = now, _obstacle(self.workers())
                alive = alive if obstacle else now
                if now - alive > self.timeout:
                    raise self._timed_out(obstacle)

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        """The small results of some tasks."""
        self.settle(futures)
        call = self._start(lambda: self.client.gather(list(futures), asynchronous=True))
        try:
            # A result that is lost just now has to be computed again.
            while threaded.wait([call], _CHECK_SECONDS).not_done:
                self.workers()
                self.settle(futures)
            self.settle(futures)
            return call.result()
        finally:
            call.cancel()

    def locate(self, futures: Sequence[Future]) -> list[list[str]]:
        """The workers that hold each task's result, if it is ready."""
        keys = [future.key for future in futures]
        holders = self._ask(lambda: self.client.scheduler.who_has(keys=keys))
        return [list(holders.get(key, ())) for key in keys]

    def call(
        self, actors: Sequence[Actor], method: str, *arguments: Any, is_brief: bool = False
    ) -> list[Any]:
        """Calls all actors at once. One that is lost gives None.

        This is the message that Dask's own actor proxy sends. The proxy is not used because it
        resends after a loss, cannot be cancelled, and by default goes through the scheduler.
        A brief call runs on the worker's event loop, which saves waking a thread and back.
        """
        if self._is_direct is None:
            self._is_direct = self._can_reach(actors)
        # Numbers and bytes travel as they are, which is quicker.
        args = [to_serialize(it) if isinstance(it, list) else it for it in arguments]
        message = {"function": method, "args": args, "kwargs": {"separate_thread": not is_brief}}
        calls = [self._start(self._call, actor, message) for actor in actors]
        heard: dict[str, tuple[float, float]] = {}
        try:
            while unanswered := threaded.wait(calls, _CHECK_SECONDS).not_done:
                workers = self.workers()
                for actor, call in zip(actors, calls, strict=True):
                    if call in unanswered and not self._is_alive(actor.address, workers, heard):
                        call.cancel()
                if all(call.done() for call in calls):
                    break
        finally:
            for call in calls:
                call.cancel()
        return [None if call.cancelled() or call.exception() else call.result() for call in calls]

    async def _call(self, actor: Actor, message: dict[str, Any]) -> Any:
        client, address = self.client, actor.address
        worker = client.rpc(address) if self._is_direct else ProxyRPC(client.scheduler, address)
        reply = await worker.actor_execute(actor=actor.key, **message)
        return reply["result"] if reply["status"] == "OK" else None

    def _can_reach(self, actors: Sequence[Actor]) -> bool:
        """Whether workers can be called directly, which a firewall or a gateway may forbid."""
        addresses = {actor.address for actor in actors}
        pings = [self._start(self.client.rpc(address).ping) for address in addresses]
        threaded.wait(pings, _REACH_SECONDS)
        failed = {
            at
            for at, ping in zip(addresses, pings, strict=True)
            if ping.cancel() or ping.exception()
        }
        return not failed or (failed != addresses and failed.isdisjoint(self.workers()))

    def _is_alive(
        self, address: str, workers: dict[str, Any], heard: dict[str, tuple[float, float]]
    ) -> bool:
        """A step may take any time, as long as the worker's heartbeats go on."""
        if address not in workers:
            return False
        # The scheduler's clock need not agree with ours.
        beat, now = workers[address]["last_seen"], time.monotonic()
        if address not in heard or heard[address][0] != beat:
            heard[address] = beat, now
        if now - heard[address][1] > self.timeout:
            raise self._timed_out(f"the worker {address} is still connected, but has been silent")
        return True

    def _has_finished(self, future: Future) -> bool:
        status = future.status
        if status == "cancelled":
            self.workers()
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

    def _start(
        self, function: Callable[..., Coroutine[Any, Any, Any]], *arguments: Any
    ) -> threaded.Future[Any]:
        async def run() -> Any:
            return await function(*arguments)

        loop = cast(Any, self.client.loop).asyncio_loop
        if self.client.status != "running" or loop.is_closed():
            raise ClusterError("the client is closed, or has lost its scheduler")
        return asyncio.run_coroutine_threadsafe(run(), loop)

    def _ask(self, question: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        call, start = self._start(question), time.monotonic()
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


def _obstacle(workers: dict[str, dict[str, Any]]) -> str:
    """What keeps the cluster from running tasks, if anything does."""
    if not workers:
        return _NO_WORKERS
    counts = [info["metrics"].get("task_counts", {}) for info in workers.values()]
    is_busy = any(count.get(state) for count in counts for state in ("executing", "long-running"))
    if not is_busy and any(info["status"] == "paused" for info in workers.values()):
        return "no task has run, with a worker paused for lack of memory,"
    return ""
