"""One tree, and boosted trees with coded thresholds and leaves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointfit.families.base import Model, ModelSpec, SearchProblem, TrainingRows
from jointfit.families.sizes import FLOAT, largest, whole_bytes
from jointfit.features.base import View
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


@dataclass(frozen=True)
class Boosting(ModelSpec):
    """Trees of `n_leaves`, as many as fit. `strength` lowers the rate."""

    n_leaves: int = 8
    threshold_bits: int | None = 6
    leaf_bits: int | None = 6
    n_rounds: int = 0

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

    def _n_bytes(self, problem: SearchProblem, sizes: np.ndarray) -> int:
        """Return the bytes of trees with so many splits each."""
        n_splits, longest, width = (
            int(sizes.sum()),
            int(sizes.max()).bit_length(),
            problem.n_outputs,
        )
        per_split = longest, (problem.n_inputs - 1).bit_length(), self.threshold_bits or 32
        bits = len(sizes) * longest, (n_splits + len(sizes)) * width * (self.leaf_bits or 32)
        units = FLOAT * (width + (1 if problem.task.classifies else width))
        return units + sum(map(whole_bytes, [*bits, *(n_splits * one for one in per_split)]))

    def sized(self, problem: SearchProblem) -> Self | None:
        bits = None if not problem.has_limit else 6 if problem.room < FINE_ROOM else 8
        spec = replace(self, threshold_bits=bits, leaf_bits=bits)

        def size(count: int) -> int:
            return spec._n_bytes(problem, np.full(count, self.n_leaves - 1))

        count = largest(size, problem.room, LEAST_ROUNDS, MOST_ROUNDS)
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
        return Model(
            trees, self._n_bytes(problem, trees.forest_.sizes), lambda: [Step("trees", trees)]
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
        spec = self if problem.has_limit else replace(self, leaf_bits=None)
        count = largest(
            lambda count: spec._n_bytes(problem, np.array([count - 1])),
            problem.room,
            2,
            self.n_leaves,
        )
        return replace(spec, n_leaves=count, n_rounds=1) if count else None

    def _settings(self, problem: SearchProblem, effort: float) -> TreeSettings:
        least_rows = max(round(LEAST_ROWS * self.strength), 1)
        return TreeSettings(1, self.n_leaves, 1.0, least_rows, 1e-6, None, self.leaf_bits)


def _count(problem: SearchProblem) -> int | None:
    count = problem.affordable(1e-9, 0.25)
    return count if (count or problem.n_inputs) <= MOST_COLUMNS else MOST_COLUMNS


def _suits(problem: SearchProblem) -> bool:
    own = getattr(problem.task, "own", None)
    is_compiled = own is None or type(own).__module__.startswith("jointfit.")
    return is_compiled and problem.n_outputs <= MOST_OUTPUTS and problem.place is Place.MEMORY
