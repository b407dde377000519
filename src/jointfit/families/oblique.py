"""Voting trees in which each split adds up a few columns, for when instructions are short."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jointfit.export.lowering.trees import Linked
from jointfit.families.base import SearchProblem
from jointfit.families.sizes import largest
from jointfit.families.votes import MOST_DEPTH, ROWS_PER_LEAF, Votes
from jointfit.integer.cost import Usage
from jointfit.solvers.oblique import RESOLUTION, THRESHOLD_BITS

# Pairs of a number of trees, and of how much deeper they are than the classes alone need.
SHAPES = (1, 2), (1, 4), (1, 6), (3, 3)
MOST_TERMS, MOST_LEAVES = 16, 2048
# The axes leave room for so many leaves for each class.
LEAVES_PER_CLASS = 3


@dataclass(frozen=True)
class ObliqueVotes(Votes):
    """Trees of a given `depth`, whose axes have as many terms as fit. `strength` is their ridge."""

    n_terms: int = 0

    strength_stride = 3.0
    family = "trees on sparse axes"
    resolution = RESOLUTION

    @classmethod
    def _shapes(cls, problem: SearchProblem, n_columns: int) -> Iterator[Self]:
        least = (problem.task.width - 1).bit_length()
        return (cls(n_columns, n_trees=count, depth=least + more) for count, more in SHAPES)

    def usage(self, problem: SearchProblem) -> Usage:
        """The thresholds take two more bits, since they may take in the inputs' offset."""
        return self._usage(problem, THRESHOLD_BITS + 2, self.n_terms)

    def sized(self, problem: SearchProblem) -> Self | None:
        def load(n_leaves: int, n_terms: int) -> float:
            return replace(self, n_leaves=n_leaves, n_terms=n_terms).load(problem)

        most = min(max(problem.n_rows // ROWS_PER_LEAF, 2), 2**self.depth, MOST_LEAVES)
        least = min(LEAVES_PER_CLASS * problem.task.width, most)
        n_terms = largest(lambda count: load(least, count), 1, 1, min(problem.n_inputs, MOST_TERMS))
        if n_terms is None or n_terms < 2:
            return None
        n_leaves = largest(lambda count: load(count, n_terms), 1, least, most) or least
        return replace(self, n_leaves=n_leaves, n_terms=n_terms)

    def _tree(
        self, X: Any, y: np.ndarray, weight: np.ndarray, width: int, seed: int
    ) -> tuple[Linked, np.ndarray, np.ndarray]:
        from jointfit.solvers.oblique.tree import Grower

        rows = np.require(X, np.float32, ["C", "W"]), y, weight / weight.mean(dtype=float)
        grower = Grower(*rows, width, self.n_terms, self.strength)
        left, axes, thresholds = tree = grower.grow(self.n_leaves, self.depth)
        (shares, sizes), nodes = grower.leaves(tree), np.arange(len(left))
        linked = Linked(left < 0, left, left + 1, nodes, thresholds, 0 * nodes, shares)
        return linked, sizes, axes.T.astype(np.int8)

    def neighbours(self) -> Iterator[Self]:
        for factor in (self.strength_stride, 1 / self.strength_stride):
            yield replace(self, strength=self.strength * factor)
        for depth in {max(self.depth - 1, 2), min(self.depth + 1, MOST_DEPTH)}:
            yield replace(self, depth=depth)
        if self.n_trees > 1:
            yield replace(self, n_trees=2 * self.n_trees)
