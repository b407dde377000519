"""scikit-learn's imputer, and its encoders of categories."""

from dataclasses import replace
from typing import Any

import numpy as np

from jointfit.export.lowering.registry import (
    Data,
    Frame,
    Outputs,
    UnsupportedError,
    checked,
    frame,
    lowers,
)
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node

# What a lookup gives for a category that has no column, and for one that is refused.
NO_COLUMN, REFUSED = -1, -2
# How `Strings` spells the cells of a numeric column, where `float` cannot read them.
SPELLED_NUMBERS = {"": np.nan, "True": 1.0, "False": 0.0}


def is_gap(cell: Any) -> bool:
    return not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>", "NaT")


def _key(column: Node, cell: Any) -> Any:
    """Return a category as `graph.lookup` takes it for this column."""
    cell = "" if is_gap(cell) else cell
    if column.op == "strings":
        return str(cell)
    try:
        return float(SPELLED_NUMBERS.get(cell, cell))
    except (TypeError, ValueError):
        raise UnsupportedError(f"X_sample has numbers where it knows {cell!r}") from None


@lowers("sklearn", "SimpleImputer")
def _imputer(model: Any, data: Data) -> Outputs:
    if not isinstance(data, Node) and any(column.op == "strings" for column in data.values()):
        return {"transform": _impute_columns(model, data)}
    x, fill = checked(model, data), model.statistics_.astype(float)
    filled, is_missing = _impute(x, model.missing_values, fill)
    parts = [graph.take(filled, np.flatnonzero(~np.isnan(fill)))]
    if model.add_indicator and len(flagged := model.indicator_.features_):
        parts.append(graph.take(is_missing, flagged))
    return {"transform": graph.concat(parts)}


def _impute(x: Node, marker: Any, fill: np.ndarray) -> tuple[Node, Node]:
    """Return `x` with its missing values filled in, and where they were."""
    dtype = np.float32 if x.single else np.float64
    if is_gap(marker):
        is_missing = graph.apply("is_nan", x)
    else:
        is_missing = graph.apply("equal", x, np.array(marker, dtype))
    filled = graph.apply("where", is_missing, fill.astype(dtype), x)
    return replace(filled, unchecked=filled.unchecked and not is_gap(marker)), is_missing


def _impute_columns(model: Any, columns: Frame) -> Frame:
    filled, flags, marker = {}, [], model.missing_values
    for (name, column), fill in zip(columns.items(), model.statistics_, strict=True):
        if column.op == "strings":
            flags.append(graph.lookup(column, {(key := _key(column, marker)): 1}, 0))
            renamed = {key: key} | column["renamed"]
            renamed = {old: str(fill) if new == key else new for old, new in renamed.items()}
            column = replace(column, attributes=column.attributes | {"renamed": renamed})
        elif isinstance(marker, str):
            flags.append(graph.repeated(np.zeros(1), column))
        else:
            column, flag = _impute(column, marker, np.array(_key(column, fill)))
            flags.append(flag)
        if not is_gap(fill):
            filled[name] = column
    flagged = model.indicator_.features_ if model.add_indicator else []
    return filled | {f"missingindicator_{at}": flags[at] for at in flagged}


def _groups(model: Any, at: int) -> tuple[np.ndarray, bool]:
    """Number a column's categories, and say if the last number is that of the infrequent ones."""
    rare = getattr(model, "infrequent_categories_", {at: None})[at]
    spellings = set() if rare is None else {*map(repr, rare)}
    is_rare = np.array([repr(value) in spellings for value in model.categories_[at]])
    return np.where(is_rare, np.sum(~is_rare), np.cumsum(~is_rare) - 1), bool(is_rare.any())


def _encoded(column: Node, categories: np.ndarray, codes: Any, unknown: float | None) -> Node:
    """Return each category's code. If `unknown` is None, other categories are refused."""
    if column.op == "dates":
        raise UnsupportedError("it reads dates")
    column = graph.finite(column, allow_nan=True)
    keys = [_key(column, value) for value in categories]
    values = dict(zip(keys, map(float, codes), strict=True))
    if unknown is not None:
        return graph.lookup(column, values, unknown)
    refused = min(REFUSED, np.nanmin([0, *codes]) - 1)
    code = graph.lookup(column, values, refused)
    return graph.guarded(code, graph.apply("equal", code, float(refused)))


@lowers("sklearn", "OneHotEncoder")
def _one_hot_encoder(model: Any, data: Data) -> Outputs:
    parts = []
    for at, column in enumerate(frame(data).values()):
        codes, has_rare = _groups(model, at)
        rare = codes.argmax()
        if model.drop_idx_ is not None and model.drop_idx_[at] is not None:
            dropped = codes[model.drop_idx_[at]]
            codes = np.where(codes == dropped, NO_COLUMN, codes - (codes > dropped))
        unknown = codes[rare] if has_rare and model.handle_unknown != "ignore" else NO_COLUMN
        unknown = None if model.handle_unknown == "error" else float(unknown)
        code = _encoded(column, model.categories_[at], codes, unknown)
        parts.append(graph.one_hot(code, int(codes.max()) + 1))
    return {"transform": replace(graph.concat(parts), compressed=model.sparse_output)}


@lowers("sklearn", "OrdinalEncoder")
def _ordinal_encoder(model: Any, data: Data) -> Outputs:
    parts, unknown = [], None if model.handle_unknown == "error" else float(model.unknown_value)
    for at, column in enumerate(frame(data).values()):
        categories = model.categories_[at]
        is_nan = np.array([value is not None and is_gap(value) for value in categories])
        codes, has_rare = _groups(model, at)
        if has_rare and is_nan.any():
            raise UnsupportedError("it groups the infrequent categories of a column with gaps")
        codes = np.where(is_nan, model.encoded_missing_value, codes)
        parts.append(_encoded(column, categories, codes, unknown))
    return {"transform": graph.concat(parts)}
