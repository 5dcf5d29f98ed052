"""Times prediction, SHAP values and the report, each beside what it is measured against."""

import argparse
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import workloads
from benchmarks.contenders import BOOSTERS, Settings, estimator_of, inputs_for
from benchmarks.measure import best_seconds
from benchmarks.workloads import Workload

#: Prediction costs the same however many rows the trees were fitted to, so fits are kept short.
FITTED_ROWS = 20_000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.inside", description=__doc__)
    add = parser.add_argument
    add("what", choices=JOBS)
    add("--rows", type=int, default=1_000_000)
    add("--columns", type=int, default=28)
    add("--classes", nargs="+", type=int, default=[2], help="0 is regression")
    add("--shape", nargs="+", choices=workloads.SHAPES, default=["plain"])
    add("--depth", nargs="+", type=int, default=[1, 3])
    add("--rounds", type=int, default=200)
    add("--threads", type=int, default=2)
    add("--algorithm")
    add("--repeats", type=int, default=3)
    return parser.parse_args()


def predict(workload: Workload, settings: Settings, repeats: int) -> list[str]:
    """All rows and one row, beside the fastest booster at each."""
    batch, single, scores = {}, {}, {}
    for name in ("stumpwise", *BOOSTERS):
        X, X_test = inputs_for(name, workload.X, workload.X_test)
        model = estimator_of(name, settings, workload).fit(
            X[:FITTED_ROWS], workload.y[:FITTED_ROWS]
        )
        method = model.predict if workload.regression else model.predict_proba
        batch[name], single[name] = _time(method, X, repeats), _time(method, X_test[:1], 200)
        scores[name] = model.score(X_test, workload.y_test)
    peer, single_peer = min(BOOSTERS, key=batch.__getitem__), min(BOOSTERS, key=single.__getitem__)
    return [
        f"{1e3 * batch['stumpwise']:,.1f} ms",
        f"{batch[peer] / batch['stumpwise']:.1f}x {peer}",
        f"{1e6 * single['stumpwise']:,.0f} µs",
        f"{single[single_peer] / single['stumpwise']:.1f}x {single_peer}",
        f"{scores['stumpwise']:.3f} and {scores[peer]:.3f}",
    ]


def shap_values(workload: Workload, settings: Settings, repeats: int) -> list[str]:
    """Beside shap.TreeExplainer, which is given the same trees and uses one thread."""
    import shap

    model = estimator_of("stumpwise", settings, workload).fit(workload.X_test, workload.y_test)
    explainer = shap.TreeExplainer({"trees": _trees_for_shap(model, workload.X_test)})
    X = workload.X
    gap = np.abs(model.shap_values(X[:100])[0] - explainer.shap_values(X[:100])).max()
    theirs = best_seconds(lambda: explainer.shap_values(X, check_additivity=False), repeats)
    ours = [
        _time(model.set_params(n_jobs=n).shap_values, X, repeats) for n in (1, settings.threads)
    ]
    return [
        f"{1e3 * ours[1]:,.1f} ms",
        *(f"{theirs / time:.0f}x" for time in ours[::-1]),
        f"{gap:.0e}",
    ]


def report(workload: Workload, settings: Settings, repeats: int) -> list[str]:
    """Beside the fit of the same model on the same rows."""
    model = estimator_of("stumpwise", settings, workload)
    fit = best_seconds(lambda: model.fit(workload.X, workload.y), 1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        seconds = best_seconds(lambda: model.report(workload.X, workload.y, path), repeats)
        size = path.stat().st_size
    return [f"{seconds:.2f} s", f"{fit:.2f} s", f"{seconds / fit:.2f}", f"{size / 1e3:.0f} kB"]


def _time(method: Callable[[Any], Any], X: Any, repeats: int) -> float:
    return best_seconds(lambda: method(X), repeats)


def _trees_for_shap(model: Any, X: np.ndarray) -> list[dict[str, np.ndarray]]:
    """SAMME's trees, with leaves that add up to its decision and covers counted from X."""
    classes, trees = model.n_classes_, []
    ballots = [[-2.0], [2.0]] if classes == 2 else (classes * np.eye(classes) - 1) / (classes - 1)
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
                "values": vote * np.take(ballots, tree.value[:, 0].argmax(axis=1), axis=0),
                "node_sample_weight": np.ravel(
                    np.array(learner.decision_path(X).sum(axis=0), float)
                ),
            }
        )
    return trees


JOBS = {
    "predict": (
        predict,
        ["All rows", "Ratio", "One row", "Ratio", "Test score: ours and that peer's"],
    ),
    "shap": (shap_values, ["Time", "Ratio", "Ratio on one thread", "Largest difference"]),
    "report": (report, ["Report", "Fit", "Report over fit", "Size"]),
}


def main() -> None:
    arguments = parse_arguments()
    job, headings = JOBS[arguments.what]
    print(f"| Table | Depth | {' | '.join(headings)} |\n|{'---|' * (2 + len(headings))}")
    ours = {"algorithm": arguments.algorithm} if arguments.algorithm else {}
    for classes, shape in product(arguments.classes, arguments.shape):
        workload = workloads.synthetic(arguments.rows, arguments.columns, classes, shape, 0)
        for depth in arguments.depth:
            settings = Settings(depth, arguments.rounds, arguments.threads, ours)
            cells = job(workload, settings, arguments.repeats)
            print(f"| {workload.name} | {depth} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
