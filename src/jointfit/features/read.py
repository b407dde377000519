"""Which kind of input X is."""

from typing import Any

from scipy import sparse

from jointfit.features.base import Features, FittedFeatures
from jointfit.features.numbers import NumericFeatures
from jointfit.features.table import TableColumns
from jointfit.features.tables.columns import as_table, needs_encoder, read_columns
from jointfit.features.tables.kinds import declared_kind
from jointfit.features.text import Text


def features_of_input(X: Any, has_gaps: bool = False, clips: bool = True) -> Features:
    """X is in memory. `has_gaps` says that the rows which it is a sample of have some."""
    if not sparse.issparse(X):
        table = as_table(X)
        if len(table.shape) == 1 and table.dtype.kind in "OUT" and declared_kind(table) != "number":
            return Text(X)
        if needs_encoder(table):
            return TableColumns(*read_columns(table)).features(X, clips)
    return NumericFeatures(FittedFeatures([], X), has_gaps)
