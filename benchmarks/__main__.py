"""Fits stumpwise beside scikit-learn's AdaBoost, LightGBM, XGBoost and CatBoost.

Options that take several values are run in every combination.
"""

import argparse
import json
import multiprocessing
import pickle
import sys
import tempfile
from ast import literal_eval
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from importlib.util import find_spec
from itertools import product, starmap
from pathlib import Path
from typing import Any

from benchmarks import workloads
from benchmarks.contenders import BOOSTERS, FRAMES, PEERS, Settings
from benchmarks.measure import Measurement, measure

#: scikit-learn is given about this many cells times rounds, and its time is then scaled.
SKLEARN_BUDGET = 20_000_000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("data", nargs="*", type=Path, help="CSV, Parquet or LibSVM files (default: synthetic rows)")
    add("--target", default="label", help="the files' target column (default: label)")
    add("--regression", action="store_true", help="predict numbers, and score by R²")
    add("--rows", nargs="+", type=int, default=[10_000, 100_000])
    add("--columns", nargs="+", type=int, default=[28])
    add("--classes", nargs="+", type=int, default=[2])
    add("--shape", nargs="+", choices=workloads.SHAPES, default=["plain"])
    add("--seed", type=int, default=0)
    add("--depth", nargs="+", type=int, default=[1, 3])
    add("--rounds", nargs="+", type=int, default=[200])
    add("--threads", nargs="+", type=int, default=[2])
    add("--algorithm", nargs="+", default=[None], help="ratios are against the first")
    add("--set", nargs="+", default=[], metavar="NAME=VALUE", help="more stumpwise parameters")
    add("--frames", nargs="+", choices=FRAMES, default=[], help="also fit stumpwise from these")
    add("--peers", nargs="*", choices=PEERS, default=PEERS)
    add("--sklearn-rounds", type=int, help="time scikit-learn on this many rounds, and scale")
    add("--predict", action="store_true", help="also time predicting the training rows, and one")
    add("--repeats", type=int, default=3, help="take the best of this many runs (default: 3)")
    add("--json", action="store_true", help="print a line of JSON for each contender")
    arguments = parser.parse_args()
    if absent := [peer for peer in arguments.peers if not find_spec(peer)]:
        parser.error(f"install {' and '.join(absent)}, or choose others with --peers")
    return arguments


def workloads_of(arguments: argparse.Namespace) -> Iterator[workloads.Workload]:
    for path in arguments.data:
        yield workloads.from_file(path, arguments.target, arguments.regression, arguments.seed)
    if not arguments.data:
        classes = [0] if arguments.regression else arguments.classes
        options = (arguments.rows, arguments.columns, classes, arguments.shape, [arguments.seed])
        yield from starmap(workloads.synthetic, product(*options))


def parameter_of(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def entries_of(
    arguments: argparse.Namespace, settings: Settings, cells: int
) -> Iterator[tuple[str, str, Settings]]:
    """Each contender's title, name and settings, with ours first."""
    for algorithm, name in product(arguments.algorithm, ["stumpwise", *arguments.frames]):
        ours = dict(map(parameter_of, arguments.set)) | (
            {"algorithm": algorithm} if algorithm else {}
        )
        title = ["stumpwise", algorithm, f"from {name}" if name in FRAMES else None]
        yield " ".join(filter(None, title)), name, replace(settings, ours=ours)
    for name in arguments.peers:
        rounds = settings.rounds
        if name == "sklearn":
            affordable = max(2, SKLEARN_BUDGET // (cells * settings.depth))
            rounds = min(rounds, arguments.sklearn_rounds or affordable)
        yield name, name, replace(settings, rounds=rounds)


def run_apart(*arguments: Any) -> Measurement:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, *arguments).result()


def row_of(title: str, result: Measurement, ours: Measurement, note: str, scaled: bool) -> str:
    def timing(field: str, unit: float, digits: int) -> list[str]:
        seconds = getattr(result, field)
        if seconds is None or (scaled and field != "fit_seconds"):
            return ["", ""] if getattr(ours, field) else []
        return [f"{seconds / unit:,.{digits}f}", f"{seconds / getattr(ours, field):,.2f}x"]

    memory = "" if result.peak_bytes is None else f"{result.peak_bytes / 1e6:,.0f}"
    cells = [title + note, *timing("fit_seconds", 1, 3), memory]
    cells += ["" if scaled else f"{result.score:.4f}"]
    cells += [*timing("predict_seconds", 1e-3, 1), *timing("one_row_seconds", 1e-6, 1)]
    return f"| {' | '.join(cells)} |"


def print_heading(workload: workloads.Workload, settings: Settings, predict: bool) -> None:
    headings = ["Library", "Fit (s)", "Ratio", "Peak memory beyond input (MB)"]
    headings += ["Test R²" if workload.regression else "Test accuracy"]
    headings += ["Predict (ms)", "Ratio", "One row (µs)", "Ratio"] * predict
    print(f"\n{workload.name}: depth {settings.depth}, {settings.rounds} rounds, ", end="")
    print(f"{settings.threads} threads\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")


def compare(
    arguments: argparse.Namespace, workload: workloads.Workload, path: Path, settings: Settings
) -> None:
    if not arguments.json:
        print_heading(workload, settings, arguments.predict)
    results: dict[str, Measurement] = {}
    for title, name, own in entries_of(arguments, settings, workload.X.size):
        result = results[title] = run_apart(name, path, own, arguments.repeats, arguments.predict)
        note = f" (stopped at round {result.rounds})" if result.rounds < own.rounds else ""
        if scaled := result.rounds == own.rounds < settings.rounds:
            result.fit_seconds *= settings.rounds / own.rounds
            note = f" (scaled from {own.rounds} rounds)"
        if arguments.json:
            case = {"workload": workload.name, "library": title, "settings": asdict(settings)}
            print(json.dumps(case | asdict(result) | {"scaled": scaled}))
        else:
            print(row_of(title, result, next(iter(results.values())), note, scaled))
        sys.stdout.flush()
    if not arguments.json and (boosters := [name for name in results if name in BOOSTERS]):
        fastest = min(boosters, key=lambda name: results[name].fit_seconds)
        ratio = results[fastest].fit_seconds / next(iter(results.values())).fit_seconds
        print(f"\nFit: {ratio:.1f}x the fastest booster, {fastest}.")


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workload.pickle")
        for workload in workloads_of(arguments):
            with path.open("wb") as file:
                pickle.dump(workload, file, protocol=5)
            for case in product(arguments.depth, arguments.rounds, arguments.threads):
                compare(arguments, workload, path, Settings(*case))


if __name__ == "__main__":
    main()
