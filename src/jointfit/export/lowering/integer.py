"""An integer net. Its layers build their own nodes, from the definition that Python computes by."""

from typing import Any

from jointfit.export.lowering.predictors import classified, labelled
from jointfit.export.lowering.registry import Data, Outputs, checked, lowers
from jointfit.graph import operations as graph
from jointfit.integer.unknown import OCTAVE, unclipped


@lowers("jointfit", "IntegerStep")
def _integer(step: Any, data: Data) -> Outputs:
    net, x = step.net, checked(step, data)
    scores = net.scores(graph, x)
    values, outputs = scores * net.unit, {"transform": net.transformed(graph, x)}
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
