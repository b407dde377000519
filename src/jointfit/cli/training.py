"""``jointfit fit``."""

import sys
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.base import clone

from jointfit.cli.columns import read_columns
from jointfit.cli.estimators import Recipe
from jointfit.cli.failures import blaming, printable
from jointfit.cli.options import Dialect
from jointfit.cli.targets import (
    MEASURES,
    Task,
    fingerprint,
    formatted,
    read_targets,
    score,
    score_predictions,
)
from jointfit.io.cells import Cells
from jointfit.io.model_file import save
from jointfit.io.table import TableError
from jointfit.io.table_model import TableModel

HOLDOUT, MOST_HELD_OUT = 0.2, 2000
# With fewer rows than this, a score says nothing and every row is needed.
FEWEST_ROWS = 25


@dataclass(frozen=True)
class Choices:
    """The options of the command."""

    target: tuple[str, ...]
    steps: str | None
    estimator: str | None
    task: str | None
    drop: tuple[str, ...]
    numeric: tuple[str, ...]
    date: tuple[str, ...]
    categorical: tuple[str, ...]
    text: tuple[str, ...]
    scale: bool | None
    holdout: float | None
    seed: int
    progress: bool | None


def run(path: Path, output: Path, dialect: Dialect, choices: Choices) -> None:
    recipe = Recipe.parse(choices.steps, choices.estimator)
    if bool(choices.target) == recipe.is_autoencoder:
        raise click.UsageError(
            "An autoencoder has no --target. Leave the column out with --drop."
            if choices.target
            else f"{path}: name the column to predict with --target."
        )
    everything = dialect.read(path, choices.target)
    targets = tuple(dict.fromkeys(everything.table.spelling(name) for name in choices.target))
    task = _task(everything, targets, choices.task or recipe.task)
    allow_missing = getattr(recipe.estimator, "allow_missing", False)
    cells, y = read_targets(everything, targets, task, allow_missing=allow_missing)
    given = {
        "number": choices.numeric,
        "date": choices.date,
        "category": choices.categorical,
        "text": choices.text,
        None: choices.drop,
    }
    readings = read_columns(everything, targets, given)
    kinds = {name: one.kind for name, one in readings.items() if one.kind}
    notes = {name: one.note for name, one in readings.items()}
    if task == "classification":
        _check_classes(cells, targets[0], y)
    held = _hold_out(len(cells.table.rows), y if task == "classification" else None, choices)
    estimator = recipe.complete(task, choices.seed)
    # A classifier or regressor that picks its own chain also finds out whether scaling helps.
    decides = y is not None and getattr(estimator, "steps", ...) is None
    scale = not (decides and set(kinds.values()) == {"number"})
    model = TableModel(
        estimator,
        kinds,
        targets,
        missing=tuple(cells.missing),
        scale=scale if choices.scale is None else choices.scale,
        vectorizer=recipe.vectorizer,
        notations={name: readings[name].notation for name in kinds},
    )
    _describe(model, task, y, notes, len(everything.table.rows), len(held))
    click.echo(f"Fitting {type(estimator).__name__} to {(~held).sum()} rows ...")
    with blaming(path, "the fit failed"):
        _fit(model, cells, y, held, task, choices.progress)
    save(model, output)
    click.echo(f"Saved {output}")


def _task(cells: Cells, targets: Sequence[str], wanted: str | None) -> Task:
    if not targets:
        return "reconstruction"
    if len(targets) == 1:
        is_classes = wanted == "classification" if wanted else cells.are_labels(targets[0])
        return "classification" if is_classes else "regression"
    for name in targets:
        if not cells.is_numeric(name):
            raise TableError(
                f"{cells.table.source}: column {name!r} is not numeric, as one of several targets "
                "must be. Fit one model for each."
            )
    if wanted is None:
        values = np.nan_to_num([cells.numbers(name) for name in targets])
        return "multi-label" if np.isin(values, (0, 1)).all() else "regression"
    return "multi-label" if wanted == "classification" else "regression"


