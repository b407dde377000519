"""A plan as plain data, which the loop runs and `explain` prints."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from jointfit.losses import Loss
from jointfit.maps import Affine, Smooth
from jointfit.nested.chain import Step
from jointfit.nested.zsteps import ZSolver
from jointfit.rows import Column, Rows
from jointfit.stages.base import Fit, Reader

# (rows, inputs, goal, seed) -> a fit, ready for its first W step
Prepare: TypeAlias = Callable[[Rows, Column, Column, int], Fit]


class Pace(NamedTuple):
    """How the iterations go.

    Attributes
    ----------
    mu : float
        Its first value.
    sweeps : int
        Pairs of Z and W steps between two scorings.
    momentum : float
        On the W step's targets.
    forward : bool
        Whether the last guide is fitted to the layer's outputs rather than to its coordinates.
        Coordinates are easier than the rows that the last step will really get, which misleads a
        classifier or a tree. Under squared loss that slack helps to leave poor local minima.
    patience : int
        Iterations without progress that end the fit.
    curvature : float
        The size of the loss beside a stage's own squared error, for ridges chosen from the data.
    steps : int
        The steps of a W step that goes by the chain rule.
    """

    mu: float
    sweeps: int
    momentum: float
    forward: bool
    patience: int = 4
    curvature: float = 0.2
    steps: int = 5


@dataclass(frozen=True)
class Link:
    """How one step pulls on the coordinates before it.

    Attributes
    ----------
    passes : tuple of Step
        The scalers and normalisers between those coordinates and the step.
    guide : callable or None
        Prepares the model that the Z step steers by. None: the step's own stage.
    whitener : callable or None
        Gives the map that resets the coordinates' scale after each Z step.
    placed : bool
        Whether there are coordinates at all. If not, the step joins the span of the layer.
    activation : map or None
        The layer's nonlinearity, if the coordinates sit before it.
    """

    name: str
    passes: tuple[Step, ...]
    guide: Prepare | None
    loss: Loss
    solver: ZSolver
    reason: str
    reader: Reader = Reader.ANY
    whitener: Callable[[Rows, Column], Affine] | None = None
    placed: bool = True
    activation: Smooth | None = None


@dataclass(frozen=True)
class Plan:
    """Layer k's coordinates are pulled on by ``links[k]``; the last link is the last step's.

    Attributes
    ----------
    targets : callable
        What the last link's loss compares its scores with.
    judge_rows : int or None
        The most rows that the real last step is fitted to for scoring.
    standard_errors : float
        The least gain over the sequential fit for which an iterate is kept.
    descents : tuple of range
        The spans whose W step goes by the chain rule, in minibatches if there is a `batch_size`.
    """

    links: tuple[Link, ...]
    targets: Column
    pace: Pace
    judge_rows: int | None
    standard_errors: float
    lagrangian: bool = False
    batch_size: int | None = None
    descents: tuple[range, ...] = ()

    @property
    def placed(self) -> list[int]:
        """The layers that have coordinates."""
        return [k for k, link in enumerate(self.links) if link.placed]

    @property
    def spans(self) -> list[range]:
        """The steps between each two sets of coordinates. The last step follows the layers."""
        cuts = [0, *(k + 1 for k in self.placed), len(self.links) + 1]
        return [range(*ends) for ends in pairwise(cuts)]

    def reach(self, k: int) -> int:
        """Return the next step after layer k whose output has coordinates or meets the loss."""
        return next((j for j in self.placed if j > k), len(self.links))
