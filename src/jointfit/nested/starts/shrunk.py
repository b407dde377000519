"""Closed-form affine maps for few rows and many columns.

Each is a ridge regression of the surrogate, narrowed to the directions that it predicts best: for
classes a shrunk linear discriminant analysis, and for numbers a reduced-rank regression. Principal
axes of what those directions leave fill the other outputs. One eigendecomposition serves every
ridge, of the rows' Gram matrix if that is the smaller.
"""

from typing import Any

import numpy as np
from sklearn.utils.extmath import safe_sparse_dot

from jointfit.maps import Affine
from jointfit.nested.starts.supervised import linear_probe, refine_surrogate
from jointfit.rows import Rows, features_of
from jointfit.solvers.whitening import LEAST_VARIANCE
from jointfit.stages import Linear
from jointfit.stages.ridge import RidgeFit
from jointfit.tasks import Task

# Ridges, as multiples of the principal axes' mean variance. Zero gives plain LDA or least squares,
# which alone can read the faint differences between correlated columns.
RIDGES = (30.0, 3.0, 0.3, 0.03, 0.0)
# The largest side of the matrix that is decomposed, and the most values that are held.
MOST_SIDE, MOST_ENTRIES = 2500, 2**26
# An output has unit variance once the surrogate is known, but no less than this share of its own.
LEAST_UNEXPLAINED = 0.1


def suits_shrunk(rows: Rows, width: int) -> bool:
    size = rows.n_rows * max(min(rows.shape), width, 0 if rows.is_sparse else rows.n_features)
    return min(rows.shape) <= MOST_SIDE and size <= MOST_ENTRIES


class ShrunkStarts:
    """The rows in their principal axes: ``root * (X - mean) = U diag(singular) V'``."""

    def __init__(self, rows: Rows, task: Task) -> None:
        X = rows.collect(features_of).astype(np.float64)
        share = rows.weights() / rows.total_weight
        self.mean, self.root = share @ X, np.sqrt(share)[:, None]
        # Sparse rows stay as they are, and their mean is taken off each product.
        self.X, self.offset = (X, self.mean) if rows.is_sparse else (X - self.mean, 0 * self.mean)
        self.U, self.singular = self._decomposed()
        refine_surrogate(task, rows, lambda: linear_probe(rows, features_of, task, 0))
        surrogate = rows.collect(task.surrogate_targets).astype(np.float64)
        unit, self.rank = task.directions(share @ surrogate)
        self.surrogate = self.root * (surrogate - share @ surrogate) * unit

    def _decomposed(self) -> tuple[np.ndarray, np.ndarray]:
        X, root, offset = self.X, self.root, self.offset
        if is_wide := X.shape[0] < X.shape[1]:
            along = X @ offset
            gram = safe_sparse_dot(X, X.T, dense_output=True) - along - along[:, None]
            gram = root * (gram + offset @ offset) * root.T
        else:
            gram = safe_sparse_dot(X.T, X * root**2, dense_output=True) - np.outer(offset, offset)
        squares, axes = np.linalg.eigh(gram)
        alive = np.flatnonzero(squares > LEAST_VARIANCE * squares[-1])[::-1]
        singular, axes = np.sqrt(squares[alive]), axes[:, alive]
        return axes if is_wide else root * (X @ axes - offset @ axes) / singular, singular

    def map(self, ridge: float, width: int) -> Affine:
        """Return the map of one of `RIDGES`. Directions are found as mixtures of U's columns."""
        squares, cross = self.singular**2, self.U.T @ self.surrogate
        basis, scales = np.zeros((len(squares), 0)), np.ones(width)
        if len(squares):
            fitted = (squares / (squares + ridge * squares.mean()))[:, None] * cross
            values, mix = np.linalg.eigh(cross.T @ fitted)
            count = min(width, self.rank, int(np.sum(values > LEAST_VARIANCE * values[-1])))
            basis = np.linalg.qr(fitted @ mix[:, ::-1][:, :count])[0]
            # The share of each output's variance that a regression on the surrogate explains.
            on_surrogate = (
                self.surrogate @ np.linalg.lstsq(self.surrogate, self.U @ basis, rcond=1e-8)[0]
            )
            unexplained = np.maximum(1 - np.sum(on_surrogate**2, axis=0), LEAST_UNEXPLAINED)
            scales[: basis.shape[1]] = unexplained**-0.5
        if (spare := min(width, len(squares)) - basis.shape[1]) > 0:
            # What is left of the leading axes lies among this many of them, and the basis.
            leading = np.eye(len(squares), min(len(squares), 4 * width + 20))
            left = (leading - basis @ (basis.T @ leading)) * self.singular[: leading.shape[1]]
            axes = np.linalg.svd(left, full_matrices=False)[0]
            basis = np.hstack([basis, axes[:, :spare]])
        dual = self.root * (self.U @ (basis / squares[:, None]))
        W = self.X.T @ dual - np.outer(self.offset, dual.sum(axis=0))
        W = np.pad(W, [(0, 0), (0, width - W.shape[1])]) * scales
        return Affine(W, np.zeros(width), self.mean)

    def stage(self, ridge: float, width: int, X: Any) -> Linear:
        """Return the same as a fitted stage, for rows like X."""
        variance = np.sum(self.singular**2) / max(len(self.singular), 1)
        penalty = np.array([ridge * variance])
        fit = RidgeFit(None, penalty, True, readout=self.map(ridge, width))  # type: ignore[arg-type]
        return Linear()._fitted(fit, X, width)
