"""The estimators that choose their own parameters by cross-validation.

A *candidate* is one combination of parameters. An *outcome* is a candidate's scores at one number
of rounds, and becomes a row of `cv_results_`. The engine runs the whole search. Python supplies
the candidates, and any folds or scorer that only scikit-learn can make.
"""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, _safe_indexing, indexable
from sklearn.utils.validation import check_is_fitted

from stumpwise import _engine
from stumpwise._constraints import spell_category_orders
from stumpwise._device import HostScoreMixin, device_features, is_float_matrix_on_device, on_host
from stumpwise._estimators import AdaBoostClassifier, AdaBoostRegressor
from stumpwise._groups import encode_groups
from stumpwise._params import RUN_OPTIONS
from stumpwise._pickling import DefaultsOnUnpickleMixin
from stumpwise._request import FitRequest, params_from_model, to_python_value
from stumpwise._tables import check_not_empty, has_text_names, to_table
from stumpwise._targets import Target, check_sample_weight, encode_target

# The parameters of the search itself. All others are passed on to every candidate.
_SEARCH_PARAMS = ("param_grid", "cv", "scoring", "max_time")

_DOC = """

    Parameters
    ----------
    param_grid : dict or list of dicts, default=None
        Parameters of `{plain}` with the values to try, as for `GridSearchCV`. Without
        `n_estimators`, the search finds the rounds. None is the default search.
    cv : int, splitter or iterable of (train, test), default=None
        A number of shuffled folds, stratified for a classifier. None is 5, but to save time a
        larger table is scored on only some of them.
    scoring : str or callable, default=None
        Any of scikit-learn's scorings, or `scorer(estimator, X, y)`. None is {scoring}.
    max_time : float, default=None
        Seconds after which the search ends with the best model so far. It is the one setting that
        can make the result depend on the machine.
    {shared}, n_jobs, device
        As for `{plain}`. They hold for every candidate.
    verbose : int, default=0
        Above 0, print each score.

    Attributes
    ----------
    best_estimator_ : {plain}
        The final model, which is made of `members_`. Its methods and fitted attributes, such as
        `save` and `feature_importances_`, can also be reached through this object.
    members_ : list of dicts
        The `params` and the `weight` of each fit in the final model. The default search averages
        up to four if that scores better. A grid gives just the best candidate.
    score_ : float
        The final model's mean score over the folds.
    best_params_ : dict
        The parameters of the best single candidate, with which `{plain}` fits it again.
    best_score_ : float
        Its mean score over the folds.
    best_index_ : int
        Its position in `cv_results_`.
    cv_results_ : dict
        Columns named as `GridSearchCV` names them, with a row for each candidate and round count.
    n_splits_ : int
        The number of folds that were used.
    ran_out_of_time_ : bool
        Whether `max_time` cut the search short.
    positive_class_ : label or None
        With `scoring="average_precision"` and two classes, the class that the scores are for.
    """


@dataclass
class SearchRequest:
    """All that a search needs but its rows. The engine reads these fields by name."""

    #: The parameters that hold for every candidate.
    fixed: dict[str, Any]
    #: The candidates, or an empty list for the default ones.
    grid: list[dict[str, Any]]
    run_options: dict[str, Any]
    #: A number of folds, or the training and test rows of each.
    folds: int | list[tuple[np.ndarray, ...]] | None
    #: A number for each row, from `encode_groups`.
    groups: np.ndarray | None
    target_name: str | None
    label_type: str | None
    max_time: float | None
    scoring: str | None = None
    scorer: Callable[[_engine.Model, np.ndarray], float] | None = None
    on_outcomes: Callable[[list[dict[str, Any]]], None] | None = None


