"""The radial-basis-function stage."""

from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from jointfit.losses import Loss
from jointfit.maps import GaussianBasis
from jointfit.rows import Array, Block, Column, Rows, check_memory, features_of, targets_of
from jointfit.solvers.centers import lloyd_step, mean_squared_distance, place_centers
from jointfit.solvers.design import Design, Factored, Shifted
from jointfit.solvers.smoothing import Smoothing, choose_ridge, count_distinct, descend
from jointfit.stages.base import Stage, Traits, check_number
from jointfit.stages.convex import ConvexFit
from jointfit.stages.fit import Context, Fit
from jointfit.stages.foreign import count_weights
from jointfit.stages.ridge import RidgeFit, mean_error

MOST_CENTERS = 2000
# Inputs that move need a new Gram matrix in every W step.
MOST_MOVING_CENTERS = 400
PILOT_ROWS = 3000
PILOT_CENTERS = 500
# Above this many basis values, they are held in float32 whatever the dtype of the data.
MOST_DOUBLE = 500_000
FIRST_RIDGE = 1e-3
STEPS_BETWEEN_KMEANS = 4
LEAST_RIDGE = 1e-5
# A decoder is fitted to codes that are more exact than those of new rows will be, so
# cross-validation on them chooses too sharp a fit. These bounds hold it back.
DECODER_SHARPNESS = 1.1  # gamma times the mean squared distance, over the root of the rows
DECODER_RIDGE = 3e-3


