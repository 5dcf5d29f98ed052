"""Compares the classes for gradient boosting with other libraries, in speed and in their losses.

`speed` times whole fits at scikit-learn's defaults, and every library gets the same loss, rounds,
rate and depth. The other commands fit files at those settings. `coverage` judges the 90% quantile
by the share of held-out rows that it covers, and `deviance` the losses for counts and amounts.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import KFold, train_test_split

import stumpwise
from benchmarks.contenders import BOOSTERS, inputs_for
from benchmarks.workloads import read_file, synthetic

ROUNDS, RATE, DEPTH = 100, 0.1, 3
FOLDS = 5
POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}
#: What LightGBM, XGBoost and CatBoost call each loss of a regressor.
OBJECTIVES = {
    "squared_error": ("l2", "reg:squarederror", "RMSE"),
    "absolute_error": ("l1", "reg:absoluteerror", "MAE"),
    "quantile": ("quantile", "reg:quantileerror", "Quantile:alpha=0.9"),
    "poisson": ("poisson", "count:poisson", "Poisson"),
    "tweedie": ("tweedie", "reg:tweedie", "Tweedie:variance_power=1.5"),
    "gamma": ("gamma", "reg:gamma", None),
}


def estimator_of(name: str, loss: str, threads: int | None = None, **params: Any) -> Any:
    kind = "Classifier" if loss == "log_loss" else "Regressor"
    params = {"n_estimators": ROUNDS, "learning_rate": RATE, "max_depth": DEPTH} | params
    if name == "stumpwise":
        return getattr(stumpwise, f"GradientBoosting{kind}")(loss=loss, n_jobs=threads, **params)
    if name == "sklearn":
        return getattr(ensemble, f"GradientBoosting{kind}")(loss=loss, **params)
    if loss in OBJECTIVES:
        params["objective"] = OBJECTIVES[loss][BOOSTERS.index(name)]
    if name == "lightgbm":
        import lightgbm

        estimator_class = getattr(lightgbm, f"LGBM{kind}")
        return estimator_class(**params, num_leaves=2**DEPTH, n_jobs=threads, verbose=-1)
    if name == "xgboost":
        import xgboost

        params |= {"quantile_alpha": 0.9} if loss == "quantile" else {}
        return getattr(xgboost, f"XGB{kind}")(**params, n_jobs=threads)
    import catboost

    quiet = {"verbose": False, "allow_writing_files": False}
    return getattr(catboost, f"CatBoost{kind}")(**params, **quiet, thread_count=threads)


def best_seconds(fit: Callable[[], object], clock: Callable[[], float]) -> float:
    """The shortest of up to five runs, of which none starts after three seconds."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 3:
        start = clock()
        fit()
        times.append(clock() - start)
    return min(times)


def speed(options: argparse.Namespace) -> None:
    # With one thread, processor time is not disturbed by whatever else the machine runs.
    clock = time.process_time if options.threads == 1 else time.perf_counter
    print("| Rows | Loss | stumpwise | scikit-learn | Ratio | Fastest booster | Ratio |")
    print("|---|---|---|---|---|---|---|")
    # No classes means regression.
    fits = [(classes, "log_loss") for classes in options.classes]
    fits += [(0, loss) for loss in options.losses]
    for rows in options.rows:
        for classes, loss in fits:
            table = synthetic(rows, options.columns, classes, "plain", seed=0)
            y = np.abs(table.y) if loss == "poisson" else table.y

            def seconds(model: Any, X: Any = table.X, y: np.ndarray = y) -> float:
                return best_seconds(partial(model.fit, X, y), clock)

            ours = seconds(estimator_of("stumpwise", loss, options.threads))
            cells = [f"{rows:,}", loss + (f", {classes} classes" if classes else ""), f"{ours:.3f}"]
            if loss in POWERS:
                cells += ["", ""]
            else:
                rounds = options.sklearn_rounds
                theirs = seconds(estimator_of("sklearn", loss, n_estimators=rounds))
                cells += [
                    f"{theirs * ROUNDS / rounds:.1f}",
                    f"{theirs * ROUNDS / rounds / ours:.0f}x",
                ]
            best, name = min(
                (seconds(estimator_of(name, loss, options.threads)), name) for name in BOOSTERS
            )
            print(
                "", *cells, f"{best:.3f} ({name})", f"{best / ours:.1f}x", "", sep=" | ", flush=True
            )


def folds_of(seed: int, X: Any, name: str) -> Iterator[tuple[np.ndarray, np.ndarray, Any, Any]]:
    """Each fold's training and test rows, by position and in the form that a library takes."""
    for training, test in KFold(FOLDS, shuffle=True, random_state=seed).split(X):
        yield training, test, *inputs_for(name, X.iloc[training], X.iloc[test])


def out_of_fold(name: str, model: Any, X: Any, y: np.ndarray, seed: int) -> np.ndarray:
    predicted = np.empty(len(y))
    for training, test, rows, test_rows in folds_of(seed, X, name):
        predicted[test] = model.fit(rows, y[training]).predict(test_rows)
    return predicted


