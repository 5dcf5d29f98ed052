"""The ordinary estimators, with `fit` on a cluster and lazy predictions."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from distributed import Client, get_client

from stumpwise import _engine, _estimators
from stumpwise._base import BaseBoosting, as_eval_set, unpack_eval_set
from stumpwise._constraints import spell_category_orders
from stumpwise._monitor import round_callback
from stumpwise._request import FitRequest
from stumpwise._targets import encode_target
from stumpwise.dask import _predict
from stumpwise.dask._actors import ActorPool
from stumpwise.dask._cluster import Cluster, ClusterError
from stumpwise.dask._groups import gather_groups, group_tasks
from stumpwise.dask._partitions import (
    aligned_partitions,
    compute_blocks,
    is_lazy,
    prepare_partitions,
)
from stumpwise.dask._progress import ProgressBar
from stumpwise.dask._worker import ShardSettings

_DOC = """`stumpwise.{name}` on a Dask cluster. The saved model is the same, byte for byte.

    It has that class's parameters and attributes, and these.

    Parameters
    ----------
    client : distributed.Client, default=None
        The cluster to fit on, if not the current client's. It is not pickled.
    n_jobs : int, default=None
        The threads on each worker. The default is as many as the worker has.

    Attributes
    ----------
    cluster_stats_ : ClusterStats
        The workers, recoveries, round trips and bytes of the last fit.
    """


def _with_client(init: Callable[..., None]) -> Callable[..., None]:
    """The constructor with one more parameter, in the signature that scikit-learn reads."""

    def __init__(self: Any, *args: Any, client: Client | None = None, **params: Any) -> None:
        init(self, *args, **params)
        self.client = client

    signature, client = inspect.signature(init), inspect.signature(__init__).parameters["client"]
    parameters = [*signature.parameters.values(), client]
    vars(__init__)["__signature__"] = signature.replace(parameters=parameters)
    return __init__


def _refuse_lazy(X: Any) -> None:
    if is_lazy(X):
        raise TypeError(
            "this method needs all its rows in this process: compute a sample of X first, "
            "or apply the method of to_local() to each partition"
        )


@dataclass(frozen=True)
class _FitData:
    """The data that `fit` was given, lazy or not."""

    X: Any
    y: Any
    sample_weight: Any
    groups: Any
    #: The parts of `eval_set`, or none.
    validation: tuple[Any, ...]

    def arguments(self) -> list[Any]:
        return [self.X, self.y, self.sample_weight, self.groups, *self.validation]


class _DaskMixin(BaseBoosting):
    """What the estimators on a cluster share."""

    _local_class: ClassVar[type[Any]]
    client: Client | None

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
        """Boost on rows that stay on the workers. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            Numbers, text, categories, booleans and dates, with or without missing values.
        y, sample_weight : Dask array or series of shape (n_samples,)
            In the same partitions as X. For an array X of known chunks, any array-like.
        groups : Dask array or series, or array-like, of shape (n_samples,), default=None
            Rows of one group stay together in whatever early stopping and calibration hold out.
            A number for each row is brought to this process.
        eval_set : (X, y) or (X, y, sample_weight), default=None
            Validation rows for early stopping and calibration. They are brought to this process.
        X_val, y_val, sample_weight_val : Dask collection or array-like, default=None
            The parts of `eval_set` one by one.
        monitor : callable, default=None
            Called in this process after each round, as ``monitor(i, estimator, locals)``. It ends
            the fit by returning True.

        Returns
        -------
        self : estimator
            The fitted estimator.

        Raises
        ------
        ClusterError
            If the cluster fails past recovery. Its `unfinished` holds the finished rounds.
        """
        eval_set = as_eval_set(eval_set, X_val, y_val, sample_weight_val)
        validation = () if eval_set is None else unpack_eval_set(eval_set)
        data = _FitData(X, y, sample_weight, groups, validation)
        has_names = all(isinstance(label, str) for label in getattr(X, "columns", ()))
        to_estimator = partial(self._copy_with, learners=None, has_names=has_names)
        after_round = None if monitor is None else round_callback(monitor, to_estimator)
        bar = ProgressBar(self._check_request().on_progress, self.get_params()["n_estimators"])
        model = self._model if self.warm_start and self.__sklearn_is_fitted__() else None
        try:
            with bar, Cluster(self.client or get_client(), data.arguments()) as cluster:
                bar.stage("reading")
                pool, request = self._read(cluster, data)
                request.on_progress, request.after_round = bar, after_round
                bar.stats = pool.stats
                bar.stage("binning")
                model, messages, failure = _engine.fit_on_cluster(pool.exchange, request)
                if failure is not None:
                    raise failure
        except ClusterError as error:
            if model is not None:
                error.unfinished = self._unfinished_estimator(model, has_names)
            raise
        self._set_fitted_model(model, messages, has_names=has_names)
        self.cluster_stats_ = pool.stats
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, or a regressor's R². Rows in a Dask collection stay on the workers."""
        if not is_lazy(X):
            return self.to_local().score(X, y, sample_weight)
        return _predict.score(self._single_threaded_copy(), X, y, sample_weight, self.client)

    def to_local(self) -> Any:
        """The ordinary estimator, with the same parameters and fitted model. It needs no Dask."""
        local = self._local_class()
        vars(local).update(vars(self))
        for name in ("client", "cluster_stats_", "estimators_"):
            vars(local).pop(name, None)
        return local

    @classmethod
    def resume(cls, fitted: Any, client: Client | None = None) -> Self:
        """The reverse of `to_local`, as for a loaded model. Its `fit` adds rounds to it."""
        if not isinstance(fitted, cls._local_class) or fitted._learners is not None:
            raise TypeError(f"resume needs a stumpwise.{cls.__name__} of the built-in trees")
        resumed = cls(**fitted.get_params(deep=False) | {"client": client, "warm_start": True})
        resumed._set_fitted_model(fitted._model, has_names=hasattr(fitted, "feature_names_in_"))
        return resumed

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"client": None}

    def __sklearn_clone__(self) -> Self:
        # scikit-learn would make a deep copy of the client.
        without_client = copy.copy(self)
        without_client.client = None
        clone = super(_DaskMixin, without_client).__sklearn_clone__()
        clone.client = self.client
        return clone

    def _apply(self, method: str, X: Any) -> Any:
        if is_lazy(X):
            return _predict.predict_lazily(self._single_threaded_copy(), method, X)
        return getattr(self.to_local(), method)(X)

    def _single_threaded_copy(self) -> Any:
        """The local estimator for Dask's tasks, of which one already runs on every thread."""
        self._model  # noqa: B018 - raises if there is none
        return self.to_local().set_params(n_jobs=1)

    def _table(self, X: Any) -> _engine.Table:
        _refuse_lazy(X)
        return super()._table(X)

    def _dataset(self, X: Any, y: Any, sample_weight: Any = None) -> _engine.Dataset:
        # This comes before y is converted, which would compute a lazy one.
        _refuse_lazy(X)
        return super()._dataset(X, y, sample_weight)

    def _check_request(self) -> FitRequest:
        """Refuses bad parameters before any data is computed.

        It works on a clone, so that no seed is drawn from the user's random generator.
        """
        request = self.__sklearn_clone__()._request(encode_target(np.empty(0), self._task))
        self._checked_n_jobs()
        has_init = request.params.get("init") == "custom"
        if request.custom_learner is not None or request.loss is not None or has_init:
            raise ValueError(
                "a loss function, an init estimator, or an estimator other than a decision tree, "
                "needs all rows in one process, so it cannot be used on a cluster"
            )
        if (device := request.run_options.get("device", "cpu")) != "cpu":
            raise ValueError(f"device must be cpu on a cluster, but is {device!r}")
        return request

    def _read(self, cluster: Cluster, data: _FitData) -> tuple[ActorPool, FitRequest]:
        """Computes the training rows on the workers, and brings the rest of the data here."""
        partitions = aligned_partitions(data.X, data.y, data.sample_weight, cluster.compute)
        row_tasks = prepare_partitions(partitions, self._task)
        # In a graph of their own, the groups could be shuffled in another way than the rows.
        tasks = row_tasks + group_tasks(data.groups)
        futures = cluster.hold(cluster.client.compute(tasks, optimize_graph=False))
        blocks, target = compute_blocks(cluster, futures[: len(row_tasks)], self._task)
        request = self._request(target)
        spell_category_orders(request.params, data.X)
        request.groups = gather_groups(cluster, data.groups, futures[len(row_tasks) :], blocks)
        if data.validation:
            request.validation = self._validation(request, tuple(cluster.compute(data.validation)))
        settings = ShardSettings(self._task, target.array.dtype, self._checked_n_jobs())
        return ActorPool(cluster, blocks, settings), request

    def _unfinished_estimator(self, model: _engine.Model, has_names: bool) -> Self:
        unfinished = self.__sklearn_clone__().set_params(warm_start=True)
        if isinstance(
            self.get_params()["random_state"], np.random.RandomState | np.random.Generator
        ):
            # The generator would give the remaining rounds another seed.
            unfinished.set_params(random_state=model.params.get("random_state"))
        unfinished._set_fitted_model(model, has_names=has_names)
        return unfinished


