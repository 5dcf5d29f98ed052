"""The classifier and the regressor."""

from collections.abc import Iterator
from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from stumpwise import _engine
from stumpwise._device import HostScoreMixin, on_host
from stumpwise._explain import ExplainMixin
from stumpwise._params import ClassifierParams, RegressorParams
from stumpwise._request import params_of

_ATTRIBUTES = """
    Attributes
    ----------
    estimators_ : list
        The weak learners, built on first use. Trees are scikit-learn's own where it can
        express them, and otherwise `stumpwise.RuleTree`.
    estimator_ : estimator
        The unfitted weak learner.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        Each round's vote and weighted error. Rounds that were not kept hold 0 and 1.
    n_estimators_ : int
        The number of rounds kept.
    stop_reason_ : str
        Why the fit ended.
    history_ : dict of ndarray
        Figures for each round, as columns that `pandas.DataFrame` takes.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the fall in impurity, averaged by vote.
    feature_counts_ : ndarray of shape (n_features_in_,)
        How many splits chose each feature.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had text for column labels."""


class AdaBoostClassifier(ClassifierParams, HostScoreMixin, ClassifierMixin, ExplainMixin):
    __doc__ = f"""AdaBoost for classes, with exact splits. A drop-in for scikit-learn's.
    {ClassifierParams.__doc__}{_ATTRIBUTES}
    classes_ : ndarray of shape (n_classes_,)
        The labels, sorted.
    n_classes_ : int
        Their number.
    """

    _task = "classification"

    def predict(self, X: Any) -> np.ndarray:
        """Each row's label."""
        positions = self._output(X, "classes")
        return self.classes_.take(positions)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each of `classes_`."""
        return self._output(X, "probabilities")

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """The vote: of shape (n,) for two classes, where above 0 is the second, else (n, K)."""
        return self._shaped(self._output(X, "decisions"))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        for positions in self._staged_output(X, "classes"):
            yield self.classes_.take(positions)

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """`predict_proba` after each round."""
        yield from self._staged_output(X, "probabilities")

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each round."""
        yield from map(self._shaped, self._staged_output(X, "decisions"))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The accuracy after each round."""
        from sklearn.metrics import accuracy_score

        y, sample_weight = on_host(y), on_host(sample_weight)
        for predicted in self.staged_predict(X):
            yield accuracy_score(y, predicted, sample_weight=sample_weight)

    def _shaped(self, decisions: np.ndarray) -> np.ndarray:
        if self.n_classes_ == 1:
            return np.zeros_like(decisions)
        return decisions[:, 0] if self.n_classes_ == 2 else decisions


class AdaBoostRegressor(RegressorParams, HostScoreMixin, RegressorMixin, ExplainMixin):
    __doc__ = f"""AdaBoost for numbers, with exact splits. A drop-in for scikit-learn's.
    {RegressorParams.__doc__}{_ATTRIBUTES}
    """

    _task = "regression"

    def predict(self, X: Any) -> np.ndarray:
        """Each row's number."""
        return self._output(X, "scores")[:, 0]

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        for scores in self._staged_output(X, "scores"):
            yield scores[:, 0]

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """R² after each round."""
        from sklearn.metrics import r2_score

        y, sample_weight = on_host(y), on_host(sample_weight)
        for predicted in self.staged_predict(X):
            yield r2_score(y, predicted, sample_weight=sample_weight)


def load(path: str | PathLike[str]) -> AdaBoostClassifier | AdaBoostRegressor:
    """Read a model file that Python, the command or Rust saved. Loading runs no code."""
    model = _engine.Model.load(path)
    kind = AdaBoostRegressor if model.classes is None else AdaBoostClassifier
    estimator = kind(**params_of(model, kind._defaults))
    estimator._adopt(model)
    return estimator
