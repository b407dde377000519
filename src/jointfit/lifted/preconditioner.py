"""Approximate inverse Hessians for the factors of ``W = U @ V.T`` and the intercept."""

import numpy as np

from jointfit.lifted.problem import Curvature, Problem


class FactorPreconditioner:
    """One block for U, and one for each output's row of V with its intercept.

    U's block is ``C (x) along + alpha``. Output c's is ``mass[c] * E[(z, 1) (z, 1)'] + alpha``,
    where z has that output's own mean and the pooled covariance. The own mean matters most: a
    class feels little but the rows near it, which lie far from the origin.
    """

    def __init__(
        self, problem: Problem, curvature: Curvature, U: np.ndarray, V: np.ndarray, alpha: float
    ) -> None:
        self.problem = problem
        mass, means, within, along = curvature
        dtype = problem.rows.dtype
        left_scales, self.left_axes, left_shifts = self._block(along, V, alpha)
        right_scales, self.right_axes, right_shifts = self._block(within, U, alpha)
        self.left_scales, self.left_shifts = left_scales, left_shifts
        self.mass = mass.astype(dtype)
        self.means = means.astype(dtype) @ self.right_axes
        self.inverse = 1 / (self.mass[:, None] * right_scales + right_shifts)

    def __call__(
        self, left: np.ndarray, right: np.ndarray, intercept: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        problem, means = self.problem, self.means
        left = problem.sketch.solve(left @ self.left_axes, self.left_scales, self.left_shifts)
        right = right @ self.right_axes
        if problem.fit_intercept:  # Block elimination.
            right = (right - means * intercept[:, None]) * self.inverse
            intercept = intercept / self.mass - np.vecdot(means, right)
        else:  # Sherman-Morrison.
            right *= self.inverse
            solved = means * self.inverse
            share = np.vecdot(means, right) / (1 / self.mass + np.vecdot(means, solved))
            right -= solved * share[:, None]
        if problem.loss.shift_invariant:
            # The loss is flat along a shift of all rows of V, so the penalty puts it at zero.
            right -= right.mean(axis=0)
        return left @ self.left_axes.T, right @ self.right_axes.T, intercept

    def _block(self, curvature: np.ndarray, other: np.ndarray, alpha: float) -> list[np.ndarray]:
        scales, axes = np.linalg.eigh(curvature)
        scales = np.maximum(scales, self.problem.eps * scales.max(initial=0))
        shifts = np.full_like(scales, alpha + 1e-30)
        if self.problem.ridge:
            shifts += self.problem.ridge * np.sum((other @ axes) ** 2, axis=0)
        return [part.astype(self.problem.rows.dtype) for part in (scales, axes, shifts)]
