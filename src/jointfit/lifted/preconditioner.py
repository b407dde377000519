"""Approximate inverse Hessians for the factors of ``W = U @ V.T`` and the intercept."""

import numpy as np

from jointfit.lifted.problem import Curvature, Problem

# The least curvature, over alpha, that is assumed of the atoms' weights.
DAMPING = 0.05


class FactorPreconditioner:
    """One block for U, one for each output's row of V with its intercept, and one for the core.

    Column j of U has the block ``C * along[j, j] + alpha``. Output c's is
    ``mass[c] * E[(z, 1) (z, 1)'] + alpha``, where z has that output's own mean and the pooled
    covariance. The own mean matters most: a class feels little but the rows near it, which lie
    far from the origin.

    When both factors move alike within their spans, the loss's gradient cancels the penalty's
    curvature. The core's block adds that long step, without which light atoms shrink slowly.
    U and V must be balanced, with orthogonal columns.
    """

    def __init__(
        self, problem: Problem, curvature: Curvature, U: np.ndarray, V: np.ndarray, alpha: float
    ) -> None:
        self.problem, self.U, self.V = problem, U, V
        mass, means, within, along = curvature
        dtype, ridge, alpha = problem.rows.dtype, problem.ridge, alpha + 1e-30
        values = np.einsum("ij,ij->j", V, V, dtype=float) + 1e-30
        along = self._floored(np.diag(along))
        self.solve_left = problem.sketch.solver(along, alpha + ridge * values)

        scales, axes = np.linalg.eigh(within)
        self.mass, self.means, self.axes = (part.astype(dtype) for part in (mass, means, axes))
        self.turned_means = self.means @ self.axes
        bends = mass[:, None] * self._floored(scales) + alpha + ridge * values @ axes**2
        self.inverse = (1 / bends).astype(dtype)

        self.norms = np.sqrt(values)[:, None]
        bends = np.outer(self._floored(np.diag(within)) / values, along / values) + ridge
        bends = (bends + bends.T) * (self.norms + self.norms.T) ** 2 / 4
        self.core = (1 / (bends + DAMPING * alpha) - 1 / (bends + alpha)) / 4

    def __call__(
        self, left: np.ndarray, right: np.ndarray, intercept: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        problem, means, U, V = self.problem, self.turned_means, self.U, self.V
        # Every block's move comes with the intercept's best reply to it.
        right = right - self.means * intercept[:, None]
        pull = (U.T @ left + V.T @ right - (self.means.T * intercept) @ V) / self.norms
        turn = ((pull + pull.T) * self.core / self.norms).astype(U.dtype)
        left = self.solve_left(left)
        left += U @ turn
        right = right @ self.axes * self.inverse
        if not problem.fit_intercept:  # Sherman-Morrison.
            solved = means * self.inverse
            share = np.vecdot(means, right) / (1 / self.mass + np.vecdot(means, solved))
            right -= solved * share[:, None]
        right = right @ self.axes.T + V @ turn
        if problem.fit_intercept:
            intercept = intercept / self.mass - np.vecdot(self.means, right + V @ turn.T)
        if problem.centres_outputs:
            # The loss is flat along a shift of all rows of V, so the penalty puts it at zero.
            right -= right.mean(axis=0)
        return left, right, intercept

    def _floored(self, scales: np.ndarray) -> np.ndarray:
        return np.maximum(scales, self.problem.eps * scales.max(initial=0))
