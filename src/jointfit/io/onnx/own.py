"""Converters of jointfit's estimators, its stages, and the maps that fitted stages hold."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.io.onnx.graph import INT64, Column, Converter, Data, Graph, Outputs
from jointfit.io.onnx.predictors import classified, side_by_side
from jointfit.io.onnx.transformers import pipeline
from jointfit.maps.gaussian import LOWEST_EXPONENT


def _joint(graph: Graph, model: Any, data: Data) -> Outputs:
    encoder, coordinates = model._through_output().named_steps, data
    for name, step in model._steps:
        outputs = graph.convert(step, data)
        data = outputs.get("transform", data)
        coordinates = data if name in encoder else coordinates
    outputs.pop("transform", None)
    return {**outputs, "transform": coordinates} if model._widths or model.output_step else outputs


def _table_model(graph: Graph, model: Any, data: Data) -> Outputs:
    if not isinstance(data, str):
        marks, data = np.array(model.missing, object), {name: data[name] for name in model.kinds}
        for name, (tensor, is_text) in data.items():
            if is_text and len(marks):
                is_missing = graph.op("Equal", tensor, marks[None, :])
                is_missing = graph.op("ReduceMax", is_missing, [1])
                data[name] = Column(graph.op("Where", is_missing, [""], tensor), True)
    return pipeline(graph, [model.encoder_, model.estimator_], data)


def _lifted(graph: Graph, model: Any, data: Data) -> Outputs:
    """Low-rank models stay factored."""
    X, outputs = graph.matrix(data), {}
    if not hasattr(model, "components_"):
        scores = graph.affine(X, model.coef_.T, model.intercept_)
    elif model.rank_:
        outputs["transform"] = subspace = graph.affine(X, model.components_.T)
        scores = graph.affine(subspace, getattr(model, model._embedding_name).T, model.intercept_)
    else:
        scores = graph.repeated(model.intercept_, X)
    if not hasattr(model, "classes_"):
        return {"predict": graph.vector(scores) if model._is_vector else scores, **outputs}
    if model._multilabel:
        labels = graph.op("Cast", graph.op("Greater", scores, 0.0), to=INT64)
        chances = graph.op("Sigmoid", scores)
        return {"predict": labels, "predict_proba": chances, "decision_function": scores, **outputs}
    return classified(graph, scores, model.classes_) | outputs


def _one_hot(graph: Graph, model: Any, data: Data) -> Outputs:
    return classified(
        graph, graph.matrix(graph.convert(model.stage_, data)["predict"]), model.classes_
    )


def _stage(graph: Graph, stage: Any, data: Data) -> Outputs:
    outputs = _apply(graph, stage._model, graph.matrix(data))
    if stage._offset.any():
        outputs = graph.op("Add", outputs, stage._offset)
    decoded = _apply(graph, stage._decoder, outputs) if hasattr(stage, "_decoder") else outputs
    return {"transform": outputs, "predict": graph.vector(decoded) if stage._flat else decoded}


def _apply(graph: Graph, function: Any, X: str) -> str:
    return MAPS[type(function).__name__](graph, function, X)


def _affine(graph: Graph, affine: Any, X: str) -> str:
    return graph.affine(X, affine.weight, affine.intercept)


def _gaussian_network(graph: Graph, network: Any, X: str) -> str:
    basis = network.basis
    spokes = basis.spokes.toarray() if sparse.issparse(basis.spokes) else basis.spokes
    distances = graph.squared_distances(graph.op("Sub", X, basis.origin), spokes)
    exponent = graph.op(
        "Clip", graph.op("Mul", distances, -float(basis.gamma)), LOWEST_EXPONENT, 0.0
    )
    return _affine(graph, network.readout, graph.op("Exp", exponent))


def _ensemble(graph: Graph, ensemble: Any, X: str) -> str:
    predictions = side_by_side(graph, ensemble.members, X)
    return graph.affine(predictions, np.vstack(ensemble.mixes), ensemble.bias)


def _signs(graph: Graph, signs: Any, X: str) -> str:
    return graph.indicator(graph.op("Greater", _apply(graph, signs.scores, X), 0.0))


def _composed(graph: Graph, composed: Any, X: str) -> str:
    for function in composed.maps:
        X = _apply(graph, function, X)
    return X


MAPS: dict[str, Callable[[Graph, Any, str], str]] = {
    "Activation": lambda graph, activation, X: graph.op(activation.name.capitalize(), X),
    "Affine": _affine,
    "Columns": lambda graph, columns, X: graph.select(X, columns.indices),
    "Composed": _composed,
    "Ensemble": _ensemble,
    "GaussianNetwork": _gaussian_network,
    "Signs": _signs,
    "Votes": lambda graph, votes, X: side_by_side(graph, votes.members, X),
}

CONVERTERS: dict[str, Converter] = {
    "JointClassifier JointRegressor JointAutoencoder": _joint,
    "TableModel": _table_model,
    "TraceNormClassifier TraceNormClassifierCV GaugeClassifier": _lifted,
    "TraceNormRegressor TraceNormRegressorCV GaugeRegressor": _lifted,
    "OneHotClassifier": _one_hot,
    "Strings Numbers": lambda graph, step, data: {"transform": data},
    "Linear RBF Dense Learner Select Binary LowRank": _stage,
}
