"""Rows in order of time. Their neighbours resemble them, so the last ones are held out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import rankdata

from jointfit.data import Data
from jointfit.features.tables.dates import looks_like_date, read_dates
from jointfit.features.tables.frames import as_pandas
from jointfit.features.tables.words import have_value, spelling
from jointfit.holdout import MOST_HELD_ROWS, Split, enough_splits, representatives

FEWEST_ROWS, FEWEST_DATES = 25, 5
# In shuffled rows the date rises as often as it falls. Here one of the two is this many times as
# common, which allows for late entries, and for rows that are sorted within each shop or sensor.
SORTED_RATIO = 3
# One split holds out this many rows, within these shares. Splits are added up to the evidence.
HELD_ROWS, SHARES, ENOUGH_EVIDENCE = 200, (0.1, 0.2), 600


def seconds_of(column: Any, date_format: str = "") -> np.ndarray | None:
    """Return a column's dates as seconds, with NaN for gaps, or None if it holds anything else."""
    if column.dtype.kind != "M" and not date_format:
        first = np.asarray(column[:FEWEST_ROWS], object) if column.dtype.kind == "O" else ()
        words = np.array([spelling(cell).strip() for cell in first], object)
        if not len(words := words[have_value(words)]) or not all(map(looks_like_date, words)):
            return None
    dates, wrong = read_dates(column, date_format)
    return None if wrong.any() else np.where(np.isnat(dates), np.nan, dates.astype(np.int64))


def is_sorted(times: np.ndarray) -> bool:
    """Whether the rows run forwards or backwards in time."""
    known = times[~np.isnan(times)]
    if len(known) < max(FEWEST_ROWS, len(times) / 2) or len(np.unique(known)) < FEWEST_DATES:
        return False
    steps = np.diff(known)
    fewer, more = sorted([np.sum(steps > 0), np.sum(steps < 0)])
    return bool(more >= SORTED_RATIO * fewer)


def time_ranks(times: np.ndarray, strata: np.ndarray | None) -> tuple[np.ndarray, str]:
    """Return the share of rows before each row, gaps first, and in words which rows come last.

    Where classes were recorded one after another, the last rows would take a class away from
    training. Then each row is ranked within its class.
    """

    def ranked(times: np.ndarray) -> np.ndarray:
        return (rankdata(np.nan_to_num(times, nan=-np.inf), "min") - 1) / len(times)

    ranks = ranked(times)
    if strata is not None and strata.ndim == 2:
        ranks[representatives(strata)] = 0  # every label is trained on
    elif strata is not None:
        codes = np.unique(strata, return_inverse=True)[1]
        classes = np.split(np.argsort(codes), np.cumsum(np.bincount(codes))[:-1])
        if any(np.quantile(ranks[rows], 0.25) >= 0.5 for rows in classes):
            for rows in classes:
                ranks[rows] = ranked(times[rows])
            return ranks, "the last rows of each class"
    return ranks, "the last rows"


def last_rows(keys: np.ndarray, share: float) -> np.ndarray:
    """Mark the rows with the largest keys, cutting between two keys as near `share` as can be."""
    values, counts = np.unique(keys, return_counts=True)
    if not share or len(values) < 2:
        return np.zeros(len(keys), bool)
    shares_above = 1 - np.cumsum(counts)[:-1] / len(keys)
    return keys > values[np.argmin(abs(shares_above - share))]


def _going_back(ranks: np.ndarray, share: float, count: int) -> Iterator[Split]:
    later = np.zeros(len(ranks), bool)
    for step in range(1, count + 1):
        if ((held := last_rows(ranks, step * share)) & ~later).any():
            yield Split(np.flatnonzero(~held), np.flatnonzero(held & ~later))
        later = held


def ordered_splits(data: Data, fraction: Any, classify: bool) -> tuple[list[Split], str]:
    """Return splits that hold out later rows than they train on, the latest first, and a paragraph.

    There are none unless X is a frame that is sorted by a column or an index of dates. `fraction`
    is the parameter `validation_fraction`.
    """
    if fraction is None or not hasattr(X := as_pandas(data.X), "iloc"):
        return [], ""
    levels = (X.index.get_level_values(at) for at in range(X.index.nlevels))
    columns = [*(X.items() if X.ndim == 2 else ()), *((one.name, one) for one in levels)]
    found = ((name, seconds_of(column)) for name, column in columns)
    name, times = next(((n, t) for n, t in found if t is not None and is_sorted(t)), (None, None))
    if times is None:
        return [], ""
    strata = data.y if classify else None
    ranks, which = time_ranks(times, strata)
    share = np.clip(HELD_ROWS / len(data), *SHARES) if fraction == "auto" else fraction
    share = min(share, MOST_HELD_ROWS / len(data))
    splits = _going_back(ranks, share, int(0.5 / share) if fraction == "auto" else 1)
    by = "their index" if name is None else repr(name)
    note = f"\n\nThe rows are sorted by {by}, so {which} were held out. Pass cv to split otherwise."
    return enough_splits(splits, ENOUGH_EVIDENCE, data.units, strata, data.weight), note
