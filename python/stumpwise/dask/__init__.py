"""AdaBoost on Dask arrays and data frames: the one-machine model, even if a worker is lost."""

from importlib.util import find_spec

if not all(map(find_spec, ("dask", "distributed", "tqdm"))):
    raise ImportError("stumpwise.dask needs Dask: pip install 'stumpwise[dask]'")

from stumpwise.dask._cluster import ClusterError
from stumpwise.dask._crew import ClusterStats
from stumpwise.dask._estimators import AdaBoostClassifier, AdaBoostRegressor

__all__ = ["AdaBoostClassifier", "AdaBoostRegressor", "ClusterError", "ClusterStats"]
