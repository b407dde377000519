"""One block of rows, as a solver's block function sees it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import RLock
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary, finalize

import numpy as np
from scipy import sparse

# A dense array of the block's namespace or, for features, a SciPy CSR array.
Array: TypeAlias = Any


class Budget:
    """Bytes that cached arrays may hold. An array's bytes come back when it is collected."""

    def __init__(self, limit: int) -> None:
        self._free = limit
        self._lock = RLock()

    def admits(self, values: Array) -> bool:
        with self._lock:
            if values.nbytes > self._free:
                return False
            self._free -= values.nbytes
        finalize(values, self._release, values.nbytes)
        return True

    def _release(self, size: int) -> None:
        with self._lock:
            self._free += size


@dataclass
class Block:
    """Consecutive rows with their targets, weights and per-row state.

    Attributes
    ----------
    start : int
        Global index of the first row.
    stored : array of shape (rows, features)
        The features as the user holds them. Solvers read `X`.
    dtype : dtype
        The dtype in which solvers read the features.
    y : array of shape (rows, ...) or None
    weight : array of shape (rows,)
        Sums to one over all blocks, so that weighted sums are means. Per-row state has its dtype.
    budget : Budget
        The memory for cached columns, shared by all blocks.
    state : dict
        Per-row arrays that a solver keeps between passes. Entries are replaced, never
        written into, so a shallow copy of the dict is a snapshot.
    """

    start: int
    stored: Array
    dtype: np.dtype
    y: Array
    weight: Array
    budget: Budget
    state: dict[Hashable, Array] = field(default_factory=dict)
    cache: WeakKeyDictionary[Any, Array] = field(default_factory=WeakKeyDictionary)

    def __len__(self) -> int:
        return int(self.weight.shape[0])

    @property
    def X(self) -> Array:
        """The features in the working dtype, converted on each read. Never write into them."""
        if sparse.issparse(self.stored):
            return self.stored.astype(self.dtype, copy=False)
        return np.asarray(self.stored, dtype=self.dtype)

    def cached(self, column: "Column") -> Array:
        """Return the dense ``column(self)``, kept while `column` lives if the budget allows."""
        values = self.cache.get(column)
        if values is None:
            values = column(self)
            if self.budget.admits(values):
                self.cache[column] = values
        return values


# A function that gives one row of values for each row of a block.
Column: TypeAlias = Callable[[Block], Array]
