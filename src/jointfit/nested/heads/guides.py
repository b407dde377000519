"""Guides: the models that a Z step steers by, in place of steps that it cannot see into."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from jointfit.losses import Loss
from jointfit.nested.zsteps.leaves import Leaves
from jointfit.rows import Array, Block, Column, Rows
from jointfit.solvers.centers import mean_squared_distance
from jointfit.stages import RBF, Linear
from jointfit.stages.base import Fit
from jointfit.stages.convex import ConvexFit

STAND_IN_CENTERS = 100
CENTERS_PER_CLASS = 4
MOST_STAND_IN_CENTERS = 300
SHARPNESS = 3.0
STAND_IN_C = 1.0


def affine_guide(
    loss: Loss, width: int, ridge: float, rows: Rows, inputs: Column, goal: Column, seed: int
) -> Fit:
    """An affine map with `width` outputs, under a classification loss."""
    return ConvexFit.like(Linear(ridge=ridge)._prepare(rows, inputs, goal, seed), loss, width)


def network_guide(
    loss: Loss, width: int, rows: Rows, inputs: Column, goal: Column, seed: int
) -> Fit:
    """A small RBF network under a classification loss, about as smooth as a default SVC."""
    index = rows.sample(2000, seed)
    Z, weight = rows.collect(inputs, index), rows.weights(index)
    network = RBF(
        n_centers=int(np.clip(CENTERS_PER_CLASS * width, STAND_IN_CENTERS, MOST_STAND_IN_CENTERS)),
        gamma=SHARPNESS / (mean_squared_distance(Z, weight) or 1.0),
        ridge=1 / (STAND_IN_C * rows.total_weight),
    )
    return ConvexFit.like(network._prepare(rows, inputs, goal, seed), loss, width)


def regression_guide(rows: Rows, inputs: Column, goal: Column, seed: int) -> Fit:
    """A small RBF network under squared loss."""
    count = int(np.clip(rows.n_rows / 10, 10, 150))
    return RBF(n_centers=count)._prepare(rows, inputs, goal, seed)


@dataclass(frozen=True, eq=False)
class TreeFit(Fit):
    """The user's decision tree on the coordinates. A regression tree sees targets times `scale`."""

    tree: Any
    inputs: Column
    scale: np.ndarray | None
    model: Any = None

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        index = rows.bounded(self.inputs, 0)
        Z, y = rows.collect(self.inputs, index), rows.collect(lambda block: block.y, index)
        weight = rows.weights(index)
        tree = clone(self.tree).fit(Z, y if self.scale is None else y * self.scale, weight)
        variance = np.average((Z - np.average(Z, 0, weight)) ** 2, 0, weight)
        leaves = Leaves.of(tree.tree_, np.sqrt(variance))
        if self.scale is not None:
            return replace(self, model=replace(leaves, values=leaves.values / self.scale))
        # The training rows may lack a class.
        values = np.zeros((len(leaves.values), rows.collect(targets, np.arange(1)).shape[1]))
        values[:, tree.classes_] = leaves.values
        return replace(self, model=replace(leaves, values=values))

    def moved(self, rows: Rows) -> Self:
        return self

    def outputs(self, block: Block) -> Array:
        return self.model(self.inputs(block))
