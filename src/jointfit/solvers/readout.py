"""The affine unit of the chain rule."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from jointfit.maps import Affine, GaussianBasis, GaussianNetwork
from jointfit.rows import Array, Column, cast, namespace
from jointfit.solvers.design import Design
from jointfit.solvers.layout import AFFINE, KernelLayer
from jointfit.solvers.span import Gradients, Parameters, Unit, Visit

# For the length of Adam steps, no column varies by less than this share of the mean variance.
LEAST_VARIANCE = 0.1


@dataclass(frozen=True, eq=False)
class Readout(Unit):
    """``affine(basis(x))``, whose "weights" and "bias" train.

    Attributes
    ----------
    ridge : ndarray of shape (features,)
    mask : ndarray of shape (features, outputs) or None
        Where it is False, the weight stays as it is.
    design : Design or None
        The features, if they never change.
    shifted : bool
        Whether the unit is handed its features less the origin of `affine`.
    """

    basis: GaussianBasis | None
    affine: Affine
    ridge: np.ndarray
    mask: np.ndarray | None = None
    design: Design | None = None
    shifted: bool = False

    def parameters(self) -> Parameters:
        return {"weights": self.affine.weight, "bias": self.affine.bias}

    def with_parameters(self, parameters: Parameters) -> Self:
        affine = Affine(parameters["weights"], parameters["bias"], self.affine.origin)
        return replace(self, affine=affine)

    def ridges(self) -> Parameters:
        return {"weights": self.ridge[:, None]}

    def with_ridges(self, ridges: Parameters) -> Self:
        return replace(self, ridge=ridges["weights"][:, 0])

    def as_first(self, inputs: Column) -> tuple[Self, Column]:
        if self.design is not None:
            affine = self.design.adopted(self.affine)
            return replace(self, basis=None, affine=affine, shifted=True), self.design.shifted.read
        if (basis := self.basis) is None:
            return self, inputs
        return replace(self, basis=None), lambda block: basis(inputs(block))

    def layers(self, *, is_sparse: bool) -> list[KernelLayer]:
        origin = None if self.shifted or is_sparse else self.affine.origin
        return [KernelLayer(AFFINE, "weights", "bias", origin)] if self.basis is None else []

    def forward(self, parameters: Parameters, X: Array, random: Any = None) -> Visit:
        A = X if self.basis is None else self.basis(X)
        if not (self.shifted or sparse.issparse(A)):
            A = A - cast(self.affine.origin, A)
        if random is not None and self.noise:
            A = A + cast(self.noise * random.standard_normal(tuple(A.shape), np.float32), A)
        if random is not None and self.dropout and sparse.issparse(A):
            A = A.copy()
            A.data *= (random.random(A.nnz) >= self.dropout) / (1 - self.dropout)
        W = cast(parameters["weights"], A)
        scores = A @ W
        scores += cast(parameters["bias"], A)

        def backward(grad_output: Array) -> Gradients:
            def onward() -> Array:
                if self.basis is None:
                    return grad_output @ W.T
                network = GaussianNetwork(self.basis, self.with_parameters(parameters).affine)
                return network.linearize(X).pullback(grad_output)

            ones = namespace(grad_output).ones_like(grad_output[:, 0])
            return {"weights": A.T @ grad_output, "bias": ones @ grad_output}, onward

        return Visit(scores, backward, A)

    def scales(self, visit: Visit, weight: np.ndarray) -> Parameters:
        """Steps are relative to weights that would give the outputs their present spread."""
        A, scores = visit.features, visit.output - visit.output[0]
        variance = np.maximum(weight @ (A * A) - (weight @ A) ** 2, 0)
        variance += LEAST_VARIANCE * variance.mean() or 1.0
        spread = np.sqrt(np.mean(weight @ (scores - weight @ scores) ** 2)) or 1.0
        steps = spread / np.sqrt(len(variance) * variance)[:, None]
        return {"weights": steps if self.mask is None else steps * self.mask, "bias": spread}
