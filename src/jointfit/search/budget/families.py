"""The kinds of model that race. Each design grows to fill the room that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from jointfit.graph.quantized import LEAST_BITS, MOST_BITS
from jointfit.search.budget.sizes import FLOAT, Problem, largest, layer, value_bits
from jointfit.stages import Constrained, Dense, Linear, Prototypes

MOST_UNITS, MOST_RANK, MOST_AXES, MOST_PROTOTYPES = 256, 128, 40, 1500
ROWS_PER_PROTOTYPE, ROWS_PER_UNIT = 8, 5
# The axes of prototypes take fewer bits if they would fill more than this share of the room.
AXES_SHARE = 0.65
# A neighbour has this many times as many axes or columns, or as few.
STRIDE = 1.35
# Picking more than this share of the columns saves too little.
MOST_PICKED = 0.7
# With fewer rows for each byte, a net with this much more weight decay opens the race too.
ROWS_PER_BYTE, CAUTIOUS = 10, 12.0
LEAST_ROUNDS, MOST_ROUNDS, MOST_TREES = 8, 300, 600


@dataclass(frozen=True)
class Design(ABC):
    """A way to spend `budget` bytes, of which the steps before it take their part.

    Attributes
    ----------
    n_columns : int or None
        How many of the most useful columns it reads. None: all.
    bits : int
        The fewest that a weight takes. It takes more if room is left over.
    strength : float
        Multiplies the usual regularisation.
    """

    budget: int
    n_columns: int | None = None
    bits: int = 4
    strength: float = 1.0

    name: ClassVar[str]
    strength_stride: ClassVar[float] = 6.0
    # Whether `steps` knows the bytes of what it returns.
    is_planned: ClassVar[bool] = True

    @property
    def noise(self) -> float:
        """Multiplies the noise of stages that train under some."""
        return 1.0

    @property
    def is_settled(self) -> bool:
        """Whether the finest of its kind that fits needs no race, since more bits do no harm."""
        return False

    @property
    def is_cautious(self) -> bool:
        """Whether it is the one to trust where held-out rows cannot tell designs apart."""
        return False

    @abstractmethod
    def steps(self, problem: Problem, room: int) -> list[Any] | None:
        """Return the largest such chain that fits the room, if any does."""

    def neighbours(self) -> Iterator[Self]:
        """Yield the designs that differ from this one a little, in one respect."""
        for factor in (self.strength_stride, 1 / self.strength_stride):
            yield replace(self, strength=self.strength * factor)
        for bits in (self.bits - 1, self.bits + 1):
            if LEAST_BITS <= bits <= MOST_BITS:
                yield replace(self, bits=bits)
        for count in _around(self.n_columns) if self.n_columns else ():
            yield replace(self, n_columns=count)

    def combined(self, better: list["Design"]) -> Self:
        """Return the design with all these neighbours' changes, of which the first prevails."""
        pairs = (pair for design in reversed(better) for pair in vars(design).items())
        return replace(self, **{name: one for name, one in pairs if one != getattr(self, name)})

    def shrunk(self, share: float) -> Self:
        """Return the like design for this share of the budget."""
        n_columns = self.n_columns and max(round(self.n_columns * share**0.75), 1)
        return replace(self, budget=int(self.budget * share), n_columns=n_columns)


def _around(count: int) -> tuple[int, int]:
    return max(round(count * STRIDE), count + 1), max(min(round(count / STRIDE), count - 1), 1)


@dataclass(frozen=True)
class Layers(Design):
    """Affine stages, with `depth` hidden layers of one width."""

    depth: ClassVar[int] = 0
    name = "a linear model"

    def _hidden(self, width: int, ridge: float) -> Any:
        return Dense(width, activation="relu", ridge=ridge)

    def _widths(self, problem: Problem) -> tuple[int, int]:
        """Return the least and the most units of a hidden layer."""
        return 0, 0

    def steps(self, problem: Problem, room: int) -> list[Any] | None:
        def size(width: int, bits: int) -> int:
            # Behind thousands of inputs, the later weights are few enough to be finer.
            return problem.chain([width] * self.depth, bits, later(bits))

        def later(bits: int) -> int:
            return min(bits + 2, MOST_BITS) if problem.is_sparse else bits

        least, most = self._widths(problem)
        width = largest(lambda width: size(width, self.bits), room, least, most)
        if width is None or least > most:
            return None
        bits = largest(lambda bits: size(width, bits), room, self.bits, MOST_BITS) or self.bits
        ridge = float(f"{self.strength / problem.n_rows:.2g}")
        ridges = [float(f"{ridge * problem.variance:.2g}"), *[ridge] * self.depth]
        stages = [*(self._hidden(width, one) for one in ridges[:-1]), Linear(ridge=ridges[-1])]
        return [Constrained(one, bits=later(bits) if k else bits) for k, one in enumerate(stages)]


