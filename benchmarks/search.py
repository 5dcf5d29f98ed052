"""Times a 5-fold search and refit beside GridSearchCV on scikit-learn's AdaBoost.

Both get the same table, folds, grid, scoring and number of threads or processes.
"""

import argparse
import timeit
from functools import partial

from sklearn import ensemble
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from benchmarks import workloads
from stumpwise import AdaBoostClassifierCV

GRID = {"n_estimators": [50, 100, 200], "learning_rate": [0.5, 0.8, 1.0]}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.search", description=__doc__)
    add = parser.add_argument
    add("--rows", type=int, default=2_000)
    add("--columns", type=int, default=10)
    add("--threads", nargs="+", type=int, default=[2])
    add("--repeats", type=int, default=2, help="take the best of this many runs (default: 2)")
    arguments = parser.parse_args()
    table = workloads.synthetic(arguments.rows, arguments.columns, 2, "plain", seed=0)
    print("| Search | Threads | Time (s) | Ratio | Best score | Test accuracy |")
    print("|---|---|---|---|---|---|")
    for threads in arguments.threads:
        options = {"cv": StratifiedKFold(5), "scoring": "accuracy", "n_jobs": threads}
        theirs = GridSearchCV(ensemble.AdaBoostClassifier(random_state=0), GRID, **options)
        times = []
        for search in (AdaBoostClassifierCV(GRID, **options), theirs):
            fit = partial(search.fit, table.X, table.y)
            times.append(min(timeit.repeat(fit, number=1, repeat=arguments.repeats)))
            print(
                f"| `{type(search).__name__}` | {threads} | {times[-1]:.3f} "
                f"| {times[-1] / times[0]:.0f}x | {search.best_score_:.4f} "
                f"| {search.score(table.X_test, table.y_test):.4f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
