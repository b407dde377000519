"""The trace norm's oracle: the top singular pairs of the gradient, by products alone."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from jointfit.lifted.covariance import whitener
from jointfit.lifted.gradient import Gradient
from jointfit.lifted.low_rank import LowRank

# A dense gradient with a side this short has a Gram matrix that is quicker than Lanczos.
SHORT_SIDE = 512
MOST_LANCZOS_STEPS = 100


class Candidates(NamedTuple):
    """Orthonormal atoms, best first, with ``scores[j] = -left[:, j] @ G @ right[:, j]``."""

    left: np.ndarray
    scores: np.ndarray
    right: np.ndarray

    def first(self, count: int) -> "Candidates":
        return Candidates(self.left[:, :count], self.scores[:count], self.right[:, :count])


def best_atoms(G: Gradient, point: LowRank, probes: np.ndarray, iterations: int) -> Candidates:
    """Return the best atoms outside the subspaces of `point`, by block power iterations."""
    if isinstance(G, np.ndarray) and min(G.shape) <= 2 * probes.shape[1]:
        # With so many probes, a Gram matrix gives the exact answer for less.
        outside = _outside(_outside(G, point.left).T, point.right).T
        if G.shape[0] < G.shape[1]:
            left, scores, right = _singular_pairs(outside.T)[::-1]
        else:
            left, scores, right = _singular_pairs(outside)
        return Candidates(-left, scores, right).first(probes.shape[1])
    right = _outside(probes, point.right)
    for _ in range(iterations):
        left = _orthonormal(_outside(G @ right.astype(G.dtype), point.left))
        right, scores, rotation = _singular_pairs(_outside(G.T @ left.astype(G.dtype), point.right))
    return Candidates(-left @ rotation, scores, right)


def spectral_norm(
    G: Gradient, start: np.ndarray, leading: int, accuracy: float
) -> tuple[float, np.ndarray]:
    """Return an upper bound on G's largest singular value, and right vectors to probe with.

    Near the optimum as many singular values as the rank lie close together, so single-vector
    methods converge slowly and can miss a larger one. This is block Lanczos with thick restarts,
    from the columns of `start`. It bounds each of the `leading` Ritz values by its residual, and
    stops when no bound exceeds the largest value by more than the relative `accuracy`.
    """
    if isinstance(G, np.ndarray) and min(G.shape) <= max(SHORT_SIDE, 2 * start.shape[1]):
        size = np.abs(G).max() or 1.0
        tall = (G if G.shape[0] >= G.shape[1] else G.T) / size
        last = tall.shape[1] - 1
        square = eigh(tall.T @ tall, eigvals_only=True, subset_by_index=(last, last))[0]
        return float(size) * float(square) ** 0.5, start[:, :0]
    width = start.shape[1]
    basis = image = np.zeros((G.shape[1], 0))
    fresh = _orthonormal(start)
    for step in range(MOST_LANCZOS_STEPS):
        basis = np.hstack([basis, fresh])
        image = np.hstack([image, G.T @ (G @ fresh.astype(G.dtype))])
        squares, rotation = np.linalg.eigh(basis.T @ image)
        squares, rotation = squares[::-1][: 2 * width], rotation[:, ::-1][:, : 2 * width]
        basis, image = basis @ rotation, image @ rotation
        residual = image[:, :width] - basis[:, :width] * squares[:width]
        bound = np.max((squares[:width] + np.linalg.norm(residual, axis=0))[:leading])
        if step >= 2 and bound <= squares[0] * (1 + accuracy) ** 2:
            break
        fresh = _orthonormal(_outside(_orthonormal(_outside(residual, basis)), basis))
        if fresh.shape[1] == 0:
            break
    return float(max(bound, 0)) ** 0.5, basis[:, :width]


def _outside(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return vectors - basis @ (basis.T @ vectors)


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    return vectors @ whitener(vectors.T @ vectors, 1e-12)


def _singular_pairs(tall: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the thin SVD, without the values that the Gram matrix cannot resolve."""
    squares, right = np.linalg.eigh(tall.T @ tall)
    order = np.flatnonzero(squares > 1e-14 * squares.max(initial=0))[::-1]
    values, right = np.sqrt(squares[order]), right[:, order]
    return tall @ (right / values), values, right
