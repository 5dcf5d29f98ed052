"""Reproduces test errors from the literature on AdaBoost."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_hastie_10_2
from sklearn.model_selection import train_test_split

from stumpwise import AdaBoostClassifier

Row = tuple[str, str, str]

#: Training rows, leaves, and the errors in table 3 of Zhu, Rosset, Zou and Hastie (2006).
SAMME_CASES = {
    "letter": (16_000, 1_024, "2.6 / 2.4 / 2.3%"),
    "satellite": (4_435, 64, "8.6 / 8.2 / 8.5%"),
}
SAMME_ROUNDS = (200, 400, 600)


def hastie() -> Iterator[Row]:
    """Section 10.1 of The Elements of Statistical Learning, as the mean of five draws."""
    draws = [make_hastie_10_2(12_000, random_state=seed) for seed in range(5)]
    for algorithm, criterion in [
        ("real", "gini"),
        ("gentle", "gini"),
        ("SAMME", "gini"),
        ("SAMME", "error"),
    ]:
        model = AdaBoostClassifier(n_estimators=400, algorithm=algorithm, criterion=criterion)
        scores = [model.fit(X[:2_000], y[:2_000]).score(X[2_000:], y[2_000:]) for X, y in draws]
        case = f"Hastie 10.2, 400 stumps, `{algorithm}` by {criterion}"
        yield case, "" if algorithm == "SAMME" else "5.8%", f"{1 - np.mean(scores):.1%}"


def textbook_stumps() -> Row:
    X, y = make_classification(
        500, 4, n_informative=3, n_redundant=0, n_clusters_per_class=1, flip_y=0.05, random_state=7
    )
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=7)
    wrong = np.sum(AdaBoostClassifier(criterion="error").fit(X, y).predict(X_test) != y_test)
    ours = f"{wrong / len(y_test):.1%} ({wrong} of {len(y_test)})"
    return "`make_classification`, 500 x 4, 50 stumps by error", "", ours


def samme(path: Path, rows: int, leaves: int, published: str) -> Row:
    X = pd.read_csv(path)
    y = X.pop("label").to_numpy()
    model = AdaBoostClassifier(
        n_estimators=max(SAMME_ROUNDS), max_leaf_nodes=leaves, calibration="none"
    )
    stages = model.fit(X[:rows], y[:rows]).staged_predict(X[rows:])
    errors = [100 * np.mean(predicted != y[rows:]) for predicted in stages]
    ours = " / ".join(f"{errors[:rounds][-1]:.1f}" for rounds in SAMME_ROUNDS)
    case = f"{path.name.partition('.')[0]}, `SAMME`, {leaves:,} leaves, 200 / 400 / 600 rounds"
    return case, published, f"{ours}%"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.published", description=__doc__)
    about = (
        "holds the UCI tables letter.csv and satellite.csv, maybe gzipped, with a column `label`"
    )
    parser.add_argument("folder", nargs="?", type=Path, help=about)
    folder = parser.parse_args().folder
    paths = {name: next(folder.glob(f"{name}.csv*"), None) for name in SAMME_CASES if folder}
    if absent := [name for name, path in paths.items() if path is None]:
        parser.error(f"{folder} has no {absent[0]}.csv or {absent[0]}.csv.gz")
    print("| Case | Published | stumpwise |\n|---|---|---|")
    real = (samme(path, *SAMME_CASES[name]) for name, path in paths.items() if path)
    for rows in (hastie(), [textbook_stumps()], real):
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
