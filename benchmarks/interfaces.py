"""Times the same work from Python, from Rust and by the command. It builds with cargo."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import stumpwise
from benchmarks import workloads
from benchmarks.files import run
from benchmarks.measure import best_seconds

ROUNDS = 200
RUST = "cargo run --quiet --release --package stumpwise --example timing"


def in_python(workload: workloads.Workload, depth: int, folder: Path) -> list[float]:
    model = stumpwise.AdaBoostClassifier(n_estimators=ROUNDS, max_depth=depth)
    calls: list[Callable[[], object]] = [
        partial(model.fit, workload.X, workload.y),
        partial(model.predict_proba, workload.X),
        partial(model.predict_proba, workload.X[:1]),
        partial(model.save, folder / "model.json"),
        partial(stumpwise.load, folder / "model.json"),
    ]
    return [best_seconds(call, 10_000, enough=1.0) for call in calls]


def in_rust(workload: workloads.Workload, depth: int, folder: Path) -> list[float]:
    np.column_stack([workload.X, workload.y]).astype(np.float32).tofile(folder / "rows")
    params = json.dumps({"n_estimators": ROUNDS, "max_depth": depth})
    return list(json.loads(run(*RUST.split(), folder / "rows", workload.X.shape[1], params)))


def by_command(workload: workloads.Workload, depth: int, folder: Path) -> list[float]:
    """Whole processes, on Parquet."""
    import polars

    table, model = folder / "rows.parquet", folder / "model.json"
    polars.DataFrame(workload.X).with_columns(label=workload.y).write_parquet(table)
    command = partial(run, sys.executable, "-m", "stumpwise")
    flags = ["--target", "label", "--n-estimators", ROUNDS, "--max-depth", depth]
    train = partial(command, "train", table, *flags, "-o", model)
    predict = partial(command, "predict", model, table, "--proba", "-o", folder / "out.csv")
    return [best_seconds(call, 10, enough=1.0) for call in (train, predict)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[500, 20_000, 1_000_000])
    parser.add_argument("--depth", type=int, default=3)
    arguments = parser.parse_args()
    print(f"| Rows | From | Fit (ms) | Predict | One row | Save | Load |\n|{'---|' * 7}")
    routes = {"Python": in_python, "Rust": in_rust, "Command": by_command}
    for rows in arguments.rows:
        workload = workloads.synthetic(rows, 20, 2, "plain", 11)
        for name, route in routes.items():
            with tempfile.TemporaryDirectory() as folder:
                times = route(workload, arguments.depth, Path(folder))
            cells = [f"{float(f'{1e3 * seconds:.3g}'):,g}" for seconds in times] + [""] * 3
            print(f"| {rows:,} | {name} | {' | '.join(cells[:5])} |", flush=True)


if __name__ == "__main__":
    main()
