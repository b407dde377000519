"""Models of sequences and images: filters, a layer pooled over windows, and a linear one."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf, prod
from typing import Self

import numpy as np

from jointfit.families.base import Model, ModelSpec, SearchProblem, TrainingRows
from jointfit.families.signal_nets import BATCH_ROWS, InPieces, SignalNet
from jointfit.families.sizes import FLOAT, largest
from jointfit.families.training import Predictor, last_rescale
from jointfit.features.base import View
from jointfit.graph.quantized import LEAST_BITS, MOST_BITS
from jointfit.integer.budget import CHIPS
from jointfit.integer.cost import Usage
from jointfit.integer.layers import product_usage, rescale_usage
from jointfit.integer.packing import vector
from jointfit.integer.signals import signal_usage
from jointfit.maps.filters import Framing
from jointfit.maps.windows import Windows
from jointfit.solvers.jitter import Jitter
from jointfit.stages.filters import (
    MOST_MIXED_CHANNELS,
    even_frame,
    usual_frame,
    usual_length,
    usual_stride,
)
from jointfit.steps import Step

# At a `size` of 1, the logarithms in a frame and the units. Sizes go in steps, up to the most.
N_LOGS, N_UNITS, SIZE_STEP, MOST_SIZE = 16, 32, 1 / 16, 1.5
# A frame has all its logarithms if this share of the variance lies within frames.
ROUGH = 0.5
# Weights take whole bytes if the model then keeps this share of its size.
BYTES_WORTH = 0.65
LEAST_SAMPLES, LEAST_SIDE = 8, 4
# Units that read several frames gain from a longer reach, so they get at most so many in a row.
MOST_FRAMES = 22
# Those that read one get many, of at least so many samples: short filters and a stronger ridge
# carry over better to another speed or load.
STEADY_FRAMES, STEADY_FRAME, STEADY_STRENGTH = 32, 16, 4.0
# Unless a budget says otherwise, a window of a sequence takes so many instructions on a Cortex-M0
# for each of its values, of which a sample is taken to have two or more, or so many in all.
INSTRUCTIONS_EACH, LEAST_INSTRUCTIONS = 950, 240_000
# A full schedule has so many steps over the root of the rows, and at most this `work` in all.
STEPS, LEAST_STEPS, MOST_WORK = 100, 100, 1.4e10
# The mixing is for up to three channels, and falls with the root of more.
GAIN, MIXING = 0.15, 0.1


@dataclass(frozen=True)
class SignalModel(ModelSpec):
    """What is open in a `SignalNet`.

    Attributes
    ----------
    filtering : {"mixed", "shared", ""}
        Without filters, a frame has only its means.
    frame : int
        In samples. With 1, there is no `Filters`.
    window, step : int
        Of the pooled layer, in frames or pixels. A window of 0 is the whole row.
    size : float
        Sets the numbers of filters and units. `sized` finds it.
    """

    filtering: str = ""
    frame: int = 1
    window: int = 1
    step: int = 1
    regions: int = 1
    bits: int | None = 4
    jitter: Jitter = field(default_factory=Jitter)
    most_jitter: Jitter = field(default_factory=Jitter)
    is_transposed: bool = False
    size: float = 1.0

    @classmethod
    def propose(cls, problem: SearchProblem) -> Iterator[Self]:
        shape = problem.shape
        specs = [*(cls._for_images if len(shape) == 3 else cls._for_sequences)(shape)]
        if len(shape) == 2 and shape[1] > shape[0]:
            specs[:0] = (
                replace(one, is_transposed=True) for one in cls._for_sequences(shape[::-1])
            )
        return (spec._jittered(problem) for spec in specs)

    @classmethod
    def _for_sequences(cls, shape: tuple[int, ...]) -> Iterator[Self]:
        n_samples, n_channels = shape
        if n_samples < LEAST_SAMPLES:
            yield from (cls(), cls(window=0))
            return
        frame, kinds = usual_frame(n_samples), ("mixed", "shared")
        kinds = kinds[::-1] if n_channels > MOST_MIXED_CHANNELS else kinds
        short = min(frame, even_frame(n_samples, max(n_samples / STEADY_FRAMES, STEADY_FRAME)))
        steady = cls(strength=STEADY_STRENGTH, filtering=kinds[0], frame=short)
        yield replace(steady, is_baseline=True)
        long = max(frame, even_frame(n_samples, max(n_samples / MOST_FRAMES, 2)))
        span = 2 + (n_samples // long >= 12)
        yield from (cls(filtering=kinds[0], frame=long, window=span, regions=n) for n in (1, span))
        if n_channels > 1:
            yield replace(steady, filtering=kinds[1])
        yield cls(frame=even_frame(n_samples, max(n_samples / 64, 2)), window=4, step=2)
        yield cls(frame=even_frame(n_samples, max(n_samples / 16, 2)), window=0)

    @classmethod
    def _for_images(cls, shape: tuple[int, ...]) -> Iterator[Self]:
        if (side := min(shape[:2])) >= LEAST_SIDE:
            window, step = max(round(1.2 * side**0.5), 3), max(round(side / 10), 1)
            yield from (cls(window=window, step=step, regions=count) for count in (3, 1))
        yield cls(window=0)

    @classmethod
    def least(cls, problem: SearchProblem) -> Iterator[Self]:
        """Yield those that still fit when no other does."""
        frame = problem.shape[0] if len(problem.shape) == 2 else 1
        yield cls(frame=frame, bits=LEAST_BITS)

    def _jittered(self, problem: SearchProblem) -> Self:
        shift = self.frame / 2 if self.frame > 1 else self.step / 2
        shift = self._shape(problem)[0] / 4 if self.is_baseline else shift
        mixing = MIXING * min(3 / self._shape(problem)[-1], 1) ** 0.5
        most = Jitter(shift, GAIN, mixing)
        # A class stays the same under a change that a number may not. The baseline may win where
        # held-out rows tell little, so it assumes no more than that time has no origin.
        first = Jitter(shift) if self.is_baseline else most
        return replace(
            self, jitter=first if problem.task.classifies else Jitter(), most_jitter=most
        )

    @property
    def family(self) -> str:
        kind = "a pooled net" if self.window else "a net on whole rows"
        kind = {"mixed": "a filter bank", "shared": "a bank of shared filters"}.get(
            self.filtering, kind
        )
        return kind + " that takes the channels to come first" * self.is_transposed

    @property
    def view(self) -> View:
        return View(samples=True, is_transposed=self.is_transposed)

    def scaled(self, scaling: str) -> Self:
        return self

    def step_names(self, problem: SearchProblem) -> tuple[str, ...]:
        return (*["filters"] * (self.frame > 1), "pooled", "linear")

    def _shape(self, problem: SearchProblem) -> tuple[int, ...]:
        return problem.shape[::-1] if self.is_transposed else problem.shape

    def net(self, problem: SearchProblem) -> SignalNet:
        framing = Framing.plain(shape := self._shape(problem))
        if self.frame > 1:
            length, is_shared = usual_length(self.frame), self.filtering == "shared"
            n_logs = N_LOGS * min(self.size**0.5, self.size**0.75)
            if self.regions > 1:  # which follows a course that smooth rows have in their means
                n_logs *= np.clip(problem.roughness / ROUGH, 1 / 4, 1)
            count = max(round(n_logs / (shape[1] if is_shared else 1)), 1) * bool(self.filtering)
            stride = usual_stride(self.frame, length)
            framing = Framing(shape, count, self.frame, length, stride, is_shared)
            shape = framing.n_frames, framing.width
        sides = np.array(shape[:-1])
        window = np.minimum(self.window or sides, sides)
        regions = np.minimum(self.regions, (sides - window) // self.step + 1)
        axes = (tuple(one.tolist()) for one in (window, 0 * sides + self.step, regions))
        return SignalNet(
            framing, Windows(shape, *axes), max(round(N_UNITS * self.size), 2), self.bits
        )

    def usage(self, problem: SearchProblem) -> Usage:
        net, bits, front = self.net(problem), self.bits or MOST_BITS, problem.target.front
        framing, n_units = net.framing, net.n_units
        layers = product_usage(net.windows.width, n_units, bits, False)
        layers += rescale_usage(n_units, "relu")
        rescale = rescale_usage(framing.width, "relu", to_numbers=True)
        as_integers = front is not None and front.as_integers
        shapes = framing, net.windows, n_units, -(-n_units // 2)
        usage = signal_usage(*shapes, rescale, layers, as_integers, is_scaled=True)
        usage += vector(framing.n_logs, 10, framing.n_frames * framing.n_logs)
        for each in (5, 18):  # the bits of the channels' exponents and offsets
            usage += vector(framing.n_channels, each, prod(framing.shape))
        last = product_usage(net.n_pooled, problem.n_outputs, bits, True)
        return usage + last + last_rescale(problem)

    def n_bytes(self, problem: SearchProblem) -> int:
        net = self.net(problem)
        n_weights = net.n_units * net.windows.width + net.n_pooled * problem.n_outputs
        return FLOAT * (n_weights + net.framing.n_filters * net.framing.n_taps)

    def load(self, problem: SearchProblem) -> float:
        load = super().load(problem)
        if self.frame == 1 or problem.target.limits.instructions < inf or self.size == SIZE_STEP:
            return load
        n_values = max(problem.n_inputs, 2 * self._shape(problem)[0])
        usual = self.share * max(INSTRUCTIONS_EACH * n_values, LEAST_INSTRUCTIONS)
        return max(
            load,
            problem.target._replace(chip=CHIPS[0]).cost(self.usage(problem)).instructions / usual,
        )

    def sized(self, problem: SearchProblem) -> Self | None:
        if not problem.has_limit:
            return replace(self, bits=None, size=2 * MOST_SIZE)
        spec, n_samples = self._filling(problem), self._shape(problem)[0]
        if (spec is None or spec.size < 0.5) and 1 < self.frame <= n_samples // 2:
            # Fewer frames take less RAM and time.
            longer = replace(self, frame=even_frame(n_samples, 2 * self.frame))
            if longer.frame > self.frame and (other := longer.sized(problem)):
                return other if spec is None or other.size > 1.3 * spec.size else spec
        return spec

    def _filling(self, problem: SearchProblem) -> Self | None:
        def load(steps: int, bits: int | None = self.bits) -> float:
            return replace(self, size=steps * SIZE_STEP, bits=bits).load(problem)

        most = round(MOST_SIZE / SIZE_STEP)
        steps, in_bytes = (
            largest(partial(load, bits=one), 1, 1, most) or 0 for one in (self.bits, MOST_BITS)
        )
        # Whole bytes take half the time to read, which is worth some units.
        if in_bytes and in_bytes >= BYTES_WORTH * steps:
            return replace(self, size=in_bytes * SIZE_STEP, bits=MOST_BITS)
        if not steps:
            return None
        bits = largest(partial(load, steps), 1, self.bits or LEAST_BITS, MOST_BITS - 1)
        return replace(self, size=steps * SIZE_STEP, bits=bits)

    def n_steps(self, problem: SearchProblem, effort: float) -> int:
        most = MOST_WORK / BATCH_ROWS / self.net(problem).work
        return max(int(effort * min(STEPS * problem.n_rows**0.5, most)), LEAST_STEPS)

    def train(self, rows: TrainingRows, problem: SearchProblem, effort: float) -> Model:
        net, ridge = self.net(problem), self.strength / problem.n_rows
        units = net.trained(rows, self.n_steps(problem, effort), ridge, self.jitter)

        def steps() -> list[Step]:
            return [*map(Step, self.step_names(problem), net.stages(units, rows))]

        return self.model(problem, Predictor(problem.task, InPieces(units)), steps)

    def neighbours(self) -> Iterator[Self]:
        yield replace(self, strength=self.strength * 5, is_baseline=False)
        for jitter in (self.most_jitter, Jitter(self.most_jitter.shift), Jitter()):
            yield replace(self, jitter=jitter, is_baseline=False)
