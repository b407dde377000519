"""Converters of scikit-learn's linear, kernel and neighbour models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from jointfit.io.onnx.graph import DOUBLE, Converter, Data, Graph, NoConverterError, Outputs
from jointfit.io.onnx.transformers import probe


def classified(graph: Graph, scores: str, classes: np.ndarray) -> Outputs:
    """Return the outputs of a softmax model, from one column of scores for each class."""
    decision = graph.op("MatMul", scores, [-1.0, 1.0]) if len(classes) == 2 else scores
    return {
        "predict": graph.best(scores, classes),
        "predict_proba": graph.op("Softmax", scores, axis=1),
        "decision_function": decision,
    }


def from_log_odds(graph: Graph, scores: str, classes: np.ndarray) -> Outputs:
    """The same, where two classes share one column."""
    return classified(
        graph, graph.affine(scores, [[0.0, 1.0]]) if len(classes) == 2 else scores, classes
    )


def _dense(array: Any) -> np.ndarray:
    return array.toarray() if sparse.issparse(array) else np.asarray(array)


def _linear_classifier(graph: Graph, model: Any, data: Data) -> Outputs:
    weight = np.atleast_2d(_dense(model.coef_)).T
    outputs = from_log_odds(
        graph, graph.affine(graph.matrix(data), weight, model.intercept_), model.classes_
    )
    if type(model).__name__ == "SGDClassifier":  # its probabilities are no softmax
        del outputs["predict_proba"]
    return outputs


def _discriminant(graph: Graph, model: Any, data: Data) -> Outputs:
    outputs = _linear_classifier(graph, model, data)
    if model.solver != "lsqr":
        weight, bias = probe(model.transform, model.n_features_in_)
        outputs["transform"] = graph.affine(graph.matrix(data), weight, bias)
    return outputs


def _linear_regressor(graph: Graph, model: Any, data: Data) -> Outputs:
    X = graph.matrix(data)
    return {
        method: graph.affine(X, *probe(getattr(model, method), model.n_features_in_))
        for method in ("predict", "transform")
        if hasattr(model, method)
    }


def _kernel(graph: Graph, X: str, points: Any, kind: Any, gamma: float, model: Any) -> str:
    points = _dense(points).astype(float)
    if kind == "rbf":
        origin = points.mean(axis=0)
        distances = graph.squared_distances(graph.op("Sub", X, origin), points - origin)
        return graph.op("Exp", graph.op("Mul", distances, -float(gamma)))
    if kind == "linear":
        return graph.affine(X, points.T)
    inner = graph.affine(X, gamma * points.T, model.coef0)
    if kind == "poly":
        return graph.op("Pow", inner, float(model.degree))
    if kind == "sigmoid":
        return graph.op("Tanh", inner)
    raise NoConverterError(f"its kernel is {kind!r}")


def _kernel_pca(graph: Graph, model: Any, data: Data) -> Outputs:
    """Centring the kernel is affine too, so it is folded into the projection."""
    K = _kernel(graph, graph.matrix(data), model.X_fit_, model.kernel, model.gamma_, model)
    roots = np.sqrt(np.where(model.eigenvalues_ > 0, model.eigenvalues_, np.inf))
    axes = model.eigenvectors_ / roots
    weight, bias = probe(lambda rows: model._centerer.transform(rows) @ axes, len(axes))
    return {"transform": graph.affine(K, weight, bias)}


def _svm(graph: Graph, model: Any, data: Data) -> Outputs:
    K = _kernel(
        graph, graph.matrix(data), model.support_vectors_, model.kernel, model._gamma, model
    )
    dual = _dense(model.dual_coef_)
    if not is_classifier(model):
        return {"predict": graph.affine(K, dual[0], model.intercept_)}
    classes = model.classes_
    if len(classes) == 2:
        outputs = from_log_odds(graph, graph.affine(K, dual.T, model.intercept_), classes)
        return {method: outputs[method] for method in ("predict", "decision_function")}
    # Each pair of classes has a machine. A class's support vectors add a term for each rival.
    ends, rivals = np.cumsum(model.n_support_), len(classes) - 1
    terms = graph.joined(
        [
            graph.affine(graph.op("Slice", K, [start], [end], [1]), dual[:, start:end].T)
            for start, end in zip(ends - model.n_support_, ends, strict=True)
        ]
    )
    first, second = np.triu_indices(len(classes), 1)
    sides = first * rivals + second - 1, second * rivals + first
    margins = graph.op("Sum", *(graph.select(terms, side) for side in sides), model.intercept_)
    winner, loser = np.eye(len(classes))[first], np.eye(len(classes))[second]
    wins = graph.indicator(graph.op("Greater", margins, 0.0))
    votes = graph.affine(wins, winner - loser, loser.sum(axis=0))
    total = graph.affine(margins, winner - loser)
    tie_breaker = graph.op(
        "Div", total, graph.op("Mul", graph.op("Add", graph.op("Abs", total), 1.0), 3.0)
    )
    scores = graph.op("Add", votes, tie_breaker)
    return {
        "predict": graph.best(scores if model.break_ties else votes, classes),
        "decision_function": scores if model.decision_function_shape == "ovr" else margins,
    }


def _neighbors(graph: Graph, model: Any, data: Data) -> Outputs:
    if model.effective_metric_ != "euclidean" or model.weights != "uniform":
        raise NoConverterError("it is not a plain vote or mean of Euclidean neighbours")
    if is_classifier(model) and model.outputs_2d_:
        raise NoConverterError("it has several targets")
    points = _dense(model._fit_X).astype(float)
    origin = points.mean(axis=0)
    distances = graph.squared_distances(
        graph.op("Sub", graph.matrix(data), origin), points - origin
    )
    graph.op("TopK", distances, [model.n_neighbors], largest=0)
    graph.nodes[-1].output.append(nearest := graph.name("nearest"))
    values = np.eye(len(model.classes_))[model._y] if is_classifier(model) else model._y
    return averaged(graph, values, nearest, model)


def averaged(graph: Graph, table: np.ndarray, rows: str, model: Any) -> Outputs:
    """Return the outputs of a model that takes the mean of some rows of a table of values."""
    mean = graph.op("ReduceMean", graph.op("Gather", table.astype(float), rows), [1], keepdims=0)
    if is_classifier(model):
        return {"predict": graph.best(mean, model.classes_), "predict_proba": mean}
    return {"predict": mean}


def side_by_side(graph: Graph, members: Sequence[Any], data: Data) -> str:
    """Return the members' numeric predictions as the columns of one matrix."""
    predictions = [graph.matrix(graph.convert(member, data)["predict"]) for member in members]
    return graph.joined([graph.column(graph.op("Cast", each, to=DOUBLE)) for each in predictions])


