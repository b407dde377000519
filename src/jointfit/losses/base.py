"""What the solvers ask of a loss."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from array_api_compat import array_namespace

from jointfit.rows import Array


class Curvature(NamedTuple):
    """Each row's Hessian in its scores: ``diag(diagonal) - outer(coupling, coupling)``."""

    diagonal: Array
    coupling: Array | None = None


class Loss(ABC):
    """A convex function of `scores`, of shape (rows, outputs), for each row."""

    @abstractmethod
    def values(self, scores: Array, y: Array) -> Array:
        """Return each row's loss."""

    @abstractmethod
    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        """Return each row's gradient and Hessian."""

    def residuals(self, scores: Array, y: Array, weight: Array) -> tuple[float, Array]:
        """Return the weighted sum of losses and its gradient. May overwrite `scores`."""
        xp = array_namespace(scores)
        total = xp.sum(weight * self.values(scores, y), dtype=xp.float64)
        return float(total), weight[:, None] * self.derivatives(scores, y)[0]
