"""Soft assignments of rows to centres."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jointfit.maps.gaussian import LOWEST_EXPONENT
from jointfit.maps.smooth import Linearization
from jointfit.rows import Array, cast, namespace, to_host

# Added to the share of each class, so that its score is finite, and the same in any precision.
LEAST_SHARE = 1e-10


class AssignmentGradients(NamedTuple):
    """Gradients summed over the rows, and a way to each row's gradient in its input."""

    centers: Array
    log_gamma: Array
    inputs: Callable[[], Array]


@dataclass(frozen=True, eq=False)
class SoftAssignment:
    """``softmax(-gamma * ||x - center||^2)`` over the rows of `centers`.

    A row's own norm cancels, so the logits are one matrix product. Its digits are lost if the
    centres lie far from the origin: centre the inputs first.
    """

    centers: np.ndarray
    gamma: float

    def _slopes(self, X: Array) -> Array:
        """Return each logit's gradient in a row, up to a term that all logits share."""
        return cast(2 * float(self.gamma) * self.centers, X)

    def __call__(self, X: Array) -> Array:
        xp = namespace(X)
        logits = X @ self._slopes(X).T
        norms = cast(float(self.gamma) * np.vecdot(self.centers, self.centers), X)
        if xp is np:
            from jointfit.maps.kernels import share_out

            logits = np.ascontiguousarray(logits)
            share_out(logits, norms)
            return logits
        logits = logits - norms
        logits = logits - xp.max(logits, axis=1, keepdims=True)
        shares = xp.exp(xp.clip(logits, LOWEST_EXPONENT, 0.0))
        return shares / xp.sum(shares, axis=1, keepdims=True)

    def gradients(self, X: Array, shares: Array, grad_output: Array) -> AssignmentGradients:
        """Carry back the gradient in ``shares = self(X)``, which it may overwrite."""
        xp = namespace(X)
        grad_output, totals = _in_logits(shares, grad_output)
        slopes, centers = self._slopes(X), cast(self.centers, X)
        drawn, held = grad_output.T @ X, totals[:, None] * centers
        return AssignmentGradients(
            2 * float(self.gamma) * (drawn - held),
            xp.sum(slopes * (drawn - held / 2)),
            lambda: grad_output @ slopes,
        )

    def linearize(self, X: Array) -> Linearization:
        xp, shares, slopes = namespace(X), self(X), self._slopes(X)

        def pullback(R: Array) -> Array:
            return _in_logits(shares, xp.asarray(R, copy=True))[0] @ slopes

        def jacobian() -> Array:
            return shares[:, None, :] * (slopes.T - (shares @ slopes)[:, :, None])

        # The Jacobian of a softmax is symmetric.
        return Linearization(
            shares, lambda V: _in_logits(shares, V @ slopes.T)[0], pullback, jacobian
        )


def _in_logits(shares: Array, grad_output: Array) -> tuple[Array, Array]:
    """Return the gradient in the logits, perhaps in place, and its column sums."""
    if (xp := namespace(shares)) is np:
        from jointfit.maps.kernels import backward_through_shares

        grad_output = np.ascontiguousarray(grad_output, shares.dtype)
        return grad_output, backward_through_shares(shares, grad_output)
    grad_output = shares * (grad_output - xp.vecdot(shares, grad_output)[:, None])
    return grad_output, xp.sum(grad_output, axis=0)


@dataclass(frozen=True, eq=False)
class ClassScores:
    """The logarithm of the total share of each class. `classes` has an index for each centre.

    With `is_nearest`, only a class's largest share counts. That form is not trained.
    """

    classes: np.ndarray
    n_classes: int
    is_nearest: bool = False

    @property
    def membership(self) -> np.ndarray:
        return self.classes[:, None] == np.arange(self.n_classes)

    def __call__(self, X: Array) -> Array:
        if not self.is_nearest:
            return self.linearize(X).output
        starts = np.searchsorted(self.classes, np.arange(self.n_classes))
        return cast(np.log(np.maximum.reduceat(to_host(X), starts, axis=1) + LEAST_SHARE), X)

    def linearize(self, X: Array) -> Linearization:
        membership = cast(self.membership, X)
        totals = X @ membership + LEAST_SHARE
        return Linearization(
            namespace(X).log(totals),
            lambda V: V @ membership / totals,
            lambda R: (R / totals) @ membership.T,
            lambda: membership / totals[:, None, :],
        )