def _one_for_each_target(graph: Graph, model: Any, data: Data) -> Outputs:
    return {"predict": side_by_side(graph, model.estimators_, data)}


def _constant(graph: Graph, model: Any, data: Data) -> Outputs:
    if model.strategy not in ("prior", "most_frequent") or model.n_outputs_ > 1:
        raise NoConverterError("it does not predict the commonest class")
    chances = model.predict_proba(np.zeros((1, 1)))[0]
    rows = graph.repeated(chances, graph.matrix(data))
    return {"predict": graph.best(rows, model.classes_), "predict_proba": rows}


CONVERTERS: dict[str, Converter] = {
    "LogisticRegression LogisticRegressionCV LinearSVC RidgeClassifier RidgeClassifierCV "
    "SGDClassifier Perceptron": _linear_classifier,
    "LinearDiscriminantAnalysis": _discriminant,
    "LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV MultiTaskLasso "
    "HuberRegressor BayesianRidge LinearSVR SGDRegressor": _linear_regressor,
    "PLSRegression PLSCanonical CCA": _linear_regressor,
    "KernelPCA": _kernel_pca,
    "SVC NuSVC SVR NuSVR": _svm,
    "KNeighborsClassifier KNeighborsRegressor": _neighbors,
    "DummyClassifier": _constant,
    "MultiOutputRegressor": _one_for_each_target,
}
