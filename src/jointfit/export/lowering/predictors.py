"""scikit-learn's linear, kernel and neighbour models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from jointfit.export.lowering import formulas
from jointfit.export.lowering.registry import (
    Data,
    Outputs,
    UnsupportedError,
    checked,
    lower,
    lowers,
    matrix,
)
from jointfit.export.lowering.transformers import probed
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node


def classified(scores: Node) -> Outputs:
    """Return the outputs of a softmax model: from a score for each class, or from log odds."""
    if scores.width > 2:
        chances = graph.softmax(scores)
        return from_chances(chances) | {
            "predict": graph.argmax(scores),
            "decision_function": scores,
        }
    if scores.width == 2:
        scores = graph.take(scores, [1]) - graph.take(scores, [0])
    return {
        "predict": graph.apply("greater", scores, 0),
        "predict_proba": graph.concat([formulas.sigmoid(0 - scores), formulas.sigmoid(scores)]),
        "decision_function": scores,
    }


def labelled(scores: Node) -> Outputs:
    """Return the outputs of a model that has log odds for each label."""
    return {
        "predict": graph.apply("greater", scores, 0),
        "predict_proba": formulas.sigmoid(scores),
        "decision_function": scores,
    }


def from_chances(chances: Node) -> Outputs:
    return {"predict": graph.argmax(chances), "predict_proba": chances}


def one_against_rest(chances: Node) -> Node:
    """Return probabilities from each class's own, or from that of the second of two."""
    if chances.width == 1:
        return graph.concat([1 - chances, chances])
    total = graph.reduce(chances, "sum")
    return graph.apply("where", graph.apply("equal", total, 0), 1 / chances.width, chances / total)


def side_by_side(members: Sequence[Any], data: Data) -> Node:
    """Return the members' numeric predictions as the columns of one matrix."""
    columns = []
    for member in members:
        prediction = lower(member, data)["predict"]
        if is_classifier(member):
            prediction = graph.sum_of_rows(member.classes_.astype(float), prediction)
        columns.append(prediction)
    return graph.concat(columns)


def dense(array: Any) -> np.ndarray:
    return array.toarray() if sparse.issparse(array) else np.asarray(array)


@lowers("sklearn", "LogisticRegression LogisticRegressionCV LinearSVC Perceptron")
@lowers("sklearn", "RidgeClassifier RidgeClassifierCV")
def _linear_classifier(model: Any, data: Data) -> Outputs:
    weight = np.atleast_2d(dense(model.coef_)).T
    return classified(formulas.affine(checked(model, data), weight, np.asarray(model.intercept_)))


@lowers("sklearn", "SGDClassifier")
def _stochastic_classifier(model: Any, data: Data) -> Outputs:
    outputs = _linear_classifier(model, data)
    scores = outputs["decision_function"]
    is_logistic = model.loss == "log_loss"
    chances = formulas.sigmoid(scores) if is_logistic else (formulas.clip(scores, -1, 1) + 1) / 2
    return outputs | {"predict_proba": one_against_rest(chances)}


@lowers("sklearn", "LinearDiscriminantAnalysis")
def _discriminant(model: Any, data: Data) -> Outputs:
    outputs = _linear_classifier(model, data)
    if model.solver != "lsqr":
        origin = getattr(model, "xbar_", None)
        outputs["transform"] = probed(model.transform, checked(model, data), origin)
    return outputs


@lowers("sklearn", "LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV")
@lowers("sklearn", "MultiTaskLasso HuberRegressor QuantileRegressor BayesianRidge LinearSVR")
@lowers("sklearn", "ARDRegression Lars LarsCV LassoLars LassoLarsCV LassoLarsIC TheilSenRegressor")
@lowers("sklearn", "MultiTaskElasticNet OrthogonalMatchingPursuit")
@lowers("sklearn", "SGDRegressor PLSRegression PLSCanonical CCA")
def _linear_regressor(model: Any, data: Data) -> Outputs:
    x, methods = checked(model, data), ("predict", "transform")
    return {name: probed(getattr(model, name), x) for name in methods if hasattr(model, name)}


@lowers("sklearn", "PoissonRegressor GammaRegressor TweedieRegressor")
def _generalized_linear(model: Any, data: Data) -> Outputs:
    scores = formulas.affine(checked(model, data), model.coef_, np.asarray(model.intercept_))
    link, power = getattr(model, "link", "log"), getattr(model, "power", 1)
    is_log = link == "log" or (link == "auto" and power > 0)
    return {"predict": graph.apply("exp", scores) if is_log else scores}


def _distances(x: Node, points: Any) -> Node:
    origin = (points := dense(points).astype(float)).mean(axis=0)
    return graph.squared_distances(x - origin, points - origin)


