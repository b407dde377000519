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

    def keep(self, atoms: np.ndarray | slice) -> "AtomSum":
        return AtomSum(self.atoms[atoms], self.values[atoms], self.intercept)
