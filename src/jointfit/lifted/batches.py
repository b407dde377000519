"""Random batches of rows, which are the same wherever the rows live."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jointfit.rows import Array, Block, Rows, stack_rows, take_rows

# A pass has about this many batches, within the bounds on their size.
BATCHES_A_PASS, LEAST_BATCH, MOST_BATCH = 128, 64, 2048
# The most values of X and y that are in this process at a time.
SAMPLE_ENTRIES = 2**23


class Sample(NamedTuple):
    """Some rows, in memory. X is centred if it is dense."""

    X: Array
    y: np.ndarray
    weight: np.ndarray


class Batches:
    """The rows of positive weight, in a new random order on each pass.

    A batch must mix all blocks, since data is often sorted by class. So a pass fetches random
    samples of bounded size in turn, and deals each one out.

    Attributes
    ----------
    counts : array of shape (features,)
        Each column's number of stored entries.
    """

    def __init__(self, rows: Rows, center: np.ndarray, outputs: int) -> None:
        self.rows, self.center = rows, center
        self.index = np.flatnonzero(rows.weights())
        n_rows = len(self.index)
        self.counts = rows.map_sum(_counts) if rows.is_sparse else np.full(len(center), n_rows)
        self.size = int(np.clip(n_rows // BATCHES_A_PASS, LEAST_BATCH, MOST_BATCH))
        first = rows.collect(lambda block: block.y, np.arange(1))
        entries = self.counts.sum() + n_rows * (outputs if first.ndim == 2 else 1)
        self.n_samples = int(min(-(-entries // SAMPLE_ENTRIES), -(-n_rows // self.size)))

    def __len__(self) -> int:
        """Return about how many batches a pass has."""
        return max(len(self.index) // self.size, 1)

    def shuffled(self, random: np.random.Generator) -> Iterator[tuple[Sample, np.ndarray]]:
        """Yield, without end, a sample and the rows of it that are a batch."""
        while True:
            for sample in self._samples(random):
                order = random.permutation(len(sample.weight))
                for batch in np.array_split(order, max(len(order) // self.size, 1)):
                    yield sample, batch

    def _samples(self, random: np.random.Generator) -> Iterator[Sample]:
        if self.n_samples == 1:
            yield self._whole
            return
        for index in np.array_split(random.permutation(self.index), self.n_samples):
            yield self._fetch(np.sort(index))

    @cached_property
    def _whole(self) -> Sample:
        return self._fetch(self.index)

    def _fetch(self, index: np.ndarray) -> Sample:
        def chosen(block: Block) -> tuple[Array, ...]:
            own = block.own(index)
            return tuple(take_rows(part, own) for part in (block.raw, block.y, block.weight))

        X, y, weight = (
            stack_rows([*parts]) for parts in zip(*self.rows.map_list(chosen), strict=True)
        )
        X = X.astype(self.rows.dtype, copy=False)
        if not sparse.issparse(X):
            X -= self.center
        return Sample(X, y.toarray() if sparse.issparse(y) else y, weight)


def _counts(block: Block) -> np.ndarray:
    X = block.raw
    has_weight = np.repeat(block.given_weight > 0, np.diff(X.indptr))
    return np.bincount(X.indices[has_weight], minlength=X.shape[1])
