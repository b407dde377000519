"""scikit-learn's estimators that adjust a classifier's probabilities or its threshold."""

from typing import Any

import numpy as np
import sklearn

from jointfit.export.lowering import formulas
from jointfit.export.lowering.predictors import from_chances, one_against_rest
from jointfit.export.lowering.registry import Data, Outputs, UnsupportedError, lower, lowers
from jointfit.export.lowering.wrappers import mean_of, output_of
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node

# From 1.10, calibrators read probabilities wherever there are any, and turn them into logits.
READS_LOGITS = not sklearn.__version__.startswith("1.9.")
# Before that, temperature scaling adds this to probabilities.
LEAST_CHANCE = 1e-12


@lowers("sklearn", "CalibratedClassifierCV")
def _calibrated(model: Any, data: Data) -> Outputs:
    return from_chances(
        mean_of([_calibration(fold, data) for fold in model.calibrated_classifiers_])
    )


def _response(member: Any, method: str, data: Data) -> Node:
    """Return what the calibrators of a `method` read."""
    outputs, names = lower(member, data), ["decision_function", "predict_proba"]
    name = next(name for name in (names[::-1] if READS_LOGITS else names) if hasattr(member, name))
    values = output_of(member, outputs, name)
    if name == "decision_function" or method == "isotonic":
        return values
    if not READS_LOGITS:
        return values if method == "sigmoid" else graph.apply("log", values + LEAST_CHANCE)
    least = float(np.finfo(np.float32 if getattr(data, "single", False) else float).eps)
    logits = graph.apply("log", graph.apply("max", values, least))
    if method == "temperature":
        return logits
    others = graph.product(values, 1 - np.eye(values.width))  # 1 - p, without losing its digits
    return logits - graph.apply("log", graph.apply("max", others, least))


def _calibration(fold: Any, data: Data) -> Node:
    if len(fold.estimator.classes_) != (n_classes := len(fold.classes)):
        raise UnsupportedError("one of its folds lacks a class")
    scores = _response(fold.estimator, fold.method, data)
    if fold.method == "temperature":
        scores = graph.concat([0 - scores, scores]) if scores.width == 1 else scores
        return graph.softmax(scores * np.float64(fold.calibrators[0].beta_))
    scores = graph.take(scores, [scores.width - 1] if n_classes == 2 else range(n_classes))
    if fold.method == "sigmoid":
        slopes, offsets = np.array([(curve.a_, curve.b_) for curve in fold.calibrators], float).T
        return one_against_rest(formulas.sigmoid(scores * -slopes - offsets))
    curves = [
        _isotonic(curve, graph.take(scores, [at])) for at, curve in enumerate(fold.calibrators)
    ]
    return one_against_rest(graph.concat(curves))


def _isotonic(curve: Any, score: Node) -> Node:
    """A sum of ramps, one between each two knots."""
    knots, values = curve.X_thresholds_.astype(float), curve.y_thresholds_.astype(float)
    if not (rising := np.flatnonzero(np.diff(values))).size:
        return graph.repeated(values[:1], score)
    ramps = formulas.clip(graph.apply("sub", score, knots[rising]) / np.diff(knots)[rising], 0, 1)
    return formulas.affine(ramps, np.diff(values)[rising], values[0])


@lowers("sklearn", "FixedThresholdClassifier TunedThresholdClassifierCV")
def _thresholded(model: Any, data: Data) -> Outputs:
    member, method = getattr(model, "estimator_", model.estimator), model.response_method
    if method == "auto":
        method = "predict_proba" if hasattr(member, "predict_proba") else "decision_function"
    if hasattr(model, "best_threshold_"):
        threshold, positive = model.best_threshold_, model._curve_scorer._get_pos_label()
    else:
        threshold, positive = model.threshold, model.pos_label
    if threshold == "auto":
        threshold = 0.5 if method == "predict_proba" else 0.0
    is_second = positive is None or positive == model.classes_[1]
    score = output_of(member, outputs := lower(member, data), method)
    if method == "predict_proba":
        score = graph.take(score, [int(is_second)])
    elif not is_second:
        score = 0 - score
    is_positive = graph.apply("greater_equal", score, np.float64(threshold))
    return outputs | {"predict": is_positive if is_second else 1 - is_positive}
