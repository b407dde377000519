"""A stage during training: its parameters, its W step, and what it is told of the chain."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from jointfit.losses import Loss, Squared
from jointfit.rows import Array, Block, Column, Rows
from jointfit.solvers.design import Design
from jointfit.solvers.span import Unit

# Gives the mean of g g', where g is the slope of a row's loss in a stage's outputs.
Slopes: TypeAlias = Callable[[], np.ndarray]


class Context(NamedTuple):
    """Where a stage stands. The defaults are those of a stage that is fitted alone."""

    seed: int = 0
    classes: bool = False
    """The surrogate has one indicator column for each class."""
    reconstructs: bool = False
    """The surrogate is the chain's own input."""
    is_last: bool = False
    random_start: bool = False
    n_pooled: float = 1.0
    """How many of the stage's rows are windows of one row of the data, on average."""
    cheap_init: bool = False
    """It is one of many that a race prepares, so it takes a start that costs little."""
    follows_units: bool = False
    """Its inputs come through hidden units, which start with no knowledge of the targets."""

    def after(self, stages: Iterable[Any]) -> "Context":
        """Return that of the stage which follows these."""
        return self._replace(follows_units=any(one._traits.activation for one in stages))


class Reader(Enum):
    """How the next step reads a stage's outputs."""

    LINEAR = auto()
    DISTANCES = auto()
    """By distances between rows, so the columns' units matter."""
    ANY = auto()


class LinearLast(NamedTuple):
    """A linear last step that is trained for another loss than the squared error."""

    prepare: Callable[[Rows], "Fit"]
    """Prepares its guide, for rows whose features are a stage's outputs."""
    targets: Column


class NextStep(NamedTuple):
    """What a stage is told of the step that reads it, when it may revise its outputs."""

    reader: Reader
    slopes: Slopes | None = None
    last: LinearLast | None = None


class Fit(ABC):
    """One stage's parameters on one set of inputs, with the caches that its next W step reuses.

    A fit is never changed: a W step returns a new one, so keeping the best costs nothing.
    The methods after `cost` are optional, and by default do nothing.
    """

    # What the W step minimises between outputs and targets.
    loss: Loss = Squared()

    @property
    @abstractmethod
    def model(self) -> Any:
        """The forward map, or None before the first W step. A differentiable one is `Smooth`."""

    @abstractmethod
    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        """The W step: fit `targets`, whose loss has the weight `mu`."""

    @abstractmethod
    def outputs(self, block: Block) -> Array:
        """Return the model's outputs for a block's inputs, from the caches."""

    def moved(self, rows: Rows) -> Self:
        """Drop what was cached for inputs that have since changed."""
        return self

    def cost(self) -> float:
        """Return the penalty on the parameters."""
        return 0.0

    def with_curvature(self, curvature: float) -> Self:
        """Scale penalties chosen for the stage's own squared error to a loss of this curvature."""
        return self

    def least_squares(self) -> tuple[Design, np.ndarray] | None:
        """Return the features and ridge, if the outputs are a ridge regression on them."""
        return None

    def start(self, rows: Rows, width: int, context: Context) -> Self | None:
        """Return the first parameters, unless they are a W step to summaries of the surrogate."""
        return None

    def resumed(self, model: Any) -> Self:
        """Go on from the `model` of a like fit, if W steps depend on where they start."""
        return self

    def widened(self, rows: Rows) -> Self:
        """Add outputs for the iterations to try, if the stage finds its own width."""
        return self

    def revised(self, rows: Rows, after: NextStep) -> Self:
        """Change what the outputs are, as no W step can. Return `self` if nothing changes.

        It is called after each iteration, and all later steps are then fitted anew.
        """
        return self

    def with_activation(self, activated: bool = True) -> Self:
        """Return the fit whose outputs come after its activation, if it has one, or before it."""
        return self

    def unit(self, *, fixed_inputs: bool = False) -> Unit:
        """Return what the chain rule trains, if the stage has that trait.

        With `fixed_inputs`, what the fit has cached of its inputs stays valid.
        """
        raise NotImplementedError

    def with_unit(self, unit: Any) -> Self:
        """Return the fit with the parameters of its `unit`, which has since been trained."""
        raise NotImplementedError
