"""A table's target columns, and the score of a model on them."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import f1_score, r2_score

from jointfit.io.cells import Cells
from jointfit.io.table import TableError

Task: TypeAlias = Literal["classification", "multi-label", "regression", "reconstruction"]

MEASURES = {
    "classification": "accuracy",
    "multi-label": "micro-averaged F1",
    "regression": "R^2",
    "reconstruction": "share of variance kept",
}


def task_of(estimator: Any, n_targets: int) -> Task:
    if is_classifier(estimator):
        return "multi-label" if n_targets > 1 else "classification"
    return "regression" if is_regressor(estimator) else "reconstruction"


def read_targets(
    cells: Cells, names: Sequence[str], task: Task, *, allow_missing: bool = False
) -> tuple[Cells, Any]:
    """Return the rows that have targets, and those targets."""
    if not names:
        return cells, None
    if task == "classification":
        y = cells.strings(names[0])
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


def score(model: Any, X: Any, y: Any, task: Task) -> float:
    """Return the measure that `MEASURES` names for the task."""
    if task == "reconstruction":
        return float(model.score(X))
    return score_predictions(model.predict(X), y, task)


def score_predictions(predicted: np.ndarray, y: np.ndarray, task: Task) -> float:
    if task == "classification":
        return float(np.mean(predicted == y))
    if task == "multi-label":
        return float(f1_score(y, predicted, average="micro", zero_division=0))
    pairs = zip(y.reshape(len(y), -1).T, predicted.reshape(len(y), -1).T, strict=True)
    each = [r2_score(a[seen], b[seen]) for a, b in pairs if (seen := ~np.isnan(a)).sum() > 1]
    return float(np.mean(each)) if each else np.nan


def formatted(value: float, task: Task) -> str:
    return f"{value:.3f}" if task in ("regression", "multi-label") else f"{value:.1%}"


def fingerprint(cells: Cells, kinds: dict[str, Any]) -> str:
    """Digest the feature cells, so that the training table is known again in any dialect."""
    digest = sha256()
    for name, kind in kinds.items():
        if kind == "number":
            digest.update(np.nan_to_num(cells.numbers(name)).astype("<f8").tobytes())
        else:
            digest.update("\0".join(cells.strings(name)).encode())
    return digest.hexdigest()
