"""``--window``: which columns of a logger's table are channels, and which windows are held out."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import click
import numpy as np
import pandas as pd

from jointfit.cli.estimators import Recipe
from jointfit.cli.examples import Choices, Examples
from jointfit.cli.holdout import FEWEST_ROWS, MOST_ROWS, SHARE, Holdout, read_groups
from jointfit.cli.summary import describe_table
from jointfit.cli.targets import Task, read_targets
from jointfit.estimators.base import JointModel
from jointfit.features.tables.kinds import ROW_LABELS, Reading
from jointfit.holdout import random_split
from jointfit.io.cells import Cells
from jointfit.io.logs import Windows, direction, holds_dates, read_times
from jointfit.io.table import TableError
from jointfit.io.window_model import WindowModel
from jointfit.recordings.overlaps import overlapping
from jointfit.stages.base import Stage
from jointfit.steps import flattened, named

# A column of numbers is the time if it has the first kind of name, or the second and only rises.
TIME = re.compile(r"(time[ _]?(stamp)?|millis|micros)([\W_]+([mun\xb5]?s|sec\w*)\W*)?", re.I)
PERHAPS_TIME = re.compile(r"time|stamp|milli|micro|epoch|^(t|ts|[mun]?s|sec\w*)(?![a-z0-9])", re.I)
# A column that changes less often than once in so many windows names a recording, or is a setting.
STILL_WINDOWS = 5
# With this share of numbers, a column is a channel whose other cells must be mended.
LEAST_NUMBERS = 0.1


def check_options(choices: Choices, recipe: Recipe) -> None:
    if choices.window is None:
        if choices.hop is not None:
            raise click.UsageError("--hop is the step between windows. Add --window.")
        return
    others = {
        "--order-by": choices.order_by,
        "--shuffle": choices.shuffle,
        "--categorical": choices.categorical,
        "--text": choices.text or recipe.vectorizer,
        "--scale or --no-scale": choices.scale is not None,
    }
    if given := [option for option, value in others.items() if value]:
        raise click.UsageError(
            f"--window reads numbers as they are, in the order of the rows. Leave out {given[0]}."
        )
    if recipe.is_autoencoder or not isinstance(recipe.estimator, JointModel | None):
        raise click.UsageError(
            "--window needs a joint classifier, regressor or detector as --estimator."
        )
    steps = recipe.steps or getattr(recipe.estimator, "steps", None)
    if steps and not isinstance(next(iter(flattened(named(steps)))).estimator, Stage):
        raise click.UsageError(
            '--window: the first of --steps must read windows, as in "Filters(), '
            'LogisticRegression()". Add one, or leave out --steps.'
        )


def read_windows(cells: Cells, targets: tuple[str, ...], task: Task, choices: Choices) -> Examples:
    """Cut a table into the examples of a fit."""
    assert choices.window is not None
    readings, time = _channels(cells, targets, choices)
    channels = {name: reading for name, reading in readings.items() if reading.kind}
    model = WindowModel(
        None,
        dict.fromkeys(channels, "number"),
        targets,
        length=choices.window,
        hop=choices.hop or choices.window,
        group=choices.group and cells.table.spelling(choices.group),
        time=time,
        missing=tuple(cells.missing),
        notations={name: reading.notation for name, reading in channels.items()},
    )
    known, row_targets = read_targets(cells, targets, task)
    windows, y = labelled_windows(model, cells, known, row_targets, task)
    labels = y if task == "classification" else None
    if labels is not None:
        _check_labels(windows, targets[0], set(row_targets), set(labels))
    groups = None
    if choices.group is not None:
        read_groups(cells, choices.group)  # which refuses a single one
        groups = np.unique(cells.categories(choices.group)[windows.starts], return_inverse=True)[1]
    split, which = _hold_out(windows, labels, groups, choices)
    n_rows, n_stretches = len(cells.table.rows), len(np.unique(windows.stretch))
    describe_table(n_rows, len(known.table.rows), task, targets, y, readings, "channels")
    click.echo(
        f"Cut {len(windows)} windows of {model.length} rows, one every {model.hop}, from "
        f"{n_stretches} unbroken stretch(es)."
    )
    return Examples(model, windows, y, split, which, windows.stretch if groups is None else groups)


def labelled_windows(
    model: WindowModel, cells: Cells, known: Cells, y: Any, task: Task
) -> tuple[Windows, Any]:
    """Return the windows of `cells` within the `known` rows, whose targets are y, and their own.

    A window has one class or set of labels. Its number is that of its last row.
    """
    if y is None:
        return model.cut(cells), None
    usable = np.isin(cells.table.rows, known.table.rows)
    y = y[np.maximum(np.cumsum(usable) - 1, 0)]
    windows = model.cut(cells, None if task == "regression" else y, usable)
    return windows, y[windows.lasts]


def _check_labels(windows: Windows, target: str, in_rows: set[str], in_windows: set[str]) -> None:
    if not (lost := in_rows - in_windows):
        return
    message = (
        f"{windows.cells.table.source}: {len(lost)} class(es) of {target!r}, such as "
        f"{min(lost)[:40]!r}, never last for {windows.length} rows, and have no window. Lower "
        "--window to keep them."
    )
    if len(in_windows) < 2:
        raise TableError(message)
    warnings.warn(message, stacklevel=1)


def _channels(
    cells: Cells, targets: Sequence[str], choices: Choices
) -> tuple[dict[str, Reading], str | None]:
    """Return the reading of each column but the targets, and the column that has the time."""
    table, readings = cells.table, {}
    numeric, dropped, times = (
        [table.spelling(name) for name in names if name]
        for names in (choices.numeric, (*choices.drop, choices.group), choices.date)
    )
    for at, name in enumerate(table.names):
        if not name:
            readings[f"column {at + 1}"] = Reading(None, note="it has no name")
        elif name in targets:
            continue
        elif name in numeric:
            readings[name] = Reading("number", cells.notation(name))
        elif name in dropped:
            readings[name] = Reading(None, note="as asked")
        elif name in times or _is_time(cells, name):
            times.append(name)
            readings[name] = Reading(None, note="the time")
        else:
            readings[name] = _channel(cells, name, choices.window or 1)
    if not any(reading.kind for reading in readings.values()):
        ignored = "".join(f"{n!r} is ignored: {r.note}. " for n, r in [*readings.items()][:3])
        raise TableError(
            f"{table.source}: no column is left as a channel. {ignored}Name one in --numeric, or "
            "check --separator."
        )
    # Of a column of days and one of hours, the second shows the pauses.
    finest = max(times, key=lambda name: len(np.unique(read_times(cells, name))), default=None)
    time = times[0] if choices.date else finest
    if time is not None and _is_shuffled(read_times(cells, time), choices.window or 1):
        raise TableError(
            f"{table.source}: the rows are not in order of {time!r}, and windows need them so. "
            "Sort them, each recording on its own, or --drop that column if it is not the time."
        )
    return readings, time


def _is_time(cells: Cells, name: str) -> bool:
    if holds_dates(cells, name):
        return True
    if not (PERHAPS_TIME.search(name) and cells.is_numeric(name)):
        return False
    return bool(TIME.fullmatch(name) or direction(cells.numbers(name)))


def _is_shuffled(times: np.ndarray, length: int) -> bool:
    """Whether the time goes back more than once in a window."""
    return not direction(times) and int(np.sum(np.diff(times) < 0)) > len(times) / length


def _channel(cells: Cells, name: str, length: int) -> Reading:
    if ROW_LABELS.fullmatch(name):
        return Reading(None, note="it is pandas's index")
    if not (cells.is_numeric(name) or _has_numbers(cells.strings(name))):
        return Reading(None, note="not numbers")
    values = cells.numbers(name, otherwise="; if it is no channel, --drop it")
    if not len(values := values[~np.isnan(values)]):
        return Reading(None, note="empty")
    if direction(values):
        return Reading(None, note="it counts, as a time does")
    if np.count_nonzero(np.diff(values)) * STILL_WINDOWS * length < len(values):
        return Reading(None, note="it seldom changes within a window")
    return Reading("number", cells.notation(name))


def _has_numbers(strings: np.ndarray) -> bool:
    return bool(np.isfinite(pd.to_numeric(strings, errors="coerce")).mean() > LEAST_NUMBERS)


def _hold_out(
    windows: Windows, labels: np.ndarray | None, groups: np.ndarray | None, choices: Choices
) -> tuple[Holdout, str]:
    """Hold out whole groups, or else the last windows of each class. Say which."""
    count, share = len(windows), choices.holdout
    if share is None:
        share = min(SHARE, MOST_ROWS / count) if count >= FEWEST_ROWS else 0
    if not share:
        return Holdout(np.arange(count), np.arange(0)), ""
    if groups is not None and len(
        (split := random_split(groups, labels, share, choices.seed)).test
    ):
        return Holdout(*split), f"whole groups of {choices.group!r}"
    classes = pd.Series(windows.starts).groupby(np.zeros(count) if labels is None else labels)
    held = (
        classes.cumcount(ascending=False) < np.rint(share * classes.transform("size"))
    ).to_numpy()
    starts, first = windows.starts / windows.length, (classes.cumcount() == 0).to_numpy()
    held = held & ~overlapping(starts, first)  # so that every class is trained on
    which = "the last windows" + " of each class" * (labels is not None)
    if groups is not None:
        which += f", since no group of {choices.group!r} can be spared"
    return Holdout(np.flatnonzero(~overlapping(starts, held)), np.flatnonzero(held)), which
