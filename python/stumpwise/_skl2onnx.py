"""The converter for skl2onnx, which puts the engine's own graph into that of a Pipeline."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

import stumpwise
from stumpwise import _engine

# The engine's graph needs at least these versions of the operator sets.
_OPERATOR_SETS = {"": 11, "ai.onnx.ml": 3}
# skl2onnx handles these itself. It also asks for `nocl`, so that must be listed.
_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "output_class_labels": [False, True],
    "nocl": [False],
}


def register_skl2onnx() -> None:
    """Teach skl2onnx the estimators, so that it converts a Pipeline that ends in one.

    The outputs are those that it gives scikit-learn's AdaBoost. Classifiers take its options
    `zipmap` and `output_class_labels`.
    """
    from skl2onnx import update_registered_converter

    for name in stumpwise.__all__:
        estimator = getattr(stumpwise, name)
        if isinstance(estimator, type) and issubclass(estimator, BaseEstimator):
            update_registered_converter(
                estimator,
                f"Stumpwise{name}",
                _set_output_types,
                _convert,
                options=_CLASSIFIER_OPTIONS if is_classifier(estimator()) else None,
            )


def _set_output_types(operator: Any) -> None:
    from skl2onnx.common import data_types as types

    first, estimator = operator.inputs[0], operator.raw_operator
    rows = first.get_first_dimension()
    is_double = any(isinstance(each.type, types.DoubleTensorType) for each in operator.inputs)
    floats = types.DoubleTensorType if is_double else types.FloatTensorType
    if not is_classifier(estimator):
        operator.outputs[0].type = floats([rows, 1])
        return
    labels = types.StringTensorType if _has_text_labels(estimator) else types.Int64TensorType
    operator.outputs[0].type = labels([rows])
    operator.outputs[1].type = floats([rows, len(estimator.classes_)])


def _has_text_labels(estimator: Any) -> bool:
    return isinstance(estimator.classes_[0], str)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    import onnx
    from skl2onnx.common.data_types import FloatTensorType

    estimator = operator.raw_operator
    model = getattr(estimator, "best_estimator_", estimator)._model
    is_single = isinstance(operator.outputs[-1].type, FloatTensorType)
    graph = onnx.load_from_string(_engine.onnx_for_pipeline(model, is_single)).graph
    builder = _Builder(scope, container)
    names = builder.connect_inputs(operator.inputs, graph.input)
    builder.add_graph(graph, names)
    first, *others = [names[output.name] for output in graph.output]
    results = [output.full_name for output in operator.outputs]
    if not is_classifier(estimator):
        shape = builder.add("Constant", [], value=onnx.numpy_helper.from_array(np.array([-1, 1])))
        builder.add("Reshape", [first, shape], results[0])
        return
    if _has_text_labels(estimator):
        builder.add("Identity", [first], results[0])
    else:
        builder.add("Cast", [first], results[0], to=onnx.TensorProto.INT64)
    builder.add("Identity", others, results[1])


class _Builder:
    """Adds nodes to skl2onnx's graph, under names that are not taken there."""

    def __init__(self, scope: Any, container: Any) -> None:
        self.scope, self.container = scope, container

    def add(
        self, kind: str, inputs: list[str], output: str | None = None, **attributes: Any
    ) -> str:
        output = output or self.scope.get_unique_variable_name(kind.lower())
        self._add_node(kind, inputs, [output], "", attributes)
        return output

    def connect_inputs(self, given: list[Any], wanted: Any) -> dict[str, str]:
        """The name in skl2onnx's graph of each input of ours, cast to its type."""
        types = [value.type.tensor_type.elem_type for value in wanted]
        if len(given) != len(wanted) and len(wanted) > 1:
            raise ValueError(
                f"the model has categories or dates, so it needs an input for each of its "
                f"{len(wanted)} features, but gets {len(given)}: make the Pipeline's earlier steps "
                "give it numbers"
            )
        cast = [
            variable.full_name
            if variable.type.to_onnx_type().tensor_type.elem_type == to
            else self.add("Cast", [variable.full_name], to=to)
            for variable, to in zip(given, types * len(given), strict=False)
        ]
        if len(given) != len(wanted):
            cast = [self.add("Concat", cast, axis=1)]
        return {value.name: name for value, name in zip(wanted, cast, strict=True)}

    def add_graph(self, graph: Any, names: dict[str, str]) -> None:
        """Copies a graph in, and adds the new name of each of its values to `names`."""
        from onnx.helper import get_attribute_value

        for tensor in graph.initializer:
            names[tensor.name] = self.add("Constant", [], value=tensor)
        for node in graph.node:
            names |= {name: self.scope.get_unique_variable_name(name) for name in node.output}
            attributes = {each.name: get_attribute_value(each) for each in node.attribute}
            inputs, outputs = ([names[name] for name in part] for part in (node.input, node.output))
            self._add_node(node.op_type, inputs, outputs, node.domain, attributes)

    def _add_node(
        self,
        kind: str,
        inputs: list[str],
        outputs: list[str],
        domain: str,
        attributes: dict[str, Any],
    ) -> None:
        name, version = self.scope.get_unique_operator_name(kind), _OPERATOR_SETS[domain]
        self.container.add_node(kind, inputs, outputs, domain, version, name, **attributes)
