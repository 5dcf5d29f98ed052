"""Fits stumpwise and XGBoost on one GPU, from NumPy and from CuPy."""

import argparse
import threading
import time
from collections.abc import Callable
from importlib import import_module
from itertools import product
from typing import Any

import cupy

from benchmarks import workloads

LIBRARIES = ["stumpwise", "xgboost", "stumpwise-cpu"]


def model_of(library: str, depth: int, rounds: int) -> Any:
    if library == "xgboost":
        from xgboost import XGBClassifier

        return XGBClassifier(n_estimators=rounds, max_depth=depth, device="cuda")
    from stumpwise import AdaBoostClassifier

    device = "cpu" if library == "stumpwise-cpu" else "cuda"
    return AdaBoostClassifier(n_estimators=rounds, max_depth=depth, device=device)


def seconds_of(model: Any, X: Any, y: Any) -> float:
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def peak_megabytes(work: Callable[..., object], *arguments: Any) -> float:
    """The most by which the GPU's free memory falls, looked at every millisecond."""
    free = [cupy.cuda.runtime.memGetInfo()[0]]
    worker = threading.Thread(target=work, args=arguments)
    worker.start()
    while worker.is_alive():
        free.append(cupy.cuda.runtime.memGetInfo()[0])
        time.sleep(0.001)
    return (free[0] - min(free)) / 1e6


def print_start_up(libraries: list[str]) -> None:
    # The libraries share one context, which the first of them would otherwise pay for alone.
    start = time.perf_counter()
    cupy.cuda.runtime.memGetInfo()
    print(f"Opening the GPU takes {time.perf_counter() - start:.2f} s")
    small = workloads.synthetic(1000, 28, 2, "plain", 0)
    for library in libraries:
        first, second = (seconds_of(model_of(library, 1, 1), small.X, small.y) for _ in range(2))
        print(f"{library}: the first call takes {first - second:.2f} s longer than the second")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES[:2])
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000_000])
    parser.add_argument("--depth", nargs="+", type=int, default=[1, 3])
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3, help="take the best of this many runs")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("the time of a round needs --rounds of at least 2")
    if "xgboost" in arguments.libraries and not import_module("xgboost").build_info()["USE_CUDA"]:
        parser.error("this XGBoost would train on the CPU: install xgboost in place of xgboost-cpu")
    print_start_up(arguments.libraries)
    rounds = arguments.rounds
    print("\n| Rows | Depth | Library | From | Fit (s) | A round (ms) | GPU (MB) | Test accuracy |")
    print("|---" * 8 + "|")
    for rows in arguments.rows:
        data = workloads.synthetic(rows, 28, 2, "plain", 0)
        inputs = {"NumPy": (data.X, data.y), "CuPy": (cupy.asarray(data.X), cupy.asarray(data.y))}
        for depth, library, source in product(arguments.depth, arguments.libraries, inputs):
            if (library, source) == ("stumpwise-cpu", "CuPy"):
                continue
            model, repeats = model_of(library, depth, 1), range(arguments.repeats)
            one_round = min(seconds_of(model, *inputs[source]) for _ in repeats)
            model = model_of(library, depth, rounds)
            memory = peak_megabytes(model.fit, *inputs[source])
            whole = min(seconds_of(model, *inputs[source]) for _ in repeats)
            accuracy = (model.predict(data.X_test) == data.y_test).mean()
            each_round = 1000 * (whole - one_round) / (rounds - 1)
            figures = f"{whole:.3f} | {each_round:.2f} | {memory:.0f}"
            print(f"| {rows:,} | {depth} | {library} | {source} | {figures} | {accuracy:.4f} |")


if __name__ == "__main__":
    main()