def _kernel(model: Any, data: Data, points: Any, gamma: float) -> Node:
    x = checked(model, data)
    if model.kernel == "rbf":
        return graph.apply("exp", _distances(x, points) * np.float64(-gamma))
    if model.kernel == "linear":
        return graph.product(x, dense(points).T)
    if model.kernel not in ("poly", "sigmoid"):
        raise UnsupportedError(f"its kernel is {model.kernel!r}")
    inner = formulas.affine(x, gamma * dense(points).T.astype(float), np.float64(model.coef0))
    if model.kernel == "poly":
        return graph.apply("pow", inner, float(model.degree))
    return graph.apply("tanh", inner)


@lowers("sklearn", "KernelPCA")
def _kernel_pca(model: Any, data: Data) -> Outputs:
    """Centring the kernel is affine too, so it is folded into the projection."""
    kernel = _kernel(model, data, model.X_fit_, model.gamma_)
    axes = model.eigenvectors_ / np.sqrt(
        np.where(model.eigenvalues_ > 0, model.eigenvalues_, np.inf)
    )
    return {"transform": probed(lambda rows: model._centerer.transform(rows) @ axes, kernel)}


@lowers("sklearn", "SVC NuSVC SVR NuSVR")
def _svm(model: Any, data: Data) -> Outputs:
    dual, n_classes = dense(model.dual_coef_), len(getattr(model, "classes_", ()))
    if model.kernel == "linear":
        margins = graph.product(checked(model, data), dense(model.coef_).T)
    elif not dual.size:  # every target is within epsilon of the intercept
        margins = graph.repeated(np.zeros(1), checked(model, data))
    else:
        kernel = _kernel(model, data, model.support_vectors_, model._gamma)
        margins = _pairwise(model, kernel, dual) if n_classes > 2 else graph.product(kernel, dual.T)
    margins += model.intercept_
    if not n_classes:
        return {"predict": margins}
    if n_classes == 2:
        return {"predict": graph.apply("greater_equal", margins, 0), "decision_function": margins}
    first, second = np.triu_indices(n_classes, 1)

    def for_each_class(as_first: Node, as_second: Node) -> Node:
        return graph.reduce(as_first, "sum", first, n_classes) + graph.reduce(
            as_second, "sum", second, n_classes
        )

    wins = graph.apply("greater", margins, 0)
    votes, total = for_each_class(wins, 1 - wins), for_each_class(margins, 0 - margins)
    # Unlike libsvm's vote, the scores give a margin of exactly zero to the first class.
    holds = graph.apply("greater_equal", margins, 0)
    scores = for_each_class(holds, 1 - holds) + total / ((graph.apply("abs", total) + 1) * 3)
    return {
        "predict": graph.argmax(scores if model.break_ties else votes),
        "decision_function": scores if model.decision_function_shape == "ovr" else margins,
    }


def _pairwise(model: Any, kernel: Node, dual: np.ndarray) -> Node:
    """Each pair of classes has a machine. A class's support vectors add a term for each rival."""
    rivals = len(dual)
    terms = graph.product(kernel, dual.T, np.repeat(np.arange(rivals + 1), model.n_support_))
    first, second = np.triu_indices(rivals + 1, 1)
    return graph.take(terms, first * rivals + second - 1) + graph.take(
        terms, second * rivals + first
    )


@lowers("sklearn", "KNeighborsClassifier KNeighborsRegressor")
def _neighbors(model: Any, data: Data) -> Outputs:
    if model.effective_metric_ != "euclidean" or callable(model.weights):
        raise UnsupportedError("it has its own metric or weights")
    if is_classifier(model) and model.outputs_2d_:
        raise UnsupportedError("it has several targets")
    x, points = checked(model, data), dense(model._fit_X).astype(float)
    values = np.eye(len(model.classes_))[model._y] if is_classifier(model) else model._y
    values = np.reshape(values, (len(points), -1)).astype(float)
    attributes = {"estimator": model, "points": points, "values": values}
    mean = Node("neighbors", values.shape[1], (x, _distances(x, points)), attributes)
    return from_chances(mean) if is_classifier(model) else {"predict": mean}


@lowers("sklearn", "DummyClassifier")
def _commonest(model: Any, data: Data) -> Outputs:
    if model.strategy not in ("prior", "most_frequent") or model.n_outputs_ > 1:
        raise UnsupportedError("it does not predict the commonest class")
    return from_chances(graph.repeated(model.predict_proba(np.zeros((1, 1)))[0], matrix(data)))


@lowers("sklearn", "DummyRegressor")
def _constant(model: Any, data: Data) -> Outputs:
    return {"predict": graph.repeated(np.ravel(model.constant_).astype(float), matrix(data))}
