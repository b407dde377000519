"""The sparse part S of a model, as block functions see it."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from jointfit.lifted.products import csr_parts, select
from jointfit.rows import Array, beside, namespace, slice_rows, to_host

# The least curvature, over sparse_alpha, that is assumed of an entry's root.
DAMPING = 0.1


class Entries:
    """The term ``(X - center) @ matrix`` of the scores, for a CSR matrix of features by outputs.

    Sparse rows meet only the stored entries. Dense ones are multiplied by the rows that have any.
    """

    def __init__(self, matrix: sparse.csr_array, center: np.ndarray) -> None:
        self.matrix = matrix.astype(center.dtype)
        self.offset = -(center @ self.matrix)
        self.used, self._places = np.unique(self.features, return_inverse=True)

    @property
    def features(self) -> np.ndarray:
        """Each entry's row of the matrix."""
        return np.repeat(np.arange(self.matrix.shape[0]), np.diff(self.matrix.indptr))

    def _used_rows(self) -> np.ndarray:
        # On a small matrix, SciPy's indexing takes longer than the product that it serves.
        dense = np.zeros((len(self.used), self.matrix.shape[1]), self.matrix.dtype)
        dense[self._places, self.matrix.indices] = self.matrix.data
        return dense

    def columns_of(self, X: Array) -> Array:
        """Return what the other methods need of X."""
        return X if sparse.issparse(X) else select(X, self.used)

    def adder(self, X: Array) -> Callable[[slice, Array], Array]:
        """Return the function that adds the term to the scores of some of X's rows, in place."""
        X = self.columns_of(X)
        weights = None if sparse.issparse(X) else beside(self._used_rows(), X)

        def add(rows: slice, scores: Array) -> Array:
            scores += beside(self.offset, scores)
            if weights is not None:
                scores += slice_rows(X, rows) @ weights
                return scores
            from jointfit.lifted.kernels import add_entries

            add_entries(csr_parts(X), rows.start, csr_parts(self.matrix), scores)
            return scores

        return add

    def products(self, columns: Array, rows: slice, matrix: Array) -> np.ndarray:
        """Return ``X[rows].T @ matrix`` at the stored entries, given `columns_of` X."""
        if not sparse.issparse(columns):
            whole = to_host(namespace(matrix).matmul(slice_rows(columns, rows).T, matrix))
            return whole[self._places, self.matrix.indices]
        from jointfit.lifted.kernels import entry_products

        return entry_products(csr_parts(columns), rows.start, csr_parts(self.matrix), matrix)


class MovingEntries:
    """Entries as further variables of the steps on the factors: ``S = signs * roots**2``.

    The l1 penalty is smooth in the roots, as the trace norm is in the factors. Moving both at once
    lets an entry trade weight with the low rank, which steps in turn do very slowly.
    """

    def __init__(self, matrix: sparse.csr_array, sparse_alpha: float, bends: np.ndarray) -> None:
        self.first, self.sparse_alpha = matrix, sparse_alpha
        self.signs, self.roots = np.sign(matrix.data), np.sqrt(abs(matrix.data))
        self.bends = 4 * abs(matrix.data) * bends + 2 * DAMPING * sparse_alpha

    def matrix(self, roots: np.ndarray) -> sparse.csr_array:
        first = self.first
        data = self.signs * roots.astype(float) ** 2
        return sparse.csr_array((data, first.indices, first.indptr), first.shape)

    def added_penalty(self, roots: np.ndarray) -> float:
        """Return how much more these entries cost than the first ones."""
        return self.sparse_alpha * float(np.sum(roots.astype(float) ** 2 - abs(self.first.data)))

    def gradient(self, roots: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        """Return the objective's gradient in the roots, given f's in the entries."""
        return 2 * roots * (self.signs * pulls + self.sparse_alpha)
