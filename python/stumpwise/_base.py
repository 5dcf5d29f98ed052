"""What the classifier and the regressor share: fitting, fitted attributes and the model file."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags

from stumpwise import _engine
from stumpwise._device import description_of, is_on_device
from stumpwise._learner import Learners, Teacher, learner_input, tree_params_of
from stumpwise._renamed import check_names
from stumpwise._request import Request, request_of
from stumpwise._tables import (
    check_not_empty,
    check_two_dimensions,
    has_text_names,
    is_plain_csr,
    rows_of_csr,
    table_of,
)
from stumpwise._targets import Target, classes_of, target_of


class BaseAdaBoost(MetaEstimatorMixin, BaseEstimator):
    """A fit is three steps: convert the data, run the engine, adopt the model."""

    _task: ClassVar[str]
    _defaults: ClassVar[dict[str, Any]]
    _learners: Learners | None = None
    estimator: Any
    n_jobs: int | None
    warm_start: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, eval_set: Any = None) -> Self:
        """Boost on the rows of X. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
            Numbers, text, categories, booleans and dates, with or without missing values.
        y : array-like of shape (n_samples,)
            The label or number to predict.
        sample_weight : array-like of shape (n_samples,), default=None
            Only the ratios matter, and a row of weight 0 counts as absent.
        eval_set : (X, y) or (X, y, sample_weight), default=None
            Validation rows for early stopping and calibration.
        """
        target = target_of(y, self._task)
        request = self._request(target)
        run = _engine.fit
        if is_on_device(X) and request.outside_estimator is None:
            check_two_dimensions(tuple(X.shape))
            check_not_empty(tuple(X.shape))
            table, learners = _rows_only(X), None
            run = partial(_engine.fit_device_array, description_of(X))
        elif request.outside_estimator is None:
            table, learners = table_of(X, n_jobs=self._threads()), None
            check_not_empty(table.shape)
        else:
            request.learner = self._teacher(request, X, target)
            table, learners = _rows_only(request.learner.tables[0]), request.learner.learners
        data = target.dataset(table, sample_weight)
        # The engine has its own copy of the labels.
        del target
        if eval_set is not None:
            request.validation = self._validation(request, eval_set)
        model, notes = run(data, request)
        self._adopt(model, notes, learners, named=has_text_names(X))
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, which `stumpwise.load`, the command and the Rust crate read."""
        model = self._model
        if self._learners is not None:
            raise ValueError(
                "this model predicts through the estimator that it boosted, which a model file "
                "cannot hold: pickle it instead"
            )
        model.save(path)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including those of `estimator` as `estimator__<name>`."""
        check_names(params)
        return super().set_params(**params)

    @cached_property
    def estimators_(self) -> list[Any]:
        """The weak learners, one for each round."""
        from stumpwise._trees import trees_of

        if self._model.has_outside_learner and self._learners is not None:
            return self._learners.fitted
        return trees_of(self._model, self.n_features_in_)

    @property
    def estimator_(self) -> Any:
        """The unfitted weak learner."""
        from stumpwise._trees import template_of

        model = self._model
        return template_of(model) if self.estimator is None else self.estimator

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the fall in impurity, averaged by vote."""
        model = self._model
        if self._learners is None:
            return model.feature_importances()
        if not model.has_outside_learner:
            return np.zeros(self.n_features_in_)
        shares = [learner.feature_importances_ for learner in self._learners.fitted]
        return np.average(shares, axis=0, weights=model.votes)

    @property
    def feature_counts_(self) -> np.ndarray:
        """How many splits chose each feature."""
        model = self._model
        if self._learners is not None:
            raise AttributeError("feature_counts_ needs the built-in trees, not another estimator")
        return model.feature_counts()

    def __len__(self) -> int:
        return self._model.n_rounds

    def __bool__(self) -> bool:
        # Without this, `if estimator:` would ask an unfitted one for its length.
        return True

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name != "estimators_"}

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.sparse = inputs.allow_nan = True
        outside = self.estimator is not None and tree_params_of(self.estimator, self._task) is None
        if outside and hasattr(self.estimator, "__sklearn_tags__"):
            theirs = get_tags(self.estimator).input_tags
            inputs.sparse, inputs.allow_nan = theirs.sparse, theirs.allow_nan
        return tags

    @property
    def _model(self) -> _engine.Model:
        try:
            return self._fitted_model
        except AttributeError:
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted yet: call fit first.") from None

    def _threads(self) -> int | None:
        if self.n_jobs is None or (isinstance(self.n_jobs, int | np.integer) and self.n_jobs != 0):
            return self.n_jobs
        raise ValueError(f"n_jobs must be None or a whole number but 0, and is {self.n_jobs!r}")

    def _request(self, target: Target) -> Request:
        values = {name: getattr(self, name) for name in self._defaults}
        request = request_of(values, self._defaults, self._task, target.labels)
        request.target_name, request.label_type = target.name, target.label_type
        if self.warm_start and self.__sklearn_is_fitted__():
            request.warm_start = self._model
        return request

    def _teacher(self, request: Request, X: Any, target: Target) -> Teacher:
        X, columns = learner_input(X)
        classes = None
        if target.labels is not None:
            classes = np.sort(classes_of(target.labels, target.label_type))
        use_probabilities = request.params.get("algorithm") == "SAMME.R"
        learners = Learners(X.shape[1], columns, classes, use_probabilities)
        if request.warm_start is not None and self._learners is not None:
            X, learners = self._learners.features_of(X), replace(self._learners)
            learners.fitted = learners.fitted.copy()
        return Teacher(request.outside_estimator, learners, X, target.cells)

    def _validation(self, request: Request, eval_set: Any) -> _engine.Dataset:
        X, y, *sample_weight = eval_set_parts(eval_set)
        try:
            if request.learner is None:
                table = table_of(X, n_jobs=self._threads())
            else:
                request.learner.tables.append(request.learner.learners.features_of(X))
                table = _rows_only(request.learner.tables[1])
            return target_of(y, self._task).dataset(table, *sample_weight)
        except ValueError as error:
            raise ValueError(f"eval_set: {error}") from error

    def _adopt(
        self,
        model: _engine.Model,
        notes: list[str] | None = None,
        learners: Learners | None = None,
        *,
        named: bool = True,
    ) -> None:
        """Becomes the fitted `model`, and passes on the engine's warnings."""
        labels = model.classes
        if labels is not None:
            self.classes_ = classes_of(labels, model.label_type)
            self.n_classes_ = len(labels)
        for name in ("estimators_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self._fitted_model, self._learners = model, learners
        self.n_features_in_, names = model.n_features, model.feature_names
        if learners is not None:
            del learners.fitted[model.n_rounds :]
            self.n_features_in_, names = learners.n_features, learners.columns
        if names is not None and named:
            self.feature_names_in_ = np.array(names, dtype=object)
        self.n_estimators_, self.stop_reason_ = model.n_rounds, model.stop_reason
        unused = max(model.params["n_estimators"] - model.n_rounds, 0)
        self.estimator_weights_ = np.append(model.votes, np.zeros(unused))
        self.estimator_errors_ = np.append(model.errors, np.ones(unused))
        for note in notes or ():
            warnings.warn(note, UserWarning, stacklevel=3)

    def _table(self, X: Any) -> _engine.Table:
        """X for the fitted model's trees."""
        model = self._model
        if self._learners is not None:
            return _rows_only(self._learners.features_of(X))
        return table_of(X, model, self._threads())

    def _dataset(self, X: Any, y: Any, sample_weight: Any = None) -> _engine.Dataset:
        """Labelled rows for the fitted model's trees."""
        return target_of(y, self._task).dataset(self._table(X), sample_weight)

    def _output(self, X: Any, output: _engine.Output) -> np.ndarray:
        model, learners = self._model, self._learners
        if learners is not None and model.has_outside_learner:
            *_, votes = learners.votes(model, learners.features_of(X))
            return votes.read(output)
        if learners is None and is_plain_csr(X) and model.has_only_numbers:
            return _engine.predict_sparse_rows(model, rows_of_csr(X), output, self._threads())
        return _engine.predict(model, self._table(X), output, self._threads())

    def _staged_output(self, X: Any, output: _engine.Output) -> Iterator[np.ndarray]:
        model, learners = self._model, self._learners
        if learners is not None and model.has_outside_learner:
            return (votes.read(output) for votes in learners.votes(model, learners.features_of(X)))
        return _engine.Staged(model, self._table(X), output, self._threads())


def eval_set_parts(eval_set: Any) -> tuple[Any, ...]:
    # Other boosters take a list of pairs.
    if isinstance(eval_set, list) and len(eval_set) == 1:
        eval_set = eval_set[0]
    if not isinstance(eval_set, tuple) or len(eval_set) not in (2, 3):
        raise ValueError("eval_set must be one tuple, (X, y) or (X, y, sample_weight)")
    return eval_set


def _rows_only(X: Any) -> _engine.Table:
    """The table for features that an outside learner or a GPU holds."""
    return _engine.Table.from_columns(X.shape[0], [])
