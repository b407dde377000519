"""The state of the method from one start, with its Z step and its W step.

With coordinates z_k after layer k, and x before the first, both steps lower
``mean(loss(last(z_K), y)) + mu / 2 * sum_k mean(||z_k - layer_k(z_(k-1))||^2)``
plus the penalties on the parameters. A layer without coordinates joins the next step in a span,
which stands in this sum as one layer does.
"""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from jointfit.losses import Squared
from jointfit.maps import Composed
from jointfit.nested.adapters.passes import fit_passes
from jointfit.nested.chain import Layer, Step
from jointfit.nested.failures import naming
from jointfit.nested.multipliers import Multipliers, shifted
from jointfit.nested.plan.records import Plan
from jointfit.nested.sequence import Setting
from jointfit.nested.starts.embedding import Embedding
from jointfit.nested.tasks.base import Reconstruction, Regression
from jointfit.nested.zsteps import closed_form, newton
from jointfit.rows import Array, Block, Column, Rows, namespace
from jointfit.solvers.descent import Descent
from jointfit.stages.base import Fit, Output, Stage, features_of
from jointfit.stages.ridge import mean_error

# Outputs whose mean square has grown this much are diverging.
RUNAWAY = 1e8


def coordinates(k: int) -> Column:
    return lambda block: block.state[k]


def anchors(k: int) -> Column:
    """Layer k's own outputs, which the penalty ties its coordinates to."""
    return lambda block: block.state["anchor", k]


def _then(column: Column, function: Any) -> Column:
    return lambda block: function(column(block))


