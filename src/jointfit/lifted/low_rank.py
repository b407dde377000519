"""A low-rank model, held as its singular value decomposition."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jointfit.lifted.entries import Entries
from jointfit.lifted.scores import FactoredScores, Projection


class LowRank(NamedTuple):
    """``W = left @ diag(values) @ right.T``, and an intercept."""

    left: np.ndarray
    values: np.ndarray
    right: np.ndarray
    intercept: np.ndarray

    @property
    def rank(self) -> int:
        return len(self.values)

    def factors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the U and V with ``W = U @ V.T`` and the least ``||U||^2 + ||V||^2``."""
        root = np.sqrt(self.values)
        return self.left * root.astype(self.left.dtype), self.right * root

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Return ``x @ W``."""
        return self.right @ (self.values * (x @ self.left))

    def scores(self, center: np.ndarray) -> FactoredScores:
        U, V = self.factors()
        return FactoredScores(Projection(U, center), V, self.intercept)

    def scaled(self, scale: np.ndarray) -> "LowRank":
        """Return the model whose scores are these times each output's `scale`."""
        embedding = self.right * self.values * scale[:, None]
        _, values, turn = np.linalg.svd(embedding, full_matrices=False)
        # Turning the embedding keeps the digits of its small rows, which the SVD's own would lose.
        values = np.maximum(values, np.finfo(float).eps * values.max(initial=0))
        return LowRank(
            self.left @ turn.T, values, embedding @ turn.T / values, self.intercept * scale
        )

    def keep(self, atoms: np.ndarray | slice) -> "LowRank":
        return LowRank(
            self.left[:, atoms], self.values[atoms], self.right[:, atoms], self.intercept
        )


class LowRankPlusSparse(NamedTuple):
    """The same, with the sparse matrix `entries` added to W."""

    left: np.ndarray
    values: np.ndarray
    right: np.ndarray
    intercept: np.ndarray
    entries: sparse.csr_array

    @property
    def low_rank(self) -> LowRank:
        return LowRank(*self[:4])

    def apply(self, x: np.ndarray) -> np.ndarray:
        return self.low_rank.apply(x) + x @ self.entries

    def scores(self, center: np.ndarray) -> FactoredScores:
        model = self.low_rank.scores(center)
        model.entries = Entries(self.entries, center) if self.entries.nnz else None
        return model

    def scaled(self, scale: np.ndarray) -> "LowRankPlusSparse":
        entries = sparse.csr_array(self.entries * scale)
        return LowRankPlusSparse(*self.low_rank.scaled(scale), entries)


def diagonalize(
    U: np.ndarray, V: np.ndarray, intercept: np.ndarray, dtype: Any = np.float64
) -> tuple[LowRank, np.ndarray]:
    """Return the decomposition of ``U @ V.T``, and the T with ``right = V @ T``.

    Only rank-sized matrices are decomposed. Cholesky factors of the Gram matrices stand in for
    two QR decompositions at a tenth of the cost, and are never inverted. The left vectors are
    given in `dtype`.
    """
    V = V.astype(np.float64, copy=False)
    left_root, right_root = _root(U.astype(np.float64, copy=False)), _root(V)
    a, values, b = np.linalg.svd(left_root.T @ right_root)
    keep = values > 1e-11 * values.max(initial=0)
    to_left = right_root @ b[keep].T / values[keep]
    to_right = left_root @ a[:, keep] / values[keep]
    left = U.astype(dtype, copy=False) @ to_left.astype(dtype)
    return LowRank(left, values[keep], V @ to_right, intercept.astype(float)), to_right


def _root(factor: np.ndarray) -> np.ndarray:
    gram = factor.T @ factor
    return np.linalg.cholesky(gram + np.diag(1e-13 * np.diag(gram) + 1e-300))
