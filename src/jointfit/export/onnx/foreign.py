"""Steps that only skl2onnx can convert. They compute in single precision."""

import warnings
from typing import Any

import numpy as np
from onnx import compose
from sklearn.base import is_classifier

from jointfit.export.lowering.registry import refusal
from jointfit.export.onnx.builder import DOUBLE, FLOAT, OPSETS, Builder, writes
from jointfit.graph.operations import Node


@writes("foreign")
def _foreign(build: Builder, node: Node) -> str:
    estimator = node["estimator"]
    if (key := (id(estimator), node.inputs)) not in build.shared:
        build.shared[key] = _spliced(build, node)
    first, last = build.shared[key]
    if not is_classifier(estimator) or node["method"] != "predict":
        return build.op("Reshape", build.cast(last, DOUBLE), [-1, node.width])
    labels, classes = build.op("Reshape", first, [-1, 1]), estimator.classes_
    if classes.dtype.kind in "OU":
        matches = build.op("Equal", labels, classes.astype(str))
    else:
        matches = build.op("Equal", build.cast(labels, DOUBLE), classes.astype(float))
    return build.cast(build.op("ArgMax", build.cast(matches, DOUBLE), axis=1), DOUBLE)


def _spliced(build: Builder, node: Node) -> tuple[str, str]:
    """Add skl2onnx's nodes for the estimator, and return their first and last output."""
    estimator = node["estimator"]
    part = _converted(estimator, node.inputs[0].width, node["reason"])
    inner = compose.add_prefix_graph(part.graph, build.name(type(estimator).__name__) + "/")
    single = build.cast(node.inputs[0], FLOAT)
    for step in inner.node:
        step.input[:] = [single if name == inner.input[0].name else name for name in step.input]
    build.nodes += inner.node
    build.constants += inner.initializer
    return inner.output[0].name, inner.output[-1].name


def _converted(estimator: Any, width: int, reason: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            import skl2onnx

            row = np.zeros((1, width), np.float32)
            options = {"zipmap": False} if is_classifier(estimator) else None
            part = skl2onnx.to_onnx(estimator, row, options=options, target_opset=OPSETS)
    except ImportError as error:
        problem = "is absent or cannot be imported with this scikit-learn (1.9 suits it)"
        raise refusal(estimator, f"{reason}, and skl2onnx {problem}") from error
    except Exception as error:
        problem = str(error).partition("\n")[0]
        raise refusal(estimator, f"{reason}, and skl2onnx failed ({problem})") from error
    if any(step.domain not in OPSETS for step in part.graph.node):
        raise refusal(estimator, f"{reason}, and skl2onnx writes operators of its own for it")
    return part
