"""Penalties for `GaugeClassifier` and `GaugeRegressor`.

A gauge is defined by a set of matrices, its *atoms*. Its value at a coefficient matrix is the
least total weight with which non-negative multiples of atoms add up to that matrix, so the
penalty favours models that are made of few atoms.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

__all__ = ["L1", "Gauge", "RowGroups", "TraceNorm"]


class Gauge(ABC):
    """The base class of penalties. A subclass implements `atoms`.

    Attributes
    ----------
    spherical : bool
        Set it to True if every matrix with an atom's pattern of stored entries and its
        Frobenius norm is an atom too, as in a group lasso. The solver then turns the atoms that
        it has, which is much faster than replacing them.
    """

    spherical: ClassVar[bool] = False

    @abstractmethod
    def atoms(self, direction: np.ndarray) -> np.ndarray | sparse.sparray:
        """Return atoms, among them one whose inner product with `direction` is the largest.

        The duality gap is valid only if that best atom is among them. Return other good atoms
        too: the solver adds many at once, and skips those that it has or does not need.

        Parameters
        ----------
        direction : ndarray of shape (n_outputs, n_features)
            The negative gradient of the loss, shaped like ``coef_``.

        Returns
        -------
        array or sparse array of shape (n_atoms, n_outputs * n_features)
            One atom in each row, flattened like ``direction.ravel()``.
        """


@dataclass(frozen=True)
class TraceNorm(Gauge):
    """The sum of singular values, which gives a model of low rank.

    The atoms are the matrices of rank one and unit norm. The solver keeps them as factors.
    """

    def atoms(self, direction: np.ndarray) -> np.ndarray:
        if min(direction.shape) == 1 or not direction.any():
            return direction.reshape(1, -1) / (np.linalg.norm(direction) or 1.0)
        left, _, right = svds(direction, k=1, random_state=0)
        return (left @ right).reshape(1, -1)


@dataclass(frozen=True)
class RowGroups(Gauge):
    """The sum over features of their coefficients' Euclidean norm, as in `MultiTaskLasso`.

    All outputs come to share the same few features.
    """

    spherical = True

    def atoms(self, direction: np.ndarray) -> sparse.sparray:
        outputs, features = direction.shape
        norms = np.linalg.norm(direction, axis=0)
        values = direction / np.where(norms > 0, norms, 1)
        positions = np.arange(direction.size).reshape(outputs, features)
        return sparse.csr_array(
            (values.T.ravel(), positions.T.ravel(), outputs * np.arange(features + 1))
        )


@dataclass(frozen=True)
class L1(Gauge):
    """The sum of absolute coefficients, as in the lasso."""

    def atoms(self, direction: np.ndarray) -> sparse.sparray:
        return sparse.diags_array(np.sign(direction).ravel())
