"""Converters of scikit-learn's common transformers, and of the objects that combine steps."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.io.onnx.graph import INT64, Column, Converter, Data, Graph, NoConverterError, Outputs

PROBE_ROWS = 512


def pipeline(graph: Graph, steps: Iterable[Any], data: Data) -> Outputs:
    for step in steps:
        outputs = graph.convert(step, data)
        data = outputs.get("transform", data)
    return outputs


def _column_transformer(graph: Graph, model: Any, data: Data) -> Outputs:
    frame = graph.frame(data, model.n_features_in_)
    fitted = [*map(str, getattr(model, "feature_names_in_", frame))]
    keys = np.array([*frame] if isinstance(data, str) else fitted, object)
    parts = []
    for name, step, columns in model.transformers_:
        written = model.output_indices_[name]
        if written.start == written.stop:
            continue
        if callable(columns):
            raise NoConverterError("it chooses columns by a function")
        chosen = keys[_positions(columns, fitted)]
        part = graph.convert(step, {key: frame[key] for key in chosen})["transform"]
        weight = (model.transformer_weights or {}).get(name, 1.0)
        parts.append(graph.op("Mul", graph.matrix(part), float(weight)) if weight != 1 else part)
    return {"transform": graph.joined([*map(graph.matrix, parts)])}


def _positions(columns: Any, names: list[str]) -> Any:
    """Turn any of ColumnTransformer's ways to name columns into an index of positions."""
    if isinstance(columns, slice):
        if isinstance(columns.start, str) or isinstance(columns.stop, str):
            first = names.index(columns.start) if columns.start else 0
            return slice(first, names.index(columns.stop) + 1 if columns.stop else None)
        return columns
    listed = np.atleast_1d(columns).tolist()
    return [names.index(column) if isinstance(column, str) else column for column in listed]


