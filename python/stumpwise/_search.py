"""The estimators that choose their own parameters by cross-validation."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, _safe_indexing, indexable
from sklearn.utils.validation import check_is_fitted

from stumpwise import _engine
from stumpwise._device import HostScoreMixin, on_host
from stumpwise._estimators import AdaBoostClassifier, AdaBoostRegressor
from stumpwise._params import RUN_OPTIONS
from stumpwise._request import params_of, plain_data
from stumpwise._tables import check_not_empty, has_text_names, table_of
from stumpwise._targets import Target, target_of, weights_of

_GROUP_FOLDS = 5
_SEARCH_PARAMS = ("param_grid", "cv", "scoring")

_DOC = """

    Parameters
    ----------
    param_grid : dict or list of dicts, default=None
        Parameters of `{plain}` with the values to try, as for `GridSearchCV`. Without
        `n_estimators`, the search finds the rounds. None is the default search.
    cv : int, splitter or iterable of (train, test), default=None
        A number of shuffled folds, which keep any class shares. None is 5, of which tables of
        5,000 rows or more use only the first few.
    scoring : str or callable, default=None
        Any of scikit-learn's scorings, or `scorer(estimator, X, y)`. None is {scoring}.
    {shared}, n_jobs, device
        As for `{plain}`. They hold for every candidate.
    verbose : int, default=0
        Above 0, print each score.

    Attributes
    ----------
    best_estimator_ : {plain}
        The best candidate, fitted to all rows. Its methods and fitted attributes, such as `save`
        and `feature_importances_`, can also be reached through this object.
    best_params_ : dict
        Its parameters.
    best_score_ : float
        Its mean score over the folds.
    best_index_ : int
        Its position in `cv_results_`.
    cv_results_ : dict
        Columns named as `GridSearchCV` names them, with a row for each candidate and round count.
    n_splits_ : int
        The number of folds that were used.
    """


@dataclass
class Search:
    """All that a search needs but its rows."""

    fixed: dict[str, Any]
    grid: list[dict[str, Any]]
    run_options: dict[str, Any]
    folds: int | list[tuple[np.ndarray, ...]] | None
    target_name: str | None
    label_type: str | None
    scoring: str | None = None
    scorer: Callable[[_engine.Model, np.ndarray], float] | None = None
    on_outcomes: Callable[[list[dict[str, Any]]], None] | None = None


class BaseAdaBoostCV(BaseEstimator):
    _plain: ClassVar[type[AdaBoostClassifier | AdaBoostRegressor]]
    param_grid: Any
    cv: Any
    scoring: Any
    verbose: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Search, and fit the best candidate. If this fails, the estimator stays as it was.

        X, y and `sample_weight` are as for the plain estimator, and the weights also count in
        the scores. Rows with the same value in `groups` stay in the same fold.
        """
        X, groups = on_host(X), on_host(groups)
        target, best = target_of(y, self._plain._task), self._candidate({})
        request, table = best._request(target), table_of(X, n_jobs=best._threads())
        check_not_empty(table.shape)
        data, candidates = target.dataset(table, sample_weight), self._candidates()
        grid = [self._settings(candidate, target) for candidate in candidates]
        folds = self._folds(X, target, groups)
        search = Search(
            request.params, grid, request.run_options, folds, target.name, target.label_type
        )
        if self.scoring is None or _engine.is_built_in_scoring(self.scoring):
            search.scoring = self.scoring
        else:
            search.scorer = self._scorer(X, target, weights_of(sample_weight, table.shape[0]))
        search.on_outcomes = _print_outcomes if self.verbose else None
        model, notes, outcomes, self.best_index_ = _engine.tune(data, search)

        for outcome in outcomes if candidates else ():
            rounds = {"n_estimators": outcome["params"]["n_estimators"]}
            outcome["params"] = rounds | candidates[outcome["candidate"]]
        self.cv_results_, chosen = _columns(outcomes), outcomes[self.best_index_]
        self.best_params_, self.best_score_ = chosen["params"], chosen["mean_score"]
        self.n_splits_ = len(chosen["fold_scores"])
        self.best_estimator_ = self._candidate(self.best_params_)
        self.best_estimator_._adopt(model, named=has_text_names(X))
        for note in notes:
            warnings.warn(note, UserWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """What `best_estimator_` predicts."""
        return self._best().predict(X)

    def __getattr__(self, name: str) -> Any:
        if name in self._borrowed():
            return getattr(self.best_estimator_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._borrowed()})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _borrowed(self) -> set[str]:
        """The methods and fitted attributes of the best estimator."""
        if (best := vars(self).get("best_estimator_")) is None:
            return set()
        names = {*vars(best), *dir(type(best))} - best._defaults.keys()
        return {name for name in names if not name.startswith(("_", "set_"))}

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _candidate(self, params: dict[str, Any]) -> Any:
        shared = self.get_params(deep=False)
        return self._plain(**{n: shared[n] for n in shared if n not in _SEARCH_PARAMS} | params)

    def _candidates(self) -> list[dict[str, Any]]:
        from sklearn.model_selection import ParameterGrid

        if self.param_grid is None:
            return []
        if not (candidates := list(ParameterGrid(self.param_grid))):
            raise ValueError("param_grid is empty: pass None for the default search")
        return candidates

    def _settings(self, candidate: dict[str, Any], target: Target) -> dict[str, Any]:
        """A candidate as the engine spells it."""
        for name in candidate:
            if name not in self._plain._defaults or name in (*RUN_OPTIONS, "warm_start"):
                raise ValueError(f"param_grid names {name!r}, which is not a parameter to search")
        request = self._plain(**candidate)._request(target)
        if request.outside_estimator is not None or request.loss is not None:
            raise ValueError(
                "param_grid cannot be combined with another estimator or a loss of your own: "
                f"use GridSearchCV on {self._plain.__name__}"
            )
        named = {name: plain_data(candidate[name]) for name in candidate if name != "estimator"}
        return named | request.params

    def _folds(self, X: Any, target: Target, groups: Any) -> Any:
        from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

        cv = self.cv
        if isinstance(cv, Integral) and int(cv) < 2:
            raise ValueError(f"cv must be at least 2, but is {cv}")
        if cv is None or isinstance(cv, Integral):
            if groups is None:
                return cv
            cv = (GroupKFold if target.labels is None else StratifiedGroupKFold)(cv or _GROUP_FOLDS)
        rows = np.arange(len(target.cells), dtype=np.uint32)
        splits = check_cv(cv).split(X, target.cells, groups)
        return [tuple(rows[part] if len(part) else rows[:0] for part in split) for split in splits]

    def _scorer(self, X: Any, target: Target, weights: np.ndarray | None) -> Any:
        from sklearn.metrics import check_scoring

        if isinstance(self.scoring, list | tuple | set | Mapping):
            raise ValueError(f"scoring must be one name or function, but is {self.scoring!r}")
        scorer, (X,) = check_scoring(self._plain(), self.scoring), indexable(X)

        def score(model: _engine.Model, rows: np.ndarray) -> float:
            estimator, rows = (
                self._candidate(params_of(model, self._plain._defaults)),
                rows.astype(int),
            )
            estimator._adopt(model, named=has_text_names(X))
            more = {} if weights is None else {"sample_weight": weights[rows]}
            return scorer(estimator, _safe_indexing(X, rows), target.cells[rows], **more)

        return score


