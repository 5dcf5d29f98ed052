"""Fits a grid of tables and models beside the fastest of LightGBM, XGBoost and CatBoost."""

import argparse
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import cases, reach
from benchmarks.contenders import BOOSTERS, Settings
from benchmarks.measure import Measurement, measure_apart, saved
from stumpwise import _engine

#: A fit is repeated up to this many times or for this many seconds, and its best time counts.
REPEATS, ENOUGH_SECONDS = 5, 0.2
#: A peer is stopped once it has taken this multiple of the fastest one's time, plus a few tenths
#: of a second for noise. It can then no longer be the fastest, and would only prolong the run.
TIMEOUT_FACTOR, TIMEOUT_MARGIN_SECONDS = 1.1, 0.3
#: The one model that `--reach` fits to every table: the peers' usual depth, in LightGBM's steps.
REACH_DEPTH = 6
REACH_PARAMETERS = {"algorithm": "gradient", "learning_rate": 0.1, "min_samples_leaf": 20}
#: It leaves out tables with more values, on which CatBoost's 1,000 rounds would take minutes.
REACH_MOST_VALUES = 4_000_000


@dataclass
class Cell:
    """One entry of the grid: our fit beside the fastest peer's, and the ratio to aim for."""

    group: str
    table: str
    model: str
    depth: int
    target: int
    ours: Measurement
    peer: str
    theirs: Measurement

    @property
    def ratio(self) -> float:
        return self.theirs.fit_seconds / self.ours.fit_seconds

    def __str__(self) -> str:
        ended = f" (kept {self.ours.rounds})" if self.ours.rounds < self.theirs.rounds else ""
        ratio = f"{self.ratio:.1f}x"
        ratio = ratio if self.ratio >= self.target else f"**{ratio}** of {self.target}x"
        cells = [self.table, self.model + ended, f"{self.ours.fit_seconds:.3g}", ratio, self.peer]
        return f"| {' | '.join(cells)} | {self.ours.score:.3f} | {self.theirs.score:.3f} |"


def fastest_peer(path: Path, settings: Settings, peers: list[str]) -> tuple[str, Measurement]:
    """The name and the measurement of the peer that fits fastest."""
    results: dict[str, Measurement] = {}
    for name in peers:
        timeout = None
        if results:
            fastest = min(result.fit_seconds for result in results.values())
            timeout = TIMEOUT_FACTOR * fastest + TIMEOUT_MARGIN_SECONDS
        with suppress(TimeoutError):
            results[name] = measure_apart(name, path, settings, REPEATS, ENOUGH_SECONDS, timeout)
    return min(results.items(), key=lambda named: named[1].fit_seconds)


def cells_of(case: cases.Case, threads: int, peers: list[str]) -> Iterator[Cell]:
    workload = case.load()
    with saved(workload) as path:
        for depth in case.depths:
            settings = Settings(depth, case.rounds, threads)
            peer = fastest_peer(path, settings, peers)
            for variant in case.variants:
                own = replace(settings, ours=variant)
                ours = measure_apart("stumpwise", path, own, REPEATS, ENOUGH_SECONDS)
                target = cases.target(workload, depth, variant)
                yield Cell(case.group, workload.name, title(own), depth, target, ours, *peer)


def title(settings: Settings) -> str:
    def shown(name: str, value: Any) -> str:
        return value if name == "algorithm" else f"{name}={value}"

    others = [shown(*setting) for setting in settings.ours.items()]
    return ", ".join([f"{settings.rounds:,} of depth {settings.depth}", *others])


def print_reaches(chosen: list[cases.Case], threads: int, peers: list[str]) -> None:
    settings, seen = Settings(REACH_DEPTH, reach.FIRST_ROUNDS, threads, REACH_PARAMETERS), set()
    print(f"\n{reach.HEADING}")
    for case in chosen:
        workload = case.load()
        if workload.name not in seen and workload.X.size <= REACH_MOST_VALUES:
            seen.add(workload.name)
            with saved(workload) as path:
                for result in reach.reaches(workload, path, settings, peers):
                    print(result, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.grid", description=__doc__)
    add = parser.add_argument
    add("data", nargs="*", type=Path, help="also these files, or folders in MNIST's format")
    add("--regression", nargs="+", type=Path, default=[], help="files whose label is a number")
    add("--groups", nargs="+", help="only these groups, such as Rows or 'Public data'")
    add("--peers", nargs="+", choices=BOOSTERS, default=BOOSTERS)
    add("--threads", type=int, default=2)
    add("--seed", type=int, default=11)
    add("--json", type=Path, help="also write a line of JSON for each cell to this file")
    add("--reach", action="store_true", help="instead, time reaching each peer's default test loss")
    arguments = parser.parse_args()
    if arguments.reach and arguments.json:
        parser.error("--json is for the cells of the grid, which --reach does not fit")
    files = cases.file_cases(arguments.data, arguments.regression, arguments.seed)
    every = [*cases.synthetic_cases(arguments.seed), *files]
    chosen = [case for case in every if not arguments.groups or case.group in arguments.groups]
    print(f"stumpwise uses the instruction set {_engine.instruction_set()}")
    if arguments.reach:
        print_reaches(chosen, arguments.threads, arguments.peers)
        return
    group, lines = None, []
    for case in chosen:
        if case.group != group:
            group = case.group
            print(f"\n### {group}\n\n| Table | Trees | Fit (s) | Ratio | To | Score | Theirs |")
            print(f"|{'---|' * 7}")
        for cell in cells_of(case, arguments.threads, arguments.peers):
            print(cell, flush=True)
            lines.append(json.dumps(asdict(cell) | {"ratio": cell.ratio}) + "\n")
            if arguments.json:
                arguments.json.write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
