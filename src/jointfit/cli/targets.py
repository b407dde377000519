"""A table's target columns, and the task that they set."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from jointfit.io.cells import Cells
from jointfit.io.table import TableError
from jointfit.io.table_model import TableModel

Task: TypeAlias = Literal[
    "classification", "multi-label", "regression", "reconstruction", "outliers"
]
WITHOUT_TARGETS = "reconstruction", "outliers"


def task_of(estimator: Any, n_targets: int) -> Task:
    if is_classifier(estimator):
        return "multi-label" if n_targets > 1 else "classification"
    if is_outlier_detector(estimator):
        return "outliers"
    return "regression" if is_regressor(estimator) else "reconstruction"


def read_targets(
    cells: Cells,
    names: Sequence[str],
    task: Task,
    *,
    allow_missing: bool = False,
    classes: Sequence[str] = (),
) -> tuple[Cells, Any]:
    """Return the rows that have targets, and those targets, spelt as any known `classes`."""
    if not names:
        return cells, None
    if task == "classification":
        y = cells.categories(names[0], classes)
        known = y != ""
    else:
        otherwise = "; if the column holds classes, pass --task classification"
        y = np.column_stack([cells.numbers(name, otherwise=otherwise) for name in names])
        known = (np.any if allow_missing else np.all)(~np.isnan(y), axis=1)
        if task == "multi-label" and not np.isin(y[known], (0, 1)).all():
            raise TableError(
                f"{cells.table.source}: several targets of a classifier must all be 0 or 1. Fit "
                "one model for each, or pass --task regression."
            )
        y = y[:, 0] if len(names) == 1 else y
    if not known.any():
        raise TableError(
            f"{cells.table.source}: no row has a value for {' and '.join(map(repr, names))}. Fill "
            "it in, or choose another --target."
        )
    return cells.take(known), y[known].astype(int) if task == "multi-label" else y[known]


def fingerprint(model: TableModel, cells: Cells) -> str:
    """Digest the feature cells, so that the training table is known again in any dialect."""
    digest = sha256()
    for name, column in model._frame(cells, {}).items():
        if model.kinds[name] == "number":
            digest.update(np.nan_to_num(column.to_numpy()).astype("<f8").tobytes())
        else:  # saved digests are of the categories as they were written
            values = cells.strings(name) if model.kinds[name] == "category" else column.to_numpy()
            digest.update("\0".join(map(str, values)).encode())
    return digest.hexdigest()
