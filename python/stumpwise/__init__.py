"""Fast AdaBoost and gradient boosting for tables: a drop-in for scikit-learn's.

The package converts its input and leaves all training and prediction to the *engine*, the Rust
extension `stumpwise._engine`. The public names are imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stumpwise._engine import VERSION as __version__

if TYPE_CHECKING:
    from stumpwise._estimators import (
        AdaBoostClassifier,
        AdaBoostRegressor,
        GradientBoostingClassifier,
        GradientBoostingRegressor,
        load,
    )
    from stumpwise._explain import Diagnosis, Finding
    from stumpwise._scorecard import Scorecard
    from stumpwise._search import AdaBoostClassifierCV, AdaBoostRegressorCV
    from stumpwise._skl2onnx import register_skl2onnx
    from stumpwise._trees import RuleTree

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostClassifierCV",
    "AdaBoostRegressor",
    "AdaBoostRegressorCV",
    "Diagnosis",
    "Finding",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "RuleTree",
    "Scorecard",
    "__version__",
    "load",
    "register_skl2onnx",
]

# Importing scikit-learn takes a second, which the command must not pay.
_MODULE_OF_NAME = {
    "AdaBoostClassifier": "_estimators",
    "AdaBoostClassifierCV": "_search",
    "AdaBoostRegressor": "_estimators",
    "AdaBoostRegressorCV": "_search",
    "Diagnosis": "_explain",
    "Finding": "_explain",
    "GradientBoostingClassifier": "_estimators",
    "GradientBoostingRegressor": "_estimators",
    "RuleTree": "_trees",
    "Scorecard": "_scorecard",
    "load": "_estimators",
    "register_skl2onnx": "_skl2onnx",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module(f"{__name__}.plot")
    if name not in _MODULE_OF_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF_NAME[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULE_OF_NAME})
