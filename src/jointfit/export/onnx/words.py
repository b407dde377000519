"""ONNX nodes for pooled windows and sparse codes."""

from math import prod
from typing import Any

import numpy as np
from onnx import helper

from jointfit.export.onnx.builder import BOOL, DOUBLE, INT64, Builder, writes
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node

# For words of length one: the weight of the splitting's penalty, and its over-relaxation.
RHO, RELAXATION = 0.2, 1.6
MOST_STEPS, TOLERANCE = 20_000, 1e-8


@writes("places")
def _places(build: Builder, node: Node) -> str:
    return build.real(np.indices(node["shape"])[node["axis"]].ravel())


@writes("sliding")
def _sliding(build: Builder, node: Node) -> str:
    codes, starts, offsets = node["codes"], node["starts"], node["offsets"]
    cut = build.op("Gather", *node.inputs, np.add.outer(starts, offsets), axis=1)
    (window,) = (source for source in graph.walk([codes]) if source.op == "window")
    build.shared[window] = build.op("Reshape", cut, [-1, len(offsets)])
    if not node["adds"]:
        return build.op("Reshape", codes, [-1, node.width])
    return build.op(
        "ReduceSum", build.op("Reshape", codes, [-1, len(starts), node.width]), [1], keepdims=0
    )


@writes("pooled")
def _pooled(build: Builder, node: Node) -> str:
    """Every window is coded, and those in the padding belong to no region."""
    windows, codes, (x, mean, scale, *extents) = node["windows"], node["codes"], node.inputs
    frames = build.op("Reshape", x, [-1, prod(windows.shape[:-1]), windows.shape[-1]])
    frames = build.op("Div", build.op("Sub", frames, mean), scale)
    frames = build.op("Where", build.op("IsNaN", frames), 0.0, frames)
    cut = build.op("Gather", frames, windows.layout(1, None).frames, axis=1)
    (window,) = (source for source in graph.walk([codes]) if source.op == "window")
    build.shared[window] = build.op("Reshape", cut, [-1, windows.width])
    coded = build.op("Reshape", codes, [-1, prod(windows.positions), codes.width])
    members = _members(build, windows, extents)
    counts = build.op("ReduceSum", members, [2])
    pooled = build.op("Div", build.op("MatMul", members, coded), build.op("Max", counts, 1.0))
    pooled = build.op("Sqrt", pooled) if node["how"] == "root" else pooled
    if node["n_means"] < codes.width:
        is_member = build.cast(build.op("Unsqueeze", members, [3]), BOOL)
        masked = build.op("Where", is_member, build.op("Unsqueeze", coded, [1]), -np.inf)
        maxima = build.op("ReduceMax", masked, [2], keepdims=0)
        maxima = build.op("Where", build.cast(counts, BOOL), maxima, 0.0)
        pooled = build.op("Where", np.arange(codes.width) < node["n_means"], pooled, maxima)
    return build.op("Reshape", pooled, [-1, node.width])


def _members(build: Builder, windows: Any, extents: list[Node]) -> str:
    """Return 1 where a window belongs to a region, in the shape (rows, regions, windows)."""
    places = np.indices(windows.positions).reshape(len(extents), -1)
    regions = np.indices(windows.regions).reshape(len(extents), -1, 1)
    members = build.real(1.0)
    for axis, extent in enumerate(extents):
        spare = build.op("Max", build.op("Sub", extent, float(windows.window[axis])), 0.0)
        count = build.op("Floor", build.op("Div", spare, float(windows.stride[axis])))
        count = build.op("Unsqueeze", build.op("Add", count, 1.0), [2])
        share = build.op("Div", build.real(places[axis] * windows.regions[axis]), count)
        is_member = build.op("Equal", build.op("Floor", share), build.real(regions[axis]))
        members = build.op("Mul", members, build.cast(is_member, DOUBLE))
    return members


@writes("lasso")
def _lasso(build: Builder, node: Node) -> str:
    """Douglas and Rachford's splitting, in a loop that ends when every row has converged."""
    (x, alpha), words = node.inputs, np.asarray(node["words"], float)
    inverse = np.linalg.inv(words @ words.T + RHO * np.eye(len(words)))
    pull, mixing = build.op("MatMul", x, build.real(words.T @ inverse)), build.real(RHO * inverse)
    threshold, tolerance = build.op("Div", alpha, RHO), build.op("Mul", alpha, TOLERANCE)

    def shrunk(state: str) -> str:
        return build.op("Max", build.op("Sub", state, threshold), 0.0)

    first, (count, goes_on, state) = len(build.nodes), map(build.name, ("count", "more", "state"))
    codes = shrunk(state)
    reflected = build.op("Sub", build.op("Add", codes, codes), state)
    gap = build.op("Sub", build.op("Add", build.op("MatMul", reflected, mixing), pull), codes)
    moved = build.op("Add", state, build.op("Mul", gap, RELAXATION))
    is_far = build.cast(build.op("Greater", build.op("Abs", gap), tolerance), DOUBLE)
    any_far = build.cast(build.op("ReduceSum", is_far, keepdims=0), BOOL)
    value, shape = helper.make_tensor_value_info, [None, node.width]
    body = helper.make_graph(
        build.nodes[first:],
        build.name("step"),
        [value(count, INT64, []), value(goes_on, BOOL, []), value(state, DOUBLE, shape)],
        [value(any_far, BOOL, []), value(moved, DOUBLE, shape)],
    )
    del build.nodes[first:]
    return shrunk(build.op("Loop", np.int64(MOST_STEPS), True, pull, body=body))
