"""Sums of decision trees, held in plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jointfit.graph.operations import Tree, trees_of
from jointfit.rows import Array, cast, to_host


@dataclass(frozen=True, eq=False)
class Forest:
    """``bias + unit * sum(values[leaf])`` over the trees.

    A tree's splits stand each before its left and then its right subtree, and its leaves from left
    to right. A row goes left if ``x[column] * resolution <= threshold``. It is first rounded to
    float32, so that Python, ONNX and C send it the same way.

    Attributes
    ----------
    sizes : ndarray of shape (trees,)
        The number of splits in each. It has one more leaf.
    left_splits : ndarray of shape (splits,)
        How many splits the left subtree has.
    values : ndarray of shape (leaves, outputs)
        Whole numbers, if the leaves take few bits.
    resolution : int
        Above 1, the thresholds are whole numbers.
    axes : ndarray of shape (inputs, axes) or None
        Small whole numbers, most of them zero. The trees then read ``x @ axes``.
    """

    sizes: np.ndarray
    left_splits: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    values: np.ndarray
    unit: np.ndarray
    bias: np.ndarray
    resolution: int = 1
    axes: np.ndarray | None = None

    def __post_init__(self) -> None:
        # The kernel follows these arrays unchecked, and they may come from a file.
        lengths = {*map(np.shape, (self.left_splits, self.column, self.threshold))}
        n_splits = sum(self.sizes.tolist())
        is_whole = lengths == {(n_splits,)} and len(self.values) == n_splits + len(self.sizes)
        if not is_whole or min(self.sizes.min(initial=0), self.column.min(initial=0)) < 0:
            raise ValueError("The splits and leaves of the trees do not belong together.")

    @property
    def trees(self) -> list[Tree]:
        return trees_of(self.sizes, self.left_splits, self.column, self.threshold)

    def __call__(self, X: Array) -> Array:
        from jointfit.maps.kernels import sum_leaves

        x = to_host(X) if self.axes is None else to_host(X).astype(np.float32) @ (1.0 * self.axes)
        if self.column.max(initial=0) >= x.shape[1]:
            raise ValueError(f"The trees read more than {x.shape[1]} columns.")
        indices = (
            np.require(one, np.int64, "C") for one in (self.sizes, self.left_splits, self.column)
        )
        reals = x.astype(np.float32), self.threshold / self.resolution, self.values
        sums = sum_leaves(*indices, *(np.require(one, np.float64, ["C", "W"]) for one in reals))
        return cast(sums * self.unit + self.bias, X)


def joined(forests: Sequence[Forest]) -> Forest:
    """Return one that has the trees of all, with the unit, bias and resolution of the first."""
    names = "sizes", "left_splits", "column", "threshold", "values"
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(one, name) for one in forests]) for name in names
    }
    axes = [one.axes[:, one.column] for one in forests if one.axes is not None]
    if arrays["column"].size and axes:
        arrays |= {"axes": np.hstack(axes), "column": np.arange(arrays["column"].size)}
    else:
        arrays["axes"] = None
    return replace(forests[0], **arrays)
