"""The ways in which any classifier and any regressor predict."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from stumpwise._device import HostScoreMixin, on_host
from stumpwise._explain import ExplainMixin
from stumpwise._targets import encode_target, spelled_as_classes


class BaseClassifier(HostScoreMixin, ClassifierMixin, ExplainMixin):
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
            Labels from `classes_`: the likeliest, or with `cost_matrix` the cheapest on average.
        """
        positions = self._output(X, "classes")
        return self.classes_.take(positions)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, by weight, whose class is predicted.

        A label counts as its class in any spelling, such as with outer spaces.
        """
        if isinstance(self._ensemble.classes[0], str):  # type: ignore[index]
            target = encode_target(y, self._task)
            if (spelled := spelled_as_classes(target, self._ensemble)) is not target:
                y = spelled.array
        return super().score(X, y, sample_weight)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the class probabilities of each row, as `calibration` says.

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
            the highest score gives the likeliest class.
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


class BaseRegressor(HostScoreMixin, RegressorMixin, ExplainMixin):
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
            On the target's scale, whatever the loss.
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
        if message := self._ensemble.raw_scores_warning:
            warnings.warn(message, UserWarning, stacklevel=3)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield R² after each round."""
        from sklearn.metrics import r2_score

        self._warn_of_raw_scores()
        y, sample_weight = on_host(y), on_host(sample_weight)
        for predicted in self.staged_predict(X):
            yield r2_score(y, predicted, sample_weight=sample_weight)
