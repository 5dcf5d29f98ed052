"""Handles `estimator=`, the weak learner.

A scikit-learn decision tree only supplies parameters to the engine's own trees, if the engine has
all the options that it sets. Anything else is a *custom learner*. The engine still runs the
boosting loop, and in each round calls `LearnerFitter`, which fits a clone in Python and returns
its predictions. `Learners` keeps those clones: `fitted[t]` belongs to round t of the model.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from stumpwise import _engine
from stumpwise._columns import to_python_scalar
from stumpwise._params import TREE_PARAMS
from stumpwise._sparse import checked
from stumpwise._tables import check_not_empty, check_two_dimensions, is_arrow, is_pandas, to_array

_CRITERIA = {
    "gini": "gini",
    "entropy": "entropy",
    "log_loss": "entropy",
    "squared_error": "squared_error",
}
_DEFAULT_CRITERION = {"classification": "gini", "regression": "squared_error"}


def engine_tree_params(estimator: Any, task: str) -> dict[str, Any] | None:
    """The engine's parameters for a scikit-learn tree, or None if it cannot grow that one."""
    trees = sys.modules.get("sklearn.tree")
    kind = type(estimator)
    if trees is None or kind not in (trees.DecisionTreeClassifier, trees.DecisionTreeRegressor):
        return None
    given, defaults = estimator.get_params(), kind().get_params()
    unsupported = given.keys() - {*TREE_PARAMS, "monotonic_cst", "random_state"}
    if any(not np.array_equal(given[name], defaults[name]) for name in unsupported):
        return None
    if given["criterion"] not in _CRITERIA:
        return None
    params = {name: to_python_scalar(given[name]) for name in TREE_PARAMS}
    criterion = _CRITERIA[given["criterion"]]
    params["criterion"] = None if criterion == _DEFAULT_CRITERION[task] else criterion
    if given.get("monotonic_cst") is not None:
        params["monotonic_cst"] = given["monotonic_cst"]
    depth = params["max_depth"]
    if depth is None or (isinstance(depth, int) and depth > _engine.DEPTH_LIMIT):
        params["max_depth"] = _engine.DEPTH_LIMIT
    return params


@dataclass
class Learners:
    """The fitted clones of a custom learner, and what they were fitted to."""

    n_features: int
    #: The column labels, if X was a data frame.
    columns: list[Any] | None
    #: The sorted labels, or None in regression.
    classes: np.ndarray | None
    #: Whether the algorithm combines `predict_proba` (SAMME.R) in place of `predict`.
    use_probabilities: bool
    fitted: list[Any] = field(default_factory=list)

    def prepare_features(self, X: Any) -> Any:
        """X as the learners take it, with a frame's columns in their order."""
        X, _ = to_learner_input(X, self.columns)
        if X.shape[1] != self.n_features:
            raise ValueError(
                f"X has {X.shape[1]} features, "
                f"but stumpwise is expecting {self.n_features} features as input"
            )
        return X

    def predictions(self, learner: Any, X: Any) -> np.ndarray:
        """One learner's numbers, class positions or probabilities, as the algorithm needs."""
        if self.classes is None:
            return np.asarray(learner.predict(X), dtype=np.float64).reshape(-1)
        if not self.use_probabilities:
            return self._class_positions(self.classes, learner.predict(X))
        probabilities = np.zeros((X.shape[0], len(self.classes)))
        probabilities[:, self._class_positions(self.classes, learner.classes_)] = (
            learner.predict_proba(X)
        )
        return probabilities

    def running_scores(self, model: _engine.Model, X: Any) -> Iterator[_engine.RunningScores]:
        """The ensemble's running scores after each round. One object is updated in place."""
        scores = _engine.RunningScores(model, X.shape[0])
        for round_index, learner in enumerate(self.fitted):
            scores.add(round_index, self.predictions(learner, X))
            yield scores

    @staticmethod
    def _class_positions(classes: np.ndarray, predicted: Any) -> np.ndarray:
        labels = np.asarray(predicted).reshape(-1)
        positions = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
        if (unknown := classes[positions] != labels).any():
            label = to_python_scalar(labels[unknown.argmax()])
            raise ValueError(f"the estimator predicted {label!r}, which is not one of the classes")
        return positions.astype(np.uint32)


