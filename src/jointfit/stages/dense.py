"""The stage of a neural network: an affine map, then a nonlinearity."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from jointfit.losses import Squared
from jointfit.maps import Activation, Affine, Composed
from jointfit.maps.activation import RANGES
from jointfit.rows import Array, Block, Column, Rows, features_of
from jointfit.solvers.conjugate import conjugate_gradients
from jointfit.solvers.descent import Descent
from jointfit.solvers.design import make_design
from jointfit.solvers.readout import Readout
from jointfit.stages.base import Stage, Traits, check_number
from jointfit.stages.fit import Context
from jointfit.stages.linear import AFFINE
from jointfit.stages.ridge import RidgeFit, mean_error
from jointfit.stages.sample import RowSample

# The spread of a unit's first inputs: enough to bend, too little to saturate.
SPREAD = {"sigmoid": 1.0, "tanh": 0.5, "relu": 1.0}
POWER_STEPS = 4
MARGIN = 0.1
FIRST_STEPS = 60
LATER_STEPS = 5


class Dense(Stage):
    """An affine map and then a nonlinearity, ``activation(X @ coef_.T + intercept_)``.

    Fitted alone or as the last step, it minimises
    ``mean(||y - output||^2) / 2 + ridge / 2 * ||coef_||^2``, so `y` must lie in the activation's
    range. Inside a chain it starts from a randomly rotated PCA of its input. Scale columns that
    are in different units first.

    Parameters
    ----------
    n_components : int, default=None
        The number of units. None: the width of the target.
    activation : {"sigmoid", "tanh", "relu"}, default="sigmoid"
    ridge : float or "auto", default="auto"
        The weight decay. "auto" grows with the input's total variance, and falls with the number
        of rows. As a classifier's first trained step, it also puts noise on dense inputs in
        minibatch steps.
    mask : array-like of shape (n_components, n_features), default=None
        Where it is zero or False, `coef_` is zero.

    Attributes
    ----------
    coef_ : ndarray of shape (n_components, n_features)
    intercept_ : ndarray of shape (n_components,)
    ridge_ : float
    n_components_ : int
    """

    _matrices = ("weights",)

    def __init__(
        self,
        n_components: int | None = None,
        *,
        activation: str = "sigmoid",
        ridge: float | str = "auto",
        mask: Any = None,
    ) -> None:
        self.n_components = n_components
        self.activation = activation
        self.ridge = ridge
        self.mask = mask

    @property
    def _traits(self) -> Traits:
        activation = Activation(self.activation)
        return AFFINE._replace(activation=activation, affine=False, names_inputs=False, pools=True)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self, "ridge", Real, 0, also="auto")
        if not (isinstance(self.activation, str) and self.activation in RANGES):
            raise ValueError(
                f"activation must be one of {list(RANGES)}; got {self.activation!r}. "
                "For none, use Linear."
            )
        if self.mask is not None and not np.isin(self.mask, (0, 1)).all():
            raise ValueError("mask must be a dense array of booleans, or of zeros and ones.")

    def _prepare(
        self, rows: Rows, inputs: Column, surrogate: Column, context: Context
    ) -> "DenseFit":
        design, mask = make_design(rows, inputs), None
        n_features = len(design.mean)
        if self.mask is not None:
            width = self.n_components or rows.collect(surrogate, np.arange(1)).shape[1]
            if np.shape(self.mask) != (width, n_features):
                raise ValueError(
                    f"mask has shape {np.shape(self.mask)}, but there are {width} unit(s) and "
                    f"{n_features} input(s). Give it the shape of coef_, {(width, n_features)}."
                )
            mask = np.asarray(self.mask, dtype=bool).T
        # As a prior, this lets each unit's input spread by about one.
        automatic = self.ridge == "auto"
        ridge = design.variance.sum() / rows.total_weight if automatic else float(self.ridge)
        ridges = np.full(n_features, ridge)
        fit = DenseFit(design, ridges, automatic, activation=self._traits.activation, mask=mask)
        if automatic and context.classes and inputs is features_of and not rows.is_sparse:
            sample = RowSample.of(rows, inputs, surrogate, True, context.seed)
            return replace(fit, noise=sample.neighbours().noise if sample.is_one_hot else 0.0)
        return fit

    def _describe(self, fit: "DenseFit") -> None:
        self.coef_ = fit.readout.weight.T
        self.intercept_ = fit.readout.intercept
        self.ridge_ = float(fit.ridge[0])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # the outputs cannot leave the activation's range
        return tags


@dataclass(frozen=True, eq=False)
class DenseFit(RidgeFit):
    """Unless it is `activated`, the fit stops before its activation, and is plain least squares.

    An automatic ridge that no chain has `scaled` is scaled by the fit's own squared error.
    """

    activation: Any = None
    mask: np.ndarray | None = None
    activated: bool = True
    scaled: bool = False
    noise: float = 0.0

    @property
    def model(self) -> Any:
        if self.readout is None or not self.activated:
            return self.readout
        return Composed((self.readout, self.activation))

    def outputs(self, block: Block) -> Array:
        scores = super().outputs(block)
        return self.activation(scores) if self.activated else scores

    def with_activation(self, activated: bool = True) -> Self:
        return replace(self, activated=activated)

    def start(self, rows: Rows, width: int, context: Context) -> Self:
        """Rotate the leading principal components, or else random axes, into `width` units."""
        design, random = self.design, np.random.default_rng(context.seed)
        n_features = len(design.mean)
        rank = min(width, n_features)
        axes = np.linalg.qr(random.standard_normal((n_features, rank)))[0]
        for _ in range(0 if context.random_start or rank == n_features else POWER_STEPS):
            axes = np.linalg.qr(design.times(rows, design.times(rows, axes)))[0]
        W = self._masked(axes @ np.linalg.qr(random.standard_normal((width, rank)))[0].T)
        variance = np.sum(W * design.times(rows, W)) / width
        spread = SPREAD[self.activation.name]
        W *= spread / np.sqrt(variance) if variance > 0 else 0.0
        # Few inputs leave few directions, so the units must differ in where they bend.
        bias = spread / np.sqrt(rank) * random.standard_normal(width)
        return replace(self, readout=design.affine(W, bias))

    def resumed(self, model: Any) -> Self:
        W, intercept = self._masked(model.maps[0].weight), model.maps[0].intercept
        return replace(self, readout=self.design.adopted(Affine(W, intercept, np.zeros(len(W)))))

    def _masked(self, W: np.ndarray) -> np.ndarray:
        return W if self.mask is None else W * self.mask

    def unit(self, *, fixed_inputs: bool = False) -> Readout:
        after = Composed((self.activation,) if self.activated else ())
        unit = super().unit(fixed_inputs=fixed_inputs)
        return replace(unit, mask=self.mask, after=after, noise=self.noise)

    def with_curvature(self, curvature: float) -> Self:
        return replace(super().with_curvature(curvature), scaled=True)

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        if not self.activated:
            return self._least_squares(rows, targets, mu)
        fit, activation = self, self.activation
        if self.readout is None:
            fit = self._least_squares(rows, lambda b: activation.inverse(targets(b), MARGIN), mu)
        if fit.automatic and not fit.scaled:
            fit = fit.with_curvature(mean_error(rows, fit.outputs, targets) / len(fit.readout.bias))
        descent = Descent([fit.unit(fixed_inputs=True)], Squared(), fit.design.shifted.features)
        steps = FIRST_STEPS if self.readout is None else LATER_STEPS
        return fit.with_unit(descent.step(rows, targets, steps, mu)[0])

    def _least_squares(self, rows: Rows, targets: Column, mu: float) -> Self:
        design, penalty = self.design, self.ridge / mu
        moments = design.moments(rows, targets)
        start = None if self.readout is None else self.readout.weight
        if self.mask is None:
            W = design.solve(rows, moments.cross, penalty, start)
        else:
            # A zero in the preconditioner keeps its weight out of every direction.
            diagonal = np.where(design.variance > 0, design.variance + penalty, np.inf)
            W = conjugate_gradients(
                lambda V: (design.times(rows, V.T) + penalty[:, None] * V.T).T,
                moments.cross.T,
                None if start is None else start.T,
                scaling=self.mask.T / diagonal,
                steps=FIRST_STEPS if start is None else 2 * LATER_STEPS,
                tolerance=1e-6,
            ).T
        return replace(self, readout=design.affine(W, moments.mean))
