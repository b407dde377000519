"""Prototypes as the chain rule sees them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from jointfit.maps import Affine, ClassScores, Composed, SoftAssignment
from jointfit.rows import Array, Block, Column, cast, namespace
from jointfit.solvers.layout import AFFINE, CLASS_TOTALS, SHARES, KernelLayer
from jointfit.solvers.span import Gradients, Parameters, Unit, Visit

# The values' Adam steps, beside those of the prototypes.
VALUES_STEP = 0.33
# Adam moves all weights of an axis at once, so their steps fall by this power of the columns.
AXES_POWER = 0.75


@dataclass(frozen=True, eq=False)
class PrototypeUnit(Unit):
    """``softmax(-gamma * ||(x - origin) @ axes - prototype||^2) @ values``, or class scores.

    Attributes
    ----------
    axes : ndarray of shape (features, n_axes)
    prototypes : ndarray of shape (n_prototypes, n_axes)
    values : ndarray of shape (n_prototypes, outputs) or None
        None if the outputs are `scores`.
    spread : float
        The root of the inputs' mean variance.
    axes_step : float
        Their Adam steps beside those of the prototypes, for 16 columns of unit variance.
    centred : bool
        Whether the unit is handed its dense inputs less `origin`.
    """

    origin: np.ndarray
    axes: np.ndarray
    prototypes: np.ndarray
    gamma: float
    spread: float
    values: Any = None
    scores: ClassScores | None = None
    axes_step: float = 0.12
    centred: bool = False

    @property
    def shares(self) -> tuple[Affine, SoftAssignment]:
        project = Affine(self.axes, np.zeros(self.axes.shape[1]), self.origin)
        return project, SoftAssignment(self.prototypes, self.gamma)

    @property
    def model(self) -> Composed:
        if self.scores is not None:
            return Composed((*self.shares, self.scores))
        count, width = self.values.shape
        return Composed((*self.shares, Affine(self.values, np.zeros(width), np.zeros(count))))

    def parameters(self) -> Parameters:
        shared = {"axes": self.axes, "prototypes": self.prototypes, "log_gamma": np.log(self.gamma)}
        return shared if self.scores else shared | {"values": self.values}

    def with_parameters(self, parameters: Parameters) -> Self:
        arrays = {name: array for name, array in parameters.items() if name != "log_gamma"}
        return replace(self, gamma=float(np.exp(parameters["log_gamma"])), **arrays)

    def as_first(self, inputs: Column) -> tuple[Self, Column]:
        def centred(block: Block) -> Array:
            X = inputs(block)
            return X if sparse.issparse(X) else X - cast(self.origin, X)

        return replace(self, centred=True), centred

    def scales(self, visit: Visit, weight: np.ndarray) -> Parameters:
        step = self.axes_step / self.spread * min(16 / len(self.axes), 1) ** AXES_POWER
        scales = {"axes": step}
        if self.scores:
            return scales
        return scales | {"values": VALUES_STEP * np.sqrt(self.values.var(axis=0).mean()) or 1.0}

    def layers(self, *, is_sparse: bool) -> list[KernelLayer]:
        project = KernelLayer(
            AFFINE, "axes", origin=self.origin if is_sparse or not self.centred else None
        )
        if self.scores is None:
            return [
                project,
                KernelLayer(SHARES, "prototypes", "log_gamma"),
                KernelLayer(AFFINE, "values"),
            ]
        # Prototypes are laid out class by class.
        starts = np.searchsorted(self.scores.classes, np.arange(self.scores.n_classes + 1))
        return [project, KernelLayer(CLASS_TOTALS, "prototypes", "log_gamma", classes=starts)]

    def forward(self, parameters: Parameters, X: Array, random: Any = None) -> Visit:
        axes = cast(parameters["axes"], X)
        if is_sparse := sparse.issparse(X):
            Z = X @ axes - cast(self.origin, X) @ axes
        else:
            X = X if self.centred else X - cast(self.origin, X)
            Z = X @ axes
        xp, is_noisy = namespace(Z), random is not None and self.noise > 0
        if is_noisy:
            draws, root, lifted = _projected_noise(parameters["axes"], Z, self.noise, random)
            Z += draws @ root
        assign = SoftAssignment(parameters["prototypes"], np.exp(parameters["log_gamma"]))
        shares = assign(Z)
        if self.scores is None:
            values = cast(parameters["values"], Z)
            output = shares @ values
        else:
            local = self.scores.linearize(shares)
            output = local.output

        def backward(grad_output: Array) -> Gradients:
            own = {} if self.scores else {"values": (grad_output.T @ shares).T}
            found = assign.gradients(
                Z, shares, local.pullback(grad_output) if self.scores else grad_output @ values.T
            )
            drawn = found.inputs()
            slope = X.T @ drawn
            if is_sparse:
                slope -= np.outer(cast(self.origin, X), xp.sum(drawn, axis=0))
            if is_noisy:
                slope += axes @ (lifted @ (draws.T @ drawn))
            own |= {"axes": slope, "prototypes": found.centers, "log_gamma": found.log_gamma}
            return own, lambda: drawn @ axes.T

        return Visit(output, backward)


def _projected_noise(axes: np.ndarray, Z: Array, size: float, random: Any) -> tuple[Array, ...]:
    """Draw what noise on the inputs becomes on the axes, which is far less to draw.

    With ``axes = Q R``, only the noise ``size * draws @ Q'`` reaches them. Return `draws`,
    ``size * R`` and ``size * inv(R)``.
    """
    gram = (axes.T @ axes).astype(np.float64)
    gram.flat[:: len(gram) + 1] += 1e-6 * gram.trace() + 1e-30
    root = np.linalg.cholesky(gram).T
    draws = random.standard_normal(tuple(Z.shape), np.float32)
    return tuple(cast(part, Z) for part in (draws, size * root, size * np.linalg.inv(root)))
