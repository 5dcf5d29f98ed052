"""Checks that two installations of stumpwise fit the same models, bit for bit.

Use it after a change that should affect only speed or structure. Each installation is a folder
that holds the `stumpwise` package, such as the `python/` of a built checkout or the result of
`pip install --no-deps --target FOLDER`. Both fit the same seeded random cases, in a process each.
Only public attributes are compared, so the two may have different file formats.

The exit status is 1 if any case differs.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

TEST_ROWS = 200
CLASSIFIERS: list[dict[str, Any]] = [
    *({"algorithm": name} for name in ("SAMME", "SAMME", "SAMME.R", "real", "gentle", "logit")),
    *({"algorithm": "gradient", "loss": loss} for loss in ("log_loss", "exponential")),
]
REGRESSORS: list[dict[str, Any]] = [
    *({"algorithm": "R2", "loss": loss} for loss in ("linear", "square", "exponential")),
    *({"algorithm": "gradient", "loss": loss} for loss in ("squared_error", "huber")),
]
#: Each of these parameters is set in this share of the cases, to one of its values.
CONTROL_CHANCE = 0.15
CONTROLS: dict[str, list[Any]] = {
    "learning_rate": [0.1, 0.5, 1.5],
    "learning_rate_decay": [0.5, 0.95],
    "max_leaf_nodes": [3, 6, 20],
    "min_samples_split": [10, 0.1],
    "min_samples_leaf": [3, 20, 0.05],
    "min_weight_fraction_leaf": [0.01, 0.1],
    "min_impurity_decrease": [1e-4, 1e-2],
    "max_features": [1, 0.5, "sqrt", "log2"],
    "weight_bounds": [(0, 3), (0.5, 10)],
    "subsample": [0.3, 0.8],
    "weight_trimming": [0.05, 0.3],
    "class_weight": ["balanced", {0: 3.0}],
    "undersample": [True],
    "calibration": ["none", "sklearn"],
    "criterion": ["entropy", "error"],
}
#: The words with which the engine refuses a combination of parameters.
CONFLICT = "cannot be combined"
FITTED_ATTRIBUTES = (
    "stop_reason_",
    "estimator_weights_",
    "estimator_errors_",
    "feature_importances_",
    "feature_counts_",
)
METHODS = ("predict", "predict_proba", "decision_function", "staged_predict")
TREE_FIELDS = (
    *("children_left", "children_right", "feature", "threshold", "missing_go_to_left"),
    *("value", "impurity", "n_node_samples", "weighted_n_node_samples"),
)


@dataclass
class Case:
    """One random fit. The last `TEST_ROWS` of X and y are not trained on."""

    classes: int
    form: str
    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    params: dict[str, Any]
    #: "once", "eval_set", "warm_start", "custom_learner" or "search".
    route: str

    def __str__(self) -> str:
        task = f"{self.classes} classes" if self.classes else "regression"
        weighted = "" if self.weights is None else ", weighted"
        size = f"{len(self.y) - TEST_ROWS} x {self.X.shape[1]}"
        return f"{size} {self.form}, {task}{weighted}, {self.route}, {self.params}"


def pick(rng: np.random.Generator, choices: Sequence[Any]) -> Any:
    return choices[int(rng.integers(len(choices)))]


def random_table(rng: np.random.Generator, rows: int, form: str) -> tuple[Any, np.ndarray]:
    """Features in the given form, and a noisy score that depends on them."""
    X = rng.normal(size=(rows, pick(rng, [2, 5, 12, 40])))
    few_valued = rng.random(X.shape[1]) < 0.3
    X[:, few_valued] = X[:, few_valued].round()
    score = X @ rng.normal(size=X.shape[1]) + X[:, 0] * X[:, 1]
    score += pick(rng, [0, 0.5, 2]) * rng.normal(size=rows)
    if form == "sparse":
        return scipy.sparse.csr_array(np.where(abs(X) > 1, X, 0)), score
    if form != "complete":
        X[rng.random(X.shape) < pick(rng, [0.02, 0.3])] = np.nan
    if form != "frame":
        return X.astype(pick(rng, [np.float32, np.float64])), score
    frame = pd.DataFrame(X).add_prefix("x")
    for count in (pick(rng, [2, 4, 7]), pick(rng, [12, 60])):
        codes = rng.integers(count, size=rows)
        names = pd.Series(codes).map("c{}".format)
        frame[f"one of {count}"] = names.mask(rng.random(rows) < 0.05)
        score += 2 * rng.normal(size=count)[codes]
    days = rng.integers(1_000, size=rows)
    frame["date"] = np.datetime64("2020-01-01", "s") + days.astype("m8[D]")
    return frame, score + 2 * (days > 600)


def random_params(rng: np.random.Generator, classes: int, route: str) -> dict[str, Any]:
    params = dict(pick(rng, CLASSIFIERS if classes else REGRESSORS))
    params["n_estimators"] = pick(rng, [3, 8, 20])
    params["max_depth"] = pick(rng, [1, 1, 2, 3, 6])
    params["n_jobs"] = pick(rng, [1, 2])
    params["random_state"] = int(rng.integers(1_000))
    for name, values in CONTROLS.items():
        if rng.random() < CONTROL_CHANCE:
            params[name] = pick(rng, values)
    if route in ("once", "eval_set") and rng.random() < 0.3:
        params |= {"early_stopping": True, "n_iter_no_change": pick(rng, [2, 5])}
    return params


def random_case(rng: np.random.Generator) -> Case:
    route = pick(rng, ["once"] * 7 + ["eval_set", "warm_start"] * 2 + ["custom_learner", "search"])
    form = pick(rng, ["complete", "with gaps", "sparse", "frame", "frame"])
    if route == "custom_learner":
        form = "complete"
    rows = int(np.exp(rng.uniform(np.log(30), np.log(5_000)))) + TEST_ROWS
    X, y = random_table(rng, rows, form)
    if classes := pick(rng, [0, 0, 2, 2, 2, 3, 5, 12]):
        shares = rng.dirichlet(np.full(classes, 3.0))
        y = np.searchsorted(np.quantile(y, shares.cumsum()[:-1]), y)
    weights = pick(rng, [None, None, rng.exponential(size=rows), rng.integers(4, size=rows)])
    return Case(classes, form, X, y, weights, random_params(rng, classes, route), route)


def fit(case: Case) -> Any:
    from sklearn import tree

    import stumpwise

    kind = "Classifier" if case.classes else "Regressor"
    model = getattr(stumpwise, f"AdaBoost{kind}")()
    params = {name: value for name, value in case.params.items() if name in model.get_params()}
    train, test = slice(-TEST_ROWS), slice(-TEST_ROWS, None)
    data = case.X[train], case.y[train], None if case.weights is None else case.weights[train]
    if case.route == "search":
        threads = params.pop("n_jobs")
        grid = {name: [value] for name, value in params.items()} | {"max_depth": [1, 3]}
        return getattr(stumpwise, f"AdaBoost{kind}CV")(grid, cv=3, n_jobs=threads).fit(*data)
    if case.route == "custom_learner":
        params["estimator"] = getattr(tree, f"ExtraTree{kind}")(max_depth=params.pop("max_depth"))
    model.set_params(**params)
    if case.route == "warm_start":
        model.set_params(warm_start=True, n_estimators=2).fit(*data).set_params(**params)
    eval_set = (case.X[test], case.y[test]) if case.route == "eval_set" else None
    return model.fit(*data, eval_set=eval_set)


def digest(*arrays: Any) -> str:
    checksum = hashlib.sha256()
    for array in map(np.asarray, arrays):
        checksum.update(f"{array.dtype} {array.shape}".encode() + array.tobytes())
    return checksum.hexdigest()[:16]


def tree_digest(tree: Any, X: Any) -> str:
    if hasattr(tree, "tree_"):
        return digest(*(getattr(tree.tree_, field) for field in TREE_FIELDS))
    # A RuleTree shows its nodes only as rounded text, so it is known by what it does to all rows.
    values = tree.predict_proba(X) if hasattr(tree, "classes_") else tree.predict(X)
    return digest(values, tree.feature_importances_)


def describe(model: Any, X: Any) -> dict[str, str]:
    """A checksum of each thing that a user can read from the model."""
    parts = {
        name: digest(getattr(model, name)) for name in FITTED_ATTRIBUTES if hasattr(model, name)
    }
    parts["estimators_"] = digest([tree_digest(tree, X) for tree in model.estimators_])
    parts |= {f"history_[{name}]": digest(column) for name, column in model.history_.items()}
    for name in METHODS:
        if hasattr(model, name):
            parts[name] = digest(list(getattr(model, name)(X)))
    if hasattr(model, "cv_results_"):
        parts["cv_results_"] = digest(model.cv_results_["mean_test_score"])
    return parts


def run_case(seed: int, number: int) -> dict[str, str]:
    """Draws cases until one is allowed, so that every number counts as a fit."""
    rng = np.random.default_rng([seed, number])
    while True:
        case = random_case(rng)
        try:
            model = fit(case)
        except ValueError as error:
            if CONFLICT in str(error):
                continue
            print(f"case {number} was refused: {error}", file=sys.stderr)
            return {"case": str(case), "refused": "yes"}
        return {"case": str(case), **describe(model, case.X)}


def run_in_this_process(installation: Path, seed: int, fits: int) -> None:
    import stumpwise

    if not Path(stumpwise.__file__).resolve().is_relative_to(installation.resolve()):
        sys.exit(f"{installation} holds no stumpwise package")
    warnings.simplefilter("ignore")
    for number in range(fits):
        print(json.dumps(run_case(seed, number)))


def results_of(installation: Path, seed: int, fits: int) -> list[dict[str, str]]:
    options = ["--child", f"--seed={seed}", f"--fits={fits}"]
    command = [sys.executable, "-P", __file__, str(installation), str(installation), *options]
    environment = os.environ | {"PYTHONPATH": str(installation)}
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    return list(map(json.loads, lines))


def report(before: list[dict[str, str]], after: list[dict[str, str]]) -> int:
    """Prints the cases that differ, and returns their number."""
    differing, by_part = 0, Counter[str]()
    for number, (old, new) in enumerate(zip(before, after, strict=True)):
        if parts := [name for name in old | new if old.get(name) != new.get(name)]:
            print(f"case {number} differs in {', '.join(parts)}:\n  {old['case']}")
            differing += 1
            by_part.update(parts)
    refused = sum("refused" in result for result in before)
    print(f"{differing} of {len(before)} cases differ. The first installation refused {refused}.")
    for name, count in by_part.most_common():
        print(f"  {name}: {count}")
    return differing


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.same_models", description=__doc__)
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path)
    parser.add_argument("--fits", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        run_in_this_process(arguments.before, arguments.seed, arguments.fits)
        return
    before = results_of(arguments.before, arguments.seed, arguments.fits)
    after = results_of(arguments.after, arguments.seed, arguments.fits)
    sys.exit(1 if report(before, after) else 0)


if __name__ == "__main__":
    main()
