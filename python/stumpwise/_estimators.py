"""The estimators, and `load`.

Their constructors are generated (`_params`). Fitting is in `_base`, predicting in `_predict`,
diagnostics in `_explain`, and what only gradient boosting has in `_gbm`.
"""

from collections.abc import Iterator
from inspect import cleandoc
from os import PathLike
from typing import Any

import numpy as np

from stumpwise import _engine
from stumpwise._gbm import GradientBoostingMixin
from stumpwise._params import (
    ClassifierParams,
    GradientClassifierParams,
    GradientRegressorParams,
    RegressorParams,
)
from stumpwise._predict import BaseClassifier, BaseRegressor

_ADABOOST_ATTRIBUTES = """
    Attributes
    ----------
    estimators_ : list
        The weak learners, built on first use. Trees are scikit-learn's own where it can
        express them, and otherwise `stumpwise.RuleTree`.
    estimator_ : estimator
        The unfitted weak learner.
    estimator_weights_ : ndarray of shape (n_estimators,)
        Each round's vote. Rounds that were not kept hold 0.
    estimator_errors_ : ndarray of shape (n_estimators,)
        Each round's weighted error. Rounds that were not kept hold 1.
"""

_GRADIENT_ATTRIBUTES = """
    Attributes
    ----------
    estimators_ : ndarray of shape (n_estimators_, n_trees_per_iteration_)
        The trees, built on first use, with their values before the learning rate. They are
        scikit-learn's own where it can express them, and otherwise `stumpwise.RuleTree`.
    n_trees_per_iteration_ : int
        The number of classes if there are more than two, and otherwise 1.
    init_ : estimator or "zero"
        What gives the scores before the first round.
    train_score_ : ndarray of shape (n_estimators_,)
        The mean loss after each round, on the rows that it was fitted to.
    oob_scores_ : ndarray of shape (n_estimators_,)
        The same on the rows that `subsample` left out. It exists only if that is below 1.
    oob_score_ : float
        The last of those.
    oob_improvement_ : ndarray of shape (n_estimators_,)
        By how much each is lower than the one before.
    max_features_ : int
        How many features each split could choose from.
"""

_ATTRIBUTES = """\
    n_estimators_ : int
        The number of rounds kept.
    stop_reason_ : str
        Why the fit ended.
    history_ : dict of ndarray
        Figures for each round, as columns that `pandas.DataFrame` takes.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the decrease in impurity.
    feature_counts_ : ndarray of shape (n_features_in_,)
        How many splits chose each feature.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had text for column labels.
"""

_CLASSIFIER_SECTIONS = f"""{_ATTRIBUTES}\
    classes_ : ndarray of shape (n_classes_,)
        The labels, sorted.
    n_classes_ : int
        The number of classes.

    Examples
    --------
    >>> from stumpwise import {{name}}
    >>> X, y = [[1, "red"], [2, "red"], [3, "blue"], [4, None]], ["no", "no", "yes", "yes"]
    >>> {{name}}().fit(X, y).predict([[4, "blue"]]).tolist()
    ['yes']
"""

_REGRESSOR_SECTIONS = f"""{_ATTRIBUTES}
    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from stumpwise import {{name}}
    >>> X, y = make_friedman1(500, random_state=0)
    >>> model = {{name}}({{arguments}}).fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > 0.7
    True
"""


def _join_docstring(*sections: str | None) -> str:
    # Each is dedented by itself, because from Python 3.13 on a docstring already is.
    return "\n\n".join(cleandoc(section or "") for section in sections)


class AdaBoostClassifier(ClassifierParams, BaseClassifier):
    __doc__ = _join_docstring(
        "An AdaBoost classifier, and a drop-in for scikit-learn's.",
        ClassifierParams.__doc__,
        _ADABOOST_ATTRIBUTES + _CLASSIFIER_SECTIONS.format(name="AdaBoostClassifier"),
    )


class AdaBoostRegressor(RegressorParams, BaseRegressor):
    __doc__ = _join_docstring(
        "An AdaBoost regressor, and a drop-in for scikit-learn's.",
        RegressorParams.__doc__,
        _ADABOOST_ATTRIBUTES
        + _REGRESSOR_SECTIONS.format(name="AdaBoostRegressor", arguments="max_depth=8"),
    )


class GradientBoostingClassifier(GradientClassifierParams, GradientBoostingMixin, BaseClassifier):
    __doc__ = _join_docstring(
        "A gradient boosting classifier with exact splits, and a drop-in for scikit-learn's.",
        GradientClassifierParams.__doc__,
        _GRADIENT_ATTRIBUTES + _CLASSIFIER_SECTIONS.format(name="GradientBoostingClassifier"),
    )

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the scores after each round. As in scikit-learn, two classes get one column."""
        yield from self._staged_output(X, "decisions")


class GradientBoostingRegressor(GradientRegressorParams, GradientBoostingMixin, BaseRegressor):
    __doc__ = _join_docstring(
        "A gradient boosting regressor with exact splits, and a drop-in for scikit-learn's.",
        GradientRegressorParams.__doc__,
        _GRADIENT_ATTRIBUTES
        + _REGRESSOR_SECTIONS.format(name="GradientBoostingRegressor", arguments='loss="huber"'),
    )


def load(path: str | PathLike[str]) -> Any:
    """Read a model file that Python, the command or Rust saved. Loading runs no code.

    Parameters
    ----------
    path : str or path-like
        The model file, as JSON or binary, from this release or an earlier one.

    Returns
    -------
    estimator : estimator
        A fitted estimator, with the parameters that it was fitted with. It is one of the classes
        for gradient boosting if its algorithm is gbm, and otherwise one of those for AdaBoost.
    """
    model = _engine.Model.load(path)
    families: dict[bool, tuple[Any, Any]] = {
        False: (AdaBoostClassifier, AdaBoostRegressor),
        True: (GradientBoostingClassifier, GradientBoostingRegressor),
    }
    estimator_class = families[model.params["algorithm"] == "gbm"][model.classes is None]
    estimator = estimator_class(**estimator_class._params_of(model))
    estimator._set_fitted_model(model)
    return estimator
