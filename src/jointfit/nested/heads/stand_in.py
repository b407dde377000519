"""Any other last step: the Z step steers by a smooth model of it."""

import numpy as np
from sklearn.tree import BaseDecisionTree

from jointfit.nested.chain import Chain
from jointfit.nested.heads.base import Head
from jointfit.nested.heads.lookup import LookupHead
from jointfit.nested.heads.quick_stand_in import QuickStandInHead
from jointfit.nested.plan.pacing import SQUARED_PACE, STAND_IN_PACE, Pace
from jointfit.nested.plan.placement import LEAST_ROWS_FOR_BATCHES
from jointfit.nested.settings import Settings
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
# How often the real step scores nonlinear layers that train with the quick stand-in.
SCORINGS = 3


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

    def suited(self, chain: Chain, settings: Settings, n_rows: int) -> Head:
        """Return the quick stand-in, unless the layers train better by coordinates.

        On few rows they do, since the real step is then cheap and exact W steps regularise well.
        """
        traits = [layer.stage._traits for layer in chain.layers]
        if traits[-1].output == "one-hot":
            return LookupHead(self.step, self.task, self)
        is_annealed = any(one.annealed and not one.affine for one in traits)
        is_free = settings.is_accelerated and isinstance(settings.coordinates, str)
        joins = all(one.joins_nets or (one.annealed and one.chain_rule) for one in traits)
        is_single = self.task.classifies and not self.task.multilabel
        if not (is_single and is_free and joins and (is_annealed or self._is_costly(n_rows))):
            return self
        iterations = 1 if all(one.affine for one in traits) else SCORINGS
        return QuickStandInHead(self.step, self.task, self, iterations)

    def _is_costly(self, n_rows: int) -> bool:
        return n_rows >= LEAST_ROWS_FOR_BATCHES and not self.is_cheap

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
        return ConvexFit.like(
            network._prepare(rows, inputs, self.task.surrogate_targets, context), loss, width
        )


def smooth_stand_in(rows: Rows) -> RBF:
    """Return the small network that stands in for a regressor."""
    return RBF(n_centers=int(np.clip(rows.n_rows / 10, 10, 150)))