class RBF(Stage):
    """Gaussian basis functions ``exp(-gamma * ||x - center||^2)``, then an affine map.

    Distances treat all columns alike, so scale columns that are in different units first.
    After another trained stage, the centres follow their moving input by k-means.

    Parameters
    ----------
    n_components : int, default=None
        The number of outputs. None: the width of the target.
    n_centers : int or "auto", default="auto"
        At most one for each distinct row. "auto": up to 2,000; fewer for few rows or columns,
        and 400 at most when another trained stage comes first.
    rows_per_center : int, default=1
        Every centre is the mean of at least this many distinct rows. With 1, a centre may be a
        training row, which model files and exports then hold.
    gamma : float or "auto", default="auto"
        "auto" chooses it by generalised cross-validation on a sample.
    ridge : float or "auto", default="auto"
        Multiplies ``||coef_||^2 / 2`` beside the mean loss. "auto" chooses it by generalised
        cross-validation.
    random_state : int, RandomState or None, default=None
        Draws the centres. In a chain, None takes a seed from the chain's `random_state`.

    Attributes
    ----------
    centers_ : array of shape (n_centers, n_features)
        Sparse if the data were.
    coef_ : ndarray of shape (n_components, n_centers)
    intercept_ : ndarray of shape (n_components,)
    gamma_, ridge_ : float
    n_components_ : int
    """

    _traits = Traits(
        chain_rule=True, any_loss=True, reads_distances=True, on_device=True, countable=True
    )

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_centers: int | str = "auto",
        rows_per_center: int = 1,
        gamma: float | str = "auto",
        ridge: float | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.n_centers = n_centers
        self.rows_per_center = rows_per_center
        self.gamma = gamma
        self.ridge = ridge
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self, "n_centers", Integral, 1, also="auto")
        check_number(self, "rows_per_center", Integral, 1)
        check_number(self, "gamma", Real, 0, also="auto", strict=True)
        check_number(self, "ridge", Real, 0, also="auto")

    def _count(
        self, n_rows: int, n_features: int, most: int = MOST_CENTERS, decodes: bool = False
    ) -> int:
        if self.n_centers != "auto":
            return int(self.n_centers)
        if decodes:
            return int(min(MOST_MOVING_CENTERS, max(n_rows / 2, 200)))
        return int(min(most, max(n_rows / 2, 200), 30 * 2 ** min(n_features, 10)))

    def _check_width(self, width: int, n_rows: int, n_features: int) -> None:
        most = min(n_rows, self._count(n_rows, n_features))
        if self.n_components is not None and width > most:
            raise ValueError(
                f"n_components={width} is more than {most} centres on {n_rows} sample(s) can "
                f"fill. Set it to at most {most}, or use more centres and rows."
            )

    def _prepare(self, rows: Rows, inputs: Column, surrogate: Column, context: Context) -> RidgeFit:
        n_features = rows.collect(inputs, np.arange(1)).shape[1]
        count, seed, decodes = (
            count_distinct(rows, inputs, surrogate),
            context.seed,
            _decodes(context),
        )
        most = MOST_CENTERS if inputs is features_of else MOST_MOVING_CENTERS
        n_centers = self._count(count, n_features, most, decodes)
        # The sum, a block's share of it, and its Cholesky factor.
        needs = {"the Gram matrix of the RBF's centres": 20 * min(n_centers, count) ** 2}
        check_memory(needs, "Lower n_centers")
        centers = place_centers(rows, inputs, n_centers, seed, self.rows_per_center)
        if self.gamma != "auto":
            gamma, relative = float(self.gamma), FIRST_RIDGE
        else:
            gamma, relative = _pilot(
                rows, inputs, surrogate, centers, _precision(rows, centers), seed
            )
        if decodes and self.gamma == "auto":
            index = rows.sample(PILOT_ROWS, seed)
            spread = mean_squared_distance(rows.collect(inputs, index), rows.weights(index)) or 1.0
            gamma = min(gamma, DECODER_SHARPNESS * count**0.5 / spread)
        basis = GaussianBasis.around(centers, gamma)
        return self._on(basis, rows, inputs, surrogate, relative, context)

    def _prepare_near(self, rows: Rows, surrogate: Column, near: Any, context: Context) -> Fit:
        # The steps before have adapted to these very basis functions. An automatic number of them
        # is an exception, since it is larger for the last fit than for the iterations.
        if near is None or (self.n_centers == "auto" and not _decodes(context)):
            return super()._prepare_near(rows, surrogate, None, context)
        return self._on(near.basis, rows, features_of, surrogate, FIRST_RIDGE, context)

    def _under(self, fit: Fit, surrogate: Column, loss: Loss, width: int) -> Fit:
        return ConvexFit.like(fit, loss, width)

    def _on(
        self,
        basis: GaussianBasis,
        rows: Rows,
        inputs: Column,
        surrogate: Column,
        relative: float,
        context: Context,
    ) -> RidgeFit:
        """Prepare the readout of `basis`. A search for the ridge begins at `relative`."""
        dtype = _precision(rows, basis.spokes)
        design = _design(rows, inputs, basis, dtype)
        if self.ridge == "auto":
            least = DECODER_RIDGE if _decodes(context) else LEAST_RIDGE
            count = count_distinct(rows, inputs, surrogate)
            ridge = _smoothing(rows, design, surrogate, max(relative, least), count, least).penalty
        else:
            ridge = np.full(len(design.mean), float(self.ridge))
        # A k-means step could leave a centre with fewer rows.
        if inputs is features_of or self.rows_per_center > 1:
            return RidgeFit(design, ridge, self.ridge == "auto", basis)
        return MovingFit(design, ridge, self.ridge == "auto", basis, inputs=inputs, dtype=dtype)

    def _describe(self, fit: Any) -> None:
        self.centers_ = fit.basis.centers
        self.gamma_ = fit.basis.gamma
        self.coef_ = fit.readout.weight.T
        self.intercept_ = fit.readout.intercept + self._offset
        self.ridge_ = float(fit.ridge[0])

    def _count_parameters(self) -> int:
        return count_weights(self) + int(self.centers_.size)

    def _summary(self) -> str:
        return f" ({self.centers_.shape[0]} centres, gamma {self.gamma_:.3g})"


