"""What the classes for gradient boosting have beyond the other estimators.

That is the parameters which scikit-learn spells in another way than the engine, and its attributes.
"""

import warnings
from functools import cached_property
from typing import Any

import numpy as np

from stumpwise import _engine
from stumpwise._base import BaseBoosting, unpack_eval_set
from stumpwise._init import InitFitter, InitialEstimator, prediction_method
from stumpwise._learner import to_learner_input
from stumpwise._params import GBM_PARAMS
from stumpwise._request import FitRequest, make_request
from stumpwise._targets import Target, check_sample_weight, encode_target, spelled_as_classes
from stumpwise._verbose import LossTable


class GradientBoostingMixin(BaseBoosting):
    #: For each earlier fit of a warm start whose trees had other limits, its rounds and those.
    _earlier_tree_params: tuple[tuple[int, dict[str, Any]], ...] = ()
    init: Any
    subsample: float
    verbose: int

    def apply(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches in each tree, as its number among the tree's nodes.

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_estimators_, n_trees_per_iteration_)
            A regressor's has no third axis. As in scikit-learn, the numbers are floats.
        """
        model = self._ensemble
        leaves = _engine.leaf_positions(model, self._table(X), self._checked_n_jobs()).astype(float)
        if model.classes is None:
            return leaves
        return leaves.reshape(len(leaves), model.n_rounds, model.trees_per_round)

    @cached_property
    def estimators_(self) -> np.ndarray:
        """The trees, by round and class."""
        from stumpwise._trees import RuleTree, build_trees

        model = self._ensemble
        flat = build_trees(model, self.n_features_in_, before_rate=True)
        trees = np.fromiter(flat, object).reshape(model.n_rounds, model.trees_per_round)
        for end, params in reversed(self._earlier_tree_params):
            for tree in trees[:end].flat:
                if not isinstance(tree, RuleTree):
                    vars(tree).update(params)
        return trees

    @property
    def init_(self) -> Any:
        """What gives the scores before the first round."""
        from sklearn.dummy import DummyClassifier, DummyRegressor

        model = self._ensemble
        if self._init is not None:
            return self._init.estimator
        if model.params["init"] == "zero":
            return "zero"
        if model.classes is None:
            constant = DummyRegressor(strategy="constant", constant=model.base_value)
            return constant.fit([[0]], [model.base_value])
        return DummyClassifier().fit(self.classes_[:, None], self.classes_, model.class_shares)

    @property
    def max_features_(self) -> int:
        """How many features each split could choose from."""
        return self._ensemble.max_features

    @classmethod
    def _params_of(cls, model: _engine.Model) -> dict[str, Any]:
        from stumpwise._trees import tree_params

        params = super()._params_of(model) | {"max_depth": tree_params(model)["max_depth"]}
        params.pop("criterion", None)
        # That is how AdaBoost's regressor says that no loss was chosen.
        if params.get("loss") == "linear":
            del params["loss"]
        return params

    def _make_request(self, values: dict[str, Any], target: Target) -> FitRequest:
        if (ccp_alpha := values.pop("ccp_alpha")) != 0:
            raise ValueError(
                f"ccp_alpha must be 0, but is {ccp_alpha!r}: the trees are not pruned after they "
                "are grown. min_impurity_decrease keeps weak splits out of them"
            )
        if (criterion := values.pop("criterion")) in ("friedman_mse", "squared_error"):
            message = "criterion has no effect, and is deprecated as in scikit-learn: leave it out"
            warnings.warn(message, FutureWarning, stacklevel=4)
        elif criterion != self._defaults["criterion"]:
            raise ValueError(f"criterion must be left out, but is {criterion!r}")
        depth = values["max_depth"]
        if depth is None or (isinstance(depth, int) and depth > _engine.DEPTH_LIMIT):
            values["max_depth"] = _engine.DEPTH_LIMIT
        if self._has_init_estimator():
            values["init"] = "custom"
        request = make_request(values, self._defaults, self._task, target.labels, GBM_PARAMS)
        if self.verbose:
            old_rounds = len(self) if self.warm_start and self.__sklearn_is_fitted__() else 0
            request.on_progress = LossTable(self.verbose > 1, self.subsample < 1, old_rounds)
        return request

    def _has_init_estimator(self) -> bool:
        if self.init is None or (isinstance(self.init, str) and self.init == "zero"):
            return False
        method = prediction_method(self._task)
        if isinstance(self.init, type) or not all(
            hasattr(self.init, own) for own in ("fit", method)
        ):
            raise ValueError(
                f"init must be None, 'zero' or an object with fit and {method}, "
                f"but is {self.init!r}"
            )
        return True

    def _init_fitter(self, X: Any, y: Any, sample_weight: Any, eval_set: Any) -> InitFitter | None:
        if not self._has_init_estimator():
            return None
        kept = self._init if self.warm_start else None
        initial = kept or InitialEstimator(self.init, self._task, to_learner_input(X)[1])
        tables = [X] if eval_set is None else [X, unpack_eval_set(eval_set)[0]]
        y = spelled_as_classes(encode_target(y, self._task), None).array
        weights = check_sample_weight(sample_weight, len(y))
        return InitFitter(initial, kept is not None, tables, y, weights)

    def _set_fitted_model(self, model: _engine.Model, *args: Any, **options: Any) -> None:
        if self.warm_start and self.__sklearn_is_fitted__():
            from stumpwise._trees import tree_params

            if (earlier := tree_params(self._ensemble)) != tree_params(model):
                self._earlier_tree_params += ((len(self), earlier),)
        else:
            self.__dict__.pop("_earlier_tree_params", None)
        super()._set_fitted_model(model, *args, **options)

    def _set_figures_of_rounds(self, model: _engine.Model) -> None:
        losses = model.training_loss
        self.n_trees_per_iteration_ = model.trees_per_round
        self.train_score_ = np.array(losses["in_bag"])
        for name in ("oob_scores_", "oob_score_", "oob_improvement_"):
            self.__dict__.pop(name, None)
        if "out_of_bag" in losses:
            self.oob_scores_ = np.array(losses["out_of_bag"])
            self.oob_score_ = self.oob_scores_[-1]
            self.oob_improvement_ = np.array(losses.get("out_of_bag_improvement", []))
