"""Steps with no lowering. They stay opaque: ONNX asks skl2onnx for them, and C refuses them."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from jointfit.io.export.graph import Node
from jointfit.io.export.lowering.registry import Data, Outputs, UnsupportedError, checked


def foreign(estimator: Any, data: Data, reason: str) -> Outputs:
    if not hasattr(estimator, "__sklearn_tags__"):
        raise UnsupportedError
    x, outputs = checked(estimator, data), {}
    methods = ["predict"] if is_regressor(estimator) else ["transform"]
    for method in ["predict", "predict_proba"] if is_classifier(estimator) else methods:
        if hasattr(estimator, method):
            attributes = {"estimator": estimator, "method": method, "reason": reason}
            width = _width(getattr(estimator, method), x.width)
            outputs[method] = Node("foreign", width, (x,), attributes)
    if not outputs:
        raise UnsupportedError
    return outputs


def _width(method: Any, n_features: int) -> int:
    try:
        with warnings.catch_warnings(action="ignore"):
            return int(np.prod(method(np.ones((1, n_features))).shape))
    except Exception as error:
        raise UnsupportedError from error
