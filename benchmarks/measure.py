"""Times one contender. It runs in a process of its own, so that memory is its alone."""

import multiprocessing
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from benchmarks.contenders import PEERS, Settings, estimator_of, inputs_for
from benchmarks.workloads import Workload

#: A call is repeated until it has had this many seconds, or the number of repeats asked for.
ENOUGH_SECONDS = 10.0


@dataclass
class Measurement:
    fit_seconds: float
    #: Beyond what the process held with its input loaded. Known on Linux only.
    peak_bytes: int | None
    #: Accuracy, or R² in regression.
    score: float
    #: Fewer than were asked for if the fit ended early.
    rounds: int


@contextmanager
def saved(workload: Workload) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workload.pickle")
        with path.open("wb") as file:
            pickle.dump(workload, file, protocol=5)
        yield path


def measure_apart(
    name: str,
    path: Path,
    settings: Settings,
    repeats: int,
    enough: float = ENOUGH_SECONDS,
    patience: float | None = None,
) -> Measurement:
    """Raises TimeoutError if the first fit outlasts `patience` seconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "stumpwise", *PEERS])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_measure, args=(name, path, settings, repeats, enough, sender))
    process.start()
    sender.close()
    try:
        receiver.recv()
        if not receiver.poll(patience):
            raise TimeoutError(name)
        receiver.recv()
        result: Measurement = receiver.recv()
        return result
    finally:
        process.kill()
        process.join()


def _measure(
    name: str, path: Path, settings: Settings, repeats: int, enough: float, parent: Connection
) -> None:
    """Tells the parent when the first fit begins and ends, and then sends the measurement."""
    with path.open("rb") as file:
        workload: Workload = pickle.load(file)
    X, X_test = inputs_for(name, workload.X, workload.X_test)
    _warm_up(name, settings)
    model = estimator_of(name, settings, workload)
    held = restart_peak_memory()
    parent.send(None)
    times = [_seconds(lambda: model.fit(X, workload.y))]
    parent.send(None)
    peak = None if held is None else memory("VmHWM") - held
    while len(times) < repeats and sum(times) < enough:
        times.append(_seconds(lambda: model.fit(X, workload.y)))
    metric = r2_score if workload.regression else accuracy_score
    score = metric(workload.y_test, model.predict(X_test))
    rounds = len(model) if hasattr(model, "estimator_weights_") else settings.rounds
    parent.send(Measurement(min(times), peak, float(score), rounds))


def _warm_up(name: str, settings: Settings) -> None:
    """Keeps imports and the start of thread pools out of the figures."""
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = (X.sum(axis=1) > 0).astype(int)
    tiny = replace(settings, rounds=2, ours={})
    estimator_of(name, tiny, Workload("warm-up", False, X, y, X, y)).fit(X, y)


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_seconds(call: Callable[[], object], repeats: int, enough: float = ENOUGH_SECONDS) -> float:
    times: list[float] = []
    end = time.perf_counter() + enough
    while len(times) < repeats and time.perf_counter() < end:
        times.append(_seconds(call))
    return min(times)


def restart_peak_memory() -> int | None:
    if sys.platform != "linux":
        return None
    Path("/proc/self/clear_refs").write_text("5")
    return memory("VmRSS")


def memory(key: str) -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[key].split()[0]) * 1024
