"""Common formulas. They are made of the graph's operations, and unknown to the back ends."""

from typing import Any

import numpy as np

from jointfit.graph.operations import Node, apply, is_all, product, reduce


def affine(x: Node, weight: Any, bias: Any = 0, origin: Any = 0) -> Node:
    """``(x - origin) @ weight + bias``."""
    if x.sparse and not is_all(origin, 0):
        bias, origin = np.asarray(bias) - np.asarray(origin) @ np.asarray(weight), 0
    return product(x - origin, weight) + bias


def clip(x: Node, low: Any, high: Any) -> Node:
    return apply("min", apply("max", x, low), high)


def sigmoid(x: Node) -> Node:
    return 1 / (apply("exp", 0 - x) + 1)


def normalized(x: Node, norm: str | None) -> Node:
    """Each row over its "l1", "l2" or "max" norm, unless that is zero."""
    if norm is None:
        return x
    if norm == "l2":
        length = apply("sqrt", reduce(apply("square", x), "sum"))
    else:
        length = reduce(apply("abs", x), "sum" if norm == "l1" else "max")
    return x / (length + apply("greater", 10 * float(np.finfo(float).eps), length))
