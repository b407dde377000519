"""``jointfit fit``."""

import sys
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from sklearn.base import clone

from jointfit.cli.columns import read_columns
from jointfit.cli.estimators import Recipe, validate_like_the_holdout
from jointfit.cli.examples import Choices, Examples
from jointfit.cli.failures import blaming
from jointfit.cli.holdout import Holdout, find_order, hold_out, read_groups, read_order
from jointfit.cli.options import Dialect
from jointfit.cli.scores import Yardstick, guesser, rare_class, usual_score
from jointfit.cli.summary import describe_scores, describe_table
from jointfit.cli.targets import Task, fingerprint, read_targets
from jointfit.cli.windows import check_options, read_windows
from jointfit.features.tables.kinds import Reading
from jointfit.holdout import find_units
from jointfit.integer.budget import CHIPS, Budget, as_budget
from jointfit.io.cells import Cells
from jointfit.io.model_file import save
from jointfit.io.table import TableError
from jointfit.io.table_model import TableModel
from jointfit.search.account import describe


def run(path: Path, output: Path, dialect: Dialect, choices: Choices) -> None:
    recipe = Recipe.parse(choices.steps, choices.estimator)
    detects = (choices.task or recipe.task) == "outliers"
    if bool(choices.target) == (recipe.is_autoencoder or detects):
        raise click.UsageError(
            f"{'A detector' if detects else 'An autoencoder'} has no --target. Leave the column "
            "out with --drop."
            if choices.target
            else f"{path}: name the column to predict with --target."
        )
    if choices.shuffle and choices.order_by:
        raise click.UsageError("--shuffle does not go with --order-by. Leave out one of them.")
    check_options(choices, recipe)
    everything = dialect.read(path, choices.target).without_totals()
    targets = tuple(dict.fromkeys(everything.table.spelling(name) for name in choices.target))
    task = _task(everything, targets, choices.task or recipe.task)
    if choices.window:
        examples = read_windows(everything, targets, task, choices)
    else:
        examples = _read_rows(everything, targets, task, choices, recipe)
    model, cells, y, split, which, groups, is_ordered = examples
    labels = y if task == "classification" else None
    if labels is not None:
        _check_classes(cells, targets[0], labels, split)
    yardstick = Yardstick(task, None if labels is None else rare_class(labels), choices.metric)
    yardstick.check(y)
    estimator = recipe.complete(task, choices.seed, _budget(choices), choices.reject)
    if choices.metric and "scoring" in estimator.get_params(deep=False):
        estimator.set_params(
            scoring=yardstick.scoring(None if labels is None else np.unique(labels))
        )
    extras = validate_like_the_holdout(estimator, split.train, is_ordered, groups)
    model.set_params(estimator=estimator)
    rest = f", holding out {which}" if which and len(split.test) else ""
    count = f"{len(split.train)} {model._examples}"
    click.echo(f"Fitting {type(estimator).__name__} to {count}{rest} ...")
    training = cells.take(split.train), None if y is None else y[split.train]
    with blaming(path, "the fit failed"):
        _fit(model, training, extras, choices.progress)
        model._rare_class, model._metric = yardstick.rare, yardstick.metric
        if len(split.test) < 2:
            click.echo(f"No score: no {model._examples} were held out.")
        else:
            _score(model, _rivals(model, training, extras), cells, y, split, yardstick)
    save(model, output)
    click.echo(f"Saved {output}")


def _read_rows(
    everything: Cells, targets: tuple[str, ...], task: Task, choices: Choices, recipe: Recipe
) -> Examples:
    allow_missing = getattr(recipe.estimator, "allow_missing", False)
    cells, y = read_targets(everything, targets, task, allow_missing=allow_missing)
    labels = y if task == "classification" else None
    order = None if choices.order_by is None else read_order(cells, choices.order_by)
    groups = None if choices.group is None else read_groups(cells, choices.group)
    readings = _readings(everything, targets, choices)
    which = _as_asked(choices)
    if not which and not choices.shuffle:
        order, which = find_order(cells, targets, readings, y if task == "multi-label" else labels)
    n_rows = len(cells.table.rows)
    kinds = {name: reading.kind for name, reading in readings.items() if reading.kind}
    copies = find_units(pd.DataFrame({name: cells.strings(name) for name in kinds}), y)
    split = hold_out(
        n_rows,
        choices.holdout,
        choices.seed,
        labels=labels,
        order=order,
        groups=groups,
        copies=copies,
    )
    model = TableModel(
        None,
        kinds,
        targets,
        missing=tuple(cells.missing),
        scale=choices.scale,
        vectorizer=recipe.vectorizer,
        notations={name: readings[name].notation for name in kinds},
    )
    describe_table(len(everything.table.rows), n_rows, task, targets, y, readings)
    return Examples(model, cells, y, split, which, groups, order is not None)


def _task(cells: Cells, targets: Sequence[str], wanted: str | None) -> Task:
    if not targets:
        return "outliers" if wanted == "outliers" else "reconstruction"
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


