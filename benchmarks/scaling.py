"""How the time and memory of a fit grow with rows, columns and rounds, and fall with threads."""

import argparse
import multiprocessing
import time
from functools import cache
from itertools import pairwise

from benchmarks import workloads
from benchmarks.contenders import Settings, estimator_of
from benchmarks.measure import Measurement, measure_apart, saved

DEPTHS = (1, 3)
#: Sizes as (rows, columns, rounds). Each is ten times the one before, and is compared with it.
GROWTH_SERIES = (
    [(rows, 10, 100) for rows in (1_000, 10_000, 100_000, 1_000_000, 10_000_000)],
    [(30_000, columns, 100) for columns in (10, 100, 1_000)],
    [(300_000, 10, rounds) for rounds in (50, 500, 5_000)],
)
THREADED = [(rows, 20, 200) for rows in (500, 2_000, 10_000, 50_000, 300_000, 2_000_000)]
THREADED += [(100_000, 200, 200)]
#: How many processes fit at once on a crowded machine, and their rows, depth and algorithm.
CROWD = 4
CROWDED = [(30_000, 1, "SAMME"), (150_000, 3, "SAMME"), (30_000, 6, "logit")]

Size = tuple[int, int, int]


@cache
def measured(size: Size, threads: tuple[int, ...], seed: int) -> list[Measurement]:
    """For each depth, and within that each number of threads."""
    rows, columns, rounds = size
    with saved(workloads.synthetic(rows, columns, 2, "plain", seed)) as path:
        settings = [Settings(depth, rounds, count) for depth in DEPTHS for count in threads]
        return [measure_apart("stumpwise", path, each, repeats=20, enough=1.0) for each in settings]


def growth(before: Measurement, after: Measurement) -> str:
    memory = (after.peak_bytes or 0) / max(before.peak_bytes or 0, 1)
    return f"{after.fit_seconds / before.fit_seconds:.1f}x | {memory:.1f}x"


def name(size: Size) -> str:
    return f"{size[0]:,} x {size[1]:,}, {size[2]:,} rounds"


def processor_seconds(rows: int, depth: int, algorithm: str, threads: int, seed: int) -> float:
    """For each fit, out of those that end within two seconds."""
    table = workloads.synthetic(rows, 20, 2, "plain", seed)
    settings = Settings(depth, 200, threads, {"algorithm": algorithm})
    model = estimator_of("stumpwise", settings, table).fit(table.X, table.y)
    fits, start, end = 0, time.process_time(), time.perf_counter() + 2
    while time.perf_counter() < end:
        model.fit(table.X, table.y)
        fits += 1
    return (time.process_time() - start) / fits


def print_crowded(seed: int) -> None:
    print(f"\n| {CROWD} processes at once | Processor time on all cores, against one |\n|---|---|")
    with multiprocessing.get_context("spawn").Pool(CROWD) as pool:
        for rows, depth, algorithm in CROWDED:
            one, every = (
                sum(
                    pool.starmap(processor_seconds, [(rows, depth, algorithm, count, seed)] * CROWD)
                )
                for count in (1, -1)
            )
            print(f"| {rows:,} x 20, {algorithm}, depth {depth} | {every / one:.2f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--seed", type=int, default=11)
    seed = parser.parse_args().seed
    print(f"| From | To | Stumps: time | Memory | Depth 3: time | Memory |\n|{'---|' * 6}")
    for small, large in (pair for series in GROWTH_SERIES for pair in pairwise(series)):
        cells = map(growth, measured(small, (2,), seed), measured(large, (2,), seed))
        print(f"| {name(small)} | {name(large)} | {' | '.join(cells)} |", flush=True)
    print(f"\n| Two threads against one | Stumps | Depth 3 |\n|{'---|' * 3}")
    for size in THREADED:
        times = [each.fit_seconds for each in measured(size, (1, 2), seed)]
        gains = (f"{one / two:.2f}x" for one, two in zip(times[::2], times[1::2], strict=True))
        print(f"| {name(size)} | {' | '.join(gains)} |", flush=True)
    print_crowded(seed)


if __name__ == "__main__":
    main()
