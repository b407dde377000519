"""The guide for a trace-norm model as the last step: its own objective, by the lifted loop."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from jointfit.lifted.factored import FactoredSearch
from jointfit.lifted.loop import Limits, solve
from jointfit.lifted.problem import Problem
from jointfit.losses import Softmax, Squared
from jointfit.maps import Affine
from jointfit.nested.tasks.base import Regression, Task
from jointfit.rows import Column, Rows
from jointfit.stages import Linear
from jointfit.stages.base import targets_of
from jointfit.stages.ridge import RidgeFit

SAMPLE_ROWS = 4000
# The next W step goes on from this one.
TOLERANCE, MOST_STEPS = 1e-3, 20
# A guide whose weights are zero would pull on nothing.
MOST_ALPHA = 0.9


@dataclass(frozen=True, eq=False)
class TraceNormFit(RidgeFit):
    """A trace-norm fit to the rows' own targets. `ridge` serves only the chain rule."""

    estimator: Any = None
    task: Any = None
    alpha: float = 0.0
    solution: Any = None

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        problem = Problem(
            rows.mapped(self.design.shifted.features),
            Squared() if isinstance(self.task, Regression) else Softmax(),
            self.task.width,
            fit_intercept=True,
            ridge=float(self.estimator.ridge),
        )
        search = FactoredSearch(problem, self.estimator.max_rank)
        if self.solution is not None:
            search.restart(self.solution)
        alpha = min(self.alpha, MOST_ALPHA * search.largest_alpha)
        solve(search, alpha, Limits(TOLERANCE, MOST_STEPS))
        found, origin = search.solution(), self.design.shifted.origin
        W = found.left * found.values @ found.right.T
        readout = Affine(W, found.intercept + origin @ W, origin)
        return replace(self, readout=readout, solution=found)

    def cost(self) -> float:
        W = self.readout.weight
        return float(
            self.alpha * np.linalg.norm(W, "nuc") + self.estimator.ridge * np.sum(W**2) / 2
        )


def trace_norm_guide(
    estimator: Any, task: Task, rows: Rows, inputs: Column, goal: Column, seed: int
) -> TraceNormFit:
    """Prepare the guide, with the alpha that `estimator` has, or chooses on these inputs."""
    scale = task.scale if isinstance(task, Regression) else 1
    if (alpha := getattr(estimator, "alpha", None)) is None:
        index, twin = rows.sample(SAMPLE_ROWS, seed), clone(estimator)
        if not isinstance(task, Regression):
            twin.set_params(class_weight=None)  # the rows' weights include them already
        Z, y = rows.collect(inputs, index), rows.collect(targets_of, index)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            alpha = twin.fit(Z, y * scale, rows.weights(index)).alpha_
    plain = Linear(ridge=1 / rows.total_weight)._prepare(rows, inputs, goal, seed)
    alpha = float(alpha / np.sqrt(np.mean(np.square(scale))))
    return TraceNormFit(
        plain.design, plain.ridge, False, estimator=estimator, task=task, alpha=alpha
    )