class LowRank(Layers):
    depth = 1
    name = "a low-rank linear model"

    def _hidden(self, width: int, ridge: float) -> Any:
        return Linear(width, ridge=ridge)

    def _widths(self, problem: Problem) -> tuple[int, int]:
        return 1, min(problem.n_inputs, problem.task.width - 1, MOST_RANK)


class Net(Layers):
    depth = 1
    name = "a net"

    @property
    def is_cautious(self) -> bool:
        return self.strength == CAUTIOUS

    def _widths(self, problem: Problem) -> tuple[int, int]:
        return 2, int(np.clip(problem.n_rows // ROWS_PER_UNIT, 4, MOST_UNITS) / self.depth)


class DeepNet(Net):
    depth = 2
    name = "a net with two hidden layers"


@dataclass(frozen=True)
class Centres(Design):
    """`Prototypes` on `n_axes` axes. `bits` are those of the centres."""

    n_axes: int = 1
    name = "prototypes"
    strength_stride = 1.5

    def steps(self, problem: Problem, room: int) -> list[Any] | None:
        stage = self.filling(Prototypes(), problem, room)
        return stage and [stage]

    @property
    def noise(self) -> float:
        return self.strength

    def filling(
        self, stage: Prototypes, problem: Problem, room: int, *, regardless: bool = False
    ) -> Constrained | None:
        """Return `stage` with the bits, and the sizes in place of "auto", that fill the room.

        If it cannot fit, the result is None or, with `regardless`, as small as it can be.
        """
        n_axes = min(self.n_axes, problem.n_inputs) if stage.n_axes == "auto" else int(stage.n_axes)
        least = max(problem.task.width * problem.has_classes, 2)
        most = min(max(problem.n_rows // ROWS_PER_PROTOTYPE, 2 * least), MOST_PROTOTYPES)
        if stage.n_prototypes != "auto":
            least = most = int(stage.n_prototypes)

        def axes_size(bits: int) -> int:
            return layer(problem.n_inputs, n_axes, bits, problem.is_sparse)

        def size(count: int, bits: int) -> int:
            return problem.prototypes(count, n_axes, axes_bits, bits, stage.n_components or 0)

        finest = min(self.bits + 2, MOST_BITS)
        axes_bits = largest(axes_size, int(AXES_SHARE * room), LEAST_BITS, finest) or LEAST_BITS
        count = largest(lambda count: size(count, self.bits), room, least, most)
        if not (count := count or least * regardless):
            return None
        own = largest(lambda bits: size(count, bits), room, self.bits, MOST_BITS) or self.bits
        bits = {"axes": axes_bits, "prototypes": own}
        if stage.n_components or not problem.has_classes:
            bits["values"] = value_bits(own)
        sized = clone(stage).set_params(n_prototypes=count, n_axes=n_axes)
        return Constrained(sized, bits=bits)

    def neighbours(self) -> Iterator[Self]:
        yield from super().neighbours()
        for count in _around(self.n_axes):
            yield replace(self, n_axes=min(count, MOST_AXES))

    def shrunk(self, share: float) -> Self:
        return replace(super().shrunk(share), n_axes=max(round(self.n_axes * share**0.4), 1))


class Tree(Design):
    name = "a tree"
    strength_stride = 3.0

    def steps(self, problem: Problem, room: int) -> list[Any] | None:
        task = problem.task
        n_leaves = min((room - FLOAT) // _leaf_bytes(problem, task.width), problem.n_rows)
        if n_leaves < 2 or not _suits_trees(problem):
            return None
        kind = DecisionTreeClassifier if task.classifies else DecisionTreeRegressor
        return [kind(max_leaf_nodes=n_leaves, min_samples_leaf=max(round(5 * self.strength), 1))]


class Boosting(Design):
    """Trees of ``2 * bits`` leaves."""

    name = "boosted trees"
    strength_stride = 2.0

    def steps(self, problem: Problem, room: int) -> list[Any] | None:
        task, n_leaves = problem.task, 2 * self.bits
        per_round = task.width - (task.classifies and task.width == 2)
        n_trees = (room - FLOAT * (1 + per_round)) // (n_leaves * _leaf_bytes(problem, 1))
        rounds = min(min(n_trees, MOST_TREES) // per_round, MOST_ROUNDS)
        is_single = task.classifies or task.width == 1
        if rounds < LEAST_ROUNDS * per_round**0.5 or not (is_single and _suits_trees(problem)):
            return None
        kind = HistGradientBoostingClassifier if task.classifies else HistGradientBoostingRegressor
        rate = float(f"{min(rounds**-0.5 / self.strength, 1.0):.2g}")
        sizes = {"max_iter": rounds, "max_leaf_nodes": n_leaves, "min_samples_leaf": 10}
        return [kind(learning_rate=rate, l2_regularization=1.0, early_stopping=False, **sizes)]


def _leaf_bytes(problem: Problem, width: int) -> int:
    """A leaf's values, and a split's threshold, column and size."""
    return FLOAT * width + FLOAT + 1 + -(-problem.n_inputs.bit_length() // 8)


def _suits_trees(problem: Problem) -> bool:
    has_own_loss = getattr(problem.task, "own", None) is not None
    return not (problem.is_sparse or problem.task.multilabel or has_own_loss)


def first_designs(problem: Problem, budget: int, room: int, column_bytes: float) -> list[Design]:
    """Return the designs that open the race, for the `problem` of all columns.

    `room` is what is left of the budget for a model and its columns, at `column_bytes` each.
    """
    n_outputs, n_inputs = problem.task.width, problem.n_inputs
    rank = min(round(2.3 * n_outputs**0.5), max(n_outputs - 1, 1))

    def columns(width: int, bits: int, share: float) -> list[int | None]:
        """Offer all columns if they can fit, and the best of them if they fit badly."""
        each = column_bytes + problem.is_sparse + width * bits / 8
        count = max(int(share * (room - layer(width, n_outputs, bits)) / each), 1)
        return [None] if count >= n_inputs else [count, None]

    designs: list[Design] = [Layers(budget, count) for count in columns(n_outputs, 4, 0.9)]
    if n_outputs > 1:
        designs += [LowRank(budget, count) for count in columns(rank, 4, 0.9)]
    designs += [Net(budget, count) for count in columns(max(rank, 4), 4, 0.8)]
    if not problem.is_sparse:
        if problem.n_rows < ROWS_PER_BYTE * room:
            designs.append(Net(budget, columns(max(rank, 4), 4, 0.8)[0], strength=CAUTIOUS))
        designs.append(DeepNet(budget, columns(max(rank, 4), 4, 0.6)[0]))
        designs += [kind(budget, columns(0, 0, 0.3)[0]) for kind in (Tree, Boosting)]
        for bits, n_axes in axes_for(problem._replace(n_inputs=min(n_inputs, MOST_AXES)), room):
            if (
                count := columns(n_axes, LEAST_BITS, AXES_SHARE)[0]
            ) and count < MOST_PICKED * n_inputs:
                designs.append(Centres(budget, count, bits, n_axes=n_axes))
        if n_inputs < room:
            designs += [
                Centres(budget, None, bits, n_axes=n) for bits, n in axes_for(problem, room)
            ]
    return designs


def axes_for(problem: Problem, room: int) -> list[tuple[int, int]]:
    """Return the likeliest bits of centres and numbers of axes: few fine ones, and many coarse."""
    affordable = AXES_SHARE * room / (problem.n_inputs * LEAST_BITS / 8 + 3)
    most = min(problem.n_inputs, MOST_AXES, 0.85 * max(room, 0) ** 0.4, affordable)
    return [(4, max(round(0.7 * most), 1)), (3, max(round(most), 1))]


def smallest_designs(budget: int) -> list[Design]:
    """Return the designs that still fit when no other does."""
    kinds = Layers, LowRank, Tree
    return [kind(budget, count, LEAST_BITS) for kind in kinds for count in (None, 1)]
