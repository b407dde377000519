"""A data set cut into blocks, wherever it lives."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse

from jointfit.rows.apply import check_finite, is_finite
from jointfit.rows.arrays import (
    Array,
    as_float,
    beside,
    cast,
    is_on_device,
    namespace,
    stack_rows,
    take_rows,
    to_host,
    working_dtype,
)
from jointfit.rows.block import Block, Column
from jointfit.rows.local import Blocks, block_cuts
from jointfit.rows.places import (
    BLOCK_ROWS,
    CACHE_BYTES,
    Place,
    cut,
    cuts_for,
    holds_sparse,
    place_of,
)
from jointfit.rows.scratch import scratch_array
from jointfit.rows.threads import Threads, serial_blas

Item = TypeVar("Item")
Result = TypeVar("Result")

# The sample that a step with no sums is fitted to, unless the rows are in memory.
MOST_SAMPLE_ENTRIES = 2**24
MOST_CLUSTER_SAMPLE_ROWS = 100_000


class Rows:
    """A data set cut into blocks, and the only way in which solvers reach it.

    Block functions must be pure, and written in the array API. On a cluster they are pickled at
    the call. The cuts depend on the data's shape and place alone and sums are added in block
    order, so results do not depend on `n_jobs`.

    Parameters
    ----------
    X : array, sparse matrix, memory map, Dask array or device array of shape (rows, features)
        float32 stays float32; any other dtype is read as float64, block by block.
    y : ndarray or sparse matrix of shape (rows, ...), optional
    weight : ndarray of shape (rows,), optional
    n_jobs : int, optional
        Threads, counted as in scikit-learn. A Dask worker uses its own.
    state_dtype : dtype, optional
        The dtype of the weights and the per-row state, if not that of the features.
    block_rows : int, optional
        The most rows in a block.
    cuts : list of int, optional
        The bounds of the blocks, from 0 to the number of rows, in place of `block_rows`.
    cache_bytes : int
        The memory that `Block.cached` may hold in a process.
    """

    def __init__(
        self,
        X: Array,
        y: Array = None,
        weight: Array = None,
        *,
        n_jobs: int | None = None,
        state_dtype: Any = None,
        block_rows: int | None = None,
        cuts: list[int] | None = None,
        cache_bytes: int = CACHE_BYTES,
    ) -> None:
        self.place, self.is_sparse, self.dtype = place_of(X), holds_sparse(X), working_dtype(X)
        self.n_rows: int = X.shape[0]
        self.n_features: int = X.shape[1]
        self.state_dtype = np.dtype(self.dtype if state_dtype is None else state_dtype)
        name = X.filename if self.place is Place.DISK else None
        self._file = None if name is None else Path(name)
        # Two threads must not work on one device's or one cluster's blocks at a time.
        is_local = self.place in (Place.MEMORY, Place.DISK)
        self._tasks = Threads(effective_n_jobs(n_jobs) if is_local else 1)
        if cuts is None:
            cuts = block_cuts(self.n_rows, block_rows) if block_rows else cuts_for(X)
        self._blocks: Blocks = cut(X, cuts, n_jobs, cache_bytes)
        self._label(y, weight)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # A block function may close over a solver's state, but the rows in it never travel.
        return type(None), ()

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_features

    @property
    def n_threads(self) -> int:
        """The threads that this process may use for work of its own."""
        return self._tasks.count

    @property
    def n_workers(self) -> int:
        """The processes that share a pass."""
        return self._blocks.n_workers

    @property
    def capacity(self) -> float | None:
        """The bytes that can be held where the rows are, or None if in this machine's memory."""
        return self._blocks.capacity

    def __len__(self) -> int:
        return self.n_rows

    def map_sum(self, function: Callable[..., Any], *parameters: Any) -> Any:
        """Add up ``function(block, *parameters)`` over the blocks, in float64 on the host.

        The function returns a number, a dense array, or a tuple of them.
        """
        return self._blocks.reduce(lambda block: function(block, *parameters), _add_up)

    def map_list(self, function: Callable[[Block], Any]) -> list[Any]:
        """Return the blocks' results that are not None, in order."""

        def listed(block: Block) -> list[Any]:
            return [] if (result := function(block)) is None else [result]

        return self._blocks.reduce(listed, _join)

    def check_finite(self) -> None:
        """Raise scikit-learn's error if the features hold NaN or infinity."""
        self.map_list(lambda block: check_finite(block.raw))

    def is_finite(self, *, allow_nan: bool = False) -> bool:
        return all(self.map_list(lambda block: is_finite(block.raw, allow_nan=allow_nan)))

    def store(self, key: Hashable, column: Column) -> None:
        """Set ``block.state[key] = column(block)`` in every block."""
        self._blocks.store(key, column)

    def assign(self, key: Hashable, values: "np.ndarray | Rows") -> None:
        """Hand each block its rows of `values`, as ``block.state[key]``.

        `values` may be the features of rows that came from the same X by the same `take`.
        """

        def assigned(block: Block, part: Any) -> Block:
            part = part.X if isinstance(part, Block) else part
            part = part.toarray() if sparse.issparse(part) else part
            block.state[key] = cast(part, block.weight)
            return block

        self._blocks = self._blocks.changed(assigned, _unwrapped(values))

    def collect(self, column: Column, index: np.ndarray | None = None) -> Array:
        """Return a column's values on the host, for all rows or for the sorted global `index`."""
        return to_host(self.gather(column, index))

    def gather(self, column: Column, index: np.ndarray | None = None) -> Array:
        """The same, but leave the values on the device if they are on one."""
        if index is None or len(index) == self.n_rows:
            return stack_rows(self.map_list(column))

        def chosen(block: Block) -> Array:
            own = block.own(index)
            return take_rows(column(block), own) if len(own) else None

        return stack_rows(self.map_list(chosen))

    def weights(self, index: np.ndarray | None = None) -> np.ndarray:
        """Return the weights as they were given, for all rows or for the sorted global `index`."""
        return self.collect(lambda block: block.given_weight, index)

    def sample(self, size: int, seed: int) -> np.ndarray:
        """Return the sorted global indices of at most `size` random rows."""
        return sample_rows(self.n_rows, size, seed)

    def most_sampled(self, column: Column) -> int:
        """Return how many rows of a column may be brought into memory."""
        if self.place is Place.MEMORY:
            return self.n_rows
        index = np.arange(min(self.n_rows, 16))
        # The size of a sparse matrix is its number of stored entries.
        size = MOST_SAMPLE_ENTRIES * len(index) // max(self.collect(column, index).size, 1)
        return min(size, MOST_CLUSTER_SAMPLE_ROWS) if self.place is Place.CLUSTER else size

    def bounded(self, column: Column, seed: int) -> np.ndarray:
        """Return the rows of `column` that a step with no sums is fitted to: all, if in memory."""
        return self.sample(self.most_sampled(column), seed)

    def concurrently(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return ``function(item)`` for independent items, each of which may pass over the rows."""
        if self.n_threads == 1:
            return [function(item) for item in items]
        # Warning filters are global, and threads may restore each other's.
        with warnings.catch_warnings():
            return self.on_threads(function, items)

    def on_threads(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The same, for a function that leaves the warning filters alone."""
        return list(self._tasks.map(function, items))

    def passing(self) -> AbstractContextManager[object]:
        """Return the context for a run of passes with little work between them.

        After each product, idle BLAS threads spin on the cores that the next pass needs.
        """
        is_shared = self.n_threads > 1 or self.place is Place.CLUSTER
        is_tall = self.n_rows > max(BLOCK_ROWS, self.n_features)
        return serial_blas() if is_shared and is_tall else nullcontext()

    def fork(self) -> Self:
        """Return the same rows, cache and threads with their own copy of the per-row state."""
        return self._with(self._blocks.fork())

    def labelled(self, y: Array, weight: np.ndarray | None) -> Self:
        """Return a fork with these weights, and with these targets unless they are None.

        Targets that are `transformed` rows, cut like these, are read from them when needed.
        """
        twin = copy(self)
        twin._label(y, weight)
        return twin

    def targeted(self, column: Column) -> Self:
        """Return a fork whose targets are the values of `column`."""
        return self._changed(lambda block: replace(block, targets=column(block), target_views=()))

    def retyped(self, dtype: Any, state_dtype: Any) -> Self:
        """Return a fork that reads the features and holds state in these dtypes."""
        twin = copy(self)
        twin.dtype, twin.state_dtype = np.dtype(dtype), np.dtype(state_dtype)
        return twin._changed(lambda block: block)

    def widened(self) -> Self:
        """Return a fork that reads the same rows as float64."""
        return self.retyped(np.float64, np.float64)

    def subset(self, chosen: np.ndarray) -> Self:
        """Return a fork in which only the rows of the mask `chosen` have weight. X is shared."""

        def masked(block: Block, mask: np.ndarray) -> Block:
            return replace(block, given_weight=block.given_weight * mask)

        return self._with(self._blocks.changed(masked, chosen))._reweighed()

    def take(self, index: np.ndarray) -> Self:
        """Return the rows of the sorted `index`, without their state. X is shared."""
        if len(index) == self.n_rows:
            return self.fork()
        chosen = np.zeros(self.n_rows, bool)
        chosen[index] = True
        twin = self._with(self._blocks.take(chosen))
        twin.n_rows = len(index)
        return twin._reweighed()

    def copied(self) -> Self:
        """Return a fork that holds its features, where these pick or convert them on each read."""
        return self._changed(lambda block: replace(block, stored=block.X, views=()))

    def mapped(self, column: Column, width: int | None = None) -> Self:
        """Return a fork whose features are the dense values of `column`, without the state.

        They lie where the rows do. For rows on disk that is memory, unless it is too small for
        values of the given `width`.
        """
        scratch = None
        if width and self.place is Place.DISK:
            scratch = scratch_array((self.n_rows, width), self.dtype, self._file)

        def mapped(block: Block) -> Block:
            values = as_float(column(block), block.dtype)
            if scratch is not None:
                scratch[block.start : block.start + len(block)] = values
                values = scratch[block.start : block.start + len(block)]
            return replace(block, stored=values, views=(), state={})

        twin = self._changed(mapped)
        twin.n_features, twin.is_sparse = twin._first_row().shape[1], False
        return twin

    def transformed(self, function: Callable[[Array], Array]) -> Self:
        """Return a fork whose features are ``function(raw features)``, computed on each read."""
        twin = self._changed(lambda block: replace(block, views=(*block.views, function)))
        first = twin._first_row()
        twin.n_features, twin.is_sparse = first.shape[1], sparse.issparse(first)
        if working_dtype(first) == self.dtype:
            return twin
        return twin.retyped(working_dtype(first), self.state_dtype)

    def _first_row(self) -> Array:
        return self.collect(lambda block: block.raw, np.arange(1))

    def _with(self, blocks: Blocks) -> Self:
        twin = copy(self)
        twin._blocks = blocks
        return twin

    def _label(self, y: Array, weight: np.ndarray | None) -> None:
        def labelled(block: Block, y: Array, weight: np.ndarray | None) -> Block:
            if isinstance(y, Block):
                block.targets, block.target_views = y.stored, y.views
            elif y is not None:
                block.targets, block.target_views = beside(y, block.stored), ()
            block.given_weight = np.ones(len(block)) if weight is None else weight
            return block

        self.total_weight = float(self.n_rows if weight is None else weight.sum())
        self._blocks = self._changed(labelled, _unwrapped(y), weight)._blocks

    def _reweighed(self) -> Self:
        self.total_weight = float(self.map_sum(lambda block: block.given_weight.sum()))
        return self._changed(lambda block: block)

    def _changed(self, function: Callable[..., Block], *per_row: Any) -> Self:
        """Return a fork of changed blocks, with this one's dtypes and total and an empty cache."""
        dtype, state_dtype, total = self.dtype, self.state_dtype, self.total_weight

        def changed(block: Block, *parts: Any) -> Block:
            block = function(block, *parts)
            block.weight = beside((block.given_weight / total).astype(state_dtype), block.stored)
            block.dtype, block.cache = dtype, WeakKeyDictionary()
            return block

        return self._with(self._blocks.changed(changed, *per_row))


def sample_rows(n_rows: int, size: int, seed: int) -> np.ndarray:
    """Return the sorted positions of at most `size` random rows among `n_rows`."""
    if size >= n_rows:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))


def _unwrapped(per_row: Any) -> Any:
    return per_row._blocks if isinstance(per_row, Rows) else per_row


def _add_up(results: Iterable[Any]) -> Any:
    """Add numbers, arrays or tuples of them where they are, and bring the totals to the host."""
    totals: list[Array] = []
    for result in results:
        parts = result if isinstance(result, tuple) else (result,)
        if not totals:
            totals = [_double_copy(part) for part in parts]
            continue
        for total, part in zip(totals, parts, strict=True):
            total += part
    sums = tuple(_writable(to_host(total))[()] for total in totals)
    return sums if isinstance(result, tuple) else sums[0]


def _writable(array: np.ndarray) -> np.ndarray:
    return array if array.flags.writeable else array.copy("A")


def _double_copy(part: Any) -> Array:
    if not is_on_device(part):
        return np.array(part, dtype=np.float64)
    xp = namespace(part)
    return xp.astype(part, xp.float64, copy=True)


def _join(lists: Iterable[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(lists))
