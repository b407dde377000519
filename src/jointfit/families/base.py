"""What a search asks of a family of models. A new family is one file, and a line in `FAMILIES`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from jointfit.data import Data
from jointfit.families.target import Target
from jointfit.features.base import View
from jointfit.integer.cost import Usage
from jointfit.nested.settings import Settings
from jointfit.rows import Place, Rows
from jointfit.steps import Step
from jointfit.tasks import Task

Shared = TypeVar("Shared")

# A neighbour has this many times as many columns or axes, or as few.
STRIDE = 1.4


class SearchProblem(NamedTuple):
    """What a model reads and predicts, and the bytes that it has.

    Attributes
    ----------
    target : Target
        The limits, if there is a budget.
    column_bytes : float
        While the columns are yet to be picked, what each costs.
    place : Place
        Where the user's rows live. Those of the race are in memory.
    is_imbalanced : bool
        Whether one class has nearly all the rows.
    text_share : float
        The share of the columns that are terms of texts.
    shape : tuple of int
        That of a row, if it is a sequence or an image.
    roughness : float
        The share of a sequence's variance that lies within its frames.
    """

    task: Task
    n_rows: int
    n_inputs: int
    is_sparse: bool
    target: Target
    column_bytes: float = 0.0
    place: Place = Place.MEMORY
    is_imbalanced: bool = False
    text_share: float = 0.0
    shape: tuple[int, ...] = ()
    roughness: float = 1.0

    @property
    def has_limit(self) -> bool:
        return min(self.target.limits) < inf

    @property
    def room(self) -> float:
        """The bytes for the model's data. They may be infinite."""
        return self.target.room

    @property
    def has_classes(self) -> bool:
        return self.task.classifies and not self.task.multilabel

    @property
    def n_outputs(self) -> int:
        """Two classes need one."""
        return self.task.width - (self.has_classes and self.task.width == 2)

    def affordable(
        self, each: float, share: float = 1.0, fixed: float = 0.0, reads: bool = True
    ) -> int | None:
        """Return how many columns a share of the room holds at `each` bytes. None: all of them.

        If the model `reads` every one, that must fit the instructions too.
        """
        count = share * (self.room - fixed) / (self.column_bytes + each)
        if reads:  # a byte holds about two weights
            count = min(count, self.target.most_inputs(2 * each, share))
        return None if count >= self.n_inputs else max(int(count), 1)


