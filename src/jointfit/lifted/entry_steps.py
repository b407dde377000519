"""The objective in the entries of the sparse part and the intercept, with the low rank fixed."""

import numpy as np
from scipy import sparse

from jointfit.lifted.entries import Entries
from jointfit.lifted.low_rank import LowRank
from jointfit.lifted.problem import Problem, floored
from jointfit.lifted.scores import FactoredScores, residual_tiles
from jointfit.losses import DualLoss
from jointfit.rows import Array, Block, namespace, to_host


class EntryProblem:
    """``f + sparse_alpha * ||S||_1`` in ``x = (sizes of the entries, intercept)``.

    `signs` holds a 1 or a -1 for each entry that may be used, and `sizes` their first sizes.
    """

    forecast = np.inf
    # The curvature in each entry, once `scales` has measured it.
    bends: np.ndarray

    def __init__(
        self,
        problem: Problem,
        sparse_alpha: float,
        low_rank: LowRank,
        signs: sparse.csr_array,
        sizes: np.ndarray,
    ) -> None:
        self.problem, self.sparse_alpha, self.signs = problem, sparse_alpha, signs
        self.n_atoms, self.x = len(sizes), np.append(sizes, low_rank.intercept)
        U, self.right = low_rank.factors()
        self.projection = problem.projection(U)
        self.features = Entries(signs, problem.center).features
        self.center = problem.center[self.features].astype(float)
        # What the ridge needs of the low rank: its squared norm, and its values at the entries.
        self.squares, self.overlap = low_rank.values @ low_rank.values, np.zeros(len(sizes))
        if problem.ridge:
            self.overlap = np.vecdot(U[self.features], self.right[signs.indices])

    def point(self, x: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        """Return S, with its zeros stored, and the intercept."""
        signs = self.signs
        parts = signs.data * x[: self.n_atoms], signs.indices, signs.indptr
        return sparse.csr_array(parts, signs.shape), x[self.n_atoms :]

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        problem, values = self.problem, self.signs.data * x[: self.n_atoms]
        value, pulls, totals = problem.rows.map_sum(_slopes, problem.loss, self._model(x))
        pulls += problem.ridge * (self.overlap + values) - self.center * totals[self.signs.indices]
        value += problem.ridge / 2 * (self.squares + values @ (2 * self.overlap + values))
        value += problem.constant + self.sparse_alpha * abs(values).sum()
        slopes = self.signs.data * pulls + self.sparse_alpha
        return float(value), np.append(slopes, totals * problem.fit_intercept)

    def scales(self, gradient: np.ndarray) -> np.ndarray:
        """Return the square root of the curvature in each entry of x.

        Each entry needs its own: a rare label bends only on the few rows that it is likely for.
        """
        problem = self.problem
        second, first, mass = problem.rows.map_sum(_bends, problem.loss, self._model(self.x))
        own = floored(mass)[self.signs.indices]
        bends = second - 2 * self.center * first + self.center**2 * own
        least = 1e-3 * problem.variance[self.features] * own + 1e-30
        self.bends = np.maximum(bends, least) + problem.ridge
        return np.sqrt(np.append(self.bends, floored(mass)))

    def _model(self, x: np.ndarray) -> FactoredScores:
        matrix, intercept = self.point(x)
        entries = Entries(matrix, self.problem.center)
        return FactoredScores(self.projection, self.right, intercept, entries)


def _slopes(block: Block, loss: DualLoss, model: FactoredScores) -> tuple[Array, ...]:
    entries = model.entries
    assert entries is not None
    columns, xp = entries.columns_of(block.X), namespace(block.weight)
    sums = [
        (
            tile.loss,
            entries.products(columns, tile.rows, tile.residual),
            xp.ones_like(tile.weight) @ tile.residual,
        )
        for tile in residual_tiles(block, loss, model)
    ]
    return tuple(map(sum, zip(*sums, strict=True)))


def _bends(block: Block, loss: DualLoss, model: FactoredScores) -> tuple[Array, ...]:
    entries = model.entries
    assert entries is not None
    columns, xp = entries.columns_of(block.X), namespace(block.weight)
    squares, sums = columns * columns, []
    for tile in residual_tiles(block, loss, model):
        bends = loss.diagonal(tile.residual, tile.y, tile.weight, tile.scores)
        moments = (entries.products(part, tile.rows, bends) for part in (squares, columns))
        sums.append((*moments, to_host(xp.sum(bends, axis=0))))
    return tuple(map(sum, zip(*sums, strict=True)))