class BaseAdaBoostCV(DefaultsOnUnpickleMixin, BaseEstimator):
    """What the two searches share. Once fitted, they delegate to `best_estimator_`."""

    _estimator_class: ClassVar[type[AdaBoostClassifier | AdaBoostRegressor]]
    param_grid: Any
    cv: Any
    scoring: Any
    max_time: float | None
    verbose: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Search, and fit the best candidate. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X, y, sample_weight
            As for the estimator without CV. The weights also count in the scores.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same value stay in the same fold.

        Returns
        -------
        self : estimator
            The fitted search.
        """
        groups = on_host(groups)
        target = encode_target(y, self._estimator_class._task)
        template = self._candidate({})
        request = template._request(target)
        features = device_features(X) if _stays_on_device(X, request) else None
        if features is None:
            X = on_host(X)
            table = to_table(X, n_jobs=template._checked_n_jobs())
        else:
            table = _engine.Table.from_columns(features.shape[0], [])
        check_not_empty(table.shape if features is None else features.shape)
        data = target.dataset(table, sample_weight)
        candidates = self._candidates()
        search = SearchRequest(
            fixed=request.params,
            grid=[self._engine_params(candidate, target) for candidate in candidates],
            run_options=request.run_options,
            folds=self._folds(X, target, groups),
            groups=encode_groups(groups, table.shape[0]),
            target_name=target.name,
            label_type=target.label_type,
            max_time=self._checked_max_time(),
            on_outcomes=_print_outcomes if self.verbose else None,
        )
        for params in (search.fixed, *search.grid):
            spell_category_orders(params, X)
        if self.scoring is None or _engine.is_built_in_scoring(self.scoring):
            search.scoring = self.scoring
        else:
            weights = check_sample_weight(sample_weight, table.shape[0])
            search.scorer = self._scorer(X, target, weights)
        model, messages, results = _engine.tune(data, features, search)

        self._set_results(results, candidates)
        self.best_estimator_ = self._candidate(self.best_params_)
        self.best_estimator_._set_fitted_model(model, has_names=has_text_names(X))
        positive = results["positive_class"]
        self.positive_class_ = None if positive is None else self.best_estimator_.classes_[positive]
        for message in messages:
            warnings.warn(message, UserWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """What `best_estimator_` predicts."""
        return self._best().predict(X)

    def __getattr__(self, name: str) -> Any:
        if name in self._delegated_names():
            return getattr(self.best_estimator_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._delegated_names()})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _set_results(self, results: dict[str, Any], candidates: list[dict[str, Any]]) -> None:
        outcomes, members = results["outcomes"], results["members"]
        best = outcomes[results["best"]]
        if candidates:
            # The results show the user's own values, not the engine's spelling of them.
            for outcome in outcomes:
                rounds = {"n_estimators": outcome["params"]["n_estimators"]}
                outcome["params"] = rounds | candidates[outcome["candidate"]] | rounds
            members[0]["params"] = best["params"]
        self.cv_results_ = _cv_results(outcomes)
        self.best_index_, self.best_params_ = results["best"], best["params"]
        self.best_score_, self.n_splits_ = best["mean_score"], len(best["fold_scores"])
        self.members_, self.score_ = members, results["score"]
        self.ran_out_of_time_ = results["ran_out_of_time"]

    def _delegated_names(self) -> set[str]:
        """The methods and fitted attributes of the best estimator."""
        if (best := vars(self).get("best_estimator_")) is None:
            return set()
        names = {*vars(best), *dir(type(best))} - best._defaults.keys()
        return {name for name in names if not name.startswith(("_", "set_"))}

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _checked_max_time(self) -> float | None:
        given: Any = self.max_time
        if given is not None and (isinstance(given, bool) or not isinstance(given, Real)):
            raise ValueError(f"max_time must be a number of seconds or None, but is {given!r}")
        return self.max_time

    def _candidate(self, params: dict[str, Any]) -> Any:
        """An unfitted estimator with these parameters, and those that all candidates share."""
        own_params = self.get_params(deep=False)
        shared = {name: own_params[name] for name in own_params if name not in _SEARCH_PARAMS}
        return self._estimator_class(**(shared | params))

    def _candidates(self) -> list[dict[str, Any]]:
        from sklearn.model_selection import ParameterGrid

        if self.param_grid is None:
            return []
        if not (candidates := list(ParameterGrid(self.param_grid))):
            raise ValueError("param_grid is empty: pass None for the default search")
        return candidates

    def _engine_params(self, candidate: dict[str, Any], target: Target) -> dict[str, Any]:
        """A candidate as the engine spells it."""
        for name in candidate:
            if name not in self._estimator_class._defaults or name in (*RUN_OPTIONS, "warm_start"):
                raise ValueError(f"param_grid names {name!r}, which is not a parameter to search")
        request = self._estimator_class(**candidate)._request(target)
        if request.custom_learner is not None or request.loss is not None:
            raise ValueError(
                "param_grid cannot be combined with another estimator or a loss of your own: "
                f"use GridSearchCV on {self._estimator_class.__name__}"
            )
        named = {
            name: to_python_value(candidate[name]) for name in candidate if name != "estimator"
        }
        return named | request.params

    def _folds(self, X: Any, target: Target, groups: Any) -> Any:
        from sklearn.model_selection import check_cv

        cv = self.cv
        if isinstance(cv, Integral) and int(cv) < 2:
            raise ValueError(f"cv must be at least 2, but is {cv}")
        if cv is None or isinstance(cv, Integral):
            return cv
        rows = np.arange(len(target.array), dtype=np.uint32)
        splits = check_cv(cv).split(X, target.array, groups)
        # Indexing takes masks as well as positions. An empty list would be an array of floats.
        return [tuple(rows[part] if len(part) else rows[:0] for part in split) for split in splits]

    def _scorer(self, X: Any, target: Target, weights: np.ndarray | None) -> Any:
        from sklearn.metrics import check_scoring

        if isinstance(self.scoring, list | tuple | set | Mapping):
            raise ValueError(f"scoring must be one name or function, but is {self.scoring!r}")
        scorer = check_scoring(self._estimator_class(), self.scoring)
        (X,) = indexable(on_host(X))
        if weights is not None and not _takes_weights(scorer):
            # GridSearchCV does the same.
            message = "scoring takes no sample_weight, so the folds are scored without weights"
            warnings.warn(message, UserWarning, stacklevel=3)
            weights = None

        def score(model: _engine.Model, rows: np.ndarray) -> float:
            estimator = self._candidate(params_from_model(model, self._estimator_class._defaults))
            estimator._set_fitted_model(model, has_names=has_text_names(X))
            rows = rows.astype(int)
            options = {} if weights is None else {"sample_weight": weights[rows]}
            return scorer(estimator, _safe_indexing(X, rows), target.array[rows], **options)

        return score


class AdaBoostClassifierCV(HostScoreMixin, ClassifierMixin, BaseAdaBoostCV):
    __doc__ = "Chooses an AdaBoostClassifier's algorithm, depth, rate and rounds." + _DOC.format(
        plain="AdaBoostClassifier",
        scoring="log loss",
        shared="monotonic_cst, interaction_cst, class_weight, calibration, cost_matrix, "
        "categorical_features, time_ordered, random_state",
    )

    _estimator_class = AdaBoostClassifier

    def __init__(
        self,
        param_grid: Any = None,
        *,
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
        max_time: float | None = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        class_weight: str | Mapping[Any, float] | None = None,
        calibration: str = "auto",
        cost_matrix: Any = None,
        categorical_features: Any = "auto",
        time_ordered: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        verbose: int = 0,
    ) -> None:
        self.param_grid, self.cv, self.scoring = param_grid, cv, scoring
        self.monotonic_cst, self.interaction_cst = monotonic_cst, interaction_cst
        self.class_weight, self.calibration = class_weight, calibration
        self.cost_matrix = cost_matrix
        self.categorical_features, self.random_state = categorical_features, random_state
        self.max_time, self.time_ordered = max_time, time_ordered
        self.n_jobs, self.device, self.verbose = n_jobs, device, verbose

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each of `classes_`."""
        return self._best().predict_proba(X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return self._best().predict_log_proba(X)

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores of `best_estimator_`."""
        return self._best().decision_function(X)


class AdaBoostRegressorCV(HostScoreMixin, RegressorMixin, BaseAdaBoostCV):
    __doc__ = "Chooses an AdaBoostRegressor's algorithm, depth, rate and rounds." + _DOC.format(
        plain="AdaBoostRegressor",
        scoring="RMSE",
        shared="monotonic_cst, interaction_cst, categorical_features, time_ordered, random_state",
    )

    _estimator_class = AdaBoostRegressor

    def __init__(
        self,
        param_grid: Any = None,
        *,
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
        max_time: float | None = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "auto",
        time_ordered: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        verbose: int = 0,
    ) -> None:
        self.param_grid, self.cv, self.scoring = param_grid, cv, scoring
        self.monotonic_cst, self.interaction_cst = monotonic_cst, interaction_cst
        self.categorical_features, self.random_state = categorical_features, random_state
        self.max_time, self.time_ordered = max_time, time_ordered
        self.n_jobs, self.device, self.verbose = n_jobs, device, verbose


def _takes_weights(scorer: Any) -> bool:
    # A scorer from make_scorer takes any keyword, and passes it on to its metric.
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    return any(own.name == "sample_weight" or own.kind is own.VAR_KEYWORD for own in parameters)


def _cv_results(outcomes: list[dict[str, Any]]) -> dict[str, Any]:
    """The outcomes as the columns that `GridSearchCV` has."""
    all_params = [outcome["params"] for outcome in outcomes]
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for params in all_params for name in params):
        values = np.fromiter((params.get(name) for params in all_params), object)
        is_unset = [name not in params for params in all_params]
        columns[f"param_{name}"] = np.ma.array(values, mask=is_unset)
    columns["params"] = all_params
    fold_scores = np.array([outcome["fold_scores"] for outcome in outcomes])
    for fold, scores in enumerate(fold_scores.T):
        columns[f"split{fold}_test_score"] = scores
    for statistic in ("mean", "std"):
        scores = [outcome[f"{statistic}_score"] for outcome in outcomes]
        columns[f"{statistic}_test_score"] = np.array(scores)
    # Equal scores share the best of their ranks.
    losses = -columns["mean_test_score"]
    columns["rank_test_score"] = (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32)
    return columns


def _stays_on_device(X: Any, request: FitRequest) -> bool:
    """An array on a GPU is copied to the host if the search runs there, or has to encode it."""
    is_for_gpu = request.run_options.get("device", "cpu") != "cpu"
    has_categories = request.params.get("categorical_features") not in (None, "auto", [])
    return is_for_gpu and not has_categories and is_float_matrix_on_device(X)


def _print_outcomes(outcomes: list[dict[str, Any]]) -> None:
    for outcome in outcomes:
        params = ", ".join(f"{name}={value!r}" for name, value in outcome["params"].items())
        print(f"{params}: {outcome['mean_score']:.6g}", flush=True)
