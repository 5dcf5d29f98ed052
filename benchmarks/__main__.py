"""Fits stumpwise beside scikit-learn's AdaBoost, LightGBM, XGBoost and CatBoost.

Options that take several values are run in every combination.
"""

import argparse
import json
import sys
from ast import literal_eval
from collections.abc import Iterator
from dataclasses import asdict, replace
from importlib.util import find_spec
from itertools import product, starmap
from pathlib import Path
from typing import Any

from benchmarks import reach, workloads
from benchmarks.contenders import BOOSTERS, FRAMES, PEERS, Settings
from benchmarks.measure import Measurement, measure_apart, saved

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
    add("--repeats", type=int, default=3, help="take the best of this many runs (default: 3)")
    add("--json", action="store_true", help="print a line of JSON for each contender")
    add("--reach", action="store_true", help="also time reaching each peer's default test loss")
    arguments = parser.parse_args()
    if arguments.reach and not arguments.peers:
        parser.error("--reach needs a peer")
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


def row_of(title: str, result: Measurement, ours: Measurement, scaled: bool) -> str:
    cells = [title, f"{result.fit_seconds:,.3f}", f"{result.fit_seconds / ours.fit_seconds:,.2f}x"]
    cells += ["" if result.peak_bytes is None else f"{result.peak_bytes / 1e6:,.0f}"]
    cells += ["" if scaled else f"{result.score:.4f}"]
    return f"| {' | '.join(cells)} |"


def print_heading(workload: workloads.Workload, settings: Settings) -> None:
    headings = ["Library", "Fit (s)", "Ratio", "Peak memory beyond input (MB)"]
    headings += ["Test R²" if workload.regression else "Test accuracy"]
    print(f"\n{workload.name}: depth {settings.depth}, {settings.rounds} rounds, ", end="")
    print(f"{settings.threads} threads\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")


def compare(
    arguments: argparse.Namespace, workload: workloads.Workload, path: Path, settings: Settings
) -> None:
    if not arguments.json:
        print_heading(workload, settings)
    results: dict[str, Measurement] = {}
    for title, name, own in entries_of(arguments, settings, workload.X.size):
        result = results[title] = measure_apart(name, path, own, arguments.repeats)
        note = f" (stopped at round {result.rounds})" if result.rounds < own.rounds else ""
        if scaled := result.rounds == own.rounds < settings.rounds:
            result.fit_seconds *= settings.rounds / own.rounds
            note = f" (scaled from {own.rounds} rounds)"
        if arguments.json:
            case = {"workload": workload.name, "library": title, "settings": asdict(settings)}
            print(json.dumps(case | asdict(result) | {"scaled": scaled}))
        else:
            print(row_of(title + note, result, next(iter(results.values())), scaled))
        sys.stdout.flush()
    if not arguments.json and (boosters := [name for name in results if name in BOOSTERS]):
        fastest = min(boosters, key=lambda name: results[name].fit_seconds)
        ratio = results[fastest].fit_seconds / next(iter(results.values())).fit_seconds
        print(f"\nFit: {ratio:.1f}x the fastest booster, {fastest}.")


def compare_with_defaults(
    arguments: argparse.Namespace, workload: workloads.Workload, path: Path, settings: Settings
) -> None:
    for title, name, own in entries_of(arguments, settings, workload.X.size):
        if name != "stumpwise":
            continue
        if not arguments.json:
            print(f"\n{title}, depth {own.depth}, against each peer at its defaults\n")
            print(reach.HEADING)
        for result in reach.reaches(workload, path, own, arguments.peers):
            case = {"library": title, "settings": asdict(own)}
            print(json.dumps(case | asdict(result)) if arguments.json else result, flush=True)


def main() -> None:
    arguments = parse_arguments()
    for workload in workloads_of(arguments):
        with saved(workload) as path:
            for case in product(arguments.depth, arguments.rounds, arguments.threads):
                compare(arguments, workload, path, Settings(*case))
            if arguments.reach:
                for depth, threads in product(arguments.depth, arguments.threads):
                    settings = Settings(depth, reach.FIRST_ROUNDS, threads)
                    compare_with_defaults(arguments, workload, path, settings)


if __name__ == "__main__":
    main()
