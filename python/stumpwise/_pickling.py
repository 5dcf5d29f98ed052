"""Opens pickles that an earlier release wrote.

A pickle names modules, classes and attributes, so these must stay or be migrated:

- the estimator classes, with their attributes `_learners`, `_init` and `_fitted_model`, which is
  the bytes of a model file, or in the pickles of 0.1.0 an `_engine.Model`;
- `_engine.Model`, which pickles as its model file and migrates that by itself;
- `_learner.Learners`, `_init.InitialEstimator`, `_trees.RuleTree`, `_explain.Diagnosis`,
  `_explain.Finding` and `_scorecard.Scorecard`;
- Dask's `ClusterError` and `ClusterStats` (`dask/__init__.py` migrates the latter).

tests/test_saved_pickles.py opens a pickle of each.
"""

import inspect
from typing import Any


class DefaultsOnUnpickleMixin:
    """Gives an unpickled estimator the default of each parameter that is newer than its pickle."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {
            each.name: each.default for each in parameters if each.default is not each.empty
        }
        super().__setstate__(defaults | state)  # type: ignore[misc]
