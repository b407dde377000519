"""One block of rows, as a solver's block function sees it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

# A dense array of the block's namespace or, for features, a SciPy CSR array.
Array: TypeAlias = Any


@dataclass
class Block:
    """Consecutive rows with their targets, weights and per-row state.

    Attributes
    ----------
    start : int
        Global index of the first row.
    stored : array of shape (rows, features)
        The features as the user holds them. Solvers read `X`.
    y : array of shape (rows, ...) or None
    weight : array of shape (rows,)
        Sums to one over all blocks, so that weighted sums are means.
    cache_bytes : int
        This block's share of the cache budget.
    state : dict
        Per-row arrays that a solver keeps between passes. Entries are replaced, never
        written into, so a shallow copy of the dict is a snapshot.
    """

    start: int
    stored: Array
    y: Array
    weight: Array
    cache_bytes: int
    state: dict[Hashable, Array] = field(default_factory=dict)
    cache: WeakKeyDictionary[Any, Array] = field(default_factory=WeakKeyDictionary)

    def __len__(self) -> int:
        return int(self.weight.shape[0])

    @property
    def X(self) -> Array:
        """The features in the working dtype, converted on each read. Never write into them."""
        if sparse.issparse(self.stored):
            return self.stored.astype(self.weight.dtype, copy=False)
        return np.asarray(self.stored, dtype=self.weight.dtype)

    def cached(self, column: "Column") -> Array:
        """Return the dense ``column(self)``, kept while `column` lives if the budget allows."""
        values = self.cache.get(column)
        if values is None:
            values = column(self)
            if values.nbytes + sum(kept.nbytes for kept in self.cache.values()) <= self.cache_bytes:
                self.cache[column] = values
        return values


# A function that gives one row of values for each row of a block.
Column: TypeAlias = Callable[[Block], Array]