class AdaBoostClassifierCV(HostScoreMixin, ClassifierMixin, BaseAdaBoostCV):
    __doc__ = "Chooses an AdaBoostClassifier's algorithm, depth, rate and rounds." + _DOC.format(
        plain="AdaBoostClassifier",
        scoring="log loss",
        shared="class_weight, calibration, categorical_features, random_state",
    )

    _plain = AdaBoostClassifier

    def __init__(
        self,
        param_grid: Any = None,
        *,
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        calibration: str = "auto",
        categorical_features: Any = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        verbose: int = 0,
    ) -> None:
        self.param_grid, self.cv, self.scoring = param_grid, cv, scoring
        self.class_weight, self.calibration = class_weight, calibration
        self.categorical_features, self.random_state = categorical_features, random_state
        self.n_jobs, self.device, self.verbose = n_jobs, device, verbose

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each of `classes_`."""
        return self._best().predict_proba(X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return self._best().predict_log_proba(X)

    def decision_function(self, X: Any) -> np.ndarray:
        """The vote of `best_estimator_`."""
        return self._best().decision_function(X)


class AdaBoostRegressorCV(HostScoreMixin, RegressorMixin, BaseAdaBoostCV):
    __doc__ = "Chooses an AdaBoostRegressor's algorithm, depth, rate and rounds." + _DOC.format(
        plain="AdaBoostRegressor", scoring="RMSE", shared="categorical_features, random_state"
    )

    _plain = AdaBoostRegressor

    def __init__(
        self,
        param_grid: Any = None,
        *,
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
        categorical_features: Any = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        verbose: int = 0,
    ) -> None:
        self.param_grid, self.cv, self.scoring = param_grid, cv, scoring
        self.categorical_features, self.random_state = categorical_features, random_state
        self.n_jobs, self.device, self.verbose = n_jobs, device, verbose


def _columns(outcomes: list[dict[str, Any]]) -> dict[str, Any]:
    params = [outcome["params"] for outcome in outcomes]
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for own in params for name in own):
        values = np.fromiter((own.get(name) for own in params), object)
        columns[f"param_{name}"] = np.ma.array(values, mask=[name not in own for own in params])
    columns["params"] = params
    for fold, scores in enumerate(np.array([outcome["fold_scores"] for outcome in outcomes]).T):
        columns[f"split{fold}_test_score"] = scores
    for figure in ("mean", "std"):
        columns[f"{figure}_test_score"] = np.array([own[f"{figure}_score"] for own in outcomes])
    losses = -columns["mean_test_score"]
    columns["rank_test_score"] = (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32)
    return columns


def _print_outcomes(outcomes: list[dict[str, Any]]) -> None:
    for outcome in outcomes:
        params = ", ".join(f"{name}={value!r}" for name, value in outcome["params"].items())
        print(f"{params}: {outcome['mean_score']:.6g}", flush=True)