def _check_classes(cells: Cells, target: str, y: np.ndarray) -> None:
    where = f"{cells.table.source}: column {target!r}"
    classes, first, counts = np.unique(y, return_index=True, return_counts=True)
    if len(classes) < 2:
        raise TableError(f"{where} has only the class {y[0]!r}. Add rows of another.")
    if counts.max() == 1 and len(classes) > 2:
        raise TableError(f"{where} differs in every row. Choose a --target whose classes repeat.")
    if len(lone := np.sort(first[counts == 1])):
        warnings.warn(
            f"{where} has {len(lone)} class(es) with a single row, first {y[lone[0]][:40]!r} in "
            f"row {cells.table.rows[lone[0]]}. Check them for typing errors.",
            stacklevel=1,
        )


def _hold_out(n_rows: int, labels: np.ndarray | None, choices: Choices) -> np.ndarray:
    """Choose the rows to score on: an even share of each class, and never all of one."""
    share = choices.holdout
    if share is None:
        share = min(HOLDOUT, MOST_HELD_OUT / n_rows) if n_rows >= FEWEST_ROWS else 0
    codes = np.zeros(n_rows) if labels is None else np.unique(labels, return_inverse=True)[1]
    order = np.lexsort([np.random.RandomState(choices.seed).random_sample(n_rows), codes])
    steps = np.diff(np.floor(share * np.arange(n_rows + 1))) > 0
    is_first_of_class = np.diff(codes[order], prepend=-1) > 0
    held = np.zeros(n_rows, bool)
    held[order] = steps & ~is_first_of_class
    return held


def _describe(
    model: TableModel, task: Task, y: Any, notes: dict[str, str], n_read: int, n_rows: int
) -> None:
    dropped = f"; dropped {n_read - n_rows} with no target" if n_read > n_rows else ""
    click.echo(f"Read {n_read} rows{dropped}.")
    what = f" of {_listed(model.targets)}" if model.targets else ""
    classes = f", {len(set(y))} classes" if task == "classification" else ""
    click.echo(f"Task: {task}{what}{classes}")
    titles = {
        "number": "numeric",
        "date": "dates",
        "category": "categorical",
        "text": "text",
        None: "ignored",
    }
    for kind, title in titles.items():
        names = [
            f"{name} ({note})" if note else name
            for name, note in notes.items()
            if model.kinds.get(name) == kind
        ]
        if names:
            click.echo(f"  {title + ':':<13}{_listed(names)}")


def _listed(names: Sequence[str], most: int = 40) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return printable(", ".join(names[:most]) + rest)


def _fit(
    model: TableModel, cells: Cells, y: Any, held: np.ndarray, task: Task, progress: bool | None
) -> None:
    """Fit `model` to the rows that are not `held`, and score it and its rivals on those."""
    train, test = cells.take(~held), cells.take(held)
    y_train, y_test = (None, None) if y is None else (y[~held], y[held])
    quiet, start = model.estimator.verbose, time.perf_counter()
    shown = sys.stderr.isatty() if progress is None else progress
    model.set_params(estimator__verbose=int(shown) or quiet).fit(train, y_train)
    model.estimator.verbose = model.estimator_.verbose = quiet
    click.echo(f"Done in {time.perf_counter() - start:.1f} s.")
    if held.sum() < 2:
        click.echo("No score: no rows were held out.")
        return
    is_chain = hasattr(model, "explain")
    scores = {"joint fit" if is_chain else "fitted model": score(model, test, y_test, task)}
    if is_chain and not model.estimator_.best_iteration_:
        scores["sequential fit"] = scores["joint fit"]
    elif is_chain:
        sequential = clone(model).set_params(estimator__max_iter=0).fit(train, y_train)
        scores["sequential fit"] = score(sequential, test, y_test, task)
    if task == "classification":
        labels, counts = np.unique(y[~held], return_counts=True)
        scores["commonest class"] = score_predictions(labels[counts.argmax()], y[held], task)
    click.echo(f"Held-out {MEASURES[task]} on {held.sum()} rows:")
    for name, value in scores.items():
        click.echo(f"  {name:<17}{formatted(value, task)}")
    if is_chain and not model.estimator_.best_iteration_:
        click.echo("Joint training found no clear gain, so the model is the sequential fit.")
    rows = np.flatnonzero(held)
    model._held_out = {"table": fingerprint(cells, model.kinds), "rows": rows, "scores": scores}
