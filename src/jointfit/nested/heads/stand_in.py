"""Any other last step: the Z step steers by a smooth model of it."""

import numpy as np
from sklearn.tree import BaseDecisionTree

from jointfit.nested.chain import Chain
from jointfit.nested.heads.base import Head
from jointfit.nested.plan.pacing import SQUARED_PACE, STAND_IN_PACE, Pace
from jointfit.rows import Column, Rows
from jointfit.solvers.centers import mean_squared_distance
from jointfit.stages import RBF
from jointfit.stages.base import Traits
from jointfit.stages.convex import ConvexFit
from jointfit.stages.fit import Context, Fit
from jointfit.stages.foreign import is_countable

CENTERS, MOST_CENTERS, CENTERS_PER_CLASS = 100, 300, 4
# With these, the network is about as smooth as a default SVC.
SHARPNESS, C = 3.0, 1.0


class StandInHead(Head):
    """The stand-in is a small RBF network."""

    @classmethod
    def accepts(cls, chain: Chain) -> bool:
        return True

    @property
    def pace(self) -> Pace:  # type: ignore[override]
        return STAND_IN_PACE if self.task.classifies else SQUARED_PACE

    @property
    def traits(self) -> Traits:
        measures = bool({"kernel", "n_neighbors"} & vars(self.estimator).keys())
        countable = is_countable(self.estimator)
        return Traits(differentiable=False, reads_distances=measures, countable=countable)

    @property
    def is_cheap(self) -> bool:
        return isinstance(self.estimator, BaseDecisionTree)

    def guide(self, rows: Rows, inputs: Column, context: Context) -> Fit:
        if not self.task.classifies:
            return self.prepare(smooth_stand_in(rows), rows, inputs, context)
        loss, _, width = self.objective
        index = rows.sample(2000, context.seed)
        spread = mean_squared_distance(rows.collect(inputs, index), rows.weights(index))
        network = RBF(
            n_centers=int(np.clip(CENTERS_PER_CLASS * width, CENTERS, MOST_CENTERS)),
            gamma=SHARPNESS / (spread or 1.0),
            ridge=1 / (C * rows.total_weight),
        )
        return ConvexFit.like(network._prepare(rows, inputs, self.task.goal, context), loss, width)


def smooth_stand_in(rows: Rows) -> RBF:
    """Return the small network that stands in for a regressor."""
    return RBF(n_centers=int(np.clip(rows.n_rows / 10, 10, 150)))
