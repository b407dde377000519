"""scikit-learn's scalers, reducers and selectors."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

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
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node

PROBE_ROWS = 512


def probed(function: Any, x: Node, origin: np.ndarray | None = None) -> Node:
    """Lower an affine function, from its values at `origin` and one unit along each axis."""
    origin = np.zeros(x.width) if origin is None else origin
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        bias = np.asarray(function(origin[None, :].astype(float)), float)[0]
        blocks = [
            function(origin + np.eye(min(PROBE_ROWS, x.width - start), x.width, start))
            for start in range(0, x.width, PROBE_ROWS)
        ]
    return formulas.affine(x, np.concatenate(blocks) - bias, bias, origin)


@lowers("sklearn", "PCA IncrementalPCA FactorAnalysis FastICA PLSSVD")
@lowers("sklearn", "NeighborhoodComponentsAnalysis")
def _reducer(model: Any, data: Data) -> Outputs:
    origin = getattr(model, "mean_", None)
    return {"transform": probed(model.transform, checked(model, data), origin)}


@lowers("sklearn", "TruncatedSVD GaussianRandomProjection SparseRandomProjection")
def _projection(model: Any, data: Data) -> Outputs:
    weight = model.components_
    weight = weight.toarray() if sparse.issparse(weight) else weight
    return {"transform": graph.product(checked(model, data), weight.T)}


def _in_place(x: Node) -> Node:
    """Scalers write into their input, so float32 rows are rounded after each operation.

    A tree after them splits on the last bit.
    """
    return graph.apply("to_single", x) if x.single else x


def _divided(x: Node, scale: np.ndarray | None) -> Node:
    if scale is None:
        return x
    return _in_place(x * (1 / scale) if x.compressed else x / scale)


@lowers("sklearn", "StandardScaler")
def _standard_scaler(model: Any, data: Data) -> Outputs:
    x = checked(model, data)
    dtype = np.float32 if x.single and not x.compressed else np.float64
    if model.with_mean:
        x = _in_place(x - model.mean_.astype(dtype))
    return {"transform": _divided(x, model.scale_.astype(dtype) if model.with_std else None)}


@lowers("sklearn", "RobustScaler MaxAbsScaler")
def _scaler(model: Any, data: Data) -> Outputs:
    x = checked(model, data)
    if getattr(model, "center_", None) is not None:
        x = _in_place(x - model.center_)
    x = _divided(x, model.scale_)
    return {"transform": formulas.clip(x, -1, 1) if getattr(model, "clip", False) else x}


@lowers("sklearn", "MinMaxScaler")
def _min_max_scaler(model: Any, data: Data) -> Outputs:
    x = _in_place(_in_place(checked(model, data) * model.scale_) + model.min_)
    return {"transform": formulas.clip(x, *map(float, model.feature_range)) if model.clip else x}


@lowers("sklearn", "Normalizer")
def _normalizer(model: Any, data: Data) -> Outputs:
    return {"transform": formulas.normalized(checked(model, data), model.norm)}


@lowers("sklearn", "SelectKBest SelectPercentile SelectFromModel VarianceThreshold")
@lowers("sklearn", "SelectFdr SelectFpr SelectFwe SequentialFeatureSelector")
def _selector(model: Any, data: Data) -> Outputs:
    x = matrix(data) if get_tags(model).input_tags.allow_nan else checked(model, data)
    return {"transform": graph.take(x, model.get_support(indices=True))}


@lowers("sklearn", "RFE RFECV")
def _eliminator(model: Any, data: Data) -> Outputs:
    kept = _selector(model, data)
    return lower(model.estimator_, kept["transform"]) | kept


@lowers("sklearn", "FunctionTransformer")
def _function(model: Any, data: Data) -> Outputs:
    if model.func is not None:
        raise UnsupportedError("it runs a Python function")
    return {"transform": data}
