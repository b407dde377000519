"""Linear and low-rank models whose weights take few bits, and nets of one or two hidden layers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

from jointfit.families.base import Model, ModelSpec, SearchProblem, TrainingRows
from jointfit.families.linear import PlainLinear, last_linear
from jointfit.families.sizes import largest, layer, target_units
from jointfit.families.training import (
    Predictor,
    compact,
    descend,
    fitted_stage,
    last_rescale,
    schedule_for,
)
from jointfit.graph.quantized import LEAST_BITS, MOST_BITS
from jointfit.integer.cost import Usage
from jointfit.integer.layers import product_usage, rescale_usage
from jointfit.integer.packing import vector
from jointfit.maps import Activation, Affine, Composed
from jointfit.solvers.constraints import Projector, WeightLimits
from jointfit.solvers.readout import Readout
from jointfit.solvers.span import TrainingSchedule
from jointfit.stages import Dense, Linear
from jointfit.stages.dense import DenseFit
from jointfit.stages.ridge import RidgeFit
from jointfit.steps import Step

LEAST_UNITS, MOST_UNITS, ROWS_PER_UNIT, MOST_RANK = 48, 256, 25, 128
# Every step moves all weights, so the first layer is kept to about this many.
MOST_WEIGHTS = 500_000
RATE = 0.1
# About the mean and the variance of a unit's output, when its input is standard normal.
MOMENTS = {None: (0.0, 1.0), "tanh": (0.0, 0.4), "relu": (0.4, 0.35)}


@dataclass(frozen=True)
class Net(ModelSpec):
    """Affine layers, with `depth` hidden ones of one `width`.

    Attributes
    ----------
    activation : str or None
        None makes a low-rank linear model.
    bits : int or None
        The fewest that a weight takes. It takes more if room is left over.
    """

    depth: int = 1
    activation: str | None = "relu"
    bits: int | None = 4
    width: int = 0

    strength_stride = 5.0

    @classmethod
    def propose(cls, problem: SearchProblem) -> Iterator[Self]:
        n_outputs = problem.n_outputs
        rank = min(round(2.3 * n_outputs**0.5), max(n_outputs - 1, 1))

        def count(width: int, share: float, bits: int = 4, depth: int = 1) -> int | None:
            fixed = layer(width * depth, n_outputs, bits)
            return problem.affordable(problem.is_sparse + width * bits / 8, share, fixed)

        bits = 4 if problem.task.classifies else 6
        has_plain = PlainLinear.holds(problem)
        n_columns = count(n_outputs, 1.0, 3, 0)
        if not has_plain and (n_columns or problem.n_inputs) * n_outputs <= 2 * MOST_WEIGHTS:
            yield cls(n_columns, depth=0, activation=None, bits=3, is_baseline=True)
        if n_outputs > 2 and not has_plain:
            yield cls(count(rank, 0.9), activation=None)
        if problem.is_sparse:
            yield cls(count(max(rank, 4), 0.8))
            return
        yield cls(count(max(rank, 4), 0.8, bits), activation="tanh", bits=bits, strength=3.0)
        yield cls(count(max(rank, 6), 0.6, bits), depth=2, bits=bits, strength=0.5)

    @classmethod
    def smallest(cls) -> Iterator[Self]:
        for depth in (0, 1):
            yield from (
                cls(count, depth=depth, activation=None, bits=LEAST_BITS) for count in (None, 1)
            )

    @property
    def family(self) -> str:
        if self.activation is None:
            return "a low-rank linear model" if self.depth else "a linear model"
        return "a net with two hidden layers" if self.depth > 1 else "a net"

    def step_names(self, problem: SearchProblem) -> tuple[str, ...]:
        if self.activation is None:
            return ("linear-1", "linear-2") if self.depth else ("linear",)
        return ("dense-1", "dense-2", "linear") if self.depth > 1 else ("dense", "linear")

    def _layers(self, problem: SearchProblem) -> list[tuple[int, int, int | None]]:
        """Return each layer's inputs, outputs and bits."""
        shapes = pairwise([problem.n_inputs, *[self.width] * self.depth, problem.n_outputs])
        # Behind thousands of inputs, the later weights are few enough to be finer.
        later = self.bits and min(self.bits + 2 * problem.is_sparse, MOST_BITS)
        return [(*shape, later if k else self.bits) for k, shape in enumerate(shapes)]

    def n_bytes(self, problem: SearchProblem) -> int:
        layers = enumerate(self._layers(problem))
        total = sum(layer(*one, self._by_inputs(problem, k)) for k, one in layers)
        return total + target_units(problem.n_outputs) * (not problem.task.classifies)

    def usage(self, problem: SearchProblem) -> Usage:
        usage = last_rescale(problem)
        for k, (n_inputs, width, bits) in enumerate(self._layers(problem)):
            gain = vector(n_inputs, 8, n_inputs) if self._by_inputs(problem, k) else None
            usage += product_usage(n_inputs, width, bits or MOST_BITS, not k, gain)
            usage += rescale_usage(width, self.activation) if k < self.depth else Usage()
        return usage

    def _by_inputs(self, problem: SearchProblem, k: int) -> bool:
        """Whether each input has its step, as rare and common terms need."""
        has_units = not (self.depth or problem.task.classifies or problem.n_outputs == 1)
        return problem.is_sparse and not (k or has_units)

    def sized(self, problem: SearchProblem) -> Self | None:
        least, most = 2, int(np.clip(problem.n_rows // ROWS_PER_UNIT, LEAST_UNITS, MOST_UNITS))
        if self.activation is None:
            least, most = 1, min(problem.n_inputs, problem.n_outputs - 1, MOST_RANK)
        most = min(most // max(self.depth, 1), max(MOST_WEIGHTS // problem.n_inputs, 16))
        if not self.depth:
            least = most = 0

        def load(width: int, bits: int | None) -> float:
            return replace(self, width=width, bits=bits).load(problem)

        width = largest(lambda width: load(width, self.bits), 1, least, most)
        if width is None or least > most:
            return None
        bits = largest(partial(load, width), 1, self.bits or 0, MOST_BITS)
        return replace(self, width=width, bits=bits if problem.has_limit else None)

    def n_steps(self, problem: SearchProblem, effort: float) -> int:
        return self._schedule(problem, effort).steps

    def _schedule(self, problem: SearchProblem, effort: float) -> TrainingSchedule:
        n_weights = sum(n_inputs * n_outputs for n_inputs, n_outputs, _ in self._layers(problem))
        return schedule_for(problem, effort, RATE, n_weights)

    def _untrained(self, rows: TrainingRows, problem: SearchProblem) -> Iterator[Readout]:
        random = np.random.default_rng(rows.settings.seed)
        origin, variance, constant = rows.shared(_moments)
        # The ridge goes with the variance of an input that is not zero.
        n_filled = rows.data.X.nnz / problem.n_rows if problem.is_sparse else problem.n_inputs
        ridge = self.strength / problem.n_rows
        first_ridge = ridge * variance / (n_filled or 1.0)
        for k, (n_inputs, n_outputs, bits) in enumerate(self._layers(problem)):
            W, bias, after = np.zeros((n_inputs, n_outputs)), constant, Composed(())
            if is_hidden := k < self.depth:
                # Each unit's input spreads by one. Few inputs leave few directions, so the units
                # must differ in where they bend.
                W = random.standard_normal(W.shape) / np.sqrt(variance or 1.0)
                bias = random.standard_normal(n_outputs) / np.sqrt(min(n_inputs, n_outputs))
                after = Composed((Activation(self.activation),) if self.activation else ())
            by_inputs = self._by_inputs(problem, k)
            are_alike = is_hidden or problem.task.classifies or by_inputs
            limits = WeightLimits(bits, step_axis=int(by_inputs), coded_steps=are_alike)
            ridges, constraints = (
                np.full(n_inputs, ridge if k else first_ridge),
                {"weights": Projector(limits)} if bits else {},
            )
            yield Readout(
                None, Affine(W, bias, origin), ridges, after=after, constraints=constraints
            )
            mean, each = MOMENTS[self.activation]
            origin, variance = np.full(n_outputs, mean), each * n_outputs

    def train(self, rows: TrainingRows, problem: SearchProblem, effort: float) -> Model:
        task, schedule = problem.task, self._schedule(problem, effort)
        units = [replace(unit, schedule=schedule) for unit in self._untrained(rows, problem)]
        units = descend(units, rows, task.objective())
        function = Composed(tuple(part for one in units for part in (one.affine, *one.after.maps)))
        steps = partial(self._steps, units, rows, problem)
        return self.model(problem, Predictor(task, function), steps)

    def _steps(
        self, units: list[Readout], rows: TrainingRows, problem: SearchProblem
    ) -> list[Step]:
        stages = []
        for unit, (*shape, bits) in zip(units, self._layers(problem), strict=True):
            affine, ridge = unit.affine, float(f"{unit.ridge[0]:.2g}")
            if unit is units[-1]:
                stages.append(last_linear(affine, ridge, rows, bits, unit.codes))
                continue
            affine = compact(affine) if bits else affine
            if self.activation is None:
                stage: Any = Linear(shape[1], ridge=ridge)
                fit = RidgeFit(None, unit.ridge, False, readout=affine)  # type: ignore[arg-type]
            else:
                stage = Dense(shape[1], activation=self.activation, ridge=ridge)
                fit = DenseFit(None, unit.ridge, False, None, affine, stage._traits.activation)  # type: ignore[arg-type]
            stages.append(fitted_stage(stage, fit, affine.weight.shape, bits, unit.codes))
        return [*map(Step, self.step_names(problem), stages)]

    def neighbours(self) -> Iterator[Self]:
        yield from super().neighbours()
        for bits in (self.bits - 1, self.bits + 1) if self.bits else ():
            if LEAST_BITS <= bits <= MOST_BITS:
                yield replace(self, bits=bits)


def _moments(rows: TrainingRows) -> tuple[np.ndarray, float, np.ndarray]:
    """Return the origin and the total variance of the columns, and the best constant scores."""
    X, share = rows.data.X, (rows.weight / rows.weight.sum()).astype(np.float32)
    mean = (share @ X).astype(float)
    variance = float(np.maximum(share @ (X * X) - mean**2, 0).sum())
    constant = rows.settings.task.best_constant(rows.rows()).clip(-20, 20)
    return mean * (not rows.data.is_sparse), variance, constant
