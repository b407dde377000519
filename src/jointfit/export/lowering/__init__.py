"""From fitted estimators to the graph. Importing a module here registers its lowerings."""

from jointfit.export.lowering import (  # noqa: F401
    calibration,
    categories,
    integer,
    own,
    predictors,
    tables,
    text,
    transformers,
    trees,
    words,
    wrappers,
)
from jointfit.export.lowering.registry import lower, matrix

__all__ = ["lower", "matrix"]
