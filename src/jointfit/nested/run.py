"""The state of the method from one start, with its Z step and its W step.

With coordinates z_k after layer k, and x before the first, both steps lower
``mean(loss(last(z_K), y)) + mu / 2 * sum_k mean(||z_k - layer_k(z_(k-1))||^2)``
plus the penalties on the parameters.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from jointfit.losses import Squared
from jointfit.nested.chain import Layer, Step
from jointfit.nested.failures import naming
from jointfit.nested.passes import fit_passes
from jointfit.nested.plan import Plan
from jointfit.nested.sequence import Setting
from jointfit.nested.starts import supervised_start
from jointfit.rows import Array, Block, Column, Rows
from jointfit.stages.base import Fit, Output, features_of
from jointfit.stages.maps import Composed


def coordinates(k: int) -> Column:
    return lambda block: block.state[k]


def anchors(k: int) -> Column:
    """Layer k's own outputs, which the penalty ties its coordinates to."""
    return lambda block: block.state["anchor", k]


@dataclass
class Run:
    """Parameters and coordinates. Layer k's coordinates are ``block.state[k]`` in `rows`.

    Attributes
    ----------
    fits : list of Fit
        One for each layer.
    guides : list of Fit
        What steers layer k's coordinates: the next layer's fit, a stand-in for it, or a model of
        the last step.
    passes, through : list
        The steps between layer k and its guide, fitted once, and the same as one smooth map.
    """

    start: str
    layers: tuple[Layer, ...]
    widths: list[int]
    plan: Plan
    rows: Rows
    fits: list[Fit] = field(default_factory=list)
    guides: list[Fit] = field(default_factory=list)
    passes: list[list[Step]] = field(default_factory=list)
    through: list[Composed] = field(default_factory=list)
    setting: Setting = field(init=False)

    def begin(self, first: Fit, origins: list[Any] | None, setting: Setting) -> None:
        """Set the coordinates to `origins`, or to a supervised start, and fit each step to them."""
        self.setting = setting
        rows, task, seed = self.rows, setting.task, setting.seed
        for k, layer in enumerate(self.layers):
            with naming(layer.step.name):
                inputs = self._inputs(k - 1) if k else features_of
                fit = layer.stage._prepare(rows, inputs, task.goal, seed) if k else first
                if origins is None:
                    fit = supervised_start(fit, rows, inputs, task, self.widths[k], seed)
                    rows.store(k, fit.outputs)
                else:
                    rows.assign(k, origins[k])
                self._whiten(k)
                if fit.model is None:
                    fit = fit.step(rows, coordinates(k))
                if layer.stage._output is not Output.FREE:
                    fit = fit.widened(rows)
                    rows.store(k, fit.outputs)
            self._connect(k, fit.beside(self.plan.pace.curvature))
        self._begin_guides()

    def revise(self) -> None:
        """Let each layer change what its outputs are. From there on, the chain is fitted anew."""
        rows, goal, seed = self.rows, self.setting.task.goal, self.setting.seed
        changed = False
        for k, (layer, fit) in enumerate(zip(self.layers, list(self.fits), strict=True)):
            with naming(layer.step.name):
                if changed:
                    fit = layer.stage._prepare(rows, self._inputs(k - 1), goal, seed)
                    fit = fit.step(rows, coordinates(k)).beside(self.plan.pace.curvature)
                revised = fit.revised(rows, self.plan.links[k].reader)
            if changed := changed or revised is not fit:
                rows.store(k, revised.outputs)
                self._connect(k, revised)
        if changed:
            self._begin_guides()

    def _connect(self, k: int, fit: Fit) -> None:
        """Make `fit` layer k and, for now, the last. Fit the passes to its coordinates."""
        rows, link = self.rows, self.plan.links[k]
        rows.store(("anchor", k), fit.outputs)
        self.widths[k] = rows.collect(coordinates(k), np.arange(1)).shape[1]
        passes, through = fit_passes(link.passes, rows, coordinates(k), self.setting.seed)
        self.fits[k:], self.passes[k:], self.through[k:] = [fit], [passes], [through]

    def _begin_guides(self) -> None:
        rows, task, seed = self.rows, self.setting.task, self.setting.seed
        self.guides = []
        for k, link in enumerate(self.plan.links):
            if link.guide is None:
                self.guides.append(self.fits[k + 1])
                continue
            with naming(link.name):
                goal = task.goal if self._is_last(k) else coordinates(k + 1)
                guide = link.guide(rows, self._inputs(k), goal, seed)
                self.guides.append(guide.step(rows, self._targets(k)))

    def z_step(self, mu: float) -> None:
        """Move each row's coordinates, from the last layer back to the first."""
        for k in reversed(range(len(self.fits))):
            self.rows.store(("before", k), coordinates(k))
            # Between two layers both terms carry mu, which cancels.
            self.rows.store(k, partial(self._solve, k, mu if self._is_last(k) else 1.0))
        for k in range(len(self.fits)):
            self._whiten(k)

    def _solve(self, k: int, mu: float, block: Block) -> Array:
        link, model = self.plan.links[k], self._model(k)
        targets, anchor = self._targets(k)(block), anchors(k)(block)
        if link.guide is not None and not self._is_last(k):
            # A stand-in lends only its slope: the residual is the real layer's.
            targets = targets + self.guides[k].outputs(block) - anchors(k + 1)(block)
        return link.solver(model, link.loss, targets, anchor, block.state[k], mu)

    def w_step(self, mu: float) -> None:
        """Fit each layer and each guide, all independently, to the coordinates around it."""
        for k, layer in enumerate(self.layers):
            with naming(layer.step.name):
                fit = self.fits[k].moved(self.rows) if k else self.fits[k]
                self.fits[k] = fit.step(self.rows, partial(self._ahead, k), mu)
                self.rows.store(("anchor", k), self.fits[k].outputs)
        for k, link in enumerate(self.plan.links):
            if link.guide is None:
                self.guides[k] = self.fits[k + 1]
                continue
            with naming(link.name):
                self.guides[k] = self.guides[k].moved(self.rows).step(self.rows, self._targets(k))

    def _ahead(self, k: int, block: Block) -> Array:
        """The coordinates, carried further along their last move."""
        now = block.state[k]
        return now + self.plan.pace.momentum * (now - block.state["before", k])

    def objective(self, mu: float) -> float:
        """Return the penalised objective."""
        loss, last = self.plan.links[-1].loss, self._model(-1)

        def total(block: Block) -> float:
            values = loss.values(last(block.state[len(self.fits) - 1]), self.plan.targets(block))
            for k in range(len(self.fits)):
                values = values + mu * Squared().values(anchors(k)(block), block.state[k])
            return block.weight.astype(np.float64) @ values

        costs = sum(fit.cost() for fit in (*self.fits, self.guides[-1]))
        return float(self.rows.map_sum(total) + costs)

    def _model(self, k: int) -> Any:
        maps, model = self.through[k].maps, self.guides[k].model
        return Composed((*maps, model)) if maps else model

    def _is_last(self, k: int) -> bool:
        return k + 1 == len(self.layers)

    def _targets(self, k: int) -> Column:
        return self.plan.targets if self._is_last(k) else coordinates(k + 1)

    def _inputs(self, k: int) -> Column:
        """What the step after layer k is fitted to."""
        source = anchors(k) if self.plan.pace.forward and self._is_last(k) else coordinates(k)
        through = self.through[k]
        return lambda block: through(source(block))

    def _whiten(self, k: int) -> None:
        """Stop the objective from falling by shrinking Z while the next step grows."""
        if (whitener := self.plan.links[k].whitener) is not None:
            whiten = whitener(self.rows, coordinates(k))
            self.rows.store(k, lambda block: whiten(block.state[k]))
