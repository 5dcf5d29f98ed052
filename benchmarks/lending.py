"""Monotonic constraints beside LightGBM's, and scorecards beside optbinning's and InterpretML's.

A random quarter of each table is held out, and scores are means over the splits. Every fit runs on
one thread, and times are the processor's.
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import roc_auc_score, root_mean_squared_error

import stumpwise
from benchmarks import workloads
from benchmarks.contenders import inputs_for
from benchmarks.workloads import Workload

#: For each table, the way in which the second class or the price should move with some columns.
DIRECTIONS = {
    "adult": {"education-num": 1, "capital-gain": 1, "capital-loss": 1, "hours-per-week": 1},
    "credit-g": {"duration": -1, "credit_amount": -1, "installment_commitment": -1, "age": 1},
    "california-housing": {
        "median_income": 1,
        "housing_median_age": 1,
        "total_rooms": 1,
        "population": -1,
    },
}
#: LightGBM takes these too. It estimates a leaf's rows from its Hessian, so its limit is not ours.
TREES: dict[str, dict[str, Any]] = {
    "400 stumps": {"n_estimators": 400, "max_depth": 1},
    "100 of depth 3": {"n_estimators": 100, "max_depth": 3},
    "100 of 31 leaves": {"n_estimators": 100, "max_leaf_nodes": 31},
    "The same, leaves of any size": {
        "n_estimators": 100,
        "max_leaf_nodes": 31,
        "min_samples_leaf": 1,
    },
}
SHARED = {"learning_rate": 0.1, "min_samples_leaf": 20, "n_jobs": 1}
LIGHTGBM_NAMES = {"max_leaf_nodes": "num_leaves", "min_samples_leaf": "min_child_samples"}
#: A table is split until this many rows were tested.
ENOUGH_TEST_ROWS = 24_000


def splits_of(folder: Path, name: str) -> list[Workload]:
    split = partial(
        workloads.from_file, folder / f"{name}.csv.gz", "label", name == "california-housing"
    )
    first = split(0)
    count = math.ceil(ENOUGH_TEST_ROWS / len(first.y_test))
    return [first, *map(split, range(1, count))]


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return call(), time.process_time() - start


def score_of(model: Any, workload: Workload, library: str) -> float:
    """The AUC, or in regression the RMSE, of a model that is fitted here."""
    X, X_test = inputs_for(library, workload.X, workload.X_test)
    model.fit(X, workload.y)
    if workload.regression:
        return root_mean_squared_error(workload.y_test, model.predict(X_test))
    return roc_auc_score(workload.y_test, model.predict_proba(X_test)[:, 1])


def adaboost(workload: Workload, **params: Any) -> Any:
    if workload.regression:
        return stumpwise.AdaBoostRegressor(**params)
    return stumpwise.AdaBoostClassifier(**params)


def compare_scores(splits: list[Workload]) -> None:
    import lightgbm

    first, directions = splits[0], DIRECTIONS[splits[0].name]
    listed = [directions.get(name, 0) for name in first.X.columns]
    peer = lightgbm.LGBMRegressor if first.regression else lightgbm.LGBMClassifier
    for trees, params in TREES.items():
        ours = adaboost(first, algorithm="gradient", **SHARED | params)
        theirs: dict[str, Any] = {
            LIGHTGBM_NAMES.get(name, name): own for name, own in (SHARED | params).items()
        }
        theirs["verbose"] = -1
        models = [
            (ours, "stumpwise"),
            (clone(ours).set_params(monotonic_cst=directions), "stumpwise"),
            (peer(**theirs), "lightgbm"),
            (peer(**theirs, monotone_constraints=listed), "lightgbm"),
        ]
        means = [np.mean([score_of(model, own, name) for own in splits]) for model, name in models]
        cells = (f"{mean:,.0f}" if first.regression else f"{mean:.4f}" for mean in means)
        print(f"| {first.name} | {trees} | {' | '.join(cells)} |", flush=True)


def compare_times(workload: Workload, repeats: int) -> None:
    models = {
        trees: adaboost(workload, algorithm="gradient", **SHARED | params)
        for trees, params in TREES.items()
    }
    if workload.regression:
        models["R2"] = stumpwise.AdaBoostRegressor(learning_rate=0.1, n_jobs=1)
        models["gbm"] = stumpwise.GradientBoostingRegressor(n_jobs=1)
    else:
        models["400 SAMME stumps"] = stumpwise.AdaBoostClassifier(n_estimators=400, n_jobs=1)
        models["real, depth 3"] = adaboost(workload, algorithm="real", max_depth=3, n_jobs=1)
        models["gbm"] = stumpwise.GradientBoostingClassifier(n_jobs=1)
    for name, free in models.items():
        variants = [
            free,
            clone(free).set_params(monotonic_cst=DIRECTIONS[workload.name]),
            clone(free).set_params(interaction_cst="pairwise"),
        ]
        # The variants take turns, so that a busy spell slows them alike.
        turns = [
            [timed(partial(model.fit, workload.X, workload.y))[1] for model in variants]
            for _ in range(repeats)
        ]
        if any(len(model) != free.n_estimators for model in variants):
            raise RuntimeError(f"a fit of {name} ended early, so its time cannot be compared")
        usual, *others = np.min(turns, axis=0)
        ratios = " | ".join(f"{own / usual - 1:+.0%}" for own in others)
        print(f"| {workload.name} | {name} | {usual:.3f} s | {ratios} |", flush=True)


def our_cards(workload: Workload) -> dict[str, tuple[int, float, float]]:
    """By name, a card's lines, its AUC and the seconds that it took from the rows."""
    X, X_test, y_test = workload.X, workload.X_test, workload.y_test
    found = {}
    for name, directions in (("stumps", None), ("monotonic stumps", DIRECTIONS[workload.name])):
        model = stumpwise.AdaBoostClassifier(
            algorithm="real",
            n_estimators=4_000,
            learning_rate=0.5,
            monotonic_cst=directions,
            n_jobs=1,
        )
        _, seconds = timed(partial(model.fit, X, workload.y))
        found[f"4,000 {name}"] = (
            0,
            roc_auc_score(y_test, model.decision_function(X_test)),
            seconds,
        )
        for size, limits in (("whole", {}), ("small", {"X": X, "max_lines": 60})):
            card, more = timed(partial(model.scorecard, **limits))
            auc = roc_auc_score(y_test, -card.score(X_test))
            found[f"{size} card of {name}"] = (len(card["bin"]), auc, seconds + more)
    return found