def _decodes(context: Context) -> bool:
    return context.reconstructs and context.is_last


@dataclass(frozen=True, eq=False)
class MovingFit(RidgeFit):
    """A network whose inputs move. Now and then, a W step begins with a k-means step."""

    inputs: Any = None
    dtype: Any = None
    moves: int = 0

    @property
    def _is_due(self) -> bool:
        return self.moves % STEPS_BETWEEN_KMEANS == STEPS_BETWEEN_KMEANS - 1

    def moved(self, rows: Rows) -> Self:
        later = replace(self, moves=self.moves + 1)
        return later if later._is_due else RidgeFit.moved(later, rows)

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        if not self._is_due:
            return super().step(rows, targets, mu)
        model: Any = self.model
        inputs, fit = self.inputs, replace(self, moves=0)
        before = mu / 2 * mean_error(rows, lambda b: model(inputs(b)), targets) + self.cost()
        centers = lloyd_step(rows, inputs, model.basis.centers)
        basis = GaussianBasis.around(centers, model.basis.gamma)
        trial = replace(fit, basis=basis, design=_design(rows, inputs, basis, self.dtype))
        trial = trial.step(rows, targets, mu)
        # k-means knows nothing of the targets, so its centres can be worse.
        if mu / 2 * mean_error(rows, trial.outputs, targets) + trial.cost() <= before:
            return trial
        return RidgeFit.moved(fit, rows).step(rows, targets, mu)


def _precision(rows: Rows, centers: Array) -> type:
    return np.float32 if rows.n_rows * centers.shape[0] > MOST_DOUBLE else np.float64


def _design(rows: Rows, inputs: Column, basis: GaussianBasis, dtype: type) -> Design:
    def values(block: Block) -> Array:
        return basis(inputs(block), dtype)

    # Basis functions overlap too much for conjugate gradients, however many there are.
    return Factored(rows, Shifted(rows, values, dtype))


def _smoothing(
    rows: Rows, design: Design, surrogate: Column, relative: float, count: int, least: float
) -> Smoothing:
    first = np.full(len(design.variance), relative * (design.variance.mean() or 1.0))
    lowest = round(2 * np.log10(least / relative))
    return choose_ridge(rows, design, design.moments(rows, surrogate), first, count, lowest=lowest)


def _pilot(
    rows: Rows, inputs: Column, surrogate: Column, centers: Array, dtype: type, seed: int
) -> tuple[float, float]:
    """Choose gamma with a smaller network on a sample. Return it with its relative ridge."""
    index = rows.sample(PILOT_ROWS, seed)
    weight = rows.weights(index)
    X = rows.collect(inputs, index)
    sample = Rows(X, rows.collect(surrogate, index), weight)
    unit = 1 / (mean_squared_distance(X, weight) or 1.0)
    count, relative = count_distinct(sample, features_of, targets_of), {}

    @cache
    def error(octave: int) -> float:
        basis = GaussianBasis.around(centers[:PILOT_CENTERS], 2 * unit * 2.0**octave)
        design = _design(sample, features_of, basis, dtype)
        smoothing = _smoothing(sample, design, targets_of, FIRST_RIDGE, count, LEAST_RIDGE)
        relative[octave] = smoothing.penalty[0] / (design.variance.mean() or 1.0)
        return smoothing.error

    best = descend(error, -4, 8, gain=5e-3)
    # The minimum of a parabola through three octaves does not jump when two of them nearly tie.
    below, at, above = (error(best + offset) for offset in (-1, 0, 1))
    bend = below - 2 * at + above
    octave = best + (np.clip((below - above) / (2 * bend), -1, 1) if 0 < bend < np.inf else 0)
    # The full network has more centres, and they can afford to be narrower.
    crowding = max(centers.shape[0] / PILOT_CENTERS, 1) ** 0.25
    return float(2 * unit * 2.0**octave * crowding), relative[best]
