"""A detector's last step, and the guard of a classifier in floats."""

from typing import Any

from jointfit.export.lowering.predictors import classified
from jointfit.export.lowering.registry import Data, Outputs, checked, lowers, matrix, transformed
from jointfit.features.whole_rows import watched
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node
from jointfit.integer.unknown import OCTAVE, logits_of


@lowers("jointfit", "NearestPrototype")
def _nearest_prototype(step: Any, data: Data) -> Outputs:
    return classified(step.distance_.forward(graph, checked(step, data)) * (1 / OCTAVE))


def guarded_scores(model: Any, inputs: dict[str, Data], chances: Node) -> Node:
    """`inputs` are those of each step, so that what stands before the last is shared."""
    x = next(iter(inputs.values()))
    for name, step in watched(model._steps)[-1:]:
        is_own = step is model.named_steps_[name]
        x = (
            [*inputs.values()][[*inputs].index(name) + 1]
            if is_own
            else transformed(step, inputs[name])
        )
    return model._guard.forward(graph, matrix(x), logits_of(graph, chances)) * (1 / OCTAVE)
