"""Linear models, as block functions see them.

Each gives the scores ``(X - center) @ W + intercept`` in tiles of rows, so that no matrix of all
rows by all outputs is ever held. X is centred implicitly, and stays sparse if it is.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from jointfit.lifted.entries import Entries
from jointfit.lifted.products import select, times
from jointfit.losses import DualLoss
from jointfit.rows import Array, Block, Cached, beside, namespace, slice_rows
from jointfit.rows.local import block_cuts

# A tile fits in a processor's cache, or is large enough to keep a device busy.
TILE_ENTRIES, DEVICE_TILE_ENTRIES = 2**19, 2**25
LEAST_TILE_ROWS = 256


class Projection(Cached):
    """The column ``[(X - center) @ left, 1]``; its ones carry the intercept."""

    def __init__(self, left: np.ndarray, center: np.ndarray) -> None:
        super().__init__()
        self.width = left.shape[1]
        self.left = np.zeros((len(center), self.width + 1), center.dtype)
        self.left[:, :-1] = left
        self.offset = -(center @ self.left)
        self.offset[-1] = 1

    def __call__(self, block: Block) -> Array:
        if self.width == 0:
            return namespace(block.weight).ones_like(block.weight)[:, None]
        projected = self._product(block)
        projected += beside(self.offset, block.weight)
        return projected

    def _product(self, block: Block) -> Array:
        return times(block.X, beside(self.left, block.weight))


class FactoredScores:
    """The model ``W = left @ right.T``, plus any `entries`.

    Models that share a projection share its cache.
    """

    def __init__(
        self,
        projection: Projection,
        right: np.ndarray,
        intercept: np.ndarray,
        entries: Entries | None = None,
    ) -> None:
        self.projection, self.entries = projection, entries
        self.right = np.column_stack([right, intercept]).astype(projection.left.dtype)
        self.outputs = len(intercept)

    @property
    def weights(self) -> np.ndarray:
        weights = self.projection.left[:, :-1] @ self.right[:, :-1].T
        return weights if self.entries is None else weights + self.entries.matrix

    def tiles(self, block: Block) -> Iterator[tuple[slice, Array]]:
        projected = block.cached(self.projection)
        right = beside(self.right, projected).T
        add = None if self.entries is None else self.entries.adder(block.X)
        for tile in _tiles(block, self.outputs):
            # A product over one index is slow in BLAS.
            part = projected[tile, :]
            scores = part @ right if self.projection.width else part * right
            yield tile, scores if add is None else add(tile, scores)


class DenseScores:
    """The model whose rows `columns` of W hold `weights`, and whose other rows are zero."""

    def __init__(
        self,
        weights: np.ndarray,
        intercept: np.ndarray,
        center: np.ndarray,
        columns: np.ndarray | None = None,
    ) -> None:
        self.weights = weights.astype(center.dtype, copy=False)
        self.columns = columns
        self.offset = (intercept - select(center, columns) @ weights).astype(center.dtype)
        self.outputs = len(intercept)

    def tiles(self, block: Block) -> Iterator[tuple[slice, Array]]:
        X = select(block.X, self.columns)
        weights, offset = beside(self.weights, X), beside(self.offset, X)
        for tile in _tiles(block, self.outputs):
            scores = slice_rows(X, tile) @ weights
            scores += offset
            yield tile, scores


Scores: TypeAlias = FactoredScores | DenseScores


class Tile(NamedTuple):
    """Some of a block's rows, with their weighted loss and their weighted residuals.

    The loss may have overwritten `scores`.
    """

    rows: slice
    y: Array
    weight: Array
    loss: float
    residual: Array
    scores: Array = None


def residual_tiles(block: Block, loss: DualLoss, model: Scores) -> Iterator[Tile]:
    for rows, scores in model.tiles(block):
        y, weight = slice_rows(block.y, rows), block.weight[rows]
        y = y.toarray() if sparse.issparse(y) else y
        yield Tile(rows, y, weight, *loss.residuals(scores, y, weight), scores)


def _tiles(block: Block, outputs: int) -> Iterator[slice]:
    entries = TILE_ENTRIES if isinstance(block.weight, np.ndarray) else DEVICE_TILE_ENTRIES
    cuts = block_cuts(len(block), max(entries // outputs, LEAST_TILE_ROWS))
    return (slice(*span) for span in pairwise(cuts))
