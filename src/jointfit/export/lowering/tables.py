"""jointfit's readers of a table's columns."""

from dataclasses import replace
from typing import Any

from jointfit.export.lowering.registry import Data, Outputs, frame, in_sequence, lowers
from jointfit.features.tables.dates import read_dates
from jointfit.features.tables.numerals import read_numbers
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node


class UnreadError(Exception):
    """The model parses some columns of the sample, which an export takes ready parsed.

    Its argument has the function that parses each, by the column's name.
    """


@lowers("jointfit", "TableModel")
def _table_model(model: Any, data: Data) -> Outputs:
    if not isinstance(data, Node):
        data = {name: data[name] for name in model.kinds}
        known = model._categories()
        for name, column in data.items():
            data[name] = _matched(column, gaps=model.missing, known=tuple(known.get(name, ())))
    return in_sequence([model.encoder_, model.estimator_], data)


@lowers("jointfit", "Strings")
def _strings(step: Any, data: Data) -> Outputs:
    return {"transform": data}


@lowers("jointfit", "Categories")
def _categories(step: Any, data: Data) -> Outputs:
    pairs = zip(frame(data).items(), step.known, strict=True)
    return {"transform": {name: _matched(column, known=known) for (name, column), known in pairs}}


def _matched(column: Node, **spellings: tuple[str, ...]) -> Node:
    """Have strings read as `gaps`, or respelled as the `known` categories that they look like."""
    is_strings = column.op == "strings"
    return replace(column, attributes=column.attributes | spellings) if is_strings else column


@lowers("jointfit", "Numbers")
def _numbers(step: Any, data: Data) -> Outputs:
    parsers = {
        name: lambda cells, notation=notation: read_numbers(cells, notation)[0]
        for (name, column), notation in zip(frame(data).items(), step.notations, strict=True)
        if column.op == "strings"
    }
    if parsers:
        raise UnreadError(parsers)
    return {"transform": data}


@lowers("jointfit", "Calendar")
def _calendar(step: Any, data: Data) -> Outputs:
    ((name, column),) = frame(data).items()
    if column.op != "dates":
        raise UnreadError({name: lambda cells: read_dates(cells, step.date_format)[0]})
    return {"transform": graph.calendar(column, step.parts)}
