"""A classifier with no derivative, for which a few prototypes stand in."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jointfit.losses import Softmax
from jointfit.maps import ClassScores
from jointfit.nested.heads.base import Head
from jointfit.nested.plan.pacing import STAND_IN_PACE, Pace
from jointfit.rows import Column, Rows, targets_of
from jointfit.solvers.centers import mean_squared_distance
from jointfit.solvers.span import TrainingSchedule
from jointfit.stages.base import Traits
from jointfit.stages.fit import Context, Fit
from jointfit.stages.prototypes.fit import PrototypesFit
from jointfit.stages.prototypes.start import place_prototypes
from jointfit.stages.prototypes.unit import PrototypeUnit
from jointfit.stages.sample import RowSample
from jointfit.tasks import Objective

PER_CLASS, LEAST_PROTOTYPES = 6, 24
# The first gamma, times the number of inputs.
SHARPNESS = 6.0
SCHEDULE = TrainingSchedule(1000, 256, 0.1)


@dataclass
class QuickStandInHead(Head):
    """The stand-in trains with the layers by the chain rule, and the real step only scores.

    It has no axes of its own, so that the layers must learn the distances that the real step reads.
    """

    real: Head
    iterations: int

    @classmethod
    def accepts(cls, chain: Any) -> bool:
        return False  # `Head.suited` puts it in another's place

    @property
    def pace(self) -> Pace:  # type: ignore[override]
        return STAND_IN_PACE._replace(iterations=self.iterations)

    @property
    def traits(self) -> Traits:
        return self.real.traits._replace(chain_rule=True, annealed=True)

    @property
    def objective(self) -> Objective:
        return Objective(Softmax(), targets_of, self.task.width)

    @property
    def is_cheap(self) -> bool:
        return self.real.is_cheap

    def guide(self, rows: Rows, inputs: Column, context: Context) -> Fit:
        surrogate, random = self.task.surrogate_targets, np.random.default_rng(context.seed)
        sample = RowSample.of(rows, inputs, surrogate, True, context.seed)
        origin, width = sample.share @ sample.X, sample.X.shape[1]
        spread = (mean_squared_distance(sample.X, sample.share) / (2 * width)) ** 0.5 or 1.0
        count = max(PER_CLASS * self.task.width, LEAST_PROTOTYPES)
        Z, axes = (sample.X - origin) / spread, np.eye(width) / spread
        centers, classes = place_prototypes(Z, sample.groups, sample.share, count, random)
        unit = PrototypeUnit(origin, axes, centers, SHARPNESS / width, spread, schedule=SCHEDULE)
        unit = replace(unit, scores=ClassScores(classes, self.task.width), axes_step=0.0)
        return PrototypesFit(unit, inputs, surrogate, None, classes, context, Softmax())
