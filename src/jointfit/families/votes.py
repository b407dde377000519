"""A few deep trees whose leaves each vote for one class, for when instructions are short."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.tree import DecisionTreeClassifier

from jointfit.export.lowering.trees import Linked, in_order, linked_of
from jointfit.families.base import Model, ModelSpec, SearchProblem, TrainingRows
from jointfit.families.sizes import largest
from jointfit.families.trees import MOST_COLUMNS, cheapest_trees
from jointfit.features.base import View
from jointfit.integer.cost import Usage
from jointfit.losses.links import log_softmax
from jointfit.maps import Forest
from jointfit.maps.forest import joined
from jointfit.solvers.trees.boosting import GRID_REACH, TreeSettings
from jointfit.stages.trees import TreesClassifier
from jointfit.steps import Step

COUNTS = 1, 2, 4, 8, 16
LEAST_DEPTH, MOST_DEPTH, ROWS_PER_LEAF = 3, 24, 4
THRESHOLD_BITS, VOTE_BITS = 6, 3
# The share of the columns that a split draws.
DRAWN = 0.7
# A pure leaf of so many rows has the most votes.
SURE_ROWS = 200
# A row weighs e times as much for so many votes that its class trails by, up to a most.
DOUBTING_VOTES, MOST_WEIGHT = 6, 20.0
# The worth of a vote is measured on every so many rows, with trees that have not seen them.
HELD_EVERY = 5


@dataclass(frozen=True)
class Votes(ModelSpec):
    """Each tree is grown for the rows that those before it leave in doubt, as in AdaBoost.

    A leaf holds one class and a weight, however many classes there are. `strength` slows boosting.
    """

    n_trees: int = 1
    n_leaves: int = 0
    depth: int = 0

    strength_stride = 2.0
    family = "voting trees"
    resolution = TreeSettings(1, 1, threshold_bits=THRESHOLD_BITS).resolution

    @classmethod
    def propose(cls, problem: SearchProblem) -> Iterator[Self]:
        is_short = problem.target.counts_code and problem.target.limits.instructions < inf
        if is_short and problem.has_classes and problem.task.width > 2:
            most = problem.affordable(1e-9, 0.25, reads=False)
            yield from cls._shapes(problem, min(most or problem.n_inputs, MOST_COLUMNS))

    @classmethod
    def _shapes(cls, problem: SearchProblem, n_columns: int) -> Iterator[Self]:
        counts = n_columns, problem.affordable(1e-9, 0.4)
        return (cls(count, n_trees=n_trees) for count in counts for n_trees in COUNTS)

    def step_names(self, problem: SearchProblem) -> tuple[str, ...]:
        return ("trees",)

    @property
    def view(self) -> View:
        return View(self.scaling, clip=False, dense=True)

    def usage(self, problem: SearchProblem) -> Usage:
        return self._usage(problem, THRESHOLD_BITS)

    def _usage(self, problem: SearchProblem, threshold_bits: int, n_terms: int = 0) -> Usage:
        n_splits = self.n_leaves - 1
        counts = self.n_trees, self.n_trees * n_splits, self.n_trees * self.depth
        bits = threshold_bits, (problem.task.width - 1).bit_length() + VOTE_BITS
        return cheapest_trees(problem, counts, n_splits, bits, are_votes=True, n_terms=n_terms)

    def sized(self, problem: SearchProblem) -> Self | None:
        def load(n_leaves: int, depth: int) -> float:
            return replace(self, n_leaves=n_leaves, depth=depth).load(problem)

        most = max(problem.n_rows // ROWS_PER_LEAF, 2)
        n_leaves = largest(lambda count: load(count, 1), 1, 2, most) or 2
        depth = largest(
            lambda depth: load(min(n_leaves, 2**depth), depth), 1, LEAST_DEPTH, MOST_DEPTH
        )
        return replace(self, n_leaves=min(n_leaves, 2**depth), depth=depth) if depth else None

    def train(self, rows: TrainingRows, problem: SearchProblem, effort: float) -> Model:
        X, y, weight = rows.data.X, rows.targets.astype(int).ravel(), rows.weight
        is_held = np.random.default_rng(rows.settings.seed).permutation(len(y)) % HELD_EVERY == 1
        grow = problem.task.width, rows.settings.seed
        votes = self._grown(X[~is_held], y[~is_held], weight[~is_held], *grow)(X[is_held]).astype(
            float
        )

        def loss(unit: float) -> float:
            return -weight[is_held] @ log_softmax(unit * votes)[np.arange(len(votes)), y[is_held]]

        unit = minimize_scalar(loss, bounds=(0.01, 2), options={"xatol": 0.01}).x
        forest = self._grown(X, y, weight, *grow)
        settings = TreeSettings(
            self.n_trees, self.n_leaves, threshold_bits=THRESHOLD_BITS, leaf_bits=VOTE_BITS + 2
        )
        trees = TreesClassifier(settings, None, rows.settings.seed)
        trees.n_features_in_, trees._flat, trees.leaf_rows_ = X.shape[1], True, None
        trees._hold(replace(forest, unit=unit * forest.unit), problem.task, problem.task.width)
        grown = replace(self, n_leaves=max(int(forest.sizes.max()) + 1, 2))
        return grown.model(problem, trees, lambda: [Step("trees", trees)])

    def _grown(self, X: Any, y: np.ndarray, weight: np.ndarray, width: int, seed: int) -> Forest:
        votes, own, trees = np.zeros((len(y), width)), y[:, None] == np.arange(width), []
        for count in range(self.n_trees):
            margins = votes[own] - np.where(own, 0, votes).max(axis=1)
            doubt = np.minimum(np.exp(-margins / DOUBTING_VOTES / self.strength), MOST_WEIGHT)
            linked, sizes, axes = self._tree(X, y, weight * doubt, width, seed + count)
            size = _votes(linked.value.max(axis=1), sizes, width)
            of_nodes = size[:, None] * (linked.value.argmax(axis=1)[:, None] == np.arange(width))
            tree, leaves = in_order(linked._replace(value=of_nodes))
            shape = np.array([len(tree.column)]), *tree[:3]
            units = np.ones(width), np.zeros(width), self.resolution
            trees.append(Forest(*shape, leaves, *units, axes))
            votes += trees[-1](X)
        return joined(trees)

    def _tree(
        self, X: Any, y: np.ndarray, weight: np.ndarray, width: int, seed: int
    ) -> tuple[Linked, np.ndarray, np.ndarray | None]:
        """Return a tree whose values are the classes' shares, each node's rows, and its axes."""
        reach = GRID_REACH * self.resolution
        grower = DecisionTreeClassifier(
            criterion="entropy",
            max_depth=self.depth,
            max_leaf_nodes=self.n_leaves,
            max_features=DRAWN if self.n_trees > 1 else None,
            random_state=seed,
        ).fit(np.ceil(X * np.float32(self.resolution)).clip(1 - reach, reach), y, weight)
        linked = linked_of(grower)
        shares = linked.value[:, 0] @ np.eye(width)[grower.classes_]
        linked = linked._replace(threshold=np.floor(linked.threshold), value=shares)
        return linked, grower.tree_.n_node_samples, None

    def neighbours(self) -> Iterator[Self]:
        yield from super().neighbours() if self.n_trees > 1 else ()
        for count in {max(round(self.n_trees * 0.72), 1), round(self.n_trees * 1.4)}:
            yield replace(self, n_trees=count)


def _votes(purity: np.ndarray, sizes: np.ndarray, width: int) -> np.ndarray:
    """Return each leaf's votes: its log odds over a guess, had it one more wrong row."""
    odds = (width - 1) * sizes * purity / (sizes * (1 - purity) + 1)
    shares = np.log(np.maximum(odds, 1)) / np.log((width - 1) * SURE_ROWS)
    return np.rint(2**VOTE_BITS * shares).clip(1, 2**VOTE_BITS)
