"""What all estimators share: fitting, fitted attributes and the model file.

The *model* is the engine's fitted ensemble, and the *estimator* is the scikit-learn object that
holds it. A *custom learner* is an `estimator=` that the engine cannot grow itself (see
`_learner`). The engine then sees no features, only that learner's predictions. An *init
estimator* gives the scores from which gradient boosting starts (see `_init`).

Fitted attributes are set in `_set_fitted_model` alone, after the engine has returned, so a fit
that fails or is interrupted leaves the estimator as it was.
"""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags

from stumpwise import _engine
from stumpwise._constraints import spell_category_orders
from stumpwise._device import device_features, is_on_device
from stumpwise._groups import encode_groups
from stumpwise._init import InitFitter, InitialEstimator
from stumpwise._learner import LearnerFitter, Learners, engine_tree_params, to_learner_input
from stumpwise._monitor import round_callback
from stumpwise._pickling import DefaultsOnUnpickleMixin
from stumpwise._renamed import check_names
from stumpwise._request import FitRequest, make_request, params_from_model
from stumpwise._sparse import can_predict_from_csr, csr_arrays
from stumpwise._tables import (
    check_not_empty,
    check_two_dimensions,
    has_text_names,
    issue_warnings,
    to_table,
)
from stumpwise._targets import Target, encode_target, labels_to_array, spelled_as_classes


