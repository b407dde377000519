"""Which function lowers which estimator, and what passes from one step to the next."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeAlias

from sklearn.utils import get_tags

from jointfit.export.lowering.fallback import UnsupportedError, foreign
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node

# Columns by name. Each is a number, or a source of strings or dates.
Frame: TypeAlias = dict[str, Node]
Data: TypeAlias = Node | Frame
# What each of an estimator's methods returns. A classifier predicts an index into its classes.
Outputs: TypeAlias = dict[str, Any]
Lowering: TypeAlias = Callable[[Any, Data], Outputs]

# By library and class name. A subclass may compute anything, so it matches nothing here.
LOWERINGS: dict[tuple[str, str], Lowering] = {}


def lowers(library: str, names: str) -> Callable[[Lowering], Lowering]:
    """Register a function for the classes of a library, whose names are separated by spaces."""

    def register(function: Lowering) -> Lowering:
        LOWERINGS.update({(library, name): function for name in names.split()})
        return function

    return register


def lower(estimator: Any, data: Data) -> Outputs:
    """Return the nodes of a fitted estimator's methods, applied to `data`."""
    if estimator is None or estimator == "passthrough":
        return {"transform": data}
    kind, reason = type(estimator), "jointfit has no converter for it"
    if lowering := LOWERINGS.get((kind.__module__.partition(".")[0], kind.__name__)):
        try:
            return lowering(estimator, data)
        except UnsupportedError as error:
            reason = str(error)
    if hasattr(estimator, "__sklearn_tags__"):
        with suppress(UnsupportedError):
            return foreign(estimator, checked(estimator, data), reason)
    raise refusal(estimator, reason)


def refusal(estimator: Any, reason: str) -> ValueError:
    return ValueError(
        f"The step {type(estimator).__name__} cannot be exported: {reason}. Use another step, or "
        "ship the model file."
    )


def transformed(step: Any, data: Data) -> Data:
    if "transform" not in (outputs := lower(step, data)):
        raise refusal(step, "jointfit has no converter for its transform")
    return outputs["transform"]


def in_sequence(steps: Iterable[Any], data: Data) -> Outputs:
    *body, last = steps
    for step in body:
        data = transformed(step, data)
    return lower(last, data)


def matrix(data: Data) -> Node:
    if isinstance(data, Node):
        return data
    for name, column in data.items():
        if column.op in ("strings", "dates"):
            raise UnsupportedError(f"it reads the {column.op} of column {name!r}")
    return graph.concat([*data.values()])


def checked(estimator: Any, data: Data) -> Node:
    """Return the matrix, less the rows that the estimator's validation refuses."""
    return graph.finite(matrix(data), allow_nan=get_tags(estimator).input_tags.allow_nan)


def frame(data: Data) -> Frame:
    if isinstance(data, Node):
        return {str(at): graph.take(data, [at]) for at in range(data.width)}
    return data
