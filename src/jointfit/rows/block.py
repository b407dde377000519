"""One block of rows, as a solver's block function sees it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from jointfit.rows.arrays import Array, as_float
from jointfit.rows.cache import Budget, Cached

View: TypeAlias = Callable[[Array], Array]


@dataclass
class Block:
    """Consecutive rows with their targets, weights and per-row state.

    Attributes
    ----------
    start : int
        Global index of the first row.
    stored : array
        The features as the user holds them. Solvers read `X`.
    dtype : dtype
        The NumPy dtype in which solvers read the features.
    given_weight : ndarray of shape (rows,)
        The weights as the user gave them, on the host.
    budget : Budget
        The memory for cached columns, shared by the blocks of a process.
    views : tuple of callable
        Applied to `stored` on each read, to pick rows or transform them without keeping a copy.
    targets, target_views
        The same for the targets, which solvers read as `y`. They may be None.
    weight : array of shape (rows,)
        Sums to one over all blocks, so that weighted sums are means. Per-row state has its dtype.
    state : dict
        Per-row arrays that a solver keeps between passes. Only `Rows` sets entries, and nothing
        writes into them, so a shallow copy of the dict is a snapshot.
    """

    start: int
    stored: Array
    dtype: np.dtype
    given_weight: np.ndarray
    budget: Budget
    views: tuple[View, ...] = ()
    targets: Array = None
    target_views: tuple[View, ...] = ()
    weight: Array = None
    state: dict[Hashable, Array] = field(default_factory=dict)
    cache: WeakKeyDictionary[Any, Array] = field(default_factory=WeakKeyDictionary)

    def __len__(self) -> int:
        return len(self.given_weight)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, cache=WeakKeyDictionary())

    @property
    def raw(self) -> Array:
        """The features in the dtype that they came in."""
        return _seen(self.stored, self.views)

    @property
    def y(self) -> Array:
        return _seen(self.targets, self.target_views)

    @property
    def X(self) -> Array:
        """The features in the working dtype, converted on each read. Never write into them."""
        return as_float(self.raw, self.dtype)

    def every(self, stride: int, phase: int = 0) -> slice:
        """Return the slice of the rows whose global index is `phase` modulo `stride`."""
        first = (phase - self.start) % stride
        return slice(first, None, stride) if first < len(self) else slice(0)

    def own(self, index: np.ndarray) -> np.ndarray:
        """Return the positions in this block of those rows of the sorted global `index` it has."""
        first, last = np.searchsorted(index, [self.start, self.start + len(self)])
        return index[first:last] - self.start

    def cached(self, column: "Column") -> Array:
        """Return the dense ``column(self)``, kept while `column` lives if the budget allows.

        On a cluster, only a `Cached` column lives longer than one pass.
        """
        key = column.key if isinstance(column, Cached) else column
        values = self.cache.get(key)
        if values is None:
            values = column(self)
            allowed = self.budget.takes_copies or values.shape[1:] != self.stored.shape[1:]
            if allowed and self.budget.admits(values):
                self.cache[key] = values
        return values


def _seen(values: Array, views: tuple[View, ...]) -> Array:
    for view in views:
        values = view(values)
    return values


# A function that gives one row of values for each row of a block.
Column: TypeAlias = Callable[[Block], Array]


def features_of(block: Block) -> Array:
    return block.X


def targets_of(block: Block) -> Array:
    return block.y
