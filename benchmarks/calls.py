"""Times the calls on a fitted model, each beside what it is measured against."""

import argparse
import copy
import pickle
import tempfile
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

import stumpwise
from benchmarks import workloads
from benchmarks.contenders import BOOSTERS, Settings, estimator_of, inputs_for
from benchmarks.measure import best_seconds
from benchmarks.predictors import PREDICTORS, predictor_of
from benchmarks.workloads import Workload

#: Each model is fitted to at most this many of the table's rows, which keeps the peers' fits short.
FITTED_ROWS = 20_000
#: The repeats of a call on one row.
ROW_REPEATS = 200


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.calls", description=__doc__)
    add = parser.add_argument
    add("what", choices=JOBS)
    add(
        "--rows", type=int, default=1_000_000, help="for the call: the table's, repeated if need be"
    )
    add("--table-rows", type=int, default=200_000)
    add("--columns", type=int, default=28)
    add("--classes", nargs="+", type=int, default=[2], help="0 is regression")
    add("--shape", nargs="+", choices=workloads.SHAPES, default=["plain"])
    add("--depth", nargs="+", type=int, default=[1, 3])
    add("--rounds", nargs="+", type=int, default=[200])
    add("--threads", type=int, default=2)
    add("--algorithm")
    add("--float64", action="store_true", help="give dense tables as float64, not float32")
    add("--peers", nargs="+", choices=BOOSTERS + PREDICTORS, default=BOOSTERS)
    add("--repeats", type=int, default=3)
    add("--cpu-time", action="store_true", help="time all threads' work, for a busy machine")
    add("--seed", type=int, default=0)
    add("--keep", type=Path, help="a folder of your own, to pickle the models in for next time")
    return parser.parse_args()


@dataclass
class Case:
    """A table and the settings of every model that is fitted to it."""

    workload: Workload
    settings: Settings
    arguments: argparse.Namespace

    def fitted(self, name: str) -> tuple[Any, Any]:
        """A contender's model, and the rows for the call in the form that it takes."""
        workload, folder = self.workload, self.arguments.keep
        X, _ = inputs_for(name, workload.X, workload.X_test)
        key = f"{workload.name} {self.settings.depth} {self.settings.rounds} {self.arguments.seed}"
        key += f" {self.settings}" if name == "stumpwise" else ""
        path = folder / f"{key} {name}.pickle" if folder else None
        if path and path.exists():
            return pickle.loads(path.read_bytes()), self.rows_of(X)
        if name in PREDICTORS:
            model: Any = predictor_of(name, self.settings, workload, folder)
        else:
            model = estimator_of(name, self.settings, workload)
        model.fit(X[:FITTED_ROWS], workload.y[:FITTED_ROWS])
        if path:
            path.write_bytes(pickle.dumps(model))
        return model, self.rows_of(X)

    def rows_of(self, cells: Any) -> Any:
        return _safe_indexing(cells, np.arange(self.arguments.rows) % cells.shape[0])

    def contenders(self) -> dict[str, tuple[Any, Any]]:
        return {name: self.fitted(name) for name in ("stumpwise", *self.arguments.peers)}

    def score(self, name: str, model: Any) -> str:
        _, X_test = inputs_for(name, self.workload.X, self.workload.X_test)
        return f"{model.score(X_test, self.workload.y_test):.3f}"

    def seconds(self, call: Callable[..., object], *arguments: Any) -> float:
        clock = time.process_time if self.arguments.cpu_time else time.perf_counter
        return best_seconds(partial(call, *arguments), self.arguments.repeats, clock=clock)

    def method(self, model: Any, prefix: str = "") -> Any:
        name = prefix + ("predict" if self.workload.regression else "predict_proba")
        # CatBoost predicts on all cores, whatever it was fitted on.
        is_catboost = type(model).__module__.startswith("catboost")
        threads = {"thread_count": self.settings.threads} if is_catboost else {}
        return partial(getattr(model, name), **threads)


def compared(seconds: dict[str, float]) -> list[str]:
    """Our time, and its ratio to the fastest of the others."""
    peer = fastest_peer(seconds)
    return [duration(seconds["stumpwise"]), f"{seconds[peer] / seconds['stumpwise']:.2f}x {peer}"]


def fastest_peer(seconds: dict[str, float]) -> str:
    return min(seconds.keys() - {"stumpwise"}, key=seconds.__getitem__)


def duration(seconds: float) -> str:
    return f"{1e6 * seconds:.0f} µs" if seconds < 1e-3 else f"{1e3 * seconds:,.1f} ms"


def predict(case: Case) -> list[str]:
    """All rows, a thousand and one, beside the fastest peer at each."""
    models = case.contenders()
    for model, X in models.values():
        # Libraries prepare or compile their trees in the first call.
        case.method(model)(X[:1_000])
    whole = {name: case.seconds(case.method(model), X) for name, (model, X) in models.items()}
    cells = compared(whole)
    for rows, repeats in [(1_000, 20), (1, ROW_REPEATS)]:
        calls = {name: partial(case.method(model), X[:rows]) for name, (model, X) in models.items()}
        cells += compared({name: best_seconds(call, repeats) for name, call in calls.items()})
    scores = (case.score(name, models[name][0]) for name in ("stumpwise", fastest_peer(whole)))
    peers = (f"{name} {whole[name] / whole['stumpwise']:.2f}x" for name in case.arguments.peers)
    return [str(len(models["stumpwise"][0])), *cells, " and ".join(scores), ", ".join(peers)]


