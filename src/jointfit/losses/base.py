"""What the solvers ask of a loss."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from jointfit.rows import Array, Column, Rows, as_float, cast, namespace, total

# Stands in for the share of a class that no row has, whose best score is minus infinity.
NEVER = 1e-30
# The kinds of loss that the compiled kernels know. See `losses.compiled`.
SOFTMAX, LOGISTIC, HUBER, HINGES, DEVIANCE = range(5)


class Curvature(NamedTuple):
    """Each row's Hessian in its scores: ``diag(diagonal) - outer(coupling, coupling)``."""

    diagonal: Array
    coupling: Array | None = None


class Loss(ABC):
    """A convex function of `scores`, of shape (rows, outputs), for each row."""

    # Whether least squares minimises it.
    is_quadratic = False

    @property
    def name(self) -> str:
        return f"{type(self).__name__} loss"

    @abstractmethod
    def values(self, scores: Array, y: Array) -> Array:
        """Return each row's loss."""

    @abstractmethod
    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        """Return each row's gradient and Hessian."""

    def residuals(self, scores: Array, y: Array, weight: Array) -> tuple[float, Array]:
        """Return the weighted sum of losses and its gradient. May overwrite `scores`.

        On a device the sum stays there, as an array of no dimensions.
        """
        gradient, _ = self.derivatives(scores, y)
        return total(weight * self.values(scores, y)), weight[:, None] * gradient

    def calibrated(self, rows: Rows, scores: Column, targets: Column) -> Self:
        """Return the loss to go on with from these scores: `self`, unless it adapts to them."""
        return self


class DualLoss(Loss):
    """A non-negative loss with what a certified linear fit needs.

    `residual` is the weighted gradient that `residuals` returns; no method changes it.
    """

    # Whether adding one number to all of a row's scores leaves the loss unchanged.
    shift_invariant = False
    # A row's loss, however small, is rounded like a number of this size.
    rounds_like = 1.0
    # Whether each output has units of its own, so that their errors must not simply be added.
    has_units = False

    @abstractmethod
    def conjugate(self, residual: Array, y: Array, weight: Array) -> float:
        """Return the weighted sum of the rows' convex conjugates at ``residual / weight``."""

    @abstractmethod
    def diagonal(self, residual: Array, y: Array, weight: Array, scores: Array = None) -> Array:
        """Return the diagonal of each row's weighted Hessian.

        `scores` is for a loss whose `residuals` leaves them as they were.
        """

    def errors(self, residual: Array, y: Array, weight: Array, scores: Array) -> Array:
        """Return each output's weighted sum of the errors by which held-out rows judge a model.

        They are the squared residuals. For a classifier that is the Brier score, which follows
        accuracy more closely than the log loss does.
        """
        return namespace(weight).sum(residual**2 * inverse(weight), axis=0)

    def along(
        self, V: Array, mass: Array, totals: Array, pulled: Array, y: Array, weight: Array
    ) -> Array:
        """Return ``V.T @ Hessian @ V`` summed over the rows.

        `mass` and `totals` are the column sums of `diagonal` and of `residual`, and `pulled` is
        ``residual @ V``.
        """
        return (V.T * mass) @ V

    @abstractmethod
    def link(self, mean: np.ndarray) -> np.ndarray:
        """Return the constant scores that best fit targets with this mean."""

    def best_constant(self, rows: Rows, outputs: int) -> np.ndarray:
        """Return the scores that have the least loss if all rows share them."""
        return self.link(self.mean_targets(rows, outputs))

    def mean_targets(self, rows: Rows, outputs: int) -> np.ndarray:
        sums, weight = rows.map_sum(lambda block: self.target_sums(block.y, block.weight, outputs))
        return sums / np.where(weight > 0, weight, 1)

    def target_sums(self, y: Array, weight: Array, outputs: int) -> tuple[Array, Array]:
        """Return each output's weighted sum of targets, and the weight that it sums over."""
        weight = as_float(weight, np.float64)
        return weight @ cast(y, weight), namespace(weight).sum(weight)


def inverse(weight: Array) -> Array:
    """Return ``1 / weight`` as a column, finite where a row has no weight and so no residual."""
    return 1 / _positive(weight)[:, None]


def bernoulli_variance(residual: Array, weight: Array) -> Array:
    """Return ``weight * p * (1 - p)`` from ``weight * (p - y)``, for `y` of 0 or 1."""
    size = abs(residual)
    variance = size * -inverse(weight)
    variance += 1
    variance *= size
    return variance


def negative_entropy(probability: Array, weight: Array) -> float:
    """Return the weighted sum over rows of ``sum(p * log(p))``."""
    xp = namespace(probability)
    logarithm = xp.log(_positive(probability))
    return total(weight * xp.vecdot(probability, logarithm))


def _positive(values: Array) -> Array:
    xp = namespace(values)
    return xp.maximum(values, float(xp.finfo(values.dtype).smallest_normal))