@dataclass
class Run:
    """Parameters and coordinates. Layer k's coordinates are ``block.state[k]`` in `rows`.

    Attributes
    ----------
    fits : list of Fit
        One for each layer, and then a model of the last step.
    stand_ins : dict
        What steers layer k's coordinates, if the next layer cannot.
    passes, through : list
        The steps between layer k and the next, fitted once, and the same as one smooth map. The
        map begins with the layer's activation, if the coordinates sit before that.
    descents : dict
        The W step of each span that trains by the chain rule.
    sizes : dict
        How large each layer's outputs were at first.
    """

    start: str
    layers: tuple[Layer, ...]
    widths: list[int]
    plan: Plan
    rows: Rows
    fits: list[Fit] = field(default_factory=list)
    stand_ins: dict[int, Fit] = field(default_factory=dict)
    passes: list[list[Step]] = field(default_factory=list)
    through: list[Composed] = field(default_factory=list)
    descents: dict[range, Descent] = field(default_factory=dict)
    sizes: dict[int, float] = field(default_factory=dict)
    noise: float | None = None
    multipliers: Multipliers | None = None
    setting: Setting = field(init=False)

    def begin(self, first: Fit, origins: list[Any], setting: Setting) -> None:
        """Fit each step to its first coordinates.

        An origin is those coordinates, a fitted model to go on from, or None for a fresh start.
        """
        self.setting = setting
        for k, layer in enumerate(self.layers):
            with naming(layer.step.name):
                fit = self._begin_layer(k, self._prepared(k) if k else first, origins[k])
            self._connect(k, fit.beside(self.plan.pace.curvature))
        self._begin_guides()

    def _prepared(self, k: int) -> Fit:
        goal, seed = self.setting.task.goal, self.setting.seed
        return self.layers[k].stage._prepare(self.rows, self._inputs(k - 1), goal, seed)

    def _begin_layer(self, k: int, fit: Fit, origin: Any) -> Fit:
        rows, link, stage = self.rows, self.plan.links[k], self.layers[k].stage
        inputs = self._inputs(k - 1) if k else features_of
        if is_given := isinstance(origin, np.ndarray | Rows | Embedding):
            rows.assign(k, origin.values if isinstance(origin, Embedding) else origin)
            self._whiten(k)
            if isinstance(origin, Embedding):
                fit = stage._prepare(rows, inputs, coordinates(k), self.setting.seed)
            if fit.model is None:
                fit = fit.straight().step(rows, coordinates(k)).whole()
        elif origin is None:
            fit = self.setting.start(stage, fit, rows, inputs, self.widths[k])
        else:
            fit = fit.resumed(origin)
        fit = (fit if link.activation is None else fit.straight()).widened(rows)
        is_free = stage._output is Output.FREE
        if not (is_given and is_free and link.placed and stage._activation() is None):
            rows.store(k, fit.outputs)
            if is_free:
                self._whiten(k)
        return fit

    def revise(self) -> None:
        """Let each layer change what its outputs are. From there on, the chain is fitted anew."""
        rows, changed = self.rows, False
        for k, (layer, fit) in enumerate(zip(self.layers, self.fits[:-1], strict=True)):
            link = self.plan.links[k]
            with naming(layer.step.name):
                if changed:
                    fit = self._prepared(k).beside(self.plan.pace.curvature)
                    fit = fit if link.activation is None else fit.straight()
                    fit = fit.step(rows, coordinates(k))
                is_smooth = not changed and link.solver in (newton, closed_form)
                slopes = partial(self._slopes, k) if is_smooth else None
                revised = fit.revised(rows, link.reader, slopes)
            if revised is not fit and not changed:
                changed = True
                self._keep_outputs_after(k)
            if changed:
                rows.store(k, revised.outputs)
                self._connect(k, revised)
        if changed:
            self._begin_guides()

    def prepared_for(self, k: int, stage: Stage) -> Fit:
        """Prepare another stage to be layer k."""
        task, inputs = self.setting.task, self._inputs(k - 1) if k else features_of
        # An encoder's goal is its own input, which says nothing of how curved its code is.
        goal = coordinates(k) if isinstance(task, Reconstruction) else task.goal
        fit = stage._prepare(self.rows, inputs, goal, stage._seed(self.setting.seed))
        fit = fit.beside(self.plan.pace.curvature)
        return fit if self.plan.links[k].activation is None else fit.straight()

    def with_layer(self, k: int, layer: Layer, prepared: Fit, mu: float) -> Self:
        """Return a copy, for scoring only, in which `prepared` has taken layer k's W step."""
        twin = copy(self)
        twin.layers = (*self.layers[:k], layer, *self.layers[k + 1 :])
        twin.fits = list(self.fits)
        twin.fits[k] = prepared.step(self.rows, self._ahead(k, mu), mu)
        return twin

    def adopt_layer(self, k: int, twin: Self) -> None:
        if twin is not self:
            self.layers, self.fits = twin.layers, twin.fits
            self.rows.store(("anchor", k), self.fits[k].outputs)

    def follow(self, plan: Plan) -> None:
        """Go on under a plan for other parameters of the same steps."""
        self.plan = plan
        del self.fits[-1]
        self._begin_guides()

    def _slopes(self, k: int) -> np.ndarray:
        model, loss, end = self._model(k), self.plan.links[k].loss, self.plan.reach(k)
        targets = self.plan.targets if end == len(self.layers) else coordinates(end)

        def sums(block: Block) -> Array:
            local = model.linearize(anchors(k)(block))
            slope = local.pull(loss.derivatives(local.output, targets(block))[0])
            return (block.weight[:, None] * slope).T @ slope

        return self.rows.map_sum(sums)

    def heed(self, error: float) -> None:
        """In a net under squared loss, scale the automatic weight decay to the validation error.

        That error stands for the noise's variance, which is how a prior on the weights scales.
        """
        if self.plan.placed or not isinstance(self.setting.task, Regression) or not error > 0:
            return
        factor, self.noise = error / (self.noise or self.plan.pace.curvature), error
        for k, layer in enumerate(self.layers):
            if layer.stage._activation() is not None:
                self.fits[k] = self.fits[k].beside(factor)
        for descent in self.descents.values():
            descent.use_ridges([fit.unit() for fit in self.fits])

    def _keep_outputs_after(self, k: int) -> None:
        """Store the outputs of later layers that have no coordinates, as if they had."""
        for j in range(k + 1, len(self.layers)):
            if not self.plan.links[j].placed:
                model = Composed((self.through[j - 1], self.fits[j].model))
                self.rows.store(j, _then(coordinates(j - 1), model))

    def _connect(self, k: int, fit: Fit) -> None:
        """Make `fit` layer k and, for now, the last. Fit the passes to its coordinates."""
        rows, link = self.rows, self.plan.links[k]
        rows.store(("anchor", k), fit.outputs)
        self.sizes[k] = 1 + self._size(k)
        self.widths[k] = rows.collect(coordinates(k), np.arange(1)).shape[1]
        bend = Composed(() if link.activation is None else (link.activation,))
        outputs = _then(coordinates(k), bend)
        passes, through = fit_passes(link.passes, rows, outputs, self.setting.seed)
        self.fits[k:], self.passes[k:] = [fit], [passes]
        self.through[k:] = [Composed((*bend.maps, *through.maps))]

    def _begin_guides(self) -> None:
        rows, plan, seed = self.rows, self.plan, self.setting.seed
        for k, link in enumerate(plan.links):
            if link.guide is None:
                continue
            with naming(link.name):
                if k + 1 == len(self.layers):
                    guide = link.guide(rows, self._inputs(k), self.setting.task.goal, seed)
                    self.fits.append(guide.step(rows, plan.targets))
                else:
                    guide = link.guide(rows, self._inputs(k), coordinates(k + 1), seed)
                    self.stand_ins[k] = guide.step(rows, coordinates(k + 1))
        self.descents = {span: self._descent(span, seed) for span in plan.descents}
        if plan.lagrangian:
            self.multipliers = Multipliers(plan.placed)
            self.multipliers.clear(rows)

    def _descent(self, span: range, seed: int) -> Descent:
        units = [self.fits[k].unit() for k in span]
        for k in span[:-1]:
            after = Composed((*units[k - span[0]].after.maps, *self.through[k].maps))
            units[k - span[0]] = units[k - span[0]]._replace(after=after)
        loss = self.plan.links[span[-1] - 1].loss if span[-1] else Squared()
        fixed = None if span[0] else self.fits[0].least_squares()
        inputs = self._inputs(span[0] - 1) if span[0] else features_of
        return Descent(units, loss, inputs, fixed and fixed[0], self.plan.batch_size, seed)

    def z_step(self, mu: float) -> None:
        """Move each row's coordinates, from the last layer back to the first."""
        for k in reversed(self.plan.placed):
            self.rows.store(("before", k), coordinates(k))
            self.rows.store(k, self._solution(k, mu))
        for k in self.plan.placed:
            self._whiten(k)

    def _solution(self, k: int, mu: float) -> Column:
        link, model, end = self.plan.links[k], self._model(k), self.plan.reach(k)
        targets, stand_in = self._targets(end, mu), self.stand_ins.get(k)
        # Between two layers both terms carry mu, which cancels.
        weight = mu if end == len(self.layers) else 1.0

        def solve(block: Block) -> Array:
            T, anchor = targets(block), shifted(anchors(k)(block), block, k, 1 / mu)
            if stand_in is not None:
                # A stand-in lends only its slope: the residual is the real layer's.
                T = T + stand_in.outputs(block) - anchors(end)(block)
            return link.solver(model, link.loss, T, anchor, block.state[k], weight)

        return solve

    def w_step(self, mu: float) -> None:
        """Fit each span and each stand-in to the coordinates around it."""
        *inner, last = self.plan.spans

        def refit(span: range) -> None:
            self._refit(span, self._ahead(span[-1], mu), mu, mu)
            self.rows.store(("anchor", span[-1]), self._outputs(span))
            if not self._size(span[-1]) <= RUNAWAY * self.sizes[span[-1]]:
                raise FloatingPointError

        # Given the coordinates, the spans are independent.
        self.rows.concurrently(refit, inner)
        self._refit(last, self.plan.targets, 1.0, mu)
        for k, stand_in in self.stand_ins.items():
            with naming(self.plan.links[k].name):
                self.stand_ins[k] = stand_in.moved(self.rows).step(self.rows, coordinates(k + 1))
        if self.multipliers is not None:
            self.multipliers.update(self.rows, mu)

    def _size(self, k: int) -> float:
        """Return the mean squared length of layer k's outputs."""
        return mean_error(self.rows, anchors(k), lambda block: 0.0 * block.state[k])

    def _refit(self, span: range, targets: Column, weight: float, mu: float) -> None:
        """The W step of one span, whose loss has `weight`."""
        k, pace = span[0], self.plan.pace
        with naming(self.plan.links[k - 1].name if k else self.layers[0].step.name):
            if span not in self.descents:
                fit = self.fits[k].moved(self.rows) if k else self.fits[k]
                self.fits[k] = fit.step(self.rows, targets, weight)
                return
            # A larger mu means a shorter Z step. Without coordinates, it shortens the W step.
            caution = 1.0 if self.plan.placed else max(mu / pace.mu, 1.0)
            readouts = self.descents[span].step(self.rows, targets, pace.steps, weight, caution)
            for k, readout in zip(span, readouts, strict=True):
                self.fits[k] = replace(self.fits[k], readout=readout)  # type: ignore[type-var]

    def _ahead(self, k: int, mu: float) -> Column:
        """What layer k is fitted to: its targets, carried further along their last move."""
        targets, momentum = self._targets(k, mu), self.plan.pace.momentum
        return lambda b: targets(b) + momentum * (b.state[k] - b.state["before", k])

    def objective(self, mu: float) -> float:
        """Return the penalised objective."""
        loss, targets, placed = self.plan.links[-1].loss, self.plan.targets, self.plan.placed
        source = coordinates(placed[-1]) if placed else self.fits[0].outputs
        scores = _then(source, self._model(placed[-1] if placed else 0))

        def total(block: Block) -> Array:
            values = loss.values(scores(block), targets(block))
            for k in placed:
                values = values + mu * Squared().values(anchors(k)(block), block.state[k])
            xp = namespace(values)
            return xp.astype(block.weight, xp.float64) @ xp.astype(values, xp.float64)

        return float(self.rows.map_sum(total) + sum(fit.cost() for fit in self.fits))

    def _model(self, k: int) -> Any:
        """The map from layer k's output to the next coordinates, or to the last step's scores."""
        maps = [
            function
            for j in range(k, self.plan.reach(k))
            for function in (*self.through[j].maps, self.stand_ins.get(j, self.fits[j + 1]).model)
        ]
        return Composed(tuple(maps)) if len(maps) > 1 else maps[0]

    def _outputs(self, span: range) -> Column:
        k = span[0]
        if k and span in self.descents:
            return _then(coordinates(k - 1), self._model(k - 1))
        return (
            self.fits[k].outputs if len(span) == 1 else _then(self.fits[0].outputs, self._model(0))
        )

    def _targets(self, k: int, mu: float) -> Column:
        """What step k's outputs should be."""
        if k == len(self.layers):
            return self.plan.targets
        return lambda block: shifted(block.state[k], block, k, -1 / mu)

    def _inputs(self, k: int) -> Column:
        """What the step after layer k is fitted to."""
        forward = self.plan.pace.forward and self.plan.reach(k) == len(self.layers)
        return _then(anchors(k) if forward else coordinates(k), self.through[k])

    def _whiten(self, k: int) -> None:
        """Stop the objective from falling by shrinking Z while the next step grows."""
        if (whitener := self.plan.links[k].whitener) is not None:
            self.rows.store(k, _then(coordinates(k), whitener(self.rows, coordinates(k))))
