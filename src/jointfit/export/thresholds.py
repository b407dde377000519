"""Thresholds of trees, in the units of the columns that the user gives.

Where only scalers and imputers stand between a column and a tree, a split is a threshold on the
column itself. C then needs no scaler, and no rounding of its own can move a row across the split.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from jointfit.graph import operations as graph
from jointfit.graph.operations import Node, Tree

Step: TypeAlias = Callable[[np.ndarray], np.ndarray]

RISING: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}
INFINITY = int(np.float32(np.inf).view(np.int32))


def pushed_back(node: Node) -> Node:
    """Return a "leaves" node that reads the earliest values it can, with float32 thresholds."""
    splits = Tree(*map(np.concatenate, zip(*node["trees"], strict=True)))
    column, threshold, gap_left = (array.copy() for array in splits[1:])
    starts: dict[Node, int] = {}
    for at in np.unique(splits.column):
        source, place, steps = _trace(node.inputs[0], int(at))
        chosen = splits.column == at
        limits, from_user = splits.threshold[chosen], source.op == "numbers"

        def forward(values: np.ndarray, steps: list[Step] = steps) -> np.ndarray:
            with np.errstate(all="ignore"):
                return reduce(lambda values, step: step(values), steps, values.astype(float))

        threshold[chosen] = _last_below(forward, limits, from_user and not source.single)
        filled = forward(np.array([np.nan]))
        gap_left[chosen] = splits.gap_left[chosen] if np.isnan(filled) else filled <= limits
        column[chosen] = place + starts.setdefault(source, sum(part.width for part in starts))
    ends = np.cumsum([len(tree.column) for tree in node["trees"]])[:-1]
    parts = (np.split(array, ends) for array in (splits.left_splits, column, threshold, gap_left))
    x = graph.concat([*starts]) if starts else node.inputs[0]
    return replace(
        node, inputs=(x,), attributes=node.attributes | {"trees": tuple(map(Tree, *parts))}
    )


def as_decimals(values: np.ndarray) -> np.ndarray:
    """Return the doubles that float32 `values` most likely stand for: 0.1 for float32(0.1)."""
    return values.astype(np.float32).astype(str).astype(float)


def _trace(node: Node, at: int) -> tuple[Node, int, list[Step]]:
    """Return a node, a column of it, and the rising steps from there to column `at` of `node`."""
    steps: list[Step] = []
    while True:
        first = node.inputs[0] if node.inputs else node
        if node.op == "take":
            at = int(node["columns"][at])
        elif node.op == "concat":
            for first in node.inputs:
                if at < first.width:
                    break
                at -= first.width
        elif node.op == "to_single":
            steps.insert(0, lambda values: values.astype(np.float32).astype(float))
        elif node.op == "where" and first.op == "is_nan" and first.inputs[0] is node.inputs[2]:
            if (fill := _operand(node.inputs[1], at)) is None:
                return node, at, steps
            steps.insert(
                0, _with(lambda values, fill: np.where(np.isnan(values), fill, values), fill)
            )
            first = node.inputs[2]
        elif node.op in RISING and first.width == node.width:
            operand = _operand(node.inputs[1], at)
            if operand is None or (node.op in ("mul", "div") and operand <= 0):
                return node, at, steps
            steps.insert(0, _with(RISING[node.op], operand))
        elif node.op != "guard":
            return node, at, steps
        node = first


def _with(function: Any, operand: float) -> Step:
    return lambda values: function(values, operand)


def _operand(node: Node, at: int) -> float | None:
    if node.op not in ("constant", "literal"):
        return None
    return float(np.ravel(node["value"])[at if node.width > 1 else 0])


def _last_below(forward: Step, limits: np.ndarray, are_decimals: bool) -> np.ndarray:
    """Return, for each limit, the largest float32 that `forward` takes to at most that."""

    def number(rank: np.ndarray) -> np.ndarray:
        return np.copysign(abs(rank).astype(np.int32).view(np.float32), rank).astype(np.float32)

    limits, where = np.unique(limits, return_inverse=True)
    low, high = np.full(len(limits), -INFINITY), np.full(len(limits), INFINITY + 1)
    while (high - low > 1).any():
        middle = (low + high) // 2
        is_below = forward(number(middle)) <= limits
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    if are_decimals:
        # The model saw doubles, of which C is given the nearest float32.
        above = np.minimum(low + 1, INFINITY)
        stays, joins = (forward(as_decimals(number(rank))) <= limits for rank in (low, above))
        low = np.where(joins, above, np.where(stays, low, np.maximum(low - 1, -INFINITY)))
    return number(low)[where]