class BaseBoosting(DefaultsOnUnpickleMixin, MetaEstimatorMixin, BaseEstimator):
    """A fit has three steps: convert the data, run the engine, and set the fitted attributes."""

    #: "classification" or "regression".
    _task: ClassVar[str]
    #: Every constructor parameter with its default, from the generated `_params`.
    _defaults: ClassVar[dict[str, Any]]
    #: The fitted copies of a custom learner, or None for the built-in trees.
    _learners: Learners | None = None
    _init: InitialEstimator | None = None
    #: The classes for gradient boosting have no such parameter.
    estimator: Any = None
    n_jobs: int | None
    warm_start: bool

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        eval_set: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        monitor: Callable[..., object] | None = None,
    ) -> Self:
        """Build the ensemble. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
            Numbers, text, categories, booleans and dates, with or without missing values.
        y : array-like of shape (n_samples,)
            The label or number to predict.
        sample_weight : array-like of shape (n_samples,), default=None
            Only the ratios matter, and a row of weight 0 counts as absent.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as one customer's, stay together in whatever early stopping
            and calibration hold out.
        eval_set : (X, y) or (X, y, sample_weight), default=None
            Validation rows for early stopping and calibration.
        X_val, y_val, sample_weight_val : array-like, default=None
            The parts of `eval_set` one by one, so that a Pipeline's `transform_input` can name
            `X_val`.
        monitor : callable, default=None
            Called after each round as ``monitor(i, estimator, locals)``, and ends the fit by
            returning True. `i` counts from 0, `estimator` has the rounds so far, uncalibrated,
            and ``locals["validation_loss"]`` is None without validation rows.

        Returns
        -------
        self : estimator
            The fitted estimator.
        """
        eval_set = as_eval_set(eval_set, X_val, y_val, sample_weight_val)
        target = encode_target(y, self._task)
        request = self._request(target)
        spell_category_orders(request.params, X)
        features, learners = None, None
        if request.custom_learner is not None:
            request.learner = self._learner_fitter(request, X, target)
            learners = request.learner.learners
            table = _table_without_columns(request.learner.tables[0])
        elif is_on_device(X):
            check_two_dimensions(tuple(X.shape))
            check_not_empty(tuple(X.shape))
            table = _table_without_columns(X)
            features = device_features(X)
        else:
            table = to_table(X, n_jobs=self._checked_n_jobs())
            check_not_empty(table.shape)
        data = target.dataset(table, sample_weight)
        # The engine has its own copy of the labels, so ours can be freed before the fit.
        del target
        if eval_set is not None:
            request.validation = self._validation(request, eval_set)
        request.groups = encode_groups(groups, table.shape[0])
        request.fit_init = fitter = self._init_fitter(X, y, sample_weight, eval_set)
        init, has_names = fitter.initial if fitter else None, has_text_names(X)
        if monitor is not None:
            copy_with = partial(self._copy_with, learners=learners, has_names=has_names, init=init)
            request.after_round = round_callback(monitor, copy_with)
        model, messages = _engine.fit(data, features, request)
        self._set_fitted_model(model, messages, learners, has_names=has_names, init=init)
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, which `stumpwise.load`, the command and the Rust crate read.

        Parameters
        ----------
        path : str or path-like
            The file to write or replace. A name that ends in `.bin` gets the binary encoding,
            which is smaller and quicker. Any other gets JSON.

        Raises
        ------
        ValueError
            If the weak learner is not one of the built-in trees. Pickle such a model.
        """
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
    def estimators_(self) -> Any:
        """The weak learners, one for each round."""
        from stumpwise._trees import build_trees

        if self._ensemble.has_custom_learner and self._learners is not None:
            return self._learners.fitted
        return build_trees(self._ensemble, self.n_features_in_)

    @property
    def estimator_(self) -> Any:
        """The unfitted weak learner."""
        from stumpwise._trees import unfitted_tree

        model = self._ensemble
        return unfitted_tree(model) if self.estimator is None else self.estimator

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the decrease in impurity. The shares sum to 1, or are all 0."""
        model = self._ensemble
        if self._learners is None:
            return model.feature_importances()
        if not model.has_custom_learner:
            # No round of the custom learner was kept, so the model is a constant.
            return np.zeros(self.n_features_in_)
        shares = [learner.feature_importances_ for learner in self._learners.fitted]
        return np.average(shares, axis=0, weights=model.votes)

    @property
    def feature_counts_(self) -> np.ndarray:
        """How many splits chose each feature."""
        model = self._ensemble
        if self._learners is not None:
            raise AttributeError("feature_counts_ needs the built-in trees, not another estimator")
        return model.feature_counts()

    def __len__(self) -> int:
        return self._ensemble.n_rounds

    def __bool__(self) -> bool:
        # Without this, `if estimator:` would ask an unfitted one for its length.
        return True

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __getstate__(self) -> dict[str, Any]:
        # `estimators_` is only a cache, and is far larger than the model.
        state = dict(super().__getstate__())
        state.pop("estimators_", None)
        # skops stores only plain data, and MLflow saves with skops.
        if self.__sklearn_is_fitted__():
            state["_fitted_model"] = self._fitted_model.to_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(model_file := state.get("_fitted_model"), bytes):
            state = state | {"_fitted_model": _engine.Model(model_file)}
        super().__setstate__(state)

    def __copy__(self) -> Self:
        # The default goes through the state, and so would write and read the whole model.
        copied: Any = object.__new__(type(self))
        vars(copied).update(vars(self))
        vars(copied).pop("estimators_", None)
        return copied

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.sparse = inputs.allow_nan = True
        is_custom_learner = (
            self.estimator is not None and engine_tree_params(self.estimator, self._task) is None
        )
        if is_custom_learner and hasattr(self.estimator, "__sklearn_tags__"):
            learner_inputs = get_tags(self.estimator).input_tags
            inputs.sparse, inputs.allow_nan = learner_inputs.sparse, learner_inputs.allow_nan
        return tags

    @property
    def _model(self) -> _engine.Model:
        """The fitted model, for whatever needs it to make the predictions by itself."""
        if self._init is not None:
            raise ValueError(
                "this needs a model that is only trees, but this one starts from the predictions "
                "of its init estimator. It can predict, and be pickled"
            )
        return self._ensemble

    @property
    def _ensemble(self) -> _engine.Model:
        try:
            return self._fitted_model
        except AttributeError:
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted yet: call fit first.") from None

    def _checked_n_jobs(self) -> int | None:
        if self.n_jobs is None or (isinstance(self.n_jobs, int | np.integer) and self.n_jobs != 0):
            return self.n_jobs
        raise ValueError(f"n_jobs must be None or a whole number but 0, and is {self.n_jobs!r}")

    def _request(self, target: Target) -> FitRequest:
        request = self._make_request({name: getattr(self, name) for name in self._defaults}, target)
        request.target_name, request.label_type = target.name, target.label_type
        if self.warm_start and self.__sklearn_is_fitted__():
            request.warm_start = self._ensemble
        return request

    def _make_request(self, values: dict[str, Any], target: Target) -> FitRequest:
        return make_request(values, self._defaults, self._task, target.labels)

    @classmethod
    def _params_of(cls, model: _engine.Model) -> dict[str, Any]:
        return params_from_model(model, cls._defaults)

    def _init_fitter(self, X: Any, y: Any, sample_weight: Any, eval_set: Any) -> InitFitter | None:
        return None

    def _learner_fitter(self, request: FitRequest, X: Any, target: Target) -> LearnerFitter:
        X, columns = to_learner_input(X)
        target, classes = spelled_as_classes(target, request.warm_start), None
        if target.labels is not None:
            classes = np.sort(labels_to_array(target.labels, target.label_type))
        use_probabilities = request.params.get("algorithm") == "SAMME.R"
        learners = Learners(X.shape[1], columns, classes, use_probabilities)
        if request.warm_start is not None and self._learners is not None:
            X = self._learners.prepare_features(X)
            # The fit appends to a copy of the list, so that a failure leaves ours as it was.
            learners = replace(self._learners, fitted=self._learners.fitted.copy())
            if classes is not None and learners.classes is not None:
                learners.classes = np.union1d(learners.classes, classes)
        return LearnerFitter(request.custom_learner, learners, X, target.array)

    def _validation(self, request: FitRequest, eval_set: Any) -> _engine.Dataset:
        """`eval_set` as a data set. A custom learner is also given its features to predict."""
        X, y, *sample_weight = unpack_eval_set(eval_set)
        try:
            if request.learner is None:
                table = to_table(X, n_jobs=self._checked_n_jobs())
            else:
                request.learner.tables.append(request.learner.learners.prepare_features(X))
                table = _table_without_columns(request.learner.tables[1])
            return encode_target(y, self._task).dataset(table, *sample_weight)
        except ValueError as error:
            raise ValueError(f"eval_set: {error}") from error

    def _set_fitted_model(
        self,
        model: _engine.Model,
        messages: list[str] | None = None,
        learners: Learners | None = None,
        *,
        has_names: bool = True,
        init: InitialEstimator | None = None,
    ) -> None:
        """Sets every fitted attribute from `model`, and issues the engine's warnings.

        `has_names` is false for a frame whose column labels are not all text, which by
        scikit-learn's convention gives no `feature_names_in_`.
        """
        labels = model.classes
        if labels is not None:
            self.classes_ = labels_to_array(labels, model.label_type)
            self.n_classes_ = len(labels)
        for name in ("estimators_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self._fitted_model, self._learners, self._init = model, learners, init
        self.n_features_in_, names = model.n_features, model.feature_names
        if learners is not None:
            # Early stopping may have gone back to an earlier round.
            del learners.fitted[model.n_rounds :]
            self.n_features_in_, names = learners.n_features, learners.columns
        if names is not None and has_names:
            self.feature_names_in_ = np.array(names, dtype=object)
        self.n_estimators_ = model.n_rounds
        self.stop_reason_ = model.stop_reason
        self._set_figures_of_rounds(model)
        for message in messages or ():
            warnings.warn(message, UserWarning, stacklevel=3)

    def _set_figures_of_rounds(self, model: _engine.Model) -> None:
        # As in scikit-learn, both arrays have `n_estimators` entries even if the fit ended early.
        self.estimator_weights_ = np.append(model.votes, np.zeros(model.n_unused_rounds))
        self.estimator_errors_ = np.append(model.errors, np.ones(model.n_unused_rounds))

    def _copy_with(
        self,
        model: _engine.Model,
        learners: Learners | None,
        has_names: bool,
        init: InitialEstimator | None = None,
    ) -> Self:
        """A copy of this estimator that holds the rounds of a fit which is still going on."""
        estimator = copy.copy(self)
        if learners is not None:
            learners = replace(learners, fitted=learners.fitted.copy())
        estimator._set_fitted_model(model, learners=learners, has_names=has_names, init=init)
        return estimator

    def _table(self, X: Any) -> _engine.Table:
        """X for the fitted model's trees."""
        model = self._ensemble
        if self._learners is not None:
            return _table_without_columns(self._learners.prepare_features(X))
        table = to_table(X, model, self._checked_n_jobs())
        if messages := table.warnings(model):
            issue_warnings(messages)
        return table

    def _dataset(self, X: Any, y: Any, sample_weight: Any = None) -> _engine.Dataset:
        """Labelled rows for the fitted model's trees."""
        return encode_target(y, self._task).dataset(self._table(X), sample_weight)

    def _output(self, X: Any, output: _engine.Output) -> np.ndarray:
        """One kind of prediction, for which every public method is a thin wrapper."""
        model, learners = self._ensemble, self._learners
        if self._init is not None:
            trees = _engine.predict(model, self._table(X), "scores", self._checked_n_jobs())
            return _engine.output_after_init(model, trees, self._init.predictions(X), output)
        if learners is not None and model.has_custom_learner:
            *_, scores = learners.running_scores(model, learners.prepare_features(X))
            return scores.read(output)
        if learners is None and can_predict_from_csr(X) and model.has_only_numbers:
            return _engine.predict_sparse_rows(model, csr_arrays(X), output, self._checked_n_jobs())
        return _engine.predict(model, self._table(X), output, self._checked_n_jobs())

    def _staged_output(self, X: Any, output: _engine.Output) -> Iterator[np.ndarray]:
        model, learners = self._ensemble, self._learners
        if self._init is not None:
            staged = _engine.Staged(model, self._table(X), "scores", self._checked_n_jobs())
            initial = self._init.predictions(X)
            return (_engine.output_after_init(model, trees, initial, output) for trees in staged)
        if learners is not None and model.has_custom_learner:
            stages = learners.running_scores(model, learners.prepare_features(X))
            return (scores.read(output) for scores in stages)
        return _engine.Staged(model, self._table(X), output, self._checked_n_jobs())


def as_eval_set(eval_set: Any, X_val: Any, y_val: Any, sample_weight_val: Any) -> Any:
    """The validation rows under either of their names, as `eval_set` has them."""
    if X_val is None and y_val is None and sample_weight_val is None:
        return eval_set
    if eval_set is not None:
        raise ValueError(
            "eval_set cannot be combined with X_val and y_val: they are the same thing"
        )
    if X_val is None or y_val is None:
        raise ValueError("validation rows need both X_val and y_val")
    return X_val, y_val, sample_weight_val


def unpack_eval_set(eval_set: Any) -> tuple[Any, ...]:
    # Other boosters take a list of pairs.
    if isinstance(eval_set, list) and len(eval_set) == 1:
        eval_set = eval_set[0]
    if not isinstance(eval_set, tuple) or len(eval_set) not in (2, 3):
        raise ValueError("eval_set must be one tuple, (X, y) or (X, y, sample_weight)")
    return eval_set


def _table_without_columns(X: Any) -> _engine.Table:
    """A table of the right length, for features that a custom learner or a GPU holds."""
    return _engine.Table.from_columns(X.shape[0], [])
