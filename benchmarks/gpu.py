"""Fits stumpwise and XGBoost on one GPU, from NumPy and from CuPy."""

import argparse
import threading
import time
from dataclasses import dataclass
from importlib import import_module
from itertools import product
from typing import Any

import cupy

from benchmarks import workloads

LIBRARIES = ["stumpwise", "xgboost", "stumpwise-cpu"]
FITS = ["SAMME:1", "SAMME:3", "SAMME:6", "logit:6"]
COLUMNS = 28


@dataclass(frozen=True)
class Contender:
    """A library, and the number of threads if it runs on the CPU: -1 means all cores."""

    library: str
    threads: int = -1

    def __str__(self) -> str:
        return self.library if self.threads == -1 else f"{self.library}, n_jobs={self.threads}"

    def model(self, fit: str, rounds: int) -> Any:
        algorithm, depth = fit.split(":")
        size: dict[str, Any] = {"n_estimators": rounds, "max_depth": int(depth)}
        if self.library == "xgboost":
            from xgboost import XGBClassifier

            return XGBClassifier(**size, device="cuda")
        from stumpwise import AdaBoostClassifier

        device = "cpu" if self.library == "stumpwise-cpu" else "cuda"
        return AdaBoostClassifier(**size, algorithm=algorithm, device=device, n_jobs=self.threads)


def fit_seconds(model: Any, X: Any, y: Any, repeats: int = 1) -> float:
    """The shortest time of several fits."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        model.fit(X, y)
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes(model: Any, X: Any, y: Any) -> float:
    """The most by which the GPU's free memory falls in a fit, looked at every millisecond."""
    free = [cupy.cuda.runtime.memGetInfo()[0]]
    worker = threading.Thread(target=model.fit, args=(X, y))
    worker.start()
    while worker.is_alive():
        free.append(cupy.cuda.runtime.memGetInfo()[0])
        time.sleep(0.001)
    return (free[0] - min(free)) / 1e6


def print_start_up(libraries: list[str]) -> None:
    # The libraries share one context, which the first of them would otherwise pay for alone.
    start = time.perf_counter()
    cupy.cuda.runtime.memGetInfo()
    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"Opening the {name} takes {time.perf_counter() - start:.2f} s")
    small = workloads.synthetic(1000, COLUMNS, 2, "plain", 0)
    for library in libraries:
        model = Contender(library).model(FITS[0], 1)
        first, second = (fit_seconds(model, small.X, small.y) for _ in range(2))
        print(f"{library}: the first call takes {first - second:.2f} s longer than the second")


def print_fits(rows: int, contenders: list[Contender], arguments: argparse.Namespace) -> None:
    data = workloads.synthetic(rows, COLUMNS, 2, "plain", 0)
    inputs = {"NumPy": (data.X, data.y), "CuPy": (cupy.asarray(data.X), cupy.asarray(data.y))}
    for fit, source, contender in product(arguments.fits, arguments.sources, contenders):
        if (contender.library, source) == ("stumpwise-cpu", "CuPy"):
            continue
        model, (X, y) = contender.model(fit, arguments.rounds), inputs[source]
        whole = fit_seconds(model, X, y, arguments.repeats)
        accuracy = (model.predict(data.X_test) == data.y_test).mean()
        each_round = memory = ""
        if source in arguments.details:
            one_round = fit_seconds(contender.model(fit, 1), X, y, arguments.repeats)
            each_round = f"{1000 * (whole - one_round) / (arguments.rounds - 1):.2f}"
            memory = f"{peak_megabytes(contender.model(fit, arguments.rounds), X, y):.0f}"
        figures = f"{whole:.3f} | {each_round} | {memory} | {accuracy:.4f}"
        print(f"| {rows:,} | {fit} | {source} | {contender} | {figures} |", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    sources = ["NumPy", "CuPy"]
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES[:2])
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000_000])
    parser.add_argument("--fits", nargs="+", default=FITS, metavar="ALGORITHM:DEPTH")
    parser.add_argument("--sources", nargs="+", choices=sources, default=sources)
    parser.add_argument(
        "--details",
        nargs="*",
        choices=sources,
        default=sources,
        help="the sources for which to measure a round and the peak memory too",
    )
    parser.add_argument(
        "--threads", nargs="+", type=int, default=[-1], help="n_jobs for stumpwise-cpu"
    )
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3, help="take the best of this many runs")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("the time of a round needs --rounds of at least 2")
    if "xgboost" in arguments.libraries and not import_module("xgboost").build_info()["USE_CUDA"]:
        parser.error("this XGBoost would train on the CPU: install xgboost in place of xgboost-cpu")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    contenders = [
        Contender(library, threads)
        for library in arguments.libraries
        for threads in (arguments.threads if library == "stumpwise-cpu" else [-1])
    ]
    print_start_up(arguments.libraries)
    print("\n| Rows | Fit | From | Library | Fit (s) | A round (ms) | GPU (MB) | Test accuracy |")
    print("|---" * 8 + "|")
    for rows in arguments.rows:
        print_fits(rows, contenders, arguments)


if __name__ == "__main__":
    main()
