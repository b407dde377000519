"""Which columns of a data frame, or of an array of objects, are features, and of what kind."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from jointfit.features.tables.encoder import Feature
from jointfit.features.tables.kinds import FEW_VALUES, ROW_LABELS, Reading, declared_kind, infer
from jointfit.features.tables.numerals import may_group_by_points
from jointfit.features.tables.words import distinct_words

USES = {
    "number": "of numbers (standardised, with missing values filled in and flagged)",
    "date": "of dates (their trend and, where they vary, month, weekday and hour)",
    "category": "of categories (one column for each value that recurs)",
    "text": "of text (the words, pairs and parts of words that recur)",
}


def as_table(X: Any) -> Any:
    return X if hasattr(X, "columns") else np.asarray(X, None if hasattr(X, "dtype") else object)


def needs_encoder(X: Any) -> bool:
    """Whether an array or a frame is a table with any column that is no plain numeric feature."""
    if len(X.shape) != 2 or not (hasattr(X, "columns") or X.dtype.kind in "OUTM"):
        return False
    return any(
        ROW_LABELS.fullmatch(name)
        or declared_kind(column) != "number"
        or np.asarray(column).dtype.kind == "m"
        for name, column in _named_columns(X)
    )


def read_columns(X: Any) -> tuple[list[Feature], str]:
    """Return the features for `table_encoder`, and an account of the columns for `explain`."""
    readings = [(name, _reading(column, name)) for name, column in _named_columns(X)]
    features = [
        Feature(at, name, reading.kind, reading.notation)
        for at, (name, reading) in enumerate(readings)
        if reading.kind
    ]
    notes = "".join(
        f". Column {name!r} is {f'read as {one.kind}' if one.kind else 'left out'} ({one.note})"
        for name, one in readings
        if one.note
    )
    if not features:
        raise ValueError(f"X has no column to learn from{notes}. Add one, or pass steps.")
    kinds = [feature.kind for feature in features]
    uses = [f"{kinds.count(kind)} column(s) {use}" for kind, use in USES.items() if kind in kinds]
    return features, f"X has {', '.join(uses)}{notes}"


def _named_columns(X: Any) -> list[tuple[str, Any]]:
    names = getattr(X, "columns", range(X.shape[1]))
    return [(str(name), _safe_indexing(X, at, axis=1)) for at, name in enumerate(names)]


def _reading(column: Any, name: str) -> Reading:
    if ROW_LABELS.fullmatch(name):
        return Reading(None, note="it is pandas's index")
    reading = infer(column)
    remedy = "Convert it with pandas.{}, or give it the dtype 'category'."
    if reading.rivals:
        remedy = remedy.format("to_datetime and its format")
        raise ValueError(f"Column {name!r} {reading.doubt}. {remedy}")
    remedy = remedy.format("to_numeric")
    if reading.doubt:
        message = f"Column {name!r} {reading.doubt}, so it is read as categories. {remedy}"
        warnings.warn(message, stacklevel=2)
    if reading.kind == "number" and not declared_kind(column):
        words = distinct_words(column)[0]
        if may_group_by_points(words):
            raise ValueError(f"Column {name!r} may use points to group thousands. {remedy}")
        # Beside columns that have types, a few strings of digits were made strings on purpose.
        is_few = column.dtype.kind != "U" and len(words) <= FEW_VALUES
        if is_few and all(word.isdigit() for word in words if word):
            return Reading("category")
    return reading
