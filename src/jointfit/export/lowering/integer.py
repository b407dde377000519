"""An integer net. Its layers build their own nodes, from the definition that Python computes by."""

from typing import Any

import numpy as np

from jointfit.export.lowering.predictors import classified, labelled
from jointfit.export.lowering.registry import Data, Outputs, checked, lowers
from jointfit.graph import operations as graph
from jointfit.integer.step import IntegerTransformer
from jointfit.integer.text import TextReader
from jointfit.integer.unknown import OCTAVE, unclipped


@lowers("jointfit", "IntegerStep IntegerTransformer")
def _integer(step: Any, data: Data) -> Outputs:
    net, x = step.net, checked(step, data)
    scores, coordinates = net.scores(graph, x), net.whole_coordinates(graph, x)
    if not (isinstance(net.reader, TextReader) or np.any(getattr(net.reader, "is_trend", False))):
        scores = graph.integers(x, scores, net, "scores")
        coordinates = graph.integers(x, coordinates, net, "coordinates")
    coordinates = net.coordinates.of(coordinates)
    if isinstance(step, IntegerTransformer):
        return {"transform": net.as_inputs(graph, scores)}
    if net.kind == "inputs":
        return {"transform": coordinates}
    values, outputs = scores * net.unit, {"transform": coordinates}
    if net.kind in ("numbers", "logarithms"):
        return outputs | {
            "predict": graph.apply("exp", values) if net.kind == "logarithms" else values
        }
    if net.guard is not None:
        outputs["score_samples"] = net.guard.forward(
            graph, unclipped(net.reader).forward(graph, x), scores
        ) * (1 / OCTAVE)
    outputs |= labelled(values) if net.kind == "labels" else classified(values)
    if net.kind == "classes" and net.width > 1:
        return outputs | {"predict": graph.argmax(scores)}
    return outputs | {"predict": graph.apply("greater", scores, net.cut(step.threshold))}
