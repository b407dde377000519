"""What a search asks of a kind of input. A new kind is one file, and a line in `features.read`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jointfit.integer.inputs import ReaderUsage
from jointfit.steps import Step


class View(NamedTuple):
    """How a model wants its columns. The first four are parameters of `CoarseScaler`."""

    scaling: str = "own"
    clip: bool = True
    dense: bool = False
    exact_log: bool = True
    samples: bool = False
    """Whether it reads sequences or images as they are."""
    is_transposed: bool = False
    """Whether it takes a sequence's last axis for time."""


class FittedFeatures(NamedTuple):
    """Fitted steps, and their output for all the rows."""

    steps: list[Step]
    X: Any


class Features(ABC):
    """The columns that a model may read. None of the steps sees the targets.

    Attributes
    ----------
    reader : FittedFeatures
        The steps that stand in front of every model.
    description : str
        What is done to the input, for `explain`.
    scalings : tuple of str
        Those that are worth trying, the likeliest first.
    text_share : float
        The share of the columns that are terms of texts.
    shape, roughness
        As in a `SearchProblem`.
    """

    reader: FittedFeatures
    description: str
    scalings: tuple[str, ...] = ("own",)
    text_share: float = 0.0
    shape: tuple[int, ...] = ()
    roughness: float = 1.0

    @property
    def view(self) -> View:
        """The one that most models take."""
        return View(self.scalings[0])

    @property
    @abstractmethod
    def columns(self) -> Any:
        """All the columns, as finite numbers on like scales. They are what is ranked."""

    @property
    @abstractmethod
    def column_bytes(self) -> float:
        """About what it costs to pick out one column, and to prepare it."""

    @property
    def least_column_bytes(self) -> float:
        """What no column costs less than, so that hopeless steps need not be fitted."""
        return 0.0

    def running_usage(self, ranking: np.ndarray) -> Callable[[int], ReaderUsage]:
        """Return a quick way to what the terms among the first so many of these columns take."""
        raise TypeError("These columns have no terms.")

    @abstractmethod
    def keep(self, kept: np.ndarray | None, view: View) -> FittedFeatures:
        """Return the steps after the reader that give the sorted columns `kept`, or all."""

    def offers(self, view: View) -> bool:
        return True
