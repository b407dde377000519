"""A table as a logger's recording: a row for each sample, in order of time."""

import re
import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from jointfit.features.tables.dates import date_formats, read_dates
from jointfit.features.tables.kinds import infer
from jointfit.io.cells import Cells
from jointfit.io.table import Table, TableError
from jointfit.recordings.cutting import windows_at
from jointfit.rows import check_memory

# A clock or a counter moves this often, and this many times as often one way as the other.
FEWEST_TICKS, TICK_RATIO = 5, 20
# A clock shows the rate if it ticks this often, and at least once in so many windows.
RATE_TICKS, RATE_WINDOWS = 10, 50
FRACTION, LOOKED_AT = re.compile(r"(?<=:\d\d:\d\d)[.,]\d+"), 200


@dataclass(frozen=True)
class Windows:
    """Windows of a table's rows, which `take` picks as `Cells.take` picks rows.

    Attributes
    ----------
    samples : ndarray of shape (rows, channels)
    starts, stretch : ndarray of shape (windows,)
        The position of each window's first row, and the number of its unbroken stretch.
    """

    cells: Cells
    samples: np.ndarray
    length: int
    starts: np.ndarray
    stretch: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def table(self) -> Table:
        """Each window's first row."""
        return self.cells.table.take(self.starts)

    @property
    def lasts(self) -> np.ndarray:
        return self.starts + self.length - 1

    def take(self, chosen: np.ndarray) -> Self:
        return replace(self, starts=self.starts[chosen], stretch=self.stretch[chosen])

    def values(self) -> np.ndarray:
        """Return (windows, length, channels), as int16 if all values are such whole numbers."""
        known, limits = np.nan_to_num(self.samples), np.iinfo(np.int16)
        is_small = (known == np.clip(known.round(), limits.min, limits.max)).all()
        samples = known.astype(np.int16) if is_small else self.samples
        size = len(self) * self.length * samples[0].nbytes
        check_memory({"the windows": size}, "Use a longer --hop, or fewer rows")
        return windows_at(samples, self.starts, self.length)


def holds_dates(cells: Cells, name: str) -> bool:
    column = cells.table[name]
    if column.dtype != object:
        return column.dtype.kind == "M"
    strings = cells.strings(name)
    first = strings[strings != ""][:LOOKED_AT]
    return (
        bool(len(first)) and infer(first, cells.decimal or ".", cells.date_formats).kind == "date"
    )


def read_times(cells: Cells, name: str) -> np.ndarray:
    """Return a column of numbers, or one of dates as whole seconds, with NaN where it has none.

    Only the steps between rows matter, so any reading of day and month will do.
    """
    if not holds_dates(cells, name):
        return cells.numbers(name)
    column, form = cells.table[name], ""
    if column.dtype == object:
        column = cells.strings(name)
        if not cells.date_formats:  # few different words are left to parse without the fractions
            column = np.array([FRACTION.sub("", cell) for cell in column], object)
        form = date_formats(pd.unique(column[column != ""]), cells.date_formats)[0]
    dates = read_dates(column, form)[0]
    return np.where(np.isnat(dates), np.nan, dates.astype(np.int64))


def direction(values: np.ndarray) -> int:
    """Return 1 for a column that rises as a clock or a counter does, -1 if it falls so, or 0."""
    steps = np.diff(values[~np.isnan(values)])
    rises, falls = int(np.sum(steps > 0)), int(np.sum(steps < 0))
    is_steady = max(rises, falls) >= max(FEWEST_TICKS, TICK_RATIO * min(rises, falls))
    return int(np.sign(rises - falls)) if is_steady else 0


def pauses(cells: Cells, name: str, length: int) -> tuple[np.ndarray, float]:
    """Count for each row the jumps in the time `name` before it. Return also its mean step, or 0.

    A jump, forwards or back, is longer than a window usually lasts. Shorter ones may be no more
    than the rounding of the clock, or samples that arrive in bursts.
    """
    times = read_times(cells, name)
    known = np.flatnonzero(~np.isnan(times))
    times, steps = times[known], np.diff(times[known])
    if direction(times) < 0:
        raise TableError(
            f"{cells.table.source}: the time in {name!r} runs backwards, and windows need the "
            "oldest sample first. Sort the rows."
        )
    if not (steps > 0).any():
        return np.zeros(len(cells.table.rows), int), 0.0
    reach = min(max(length * len(known) // len(cells.table.rows), 2), len(steps))
    usual = np.median(abs(times[reach:] - times[:-reach]))
    is_jump = abs(steps) > max(usual, 1.5 * np.median(steps[steps > 0]))
    counts = np.cumsum(np.bincount(known[1:][is_jump], minlength=len(cells.table.rows)))
    if np.count_nonzero(steps) < max(RATE_TICKS, len(counts) / (RATE_WINDOWS * length)):
        return counts, 0.0
    return counts, float(steps[~is_jump].sum() / max(np.diff(known)[~is_jump].sum(), 1))


def warn_of_gaps(cells: Cells, names: list[str], gaps: np.ndarray) -> None:
    if gaps.any():
        row, column = np.argwhere(gaps)[0]
        warnings.warn(
            f"{cells.table.source}: {gaps.any(axis=1).sum()} row(s) lack a channel, first "
            f"{names[column]!r} in row {cells.table.rows[row]}. No window holds them.",
            stacklevel=1,
        )
