"""A model with the cutting of a recording into windows in front of it."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from jointfit.features.tables.kinds import Kind
from jointfit.features.tables.words import Notation
from jointfit.io.cells import MISSING, Cells
from jointfit.io.logs import Windows, holds_dates, pauses, warn_of_gaps
from jointfit.io.table import TableError
from jointfit.io.table_model import TableModel
from jointfit.recordings.cutting import stretches, window_starts

# A recording whose time moves faster or slower than in training by this factor gets a warning.
MOST_DRIFT = 1.25


class WindowModel(TableModel):
    """What ``jointfit fit --window`` saves.

    Its methods take a data frame with a row for each sample, and answer for each window of it. They
    also take the windows themselves, as (windows, length, channels).

    Parameters
    ----------
    estimator, targets, missing, notations
        As for `TableModel`.
    kinds : dict
        The channels in their order, each with the kind "number".
    length, hop : int
        The rows in a window, and those from one window's start to the next.
    group, time : str or None
        Where a table has these columns, no window crosses a change of one or a jump in the other.

    Attributes
    ----------
    estimator_ : estimator
        Fitted to the output of `encode`.
    rate_ : float or None
        Samples a second, if `time` holds dates or times of day.
    """

    _examples, _reads_seconds = "windows", True

    def __init__(
        self,
        estimator: Any,
        kinds: dict[str, Kind],
        targets: tuple[str, ...] = (),
        *,
        length: int,
        hop: int,
        group: str | None = None,
        time: str | None = None,
        missing: tuple[str, ...] = MISSING,
        notations: dict[str, Notation] | None = None,
    ) -> None:
        super().__init__(estimator, kinds, targets, missing=missing, notations=notations)
        self.length = length
        self.hop = hop
        self.group = group
        self.time = time

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit the estimator to windows, or to those of a table. y has an entry for each."""
        values = self.encode(X)
        self.estimator_ = clone(self.estimator).fit(values, y, **params)
        # From these an export makes up rows to be checked on.
        samples = np.vstack([values[:, 0], values[:, -1]])
        self._moments = np.array([samples.mean(axis=0), samples.std(axis=0)])
        self._is_whole, self._step, self.rate_ = values.dtype.kind == "i", 0.0, None
        if self.time and not isinstance(X, np.ndarray):
            self._step = self._pauses(cells := self._cells(X))[1]
            if self._step > 0 and holds_dates(cells, self.time):
                self.rate_ = 1 / self._step
        return self

    def cut(self, X: Any, labels: Any = None, usable: Any = True) -> Windows:
        """Return a table's windows. They hold only `usable` rows, and one value of `labels`."""
        if isinstance(X, Windows):
            return X
        cells = self._cells(X)
        samples = self._frame(cells, {}).to_numpy(float)
        jumps, step = self._pauses(cells)
        # What ends a stretch, by the words for it.
        keys = {f"a jump in {self.time!r}": jumps}
        if self.group and cells.table.has(self.group):
            keys[f"a change of {self.group!r}"] = cells.categories(self.group)
        if labels is not None:
            keys[f"a change of {' or '.join(map(repr, self.targets))}"] = labels
        usable = np.broadcast_to(usable, len(samples))
        gaps = np.isnan(samples) & usable[:, None]
        first, end = stretches(usable & ~gaps.any(axis=1), *keys.values())
        if (longest := (end - first).max(initial=0)) < self.length:
            problem = self._too_long(longest, keys, gaps, usable)
            raise TableError(f"{cells.table.source}: {problem}")
        warn_of_gaps(cells, [*self.kinds], gaps)
        self._warn_of_rate(cells, step)
        starts = window_starts(first, end, self.length, self.hop)
        return Windows(cells, samples, self.length, *starts)

    def encode(self, X: Any) -> np.ndarray:
        """Return the windows that the estimator sees."""
        return X if isinstance(X, np.ndarray) else self.cut(X).values()

    _encode_quietly = encode

    def made_up(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Return windows of noise, with the mean and the spread of each channel in training."""
        mean, spread = self._moments
        X = random.normal(mean, spread, (count, self.length, len(self.kinds)))
        return np.clip(X.round(), -(2**15), 2**15 - 1).astype(np.int16) if self._is_whole else X

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array([*self.kinds], object)

    def _cells(self, X: Any) -> Cells:
        return X.cells if isinstance(X, Windows) else super()._cells(X)

    def _pauses(self, cells: Cells) -> tuple[np.ndarray, float]:
        if self.time and cells.table.has(self.time):
            return pauses(cells, self.time, self.length)
        return np.zeros(len(cells.table.rows), int), 0.0

    def _warn_of_rate(self, cells: Cells, step: float) -> None:
        trained = getattr(self, "_step", 0.0)
        if not (step > 0 and trained > 0) or 1 / MOST_DRIFT < step / trained < MOST_DRIFT:
            return
        assert self.time is not None
        if holds_dates(cells, self.time) == (self.rate_ is not None):
            warnings.warn(
                f"{cells.table.source}: {self.time!r} advances by {step:.3g} a row, and in "
                f"training by {trained:.3g}. If its unit is the same, the samples come at another "
                "rate, and the predictions will be wrong. Record at the rate of training.",
                stacklevel=1,
            )

    def _too_long(
        self, longest: int, keys: dict[str, np.ndarray], gaps: np.ndarray, usable: np.ndarray
    ) -> str:
        """Say what keeps every stretch shorter than a window: whatever ends the most of them."""
        is_fitted = hasattr(self, "estimator_")
        remedy = "Record for longer" if is_fitted else "Lower --window"
        if len(gaps) < self.length:
            return f"it has {len(gaps)} rows, and a window has {self.length}. {remedy}."
        every = np.ones(len(gaps), bool)
        ends = {what: len(stretches(every, key)[0]) - 1 for what, key in keys.items()}
        for name, column in zip(self.kinds, gaps.T, strict=True):
            ends[f"an empty cell in {name!r}"] = int(column.sum())
        ends["a row with no target"] = len(stretches(usable)[0])
        if (cause := max(ends, key=ends.__getitem__)) in keys:
            remedy += ", or put the rows of each recording together, in order of time"
        else:
            remedy = "Fill in those cells" + ", or --drop a channel that has gaps" * (not is_fitted)
        return (
            f"a window has {self.length} rows, and the longest unbroken recording has {longest}. "
            f"Most end at {cause}. {remedy}."
        )