def probe(function: Any, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight and bias of an affine function, from its values at the unit vectors."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        bias = np.asarray(function(np.zeros((1, width))), float)[0]
        blocks = [
            function(np.eye(min(PROBE_ROWS, width - start), width, start))
            for start in range(0, width, PROBE_ROWS)
        ]
    return np.concatenate(blocks) - bias, bias


def _reducer(graph: Graph, model: Any, data: Data) -> Outputs:
    weight, bias = probe(model.transform, model.n_features_in_)
    return {"transform": graph.affine(graph.matrix(data), weight, bias)}


def _projection(graph: Graph, model: Any, data: Data) -> Outputs:
    weight = (
        model.components_.toarray() if sparse.issparse(model.components_) else model.components_
    )
    return {"transform": graph.affine(graph.matrix(data), weight.T)}


def _scaler(graph: Graph, model: Any, data: Data) -> Outputs:
    X = graph.matrix(data)
    mean = model.mean_ if getattr(model, "with_mean", False) else getattr(model, "center_", None)
    if mean is not None:
        X = graph.op("Sub", X, mean)
    if model.scale_ is not None:
        X = graph.op("Div", X, model.scale_)
    return {"transform": graph.op("Clip", X, -1.0, 1.0) if getattr(model, "clip", False) else X}


def _min_max_scaler(graph: Graph, model: Any, data: Data) -> Outputs:
    X = graph.op("Add", graph.op("Mul", graph.matrix(data), model.scale_), model.min_)
    return {"transform": graph.op("Clip", X, *map(float, model.feature_range)) if model.clip else X}


def _imputer(graph: Graph, model: Any, data: Data) -> Outputs:
    if not isinstance(data, str) and any(column.is_text for column in data.values()):
        return {"transform": _impute_strings(graph, model, data)}
    X, fill = graph.matrix(data), model.statistics_.astype(float)
    if isinstance(model.missing_values, int | float) and not np.isnan(model.missing_values):
        is_missing = graph.op("Equal", X, float(model.missing_values))
    else:
        is_missing = graph.op("IsNaN", X)
    parts = [graph.op("Where", is_missing, fill, X)]
    if np.isnan(fill).any():
        parts = [graph.select(parts[0], np.flatnonzero(~np.isnan(fill)))]
    if model.add_indicator and len(flagged := model.indicator_.features_):
        parts.append(graph.select(graph.indicator(is_missing), flagged))
    return {"transform": graph.joined(parts)}


def _impute_strings(graph: Graph, model: Any, frame: Any) -> Data:
    if model.add_indicator or not all(column.is_text for column in frame.values()):
        raise NoConverterError("it imputes strings beside numbers or indicators")
    filled = {}
    for (name, column), fill in zip(frame.items(), model.statistics_, strict=True):
        is_missing = graph.op("Equal", column.tensor, [""])
        filled[name] = column._replace(tensor=graph.op("Where", is_missing, [fill], column.tensor))
    return filled


def _one_hot_encoder(graph: Graph, model: Any, data: Data) -> Outputs:
    columns, parts = graph.frame(data, model.n_features_in_).values(), []
    for at, (column, categories) in enumerate(zip(columns, model.categories_, strict=True)):
        matches = graph.indicator(_matches(graph, column, categories))
        rare = getattr(model, "infrequent_categories_", {at: None})[at]
        is_rare = np.array([rare is not None and value in list(rare) for value in categories])
        if dropped := model.drop_idx_ is not None and model.drop_idx_[at] is not None:
            if is_rare.any():
                raise NoConverterError("it both drops and groups categories")
            is_rare[model.drop_idx_[at]] = True
        common = graph.select(matches, np.flatnonzero(~is_rare)) if is_rare.any() else matches
        parts.append(common)
        if is_rare.any() and not dropped:
            if model.handle_unknown in ("infrequent_if_exist", "warn"):
                parts.append(graph.op("Sub", 1.0, graph.op("ReduceSum", common, [1])))
            else:
                parts.append(graph.affine(matches, 1.0 * is_rare[:, None]))
    return {"transform": graph.joined(parts)}


def _ordinal_encoder(graph: Graph, model: Any, data: Data) -> Outputs:
    if model.min_frequency or model.max_categories:
        raise NoConverterError("it groups infrequent categories")
    columns, parts = graph.frame(data, model.n_features_in_).values(), []
    unknown = np.nan if model.unknown_value is None else model.unknown_value
    for column, categories in zip(columns, model.categories_, strict=True):
        codes = [model.encoded_missing_value if v != v else at for at, v in enumerate(categories)]
        matches = graph.indicator(_matches(graph, column, categories))
        position = graph.op("Cast", graph.affine(matches, 1.0 + np.c_[: len(codes)]), to=INT64)
        parts.append(graph.op("Gather", np.array([unknown, *codes], float), position))
    return {"transform": graph.joined(parts)}


def _matches(graph: Graph, column: Column, categories: np.ndarray) -> str:
    """Return a column of booleans for each category. The empty string stands for a gap."""
    if column.is_text:
        known = ["" if value is None or value != value else str(value) for value in categories]
        return graph.op("Equal", column.tensor, np.array([known], object))
    numbers = categories.astype(float)[None, :]
    is_gap = graph.op("And", graph.op("IsNaN", column.tensor), np.isnan(numbers))
    return graph.op("Or", graph.op("Equal", column.tensor, numbers), is_gap)


def _selector(graph: Graph, model: Any, data: Data) -> Outputs:
    return {"transform": graph.select(graph.matrix(data), model.get_support(indices=True))}


def _function(graph: Graph, model: Any, data: Data) -> Outputs:
    if model.func is not None:
        raise NoConverterError("it runs a Python function")
    return {"transform": data}


def _normalizer(graph: Graph, model: Any, data: Data) -> Outputs:
    return {"transform": graph.normalized(graph.matrix(data), model.norm)}


CONVERTERS: dict[str, Converter] = {
    "Pipeline": lambda graph, model, data: pipeline(graph, dict(model.steps).values(), data),
    "FrozenEstimator": lambda graph, model, data: graph.convert(model.estimator, data),
    "ColumnTransformer": _column_transformer,
    "FunctionTransformer": _function,
    "PCA IncrementalPCA FactorAnalysis FastICA PLSSVD NeighborhoodComponentsAnalysis": _reducer,
    "TruncatedSVD GaussianRandomProjection SparseRandomProjection": _projection,
    "StandardScaler RobustScaler MaxAbsScaler": _scaler,
    "MinMaxScaler": _min_max_scaler,
    "Normalizer": _normalizer,
    "SimpleImputer": _imputer,
    "OneHotEncoder": _one_hot_encoder,
    "OrdinalEncoder": _ordinal_encoder,
    "SelectKBest SelectPercentile SelectFromModel VarianceThreshold": _selector,
}
