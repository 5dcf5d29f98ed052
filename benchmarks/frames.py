"""Times two installations at reading frames, in training and in prediction, side by side.

Each is a folder that holds the package `stumpwise`, built for release. They take turns in fresh
processes, and the best time of each counts. A ratio above 1 means that the second is quicker.
"""

import argparse
import json
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.measure import best_seconds

#: The repeats of a call on one row, and on the whole frame.
ROW_REPEATS, FRAME_REPEATS = 300, 3


def frames(rows: int) -> Iterator[tuple[str, Any]]:
    rng = np.random.default_rng(0)
    floats = pd.DataFrame(rng.normal(size=(rows, 8))).add_prefix("f")
    towns = np.array([f"town {number}" for number in range(40)])
    mixed = floats.iloc[:, :4].assign(
        count=rng.integers(0, 99, rows),
        member=rng.random(rows) < 0.5,
        town=rng.choice(towns, rows),
        plan=pd.Categorical(rng.choice(towns[:5], rows)),
        joined=np.datetime64("2020-01-01", "s") + rng.integers(0, 900, rows).astype("m8[D]"),
    )
    yield "pandas, floats", floats
    yield "pandas, mixed", mixed
    yield "pandas, objects", mixed.astype({"town": object})
    yield "pandas, ids", mixed.assign(town=[f"id {row}" for row in range(rows)])
    yield "Polars, mixed", pl.from_pandas(mixed)


def measure(rows: int) -> dict[str, float]:
    """Models are one round, so that reading the frame is most of the time."""
    from stumpwise import AdaBoostClassifier

    warnings.simplefilter("ignore")
    seconds = {}
    for name, X in frames(rows):
        y = np.asarray(X["f0"] + X["f1"] > 0)
        model = AdaBoostClassifier(n_estimators=1, calibration="none", n_jobs=1)
        seconds[f"{name} | fit"] = best_seconds(partial(model.fit, X, y), FRAME_REPEATS)
        seconds[f"{name} | predict"] = best_seconds(partial(model.predict, X), FRAME_REPEATS)
        seconds[f"{name} | one row"] = best_seconds(partial(model.predict, X[:1]), ROW_REPEATS)
    return seconds


def measure_in(folder: str, rows: int) -> dict[str, float]:
    code = f"import json, benchmarks.frames as f; print(json.dumps(f.measure({rows})))"
    environment = os.environ | {"PYTHONPATH": folder}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.frames", description=__doc__)
    parser.add_argument("first")
    parser.add_argument("second")
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    folders = (arguments.first, arguments.second)
    turns = [[measure_in(at, arguments.rows) for at in folders] for _ in range(arguments.turns)]
    print("| Frame | Call | First, µs | Second, µs | Ratio |\n|---|---|---|---|---|")
    for case in turns[0][0]:
        first, second = (min(turn[side][case] for turn in turns) for side in (0, 1))
        print(f"| {case} | {1e6 * first:,.1f} | {1e6 * second:,.1f} | {first / second:.2f} |")


if __name__ == "__main__":
    main()
