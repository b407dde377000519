"""Steps with no lowering. They stay opaque: ONNX asks skl2onnx for them, and C refuses them."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from jointfit.graph import operations as graph
from jointfit.graph.operations import Node


class UnsupportedError(Exception):
    """A lowering does not cover the estimator that it was given, or its settings."""


def foreign(estimator: Any, x: Node, reason: str) -> dict[str, Node]:
    """Return a node for each method. `x` has been checked as the estimator would check it."""
    methods = ["predict"] if is_regressor(estimator) else ["transform"]
    methods = ["predict", "predict_proba"] if is_classifier(estimator) else methods
    has_several_targets = isinstance(getattr(estimator, "classes_", None), list)
    if has_several_targets or not hasattr(estimator, methods[0]):
        raise UnsupportedError
    keeps_gaps = x.unchecked and _keeps_gaps(estimator, x.width)
    # Some operators fail on a gap, or fill it in, so they get none that they need not see.
    hides_gaps = keeps_gaps or not x.unchecked
    shown = graph.apply("where", graph.apply("not_finite", x), 1, x) if hides_gaps else x
    outputs = {}
    for method in methods:
        if hasattr(estimator, method):
            attributes = {"estimator": estimator, "method": method, "reason": reason}
            width = _probe(getattr(estimator, method), np.ones((1, x.width))).size
            outputs[method] = Node("foreign", width, (shown,), attributes)
    if keeps_gaps:
        outputs["transform"] = graph.apply(
            "where", graph.apply("is_nan", x), x, outputs["transform"]
        )
    return outputs


def _keeps_gaps(estimator: Any, width: int) -> bool:
    if is_classifier(estimator) or is_regressor(estimator):
        return False
    result = _probe(estimator.transform, np.full((1, width), np.nan))
    return result.size == width and bool(np.isnan(result).all())


def _probe(method: Any, row: np.ndarray) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore"):
            result = method(row)
        return result.toarray() if sparse.issparse(result) else np.asarray(result)
    except Exception as error:
        raise UnsupportedError from error
