"""Turns an estimator's parameters into a request to the engine, and a model's back into them.

*Parameters* decide the model and are saved with it. *Run options* (`n_jobs`, `device` and
`verbose`) do neither. The engine checks the values of both: only what is particular to Python,
such as an estimator, a function or a random generator, is dealt with here.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stumpwise import _engine
from stumpwise._columns import to_python_scalar
from stumpwise._constraints import spell_constraints
from stumpwise._learner import LearnerFitter, engine_tree_params
from stumpwise._monitor import RoundCallback
from stumpwise._params import RUN_OPTIONS, TREE_PARAMS
from stumpwise._verbose import ProgressCallback, print_rounds

#: Takes the targets and the scores, and returns the gradients and the Hessians.
Loss = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass
class FitRequest:
    """All that a fit needs but its training rows. The engine reads these fields by name."""

    params: dict[str, Any]
    run_options: dict[str, Any]
    #: A weak learner that the engine's own trees cannot stand in for.
    custom_learner: Any = None
    target_name: str | None = None
    label_type: str | None = None
    validation: _engine.Dataset | None = None
    #: A number for each row, from `encode_groups`.
    groups: np.ndarray | None = None
    warm_start: _engine.Model | None = None
    after_round: RoundCallback | None = None
    on_progress: ProgressCallback | None = None
    loss: Loss | None = None
    learner: LearnerFitter | None = None
    #: Fits the init estimator to some rows, and returns its predictions for all.
    fit_init: Callable[[np.ndarray], np.ndarray] | None = None


def make_request(
    values: dict[str, Any],
    defaults: dict[str, Any],
    task: str,
    labels: list[Any] | None,
    implied: Mapping[str, Any] | None = None,
) -> FitRequest:
    """Checks an estimator's parameters.

    Those at their default are left out, so that the model file equals the command line's.
    `implied` has those that the engine needs to be told even then.
    """
    params = {name: to_python_value(value) for name, value in values.items()}
    # The types are compared too, since 1 is a count of rows where 1.0 is a fraction of them.
    params = dict(implied or {}) | {
        name: value
        for name, value in params.items()
        if (type(value), value) != (type(defaults[name]), defaults[name])
    }
    run_options = {name: params.pop(name) for name in RUN_OPTIONS if name in params}
    request = FitRequest(params, run_options)
    for name, value in params.items():
        # The binding would take any truthy value, such as "no".
        if isinstance(defaults.get(name), bool) and value not in (True, False):
            raise ValueError(f"{name} must be True or False, but is {value!r}")
    params.pop("warm_start", None)
    if (estimator := params.pop("estimator", None)) is not None:
        _add_estimator(request, estimator, task)
    spell_constraints(params)
    if isinstance(params.get("cost_matrix"), list):
        params["cost_matrix"] = list(map(to_python_value, params["cost_matrix"]))
    if callable(params.get("loss")):
        request.loss = _loss_on_matrices(params.pop("loss"), task)
    if isinstance(params.get("class_weight"), Mapping):
        params["class_weight"] = _by_label_name(params["class_weight"], labels or [])
    if "random_state" in params:
        params["random_state"] = _seed(params["random_state"])
    if request.run_options.get("verbose"):
        request.on_progress = print_rounds
    _engine.check_params(params, task)
    return request


def params_from_model(model: _engine.Model, defaults: dict[str, Any]) -> dict[str, Any]:
    """The estimator's parameters that fit `model`."""
    params = {name: value for name, value in model.params.items() if name in defaults}
    if isinstance(class_weights := params.get("class_weight"), dict):
        labels = {_engine.label_name(label): label for label in model.classes or []}
        params["class_weight"] = {
            labels.get(name, name): class_weights[name] for name in class_weights
        }
    return {name: value for name, value in params.items() if value is not None}


def to_python_value(value: Any) -> Any:
    """A parameter's value with Python's own lists and scalars in place of NumPy's."""
    if isinstance(value, list | tuple | range):
        return [to_python_scalar(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _add_estimator(request: FitRequest, estimator: Any, task: str) -> None:
    if isinstance(estimator, type) or not all(
        callable(getattr(estimator, method, None)) for method in ("fit", "predict")
    ):
        raise ValueError(f"estimator must be an object with fit and predict, but is {estimator!r}")
    for name in TREE_PARAMS:
        if name in request.params:
            raise ValueError(
                f"{name} cannot be combined with estimator: "
                "set it on the estimator, or leave estimator out"
            )
    tree_params = engine_tree_params(estimator, task)
    if tree_params is not None:
        if "monotonic_cst" in tree_params and "monotonic_cst" in request.params:
            raise ValueError("monotonic_cst is set on the estimator too: leave one of them out")
        request.params.update({name: to_python_value(own) for name, own in tree_params.items()})
    elif "categorical_features" in request.params:
        raise ValueError(
            "categorical_features cannot be combined with this estimator: it reads X by itself"
        )
    else:
        request.custom_learner = estimator


def _by_label_name(class_weights: Mapping[Any, Any], labels: list[Any]) -> dict[str, Any]:
    # In a mapping 1, 1.0 and True are one key, which the engine knows by the label's own name.
    known = {label: label for label in labels}
    return {
        _engine.label_name(known.get(key, to_python_scalar(key))): to_python_scalar(weight)
        for key, weight in class_weights.items()
    }


def _seed(random_state: Any) -> Any:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    return random_state


def _loss_on_matrices(loss: Callable[..., Any], task: str) -> Loss:
    """Adapts a user's loss, which sees one score a row as a vector, to the engine's matrices."""

    def derivatives(targets: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y = targets.astype(np.intp) if task == "classification" else targets
        user_scores = scores[:, 0] if scores.shape[1] == 1 else scores
        reply = loss(y, user_scores)
        try:
            gradient, hessian = (np.asarray(part, dtype=np.float64) for part in reply)
            # One number may stand for every Hessian.
            hessian = np.full(user_scores.shape, hessian) if hessian.ndim == 0 else hessian
            if gradient.shape == hessian.shape == user_scores.shape:
                return gradient.reshape(scores.shape), hessian.reshape(scores.shape)
        except (TypeError, ValueError):
            pass
        raise ValueError(
            f"loss must return a gradient and a Hessian, each of shape {user_scores.shape}"
        )

    return derivatives
