"""The fits of the grid, each with the ratio that it should reach."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import workloads

DEFAULT_ROUNDS = 200
#: From this many rows of two classes on, the default algorithm is held to higher ratios.
MANY_ROWS = 100_000
#: Those ratios by depth, and the ratio for every other fit.
TARGETS_ON_MANY_ROWS = {1: 10, 3: 5}
DEFAULT_TARGET = 2
#: Those beside the default. For classes, `gradient` is `logit` under another name.
CLASSIFIERS, REGRESSORS = ("SAMME.R", "real", "gentle", "logit"), ("gradient",)
PUBLIC_ROUNDS = 100
CONTROLS: tuple[dict[str, Any], ...] = (
    {"criterion": "entropy"},
    {"criterion": "error"},
    {"min_samples_leaf": 20},
    {"max_leaf_nodes": 6},
    {"max_features": 0.5},
    {"class_weight": "balanced"},
    {"learning_rate": 0.1},
    {"weight_bounds": (0.1, 10)},
    {"subsample": 0.5},
    {"undersample": True},
    {"weight_trimming": 0.05},
    {"early_stopping": True, "n_iter_no_change": DEFAULT_ROUNDS},
)


@dataclass
class Case:
    """One table, fitted at some depths. The peers are timed once for all of our variants."""

    group: str
    load: Callable[[], workloads.Workload]
    depths: tuple[int, ...] = (1, 3)
    rounds: int = DEFAULT_ROUNDS
    variants: list[dict[str, Any]] = field(default_factory=lambda: [{}])


def target(workload: workloads.Workload, depth: int, variant: dict[str, Any]) -> int:
    """How many times as fast as the fastest peer this fit should be."""
    is_binary = not workload.regression and workload.y.max() == 1
    if is_binary and len(workload.y) >= MANY_ROWS and not variant:
        return TARGETS_ON_MANY_ROWS.get(depth, DEFAULT_TARGET)
    return DEFAULT_TARGET


def synthetic_cases(seed: int) -> Iterator[Case]:
    def table(rows: int, columns: int = 20, classes: int = 2, shape: str = "plain") -> Any:
        return partial(workloads.synthetic, rows, columns, classes, shape, seed)

    for rows in (500, 5_000, 50_000, 200_000, 2_000_000):
        yield Case("Rows", table(rows))
    yield Case("Rows", table(10_000_000, 8), rounds=100)
    for size in ((200_000, 4), (100_000, 200), (5_000, 2_000)):
        yield Case("Columns", table(*size))
    yield Case("Columns", table(50_000, 100_000, shape="sparse"))
    for classes in (5, 26):
        yield Case("Classes", table(30_000, classes=classes), (1, 3, 6), rounds=100)
    for shape in ("few-valued", "skewed", "sorted", "categorical", "half-missing", "noise"):
        yield Case("Values", table(200_000, shape=shape))
    for rows in (5_000, 200_000):
        yield Case("Depth and rounds", table(rows), (6, 10), rounds=100)
    yield Case("Depth and rounds", table(200_000), rounds=50)
    yield Case("Depth and rounds", table(100_000), rounds=5_000)
    algorithms: list[dict[str, Any]] = [{"algorithm": name} for name in CLASSIFIERS]
    yield Case("Algorithms", table(150_000), (1, 3, 6), variants=algorithms)
    yield Case("Algorithms", table(30_000, classes=5), (1, 3), 100, algorithms)
    gradient = {"algorithm": "gradient"}
    regressors = [{}, gradient, gradient | {"loss": "huber"}]
    yield Case("Regression", table(150_000, classes=0), (1, 3, 6), variants=regressors)
    yield Case("Controls", table(150_000), variants=list(CONTROLS))


def file_cases(paths: list[Path], regression: list[Path], seed: int) -> Iterator[Case]:
    for path in dict.fromkeys(paths + regression):
        if path.is_dir():
            yield Case("Public data", partial(workloads.from_images, path), (1, 3, 6), rounds=50)
        else:
            load = partial(workloads.from_file, path, "label", path in regression, seed)
            algorithms = REGRESSORS if path in regression else CLASSIFIERS
            variants = [{}, *({"algorithm": name} for name in algorithms)]
            yield Case("Public data", load, (1, 3, 6, 10), PUBLIC_ROUNDS, variants)
