"""jointfit's estimators, its stages, and the maps that fitted stages hold."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from jointfit.export.lowering import formulas
from jointfit.export.lowering.predictors import classified, dense, labelled, side_by_side
from jointfit.export.lowering.registry import (
    Data,
    Outputs,
    checked,
    in_sequence,
    lower,
    lowers,
    transformed,
)
from jointfit.export.lowering.unknown import guarded_scores
from jointfit.export.lowering.wrappers import mean_of
from jointfit.features.scaler import AS_IS, GAP, LOGGED, SCALED
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node
from jointfit.integer.functions import octaves
from jointfit.integer.step import IntegerStep
from jointfit.maps import Composed
from jointfit.maps.assignment import LEAST_SHARE
from jointfit.maps.gaussian import LOWEST_EXPONENT
from jointfit.maps.pooling import Pooling
from jointfit.stages.blend import LEAST_CHANCE


@lowers("jointfit", "JointClassifier JointRegressor JointAutoencoder JointOutlierDetector")
def _joint(model: Any, data: Data) -> Outputs:
    *body, (last_name, last) = steps = model._pipeline().steps
    inputs = {}
    for name, step in body:
        inputs[name] = data
        data = transformed(step, data)
    inputs[last_name], outputs = data, lower(last, data)
    if model._guard is not None:
        outputs["score_samples"] = guarded_scores(model, inputs, outputs["predict_proba"])
    elif model._targets.detects:
        outputs["score_samples"] = outputs["decision_function"]
    name, step = (encoder := model._transformer().steps)[-1]
    if step == "passthrough":
        coordinates = inputs[steps[0][0]]
    elif name == last_name:
        coordinates = outputs["transform"]
    elif type(step) is IntegerStep:  # which stops inside a run
        coordinates = transformed(step, inputs[name])
    else:
        coordinates = inputs[steps[len(encoder)][0]]
    learned = bool(model._widths or model.output_step)
    return outputs | {"transform": coordinates, "has_coordinates": learned}


@lowers("jointfit", "TraceNormClassifier TraceNormClassifierCV GaugeClassifier")
@lowers("jointfit", "TraceNormRegressor TraceNormRegressorCV GaugeRegressor")
def _lifted(model: Any, data: Data) -> Outputs:
    """Low-rank models stay factored."""
    x, outputs = checked(model, data), {}
    if not hasattr(model, "components_"):
        scores = formulas.affine(x, model.coef_.T, model.intercept_)
    elif model.rank_:
        outputs["transform"] = subspace = graph.product(x, model.components_.T)
        scores = formulas.affine(
            subspace, getattr(model, model._embedding_name).T, model.intercept_
        )
    else:
        scores = graph.repeated(np.ravel(model.intercept_), x)
    if model.sparse_coef_ is not None and model.sparse_coef_.nnz:
        entries = model.sparse_coef_.tocoo()
        terms = graph.apply("mul", graph.take(x, entries.col), entries.data)
        scores = scores + graph.reduce(terms, "sum", entries.row, scores.width)
    if not hasattr(model, "classes_"):
        return {"predict": scores, **outputs}
    if model._multilabel:
        outputs |= {"predict_proba": formulas.sigmoid(scores), "decision_function": scores}
    else:
        outputs |= classified(scores)
    if model._multilabel or len(model.classes_) == 2:
        margins = outputs["decision_function"] - logit(getattr(model, "threshold_", 0.5))
        outputs["predict"] = graph.apply("greater", margins, 0)
    return outputs


@lowers("jointfit", "OneHotClassifier")
def _one_hot(model: Any, data: Data) -> Outputs:
    outputs = lower(model.stage_, data)["predict"]
    if not model._multilabel:
        return classified(outputs)
    return {
        "predict": graph.apply("greater", outputs, 0.5),
        "decision_function": outputs + outputs - 1,
    }


@lowers("jointfit", "Decisions")
def _decisions(model: Any, data: Data) -> Outputs:
    outputs = lower(model.estimator, data)
    if hasattr(model, "predict_proba"):
        chances = outputs["predict_proba"]
        chances = chances if model.n_labels else graph.take(chances, [1])
    else:
        chances = formulas.sigmoid(outputs["decision_function"])
    return outputs | {"predict": graph.apply("greater", chances, np.float64(model.threshold))}


@lowers("jointfit", "LogitClassifier")
def _logits(model: Any, data: Data) -> Outputs:
    scores = lower(model.stage_, data)["predict"]
    return labelled(scores) if model._multilabel else classified(scores)


@lowers("jointfit", "BlendClassifier BlendRegressor")
def _blend(blend: Any, data: Data) -> Outputs:
    members = [in_sequence(steps, data) for steps in blend.members_]
    if not hasattr(blend, "classes_"):
        return {"predict": mean_of([outputs["predict"] for outputs in members])}
    chances = (outputs["predict_proba"] + LEAST_CHANCE for outputs in members)
    return classified(mean_of([graph.apply("log", one) for one in chances]))


@lowers("jointfit", "CoarseScaler")
def _coarse_scaler(scaler: Any, data: Data) -> Outputs:
    x = checked(scaler, data)
    sources = [scaler.sources_[scaler.kinds_ == kind] for kind in (LOGGED, SCALED, AS_IS, GAP)]
    logged, scaled, plain, gappy = (graph.take(x, at) for at in sources)
    clips, count, parts = scaler.clip and not scaler._is_sparse, logged.width, []
    if count:
        logged = graph.apply("max", logged, 0) * scaler.gain_ + 1
        logged = graph.apply("log", logged) if scaler.exact_log else octaves(graph, logged)
    for values, own in ((logged, slice(count)), (scaled, slice(count, None))):
        if values.width:
            values = (values * scaler.factor_[own] - scaler.shift_[own]) * scaler.step
            parts.append(
                formulas.clip(values, scaler.low_[own], scaler.high_[own]) if clips else values
            )
    parts += [formulas.clip(plain, 0, 1) if clips else plain] * bool(plain.width)
    if scaler.gaps == "fill":
        gaps = (graph.apply("is_nan", graph.take(x, at)) for at in sources[:GAP] if len(at))
        filled = (graph.apply("where", gap, 0, part) for gap, part in zip(gaps, parts, strict=True))
        parts = [replace(part, unchecked=False) for part in filled]
    parts += [graph.apply("is_nan", gappy)] * bool(gappy.width)
    return {
        "transform": replace(graph.concat(parts), compressed=x.compressed and scaler._is_sparse)
    }


@lowers("jointfit", "Constrained")
@lowers("jointfit", "Prototypes")
@lowers("jointfit", "Linear RBF Dense Learner Select Binary LowRank")
def _stage(stage: Any, data: Data) -> Outputs:
    outputs = lower_map(coded_map(stage), checked(stage, data)) + stage._offset
    decoded = lower_map(stage._decoder, outputs) if hasattr(stage, "_decoder") else outputs
    predictions = graph.apply("exp", decoded) if stage._log_link else decoded
    return {"transform": outputs, "predict": predictions}


def coded_map(stage: Any) -> Any:
    """Return a stage's map, with the integer codes in place of the matrices that have them."""
    model, codes = stage._model, getattr(stage, "_codes", None)
    if isinstance(model, Pooling) and hasattr(stage, "stage_"):
        return replace(model, inner=coded_map(stage.stage_))
    if not codes:
        return model
    if codes.keys() & {"words", "taps"}:
        return replace(model, **codes)
    maps = [*getattr(model, "maps", [model])]
    for at, name in enumerate(stage.stage._matrices):
        if name in codes:
            field = "centers" if name == "prototypes" else "weight"
            maps[at] = replace(maps[at], **{field: codes[name]})
    return Composed(tuple(maps))


