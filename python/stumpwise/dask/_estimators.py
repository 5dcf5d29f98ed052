"""The ordinary estimators, with `fit` on a cluster and lazy predictions."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self

import dask
import numpy as np
from distributed import Client, get_client

from stumpwise import _engine, _estimators
from stumpwise._base import BaseAdaBoost, unpack_eval_set
from stumpwise._request import FitRequest
from stumpwise._targets import Target, encode_target
from stumpwise.dask import _predict
from stumpwise.dask._actors import ActorPool
from stumpwise.dask._cluster import Cluster, ClusterError
from stumpwise.dask._partitions import aligned_partitions, compute_blocks, is_lazy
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


class _DaskMixin(BaseAdaBoost):
    """What the two estimators on a cluster share."""

    _local_class: ClassVar[type[Any]]
    client: Client | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, eval_set: Any = None) -> Self:
        """Boost on rows that stay on the workers. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            Numbers, text, categories, booleans and dates, with or without missing values.
        y, sample_weight : Dask array or series of shape (n_samples,)
            In the same partitions as X. For an array X of known chunks, any array-like.
        eval_set : (X, y) or (X, y, sample_weight), default=None
            Validation rows for early stopping and calibration. They are brought to this process.

        Raises
        ------
        ClusterError
            If the cluster fails past recovery. Its `unfinished` holds the finished rounds.
        """
        print_rounds = self._check_request().on_progress
        rounds = self.get_params()["n_estimators"]
        partitions = aligned_partitions(X, y, sample_weight)
        with (
            Cluster(self.client or get_client()) as cluster,
            ProgressBar(print_rounds, rounds) as bar,
        ):
            bar.stage("reading")
            blocks, target = compute_blocks(cluster, partitions, self._task)
            request = self._cluster_request(target, eval_set, cluster.client)
            settings = ShardSettings(self._task, target.array.dtype, self._checked_n_jobs())
            pool = ActorPool(cluster, blocks, settings)
            request.on_progress = bar
            bar.stats = pool.stats
            bar.stage("binning")
            model, messages, failure = _engine.fit_on_cluster(pool.exchange, request)
        has_names = all(isinstance(label, str) for label in getattr(X, "columns", ()))
        if isinstance(failure, ClusterError):
            failure.unfinished = self._unfinished_estimator(model, request.warm_start, has_names)
        if failure is not None:
            raise failure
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
        vars(local).update(self.__getstate__())
        for name in ("client", "cluster_stats_", "_sklearn_version"):
            vars(local).pop(name, None)
        return local

    @classmethod
    def resume(cls, fitted: Any, client: Client | None = None) -> Self:
        """The reverse of `to_local`, as for a loaded model. Its `fit` adds rounds to it."""
        if getattr(fitted, "_task", None) != cls._task or fitted._learners is not None:
            raise TypeError(f"resume needs a stumpwise.{cls.__name__} of the built-in trees")
        resumed = cls(**fitted.get_params(deep=False) | {"client": client, "warm_start": True})
        resumed._set_fitted_model(fitted._model, has_names=hasattr(fitted, "feature_names_in_"))
        return resumed

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"client": None}

    def __sklearn_clone__(self) -> Self:
        # scikit-learn would make a deep copy of the client.
        clone = super(_DaskMixin, copy.copy(self)).__sklearn_clone__()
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
        if request.custom_learner is not None or request.loss is not None:
            raise ValueError(
                "a loss function, or an estimator other than a decision tree, needs all rows in "
                "one process, so it cannot be used on a cluster"
            )
        if (device := request.run_options.get("device", "cpu")) != "cpu":
            raise ValueError(f"device must be cpu on a cluster, but is {device!r}")
        return request

    def _cluster_request(self, target: Target, eval_set: Any, client: Client) -> FitRequest:
        request = self._request(target)
        if eval_set is not None:
            parts = dask.compute(*unpack_eval_set(eval_set), traverse=False, scheduler=client)
            request.validation = self._validation(request, parts)
        return request

    def _unfinished_estimator(
        self, model: _engine.Model, earlier: _engine.Model | None, has_names: bool
    ) -> Self:
        # A warm start can fail while it is still replaying the rounds that it began with.
        if earlier is not None and earlier.n_rounds > model.n_rounds:
            model = earlier
        unfinished = self.__sklearn_clone__().set_params(warm_start=True)
        # A random generator would give the remaining rounds another seed.
        unfinished.set_params(random_state=model.params.get("random_state"))
        unfinished._set_fitted_model(model, has_names=has_names)
        return unfinished


class AdaBoostClassifier(_DaskMixin, _estimators.AdaBoostClassifier):
    __doc__ = _DOC.format(name="AdaBoostClassifier")
    _local_class = _estimators.AdaBoostClassifier
    __init__ = _with_client(_estimators.AdaBoostClassifier.__init__)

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


class AdaBoostRegressor(_DaskMixin, _estimators.AdaBoostRegressor):
    __doc__ = _DOC.format(name="AdaBoostRegressor")
    _local_class = _estimators.AdaBoostRegressor
    __init__ = _with_client(_estimators.AdaBoostRegressor.__init__)

    def predict(self, X: Any) -> Any:
        """Each row's number, lazily for a Dask collection."""
        return self._apply("predict", X)
