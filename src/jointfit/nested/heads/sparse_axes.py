"""A tree after axes of few columns, which are searched for one split at a time.

Coordinates ask all axes to move a little, which an axis of three columns cannot do. Here a node
proposes an axis for its own rows, and it stays if the tree that is then grown is purer.
"""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from jointfit.nested.chain import Chain
from jointfit.nested.heads.tree import TreeHead
from jointfit.nested.plan.links import Link
from jointfit.nested.zsteps import ZStep
from jointfit.rows import Rows, features_of
from jointfit.solvers.constraints import WeightLimits
from jointfit.stages.constrained.subsets import subset_weights
from jointfit.stages.fit import Context, Fit
from jointfit.steps import Step

SAMPLE_ROWS, MOST_COLUMNS = 3000, 1000
PROPOSALS_PER_AXIS = 2
REGROUPINGS = 2
RIDGE = 1e-3
SEARCH = ZStep(
    lambda model, loss, targets, anchor, start, mu: anchor,
    "none, since sparse axes cannot follow one. The tree's nodes propose other axes instead",
    moves=False,
)


class SparseAxesHead(TreeHead):
    _searches = 0

    @classmethod
    def accepts(cls, chain: Chain) -> bool:
        if len(chain.layers) != 1 or not super().accepts(chain):
            return False
        stage = chain.layers[0].stage
        return stage._traits.affine and getattr(stage, "max_inputs", None) is not None

    def link(self, passes: tuple[Step, ...]) -> Link:
        return Link(self.step.name, (), SEARCH)

    def revised(self, fit: Any, rows: Rows, seed: int) -> Fit:
        self._searches += 1
        index, limits = rows.sample(SAMPLE_ROWS, seed + self._searches), fit.limits["weights"]
        X, T = (
            rows.collect(features_of, index),
            rows.collect(self.task.surrogate_targets, index).astype(float),
        )
        W = fit.inner.readout.weight.copy()
        kept = np.union1d(np.argsort(-fit.variance)[:MOST_COLUMNS], np.flatnonzero(W.any(axis=1)))
        X = X[:, kept].toarray() if sparse.issparse(X) else X[:, kept]
        guide: Any = self.guide(rows, features_of, Context())
        y = T.argmax(axis=1) if guide.scale is None else T * guide.scale
        search = AxisSearch(X - X.mean(axis=0), y, T, rows.weights(index), guide.tree, limits)
        random = np.random.default_rng([seed, self._searches])
        W[kept] = search.improved(W[kept], random, self._searches == 1)
        return fit.with_weights(W)


class Grown(NamedTuple):
    """Axes, the rows on them, and the tree that is grown there."""

    W: np.ndarray
    Z: np.ndarray
    tree: Any
    impurity: float


