"""The size of the model file and the time to save and load it, for each node, beside XGBoost's.

Both libraries fit the same table with the same depth and number of trees. Their trees differ in
size, so every figure is divided by the library's own number of nodes. With more than two classes
and an algorithm other than SAMME, each of our leaves has a value for every class, so XGBoost is
asked for such leaves too.

Our save waits until the file is on the disk, and XGBoost's does not. A `--folder` in memory, such
as /dev/shm, leaves the disk out.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import stumpwise
from benchmarks import workloads
from benchmarks.contenders import Settings, estimator_of
from benchmarks.workloads import Workload

#: Each case's algorithm and number of classes, where 0 is regression.
CASES = {
    "SAMME": ("SAMME", 2),
    "logit": ("logit", 2),
    "R2": ("R2", 0),
    "SAMME-10": ("SAMME", 10),
    "logit-10": ("logit", 10),
}
#: Deeper trees get fewer rounds, which keeps the fits short.
ROUNDS_BY_DEPTH = {1: 1_000, 6: 200, 12: 40}
COLUMNS = 28


@dataclass
class Cost:
    """What a file takes for each node."""

    size: float
    save_seconds: float
    load_seconds: float


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.model_file", description=__doc__)
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, default=list(CASES))
    add("--depth", nargs="+", type=int, choices=ROUNDS_BY_DEPTH, default=list(ROUNDS_BY_DEPTH))
    add("--rows", type=int, default=20_000)
    add("--repeats", type=int, default=9)
    add("--folder", type=Path, help="where to save (default: the system's temporary folder)")
    add("--cpu-time", action="store_true", help="time the calling thread, for a busy machine")
    add("--earlier", type=Path, help="a folder with another release, to compare the JSON's size")
    add("--only-save", type=Path, help=argparse.SUPPRESS)
    return parser.parse_args()


def fit(library: str, case: str, depth: int, workload: Workload) -> Any:
    algorithm, classes = CASES[case]
    settings = Settings(depth, ROUNDS_BY_DEPTH[depth], 2, {"algorithm": algorithm})
    estimator = estimator_of(library, settings, workload)
    if library == "xgboost" and classes > 2:
        if algorithm == "SAMME":
            # It fits a tree for each class in a round, so this gives it as many trees as we have.
            estimator.set_params(n_estimators=settings.rounds // classes)
        else:
            estimator.set_params(multi_strategy="multi_output_tree")
    return estimator.fit(workload.X, workload.y)


def cost_of(
    save: Callable[[Path], object],
    load: Callable[[Path], object],
    path: Path,
    nodes: int,
    arguments: argparse.Namespace,
) -> Cost:
    clock = time.thread_time if arguments.cpu_time else time.perf_counter
    saving, loading = (
        min(timeit.repeat(partial(call, path), timer=clock, repeat=arguments.repeats, number=1))
        for call in (save, load)
    )
    return Cost(path.stat().st_size / nodes, saving / nodes, loading / nodes)


def xgboost_cost(model: Any, folder: Path, arguments: argparse.Namespace) -> Cost:
    # A dump has a line for each node.
    nodes = sum(tree.count("\n") for tree in model.get_booster().get_dump())

    def load(path: Path) -> None:
        type(model)().load_model(path)

    return cost_of(model.save_model, load, folder / "model.ubj", nodes, arguments)


def earlier_json_size(arguments: argparse.Namespace, case: str, depth: int, folder: Path) -> int:
    """Fits the same model with the other release, in a process of its own."""
    path = folder / "earlier.json"
    options = ["--cases", case, "--depth", depth, "--rows", arguments.rows, "--only-save", path]
    command = [sys.executable, "-m", "benchmarks.model_file", *map(str, options)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(arguments.earlier)}, check=True)
    return path.stat().st_size


def compare(arguments: argparse.Namespace, case: str, depth: int, workload: Workload) -> list[str]:
    model = fit("stumpwise", case, depth, workload)
    nodes = 2 * int(model.feature_counts_.sum()) + len(model)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        folder = Path(name)
        theirs = xgboost_cost(fit("xgboost", case, depth, workload), folder, arguments)
        binary = cost_of(model.save, stumpwise.load, folder / "model.bin", nodes, arguments)
        json = cost_of(model.save, stumpwise.load, folder / "model.json", nodes, arguments)
        earlier = arguments.earlier and earlier_json_size(arguments, case, depth, folder) / nodes
    return [
        f"{nodes:,}",
        f"{binary.size:.1f} ({binary.size / theirs.size:.2f})",
        f"{1e9 * binary.save_seconds:,.0f} ({binary.save_seconds / theirs.save_seconds:.2f})",
        f"{1e9 * binary.load_seconds:,.0f} ({binary.load_seconds / theirs.load_seconds:.2f})",
        f"{json.size:.1f}" + (f" ({json.size / earlier:.2f})" if earlier else ""),
        f"{1e9 * json.save_seconds:,.0f}",
        f"{1e9 * json.load_seconds:,.0f}",
    ]


def main() -> None:
    arguments = parse_arguments()
    if not arguments.only_save:
        print(
            "For each node. In brackets: over XGBoost's .ubj, or over the other release's JSON.\n"
        )
        binary = "Binary (bytes) | Save (ns) | Load (ns)"
        print(f"| Model | Depth | Nodes | {binary} | JSON (bytes) | Save (ns) | Load (ns) |")
        print("|" + "---|" * 9)
    for case, depth in product(arguments.cases, arguments.depth):
        workload = workloads.synthetic(arguments.rows, COLUMNS, CASES[case][1], "plain", seed=5)
        if arguments.only_save:
            fit("stumpwise", case, depth, workload).save(arguments.only_save)
        else:
            cells = compare(arguments, case, depth, workload)
            print(f"| {case} | {depth} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