def lower_map(function: Any, x: Node) -> Node:
    return MAPS[type(function).__name__](function, x)


def _activation(activation: Any, x: Node) -> Node:
    if activation.name == "relu":
        return graph.apply("max", x, 0)
    return graph.apply("tanh", x) if activation.name == "tanh" else formulas.sigmoid(x)


def _composed(composed: Any, x: Node) -> Node:
    for function in composed.maps:
        x = lower_map(function, x)
    return x


def _ensemble(ensemble: Any, x: Node) -> Node:
    return formulas.affine(
        side_by_side(ensemble.members, x), np.vstack(ensemble.mixes), ensemble.bias
    )


def _gaussian_network(network: Any, x: Node) -> Node:
    basis, readout = network.basis, network.readout
    distances = graph.squared_distances(x - basis.origin, dense(basis.spokes))
    exponent = formulas.clip(distances * np.float64(-basis.gamma), LOWEST_EXPONENT, 0)
    return formulas.affine(graph.apply("exp", exponent), readout.weight, readout.intercept)


def _soft_assignment(assignment: Any, x: Node) -> Node:
    distances = graph.squared_distances(x, assignment.centers)
    return graph.softmax(distances * np.float64(-assignment.gamma))


def _class_scores(scores: Any, x: Node) -> Node:
    totals = graph.reduce(
        x, "max" if scores.is_nearest else "sum", scores.classes, scores.n_classes
    )
    return graph.apply("log", totals + LEAST_SHARE)


MAPS: dict[str, Callable[[Any, Node], Node]] = {
    "Activation": _activation,
    "Affine": lambda affine, x: formulas.affine(x, affine.weight, affine.bias, affine.origin),
    "ClassScores": _class_scores,
    "Columns": lambda columns, x: replace(graph.take(x, columns.indices), compressed=False),
    "Composed": _composed,
    "Ensemble": _ensemble,
    "GaussianNetwork": _gaussian_network,
    "Signs": lambda signs, x: graph.apply("greater", lower_map(signs.scores, x), 0),
    "SoftAssignment": _soft_assignment,
    "Votes": lambda votes, x: side_by_side(votes.members, x),
}