class LearnerFitter:
    """Fits a clone of a custom learner whenever the engine asks.

    The engine looks up `takes_weights`, `fit_round` and `predict_round` by name.
    """

    def __init__(self, estimator: Any, learners: Learners, X: Any, y: np.ndarray) -> None:
        if learners.use_probabilities and not hasattr(estimator, "predict_proba"):
            raise ValueError(
                "algorithm=SAMME.R cannot be combined with an estimator that has no "
                f"predict_proba, as {type(estimator).__name__}: use algorithm=SAMME"
            )
        self.estimator, self.learners, self.y = estimator, learners, y
        #: The training rows, then any validation rows.
        self.tables = [X]
        self.takes_weights = has_fit_parameter(estimator, "sample_weight")

    def fit_round(
        self, rows: np.ndarray, weights: np.ndarray | None, seed: int, round_index: int | None
    ) -> np.ndarray:
        """Fits a clone to `rows`, and returns its predictions for all of `tables`.

        Without `weights`, `rows` is a resample and may repeat. `round_index` is None in a
        calibration fold, whose learners are not kept.
        """
        learner = _seeded_clone(self.estimator, seed)
        X, y = self.tables[0], self.y
        if weights is None or len(rows) < len(y):
            X, y = take_rows(X, rows), y[rows]
        if weights is None:
            learner.fit(X, y)
        else:
            learner.fit(X, y, sample_weight=weights)
        if round_index is not None:
            self.learners.fitted[round_index:] = [learner]
        return self._predictions(learner)

    def predict_round(self, round_index: int) -> np.ndarray:
        """The predictions of an earlier round's learner, which a warm start replays."""
        return self._predictions(self.learners.fitted[round_index])

    def _predictions(self, learner: Any) -> np.ndarray:
        return np.concatenate([self.learners.predictions(learner, X) for X in self.tables])


def to_learner_input(X: Any, wanted: list[Any] | None = None) -> tuple[Any, list[Any] | None]:
    """X in a form whose rows can be picked, and its column labels if it is a frame.

    Of a frame it keeps the columns that the engine would read for the `wanted` labels.
    """
    columns = None
    if is_pandas(X) or is_arrow(X):
        X = _columns_to_read(X, wanted)
        columns = _column_labels(X)
    elif issparse(X):
        check_two_dimensions(X.shape)
        X = checked(X)
        X = X if X.format in ("csr", "csc") else X.tocsr()
    else:
        X = to_array(X)
    check_two_dimensions(X.shape[:2])
    check_not_empty(X.shape)
    return X, columns


def take_rows(X: Any, rows: np.ndarray) -> Any:
    return X.take(rows) if _is_pyarrow(X) else _safe_indexing(X, rows.astype(np.intp))


def _column_labels(frame: Any) -> list[Any]:
    return list(frame.column_names if _is_pyarrow(frame) else frame.columns)


def _columns_to_read(frame: Any, wanted: list[Any] | None) -> Any:
    labels, is_pyarrow = _column_labels(frame), _is_pyarrow(frame)
    if labels == wanted:
        return frame
    metadata = (frame.schema.metadata or {}).get(b"pandas", b"").decode() if is_pyarrow else None
    names = None if wanted is None else list(map(str, wanted))
    positions = _engine.columns_to_read(list(map(str, labels)), names, metadata)
    if positions != list(range(len(labels))):
        frame = frame.select(positions) if is_pyarrow else _safe_indexing(frame, positions, axis=1)
    if wanted is None or _column_labels(frame) == wanted:
        return frame
    # The learner may pick columns by name, and knows only the spelling that it was fitted to.
    if is_pandas(frame):
        return frame.set_axis(wanted, axis=1)
    if is_pyarrow:
        return frame.rename_columns(names)
    return frame.rename(dict(zip(frame.columns, map(str, wanted), strict=True)))


def _is_pyarrow(X: Any) -> bool:
    return type(X).__module__.partition(".")[0] == "pyarrow"


def _seeded_clone(estimator: Any, seed: int) -> Any:
    """A clone in which every `random_state`, nested ones too, follows from `seed`."""
    learner = clone(estimator, safe=False)
    names = sorted(learner.get_params()) if hasattr(learner, "get_params") else []
    names = [name for name in names if name.rpartition("__")[2] == "random_state"]
    if names:
        seeds = np.random.default_rng(seed).integers(2**31 - 1, size=len(names))
        learner.set_params(**dict(zip(names, seeds.tolist(), strict=True)))
    return learner
