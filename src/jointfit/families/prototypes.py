"""Prototypes on learned axes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any, Self

import numpy as np

from jointfit.families.base import Model, ModelSpec, SearchProblem, TrainingRows, around
from jointfit.families.sizes import FLOAT, largest, layer, matrix, target_units, whole_bytes
from jointfit.families.training import (
    Predictor,
    as_last,
    compact,
    descend,
    fitted_stage,
    last_rescale,
    neighbours,
    row_sample,
    schedule_for,
)
from jointfit.graph.quantized import LEAST_BITS, MOST_BITS
from jointfit.integer.cost import Usage
from jointfit.integer.layers import (
    Difference,
    may_be_narrow,
    product_usage,
    prototypes_usage,
    rescale_usage,
)
from jointfit.maps import ClassScores
from jointfit.nested.adapters.logits import logit_objective
from jointfit.solvers.constraints import Projector, WeightLimits
from jointfit.solvers.span import TrainingSchedule
from jointfit.stages import Prototypes
from jointfit.stages.constrained.fit import times
from jointfit.stages.fit import Context
from jointfit.stages.prototypes import start
from jointfit.stages.prototypes.fit import PrototypesFit
from jointfit.stages.prototypes.stage import EXAMPLES_PER_AXIS, MOST_AXES
from jointfit.stages.prototypes.unit import PrototypeUnit
from jointfit.steps import Step

MOST_PROTOTYPES, ROWS_PER_PROTOTYPE = 1500, 8
# The axes take fewer bits if they would fill more than this share of the room.
AXES_SHARE = 0.65
# Picking more than this share of the columns saves too little.
MOST_PICKED = 0.7
RATE, FULL_RATE_ROWS, AXES_STEP = 0.22, 2000, 0.3


@dataclass(frozen=True)
class Centres(ModelSpec):
    """`count` prototypes on `n_axes` axes. `bits` are the fewest that a centre's entry takes.

    Attributes
    ----------
    is_nearest : bool
        Whether only each class's nearest prototype counts, which takes less code and far less time.
    width : int
        That of its values, unless it is the last step.
    """

    bits: int | None = 4
    n_axes: int = 1
    axes_bits: int | None = None
    count: int = 0
    is_nearest: bool = False
    width: int = 0

    strength_stride = 1.6
    family = "prototypes"

    @classmethod
    def propose(cls, problem: SearchProblem) -> Iterator[Self]:
        for spec in cls._shapes(problem):
            if problem.target.counts_code and problem.has_classes and problem.task.width > 2:
                yield replace(spec, is_nearest=True)
            yield spec

    @classmethod
    def _shapes(cls, problem: SearchProblem) -> Iterator[Self]:
        if problem.is_sparse:
            return
        if not problem.has_limit:
            yield cls(n_axes=MOST_AXES)
            return
        for bits, n_axes in likely_axes(
            problem._replace(n_inputs=min(problem.n_inputs, MOST_AXES))
        ):
            count = problem.affordable(n_axes * LEAST_BITS / 8, AXES_SHARE)
            if count and count < MOST_PICKED * problem.n_inputs:
                yield cls(count, bits=bits, n_axes=n_axes)
        if problem.n_inputs < problem.room:
            yield from (cls(bits=bits, n_axes=n_axes) for bits, n_axes in likely_axes(problem))

    def step_names(self, problem: SearchProblem) -> tuple[str, ...]:
        return ("prototypes",)

    def n_bytes(self, problem: SearchProblem) -> int:
        total = layer(problem.n_inputs, self.n_axes, self.axes_bits, problem.is_sparse) + FLOAT
        total += matrix(self.count, self.n_axes, self.bits)
        if problem.has_classes and not self.width:
            return total + whole_bytes(problem.task.width * self.count.bit_length())
        total += matrix(self.count, self.width or problem.task.width, self.value_bits)
        return total + (FLOAT + target_units(problem.task.width)) * (not problem.task.classifies)

    def usage(self, problem: SearchProblem) -> Usage:
        value_bits = 0 if problem.has_classes and not self.width else self.value_bits or MOST_BITS
        shape, width = (
            (self.count, self.n_axes, self.bits or MOST_BITS),
            self.width or problem.task.width,
        )
        n_inputs, bits = problem.n_inputs, self.axes_bits or MOST_BITS
        saves_ram = problem.target.limits.ram < inf
        is_narrow = saves_ram and self.is_nearest and may_be_narrow(n_inputs, self.n_axes, bits)
        usage = product_usage(n_inputs, self.n_axes, bits, True, is_narrow=is_narrow)
        usage += rescale_usage(self.n_axes, "prototypes") + prototypes_usage(
            *shape, width, value_bits, self.is_nearest
        )
        if value_bits:
            return usage + last_rescale(problem)
        return usage + Difference().usage(False) if width == 2 else usage

    @property
    def value_bits(self) -> int | None:
        """Values reach the outputs undamped, so they are finer."""
        return self.bits and min(self.bits + 2, MOST_BITS)

    def sized(self, problem: SearchProblem, counts: tuple[int, int] | None = None) -> Self | None:
        """`counts` has the least and the most prototypes."""
        least = max(problem.task.width * problem.has_classes, 2)
        most = min(max(problem.n_rows // ROWS_PER_PROTOTYPE, least), MOST_PROTOTYPES)
        spec = replace(self, n_axes=min(self.n_axes, problem.n_inputs, problem.n_rows))
        least, most = counts or (least, most)
        if not (problem.has_limit and self.bits):
            return replace(spec, bits=None, count=max(least, most))

        def axes_size(bits: int) -> int:
            return layer(problem.n_inputs, spec.n_axes, bits, problem.is_sparse)

        def axes_ram(bits: int) -> int:
            usage = replace(spec, axes_bits=bits).usage(problem)
            return int(problem.target.cost(usage).ram) if problem.target.counts_code else 0

        def load(**changes: Any) -> float:
            return replace(spec, **changes).load(problem)

        if (
            problem.target.counts_code
        ):  # the axes must leave RAM and instructions for some prototypes
            n_axes = largest(
                lambda n: load(n_axes=n, axes_bits=LEAST_BITS, count=min(least + 2 * n, most)),
                1,
                1,
                spec.n_axes,
            )
            spec = replace(spec, n_axes=n_axes or 1)
        # More bits may need wider sums, and so more RAM.
        most_bits = largest(
            axes_ram, problem.target.limits.ram, LEAST_BITS, min(self.bits + 2, MOST_BITS)
        )
        axes_bits = largest(
            axes_size, AXES_SHARE * problem.room, LEAST_BITS, most_bits or LEAST_BITS
        )
        spec = replace(spec, axes_bits=axes_bits or LEAST_BITS)
        if not (count := largest(lambda count: load(count=count), 1, least, most)):
            return None
        bits = largest(lambda bits: load(count=count, bits=bits), 1, self.bits, MOST_BITS)
        return replace(spec, count=count, bits=bits)

    def all_bits(self, has_values: bool) -> dict[str, Any] | None:
        bits = {"axes": self.axes_bits, "prototypes": self.bits}
        return (bits | {"values": self.value_bits} if has_values else bits) if self.bits else None

    def n_steps(self, problem: SearchProblem, effort: float) -> int:
        return self._schedule(problem, effort).steps

    def _schedule(self, problem: SearchProblem, effort: float) -> TrainingSchedule:
        """Few rows have a short schedule, and a lower rate."""
        rate = RATE * min((problem.n_rows / FULL_RATE_ROWS) ** 0.5, 1.0)
        return schedule_for(
            problem, effort, rate, (problem.n_inputs + max(self.count, 1)) * self.n_axes
        )

    def train(self, rows: TrainingRows, problem: SearchProblem, effort: float) -> Model:
        task, objective, sample = (
            problem.task,
            logit_objective(problem.task),
            rows.shared(row_sample),
        )
        random = np.random.default_rng(rows.settings.seed)
        axes = rows.shared(_leading_axes).first(self.n_axes)
        unit, classes = start.lay_out(sample, self.count, axes, random)
        if problem.has_classes:
            assert classes is not None
            unit = replace(unit, scores=ClassScores(classes, task.width))
        else:
            means = start.mean_targets(unit, sample)
            link: Any = getattr(objective.loss, "link", None)
            unit = replace(unit, values=link(means.clip(0.01, 0.99)) if task.classifies else means)
        constraints = {
            name: Projector(WeightLimits(bits, coded_steps=task.classifies or name != "values"))
            for name, bits in (self.all_bits(not problem.has_classes) or {}).items()
        }
        unit = replace(
            unit,
            constraints=constraints,
            axes_step=AXES_STEP,
            schedule=self._schedule(problem, effort),
            noise=self.strength * rows.shared(neighbours).noise,
        )
        (unit,) = descend([unit], rows, objective)
        if self.is_nearest:
            unit = replace(unit, scores=replace(unit.scores, is_nearest=True))
        return self.model(
            problem, Predictor(task, unit.model), partial(self._steps, unit, rows, problem)
        )

    def _steps(self, unit: PrototypeUnit, rows: TrainingRows, problem: SearchProblem) -> list[Step]:
        task, (factor, offset) = problem.task, problem.task.output_units()
        codes, bits = dict(unit.codes), self.all_bits(not problem.has_classes)
        if not task.classifies:
            unit, codes = replace(unit, values=unit.values * factor), times(codes, "values", factor)
        examples = rows.shared(row_sample).X[
            :: max(problem.n_rows // (EXAMPLES_PER_AXIS * self.n_axes), 1)
        ]
        fit = PrototypesFit(unit, None, None, examples, None, Context())  # type: ignore[arg-type]
        stage = Prototypes(n_prototypes=self.count, n_axes=self.n_axes)
        fitted = fitted_stage(stage, fit, (problem.n_inputs, task.width), bits, codes)
        if not task.classifies:
            for part in {fitted, getattr(fitted, "stage_", fitted)}:
                part._offset = offset
            getattr(fitted, "stage_", fitted).values_ += offset
        if bits:
            project, *others = fitted._model.maps
            fitted._model = replace(fitted._model, maps=(compact(project), *others))
        return [Step("prototypes", as_last(fitted, rows))]

    def neighbours(self) -> Iterator[Self]:
        yield from super().neighbours()
        for bits in (self.bits - 1, self.bits + 1) if self.bits else ():
            if LEAST_BITS <= bits <= MOST_BITS:
                yield replace(self, bits=bits)
        for count in around(self.n_axes):
            yield replace(self, n_axes=min(count, MOST_AXES))

    def shrunk(self, share: float) -> Self:
        return replace(super().shrunk(share), n_axes=max(round(self.n_axes * share**0.4), 1))

    def as_member(self) -> Self:
        return replace(super().as_member(), is_nearest=False)


def likely_axes(problem: SearchProblem) -> list[tuple[int, int]]:
    """Return the likeliest bits of centres and numbers of axes: few fine ones, and many coarse."""
    affordable = AXES_SHARE * problem.room / (problem.n_inputs * LEAST_BITS / 8 + 3)
    most = min(problem.n_inputs, MOST_AXES, 0.85 * max(problem.room, 0) ** 0.4, affordable)
    fine, coarse = (4, 3) if problem.task.classifies else (6, 4)
    return [(fine, max(round(0.7 * most), 1)), (coarse, max(round(most), 1))]


def _leading_axes(rows: TrainingRows) -> start.Axes:
    sample, random = rows.shared(row_sample), np.random.default_rng(rows.settings.seed)
    return start.find_axes(sample, min(sample.X.shape[1], MOST_AXES), random)