def peer_cards(workload: Workload) -> dict[str, tuple[int, float, float]]:
    """Both have their defaults, but the EBM gets no pairs of features, since a card has none."""
    from interpret.glassbox import ExplainableBoostingClassifier
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    text = dict.fromkeys(workload.X.select_dtypes(exclude="number"), object)
    X, X_test, y = workload.X.astype(text), workload.X_test.astype(text), workload.y

    def auc(model: Any) -> float:
        return roc_auc_score(workload.y_test, model.predict_proba(X_test)[:, 1])

    binning = BinningProcess(list(X.columns), categorical_variables=list(text))
    card, card_seconds = timed(partial(Scorecard(binning, LogisticRegression()).fit, X, y))
    ebm = ExplainableBoostingClassifier(interactions=0, n_jobs=1)
    _, ebm_seconds = timed(partial(ebm.fit, X, y))
    return {
        # Only the lines that hold rows are counted.
        "optbinning": ((card.table("detailed")["Count"] > 0).sum(), auc(card), card_seconds),
        "EBM": (sum(map(np.count_nonzero, ebm.bin_weights_)), auc(ebm), ebm_seconds),
    }


def main() -> None:
    parts = ("scores", "times", "cards", "peers")
    parser = argparse.ArgumentParser("python -m benchmarks.lending", description=__doc__)
    parser.add_argument("folder", type=Path, help=f"has NAME.csv.gz for {', '.join(DIRECTIONS)}")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--repeats", type=int, default=5, help="for the times (default: 5)")
    arguments = parser.parse_args()
    tables = {name: splits_of(arguments.folder, name) for name in DIRECTIONS}
    if "scores" in arguments.parts:
        print("| Table | Trees | Free | Monotonic | LightGBM, free | LightGBM, monotonic |")
        for splits in tables.values():
            compare_scores(splits)
    if "times" in arguments.parts:
        print("| Table | Trees | Free | Monotonic | Pairwise |")
        for splits in tables.values():
            compare_times(splits[0], arguments.repeats)
    for part, cards_of in (("cards", our_cards), ("peers", peer_cards)):
        if part in arguments.parts:
            print("| On adult | Lines | AUC | Time |")
            by_split = list(map(cards_of, tables["adult"]))
            for name in by_split[0]:
                lines, auc, seconds = np.mean([own[name] for own in by_split], axis=0)
                print(f"| {name} | {round(lines) or ''} | {auc:.4f} | {seconds:.2f} s |")


if __name__ == "__main__":
    main()
