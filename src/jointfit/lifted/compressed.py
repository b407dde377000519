"""Least squares on many rows, restated exactly on as few rows as there are features."""

import numpy as np

from jointfit.lifted.problem import Problem
from jointfit.losses import Squared
from jointfit.rows import Array, Block, Rows, cast, namespace

# Above this, the Gram matrix and its decomposition cost more than the passes that they shorten.
MOST_FEATURES = 1000


def compress(problem: Problem) -> Problem:
    """Return an equivalent problem that is cheaper to evaluate, if there is one."""
    rows = problem.rows
    suits = type(problem.loss) is Squared and not rows.is_sparse
    pays = rows.n_features <= min(rows.n_rows / 2, MOST_FEATURES)
    return Compressed(problem) if suits and pays else problem


class Compressed(Problem):
    """Rows with the same centred ``X'X`` and ``X'y`` as those of `original`, and no intercept."""

    def __init__(self, original: Problem) -> None:
        self._original = original
        mean = original.center.astype(np.float64)
        gram, cross, shift, squares = original.rows.widened().map_sum(
            _products, mean, original.null_intercept
        )
        if original.fit_intercept:  # What a float32 centre missed.
            mean, gram = mean + shift, gram - np.outer(shift, shift)
        self._origin = mean, original.null_intercept
        # The correlation matrix resolves small features that the covariance would round away.
        spread = np.sqrt(np.maximum(np.diag(gram), 0))
        spread[spread <= 1e-14 * abs(mean)] = 0
        inverse = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        values, vectors = np.linalg.eigh(gram * np.outer(inverse, inverse))
        roots = np.sqrt(np.where(values > 1e-14 * values[-1], values, 0))[:, None]
        X = roots * vectors.T * spread
        y = (vectors.T * inverse) @ cross / np.where(roots > 0, roots, np.inf)
        self.constant = max(float(squares - np.vdot(y, y)) / 2, 0.0)
        super().__init__(
            Rows(X * len(X) ** 0.5, y * len(X) ** 0.5),
            original.loss,
            y.shape[1],
            fit_intercept=False,
            ridge=original.ridge,
            seed=original.seed,
        )

    def origin(self) -> tuple[np.ndarray, np.ndarray]:
        return self._origin

    def noise(self, value: float) -> float:
        # The constant is a difference of numbers as large as the loss at W = 0.
        return super().noise(value) + 8 * self.eps * self.null_slope.value

    def null_gradient_noise(self) -> float:
        return self._original.null_gradient_noise() * self.eps / self._original.eps


def _products(block: Block, x: Array, y: Array) -> tuple[Array, ...]:
    xp = namespace(block.weight)
    root = xp.sqrt(block.weight)
    X = (block.X - cast(x, root)) * root[:, None]
    Y = (cast(block.y, root) - cast(y, root)) * root[:, None]
    return X.T @ X, X.T @ Y, root @ X, xp.sum(Y * Y)
