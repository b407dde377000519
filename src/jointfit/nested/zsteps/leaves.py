"""The exact Z step through one decision tree."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jointfit.losses import Loss
from jointfit.rows import Array, cast

# In standard deviations. A point on the very edge of a leaf would teach the stage nothing.
MARGIN = 0.15


@dataclass(frozen=True, eq=False)
class Leaves:
    """A fitted tree as boxes: those of the leaves are shrunk, and a parent's holds its children's.

    Attributes
    ----------
    children : ndarray of shape (nodes, 2)
    boxes : ndarray of shape (nodes, 2, width)
        Lower and upper corners.
    values : ndarray of shape (nodes, outputs)
        Class proportions or mean targets.
    """

    tree: Any
    children: np.ndarray
    boxes: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, tree: Any, spread: np.ndarray) -> Self:
        """Read a scikit-learn `Tree` whose inputs have the standard deviations `spread`."""
        children = np.column_stack([tree.children_left, tree.children_right])
        boxes = np.empty((tree.node_count, 2, len(spread)))
        boxes[0] = [[-np.inf], [np.inf]]
        levels, nodes = [], np.array([0])
        while len(nodes := nodes[children[nodes, 0] >= 0]):
            levels.append(nodes)
            for side in range(2):
                child = children[nodes, side]
                boxes[child] = boxes[nodes]
                boxes[child, 1 - side, tree.feature[nodes]] = tree.threshold[nodes]
            nodes = children[nodes].ravel()
        inset = np.minimum(MARGIN * spread, (boxes[:, 1] - boxes[:, 0]) / 2)
        boxes += np.stack([inset, -inset], axis=1)
        for nodes in reversed(levels):
            boxes[nodes, 0] = boxes[children[nodes], 0].min(axis=1)
            boxes[nodes, 1] = boxes[children[nodes], 1].max(axis=1)
        return cls(tree, children, boxes, tree.value.reshape(tree.node_count, -1).copy())

    def __call__(self, Z: Array) -> Array:
        return cast(self.values[self.tree.apply(np.asarray(Z, dtype=np.float32))], Z)


def project_on_leaves(
    model: Leaves, loss: Loss, targets: Array, anchor: Array, start: Array, mu: float
) -> Array:
    """Move each row to the nearest point of its cheapest leaf, under squared loss."""
    from jointfit.nested.zsteps.kernels import cheapest_leaves

    anchor, targets = np.ascontiguousarray(anchor), np.ascontiguousarray(targets)
    leaf = cheapest_leaves(anchor, targets, model.children, model.boxes, model.values, float(mu))
    return cast(np.clip(anchor, model.boxes[leaf, 0], model.boxes[leaf, 1]), anchor)
