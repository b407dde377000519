"""scikit-learn's estimators that combine others."""

from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from jointfit.export.lowering import formulas
from jointfit.export.lowering.predictors import from_chances, side_by_side
from jointfit.export.lowering.registry import (
    Data,
    Outputs,
    UnsupportedError,
    frame,
    in_sequence,
    lower,
    lowers,
    matrix,
    transformed,
)
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node


@lowers("sklearn", "Pipeline")
def _pipeline(model: Any, data: Data) -> Outputs:
    return in_sequence([step for _, step in model.steps], data)


@lowers("sklearn", "FrozenEstimator")
def _frozen(model: Any, data: Data) -> Outputs:
    return lower(model.estimator, data)


@lowers("sklearn", "GridSearchCV RandomizedSearchCV")
def _search(model: Any, data: Data) -> Outputs:
    outputs = lower(model.best_estimator_, data)
    if hasattr(model, "predict_proba"):
        output_of(model.best_estimator_, outputs, "predict_proba")
    return outputs


@lowers("sklearn", "ColumnTransformer")
def _column_transformer(model: Any, data: Data) -> Outputs:
    columns = frame(data)
    fitted = [*map(str, getattr(model, "feature_names_in_", columns))]
    keys = np.array([*columns] if isinstance(data, Node) else fitted, object)
    parts = []
    for name, step, chosen in model.transformers_:
        written = model.output_indices_[name]
        if written.start == written.stop:
            continue
        if callable(chosen):
            raise UnsupportedError("it chooses columns by a function")
        part = transformed(step, {key: columns[key] for key in keys[_positions(chosen, fitted)]})
        weight = (model.transformer_weights or {}).get(name, 1)
        parts.append(matrix(part) * float(weight))
    return {"transform": replace(graph.concat(parts), compressed=model.sparse_output_)}


def _positions(columns: Any, names: list[str]) -> Any:
    """Turn any of ColumnTransformer's ways to name columns into an index of positions."""
    if isinstance(columns, slice):
        if isinstance(columns.start, str) or isinstance(columns.stop, str):
            first = names.index(columns.start) if columns.start else 0
            return slice(first, names.index(columns.stop) + 1 if columns.stop else None)
        return columns
    listed = np.atleast_1d(columns).tolist()
    return [names.index(column) if isinstance(column, str) else column for column in listed]


@lowers("sklearn", "MultiOutputRegressor")
def _one_for_each_target(model: Any, data: Data) -> Outputs:
    return {"predict": side_by_side(model.estimators_, data)}


@lowers("sklearn", "OneVsRestClassifier")
def _one_against_rest(model: Any, data: Data) -> Outputs:
    members = [(member, lower(member, data)) for member in model.estimators_]
    outputs = {}
    for method in "predict_proba", "decision_function":
        if all(method in own and hasattr(member, method) for member, own in members):
            lasts = [graph.take(own[method], [own[method].width - 1]) for _, own in members]
            outputs[method] = graph.concat(lasts)
    if model.multilabel_ or len(members) == 1:
        outputs["predict"] = graph.concat([own["predict"] for _, own in members])
    else:
        method = "decision_function" if hasattr(model, "decision_function") else "predict_proba"
        outputs["predict"] = graph.argmax(output_of(model.estimator, outputs, method))
    if "predict_proba" in outputs and not model.multilabel_:
        chances = outputs["predict_proba"]
        chances = graph.concat([1 - chances, chances]) if len(members) == 1 else chances
        outputs["predict_proba"] = formulas.normalized(chances, "l1")
    return outputs


@lowers("sklearn", "_ConstantPredictor")
def _constant_label(model: Any, data: Data) -> Outputs:
    """What one-vs-rest keeps for a label that all rows have, or none."""
    label = graph.repeated(np.ravel(model.y_).astype(float), matrix(data))
    chances = graph.concat([1 - label, label])
    return {"predict": label, "decision_function": label, "predict_proba": chances}


def output_of(member: Any, outputs: Outputs, method: str) -> Node:
    if method not in outputs:
        raise UnsupportedError(f"the {method} of its {type(member).__name__} has no converter")
    return outputs[method]


def mean_of(parts: list[Node], weights: Any = None) -> Node:
    if weights is None:
        return reduce(add, parts) / len(parts)
    weights = np.asarray(weights, float)
    return reduce(add, [part * w for part, w in zip(parts, weights, strict=True)]) / weights.sum()


@lowers("sklearn", "BaggingClassifier BaggingRegressor")
def _bagging(model: Any, data: Data) -> Outputs:
    x, parts = matrix(data), []
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        outputs = lower(member, graph.take(x, columns))
        if not is_classifier(model):
            parts.append(outputs["predict"])
            continue
        if hasattr(member, "predict_proba"):
            votes = output_of(member, outputs, "predict_proba")
        else:
            votes = graph.one_hot(outputs["predict"], len(member.classes_))
        parts.append(graph.reduce(votes, "sum", member.classes_, model.n_classes_))
    return from_chances(mean_of(parts)) if is_classifier(model) else {"predict": mean_of(parts)}


@lowers("sklearn", "VotingClassifier VotingRegressor")
def _voting(model: Any, data: Data) -> Outputs:
    members = [(member, lower(member, data)) for member in model.estimators_]
    weights = model._weights_not_none
    if not is_classifier(model):
        return {"predict": mean_of([outputs["predict"] for _, outputs in members], weights)}
    if model.voting == "soft":
        return from_chances(
            mean_of([output_of(*pair, "predict_proba") for pair in members], weights)
        )
    votes = [graph.one_hot(outputs["predict"], len(model.classes_)) for _, outputs in members]
    return {"predict": graph.argmax(mean_of(votes, weights))}


@lowers("sklearn", "StackingClassifier StackingRegressor")
def _stacking(model: Any, data: Data) -> Outputs:
    parts = []
    methods = [method for method in model.stack_method_ if method != "drop"]
    for member, method in zip(model.estimators_, methods, strict=True):
        part = output_of(member, lower(member, data), method)
        parts.append(
            graph.take(part, [1]) if method == "predict_proba" and part.width == 2 else part
        )
    parts += [matrix(data)] if model.passthrough else []
    outputs = lower(model.final_estimator_, graph.concat(parts))
    outputs.pop("transform", None)
    return outputs
