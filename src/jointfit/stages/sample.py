"""A sample of a stage's inputs and surrogate, from which it settles its start and its noise."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics import euclidean_distances

from jointfit.rows import Array, Column, Rows, namespace

SAMPLE_ROWS, LEAST_SAMPLE_ROWS, MOST_SAMPLE_VALUES = 5000, 500, 10_000_000
# The sample has this many rows of each class, if there are as many.
LEAST_CLASS_ROWS = 16
PROBES = 300
# The least noise, over the distance to the nearest row of another class, or to the nearest row.
CLASS_NOISE, NUMBER_NOISE = 0.07, 0.02


class Neighbours(NamedTuple):
    """What the rows that are nearest to each other tell."""

    gap: float
    """The median distance to the nearest row, which for classes must be of another."""
    disagreement: float
    """The surrogate's squared difference between nearest rows, over that between any two."""
    noise: float
    """The standard deviation of noise on each input that seldom carries a row across the gap."""


class RowSample(NamedTuple):
    """Rows on the host, with their shares of the weight."""

    X: Array
    surrogate: np.ndarray
    share: np.ndarray
    is_one_hot: bool = False

    @classmethod
    def of(
        cls, rows: Rows, inputs: Column, surrogate: Column, classes: bool, seed: int
    ) -> "RowSample":
        """Draw the rows. If the surrogate marks `classes`, none of those is lost."""
        size = max(rows.collect(column, np.arange(1)).size for column in (inputs, surrogate))
        most = np.clip(MOST_SAMPLE_VALUES // size, LEAST_SAMPLE_ROWS, None)
        index = rows.sample(min(SAMPLE_ROWS, most), seed)
        if classes and len(index) < rows.n_rows:
            codes = rows.collect(
                lambda block: namespace(block.weight).argmax(surrogate(block), axis=1)
            )
            drawn = np.bincount(codes[index], minlength=codes.max() + 1)
            for code in np.flatnonzero(drawn < LEAST_CLASS_ROWS):
                index = np.union1d(index, np.flatnonzero(codes == code)[:LEAST_CLASS_ROWS])
        T, weight = rows.collect(surrogate, index).astype(float), rows.weights(index)
        is_one_hot = classes and bool(np.all(T.sum(axis=1) == 1))
        return cls(rows.collect(inputs, index), T, weight / weight.sum(), is_one_hot)

    @property
    def groups(self) -> np.ndarray:
        """Each row's class, or zero."""
        return self.surrogate.argmax(axis=1) * self.is_one_hot

    def take(self, chosen: np.ndarray) -> "RowSample":
        share = self.share[chosen] / self.share[chosen].sum()
        return RowSample(self.X[chosen], self.surrogate[chosen], share, self.is_one_hot)

    def neighbours(self) -> Neighbours:
        surrogate, groups = self.surrogate, self.groups
        probes = np.arange(0, len(surrogate), -(-len(surrogate) // PROBES))
        X = self.X if sparse.issparse(self.X) else self.X - self.X[0]
        distances = euclidean_distances(X[probes], X)
        distances[np.arange(len(probes)), probes] = np.inf
        misses = np.mean((surrogate[probes] - surrogate[distances.argmin(axis=1)]) ** 2)
        if self.is_one_hot:
            distances[groups[probes, None] == groups] = np.inf
        # Rows that are repeated say nothing of the distances between the others.
        gaps = distances.min(axis=1, where=distances > 0, initial=np.inf)
        gap = float(np.median(gaps[np.isfinite(gaps)])) if np.isfinite(gaps).any() else 0.0
        noise = gap * (CLASS_NOISE if self.is_one_hot else NUMBER_NOISE)
        return Neighbours(gap, misses / (2 * surrogate.var(axis=0).mean() or 1.0), noise)
