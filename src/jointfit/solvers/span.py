"""Consecutive stages with no coordinates between them, differentiated by the chain rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from jointfit.graph.quantized import Quantized
from jointfit.losses import Loss
from jointfit.maps import Activation, Composed, Linearization
from jointfit.rows import Array, Column, cast, namespace
from jointfit.solvers.jitter import Jitter
from jointfit.solvers.layout import AFFINE, KernelLayer

Parameters: TypeAlias = dict[str, Array]
# A unit's gradient in each parameter, summed over the rows, and a way to each row's gradient in
# its inputs, which the first unit is never asked for.
Gradients: TypeAlias = tuple[Parameters, Callable[[], Array]]


class Visit(NamedTuple):
    """One unit's forward pass. A loss may overwrite `output`, if the unit is the last."""

    output: Array
    backward: Callable[[Array], Gradients]
    """Takes the gradient in `output`. It is called once, and may overwrite that gradient."""
    features: Array = None
    """What an affine unit multiplied its weights by."""


class TrainingSchedule(NamedTuple):
    """A run of Adam steps, whose rate rises to `rate` and then falls to zero."""

    steps: int
    batch_size: int
    rate: float


class Constraint(ABC):
    """A set that a parameter must lie in.

    From the share `begins` of the schedule on, the forward pass sees the projection, whose gradient
    passes straight through to the free values. What a W step returns is always projected.
    """

    @property
    @abstractmethod
    def begins(self) -> float: ...

    @abstractmethod
    def project(self, weights: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def final(self, weights: np.ndarray) -> "np.ndarray | Quantized":
        """Return the projection that is to be kept."""

    @abstractmethod
    def confine(self, weights: np.ndarray, progress: float, taken: int) -> None:
        """Change the free values in place, after `taken` steps, the share `progress` of all."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Unit(ABC):
    """One stage as the chain rule sees it: named arrays, with a forward and a backward pass.

    Attributes
    ----------
    after : Composed
        Maps without parameters that follow the unit.
    constraints : mapping
        By the name of the parameter. They need a `schedule`.
    schedule : TrainingSchedule or None
        How long the unit needs to train. A span takes Adam steps if any unit has one, which all
        but affine units must.
    noise : float
        The standard deviation of the Gaussian noise on each input in minibatch steps.
    dropout : float
        The share of the entries of sparse rows that minibatch steps leave out.
    jitter : Jitter
        How minibatch steps change rows that are sequences or images.
    codes : mapping
        By name, the trained parameters that take few bits, as integers.
    """

    after: Composed = field(default_factory=lambda: Composed(()))
    constraints: Mapping[str, Constraint] = field(default_factory=dict)
    schedule: TrainingSchedule | None = None
    noise: float = 0.0
    dropout: float = 0.0
    jitter: Jitter = field(default_factory=Jitter)
    codes: Mapping[str, Quantized] = field(default_factory=dict)

    # Whether its rows may stay int16 until a minibatch is drawn.
    reads_samples: ClassVar[bool] = False

    @abstractmethod
    def parameters(self) -> Parameters:
        """Return the arrays that train, on the host."""

    @abstractmethod
    def with_parameters(self, parameters: Parameters) -> Self:
        """Return the unit that has these values."""

    @abstractmethod
    def forward(self, parameters: Parameters, X: Array, random: Any = None) -> Visit:
        """Apply the unit with these values, which are on the host, to the rows X.

        `random` is a generator in minibatch steps, for noise that regularises, and else None.
        """

    def projected(self, parameters: Parameters) -> Self:
        """Return the unit that has these values under its constraints, with their codes."""
        final = {name: one.final(parameters[name]) for name, one in self.constraints.items()}
        unit = self.with_parameters(parameters | {k: np.asarray(one) for k, one in final.items()})
        codes = {name: one for name, one in final.items() if isinstance(one, Quantized)}
        return replace(unit, codes=codes) if codes else unit

    def layers(self, *, is_sparse: bool) -> list[KernelLayer]:
        """Return the passes by which the compiled trainer computes `forward`, if it can."""
        return []

    def ridges(self) -> Parameters:
        """Return what multiplies half the square of the parameters that have a penalty."""
        return {}

    def with_ridges(self, ridges: Parameters) -> Self:
        """Return the unit whose `ridges` are these, if they may change during training."""
        return self

    def scales(self, visit: Visit, weight: np.ndarray) -> Parameters:
        """Return the length of an Adam step at a rate of one, for parameters where it is not one.

        `visit` is to a sample of rows on the host, whose `weight` sums to one.
        """
        return {}

    def as_first(self, inputs: Column) -> tuple["Unit", Column]:
        """Return the unit and what it reads, once the work that never changes is moved out."""
        return self, inputs

    @property
    def work(self) -> int:
        """The multiplications in a forward pass of one row."""
        return sum(np.size(values) for values in self.parameters().values())


def with_activation(unit: Unit, layers: list[KernelLayer]) -> list[KernelLayer]:
    """Return a unit's layers with the maps after it, or none if the kernels have no such maps."""
    match unit.after.maps:
        case ():
            return layers
        case (Activation(name),) if layers and layers[-1].kind == AFFINE:
            return [*layers[:-1], layers[-1]._replace(activation=name)]
    return []


@dataclass(frozen=True, eq=False)
class Span:
    """``mean(loss(units(X), targets)) + ridge @ theta^2 / 2``, for all parameters in one vector."""

    units: tuple[Unit, ...]
    loss: Loss

    @cached_property
    def layout(self) -> list[dict[str, tuple[slice, tuple[int, ...]]]]:
        layout: list[dict[str, Any]] = [{} for _ in self.units]
        stop = 0
        for places, unit in zip(layout, self.units, strict=True):
            for name, values in unit.parameters().items():
                start, stop = stop, stop + np.size(values)
                places[name] = slice(start, stop), np.shape(values)
        return layout

    def split(self, theta: np.ndarray) -> list[Parameters]:
        """Return views of `theta`, by unit and name."""
        return [
            {name: theta[part].reshape(shape) for name, (part, shape) in places.items()}
            for places in self.layout
        ]

    def join(self, parts: list[Parameters], default: float = 0.0) -> np.ndarray:
        """Return the vector that `split` would cut into `parts`, which may broadcast or lack."""
        return np.concatenate(
            [
                np.broadcast_to(values.get(name, default), shape).ravel()
                for values, places in zip(parts, self.layout, strict=True)
                for name, (_, shape) in places.items()
            ],
            dtype=np.float64,
        )

    def theta(self) -> np.ndarray:
        """Return the parameters that the units came with."""
        return self.join([unit.parameters() for unit in self.units])

    def ridge(self) -> np.ndarray:
        return self.join([unit.ridges() for unit in self.units])

    @cached_property
    def constraints(self) -> list[tuple[slice, tuple[int, ...], Any]]:
        """Each constraint, after the place and the shape of its parameter."""
        pairs = zip(self.units, self.layout, strict=True)
        return [
            (*places[name], one) for unit, places in pairs for name, one in unit.constraints.items()
        ]

    def projected(self, theta: np.ndarray, progress: float) -> np.ndarray:
        """Return `theta` under the constraints that have begun by this share of the schedule."""
        theta = theta.copy() if self.constraints else theta
        for part, shape, constraint in self.constraints:
            if progress >= constraint.begins:
                theta[part] = constraint.project(theta[part].reshape(shape)).ravel()
        return theta

    def confine(self, theta: np.ndarray, progress: float, taken: int) -> None:
        """Let the constraints change the free values in place."""
        for part, shape, constraint in self.constraints:
            constraint.confine(theta[part].reshape(shape), progress, taken)

    def trained(self, theta: np.ndarray) -> list[Unit]:
        """Return the units with the parameters `theta`, under all their constraints."""
        parts = self.split(theta.astype(np.float64))
        return [unit.projected(part) for unit, part in zip(self.units, parts, strict=True)]

    def forward(
        self, theta: np.ndarray, X: Array, random: Any = None
    ) -> list[tuple[Visit, Linearization]]:
        """Return each unit's pass, with that of the maps after it."""
        passes = []
        for unit, parameters in zip(self.units, self.split(theta), strict=True):
            visit = unit.forward(parameters, X, random)
            passes.append((visit, unit.after.linearize(visit.output)))
            X = passes[-1][1].output
        return passes

    def backward(
        self, passes: list[tuple[Visit, Linearization]], grad_output: Array
    ) -> Iterator[tuple[Array, Parameters]]:
        """From the last unit back, yield the gradient in its outputs and in its parameters."""
        for visit, after in reversed(passes):
            grad_output = after.pullback(grad_output)
            gradients, onward = visit.backward(grad_output)
            yield grad_output, gradients
            if visit is not passes[0][0]:
                grad_output = onward()

    def sums(
        self, theta: np.ndarray, X: Array, targets: Array, weight: Array, random: Any = None
    ) -> tuple[float, Array]:
        """Return these rows' weighted sum of losses, and its gradient. The ridge is left out."""
        passes = self.forward(theta, X, random)
        scores = passes[-1][1].output
        xp = namespace(scores)
        value, residual = self.loss.residuals(scores, targets, cast(weight, scores))
        by_unit = [gradients for _, gradients in self.backward(passes, residual)][::-1]
        parts = [
            xp.reshape(gradients[name], (-1,))
            for gradients, places in zip(by_unit, self.layout, strict=True)
            for name in places
        ]
        return value, xp.concat(parts)
