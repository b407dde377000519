"""The state of the method from one start, with its Z step and its W step.

With coordinates z_k after layer k, and x before the first, both steps lower
``mean(loss(last(z_K), y)) + mu / 2 * sum_k mean(||z_k - layer_k(z_(k-1))||^2)``
plus the penalties on the parameters. A layer without coordinates joins the next step in a span,
which stands in this sum as one layer does.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jointfit.losses import Squared
from jointfit.maps import Composed
from jointfit.nested.chain import Layer
from jointfit.nested.domains import domain_of
from jointfit.nested.failures import naming
from jointfit.nested.method.multipliers import Multipliers, shifted
from jointfit.nested.planner import Plan
from jointfit.nested.settings import Settings
from jointfit.rows import Array, Block, Column, Rows, as_float, features_of
from jointfit.solvers.descent import Descent
from jointfit.stages.base import Stage
from jointfit.stages.fit import Context, Fit
from jointfit.stages.ridge import mean_error
from jointfit.steps import Step

# Outputs whose mean square has grown this much are diverging.
RUNAWAY = 1e8


def coordinates(k: int) -> Column:
    return lambda block: block.state[k]


def anchors(k: int) -> Column:
    """Layer k's own outputs, which the penalty ties its coordinates to."""
    return lambda block: block.state["anchor", k]


def then(column: Column, function: Any) -> Column:
    return lambda block: function(column(block))


@dataclass
class LayerState:
    """One layer of a run."""

    layer: Layer
    fit: Fit
    width: int
    first_size: float
    """The mean squared length of its outputs at first, plus one."""
    passes: list[Step]
    """The steps between it and the next, fitted once."""
    onward: Composed
    """The same as one map, after the layer's activation if the coordinates sit before that."""
    stand_in: Fit | None = None
    """What steers its coordinates, if the next layer cannot."""


