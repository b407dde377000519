"""Word maps and their pooling, and scikit-learn's steps that compute the same."""

from dataclasses import replace
from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from jointfit.export.lowering.own import MAPS, coded_map, lower_map
from jointfit.export.lowering.predictors import dense
from jointfit.export.lowering.registry import Data, Outputs, UnsupportedError, checked, lowers
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node
from jointfit.graph.quantized import Quantized
from jointfit.integer.signals import transposition
from jointfit.stages.foreign import nystroem_gamma


@lowers("jointfit", "Codebook Filters FrameSummary Pooled")
def _coder(stage: Any, data: Data) -> Outputs:
    return {"transform": lower_map(coded_map(stage), checked(stage, data))}


def _distances(coder: Any, x: Node) -> Node:
    return graph.squared_distances(x - coder.origin, coder.words)


def _assignments(coder: Any, x: Node) -> Node:
    return graph.softmax(_distances(coder, x) * np.float64(-coder.gamma))


def _nearest_word(coder: Any, x: Node) -> Node:
    distances = _distances(coder, x)
    return graph.one_hot(graph.argmax(0 - distances), distances.width)


def _pooling(pooling: Any, x: Node) -> Node:
    """The values that are there must fill the box that holds them, and that is a row's extents."""
    shape, present = pooling.windows.shape, 1 - graph.apply("is_nan", x)
    extents = [
        graph.reduce(present * (graph.places(shape, axis) + 1), "max")
        for axis in range(len(shape) - 1)
    ]
    box = reduce(mul, (graph.apply("max", extent, 1) for extent in extents)) * shape[-1]
    x = graph.guarded(x, graph.apply("greater", box, graph.reduce(present, "sum")))

    def code(window: Node) -> Node:
        if pooling.levelling:
            channel = np.arange(window.width) % shape[-1]
            share = pooling.levelling * shape[-1] / window.width
            window -= graph.take(graph.reduce(window, "sum", channel), channel) * np.float64(share)
        return lower_map(pooling.inner, window)

    return graph.pooled(x, extents, pooling, code)


def _filter_bank(bank: Any, x: Node) -> Node:
    framing, taps = bank.framing, bank.taps

    def standardised(_: Any, x: Node) -> Node:
        return graph.apply("where", graph.apply("is_nan", x), 0, (x - bank.mean) / bank.scale)

    def sizes(x: Node) -> Node:
        if not isinstance(taps, Quantized):
            return graph.apply("abs", graph.product(x, framing.centred(taps)))
        count = framing.n_taps // framing.length
        sums = graph.sliding(
            x, count * np.arange(framing.length), np.arange(count), lambda x: x, adds=True
        )
        means = np.asarray(taps).reshape(framing.length, count, -1).mean(axis=0)
        return graph.apply("abs", graph.product(x, taps) - graph.product(sums, means))

    def logs(totals: Node) -> Node:
        """They are multiplied by the frame's length, by which all is then divided."""
        return (
            graph.apply("log", totals / framing.n_positions + np.float64(bank.floor))
            * framing.frame
        )

    x, count = framing.whole_frames(graph, x, allows_padding=True)
    frames = framing.by_frame(
        graph,
        x,
        standardised,
        lambda _, frame: framing.summarised(graph, frame, sizes, logs) / framing.frame,
    )
    is_whole = graph.apply("greater", count, graph.places((framing.n_frames, framing.width), 0))
    frames = graph.apply("where", is_whole, frames, np.nan)
    return replace(frames, unchecked=True, attributes={"framing": framing})


@lowers("jointfit", "Transposed")
def _transposed(step: Any, data: Data) -> Outputs:
    return {"transform": graph.take(checked(step, data), transposition(step.shape[::-1]))}


MAPS.update(
    FilterBank=_filter_bank,
    Assignments=_assignments,
    NearestWord=_nearest_word,
    SparseCodes=lambda coder, x: graph.lasso(x, coder.words, np.float64(coder.alpha)),
    Pooling=_pooling,
)


def _to_points(x: Node, points: Any) -> Node:
    points = dense(points)
    origin = points.mean(axis=0)
    return graph.squared_distances(x - origin, points - origin)


@lowers("sklearn", "KMeans MiniBatchKMeans")
def _k_means(model: Any, data: Data) -> Outputs:
    distances = _to_points(checked(model, data), model.cluster_centers_)
    return {"transform": graph.apply("sqrt", graph.apply("max", distances, 0))}


@lowers("sklearn", "Nystroem")
def _nystroem(model: Any, data: Data) -> Outputs:
    if model.kernel != "rbf":
        raise UnsupportedError("its kernel is not 'rbf'")
    distances = _to_points(checked(model, data), model.components_)
    kernel = graph.apply("exp", distances * np.float64(-nystroem_gamma(model)))
    return {"transform": graph.product(kernel, model.normalization_.T)}