def staged(case: Case) -> list[str]:
    """Every round's predictions, beside CatBoost's. The other two have no staged methods."""
    seconds, rounds = {}, 0
    for name in ("catboost", "stumpwise"):
        model, X = case.fitted(name)
        stages = partial(case.method(model, "staged_"), X)
        rounds = sum(1 for _ in stages())
        seconds[name] = case.seconds(lambda stages: deque(stages(), 0), stages) / rounds
    return [str(rounds), *compared(seconds)]


def shap_values(case: Case) -> list[str]:
    """Beside the boosters' own SHAP values, and shap.TreeExplainer's of our trees."""
    import catboost
    import shap
    import xgboost

    explain = {
        "stumpwise": lambda model, X: model.shap_values(X),
        "lightgbm": lambda model, X: model.predict(X, pred_contrib=True),
        "xgboost": lambda model, X: model.get_booster().predict(
            xgboost.DMatrix(X), pred_contribs=True
        ),
        "catboost": lambda model, X: model.get_feature_importance(
            catboost.Pool(X), type="ShapValues", thread_count=case.settings.threads
        ),
    }
    models = case.contenders()
    seconds = {name: case.seconds(explain[name], *fitted) for name, fitted in models.items()}
    model, X = models["stumpwise"]
    explainer = shap.TreeExplainer({"trees": _trees_for_shap(model, case.workload.X[:FITTED_ROWS])})
    gap = np.abs(model.shap_values(X[:20])[0] - explainer.shap_values(X[:20])).max()
    return [*compared(seconds), f"{gap:.0e}"]


def report(case: Case) -> list[str]:
    """Beside the fit of the same model on the same rows."""
    X, y = map(case.rows_of, (case.workload.X, case.workload.y))
    model = estimator_of("stumpwise", case.settings, case.workload)
    fit = best_seconds(lambda: model.fit(X, y), 1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        seconds, size = case.seconds(model.report, X, y, path), path.stat().st_size
    return [duration(seconds), duration(fit), f"{seconds / fit:.2f}", f"{size / 1e3:.0f} kB"]


def files(case: Case) -> list[str]:
    """Saving and loading in binary where a library can, and building `estimators_`."""
    saving, loading, sizes = {}, {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for name, (model, _) in case.contenders().items():
            path = str(Path(folder, "stumpwise.bin" if name == "stumpwise" else f"{name}.ubj"))
            save, load = _save_and_load(name, model)
            saving[name], loading[name] = case.seconds(save, path), case.seconds(load, path)
            sizes[name] = Path(path).stat().st_size
        model = stumpwise.load(Path(folder, "stumpwise.bin"))
    # A copy has yet to build its trees.
    trees = case.seconds(lambda: copy.copy(model).estimators_)
    size = f"{sizes['stumpwise'] / 1e6:.2f} MB"
    return [str(len(model)), size, *compared(saving), *compared(loading), duration(trees)]


def _save_and_load(name: str, model: Any) -> tuple[Callable[[str], Any], Callable[[str], Any]]:
    if name == "stumpwise":
        return model.save, stumpwise.load
    if name == "lightgbm":
        return model.booster_.save_model, lambda path: type(model.booster_)(model_file=path)
    return model.save_model, lambda path: type(model)().load_model(path)


def _trees_for_shap(model: Any, X: np.ndarray) -> list[dict[str, np.ndarray]]:
    """SAMME's trees, with leaves that add up to its decision and covers counted from X."""
    classes, trees = model.n_classes_, []
    # Row k is what a vote for class k adds to `decision_function`, for a total vote of 1.
    class_outputs = (
        [[-2.0], [2.0]] if classes == 2 else (classes * np.eye(classes) - 1) / (classes - 1)
    )
    for learner, vote in zip(
        model, model.estimator_weights_ / model.estimator_weights_.sum(), strict=False
    ):
        tree = learner.tree_
        trees.append(
            {
                "children_left": tree.children_left,
                "children_right": tree.children_right,
                "children_default": tree.children_left,
                "features": tree.feature,
                "thresholds": tree.threshold,
                "values": vote * np.take(class_outputs, tree.value[:, 0].argmax(axis=1), axis=0),
                "node_sample_weight": np.ravel(
                    np.array(learner.decision_path(X).sum(axis=0), float)
                ),
            }
        )
    return trees


JOBS: dict[str, tuple[Callable[[Case], list[str]], str]] = {
    "predict": (
        predict,
        "Kept | All rows | Ratio | 1,000 rows | Ratio | One row | Ratio | Scores: ours, theirs"
        " | Ratio to each peer",
    ),
    "staged": (staged, "Kept | A round | Ratio"),
    "shap": (shap_values, "Time | Ratio | Largest difference from TreeExplainer"),
    "report": (report, "Report | Fit | Report over fit | Size"),
    "files": (files, "Kept | Size | Save | Ratio | Load | Ratio | `estimators_`"),
}


def main() -> None:
    arguments = parse_arguments()
    job, headings = JOBS[arguments.what]
    print(f"| Table | Depth | Rounds | {headings} |\n|{'---|' * (4 + headings.count('|'))}")
    ours = {"algorithm": arguments.algorithm} if arguments.algorithm else {}
    for classes, shape in product(arguments.classes, arguments.shape):
        size = arguments.table_rows, arguments.columns
        workload = workloads.synthetic(*size, classes, shape, arguments.seed)
        if arguments.float64:
            workload = replace(workload, X=workload.X.astype(np.float64))
        for depth, rounds in product(arguments.depth, arguments.rounds):
            cells = job(Case(workload, Settings(depth, rounds, arguments.threads, ours), arguments))
            name = f"{arguments.rows:,} x {workload.name.partition(' x ')[2]}"
            print(f"| {name} | {depth} | {rounds} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
