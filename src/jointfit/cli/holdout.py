"""The rows that ``jointfit fit`` scores on, and does not train on."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jointfit.features.tables.kinds import Reading
from jointfit.features.tables.order import is_sorted, last_rows, seconds_of, time_ranks
from jointfit.holdout import random_split
from jointfit.io.cells import Cells
from jointfit.io.table import TableError

SHARE, MOST_ROWS = 0.2, 2000
# With fewer rows than this, a score says nothing and every row is needed.
FEWEST_ROWS = 25


class Holdout(NamedTuple):
    """Positions of rows. If the rows have an order, `train` is in that order."""

    train: np.ndarray
    test: np.ndarray


def hold_out(
    n_rows: int,
    share: float | None,
    seed: int,
    *,
    labels: np.ndarray | None = None,
    order: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    copies: np.ndarray | None = None,
) -> Holdout:
    """Hold out the last rows by `order`, whole `groups`, the last groups, or else random rows.

    Rows of equal order stay together, and so do random rows with the same number in `copies`. Those
    are an even share of each of the `labels`, and never all of one.
    """
    if share is None:
        share = min(SHARE, MOST_ROWS / n_rows) if n_rows >= FEWEST_ROWS else 0
    random = np.random.RandomState(seed)
    if groups is not None and order is not None:
        held = last_rows(pd.Series(order).groupby(groups).transform("min").to_numpy(), share)
    elif groups is not None:
        held = last_rows(random.permutation(groups.max() + 1)[groups], share)
    elif order is not None:
        held = last_rows(order, share)
    else:
        units = np.arange(n_rows) if copies is None else copies
        held = np.isin(
            np.arange(n_rows), random_split(units, labels, share, seed).test if share else []
        )
    rows = np.arange(n_rows) if order is None else np.argsort(order, kind="stable")
    return Holdout(rows[~held[rows]], np.flatnonzero(held))


def find_order(
    cells: Cells, targets: Sequence[str], readings: Mapping[str, Reading], strata: np.ndarray | None
) -> tuple[np.ndarray | None, str]:
    """If the rows are sorted by a date, return their order, and in words which rows come last.

    The column need not be a feature.
    """
    for name, column in zip(cells.table.names, cells.table.columns, strict=True):
        reading = readings.get(name, Reading(None))
        if reading.kind == "number":
            times = cells.numbers(name, reading.notation) if reading.rivals else None
        elif reading.kind == "date":
            times = seconds_of(cells.dates(name, reading.notation))
        else:
            times = None if name in targets else seconds_of(column)
        if times is not None and is_sorted(times):
            ranks, which = time_ranks(times, strata)
            return ranks, f"{which}, since they are sorted by {repr(name) if name else 'date'}"
    return None, ""


def read_order(cells: Cells, name: str) -> np.ndarray:
    """Return the dates or numbers of the column that ``--order-by`` names, with gaps first."""
    reading = cells.reading(name)
    if reading.kind == "date":
        dates = cells.dates(name, reading.notation)
        order = np.where(np.isnat(dates), np.nan, dates.astype(np.int64))
    else:
        order = cells.numbers(name, otherwise="; --order-by needs dates or numbers")
    if len(np.unique(order[~np.isnan(order)])) < 2:
        raise _constant(cells, name, "--order-by")
    if len(gaps := cells.table.rows[np.isnan(order)]):
        warnings.warn(
            f"{cells.table.source}: {len(gaps)} row(s), first row {gaps[0]}, have no {name!r}. "
            "They count as the earliest, and are trained on.",
            stacklevel=1,
        )
    return np.nan_to_num(order, nan=-np.inf)


def read_groups(cells: Cells, name: str) -> np.ndarray:
    """Number the values of the column that ``--group`` names. A row without one is on its own."""
    names = cells.categories(name)
    if len(set(names)) < 2:
        raise _constant(cells, name, "--group")
    groups = np.unique(names, return_inverse=True)[1]
    groups[names == ""] = groups.max() + 1 + np.arange(np.count_nonzero(names == ""))
    return groups


def _constant(cells: Cells, name: str, option: str) -> TableError:
    return TableError(
        f"{cells.table.source}: column {name!r} has only one value, so it cannot divide the rows. "
        f"Choose another for {option}."
    )
