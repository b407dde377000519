"""Steps that only skl2onnx can convert. They compute in single precision."""

import warnings
from typing import Any

import numpy as np
from onnx import compose
from sklearn.base import is_classifier, is_regressor

from jointfit.io.onnx.graph import DOUBLE, FLOAT, OPSETS, Data, Graph, NoConverterError, Outputs


def through_skl2onnx(graph: Graph, estimator: Any, data: Data) -> Outputs:
    matrix = graph.matrix(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            import skl2onnx

            row = np.zeros((1, estimator.n_features_in_), np.float32)
            options = {"zipmap": False} if is_classifier(estimator) else None
            part = skl2onnx.to_onnx(estimator, row, options=options, target_opset=OPSETS)
    except ImportError as error:
        raise NoConverterError(
            "skl2onnx is absent or cannot be imported with this scikit-learn (1.9 suits it)"
        ) from error
    except Exception as error:
        raise NoConverterError(f"skl2onnx failed ({str(error).splitlines()[0]})") from error
    inner = compose.add_prefix_graph(part.graph, graph.name(type(estimator).__name__) + "/")
    single = graph.op("Cast", matrix, to=FLOAT)
    for node in inner.node:
        node.input[:] = [single if name == inner.input[0].name else name for name in node.input]
    graph.nodes += inner.node
    graph.constants += inner.initializer
    first, last = inner.output[0].name, graph.op("Cast", inner.output[-1].name, to=DOUBLE)
    if is_classifier(estimator):
        label: Outputs = {"predict": graph.vector(first)}
        return {**label, "predict_proba": last} if hasattr(estimator, "predict_proba") else label
    if is_regressor(estimator):
        with warnings.catch_warnings(action="ignore"):
            shape = estimator.predict(row).shape[1:]
        return {"predict": graph.op("Reshape", last, [-1, *shape])}
    return {"transform": last}
