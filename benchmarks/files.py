"""Runs the stumpwise command on files, beside what Python users would run.

Without files, it times `train` on a synthetic CSV against pandas or Polars and then LightGBM, and
`predict` against Polars and CatBoost. With files, it compares held-out accuracy with that of
scikit-learn.
"""

import argparse
import gzip
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks import workloads
from benchmarks.contenders import Settings, estimator_of, inputs_for
from benchmarks.measure import best_seconds

#: A child's peak memory starts at its parent's, so a small process has to be that parent.
PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.files", description=__doc__)
    add = parser.add_argument
    add("data", nargs="*", type=Path, help="CSV or LibSVM files, plain or gzipped")
    ours = [sys.executable, "-m", "stumpwise"]
    add("--command", nargs=1, default=ours, help="the program to run (default: the package's)")
    add("--target", default="label", help="the files' target column (default: label)")
    add("--splits", type=int, default=10, help="random splits of each file (default: 10)")
    add("--rows", type=int, default=1_000_000)
    add("--columns", type=int, default=28)
    add("--depth", nargs="+", type=int, default=[1, 3])
    add("--rounds", type=int, default=200)
    add("--threads", type=int, default=2)
    add("--repeats", type=int, default=3, help="take the best of this many runs (default: 3)")
    return parser.parse_args()


def run(*words: object) -> str:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def accuracy(command: list[str], model: Path, test: Path) -> float:
    return float(json.loads(run(*command, "evaluate", model, test, "--json"))["accuracy"])


def compare_training(
    arguments: argparse.Namespace, workload: workloads.Workload, folder: Path, depth: int
) -> None:
    """Ours is the whole process, to the saved model. The others' start and imports are free."""
    import polars

    settings = Settings(depth, arguments.rounds, arguments.threads)
    train, model = folder / "train.csv", folder / "model.json"
    flags = ["--max-depth", depth, "--n-estimators", settings.rounds, "--n-jobs", settings.threads]
    words = [*arguments.command, "train", train, "--target", "label", "-o", model, *flags]
    ours = best_seconds(partial(run, *words), arguments.repeats, math.inf)
    print(f"\n{workload.name}, {train.stat().st_size / 1e6:,.0f} MB of CSV: ", end="")
    print(f"depth {depth}, {settings.rounds} rounds, {settings.threads} threads\n")
    print("| Route | Read (s) | In all (s) | Ratio | Test accuracy |\n|---|---|---|---|---|")
    score = accuracy(arguments.command, model, folder / "test.csv")
    print(f"| stumpwise train | | {ours:.2f} | 1.00x | {score:.4f} |")
    readers: dict[str, Callable[[Path], Any]] = {"pandas": pd.read_csv, "Polars": polars.read_csv}
    for name, read in readers.items():
        reading = best_seconds(partial(read, train), arguments.repeats, math.inf)
        frame = read(train)
        peer, features = estimator_of("lightgbm", settings, workload), list(frame.columns[:-1])
        fit = partial(peer.fit, frame[features], frame["label"].to_numpy())
        seconds = reading + best_seconds(fit, arguments.repeats, math.inf)
        test = read(folder / "test.csv")
        score = peer.score(test[features], test["label"].to_numpy())
        cells = f"{reading:.2f} | {seconds:.2f} | {seconds / ours:.2f}x | {score:.4f}"
        print(f"| {name}, then LightGBM | {cells} |", flush=True)


def compare_prediction(
    arguments: argparse.Namespace, workload: workloads.Workload, folder: Path
) -> None:
    """With the last model that was trained. The other route's start and imports are free."""
    import polars

    settings = Settings(arguments.depth[-1], arguments.rounds, arguments.threads)
    peer = estimator_of("catboost", settings, workload).fit(workload.X_test, workload.y_test)

    def by_peer(path: Path) -> None:
        shares = peer.predict_proba(polars.read_csv(path).drop("label").to_numpy())
        polars.DataFrame(shares).with_columns(best=shares.argmax(axis=1)).write_csv(os.devnull)

    print("\n| Rows to `predict --proba` | Time (s) | Ratio to Polars and CatBoost | Peak (MB) |")
    print("|---|---|---|---|")
    for name, rows in [("tenth.csv", arguments.rows // 10), ("train.csv", arguments.rows)]:
        words = [*arguments.command, "predict", folder / "model.json", folder / name, "--proba"]
        words += ["--n-jobs", arguments.threads, "-o", os.devnull]
        seconds = best_seconds(partial(run, *words), arguments.repeats, math.inf)
        theirs = best_seconds(partial(by_peer, folder / name), arguments.repeats, math.inf)
        peak = int(run(sys.executable, "-S", "-c", PEAK_OF_CHILD, *words))
        peak *= 1 if sys.platform == "darwin" else 1024
        print(f"| {rows:,} | {seconds:.2f} | {theirs / seconds:.1f}x | {peak / 1e6:.1f} |")
    seconds = best_seconds(partial(run, *arguments.command, "--version"), 10, math.inf)
    print(f"\n`--version` takes {1e3 * seconds:.0f} ms.")


def compare_speed(arguments: argparse.Namespace, folder: Path) -> None:
    os.environ["POLARS_MAX_THREADS"] = str(arguments.threads)
    import polars

    workload = workloads.synthetic(arguments.rows, arguments.columns, 2, "plain", 0)
    train = polars.DataFrame(workload.X).with_columns(label=workload.y)
    test = polars.DataFrame(workload.X_test).with_columns(label=workload.y_test)
    for name, frame in [("train", train), ("test", test), ("tenth", train[: len(train) // 10])]:
        frame.write_csv(folder / f"{name}.csv")
    for depth in arguments.depth:
        compare_training(arguments, workload, folder, depth)
    compare_prediction(arguments, workload, folder)


def accuracies(arguments: argparse.Namespace, path: Path, folder: Path, seed: int) -> list[float]:
    """Both with 50 stumps, on the same rows. Ours reads the file's own lines."""
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    lines = text.splitlines(keepends=True)
    workload = workloads.from_file(path, arguments.target, False, seed)
    header_lines = len(lines) - len(workload.y) - len(workload.y_test)
    train, test, model = folder / "train", folder / "test", folder / "model.json"
    for file, rows in zip(
        [train, test], train_test_split(lines[header_lines:], random_state=seed), strict=True
    ):
        file.write_bytes(b"".join(lines[:header_lines] + rows))
    flags = ["--target", arguments.target, "--n-estimators", 50]
    run(*arguments.command, "train", train, *flags, "-o", model)
    X, X_test = inputs_for("sklearn", workload.X, workload.X_test)
    peer = estimator_of("sklearn", Settings(1, 50, 1), workload).fit(X, workload.y)
    return [accuracy(arguments.command, model, test), peer.score(X_test, workload.y_test)]


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as name:
        if not arguments.data:
            return compare_speed(arguments, Path(name))
        print("| File | stumpwise train | scikit-learn, imputed and one-hot |\n|---|---|---|")
        for path in arguments.data:
            scores = [accuracies(arguments, path, Path(name), n) for n in range(arguments.splits)]
            ours, theirs = np.mean(scores, axis=0)
            print(f"| {path.name.partition('.')[0]} | {ours:.4f} | {theirs:.4f} |", flush=True)


if __name__ == "__main__":
    main()
