"""A working subspace of dense, wide features: an orthonormal Q, and ``Z = (X - center) @ Q``."""

from copy import copy
from typing import Self

import numpy as np

from jointfit.lifted.covariance import Sketch
from jointfit.lifted.oracle import outside
from jointfit.lifted.problem import Problem
from jointfit.lifted.scores import Projection
from jointfit.rows import Array, Block, beside, namespace

COORDINATES = "subspace coordinates"


class SubspaceProblem(Problem):
    """A problem whose rows hold Z, so that the scores of a W in the span of Q never read X.

    Attributes
    ----------
    basis : array of shape (features, width)
        Q.
    reduced : Problem
        The problem on Z. It has the same f at M as this one at ``Q @ M``.
    """

    basis: np.ndarray
    reduced: Problem

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Return `problem` with an empty subspace."""
        twin = object.__new__(cls)
        vars(twin).update(vars(problem), _latest=None)
        twin.basis = np.zeros((problem.shape[0], 0), problem.rows.dtype)
        return twin

    def projection(self, left: np.ndarray) -> Projection:
        return _SubspaceProjection(left, self.center, self.basis)

    @property
    def width(self) -> int:
        return self.basis.shape[1]

    def extended(self, needed: np.ndarray | None, directions: np.ndarray) -> Self:
        """Return the problem whose subspace has `directions` too.

        Of the present subspace it keeps the span of `needed`, or all.
        """
        basis, kept = self.basis, np.eye(self.width)
        if needed is not None:
            kept = np.linalg.qr((basis.T @ needed.astype(basis.dtype)).astype(float))[0]
            basis = basis @ kept.astype(basis.dtype)
        return self.changed(kept, _new_directions(directions, basis))

    def changed(self, kept: np.ndarray, fresh: np.ndarray) -> Self:
        """Return the problem whose basis is ``[Q @ kept, fresh]``. It takes one pass over X."""
        dtype = self.rows.dtype
        kept, fresh = kept.astype(dtype), np.ascontiguousarray(fresh, dtype)
        offset = self.center @ fresh

        def coordinates(block: Block) -> Array:
            new = block.X @ beside(fresh, block.weight) - beside(offset, block.weight)
            if kept.size == 0:
                return new
            old = block.state[COORDINATES] @ beside(kept, block.weight)
            return namespace(new).concat([old, new], axis=1)

        twin, narrow = copy(self), self.rows.mapped(coordinates, kept.shape[1] + fresh.shape[1])
        twin.basis, twin.rows = np.hstack([self.basis @ kept, fresh]), self.rows.fork()
        twin.rows.assign(COORDINATES, narrow)
        twin.reduced = reduced = object.__new__(Problem)
        vars(reduced).update({name: vars(self)[name] for name in _SHARED})
        covariance = narrow.map_sum(_second_moments)
        values, axes = np.linalg.eigh(covariance)
        values = np.maximum(values, self.eps * (values.max() or 1.0)).astype(dtype)
        reduced.rows, reduced.shape = narrow, (narrow.n_features, self.shape[1])
        reduced.mean, reduced.variance = (self.mean - self.center) @ twin.basis, np.diag(covariance)
        reduced.center = np.zeros_like(values)
        reduced.sketch = Sketch(axes.astype(dtype), values, np.zeros_like(values))
        return twin


# What does not depend on the features.
_SHARED = "loss", "fit_intercept", "ridge", "seed", "null_intercept", "null_slope", "null_curvature"


class _SubspaceProjection(Projection):
    def __init__(self, left: np.ndarray, center: np.ndarray, basis: np.ndarray) -> None:
        super().__init__(left, center)
        self.coefficients = basis.T @ self.left
        self.offset[:-1] = 0

    def _product(self, block: Block) -> Array:
        return block.state[COORDINATES] @ beside(self.coefficients, block.weight)


def _new_directions(directions: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of what `directions` add to the span of `basis`."""
    sizes = abs(directions).max(axis=0)
    directions = directions[:, sizes > 0] / sizes[sizes > 0]
    directions /= np.linalg.norm(directions, axis=0)
    # What a second projection shortens was rounding error inside the basis.
    for least in 100 * np.finfo(basis.dtype).eps, 0.25:
        directions = outside(directions, basis)
        squares, axes = np.linalg.eigh((directions.T @ directions).astype(float))
        keep = squares > least
        directions = directions @ (axes[:, keep] / np.sqrt(squares[keep])).astype(basis.dtype)
    return directions


def _second_moments(block: Block) -> Array:
    weighted = block.X * namespace(block.weight).sqrt(block.weight)[:, None]
    return weighted.T @ weighted
