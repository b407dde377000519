"""A trace-norm model as the last step. Its guide has its own objective, by the lifted loop."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from jointfit.lifted.estimators import SubspaceTransformer
from jointfit.lifted.factored import FactoredSearch
from jointfit.lifted.loop import Limits, solve
from jointfit.lifted.problem import Problem
from jointfit.losses import Softmax
from jointfit.maps import Affine
from jointfit.nested.chain import Chain
from jointfit.nested.heads.base import Head
from jointfit.nested.own_losses import own_loss
from jointfit.nested.plan.pacing import AFFINE_PACE, SQUARED_PACE, Pace
from jointfit.rows import Column, Rows, targets_of
from jointfit.stages import Linear
from jointfit.stages.fit import Context, Fit
from jointfit.stages.ridge import RidgeFit
from jointfit.tasks import Objective

SAMPLE_ROWS = 4000
# The next W step goes on from this one.
TOLERANCE, MOST_STEPS = 1e-3, 20
# A guide whose weights are zero would pull on nothing.
MOST_ALPHA = 0.9


class TraceNormHead(Head):
    @classmethod
    def accepts(cls, chain: Chain) -> bool:
        last = chain.last.estimator
        return isinstance(last, SubspaceTransformer) and own_loss(last).loss is None

    @property
    def pace(self) -> Pace:  # type: ignore[override]
        return AFFINE_PACE if self.task.classifies else SQUARED_PACE

    @property
    def objective(self) -> Objective:
        if (
            self.task.classifies and not self.task.multilabel
        ):  # it has a score for each of two classes as well
            return Objective(Softmax(), targets_of, self.task.width)
        return self.task.objective()

    def guide(self, rows: Rows, inputs: Column, context: Context) -> Fit:
        """Prepare the guide, with the alpha that the step has, or chooses on these inputs."""
        scale = self.task.scale
        if (alpha := getattr(self.estimator, "alpha", None)) is None:
            index, twin = rows.sample(SAMPLE_ROWS, context.seed), clone(self.estimator)
            Z, y = rows.collect(inputs, index), rows.collect(targets_of, index)
            if self.task.classifies:  # the rows' weights include the classes' already
                twin.set_params(class_weight=None)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                y = y if self.task.classifies else y * scale
                twin.fit(Z, y, rows.weights(index))
            alpha = twin.alpha_ * np.sqrt(np.mean(np.square(getattr(twin, "target_scale_", 1.0))))
        plain = Linear(ridge=1 / rows.total_weight)._prepare(
            rows, inputs, self.task.surrogate_targets, context
        )
        alpha = float(alpha / np.sqrt(np.mean(np.square(scale))))
        loss, _, width = self.objective
        return TraceNormFit(
            plain.design, plain.ridge, False, None, None, self.estimator, loss, width, alpha
        )


@dataclass(frozen=True, eq=False)
class TraceNormFit(RidgeFit):
    """A trace-norm fit to the rows' own targets. `ridge` serves only the chain rule."""

    estimator: Any = None
    loss: Any = None
    width: int = 0
    alpha: float = 0.0
    solution: Any = None

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        problem = Problem(
            rows.mapped(self.design.shifted.features),
            self.loss,
            self.width,
            fit_intercept=True,
            ridge=float(self.estimator.ridge),
        )
        search = FactoredSearch(problem, self.estimator.max_rank)
        if self.solution is not None:
            search.restart(self.solution)
        alpha = min(self.alpha, MOST_ALPHA * search.largest_alpha)
        solve(search, alpha, Limits(TOLERANCE, MOST_STEPS))
        found = search.solution()
        W = found.left * found.values @ found.right.T
        readout = self.design.adopted(Affine(W, found.intercept, np.zeros(len(W))))
        return replace(self, readout=readout, solution=found)

    def cost(self) -> float:
        W = self.readout.weight
        return float(
            self.alpha * np.linalg.norm(W, "nuc") + self.estimator.ridge * np.sum(W**2) / 2
        )
