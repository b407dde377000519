"""Growing the tree, the best split first, and refining it by tree alternating optimisation."""

from dataclasses import dataclass
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from jointfit.solvers.oblique import kernels

# Every class is given this weight in every leaf.
PRIOR = 0.1
# A new split shares out the classes so many times. Every split is then refitted so many times.
N_TURNS, N_PASSES = 2, 3
GROWING_STEPS, REFINING_STEPS = 3, 5
# A row is left out of a refit if its class is about as likely on either side.
LEAST_PREFERENCE = 0.05
# The old split has seen these rows too, which flatters it. A refit may lose so many times as much.
SLACK = 1.5
LEAST_GAIN = 1e-6


class ObliqueTree(NamedTuple):
    """Arrays over all nodes, each of which comes before its children: `left` and the next.

    A row goes left if ``RESOLUTION * x @ axis <= threshold``. A leaf's `left` is -1.
    """

    left: np.ndarray
    axes: np.ndarray
    thresholds: np.ndarray


@dataclass
class Grower:
    """For standardised float32 rows, their class among `width`, and weights whose mean is one."""

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    width: int
    n_terms: int
    ridge: float

    def grow(self, n_leaves: int, depth: int) -> ObliqueTree:
        count = 2 * n_leaves - 1
        left, thresholds = np.full(count, -1), np.zeros(count, np.int64)
        axes, n_nodes = np.zeros((count, self.X.shape[1]), np.float32), 1
        best_first: list[tuple[float, int, int, np.ndarray, np.ndarray, int]] = []

        def consider(node: int, level: int, rows: np.ndarray) -> None:
            if level < depth and (split := self._split(rows))[0] > LEAST_GAIN:
                heappush(best_first, (-split[0], node, level, rows, *split[1:]))

        consider(0, 0, np.arange(len(self.y)))
        while best_first and n_nodes < count:
            _, node, level, rows, axis, threshold = heappop(best_first)
            left[node], axes[node], thresholds[node] = n_nodes, axis, threshold
            is_right = kernels.goes_right(self.X, rows, axis, threshold)
            consider(n_nodes, level + 1, rows[~is_right])
            consider(n_nodes + 1, level + 1, rows[is_right])
            n_nodes += 2
        tree = ObliqueTree(left[:n_nodes], axes[:n_nodes], thresholds[:n_nodes])
        for _ in range(N_PASSES):
            self._refine(tree)
        return tree

    def leaves(self, tree: ObliqueTree) -> tuple[np.ndarray, np.ndarray]:
        """Return the share of each class in each leaf, and its number of rows."""
        found, n_nodes = kernels.descend(self.X, np.arange(len(self.y)), 0, *tree), len(tree.left)
        cells = np.bincount(found * self.width + self.y, self.weight, n_nodes * self.width)
        totals = cells.reshape(n_nodes, -1) + PRIOR / self.width
        return totals / totals.sum(axis=1, keepdims=True), np.bincount(found, minlength=n_nodes)

    def _split(self, rows: np.ndarray) -> tuple[float, np.ndarray, int]:
        """Alternate between a split, and the side that each class then prefers."""
        y, weight, best = self.y[rows], self.weight[rows], (0.0, np.zeros(0), 0)
        totals = np.bincount(y, weight, self.width)
        for sides in self._first_sides(rows, totals):
            for _ in range(N_TURNS):
                terms = self.n_terms, self.ridge, GROWING_STEPS
                split = kernels.fit_split(self.X, rows, sides[y] * weight, y, weight, *terms)
                best = split if split[0] > best[0] else best
                is_right = kernels.goes_right(self.X, rows, *split[1:])
                right = np.bincount(y, weight * is_right, self.width) + PRIOR
                left = totals - right + 2 * PRIOR
                sides = np.log(right / left * (left.sum() / right.sum()))
        return best

    def _first_sides(self, rows: np.ndarray, totals: np.ndarray) -> list[np.ndarray]:
        """Part the largest class from the rest, and the classes along their means' main axis."""
        largest, present = np.where(np.arange(self.width) == totals.argmax(), 1.0, -1.0), totals > 0
        if present.sum() <= 2:
            return [largest] * int(present.sum() - 1)
        sums = (self.weight[rows] * (self.y[rows] == np.flatnonzero(present)[:, None])) @ self.X[
            rows
        ]
        own = totals[present, None]
        spread, sides = (sums / own - sums.sum(axis=0) / own.sum()) * own**0.5, np.zeros(self.width)
        sides[present] = np.sign(np.linalg.eigh(spread @ spread.T)[1][:, -1])
        return [largest, sides * np.sign(sides[present][0] or 1)]

    def _refine(self, tree: ObliqueTree) -> None:
        """Refit each split, from the root down, to send rows where their class is likelier."""
        shares, pending = self.leaves(tree)[0], [(0, np.arange(len(self.y)))]
        while pending:
            node, rows = pending.pop()
            if (child := tree.left[node]) < 0:
                continue
            left, right = (
                shares[kernels.descend(self.X, rows, at, *tree), self.y[rows]]
                for at in (child, child + 1)
            )
            cares = abs(right - left) > LEAST_PREFERENCE
            self._refit(tree, node, rows[cares], ((right - left) * self.weight[rows])[cares])
            is_right = kernels.goes_right(self.X, rows, tree.axes[node], tree.thresholds[node])
            pending += (child, rows[~is_right]), (child + 1, rows[is_right])

    def _refit(
        self, tree: ObliqueTree, node: int, rows: np.ndarray, preference: np.ndarray
    ) -> None:
        wanted, size = preference > 0, abs(preference)
        if wanted.all() or not wanted.any():
            return
        terms = self.n_terms, self.ridge, REFINING_STEPS
        gain, *new = kernels.fit_split(self.X, rows, preference, 1 * wanted, size, *terms)
        losses = [
            size @ (kernels.goes_right(self.X, rows, *split) != wanted)
            for split in (new, (tree.axes[node], tree.thresholds[node]))
        ]
        if gain > 0 and losses[0] <= SLACK * losses[1]:
            tree.axes[node], tree.thresholds[node] = new
