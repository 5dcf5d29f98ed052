"""Builds `estimators_`: the engine's trees as scikit-learn's own, or else as `RuleTree`.

scikit-learn has no public way to construct a fitted tree. So an *empty tree*, of one leaf, is
fitted once to get the private state that the installed version expects, and each round gets a copy
of it with the engine's nodes written in. Prediction by the ensemble never uses these trees.
"""

from copy import copy
from typing import Any

import numpy as np
from scipy.sparse import csc_array
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from stumpwise import _engine
from stumpwise._params import TREE_PARAMS
from stumpwise._tables import to_table
from stumpwise._targets import labels_to_array

_ALGORITHMS_WITH_CLASS_TREES = ("SAMME", "SAMME.R")


class RuleTree:
    """A round's tree that scikit-learn's classes cannot express.

    It splits on a set of categories, on a date, or at a threshold that float32 cannot hold. It
    takes the same input as its ensemble, and `print` shows its rules. Get it from `estimators_`.
    """

    #: What the model's values are divided by. Older pickles lack it.
    _rate = 1.0

    def __init__(self, model: _engine.Model, number: int, rate: float = 1.0) -> None:
        self._model, self._number, self._rate = model, number, rate
        self.n_features_in_ = model.n_features
        if model.algorithm in _ALGORITHMS_WITH_CLASS_TREES:
            self.classes_ = labels_to_array(model.classes or [], model.label_type)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the tree's decrease in impurity."""
        arrays = _engine.tree_arrays(self._model, self._number)
        splits = arrays["left_child"] >= 0
        gains = np.bincount(arrays["feature"][splits], arrays["gain"][splits], self.n_features_in_)
        return gains / (gains.sum() or 1)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's label for SAMME and SAMME.R, and otherwise what the tree adds or predicts."""
        values = self._leaf_values(X) / self._rate
        if hasattr(self, "classes_"):
            return self.classes_.take(values.argmax(axis=1))
        return values[:, 0] if values.shape[1] == 1 else values

    def predict_proba(self, X: Any) -> np.ndarray:
        """For SAMME and SAMME.R, each class's share of the weight in each row's leaf."""
        if not hasattr(self, "classes_"):
            raise ValueError(f"the trees of algorithm={self._model.algorithm} predict numbers")
        return self._leaf_values(X)

    def __str__(self) -> str:
        return _engine.tree_rules(self._model, self._number)

    def _leaf_values(self, X: Any) -> np.ndarray:
        return _engine.leaf_values(self._model, self._number, to_table(X, self._model))


def unfitted_tree(model: _engine.Model) -> Any:
    """An unfitted scikit-learn tree with the model's parameters."""
    tree_class, params = _tree_class_and_params(model)
    return tree_class(**params)


def build_trees(model: _engine.Model, n_features: int, *, before_rate: bool = False) -> list[Any]:
    """All trees in order. With `before_rate`, the learning rate is taken out of their values."""
    tree_class, params = _tree_class_and_params(model)
    labels, criterion = model.classes, model.params["criterion"]
    classes = None
    if labels is not None and tree_class is DecisionTreeClassifier:
        classes = labels_to_array(labels, model.label_type)
    empty = None
    trees: list[Any] = []
    rates = model.rates if before_rate else np.ones(model.n_rounds)
    for number, rate in enumerate(rates.repeat(model.trees_per_round)):
        arrays = _engine.tree_arrays(model, number)
        arrays["value"] /= rate
        fits_scikit_learn = arrays["fits_scikit_learn"]
        if fits_scikit_learn:
            if empty is None:
                empty = _empty_tree(tree_class, n_features, arrays["value"].shape[1]).set_params(
                    **params
                )
            trees.append(copy(empty))
            trees[-1].random_state = number
            _write_nodes(trees[-1], arrays, classes, criterion)
        else:
            trees.append(RuleTree(model, number, float(rate)))
    return trees


def tree_params(model: _engine.Model) -> dict[str, Any]:
    """The limits on the model's trees, as scikit-learn spells them."""
    given = model.params
    params = {name: given[name] for name in TREE_PARAMS if name != "criterion"}
    if params["max_depth"] == _engine.DEPTH_LIMIT:
        params["max_depth"] = None
    elif params["max_depth"] is None and params["max_leaf_nodes"] is None:
        params["max_depth"] = 3 if model.classes is None else 1
    return params


def _tree_class_and_params(model: _engine.Model) -> tuple[Any, dict[str, Any]]:
    params, criterion = tree_params(model), model.params["criterion"]
    if model.algorithm not in _ALGORITHMS_WITH_CLASS_TREES:
        return DecisionTreeRegressor, params
    return DecisionTreeClassifier, params | {"criterion": criterion or "gini"}


def _empty_tree(tree_class: Any, n_features: int, width: int) -> Any:
    """One leaf of `width` classes or outputs, with the private state of scikit-learn's own fit."""
    # scikit-learn warns if a class has fewer than two rows.
    y = np.arange(width).repeat(2) if tree_class is DecisionTreeClassifier else np.zeros((1, width))
    return tree_class(random_state=0).fit(csc_array((len(y), n_features), dtype=np.float32), y)


def _write_nodes(
    tree: Any, arrays: dict[str, Any], classes: np.ndarray | None, criterion: str
) -> None:
    values = arrays["value"]
    if classes is None:
        weights = np.maximum(arrays["weighted_n_node_samples"], np.finfo(float).tiny)
        impurity, values = arrays["squared_error"] / weights, values[:, :, np.newaxis]
    else:
        impurity, values = _impurity(values, criterion), values[:, np.newaxis, :]
        tree.classes_ = classes
    # The layout is private to scikit-learn, so it is taken from the empty tree's pickle.
    constructor, arguments, state = tree.tree_.__reduce__()
    nodes = np.zeros(len(values), state["nodes"].dtype)
    # Leaves start as copies of the empty tree's leaf, for any fields that the engine lacks.
    nodes[arrays["left_child"] < 0] = state["nodes"][0]
    for name, column in (arrays | {"impurity": impurity}).items():
        if name in state["nodes"].dtype.names:
            nodes[name] = column
    replacements = {
        "max_depth": arrays["depth"],
        "node_count": len(nodes),
        "nodes": nodes,
        "values": values,
    }
    tree.tree_ = constructor(*arguments)
    tree.tree_.__setstate__(state | replacements)


def _impurity(shares: np.ndarray, criterion: str | None) -> np.ndarray:
    if criterion == "entropy":
        # Adding 0.0 turns the -0.0 of a pure node into 0.0.
        return -(shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1) + 0.0
    return 1 - (shares.max(axis=1) if criterion == "error" else (shares**2).sum(axis=1))
