"""Linear models, as block functions see them.

Each gives the scores ``(X - center) @ W + intercept`` in tiles of rows, so that no matrix of all
rows by all outputs is ever held. X is centred implicitly, and stays sparse if it is.
"""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from array_api_compat import array_namespace
from scipy import sparse

from jointfit.losses import DualLoss
from jointfit.rows import Array, Block

TILE_ENTRIES = 2**19
LEAST_TILE_ROWS = 256


class Projection:
    """The column ``[(X - center) @ left, 1]``; its ones carry the intercept."""

    def __init__(self, left: np.ndarray, center: np.ndarray) -> None:
        self.width = left.shape[1]
        self.left = np.zeros((len(center), self.width + 1), center.dtype)
        self.left[:, :-1] = left
        self.offset = -(center @ self.left)
        self.offset[-1] = 1

    def __call__(self, block: Block) -> Array:
        if self.width == 0:
            return array_namespace(block.weight).ones_like(block.weight)[:, None]
        projected = block.X @ self.left
        projected += self.offset
        return projected


class FactoredScores:
    """The model ``W = left @ right.T``. Models that share a projection share its cache."""

    def __init__(self, projection: Projection, right: np.ndarray, intercept: np.ndarray) -> None:
        self.projection = projection
        self.right = np.column_stack([right, intercept]).astype(projection.left.dtype)
        self.outputs = len(intercept)

    @property
    def weights(self) -> np.ndarray:
        return self.projection.left[:, :-1] @ self.right[:, :-1].T

    def tiles(self, block: Block) -> Iterator[tuple[slice, Array]]:
        projected = block.cached(self.projection)
        for tile in _tiles(block, self.outputs):
            # A product over one index is slow in BLAS.
            part = projected[tile]
            yield tile, part @ self.right.T if self.projection.width else part * self.right.T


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
        for tile in _tiles(block, self.outputs):
            scores = X[tile] @ self.weights
            scores += self.offset
            yield tile, scores


Scores: TypeAlias = FactoredScores | DenseScores


def residual_tiles(
    block: Block, loss: DualLoss, model: Scores
) -> Iterator[tuple[slice, float, Array]]:
    """Yield each tile's rows, its weighted loss and its weighted residuals."""
    for tile, scores in model.tiles(block):
        y = block.y[tile]
        y = y.toarray() if sparse.issparse(y) else y
        yield tile, *loss.residuals(scores, y, block.weight[tile])


def select(X: Array, columns: np.ndarray | None) -> Array:
    return X if columns is None else X[..., columns]


def _tiles(block: Block, outputs: int) -> Iterator[slice]:
    count = -(-len(block) // max(TILE_ENTRIES // outputs, LEAST_TILE_ROWS))
    for index in range(count):
        yield slice(len(block) * index // count, len(block) * (index + 1) // count)
