"""Test error of the default search beside default LightGBM and a forest of 500 trees.

A random quarter of each table is held out, several times over for small tables. The error is
the share of wrong labels, or in regression the root of the mean squared error.
"""

import argparse
import json
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets, ensemble
from sklearn.model_selection import train_test_split

from benchmarks import workloads
from benchmarks.contenders import inputs_for
from benchmarks.workloads import Workload

PEERS = ("lightgbm", "forest")
#: A table is split until this many rows were tested, or MOST_SPLITS times.
ENOUGH_TEST_ROWS = 1_500
MOST_SPLITS = 5

Source = Callable[[int], Workload]


def bundled(name: str, seed: int) -> Workload:
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, random_state=seed)
    return Workload(name, name == "diabetes", X, y, X_test, y_test)


def sources_of(paths: list[Path], regression: list[Path]) -> Iterator[Source]:
    for path in dict.fromkeys(paths + regression):
        yield partial(workloads.from_file, path, "label", path in regression)
    if not paths and not regression:
        for name in ("iris", "wine", "breast_cancer", "digits", "diabetes"):
            yield partial(bundled, name)
        for classes in (2, 5, 0):
            yield partial(workloads.synthetic, 5_000, 20, classes, "plain")


def splits_of(source: Source) -> list[Workload]:
    first = source(0)
    count = min(MOST_SPLITS, math.ceil(ENOUGH_TEST_ROWS / len(first.y_test)))
    return [first, *map(source, range(1, count))]


def estimator_of(name: str, regression: bool) -> Any:
    kind = "Regressor" if regression else "Classifier"
    if name == "lightgbm":
        import lightgbm

        return getattr(lightgbm, f"LGBM{kind}")(verbose=-1)
    if name == "forest":
        return getattr(ensemble, f"RandomForest{kind}")(500, n_jobs=-1, random_state=0)
    import stumpwise

    return getattr(stumpwise, f"AdaBoost{kind}CV")()


def error_of(predicted: np.ndarray, split: Workload) -> float:
    if split.regression:
        return float(np.sqrt(np.mean((predicted - split.y_test) ** 2)))
    return float(np.mean(predicted != split.y_test))


def measure(name: str, splits: list[Workload]) -> tuple[float, float]:
    """The mean test error, and the mean seconds of a fit."""
    errors, seconds = [], []
    for split in splits:
        X, X_test = inputs_for("sklearn" if name == "forest" else name, split.X, split.X_test)
        model, start = estimator_of(name, split.regression), time.perf_counter()
        model.fit(X, split.y)
        seconds.append(time.perf_counter() - start)
        errors.append(error_of(model.predict(X_test), split))
    # No error at all counts as half of one, or it would make the geometric mean 0.
    least = 0.0 if splits[0].regression else 0.5 / sum(len(split.y_test) for split in splits)
    return max(float(np.mean(errors)), least), float(np.mean(seconds))


def shown(error: float, regression: bool) -> str:
    return f"{error:,.5g}" if regression else f"{100 * error:#.3g}%"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    add = parser.add_argument
    add("data", nargs="*", type=Path, help="files with a column `label` (default: built-in tables)")
    add("--regression", nargs="+", type=Path, default=[], help="files whose label is a quantity")
    add("--cache", type=Path, help="a JSON file that keeps the peers' errors for the next run")
    arguments = parser.parse_args()
    cache = arguments.cache
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    print("| Table | Splits | stumpwise | LightGBM | Forest | Search and refit (s) |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for splits in map(splits_of, sources_of(arguments.data, arguments.regression)):
        name = splits[0].name
        if name not in known:
            known[name] = [measure(peer, splits)[0] for peer in PEERS]
            if cache:
                cache.write_text(json.dumps(known))
        ours, seconds = measure("stumpwise", splits)
        ratios.append([ours / theirs for theirs in known[name]])
        errors = " | ".join(shown(error, splits[0].regression) for error in [ours, *known[name]])
        print(f"| {name} | {len(splits)} | {errors} | {seconds:.1f} |", flush=True)
    for peer, ratio in zip(PEERS, np.exp(np.log(ratios).mean(axis=0)), strict=True):
        print(f"\nGeometric mean of our error over that of {peer}: {ratio:.3f}")


if __name__ == "__main__":
    main()
