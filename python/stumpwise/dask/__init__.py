"""Boosting on Dask arrays and data frames: the one-machine model, even if a worker is lost.

The boosting loop runs in the calling process, the *driver*. The rows stay on the workers, in
*blocks* of one or more partitions (`_partitions`), which *actors* hold (`_worker`). The driver
sends each *step* of the loop to all actors and adds up their replies (`_actors`).
"""

import sys
from importlib.util import find_spec

if not all(map(find_spec, ("dask", "distributed", "tqdm"))):
    raise ImportError("stumpwise.dask needs Dask: pip install 'stumpwise[dask]'")

from stumpwise.dask import _actors
from stumpwise.dask._actors import ClusterStats
from stumpwise.dask._cluster import ClusterError
from stumpwise.dask._estimators import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "ClusterError",
    "ClusterStats",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
]

# Pickles with a model of file format 1 look for `ClusterStats` in a module of this name.
sys.modules[f"{__name__}._crew"] = _actors
