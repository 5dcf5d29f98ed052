"""Follows the settings that each finding advises, and compares the held-out loss.

Every table is used clean and with 5% of its labels flipped (in regression, replaced by the target
of another row). A fifth of it is set aside as validation rows, and the rest is split in four
folds. Each starting model is fitted to three folds and diagnosed, with and without the validation
rows. A case is a table, its noise, a starting model, a finding and the settings that it advised.

The starting and the advised settings are then scored on the fourth fold, which no diagnosis saw
as held-out rows: by log loss, or in regression by RMSE. On small tables the other folds take
their turn too, and the losses are pooled.
"""

import argparse
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from benchmarks import workloads
from stumpwise import AdaBoostClassifier, AdaBoostRegressor

Settings = dict[str, Any]

NOISE = 0.05
FOLDS = 4
#: Folds take their turn until this many rows were scored.
ENOUGH_TEST_ROWS = 1_500
#: A numeric target with more distinct values than this is a quantity.
MAX_CLASSES = 10
#: Advice must lower the loss in this share of the cases, and never raise it by more than HARM.
HELPFUL_SHARE = 0.8
HARM = 0.05

#: What people try first: the defaults, more or larger trees, and the other kinds of boosting.
STARTS: dict[str, Settings] = {
    "defaults": {},
    "300 rounds": {"n_estimators": 300},
    "depth 5": {"n_estimators": 100, "max_depth": 5},
    "early stopping": {"n_estimators": 300, "max_depth": 2, "early_stopping": True},
    "gradient": {"algorithm": "gradient", "n_estimators": 100, "max_depth": 3},
    "slow gradient": {"algorithm": "gradient", "learning_rate": 0.1, "max_depth": 3},
    "SAMME.R": {"algorithm": "SAMME.R", "max_depth": 3},
}


@dataclass
class Case:
    table: str
    noise: float
    start: str
    kind: str
    settings: Settings
    #: The loss after following the advice over the loss before. None if it has no settings.
    ratio: float | None


@dataclass
class Experiment:
    """One table at one level of noise, which remembers the losses of the settings tried."""

    X: Any
    y: np.ndarray
    regression: bool
    validation: np.ndarray
    folds: list[np.ndarray]
    n_jobs: int | None
    losses: dict[str, float] = field(default_factory=dict)

    def rows(self, positions: np.ndarray) -> tuple[Any, np.ndarray]:
        return _safe_indexing(self.X, positions), self.y[positions]

    def training_rows(self, fold: int) -> tuple[Any, np.ndarray]:
        return self.rows(np.concatenate(self.folds[:fold] + self.folds[fold + 1 :]))

    def fit(self, settings: Settings, fold: int) -> Any:
        kind = AdaBoostRegressor if self.regression else AdaBoostClassifier
        return kind(n_jobs=self.n_jobs, **settings).fit(*self.training_rows(fold))

    def loss(self, settings: Settings) -> float:
        key = json.dumps(settings, sort_keys=True)
        if key not in self.losses:
            turns = min(FOLDS, math.ceil(ENOUGH_TEST_ROWS / len(self.folds[0])))
            by_row = [self.row_losses(self.fit(settings, fold), fold) for fold in range(turns)]
            mean = float(np.concatenate(by_row).mean())
            self.losses[key] = math.sqrt(mean) if self.regression else mean
        return self.losses[key]

    def row_losses(self, model: Any, fold: int) -> np.ndarray:
        X, y = self.rows(self.folds[fold])
        if self.regression:
            return (model.predict(X) - y) ** 2
        # A class that training lacked would add the same infinite loss to every model.
        known = np.flatnonzero(np.isin(y, model.classes_))
        likelihoods = model.predict_proba(X)[known, np.searchsorted(model.classes_, y[known])]
        return -np.log(np.maximum(likelihoods, np.finfo(float).eps))

    def advice(self, start: Settings) -> list[tuple[str, Settings]]:
        """Each distinct pair of a finding's kind and its settings."""
        model, advised = self.fit(start, 0), []
        for eval_set in (None, self.rows(self.validation)):
            for finding in model.diagnose(*self.training_rows(0), eval_set=eval_set):
                if (finding.kind, finding.settings) not in advised:
                    advised.append((finding.kind, finding.settings))
        return advised


def experiment_on(path: Path, noise: float, seed: int, n_jobs: int | None) -> Experiment:
    X, y = workloads.read_file(path, "label")
    regression = y.dtype.kind in "fi" and len(np.unique(y)) > MAX_CLASSES
    rng = np.random.default_rng(seed)
    order, flipped = rng.permutation(len(y)), rng.permutation(len(y))[: round(noise * len(y))]
    if regression:
        y = y.astype(float)
        y[flipped] = rng.choice(y, len(flipped))
    else:
        labels, y = np.unique(y, return_inverse=True)
        y[flipped] = (y[flipped] + rng.integers(1, len(labels), len(flipped))) % len(labels)
    validation, *folds = np.array_split(order, FOLDS + 1)
    return Experiment(X, y, regression, validation, folds, n_jobs)


def cases_of(path: Path, seed: int, n_jobs: int | None) -> Iterator[Case]:
    for noise in (0.0, NOISE):
        experiment = experiment_on(path, noise, seed, n_jobs)
        for name, start in STARTS.items():
            if experiment.regression and name == "SAMME.R":
                continue
            for kind, settings in experiment.advice(start):
                loss = experiment.loss
                ratio = loss(start | settings) / loss(start) if settings else None
                yield Case(path.name.partition(".")[0], noise, name, kind, settings, ratio)


def summary_row(title: str, cases: pd.DataFrame) -> str:
    changes = cases.ratio.dropna() - 1
    cells = [title, str(len(cases)), str(len(changes))]
    if len(changes):
        cells += [
            f"{(changes < 0).mean():.0%}",
            f"{changes.median():+.1%}",
            f"{changes.max():+.1%}",
        ]
    return f"| {' | '.join(cells + [''] * (6 - len(cells)))} |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.advice", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="holds CSV, Parquet or LibSVM tables with a column `label`")
    add("--seed", type=int, default=0, help="that of the splits and the flipped labels")
    add("--n-jobs", type=int)
    add("--cases", type=Path, help="also write every case to this CSV file")
    arguments = parser.parse_args()
    formats = {".csv", ".parquet", ".libsvm", ".svm"}
    paths = [path for path in sorted(arguments.folder.iterdir()) if formats & set(path.suffixes)]
    found = [case for path in paths for case in cases_of(path, arguments.seed, arguments.n_jobs)]
    if not found:
        parser.error(f"no finding fired on the {len(paths)} tables in {arguments.folder}")
    cases = pd.DataFrame(found).astype({"ratio": float})
    if arguments.cases:
        cases.to_csv(arguments.cases, index=False)

    print("| Finding | Cases | With settings | Loss fell in | Median change | Worst change |")
    print("|---" * 6 + "|")
    for kind, of_kind in cases.groupby("kind"):
        print(summary_row(f"`{kind}`", of_kind))
    print(summary_row("All", cases))
    harmful = cases[cases.ratio > 1 + HARM]
    for case in harmful.itertuples():
        print(
            f"Harm: {case.table}, noise {case.noise}, {case.start}, {case.kind}: {case.ratio:.3f}x"
        )
    if len(harmful) or (cases.ratio.dropna() < 1).mean() < HELPFUL_SHARE:
        raise SystemExit("The advice misses its target.")


if __name__ == "__main__":
    main()
