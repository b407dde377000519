"""Rows held in this process's memory."""

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse

from jointfit.rows.block import Array, Block, Budget, Column
from jointfit.rows.threads import Threads

BLOCK_ROWS = 2048
CACHE_BYTES = 2**31


class Rows:
    """A data set cut into blocks, and the only way in which solvers reach it.

    The cuts depend on the data's shape alone and sums are added in block order, so results
    do not depend on `n_jobs`.

    Parameters
    ----------
    X : array or sparse matrix of shape (rows, features)
        float32 stays float32; any other dtype is read as float64, block by block.
    y : array of shape (rows, ...), optional
    weight : array of shape (rows,), optional
    n_jobs : int, optional
        Threads, counted as in scikit-learn.
    state_dtype : dtype, optional
        The dtype of the weights and the per-row state, if not that of the features.
    block_rows : int
        The most rows in a block.
    cache_bytes : int
        The memory that `Block.cached` may hold over all blocks.
    """

    def __init__(
        self,
        X: Array,
        y: Array = None,
        weight: Array = None,
        *,
        n_jobs: int | None = None,
        state_dtype: Any = None,
        block_rows: int = BLOCK_ROWS,
        cache_bytes: int = CACHE_BYTES,
    ) -> None:
        self.n_rows: int = X.shape[0]
        self.n_features: int = X.shape[1]
        self.dtype = np.dtype(np.float32 if X.dtype == np.float32 else np.float64)
        self.is_sparse: bool = sparse.issparse(X)
        if self.is_sparse:
            X = sparse.csr_array(X)
        if weight is None:
            weight = np.ones(self.n_rows)
        self.total_weight = float(weight.sum())
        self._share = weight / self.total_weight
        self.state_dtype = np.dtype(self.dtype if state_dtype is None else state_dtype)
        share = self._share.astype(self.state_dtype)
        n_blocks = -(-self.n_rows // block_rows)
        cuts = [self.n_rows * index // n_blocks for index in range(n_blocks + 1)]
        budget = Budget(cache_bytes)
        self._blocks = [
            Block(
                start,
                X[start:stop],
                self.dtype,
                None if y is None else y[start:stop],
                share[start:stop],
                budget,
            )
            for start, stop in pairwise(cuts)
        ]
        self._threads = Threads(effective_n_jobs(n_jobs))

    def map_sum(self, function: Callable[..., Any], *parameters: Any) -> Any:
        """Add up ``function(block, *parameters)`` over the blocks, in float64.

        The function returns a number, a dense array, or a tuple of them. It may set entries
        of ``block.state``.
        """
        totals: list[np.ndarray] = []
        for result in self._threads.map(lambda block: function(block, *parameters), self._blocks):
            parts = result if isinstance(result, tuple) else (result,)
            if not totals:
                totals = [np.array(part, dtype=np.float64) for part in parts]
                continue
            for total, part in zip(totals, parts, strict=True):
                total += part
        sums = tuple(total[()] for total in totals)
        return sums if isinstance(result, tuple) else sums[0]

    def store(self, key: Hashable, column: Column) -> None:
        """Set ``block.state[key] = column(block)`` in every block."""
        values = list(self._threads.map(column, self._blocks))
        for block, value in zip(self._blocks, values, strict=True):
            block.state[key] = value

    def assign(self, key: Hashable, values: np.ndarray) -> None:
        """Hand each block its rows of `values`, as ``block.state[key]``."""
        values = values.astype(self.state_dtype, copy=False)
        self.store(key, lambda block: values[block.start : block.start + len(block)])

    def collect(self, column: Column, index: np.ndarray | None = None) -> Array:
        """Return a column's values for all rows, or for the sorted global `index`."""

        def chosen(block: Block) -> Array:
            if index is None:
                return column(block)
            first, last = np.searchsorted(index, [block.start, block.start + len(block)])
            return column(block)[index[first:last] - block.start] if first < last else None

        parts = [part for part in self._threads.map(chosen, self._blocks) if part is not None]
        if sparse.issparse(parts[0]):
            return sparse.vstack(parts, format="csr")
        return np.concatenate(parts)

    def weights(self, index: np.ndarray | None = None) -> np.ndarray:
        """Return the weights as they were given, for all rows or for the global `index`."""
        return self.total_weight * (self._share if index is None else self._share[index])

    def sample(self, size: int, seed: int) -> np.ndarray:
        """Return the sorted global indices of at most `size` random rows."""
        if size >= self.n_rows:
            return np.arange(self.n_rows)
        return np.sort(np.random.default_rng(seed).choice(self.n_rows, size, replace=False))

    def fork(self) -> Self:
        """Return the same rows, cache and threads with their own copy of the per-row state."""
        twin = copy(self)
        twin._blocks = [replace(block, state=dict(block.state)) for block in self._blocks]
        return twin

    def widened(self) -> Self:
        """Return a fork that reads the same rows as float64, with an empty cache."""
        return self._with_shares(self._share, np.float64, np.float64)

    def subset(self, chosen: np.ndarray) -> Self:
        """Return a fork in which only the rows of the mask `chosen` have weight. X is shared."""
        share = self._share * chosen
        twin = self._with_shares(share / share.sum(), self.dtype, self.state_dtype)
        twin.total_weight *= float(share.sum())
        return twin

    def mapped(self, column: Column) -> Self:
        """Return a fork whose features are the dense values of `column`."""
        twin = self._with_shares(self._share, self.dtype, self.state_dtype)
        values = list(self._threads.map(column, self._blocks))
        for block, value in zip(twin._blocks, values, strict=True):
            block.stored = value
        twin.n_features, twin.is_sparse = values[0].shape[1], False
        return twin

    def _with_shares(self, share: np.ndarray, dtype: Any, state_dtype: Any) -> Self:
        twin = self.fork()
        twin.dtype, twin.state_dtype, twin._share = np.dtype(dtype), np.dtype(state_dtype), share
        for block in twin._blocks:
            block.dtype = twin.dtype
            block.weight = share[block.start : block.start + len(block)].astype(state_dtype)
            block.cache = WeakKeyDictionary()
        return twin
