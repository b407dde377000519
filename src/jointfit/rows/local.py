"""Blocks in this process: in memory, on a memory map or on a device."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Protocol, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from jointfit.rows.arrays import (
    Array,
    is_on_device,
    slice_rows,
    take_rows,
    unmasked,
    uploading_once,
    working_dtype,
)
from jointfit.rows.block import Block, Column
from jointfit.rows.cache import Budget
from jointfit.rows.threads import Threads


class Blocks(Protocol):
    """All that `Rows` asks of the place where its blocks live."""

    @property
    def n_workers(self) -> int:
        """The processes that hold the blocks."""

    @property
    def capacity(self) -> float | None:
        """The bytes that can be held there, or None if that is this machine's memory."""

    def reduce(self, function: Callable[[Block], Any], combine: Callable[[Iterable], Any]) -> Any:
        """Combine the blocks' results in order. `combine` must take its own results too."""

    def store(self, key: Hashable, column: Column) -> None:
        """Set ``block.state[key] = column(block)`` in every block."""

    def fork(self) -> Self:
        """Return the same blocks and caches with their own copy of the state."""

    def changed(self, function: Callable[..., Block], *per_row: Any) -> Self:
        """Return the blocks ``function(block, *parts)``.

        Each of `per_row` is None, an array with an entry for every row, or blocks that are cut
        like these. Its part is None, the block's entries, or the matching block.
        """

    def take(self, chosen: np.ndarray) -> Self:
        """Return the rows of the mask `chosen`, numbered anew and without state."""


def block_cuts(n_rows: int, block_rows: int) -> list[int]:
    """Return the bounds of the fewest equal blocks that have at most `block_rows` rows."""
    count = -(-n_rows // block_rows)
    return [n_rows * index // count for index in range(count + 1)]


@dataclass
class LocalBlocks:
    """Consecutive blocks, and the threads that work on them."""

    blocks: list[Block]
    threads: Threads
    n_workers = 1

    @classmethod
    def cut(cls, X: Array, cuts: Sequence[int], budget: Budget, threads: int) -> Self:
        """Cut X, whose first row has the global index ``cuts[0]``."""
        X, first = sparse.csr_array(X) if sparse.issparse(X) else unmasked(X), cuts[0]
        dtype = working_dtype(X)
        blocks = [
            Block(a, slice_rows(X, slice(a - first, b - first)), dtype, np.ones(b - a), budget)
            for a, b in pairwise(cuts)
        ]
        return cls(blocks, Threads(threads))

    @property
    def capacity(self) -> float | None:
        # The array API cannot ask a device for its memory.
        return np.inf if is_on_device(self.blocks[0].stored) else None

    def reduce(self, function: Callable[[Block], Any], combine: Callable[[Iterable], Any]) -> Any:
        with uploading_once():
            return combine(self.threads.map(function, self.blocks))

    def store(self, key: Hashable, column: Column) -> None:
        with uploading_once():
            values = list(self.threads.map(column, self.blocks))
        for block, value in zip(self.blocks, values, strict=True):
            block.state[key] = value

    def fork(self) -> Self:
        return replace(self, blocks=[replace(b, state=dict(b.state)) for b in self.blocks])

    def changed(self, function: Callable[..., Block], *per_row: Any) -> Self:
        calls = list(zip(self.fork().blocks, *map(self._parts, per_row), strict=True))
        return replace(self, blocks=list(self.threads.map(lambda call: function(*call), calls)))

    def take(self, chosen: np.ndarray, start: int = 0) -> Self:
        blocks = []
        for block, mask in zip(self.blocks, self._parts(chosen), strict=True):
            if len(index := np.flatnonzero(mask)):
                blocks.append(_taken(block, index, start))
                start += len(index)
        return replace(self, blocks=blocks)

    def _parts(self, values: Any) -> list[Any]:
        if values is None:
            return [None] * len(self.blocks)
        if isinstance(values, LocalBlocks):
            return values.blocks
        first = self.blocks[0].start
        return [values[b.start - first : b.start - first + len(b)] for b in self.blocks]


def _taken(block: Block, index: np.ndarray, start: int) -> Block:
    pick = partial(take_rows, index=index)
    if block.target_views:
        block = replace(block, target_views=(*block.target_views, pick))
    elif block.targets is not None:
        block = replace(block, targets=pick(block.targets))
    return replace(
        block,
        start=start,
        given_weight=block.given_weight[index],
        views=block.views if len(index) == len(block) else (*block.views, pick),
        weight=pick(block.weight),
        state={},
        cache=WeakKeyDictionary(),
    )
