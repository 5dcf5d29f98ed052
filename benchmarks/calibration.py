"""Test log loss of the default probabilities, beside the lowest that any temperature would give.

Each cell averages five random splits, and is marked * if its loss is above 1.15 times the lowest,
plus 0.01. A *short* fit ends on a perfect tree within ten rounds, so its scores take too few values
to calibrate. For those, the mean probability of the predicted class is shown beside the accuracy.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from benchmarks import workloads
from benchmarks.workloads import Workload
from stumpwise import AdaBoostClassifier

SPLITS = 5
FEW_ROUNDS = 10


@dataclass
class Result:
    loss: float
    best_loss: float
    confidence: float
    accuracy: float
    is_short: bool


def best_log_loss(votes: np.ndarray, classes: np.ndarray) -> float:
    """The least log loss of softmax(b * votes) over b."""
    if votes.ndim == 1:
        votes = np.column_stack([np.zeros_like(votes), votes])

    def loss(log_inverse_temperature: float) -> float:
        logs = log_softmax(np.exp(log_inverse_temperature) * votes, axis=1)
        return -logs[np.arange(len(classes)), classes].mean()

    return minimize_scalar(loss, bounds=(-10, 12), options={"xatol": 1e-3}).fun


def measure(split: Workload, **params: Any) -> Result:
    model = AdaBoostClassifier(**params).fit(split.X, split.y)
    known = np.isin(split.y_test, model.classes_)
    X, classes = split.X_test[known], np.searchsorted(model.classes_, split.y_test[known])
    probabilities = model.predict_proba(X)
    return Result(
        -np.log(np.maximum(probabilities[np.arange(len(classes)), classes], 1e-300)).mean(),
        best_log_loss(model.decision_function(X), classes),
        probabilities.max(axis=1).mean(),
        np.mean(probabilities.argmax(axis=1) == classes),
        model.stop_reason_ == "perfect_fit" and len(model) <= FEW_ROUNDS,
    )


def cell_of(results: list[Result]) -> str:
    parts = []
    if long := [(result.loss, result.best_loss) for result in results if not result.is_short]:
        ours, best = np.mean(long, axis=0)
        mark = "*" if ours > 1.15 * best + 0.01 else ""
        parts.append(f"{ours:.3f} / {best:.3f}{mark}")
    if short := [(result.confidence, result.accuracy) for result in results if result.is_short]:
        confidence, accuracy = np.mean(short, axis=0)
        parts.append(f"({len(short)} short: {confidence:.0%} sure, {accuracy:.0%} right)")
    return " ".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.calibration", description=__doc__)
    add = parser.add_argument
    add("data", nargs="+", type=Path, help="files with classes in a column `label`")
    add("--depth", nargs="+", type=int, default=[1, 3, 6])
    add("--rounds", type=int, default=50)
    add("--algorithm", default="SAMME")
    add("--seed", type=int, default=0, help="that of the first split")
    arguments = parser.parse_args()
    params = {"n_estimators": arguments.rounds, "algorithm": arguments.algorithm}
    print("| Table |", *(f"Depth {depth} |" for depth in arguments.depth))
    print("|---" * len(arguments.depth) + "|---|")
    for path in arguments.data:
        seeds = range(arguments.seed, arguments.seed + SPLITS)
        splits = [workloads.from_file(path, "label", False, seed) for seed in seeds]
        cells = (
            cell_of([measure(split, max_depth=depth, **params) for split in splits])
            for depth in arguments.depth
        )
        print(f"| {splits[0].name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