@dataclass(frozen=True)
class AxisSearch:
    """The rows: centred X, the tree's targets y, and the same as least squares sees them, T."""

    X: np.ndarray
    y: np.ndarray
    T: np.ndarray
    weight: np.ndarray
    tree: Any
    limits: WeightLimits

    def improved(self, W: np.ndarray, random: np.random.Generator, is_first: bool) -> np.ndarray:
        """Try some proposals. At first, a plain tree's columns are a rival start."""
        best = self._grown(W)
        if is_first:
            best = min(best, self._grown(self._plain(W.shape[1])), key=lambda one: one.impurity)
        for _ in range(PROPOSALS_PER_AXIS * W.shape[1]):
            if best.tree.tree_.node_count > 1 and (proposal := self._proposal(best, random)):
                W = best.W.copy()
                W[:, proposal[0]] = proposal[1]
                best = min(best, self._grown(W), key=lambda one: one.impurity)
        return best.W

    def _grown(self, W: np.ndarray) -> Grown:
        Z = (self.X @ W).astype(np.float32)
        nodes = (tree := clone(self.tree).fit(Z, self.y, self.weight)).tree_
        impurity = (nodes.impurity * nodes.weighted_n_node_samples)[nodes.children_left < 0].sum()
        return Grown(W, Z, tree, float(impurity))

    def _plain(self, count: int) -> np.ndarray:
        """Return as axes the columns that a plain tree relies on most."""
        order = np.argsort(-clone(self.tree).fit(self.X, self.y, self.weight).feature_importances_)
        W = np.zeros((len(order), count))
        W[np.resize(order, count), range(count)] = 1.0
        return W

    def _proposal(self, grown: Grown, random: np.random.Generator) -> tuple[int, np.ndarray] | None:
        """Return an axis for a random split, and which axis it would replace."""
        nodes, paths = grown.tree.tree_, grown.tree.decision_path(grown.Z).tocsc()
        splits = np.flatnonzero(nodes.children_left >= 0)
        stakes = np.sqrt(abs(nodes.impurity * nodes.weighted_n_node_samples))[splits] + 1e-300
        node = random.choice(splits, p=stakes / stakes.sum())
        axis, way = nodes.feature[node], random.integers(3)

        def rows_at(node: int) -> np.ndarray:
            return paths.indices[paths.indptr[node] : paths.indptr[node + 1]]

        if way == 0:  # the same axis, better for all the splits that share it
            parts = [
                self._wishes(grown, at, rows_at(at)) for at in splits[nodes.feature[splits] == axis]
            ]
            weights = self._separating(parts)
        elif way == 1:
            weights = self._separating([self._wishes(grown, node, rows_at(node))])
        else:
            weights = self._fresh(rows_at(node), random)
        if way and np.count_nonzero(nodes.feature[splits] == axis) > 1:
            axis = np.argmin(
                grown.tree.feature_importances_ * random.uniform(0.3, 1, grown.W.shape[1])
            )
        return (int(axis), weights) if weights.any() else None

    def _wishes(self, grown: Grown, node: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a node's rows, and how much less each loses in the right subtree than the left."""
        nodes, Z, losses = grown.tree.tree_, grown.Z[rows], []
        leaves = grown.tree.apply(grown.Z)
        members = sparse.csr_array((self.weight, (leaves, range(len(leaves)))))
        means = members @ self.T / np.maximum(members.sum(axis=1), 1e-300)[:, None]
        for child in nodes.children_left[node], nodes.children_right[node]:
            at = np.full(len(rows), child)
            while (inner := nodes.children_left[at] >= 0).any():
                is_left = Z[range(len(rows)), nodes.feature[at] * inner] <= nodes.threshold[at]
                below = np.where(is_left, nodes.children_left[at], nodes.children_right[at])
                at = np.where(inner, below, at)
            losses.append(np.sum((self.T[rows] - means[at]) ** 2, axis=1))
        return rows, losses[0] - losses[1]

    def _fresh(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Part the rows like one of them from the others, then regroup them by the cut's sides."""
        weight = self.weight[rows]
        T = self.T[rows] - np.average(self.T[rows], 0, weight)
        weights = self._separating([(rows, T @ random.choice(T))])
        for _ in range(REGROUPINGS):
            order = np.argsort(self.X[rows] @ weights)
            left = np.cumsum(weight[order, None] * T[order], axis=0)[:-1]
            mass = np.cumsum(weight[order])[:-1]
            cut = np.argmax(np.vecdot(left, left) / (mass * (weight.sum() - mass) + 1e-300))
            low, high = left[cut] / mass[cut], -left[cut] / (weight.sum() - mass[cut])
            weights = self._separating([(rows, (T - (low + high) / 2) @ (high - low))])
        return weights

    def _separating(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """Return the axis on which the signs of the wishes part best, with a cut for each part."""
        blocks, signs = [], []
        for rows, wishes in parts:
            care = self.weight[rows] * abs(wishes) + 1e-300
            X, sign = self.X[rows], np.sign(wishes)
            blocks.append(np.sqrt(care)[:, None] * (X - care @ X / care.sum()))
            signs.append(np.sqrt(care) * sign)
        A, limits = np.vstack(blocks), self.limits
        squares, wanted = np.einsum("ij,ij->j", A, A), np.concatenate(signs) @ A
        ridge = RIDGE * squares + 1e-200

        @cache
        def column(j: int) -> np.ndarray:
            return A[:, j] @ A + ridge[j] * (np.arange(len(ridge)) == j)

        solve = partial(subset_weights, column, squares + ridge, size=limits.max_inputs or 0)
        found = [
            solve(sign * wanted, nonnegative=limits.nonnegative)
            for sign in (1, -1)[: 1 + limits.nonnegative]
        ]
        weights = max(found, key=lambda one: abs(one @ wanted))
        weights = weights / ((self.X @ weights).std() or 1.0)
        return replace(limits, spread=1.0).project(weights[:, None])[:, 0]
