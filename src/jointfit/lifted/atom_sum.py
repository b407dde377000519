"""A model held as a weighted sum of sparse atoms."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from jointfit.lifted.scores import DenseScores


class AtomSum(NamedTuple):
    """``W.T.ravel() = values @ atoms``, and an intercept."""

    atoms: sparse.csr_array
    values: np.ndarray
    intercept: np.ndarray

    def matrix(self) -> np.ndarray:
        """Return W."""
        return (self.values @ self.atoms).reshape(len(self.intercept), -1).T

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Return ``x @ W``."""
        return x @ self.matrix()

    def scores(self, center: np.ndarray) -> DenseScores:
        return DenseScores(self.matrix(), self.intercept, center)

    def scaled(self, scale: np.ndarray) -> "AtomSum":
        """Return the model whose scores are these times each output's `scale`.

        Its terms are no longer atoms of the gauge.
        """
        factors = sparse.diags_array(scale.repeat(self.atoms.shape[1] // len(scale)))
        return AtomSum(sparse.csr_array(self.atoms @ factors), self.values, self.intercept * scale)

    def keep(self, atoms: np.ndarray | slice) -> "AtomSum":
        return AtomSum(self.atoms[atoms], self.values[atoms], self.intercept)