def shifted_out_of_fold(model: Any, X: Any, y: np.ndarray, seed: int) -> np.ndarray:
    """As the manual does it, with a quantile that is shifted to cover rows that it has not seen."""
    predicted = np.empty(len(y))
    for training, test, rows, test_rows in folds_of(seed, X, "stumpwise"):
        rows, spare_rows, targets, spare = train_test_split(rows, y[training], random_state=seed)
        residuals = spare - model.fit(rows, targets).predict(spare_rows)
        predicted[test] = model.predict(test_rows) + np.quantile(residuals, model.alpha)
    return predicted


def summary(figures: list[float], form: str) -> str:
    return f"{np.mean(figures):{form}} ({min(figures):{form}} to {max(figures):{form}})"


def coverage(options: argparse.Namespace) -> None:
    ours = partial(estimator_of, "stumpwise", "quantile", options.threads)
    leaf = options.min_samples_leaf
    lightgbm = estimator_of("lightgbm", "quantile", options.threads, min_child_samples=leaf)
    fits: dict[str, Callable[..., np.ndarray]] = {
        "the defaults": partial(out_of_fold, "stumpwise", ours()),
        "larger leaves": partial(out_of_fold, "stumpwise", ours(min_samples_leaf=leaf)),
        "larger leaves, subsampled": partial(
            out_of_fold, "stumpwise", ours(min_samples_leaf=leaf, subsample=0.5)
        ),
        "larger leaves, shifted": partial(shifted_out_of_fold, ours(min_samples_leaf=leaf)),
        "lightgbm, larger leaves": partial(out_of_fold, "lightgbm", lightgbm),
    }
    if options.sklearn:
        theirs = estimator_of("sklearn", "quantile", min_samples_leaf=leaf, random_state=0)
        fits = {"sklearn, larger leaves": partial(out_of_fold, "sklearn", theirs)}
    for path, scale in product(options.files, options.scales):
        X, y = read_file(path, options.target)
        y = scale * y.astype(float)
        for name, fit in fits.items():
            covered = [float(np.mean(y <= fit(X, y, seed))) for seed in options.seeds]
            print(f"{path.name} times {scale:g}, {name}: {summary(covered, '.2%')}", flush=True)


def deviance(options: argparse.Namespace) -> None:
    for path, (loss, power) in product(options.files, POWERS.items()):
        X, y = read_file(path, options.target)
        kept = y > 0 if loss == "gamma" else y >= 0
        X, y = X[kept], y[kept].astype(float)
        leaf, rounds, threads = options.min_samples_leaf, options.rounds, options.threads
        gbm = estimator_of("stumpwise", loss, threads, n_estimators=rounds, min_samples_leaf=leaf)
        shared = {"learning_rate": RATE, "max_depth": DEPTH, "min_samples_leaf": leaf}
        newton: dict[str, Any] = shared | {"n_estimators": rounds, "n_jobs": threads}
        models = {
            "gbm": gbm,
            "gradient": stumpwise.AdaBoostRegressor(algorithm="gradient", loss=loss, **newton),
            "lightgbm": estimator_of(
                "lightgbm", loss, threads, n_estimators=rounds, min_child_samples=leaf
            ),
        }
        if loss != "tweedie":
            models["hist"] = ensemble.HistGradientBoostingRegressor(
                loss, max_iter=rounds, early_stopping=False, **shared
            )
        for name, model in models.items():
            inputs = "lightgbm" if name in ("lightgbm", "hist") else "stumpwise"
            predictions = (out_of_fold(inputs, model, X, y, seed) for seed in options.seeds)
            figures = [mean_tweedie_deviance(y, each, power=power) for each in predictions]
            print(f"{path.name}, {loss}, {name}: {summary(figures, '.5g')}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    timing = commands.add_parser("speed")
    timing.add_argument("--rows", type=int, nargs="+", default=[8_000, 1_000_000])
    timing.add_argument("--columns", type=int, default=28)
    timing.add_argument("--classes", type=int, nargs="*", default=[2, 5])
    timing.add_argument("--losses", nargs="*", default=["squared_error", "quantile", "poisson"])
    timing.add_argument("--threads", type=int, default=2)
    timing.add_argument("--sklearn-rounds", type=int, default=2, help="its time is scaled up")
    timing.set_defaults(run=speed)
    judging = argparse.ArgumentParser(add_help=False)
    judging.add_argument("files", type=Path, nargs="+")
    judging.add_argument("--target", default="label")
    judging.add_argument("--seeds", type=int, nargs="+", default=range(5), help="of the folds")
    judging.add_argument("--threads", type=int, default=2)
    covering = commands.add_parser("coverage", parents=[judging])
    covering.add_argument("--min-samples-leaf", type=int, default=50)
    covering.add_argument("--scales", type=float, nargs="+", default=[1], help="of the target")
    covering.add_argument("--sklearn", action="store_true", help="fit scikit-learn's class instead")
    covering.set_defaults(run=coverage)
    deviances = commands.add_parser("deviance", parents=[judging])
    deviances.add_argument("--min-samples-leaf", type=int, default=20)
    deviances.add_argument("--rounds", type=int, default=ROUNDS)
    deviances.set_defaults(run=deviance)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
