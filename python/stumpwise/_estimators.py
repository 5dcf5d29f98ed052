"""The classifier and the regressor: their ways to predict, and `load`.

Their constructors are generated (`_params`), fitting is in `_base`, and diagnostics in `_explain`.
"""

import warnings
from collections.abc import Iterator
from inspect import cleandoc
from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from stumpwise import _engine
from stumpwise._device import HostScoreMixin, on_host
from stumpwise._explain import ExplainMixin
from stumpwise._params import ClassifierParams, RegressorParams
from stumpwise._request import params_from_model
from stumpwise._targets import encode_target, spelled_as_classes

_ATTRIBUTES = """
    Attributes
    ----------
    estimators_ : list
        The weak learners, built on first use. Trees are scikit-learn's own where it can
        express them, and otherwise `stumpwise.RuleTree`.
    estimator_ : estimator
        The unfitted weak learner.
    estimator_weights_ : ndarray of shape (n_estimators,)
        Each round's vote. Rounds that were not kept hold 0.
    estimator_errors_ : ndarray of shape (n_estimators,)
        Each round's weighted error. Rounds that were not kept hold 1.
    n_estimators_ : int
        The number of rounds kept.
    stop_reason_ : str
        Why the fit ended.
    history_ : dict of ndarray
        Figures for each round, as columns that `pandas.DataFrame` takes.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the decrease in impurity.
    feature_counts_ : ndarray of shape (n_features_in_,)
        How many splits chose each feature.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had text for column labels.
"""

_CLASSIFIER_SECTIONS = f"""{_ATTRIBUTES}\
    classes_ : ndarray of shape (n_classes_,)
        The labels, sorted.
    n_classes_ : int
        The number of classes.

    Examples
    --------
    >>> from stumpwise import AdaBoostClassifier
    >>> X, y = [[1, "red"], [2, "red"], [3, "blue"], [4, None]], ["no", "no", "yes", "yes"]
    >>> AdaBoostClassifier().fit(X, y).predict([[4, "blue"]]).tolist()
    ['yes']
"""

_REGRESSOR_SECTIONS = f"""{_ATTRIBUTES}
    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from stumpwise import AdaBoostRegressor
    >>> X, y = make_friedman1(500, random_state=0)
    >>> model = AdaBoostRegressor(algorithm="gradient", learning_rate=0.2).fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > 0.8
    True
"""


def _join_docstring(*sections: str | None) -> str:
    # Each is dedented by itself, because from Python 3.13 on a docstring already is.
    return "\n\n".join(cleandoc(section or "") for section in sections)


class AdaBoostClassifier(ClassifierParams, HostScoreMixin, ClassifierMixin, ExplainMixin):
    __doc__ = _join_docstring(
        "An AdaBoost classifier, and a drop-in for scikit-learn's.",
        ClassifierParams.__doc__,
        _CLASSIFIER_SECTIONS,
    )

    _task = "classification"

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
            If both it and the training data have column names, columns are matched by name.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        positions = self._output(X, "classes")
        return self.classes_.take(positions)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, by weight, whose class is predicted.

        A label counts as its class in any spelling, such as with outer spaces.
        """
        if isinstance(self._model.classes[0], str):  # type: ignore[index]
            target = encode_target(y, self._task)
            if (spelled := spelled_as_classes(target, self._model)) is not target:
                y = spelled.array
        return super().score(X, y, sample_weight)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the class probabilities of each row. By default they are calibrated.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Columns are in the order of `classes_`.
        """
        return self._output(X, "probabilities")

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """The ensemble's score for each row, before calibration.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes there is one score, which is above 0 for `classes_[1]`. With more,
            the highest score gives the predicted class.
        """
        return self._in_scikit_learns_shape(self._output(X, "decisions"))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict(X)` after each round."""
        for positions in self._staged_output(X, "classes"):
            yield self.classes_.take(positions)

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict_proba(X)` after each round."""
        yield from self._staged_output(X, "probabilities")

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `decision_function(X)` after each round."""
        yield from map(self._in_scikit_learns_shape, self._staged_output(X, "decisions"))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy after each round."""
        from sklearn.metrics import accuracy_score

        y, sample_weight = on_host(y), on_host(sample_weight)
        for predicted in self.staged_predict(X):
            yield accuracy_score(y, predicted, sample_weight=sample_weight)

    def _in_scikit_learns_shape(self, decisions: np.ndarray) -> np.ndarray:
        if self.n_classes_ == 1:
            return np.zeros_like(decisions)
        return decisions[:, 0] if self.n_classes_ == 2 else decisions


class AdaBoostRegressor(RegressorParams, HostScoreMixin, RegressorMixin, ExplainMixin):
    __doc__ = _join_docstring(
        "An AdaBoost regressor, and a drop-in for scikit-learn's.",
        RegressorParams.__doc__,
        _REGRESSOR_SECTIONS,
    )

    _task = "regression"

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
            If both it and the training data have column names, columns are matched by name.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The weighted median of the trees for R2, and their sum for gradient boosting.
        """
        return self._output(X, "values")

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict(X)` after each round."""
        yield from self._staged_output(X, "values")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict(X)`. It warns if a loss of your own predicts on another scale."""
        self._warn_of_raw_scores()
        return super().score(X, y, sample_weight)

    def _warn_of_raw_scores(self) -> None:
        if message := self._model.raw_scores_warning:
            warnings.warn(message, UserWarning, stacklevel=3)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield R² after each round."""
        from sklearn.metrics import r2_score

        self._warn_of_raw_scores()
        y, sample_weight = on_host(y), on_host(sample_weight)
        for predicted in self.staged_predict(X):
            yield r2_score(y, predicted, sample_weight=sample_weight)


def load(path: str | PathLike[str]) -> AdaBoostClassifier | AdaBoostRegressor:
    """Read a model file that Python, the command or Rust saved. Loading runs no code.

    Parameters
    ----------
    path : str or path-like
        The model file, as JSON or binary, from this release or an earlier one.

    Returns
    -------
    estimator : AdaBoostClassifier or AdaBoostRegressor
        A fitted estimator, with the parameters that it was fitted with.
    """
    model = _engine.Model.load(path)
    estimator_class = AdaBoostRegressor if model.classes is None else AdaBoostClassifier
    estimator = estimator_class(**params_from_model(model, estimator_class._defaults))
    estimator._set_fitted_model(model)
    return estimator
