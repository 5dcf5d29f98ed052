"""Times one contender. It runs in a process of its own, so that memory is its alone."""

import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from benchmarks.contenders import Settings, estimator_of, inputs_for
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
    predict_seconds: float | None = None
    one_row_seconds: float | None = None


def measure(name: str, path: Path, settings: Settings, repeats: int, predict: bool) -> Measurement:
    with path.open("rb") as file:
        workload: Workload = pickle.load(file)
    X, X_test = inputs_for(name, workload.X, workload.X_test)
    _warm_up(name, settings)
    model = estimator_of(name, settings, workload)
    held = restart_peak_memory()
    seconds = _seconds(lambda: model.fit(X, workload.y))
    peak = None if held is None else memory("VmHWM") - held
    if seconds < ENOUGH_SECONDS and repeats > 1:
        seconds = min(seconds, best_seconds(lambda: model.fit(X, workload.y), repeats - 1))
    metric = r2_score if workload.regression else accuracy_score
    score = metric(workload.y_test, model.predict(X_test))
    rounds = len(model) if hasattr(model, "estimator_weights_") else settings.rounds
    result = Measurement(seconds, peak, float(score), rounds)
    if predict:
        method, row = model.predict if workload.regression else model.predict_proba, X_test[:1]
        result.predict_seconds = best_seconds(lambda: method(X), repeats)
        result.one_row_seconds = best_seconds(lambda: method(row), 200)
    return result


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


def best_seconds(call: Callable[[], object], repeats: int) -> float:
    times: list[float] = []
    while len(times) < repeats and sum(times) < ENOUGH_SECONDS:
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
