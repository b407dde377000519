"""One decision tree as the last step, whose Z step is exact."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from jointfit.nested.chain import Chain
from jointfit.nested.domains import domain_of
from jointfit.nested.heads.stand_in import StandInHead
from jointfit.nested.own_losses import own_loss
from jointfit.nested.plan.links import Link, is_affine
from jointfit.nested.plan.pacing import TREE_PACE
from jointfit.nested.zsteps import LEAVES
from jointfit.nested.zsteps.leaves import Leaves
from jointfit.rows import Array, Block, Column, Rows
from jointfit.stages.fit import Context, Fit
from jointfit.steps import Step
from jointfit.tasks import Objective

# A tree that gives each row its own leaf asks no row to move.
LEAST_LEAF_SHARE = 0.003


class TreeHead(StandInHead):
    pace = TREE_PACE

    @classmethod
    def accepts(cls, chain: Chain) -> bool:
        is_tree = isinstance(chain.last.estimator, DecisionTreeClassifier | DecisionTreeRegressor)
        return (
            is_tree
            and own_loss(chain.last.estimator).loss is None
            and all(
                is_affine(layer.passes) and domain_of(layer.stage).is_continuous
                for layer in chain.layers[-1:]
            )
        )

    @property
    def objective(self) -> Objective:
        return self.task.regression()

    def link(self, passes: tuple[Step, ...]) -> Link:
        # Scalers are left out, since they change no split.
        return Link(self.step.name, (), LEAVES)

    def guide(self, rows: Rows, inputs: Column, context: Context) -> Fit:
        share = max(self.estimator.min_weight_fraction_leaf, LEAST_LEAF_SHARE)
        tree = clone(self.estimator).set_params(min_weight_fraction_leaf=share)
        if self.task.multilabel:
            shared = DecisionTreeRegressor().get_params().keys() - {"criterion"}
            tree = DecisionTreeRegressor(**{name: getattr(tree, name) for name in shared})
        elif self.task.classifies:  # the rows' weights include the classes' already
            return TreeFit(tree.set_params(class_weight=None), inputs, None)
        return TreeFit(tree.set_params(criterion="squared_error"), inputs, self.task.scale)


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

    def outputs(self, block: Block) -> Array:
        return self.model(self.inputs(block))