@dataclass
class Run:
    """Parameters and coordinates. Layer k's coordinates are ``block.state[k]`` in `rows`.

    Steps are numbered from the first layer. The last, after the layers, is the head's `guide`.
    """

    start: str
    plan: Plan
    settings: Settings
    rows: Rows
    layers: list[LayerState] = field(default_factory=list)
    guide: Fit = field(init=False)
    descents: dict[range, Descent] = field(default_factory=dict)
    multipliers: Multipliers | None = None
    noise: float | None = None
    """The validation error to which the weight decay is scaled."""

    @property
    def fits(self) -> list[Fit]:
        return [*(state.fit for state in self.layers), self.guide]

    def set_fit(self, k: int, fit: Fit) -> None:
        if k == len(self.layers):
            self.guide = fit
        else:
            self.layers[k].fit = fit

    def z_step(self, mu: float) -> None:
        """Move each row's coordinates, from the last layer back to the first."""
        for k in reversed(self.plan.placed):
            self.rows.store(("before", k), coordinates(k))
            self.rows.store(k, self._solution(k, mu))
        for k in self.plan.placed:
            self.normalise(k)

    def _solution(self, k: int, mu: float) -> Column:
        solver, model, end = self.plan.links[k].z_step.solve, self.model(k), self.plan.reach(k)
        loss, targets, stand_in = (
            self.fits[end].loss,
            self.targets(end, mu),
            self.layers[k].stand_in,
        )
        # Between two layers both terms carry mu, which cancels.
        weight = mu if end == len(self.layers) else 1.0

        def solve(block: Block) -> Array:
            T, anchor = targets(block), shifted(anchors(k)(block), block, k, 1 / mu)
            if stand_in is not None:
                # A stand-in lends only its slope: the residual is the real layer's.
                T = T + stand_in.outputs(block) - anchors(end)(block)
            return solver(model, loss, T, anchor, block.state[k], weight)

        return solve

    def w_step(self, mu: float) -> None:
        """Fit each span and each stand-in to the coordinates around it."""
        *inner, last = self.plan.spans

        def refit(span: range) -> None:
            self._refit(span, self.extrapolated(span[-1], mu), mu, mu)
            self.rows.store(("anchor", span[-1]), self._outputs(span))
            if not self.size(span[-1]) <= RUNAWAY * self.layers[span[-1]].first_size:
                raise FloatingPointError("its outputs diverged")

        # Given the coordinates, the spans are independent.
        self.rows.concurrently(refit, inner)
        self._refit(last, self.plan.head.objective.targets, 1.0, mu)
        for k, state in enumerate(self.layers):
            if state.stand_in is not None:
                with naming(self.plan.links[k].name):
                    moved = state.stand_in.moved(self.rows)
                    state.stand_in = moved.step(self.rows, coordinates(k + 1))
        if self.multipliers is not None:
            self.multipliers.update(self.rows, mu)

    def _refit(self, span: range, targets: Column, weight: float, mu: float) -> None:
        """The W step of one span, whose loss has `weight`."""
        k, pace = span[0], self.plan.pace
        with naming(self.plan.links[k - 1].name if k else self.layers[0].layer.step.name):
            if span not in self.descents:
                fit = self.fits[k].moved(self.rows) if k else self.fits[k]
                self.set_fit(k, fit.step(self.rows, targets, weight))
                return
            # A larger mu means a shorter Z step. Without coordinates, it shortens the W step.
            caution = 1.0 if self.plan.placed else max(mu / pace.mu, 1.0)
            units = self.descents[span].step(self.rows, targets, pace.steps, weight, caution)
            for k, unit in zip(span, units, strict=True):
                self.set_fit(k, self.fits[k].with_unit(unit))

    def objective(self, mu: float) -> float:
        """Return the penalised objective."""
        loss, targets, placed = self.guide.loss, self.plan.head.objective.targets, self.plan.placed
        scores = self.scores(coordinates)

        def total(block: Block) -> Array:
            values = loss.values(scores(block), targets(block))
            for k in placed:
                values = values + mu * Squared().values(anchors(k)(block), block.state[k])
            return as_float(block.weight, np.float64) @ as_float(values, np.float64)

        return float(self.rows.map_sum(total) + sum(fit.cost() for fit in self.fits))

    def scores(self, source: Callable[[int], Column]) -> Column:
        """The guide's outputs, from the `coordinates` or the `anchors` that come last."""
        if placed := self.plan.placed:
            return then(source(placed[-1]), self.model(placed[-1]))
        return then(self.fits[0].outputs, self.model(0))

    def context(self, k: int) -> Context:
        return self.settings.context.after(state.layer.stage for state in self.layers[:k])

    def prepare(self, k: int, stage: Stage) -> Fit:
        """Prepare a stage to be layer k."""
        context = stage._seeded(self.context(k))
        return stage._prepare(
            self.rows, self.inputs(k), self.settings.task.surrogate_targets, context
        )

    def model(self, k: int) -> Any:
        """The map from layer k's output to the next coordinates, or to the last step's scores."""
        maps = [
            function
            for state, fit in zip(
                self.layers[k : self.plan.reach(k)], self.fits[k + 1 :], strict=False
            )
            for function in (*state.onward.maps, (state.stand_in or fit).model)
        ]
        return Composed(tuple(maps)) if len(maps) > 1 else maps[0]

    def inputs(self, k: int) -> Column:
        """What step k is fitted to. For the first, this is `features_of` itself."""
        if k == 0:
            return features_of
        forward = self.plan.pace.forward and self.plan.reach(k - 1) == len(self.plan.links)
        return then(anchors(k - 1) if forward else coordinates(k - 1), self.layers[k - 1].onward)

    def targets(self, k: int, mu: float) -> Column:
        """What step k's outputs should be."""
        if k == len(self.layers):
            return self.plan.head.objective.targets
        return lambda block: shifted(block.state[k], block, k, -1 / mu)

    def extrapolated(self, k: int, mu: float) -> Column:
        """What layer k is fitted to: its targets, carried further along their last move."""
        targets, momentum = self.targets(k, mu), self.plan.pace.momentum
        return lambda b: targets(b) + momentum * (b.state[k] - b.state["before", k])

    def _outputs(self, span: range) -> Column:
        k = span[0]
        if k and span in self.descents:
            return then(coordinates(k - 1), self.model(k - 1))
        return self.fits[k].outputs if len(span) == 1 else then(self.fits[0].outputs, self.model(0))

    def size(self, k: int) -> float:
        """Return the mean squared length of layer k's outputs."""
        return mean_error(self.rows, anchors(k), lambda block: 0.0 * block.state[k])

    def normalise(self, k: int) -> None:
        """Stop the objective from falling by shrinking Z while the next step grows."""
        domain, Z = domain_of(self.plan.chain.layers[k].stage), coordinates(k)
        if self.plan.links[k].normalised and (reset := domain.normaliser(self.rows, Z)):
            self.rows.store(k, then(Z, reset))
