"""Times calls, and measures one contender's fit.

A *contender* is a library under test, by its name in `contenders`. Each fit runs in a process of
its own, so that the peak memory is that contender's alone. A time is the best of several runs,
since noise only ever adds to it.
"""

import math
import multiprocessing
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score, root_mean_squared_error

from benchmarks.contenders import PEERS, Settings, estimator_of, inputs_for
from benchmarks.workloads import Workload

#: A call is repeated until it has had this many seconds, or the number of repeats asked for.
ENOUGH_SECONDS = 10.0
#: Log loss takes no probability to be less than this, so that a class unseen in training counts.
LEAST_PROBABILITY = 1e-15


@dataclass
class Measurement:
    fit_seconds: float
    #: Beyond what the process held with its input loaded. Known on Linux only.
    peak_bytes: int | None
    #: Accuracy, or R² in regression.
    score: float
    #: Fewer than were asked for if the fit ended early.
    rounds: int
    #: Log loss on the test rows, or RMSE in regression.
    loss: float = math.nan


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
    timeout: float | None = None,
) -> Measurement:
    """Raises TimeoutError if the first fit outlasts `timeout` seconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "stumpwise", *PEERS])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_measure, args=(name, path, settings, repeats, enough, sender))
    process.start()
    sender.close()
    try:
        receiver.recv()  # The first fit has begun.
        if not receiver.poll(timeout):
            raise TimeoutError(name)
        receiver.recv()  # It has ended.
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
    fit = partial(model.fit, X, workload.y)
    bytes_before = restart_peak_memory()
    parent.send(None)
    first_seconds = best_seconds(fit, 1)
    parent.send(None)
    peak = None if bytes_before is None else memory("VmHWM") - bytes_before
    seconds = min(first_seconds, best_seconds(fit, repeats - 1, enough - first_seconds))
    metric = r2_score if workload.regression else accuracy_score
    score = metric(workload.y_test, model.predict(X_test))
    rounds = len(model) if hasattr(model, "estimator_weights_") else settings.rounds
    predict = model.predict if workload.regression else model.predict_proba
    loss = loss_of(model, workload, predict(X_test))
    parent.send(Measurement(seconds, peak, float(score), rounds, loss))


def loss_of(model: Any, workload: Workload, predicted: np.ndarray) -> float:
    """The log loss of a model's probabilities for the test rows, or the RMSE of its values."""
    if workload.regression:
        return float(root_mean_squared_error(workload.y_test, predicted))
    of_true_class = np.sum(predicted, axis=1, where=workload.y_test[:, None] == model.classes_)
    return float(-np.log(np.maximum(of_true_class, LEAST_PROBABILITY, dtype=float)).mean())


def _warm_up(name: str, settings: Settings) -> None:
    """Keeps imports and the start of thread pools out of the figures."""
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = (X.sum(axis=1) > 0).astype(int)
    tiny = replace(settings, rounds=2, ours={}, are_defaults=False)
    estimator_of(name, tiny, Workload("warm-up", False, X, y, X, y)).fit(X, y)


def best_seconds(
    call: Callable[[], object],
    repeats: int,
    enough: float = ENOUGH_SECONDS,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """The shortest of up to `repeats` runs, none of which starts after `enough` seconds.

    With no runs at all it is infinite.
    """
    best, deadline = math.inf, clock() + enough
    for _ in range(repeats):
        start = clock()
        if start >= deadline:
            break
        call()
        best = min(best, clock() - start)
    return best


def restart_peak_memory() -> int | None:
    """On Linux, resets the process's peak memory to what it holds now, and returns that."""
    if sys.platform != "linux":
        return None
    Path("/proc/self/clear_refs").write_text("5")
    return memory("VmRSS")


def memory(key: str) -> int:
    """A figure of /proc/self/status in bytes: VmRSS is the memory held now, and VmHWM the peak."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[key].split()[0]) * 1024
