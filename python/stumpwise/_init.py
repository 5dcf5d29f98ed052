"""Handles an estimator as `init=`, from whose predictions gradient boosting starts.

The engine says which rows to fit it to, so that it never sees those that early stopping holds out.
It also turns the predictions into scores, both in the fit and whenever the ensemble predicts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from stumpwise._learner import take_rows, to_learner_input


def prediction_method(task: str) -> str:
    return "predict_proba" if task == "classification" else "predict"


@dataclass
class InitialEstimator:
    """The estimator, and what it was fitted to."""

    estimator: Any
    task: str
    #: The column labels, if X was a data frame.
    columns: list[Any] | None

    def predictions(self, X: Any) -> np.ndarray:
        """A row for each row of X: its number, or its probability of each class."""
        X, _ = to_learner_input(X, self.columns)
        predicted = getattr(self.estimator, prediction_method(self.task))(X)
        return np.asarray(predicted, dtype=np.float64).reshape(X.shape[0], -1)


@dataclass
class InitFitter:
    """Fits the estimator when the engine asks, unless a warm start brings it along."""

    initial: InitialEstimator
    is_fitted: bool
    #: The training rows, then any validation rows.
    tables: list[Any]
    y: np.ndarray
    sample_weight: np.ndarray | None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if not self.is_fitted:
            self.initial.estimator = self._fitted_clone(rows)
        return np.concatenate([self.initial.predictions(X) for X in self.tables])

    def _fitted_clone(self, rows: np.ndarray) -> Any:
        estimator = clone(self.initial.estimator, safe=False)
        X, _ = to_learner_input(self.tables[0])
        X, y = (X, self.y) if len(rows) == len(self.y) else (take_rows(X, rows), self.y[rows])
        if self.sample_weight is None:
            estimator.fit(X, y)
        elif has_fit_parameter(estimator, "sample_weight"):
            estimator.fit(X, y, sample_weight=self.sample_weight[rows])
        else:
            name = type(estimator).__name__
            raise ValueError(f"The initial estimator {name} does not support sample weights")
        return estimator
