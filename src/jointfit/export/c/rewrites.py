"""Changes to the graph that make its C smaller, or more exact in single precision."""

from dataclasses import replace

import numpy as np

from jointfit.export.lowering.registry import refusal
from jointfit.export.thresholds import pushed_back
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node
from jointfit.graph.quantized import Quantized


def for_c(node: Node) -> Node:
    """Return what C computes in place of a node, whose inputs have been through here."""
    if "estimator" in node.attributes:
        reason = node.attributes.get("reason", "jointfit has no converter for it")
        raise refusal(node["estimator"], reason.replace("no converter", "no C"))
    if node.op == "guard":  # each function tests all its conditions first
        return node.inputs[0]
    rules = {
        "equal": _told_apart,
        "leaves": lambda node: node if node["is_coded"] else pushed_back(node),
        "product": _without_zeros,
        "softmax": _spelled_out,
        "sub": _from_near_origin,
    }
    return rules[node.op](node) if node.op in rules else node


def _told_apart(test: Node) -> Node:
    """Refuse numeric categories that are one and the same float."""
    categories = np.ravel(test.inputs[1].attributes.get("value", ()))
    singles, counts = np.unique(categories.astype(np.float32), return_counts=True)
    if test.inputs[0].width == 1 and (counts > 1).any():
        raise ValueError(
            f"C takes floats, which cannot tell the categories near {singles[counts.argmax()]:.0f} "
            "apart. Give them as strings and fit again, or export to ONNX."
        )
    return test


def _spelled_out(softmax: Node) -> Node:
    (x,) = softmax.inputs
    weights = graph.apply("exp", x - graph.reduce(x, "max"))
    return weights / graph.reduce(weights, "sum")


def _without_zeros(node: Node) -> Node:
    """Store only the weights that are not zero, with their rows, if that takes less room."""
    (x,), weight = node.inputs, node["weight"]
    is_packed = isinstance(weight, Quantized)
    columns, rows = np.nonzero(np.asarray(weight).T)
    bits = weight.bits if is_packed else 32
    listed = len(rows) * (bits + x.width.bit_length()) + node.width * len(rows).bit_length()
    if x.sparse or node["groups"].any() or not len(rows) or listed >= bits * x.width * node.width:
        return node
    values = (
        replace(weight, codes=weight.codes[rows, columns]) if is_packed else weight[rows, columns]
    )
    return graph.reduce(graph.apply("mul", graph.take(x, rows), values), "sum", columns, node.width)


def _from_near_origin(node: Node) -> Node:
    """Centre a date's trend before it is rounded: days since 1970 leave a float only minutes."""
    dates, mean = node.inputs
    if dates.op != "calendar" or mean.op != "constant" or "trend" not in dates["parts"]:
        return node
    shift = np.nan_to_num(np.round(mean["value"])) * (np.array(dates["parts"]) == "trend")
    centred = graph.calendar(dates.inputs[0], dates["parts"], dates["origin"] + int(shift.sum()))
    return graph.apply("sub", centred, mean["value"] - shift)
