"""One tree, and boosted trees with coded thresholds and leaves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf
from typing import Self

from jointfit.families.base import Model, ModelSpec, SearchProblem, TrainingRows
from jointfit.families.sizes import FLOAT, largest, whole_bytes
from jointfit.families.training import last_rescale
from jointfit.features.base import View
from jointfit.graph.quantized import MOST_BITS
from jointfit.integer.cost import Usage
from jointfit.integer.packing import vector
from jointfit.integer.trees import depth_of, stored_bits, trees_usage
from jointfit.rows import Place
from jointfit.solvers.trees.boosting import TreeSettings
from jointfit.stages.trees import TreesClassifier, TreesRegressor
from jointfit.steps import Step

MOST_COLUMNS, MOST_OUTPUTS = 256, 32
LEAST_ROUNDS, MOST_ROUNDS = 4, 400
# The sum of the rounds' rates, unless one would exceed `MOST_RATE` over the root of their number.
REACH, MOST_RATE = 16.0, 2.0
LEAST_ROWS = 5
# With this many rounds, each tree draws this share of the rows and of the columns.
MANY_ROUNDS, DRAWN = 50, 0.7
# With less room, thresholds and leaves take 6 bits and not 8.
FINE_ROOM = 1500
# Thresholds that are floats take at most this many bits as integers.
FINE_THRESHOLD_BITS = 18


@dataclass(frozen=True)
class Boosting(ModelSpec):
    """Trees of `n_leaves`, as many as fit. `strength` lowers the rate.

    Once they are grown, `shape` has how many splits they have, in all and on their longest paths.
    """

    n_leaves: int = 8
    threshold_bits: int | None = 6
    leaf_bits: int | None = 6
    n_rounds: int = 0
    shape: tuple[int, int] | None = None

    strength_stride = 2.0
    family = "boosted trees"

    @classmethod
    def propose(cls, problem: SearchProblem) -> Iterator[Self]:
        if _suits(problem):
            yield cls(_count(problem))
            # Deeper trees would single out the few rows of a rare class.
            yield from [cls(_count(problem), n_leaves=2, strength=3.0)] * problem.is_imbalanced

    def step_names(self, problem: SearchProblem) -> tuple[str, ...]:
        return ("trees",)

    @property
    def view(self) -> View:
        return View(self.scaling, clip=False, dense=True)

    def _counts(self) -> tuple[int, int, int]:
        """Before they are grown, few trees are expected to be much deeper than a balanced one."""
        depth = min(self.n_leaves - 1, self.n_leaves.bit_length() + 1)
        return self.n_rounds, *(
            self.shape or (self.n_rounds * (self.n_leaves - 1), self.n_rounds * depth)
        )

    def n_bytes(self, problem: SearchProblem) -> int:
        (n_trees, n_splits, _), width = self._counts(), problem.n_outputs
        longest = (self.n_leaves - 1).bit_length()
        split = longest + max(problem.n_inputs - 1, 1).bit_length() + (self.threshold_bits or 32)
        bits = (
            n_trees * longest,
            n_splits * split,
            (n_splits + n_trees) * width * (self.leaf_bits or 32),
        )
        return FLOAT * (width + (2 if problem.task.classifies else 1 + width)) + sum(
            map(whole_bytes, bits)
        )

    def usage(self, problem: SearchProblem) -> Usage:
        bits = self.threshold_bits or FINE_THRESHOLD_BITS, self.leaf_bits or MOST_BITS
        ending = last_rescale(problem)
        return cheapest_trees(problem, self._counts(), self.n_leaves - 1, bits, after=ending)

    def sized(self, problem: SearchProblem) -> Self | None:
        bits = None if not problem.has_limit else 6 if problem.room < FINE_ROOM else 8
        spec = replace(self, threshold_bits=bits, leaf_bits=bits)
        count = largest(
            lambda count: replace(spec, n_rounds=count).load(problem), 1, LEAST_ROUNDS, MOST_ROUNDS
        )
        return replace(spec, n_rounds=count) if count else None

    def n_steps(self, problem: SearchProblem, effort: float) -> int:
        """Fewer rounds take longer steps, and so go as far."""
        needed = round((REACH / self.strength / MOST_RATE) ** 2)
        return min(self.n_rounds, max(round(effort * MOST_ROUNDS), needed))

    def _settings(self, problem: SearchProblem, effort: float) -> TreeSettings:
        n_rounds = self.n_steps(problem, effort)
        rate = min(min(REACH / n_rounds, MOST_RATE / n_rounds**0.5) / self.strength, 0.8)
        drawn, bits = (
            DRAWN if n_rounds > MANY_ROUNDS else 1.0,
            (self.threshold_bits, self.leaf_bits),
        )
        return TreeSettings(
            n_rounds, self.n_leaves, round(rate, 3), LEAST_ROWS, 1.0, *bits, drawn, drawn
        )

    def train(self, rows: TrainingRows, problem: SearchProblem, effort: float) -> Model:
        task, kind = problem.task, TreesClassifier if problem.task.classifies else TreesRegressor
        trees = kind(
            self._settings(problem, effort), getattr(task, "own", None), rows.settings.seed
        )
        trees._grow(rows.data.X, rows.targets, rows.weight, task, flat=rows.data.y.ndim == 1)
        forest = trees.forest_
        depth = sum(map(depth_of, forest.trees)) if problem.target.front else 0
        grown = replace(self, n_rounds=len(forest.sizes), shape=(len(forest.column), depth))
        if problem.target.counts_code and grown.load(problem) > 1 and (smaller := grown._smaller()):
            return smaller.train(rows, problem, effort)
        return grown.model(problem, trees, lambda: [Step("trees", trees)])

    def _smaller(self) -> Self | None:
        """Return what to grow in place of trees that came out too deep."""
        if self.n_rounds > 1:
            return replace(self, n_rounds=int(0.9 * self.n_rounds), shape=None)
        return (
            replace(self, n_leaves=int(0.8 * self.n_leaves), shape=None)
            if self.n_leaves > 2
            else None
        )

    def neighbours(self) -> Iterator[Self]:
        yield from super().neighbours()
        for count in (max(self.n_leaves // 2, 2), self.n_leaves * 3):
            yield replace(self, n_leaves=count)


@dataclass(frozen=True)
class SingleTree(Boosting):
    """One tree of at most `n_leaves`, whose thresholds are floats."""

    n_leaves: int = 24
    threshold_bits: int | None = None

    family = "a tree"

    @classmethod
    def propose(cls, problem: SearchProblem) -> Iterator[Self]:
        if _suits(problem) and getattr(problem.task, "own", None) is None:
            yield cls(_count(problem), is_baseline=True)

    def scaled(self, scaling: str) -> Self:
        """Its thresholds need no logarithms, and read better without."""
        return replace(self, scaling="own" if scaling == "log" else scaling)

    def sized(self, problem: SearchProblem) -> Self | None:
        spec = replace(self, n_rounds=1, leaf_bits=self.leaf_bits if problem.has_limit else None)
        count = largest(
            lambda count: replace(spec, n_leaves=count).load(problem), 1, 2, self.n_leaves
        )
        return replace(spec, n_leaves=count) if count else None

    def _settings(self, problem: SearchProblem, effort: float) -> TreeSettings:
        least_rows = max(round(LEAST_ROWS * self.strength), 1)
        return TreeSettings(1, self.n_leaves, 1.0, least_rows, 1e-6, None, self.leaf_bits)


def cheapest_trees(
    problem: SearchProblem,
    counts: tuple[int, int, int],
    most_splits: int,
    bits: tuple[int, int],
    are_votes: bool = False,
    after: Usage = Usage(),  # noqa: B008
    n_terms: int = 0,
) -> Usage:
    """Return the usage of trees, with an array of their inputs if that fits and is quicker.

    `counts` are as in `trees_usage`, and `bits` those of a threshold and of a leaf's entry.
    With `n_terms`, each split has an axis.
    """
    left, target = most_splits.bit_length(), problem.target
    is_aligned = target.limits.instructions < inf
    axes = (problem.n_inputs, n_terms) if n_terms else None
    split = left + (0 if axes else max(problem.n_inputs - 1, 1).bit_length()) + bits[0]
    stored = stored_bits(split, is_aligned), stored_bits(bits[1], is_aligned)
    sizes = vector(counts[0], left, counts[0]) + Usage.of("scaled_vector")
    ways = [
        trees_usage(counts, stored, problem.n_outputs, are_votes, count, sizes, is_aligned, axes)
        + after
        for count in (0, problem.n_inputs)[: 1 + (bits[0] < FINE_THRESHOLD_BITS)]
    ]
    return min(ways, key=lambda way: target.cost(way).rank(target.limits))


def _count(problem: SearchProblem) -> int | None:
    count = problem.affordable(1e-9, 0.25, reads=False)
    return count if (count or problem.n_inputs) <= MOST_COLUMNS else MOST_COLUMNS


def _suits(problem: SearchProblem) -> bool:
    own = getattr(problem.task, "own", None)
    is_compiled = own is None or type(own).__module__.startswith("jointfit.")
    return is_compiled and problem.n_outputs <= MOST_OUTPUTS and problem.place is Place.MEMORY
