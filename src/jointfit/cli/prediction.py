"""``jointfit predict``."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from jointfit.cli.failures import blaming
from jointfit.cli.inputs import features, read_for
from jointfit.cli.options import Dialect, ModelSource
from jointfit.io.atomic import replacing
from jointfit.io.write_table import write_table


def run(
    source: ModelSource,
    path: Path,
    output: Path | None,
    dialect: Dialect,
    *,
    keep: Sequence[str],
    probabilities: bool,
    coordinates: bool,
) -> None:
    model = source.load()
    for wanted, flag, method in (
        (probabilities, "--probabilities", "predict_proba"),
        (coordinates, "--coordinates", "transform"),
    ):
        if wanted and not hasattr(model, method):
            raise ValueError(f"{source.path}: the model has no {method}. Leave out {flag}.")
    cells = read_for(model, path, dialect, keep)
    X, targets = features(model, cells, keep), getattr(model, "targets", ())
    rows = cells.table.rows
    if len(gaps := rows[:-1][np.diff(rows) > 1]):
        warnings.warn(
            f"{path}: empty rows, first row {gaps[0] + 1}, get no prediction. To match "
            "predictions to rows, --keep a column that names them.",
            stacklevel=1,
        )
    columns: dict[str, np.ndarray] = {}
    with blaming(path, "the model cannot read it"):
        if is_classifier(model) or is_regressor(model):
            columns |= _named("prediction", model.predict(X), targets)
        if probabilities:
            classes = targets if len(targets) > 1 else model.classes_
            columns |= _named("probability", model.predict_proba(X), classes)
        if coordinates or not columns:
            columns |= _named("coordinate", model.transform(X), ())
    kept = {cells.table.spelling(name): cells.table[name] for name in keep}
    if clash := kept.keys() & columns:
        raise ValueError(f"{path}: the output has its own column {min(clash)!r}. Rename yours.")
    if output is None:
        write_table(kept | columns, sys.stdout.buffer)
        return
    with replacing(output) as stream:
        write_table(kept | columns, stream, output.name)


def _named(stem: str, values: Any, names: Sequence[Any]) -> dict[str, np.ndarray]:
    values = np.asarray(values)
    if values.ndim == 1:
        return {stem: values}
    names = names if len(names) == values.shape[1] else range(1, values.shape[1] + 1)
    return {f"{stem}_{name}": column for name, column in zip(names, values.T, strict=True)}
