"""``jointfit predict``."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.base import is_classifier, is_regressor

from jointfit.cli.failures import blaming
from jointfit.cli.inputs import features, read_for
from jointfit.cli.options import Dialect, ModelSource
from jointfit.cli.scores import confidences, positive_class
from jointfit.io.atomic import replacing
from jointfit.io.table_model import TableModel
from jointfit.io.window_model import WindowModel
from jointfit.io.write_table import write_table


def run(
    source: ModelSource,
    path: Path,
    output: Path | None,
    dialect: Dialect,
    *,
    keep: Sequence[str],
    probabilities: bool,
    threshold: float | None,
    top_k: int | None,
    coordinates: bool,
) -> None:
    model = source.load()
    for wanted, flag, method in (
        (probabilities, "--probabilities", "predict_proba"),
        (threshold is not None, "--threshold", "predict_proba"),
        (top_k, "--top-k", "classes_"),
        (coordinates, "--coordinates", "transform"),
    ):
        if wanted and not hasattr(model, method):
            raise ValueError(f"{source.path}: the model has no {method}. Leave out {flag}.")
    if threshold is not None and np.isnan(threshold):
        raise click.UsageError("--threshold: give a probability from 0 to 1.")
    cells = read_for(model, path, dialect, keep, verbatim=keep)
    X, targets = features(model, cells, keep), getattr(model, "targets", ())
    rows, kept = cells.table.rows, cells.table.verbatim
    columns: dict[str, np.ndarray] = {}
    if isinstance(model, WindowModel):
        X = model.cut(cells)
        columns = {"first_row": rows[X.starts], "last_row": rows[X.lasts]}
        kept = {name: column._replace(cells=column.cells[X.lasts]) for name, column in kept.items()}
    elif len(gaps := rows[:-1][np.diff(rows) > 1]):
        warnings.warn(
            f"{path}: empty rows, first row {gaps[0] + 1}, get no prediction. To match "
            "predictions to rows, --keep a column that names them.",
            stacklevel=1,
        )
    if isinstance(model, TableModel):  # the columns are encoded once for all outputs
        X, rare, model = model.encode(X), model._rare_class, model.estimator_
    else:
        rare = None
    with blaming(path, "the model cannot read it"):
        if is_classifier(model) or is_regressor(model):
            predicted = np.asarray(model.predict(X))
            if threshold is not None:
                predicted = _above(threshold, model, X, predicted, rare)
            columns |= _named("prediction", predicted, targets)
        if hasattr(model, "score_samples"):
            scores = np.asarray(model.score_samples(X))
            columns |= {"known": 1 * (scores > 0), "known_score": scores}
        classes = targets if len(targets) > 1 else getattr(model, "classes_", ())
        if probabilities:
            columns |= _named("probability", model.predict_proba(X), classes)
        if top_k:
            columns |= _named("top", _likeliest(top_k, confidences(model, X), classes), ())
        if coordinates or not columns:
            columns |= _named("coordinate", model.transform(X), ())
    if clash := kept.keys() & columns:
        raise ValueError(f"{path}: the output has its own column {min(clash)!r}. Rename yours.")
    if output is None:
        write_table({**kept, **columns}, sys.stdout.buffer)
        return
    with replacing(output) as stream:
        write_table({**kept, **columns}, stream, output.name)


def _above(threshold: float, model: Any, X: Any, predicted: np.ndarray, rare: Any) -> np.ndarray:
    """Predict each label, or one of two classes, where its probability exceeds `threshold`."""
    is_above = np.asarray(model.predict_proba(X)) > threshold
    if predicted.ndim == 2:
        return is_above.astype(int)
    if len(classes := model.classes_) != 2:
        raise click.UsageError(
            f"--threshold is for two classes or for labels, and the model has {len(classes)} "
            "classes. Try --top-k."
        )
    if not (at := positive_class(classes, rare)):
        click.echo(f"--threshold applies to the rare class, {classes[at]!r}.", err=True)
    return classes[np.where(is_above[:, at], at, 1 - at)]


def _likeliest(count: int, sureness: np.ndarray | None, classes: Sequence[Any]) -> np.ndarray:
    if sureness is None:
        raise click.UsageError("--top-k: the model does not rank its classes. Leave it out.")
    if count > len(classes):
        raise click.UsageError(f"--top-k: the model has only {len(classes)} classes. Lower it.")
    return np.asarray(classes)[np.argsort(-sureness, axis=1, kind="stable")[:, :count]]


def _named(stem: str, values: Any, names: Sequence[Any]) -> dict[str, np.ndarray]:
    values = np.asarray(values)
    if values.ndim == 1:
        return {stem: values}
    names = names if len(names) == values.shape[1] else range(1, values.shape[1] + 1)
    return {f"{stem}_{name}": column for name, column in zip(names, values.T, strict=True)}
