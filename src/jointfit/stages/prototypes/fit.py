"""Prototypes during training."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jointfit.losses import Loss
from jointfit.maps import Composed
from jointfit.rows import Array, Block, Column, Rows, cast
from jointfit.solvers.descent import Descent
from jointfit.solvers.span import TrainingSchedule
from jointfit.stages.fit import Context, Fit
from jointfit.stages.prototypes import start
from jointfit.stages.prototypes.unit import PrototypeUnit
from jointfit.stages.sample import RowSample

# The steps of a W step that goes on from an earlier one, outside the loop's own descent.
LATER = TrainingSchedule(40, 256, 0.02)


@dataclass(frozen=True, eq=False)
class PrototypesFit(Fit):
    """Prototypes, which have no values until the fit has started.

    Attributes
    ----------
    examples : array of shape (rows, features)
        A few rows of input, which show the way back from the axes.
    classes : ndarray of shape (n_prototypes,) or None
        The class whose rows each prototype began among.
    """

    state: PrototypeUnit
    inputs: Column
    surrogate: Column
    examples: Array
    classes: np.ndarray | None
    context: Context
    loss: Loss = Fit.loss

    @property
    def model(self) -> Composed | None:
        return None if self.state.values is None and not self.state.scores else self.state.model

    def outputs(self, block: Block) -> Array:
        return cast(self.state.model(self.inputs(block)), block.weight)

    def start(self, rows: Rows, width: int, context: Context) -> Self:
        """Give the prototypes values: as a last step the surrogate's, and else a summary of it."""
        if self.state.scores:
            return self
        random, centers = np.random.default_rng(self.context.seed), self.state.prototypes
        if self.context.is_last:
            means = self._means(rows, self.surrogate)
            link: Any = getattr(self.loss, "link", None)
            return self._with(values=link(np.clip(means, 0.01, 0.99)) if context.classes else means)
        if context.random_start:
            return self._with(values=random.standard_normal((len(centers), width)))
        if self.classes is not None:
            present, own = np.unique(self.classes, return_inverse=True)
            means = np.array([centers[own == k].mean(axis=0) for k in range(len(present))])
            values = start.class_points(means, width, random)[own]
        else:
            means = self._means(rows, self.surrogate)
            # The surrogate may have too few directions, and the centres then lend theirs.
            both = np.hstack([means / (means.std(axis=0).max() or 1.0), 1e-2 * centers])
            values = start.leading_scores(both, width)
        return self._with(values=values + 1e-2 * random.standard_normal(values.shape))

    def _means(self, rows: Rows, targets: Column) -> np.ndarray:
        sample = RowSample.of(rows, self.inputs, targets, False, self.context.seed)
        return start.mean_targets(self.state, sample)

    def _with(self, **changes: Any) -> Self:
        return replace(self, state=replace(self.state, **changes))

    def resumed(self, model: Any) -> Self:
        project, assign, last = model.maps
        if project.weight.shape != self.state.axes.shape:
            return self
        return self._with(
            origin=project.origin,
            axes=project.weight,
            prototypes=assign.centers,
            gamma=assign.gamma,
            **{"scores": last} if self.state.scores else {"values": last.weight},
        )

    def rescaled(self, units: np.ndarray) -> Self:
        """Return the fit whose outputs are these, times `units`."""
        return self._with(values=self.state.values * units)

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        """Run the whole schedule if the fit has not started, and else a few steps."""
        if self.model is None:
            return self._with(values=self._means(rows, targets))._trained(rows, targets)
        return self._trained(rows, targets, LATER)

    def _trained(
        self, rows: Rows, targets: Column, schedule: TrainingSchedule | None = None
    ) -> Self:
        unit = replace(self.state, schedule=schedule or self.state.schedule)
        descent = Descent([unit], self.loss, self.inputs, seed=self.context.seed)
        return self.with_unit(descent.run(rows, targets)[0])

    def unit(self, *, fixed_inputs: bool = False) -> PrototypeUnit:
        return self.state

    def with_unit(self, unit: Any) -> Self:
        return replace(self, state=self.state.with_parameters(unit.parameters()))