def _check_classes(cells: Cells, target: str, y: np.ndarray, split: Holdout) -> None:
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
    if len(trained := set(y[split.train])) < 2:
        raise TableError(
            f"{where} has only the class {min(trained)[:40]!r} outside the rows held out. Lower "
            "--holdout, or choose another --order-by or --group."
        )
    if unseen := set(classes) - trained:
        warnings.warn(
            f"{where} has {len(unseen)} class(es), such as {min(unseen)[:40]!r}, only in the rows "
            "held out. The model cannot predict them; --holdout 0 trains on all rows.",
            stacklevel=1,
        )


def _readings(cells: Cells, targets: Sequence[str], choices: Choices) -> dict[str, Reading]:
    given = {
        "number": choices.numeric,
        "date": choices.date,
        "category": choices.categorical,
        "text": choices.text,
        None: [*choices.drop, *filter(None, [choices.group])],
    }
    if choices.order_by is not None and cells.is_numeric(choices.order_by):
        given["number"] = (*choices.numeric, choices.order_by)  # even if it numbers the rows
    return read_columns(cells, targets, given)


def _as_asked(choices: Choices) -> str:
    """Say which rows the options hold out, if they choose any."""
    if not (choices.order_by or choices.group):
        return ""
    what = f"groups of {choices.group!r}" if choices.group else "rows"
    return f"the last {what} by {choices.order_by!r}" if choices.order_by else f"whole {what}"


def _budget(choices: Choices) -> Budget | int | None:
    limits = {name: getattr(choices, name) for name in ("flash", "ram", "instructions")}
    if not (any(limits.values()) or choices.chip):
        return choices.budget
    if not (any(limits.values()) or choices.budget):
        raise ValueError("--chip needs a limit. Add --flash, --ram, --instructions or --budget.")
    return Budget(choices.budget, **limits, chip=choices.chip or CHIPS[0])


def _fit(model: TableModel, rows: tuple[Cells, Any], extras: Any, progress: bool | None) -> None:
    quiet, start = model.estimator.verbose, time.perf_counter()
    shown = sys.stderr.isatty() if progress is None else progress
    model.set_params(estimator__verbose=int(shown) or quiet).fit(*rows, **extras)
    model.estimator.verbose = model.estimator_.verbose = quiet
    click.echo(f"Done in {time.perf_counter() - start:.1f} s.")
    if (budget := as_budget(getattr(model.estimator, "budget", None))) is not None:
        click.echo(f"Chosen chain: {describe(model.estimator_._steps)}")
        limits, cost = budget.given, model.estimator_.cost_._asdict()
        taken = {
            name: f"{cost[name]:,}" + f" of {limits.get(name, 0):,}" * (name in limits)
            for name in cost
        }
        click.echo(f"Constant data in C: {taken['data']} bytes")
        click.echo(
            f"On {budget.chip}, at most: {taken['flash']} bytes of flash, {taken['ram']} bytes of "
            f"RAM, {taken['instructions']} instructions"
        )
    elif getattr(model.estimator, "steps", ...) is None:
        steps = model.estimator_.named_steps_.values()
        click.echo(f"Chosen chain: {', '.join(type(step).__name__ for step in steps)}")


def _rivals(model: TableModel, rows: tuple[Cells, Any], extras: Any) -> dict[str, Any]:
    """Name the fitted estimator and, if it was trained jointly, its sequential fit."""
    fitted = model.estimator_
    if not hasattr(fitted, "best_iteration_") or len(fitted.history_) < 2:
        return {"fitted model": fitted}
    if not fitted.best_iteration_:
        click.echo("Joint training found no clear gain, so the model is the sequential fit.")
        return {"joint fit": fitted, "sequential fit": fitted}
    sequential = clone(fitted).set_params(max_iter=0).fit(model.encode(rows[0]), rows[1], **extras)
    return {"joint fit": fitted, "sequential fit": sequential}


def _score(
    model: TableModel,
    rivals: dict[str, Any],
    cells: Cells,
    y: Any,
    split: Holdout,
    yardstick: Yardstick,
) -> None:
    """Score the rivals on the rows held out, print the result, and record it in `model`."""
    X, task = model._encode_quietly(cells.take(split.test)), yardstick.task
    y_test = None if y is None else y[split.test]
    scores = {name: usual_score(rival, X, y_test, task) for name, rival in rivals.items()}
    others = {name: yardstick.scores(rival, X, y_test) for name, rival in rivals.items()}
    if y is not None and (guess := guesser(y[split.train], task)) is not None:
        others["guessing"] = yardstick.scores(guess, X, y_test)
        if task == "classification":
            scores["commonest class"] = usual_score(guess, X, y_test, task)
    model._held_out = {
        "table": fingerprint(model, cells),
        "rows": split.test,
        "scores": scores,
        "others": others,
    }
    describe_scores(model, task, yardstick.about(getattr(model, "classes_", ()), y_test))
    if hasattr(model, "is_known"):
        share = np.mean(~model.estimator_.is_known(X))
        click.echo(f"Called unknown: {share:.1%} of these {model._examples}")