class _DaskClassifier(_DaskMixin):
    def predict(self, X: Any) -> Any:
        """Each row's label, lazily for a Dask collection."""
        return self._apply("predict", X)

    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of `classes_`, lazily for a Dask collection."""
        return self._apply("predict_proba", X)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`, lazily for a Dask collection."""
        return self._apply("predict_log_proba", X)

    def decision_function(self, X: Any) -> Any:
        """Each row's scores, as on one machine, lazily for a Dask collection."""
        return self._apply("decision_function", X)


class _DaskRegressor(_DaskMixin):
    def predict(self, X: Any) -> Any:
        """Each row's number, lazily for a Dask collection."""
        return self._apply("predict", X)


class AdaBoostClassifier(_DaskClassifier, _estimators.AdaBoostClassifier):
    __doc__ = _DOC.format(name="AdaBoostClassifier")
    _local_class = _estimators.AdaBoostClassifier
    __init__ = _with_client(_estimators.AdaBoostClassifier.__init__)


class AdaBoostRegressor(_DaskRegressor, _estimators.AdaBoostRegressor):
    __doc__ = _DOC.format(name="AdaBoostRegressor")
    _local_class = _estimators.AdaBoostRegressor
    __init__ = _with_client(_estimators.AdaBoostRegressor.__init__)


class GradientBoostingClassifier(_DaskClassifier, _estimators.GradientBoostingClassifier):
    __doc__ = _DOC.format(name="GradientBoostingClassifier")
    _local_class = _estimators.GradientBoostingClassifier
    __init__ = _with_client(_estimators.GradientBoostingClassifier.__init__)


class GradientBoostingRegressor(_DaskRegressor, _estimators.GradientBoostingRegressor):
    __doc__ = _DOC.format(name="GradientBoostingRegressor")
    _local_class = _estimators.GradientBoostingRegressor
    __init__ = _with_client(_estimators.GradientBoostingRegressor.__init__)
