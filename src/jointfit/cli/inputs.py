"""A table as the input of a saved model, whether ``jointfit fit`` or Python wrote it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from jointfit.cli.options import Dialect
from jointfit.features.tables.readers import Strings
from jointfit.features.tables.words import Notation
from jointfit.io.cells import Cells
from jointfit.io.table import TableError
from jointfit.io.table_model import TableModel


def read_for(
    model: Any,
    path: Path,
    dialect: Dialect,
    others: Sequence[str] = (),
    verbatim: Sequence[str] = (),
) -> Cells:
    """Read a table that has the model's columns, and `others`."""
    required = [*getattr(model, "feature_names_in_", ()), *others]
    missing = model.missing if isinstance(model, TableModel) else None
    return dialect.read(path, required, missing, verbatim)


def features(model: Any, cells: Cells, others: Sequence[str] = ()) -> Any:
    """Return X. A model that knows no names takes, in order, the columns that are not `others`."""
    if isinstance(model, TableModel):
        return cells
    if hasattr(model, "feature_names_in_"):
        return pd.DataFrame({name: _typed(cells, name) for name in model.feature_names_in_})
    table = cells.table
    others = [table.spelling(name) for name in others]
    names = [name for name in table.names if name and name not in others]
    width = 1 if reads_text(model) else getattr(model, "n_features_in_", len(names))
    if len(names) != width:
        raise TableError(
            f"{table.source}: it has {len(names)} columns, and the model takes {width} by position "
            "because it was fitted without names. Name the others in "
            "--keep (predict) or --target (report), or remove them."
        )
    if reads_text(model):
        return cells.strings(names[0])
    return np.column_stack([cells.numbers(name, Notation()) for name in names])


def reads_text(model: Any) -> bool:
    """Whether a model from Python takes a list of strings."""
    return isinstance(first_step(model), CountVectorizer | Strings)


def first_step(model: Any) -> Any:
    while steps := getattr(model, "_steps", None) or getattr(model, "steps", None):
        model = steps[0][1]
    return model


def _typed(cells: Cells, name: str) -> np.ndarray:
    """Return a column as pandas would have read it, in which units and dates are strings."""
    if cells.is_numeric(name) and not cells.notation(name).unit:
        return cells.numbers(name)
    strings = cells.strings(name)
    return np.where(strings == "", np.array(np.nan, object), strings)
