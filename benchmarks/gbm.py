"""Compares the classes for gradient boosting with other libraries, in speed and in their losses.

`speed` times whole fits at scikit-learn's defaults, and every library gets the same loss, rounds,
rate and depth. `losses` fits files at those settings, and judges a quantile by the share of
held-out rows that it covers, and the other losses by their deviance there.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import KFold

import stumpwise
from benchmarks.contenders import BOOSTERS, inputs_for
from benchmarks.workloads import read_file, synthetic

ROUNDS, RATE, DEPTH = 100, 0.1, 3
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


def out_of_fold(name: str, model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    predicted = np.empty(len(y))
    for training, test in KFold(5, shuffle=True, random_state=0).split(y):
        rows, test_rows = X.iloc[training], X.iloc[test]
        rows, test_rows = inputs_for(name, rows, test_rows)
        predicted[test] = model.fit(rows, y[training]).predict(test_rows)
    return predicted


def losses(options: argparse.Namespace) -> None:
    for path in options.files:
        X, y = read_file(path, options.target)
        y = y.astype(float)
        for scale in (1e-9, 1.0, 1e9):
            predicted = out_of_fold(
                "stumpwise", estimator_of("stumpwise", "quantile"), X, y * scale
            )
            covered = np.mean(y * scale <= predicted)
            print(f"{path.name}, times {scale:g}: the 90% quantile covers {covered:.3%}")
        model = estimator_of("stumpwise", "quantile", min_samples_leaf=options.min_samples_leaf)
        covered = np.mean(y <= out_of_fold("stumpwise", model, X, y))
        print(f"{path.name}, with larger leaves: it covers {covered:.3%}")
        for loss, power in POWERS.items():
            kept = y > 0 if loss == "gamma" else y >= 0
            leaf = options.min_samples_leaf
            shared: dict[str, Any] = {
                "loss": loss,
                "n_estimators": ROUNDS,
                "min_samples_leaf": leaf,
            }
            newton: dict[str, Any] = {
                "algorithm": "gradient",
                "learning_rate": RATE,
                "max_depth": DEPTH,
            }
            models = [
                ("lightgbm", estimator_of("lightgbm", loss, min_child_samples=leaf)),
                ("gbm", stumpwise.GradientBoostingRegressor(**shared)),
                ("gradient", stumpwise.AdaBoostRegressor(**shared, **newton)),
            ]
            if loss != "tweedie":
                settings = {"max_depth": DEPTH, "min_samples_leaf": leaf, "early_stopping": False}
                models += [("hist", ensemble.HistGradientBoostingRegressor(loss, **settings))]
            deviances = []
            for name, model in models:
                inputs = "lightgbm" if name in ("lightgbm", "hist") else "stumpwise"
                predicted = out_of_fold(inputs, model, X[kept], y[kept])
                deviances += [
                    f"{name} {mean_tweedie_deviance(y[kept], predicted, power=power):.5g}"
                ]
            print(f"{path.name}, {loss} deviance:", ", ".join(deviances), flush=True)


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
    judging = commands.add_parser("losses")
    judging.add_argument("files", type=Path, nargs="+")
    judging.add_argument("--target", default="label")
    judging.add_argument("--min-samples-leaf", type=int, default=20)
    judging.set_defaults(run=losses)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
