"""How ``jointfit fit`` reads each column: as the options say, or as its cells suggest."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from jointfit.features.tables.kinds import ROW_LABELS, Kind, Reading
from jointfit.io.cells import Cells, date_flags
from jointfit.io.table import TableError


def read_columns(
    cells: Cells, targets: Sequence[str], given: Mapping[Any, Sequence[str]]
) -> dict[str, Reading]:
    """Return the reading of each column but the targets.

    `given` has the names that the options give to each kind, and to None for leaving out.
    """
    table = cells.table
    kinds = {table.spelling(name): kind for kind, names in given.items() for name in names}
    readings = {}
    for at, name in enumerate(table.names):
        if not name:
            readings[f"column {at + 1}"] = Reading(None, note="it has no name")
        elif name not in targets:
            is_given = name in kinds
            readings[name] = _as_told(cells, name, kinds[name]) if is_given else _found(cells, name)
    if not any(reading.kind for reading in readings.values()):
        ignored = "".join(f"{n!r} is ignored: {r.note}. " for n, r in [*readings.items()][:3])
        raise TableError(
            f"{table.source}: no column is left to learn from. {ignored}Name one in --numeric, "
            "--categorical or --text, or check --separator."
        )
    return readings


def _as_told(cells: Cells, name: str, kind: Kind | None) -> Reading:
    if kind == "number":
        return Reading(kind, cells.notation(name))
    if kind == "date":
        notation = cells.date_notation(name)
        return Reading(kind, notation, notation.date_format)
    return Reading(kind, note="" if kind else "as asked")


def _found(cells: Cells, name: str) -> Reading:
    if ROW_LABELS.fullmatch(name):
        return Reading(None, note="it is pandas's index")
    reading = cells.reading(name)
    if reading.doubt:
        remedy = f"For dates, pass --date {name!r} with {date_flags(reading.rivals)}"
        if not reading.rivals:
            remedy = "Correct that, pass it to --missing, or name the column in --categorical"
        kind = "numbers" if reading.kind == "number" else "categories"
        warnings.warn(
            f"{cells.table.source}: column {name!r} {reading.doubt}, so it is read as {kind}. "
            f"{remedy}.",
            stacklevel=1,
        )
    return reading
