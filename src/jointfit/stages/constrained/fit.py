"""A constrained stage during training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from jointfit.graph.quantized import Quantized
from jointfit.losses import Loss
from jointfit.maps import Affine, Composed
from jointfit.rows import Array, Block, Column, Rows, cast
from jointfit.solvers.constraints import Projector, WeightLimits
from jointfit.solvers.descent import Descent
from jointfit.solvers.design import Design
from jointfit.solvers.span import TrainingSchedule, Unit
from jointfit.stages.constrained.subsets import sparse_least_squares
from jointfit.stages.fit import Context, Fit

# For stages that have no schedule of their own.
BATCH_SIZE, PASSES, LEAST_STEPS, MOST_STEPS, RATE = 256, 50, 400, 4000, 0.1
# A W step that goes on from an earlier one.
LATER_STEPS = 40
# In standard deviations of the outputs: the largest intercept that takes the place of an origin,
# and the largest that is rounded to float16.
MOST_FOLDED, MOST_HALVED = 1000, 32
HALF_RANGE = 1e-3, 1e3
MOST_SUBSET = 32


@dataclass(frozen=True, eq=False)
class ConstrainedFit(Fit):
    """`free` is the stage's own fit, and the model is its projection.

    Attributes
    ----------
    limits : dict
        By the name of a parameter of the stage's unit.
    variance : ndarray of shape (features,)
        Of the inputs.
    is_affine : bool
        Whether the stage is an affine map, with no nonlinearity after it.
    codes : mapping or None
        If `free` meets the constraints already, its parameters of few bits, as integers.
    """

    free: Any
    limits: dict[str, WeightLimits]
    inputs: Column
    variance: np.ndarray
    context: Context
    schedule: TrainingSchedule
    is_affine: bool
    loss: Loss = Fit.loss
    codes: Mapping[str, Quantized] | None = None

    @cached_property
    def projected(self) -> Self:
        if self.free.model is None or self.codes is not None:
            return self
        unit = self.unit()
        return self.with_unit(unit.projected(unit.parameters()))

    @property
    def inner(self) -> Any:
        """The stage's own fit, with weights that meet the constraints."""
        return self.projected.free

    @cached_property
    def model(self) -> Any:
        model = self.inner.model
        if not any(limits.bits for limits in self.limits.values()):
            return model
        return _with_first(model, self._compact)

    def _compact(self, affine: Affine) -> Affine:
        """Drop the origin, which takes more room than the weights, and shorten the intercept."""
        spread = np.sqrt(np.mean(self.variance @ affine.weight**2)) or 1.0
        if (abs(affine.origin) @ abs(affine.weight)).max() > MOST_FOLDED * spread:
            return affine
        intercept, (least, most) = affine.intercept, HALF_RANGE
        if abs(intercept).max() < MOST_HALVED * spread and least < spread < most:
            intercept = intercept.astype(np.float16).astype(float)
        return Affine(affine.weight, intercept, np.zeros(len(affine.origin)))

    def outputs(self, block: Block) -> Array:
        return self.inner.outputs(block)

    def _over(self, free: Fit, codes: Mapping[str, Quantized] | None = None) -> Self:
        return replace(self, free=free, codes=codes)

    def start(self, rows: Rows, width: int, context: Context) -> Self | None:
        if self.is_affine and (context.is_last or context.cheap_init):
            design, random = self.free.design, np.random.default_rng(context.seed)
            W = random.standard_normal((len(design.mean), width)) * (not context.is_last)
            W /= np.sqrt(design.variance.sum()) or 1.0
            return self._over(replace(self.free, readout=design.affine(W, np.zeros(width))))
        own = self.free.start(rows, width, context)
        if (coder := getattr(own, "coder", None)) is not None:
            own = own.resumed(self._uncentred(coder))
        elif own is not None and "axes" in self.limits:
            parameters = (unit := own.unit()).parameters()
            signs = self.limits["axes"].signs(parameters["axes"])
            turned = {name: signs * parameters[name] for name in ("axes", "prototypes")}
            own = own.with_unit(unit.with_parameters(parameters | turned))
        return None if own is None else self._over(own)

    def _uncentred(self, coder: Any) -> Any:
        """Put words in the input's own coordinates, unless that would only waste their bits."""
        is_far = np.mean(coder.origin**2) > np.mean(coder.words**2)
        if is_far and not self.limits["words"].selects:
            return coder
        return replace(coder, words=coder.words + coder.origin, origin=0 * coder.origin)

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        """Solve least squares where that is possible, and else take Adam steps."""
        limits = self.limits.get("weights")
        is_exact = self.is_affine and self.loss.is_quadratic
        if is_exact and limits and self.free.model is None and not self.context.is_last:
            targets = self._turned(rows, targets, limits)
        if is_exact and limits is not None and 0 < (limits.max_inputs or 0) <= MOST_SUBSET:
            design, ridge = self.free.least_squares()
            moments, size = design.moments(rows, targets), limits.max_inputs or 0
            W = sparse_least_squares(
                rows, design, moments.cross, ridge / mu, size, limits.nonnegative
            )
            return self._over(replace(self.free, readout=design.affine(W, moments.mean)))
        fit, schedule = self, self.schedule._replace(steps=LATER_STEPS)
        if self.free.model is None:
            fit, schedule = self._over(self.free.step(rows, targets, mu)), self.schedule
        unit = replace(fit.unit(), schedule=schedule._replace(rate=schedule.rate / 3))
        descent = Descent([unit], self.loss, self.inputs, seed=self.context.seed)
        return fit.with_unit(descent.step(rows, targets, mu=mu)[0])

    def _turned(self, rows: Rows, targets: Column, limits: WeightLimits) -> Column:
        """A first layer's start has arbitrary signs, so take those that suit the constraints."""
        if not limits.nonnegative:
            return targets
        signs = limits.signs(self.free.step(rows, targets).model.weight)
        return lambda block: (T := targets(block)) * cast(signs, T)

    def unit(self, *, fixed_inputs: bool = False) -> Unit:
        unit = self.free.unit(fixed_inputs=fixed_inputs)
        names = self.limits.keys() & unit.parameters().keys()
        constraints = {name: Projector(self.limits[name]) for name in names}
        return replace(unit, constraints=constraints, schedule=unit.schedule or self.schedule)

    def with_unit(self, unit: Any) -> Self:
        return self._over(self.free.with_unit(unit), unit.codes)

    def resumed(self, model: Any) -> Self:
        if self.is_affine:
            return self._over(replace(self.free, readout=self.free.design.adopted(model)))
        return self._over(self.free.resumed(_with_first(model, _with_origin)))

    def rescaled(self, units: np.ndarray) -> Self:
        """Return the fit whose outputs are these, times `units`."""
        codes = times(self.projected.codes or {}, "weights" if self.is_affine else "values", units)
        if not self.is_affine:
            return self._over(self.inner.rescaled(units), codes)
        readout = self.inner.readout
        readout = Affine(readout.weight * units, readout.bias * units, readout.origin)
        return self._over(replace(self.inner, readout=readout), codes)

    def with_weights(self, W: np.ndarray) -> Self:
        """Return the affine fit whose free weights are these."""
        readout = self.free.design.affine(W, np.zeros(W.shape[1]))
        return self._over(replace(self.free, readout=readout))

    def moved(self, rows: Rows) -> Self:
        return replace(self, free=self.free.moved(rows))

    def cost(self) -> float:
        return float(self.inner.cost())

    def with_curvature(self, curvature: float) -> Self:
        return replace(self, free=self.free.with_curvature(curvature))

    def with_activation(self, activated: bool = True) -> Self:
        return replace(self, free=self.free.with_activation(activated))

    def least_squares(self) -> tuple[Design, np.ndarray] | None:
        return self.free.least_squares()


def times(codes: Mapping[str, Quantized], name: str, factors: np.ndarray) -> dict[str, Quantized]:
    """Return the codes after the columns of the matrix `name` have been multiplied."""
    scaled = {key: one.times(factors) if key == name else one for key, one in codes.items()}
    return {key: one for key, one in scaled.items() if isinstance(one, Quantized)}


def schedule_for(n_rows: int) -> TrainingSchedule:
    steps = np.clip(PASSES * n_rows // BATCH_SIZE, LEAST_STEPS, MOST_STEPS)
    return TrainingSchedule(int(steps), BATCH_SIZE, RATE)


def _with_first(model: Any, change: Any) -> Any:
    """Apply `change` to the affine map that a model begins with, if it does."""
    if isinstance(model, Composed):
        return Composed((_with_first(model.maps[0], change), *model.maps[1:]))
    return change(model) if isinstance(model, Affine) else model


def _with_origin(affine: Affine) -> Affine:
    """Return the same map, with as much of its bias as can be in its origin."""
    shift = np.linalg.lstsq(affine.weight.T, affine.bias)[0]
    return Affine(affine.weight, affine.bias - shift @ affine.weight, affine.origin - shift)