@dataclass(eq=False)
class TrainingRows:
    """One fold's training rows, behind the features of a model. `targets` are encoded."""

    data: Data
    targets: np.ndarray
    weight: np.ndarray
    settings: Settings
    models: dict[Any, "Model | None"] = field(default_factory=dict, init=False)
    _shared: dict[Any, Any] = field(default_factory=dict)

    def rows(self, X: Any = None) -> Rows:
        X = self.data.X if X is None else X
        if isinstance(X, Rows):
            return X.labelled(self.targets, self.weight)
        return Rows(X, self.targets, self.weight, n_jobs=self.settings.n_jobs)

    def shared(self, compute: Callable[["TrainingRows"], Shared]) -> Shared:
        """Return what depends on these rows alone, and serves several candidates."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return self._shared[compute]


class Model(NamedTuple):
    """A trained model.

    Attributes
    ----------
    predictor : object
        Has the methods of the last step, for the features' output.
    steps : callable
        Builds the fitted steps, which a trial seldom needs.
    usage : Usage or None
        That of its layers, if they are integers.
    """

    predictor: Any
    n_bytes: int
    steps: Callable[[], list[Step]]
    usage: Usage | None = None


@dataclass(frozen=True)
class ModelSpec(ABC):
    """A family, and what is left to choose in it.

    Attributes
    ----------
    n_columns : int or None
        How many of the most useful columns it reads. None: all.
    scaling : str
        See `CoarseScaler`.
    strength : float
        Multiplies the usual regularisation.
    share : float
        Of the budget, that it may fill.
    is_baseline : bool
        Whether it is a plain model, which runs first and always reaches the final.
    """

    n_columns: int | None = None
    scaling: str = "own"
    strength: float = 1.0
    share: float = 1.0
    is_baseline: bool = field(default=False, compare=False)

    strength_stride: ClassVar[float] = 3.0

    @classmethod
    @abstractmethod
    def propose(cls, problem: SearchProblem) -> Iterator[Self]:
        """Yield the specs that open the race, for the problem of all columns."""

    @classmethod
    def smallest(cls) -> Iterator[Self]:
        """Yield those that still fit when no other does."""
        yield from ()

    @property
    @abstractmethod
    def family(self) -> str:
        """What `trials_` and `explain` call it."""

    @abstractmethod
    def step_names(self, problem: SearchProblem) -> tuple[str, ...]: ...

    @property
    def is_trained_as_chain(self) -> bool:
        """Whether the winner's steps are trained as a user's would be, and not by `train`."""
        return False

    @property
    def view(self) -> View:
        return View(self.scaling)

    def n_bytes(self, problem: SearchProblem) -> int:
        """Return the most constant data that a sized spec has in floats."""
        return 0

    def usage(self, problem: SearchProblem) -> Usage:
        """Return the most that its layers take in integers."""
        return Usage()

    def load(self, problem: SearchProblem) -> float:
        """Return the largest share that a sized spec takes of any limit."""
        target = problem.target
        if target.counts_code:
            return target.cost(self.usage(problem)).load(target.limits)
        n_bytes = self.n_bytes(problem) if target.front is None else self.usage(problem).data
        return n_bytes / max(target.room, 1e-9)

    def model(
        self, problem: SearchProblem, predictor: Any, steps: Callable[[], list[Step]]
    ) -> Model:
        if problem.target.front is None:
            return Model(predictor, self.n_bytes(problem), steps)
        return Model(predictor, (usage := self.usage(problem)).data, steps, usage)

    def columns_within(self, problem: SearchProblem, target: Callable[[int], Target]) -> int | None:
        """Return how many columns to read, if the most useful so many leave this `target`."""
        return self.n_columns

    @abstractmethod
    def sized(self, problem: SearchProblem) -> Self | None:
        """Return the spec with the largest sizes that fit the problem's limits, if any do."""

    @abstractmethod
    def train(self, rows: TrainingRows, problem: SearchProblem, effort: float) -> Model | None:
        """Train a sized spec for this share of a full schedule. Only the arguments matter."""

    def trained(self, rows: TrainingRows, problem: SearchProblem, effort: float) -> Model | None:
        """The same, but only once for all the blends and trials that need this model.

        Under `max_time` each trains its own, since a trial's seconds tell what its refit will take.
        """
        if rows.settings.max_time is not None:
            return self.train(rows, problem, effort)
        room = (problem.target.limits, problem.target.n_members) if problem.has_limit else None
        key = self, self.n_steps(problem, effort), room
        if key not in rows.models:
            rows.models[key] = self.train(rows, problem, effort)
        return rows.models[key]

    def n_steps(self, problem: SearchProblem, effort: float) -> int:
        """Return the steps or rounds that `train` takes."""
        return 1

    def scaled(self, scaling: str) -> Self:
        """Return the spec for columns that this scaling is the likeliest to suit."""
        return replace(self, scaling=scaling)

    def neighbours(self) -> Iterator[Self]:
        """Yield the specs that differ from this one a little, in one respect."""
        for factor in (self.strength_stride, 1 / self.strength_stride):
            yield replace(self, strength=self.strength * factor)
        for count in around(self.n_columns) if self.n_columns else ():
            yield replace(self, n_columns=count)

    def shrunk(self, share: float) -> Self:
        """Return the like spec for this share of the budget."""
        n_columns = self.n_columns and max(round(self.n_columns * share**0.75), 1)
        return replace(self, share=share, n_columns=n_columns)

    def as_member(self) -> Self:
        """Return the like spec for one half of a blend."""
        return replace(self.shrunk(0.5), share=1.0)


def around(count: int) -> tuple[int, int]:
    return max(round(count * STRIDE), count + 1), max(min(round(count / STRIDE), count - 1), 1)
