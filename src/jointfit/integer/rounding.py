"""From a model's maps in floats to integer layers, whose ranges are proven from their weights.

A sample of rows runs through both forms side by side. It sets the units of the hidden layers, where
they saturate, and the biases. No bound rests on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil, log, log2
from typing import Any, NamedTuple

import numpy as np

from jointfit.graph.quantized import Grid, Quantized
from jointfit.integer import arrays
from jointfit.integer.functions import EXP_ONE, LOG_ONE, MOST, TANH_ONE
from jointfit.integer.inputs import Reader
from jointfit.integer.layers import (
    COARSE,
    FINE,
    INEXACT,
    MEAN_BITS,
    Difference,
    Layer,
    Product,
    Prototypes,
    Rescale,
    may_be_narrow,
)
from jointfit.integer.model import Coordinates, IntegerNet
from jointfit.integer.trees import Trees
from jointfit.integer.unknown import OCTAVE, Distance
from jointfit.maps import Activation, Affine, ClassScores, Forest, SoftAssignment

# A hidden layer's largest output on the sample is about the first, and it saturates at the second.
HIDDEN_PEAK, HIDDEN_BOUND = 2**12, 2**14
# Weights that were floats take the first, or the second if they were float16.
FLOAT_BITS, HALF_BITS = 20, 16
# A linear model in floats is followed to this many standard deviations of its outputs.
LINEAR_REACH = 2**10
# Of an output's unit, such that all its values are normal floats.
LEAST_EXPONENT, MOST_EXPONENT = -126, 96
MOST_PROTOTYPES, MOST_SHIFT = 2**11 - 1, 18
SPLIT_BITS, LEAST_THRESHOLD_BITS = 32, 8


class NotIntegerError(Exception):
    """Some steps have no integer form. The message says why."""


class Scaling(NamedTuple):
    """``(x - origin) * slope``, which changes only what the integers stand for."""

    origin: np.ndarray
    slope: np.ndarray


class Logarithm(NamedTuple):
    """``log(x + least)`` of a forest's shares, which makes them logits."""

    least: float


def _bit_length(size: Any) -> Any:
    return np.frexp(size)[1]


@dataclass
class Branch:
    """The layers so far, and their outputs for the sample.

    Attributes
    ----------
    whole, real : ndarray
        The outputs in integers and in floats. They differ by `unit`, and a constant in each column.
    bound : ndarray
        The largest size that any row can give each integer.
    is_sum : bool
        Whether the outputs are raw sums, which must be rescaled before another layer reads them.
    saves_ram : bool
        Whether the axes of a nearest prototype take 16 bits where they may, for coarser inputs.
    """

    whole: np.ndarray
    real: np.ndarray
    unit: np.ndarray
    bound: np.ndarray
    layers: list[Layer] = field(default_factory=list)
    is_sum: bool = False
    saves_ram: bool = False

    def extend(self, maps: Sequence[Any]) -> None:
        match maps:
            case []:
                return
            case [Affine() as axes, SoftAssignment() as shares, last, *rest]:
                self._prototypes(axes, shares, last)
            case [Affine() as affine, *rest]:
                self._product(affine)
            case [Activation() as activation, *rest] if self.is_sum:
                self._activate(activation)
            case [Scaling(origin, slope), *rest]:
                self.real, self.unit = (self.real - origin) * slope, self.unit * slope
            case [Forest() as forest, *rest]:
                self._trees(forest)
            case [Distance() as distance, *rest] if not self.layers:
                layer = distance.standing_in(self.real, self.whole, self.unit)
                self._add(layer, 1 / OCTAVE, MOST, is_sum=False)
            case [Logarithm(least), *rest]:
                self._logarithm(least)
            case _:
                raise NotIntegerError(f"a {type(maps[0]).__name__} has no integer form")
        self.extend(rest)

    def _add(self, layer: Layer, unit: Any, bound: Any, *, is_sum: bool) -> None:
        if np.max(bound) >= 2 * MOST:
            raise NotIntegerError("its sums would not fit 32 bits")
        self.layers.append(layer)
        self.whole, self.is_sum = layer.forward(arrays, self.whole), is_sum
        self.unit, self.bound = (
            np.broadcast_to(one, layer.width).astype(float) for one in (unit, bound)
        )

    def coordinates(self) -> Coordinates:
        self.settle()
        zero = np.median(self.real - self.unit * self.whole, axis=0)
        return Coordinates(len(self.layers), self.unit, np.where(abs(zero) > self.unit, zero, 0.0))

    def settle(self, low: int = -HIDDEN_BOUND) -> None:
        """Bring raw sums into the range of a hidden layer."""
        if self.is_sum:
            peak = max(self.real.max(), -self.real.min() * bool(low), self.unit.max())
            # The bias must fit too, where few rows reach the unit.
            least = max(peak / HIDDEN_PEAK, self._reach().max() / MOST)
            self.rescale(self.free_unit(least), bounds=(low, HIDDEN_BOUND))

    def _activate(self, activation: Activation) -> None:
        if activation.name == "relu":
            self.settle(low=0)
        else:  # sigmoid(x) = (1 + tanh(x / 2)) / 2
            half = 0.5 if activation.name == "sigmoid" else 1.0
            self.rescale(1 / half / TANH_ONE, INEXACT, has_tanh=True)
            self.unit, self.bound = self.unit * half**2, np.full_like(self.bound, TANH_ONE)
        self.real = activation(self.real)

    def _logarithm(self, least: float) -> None:
        ones = np.ones(len(self.unit), np.int64)
        multiplier = 2 ** max(round(log2(self.unit[0] / least)), 0)
        self.real = np.log(self.real + self.unit / multiplier)
        layer = Rescale(0, multiplier * ones, 0 * ones, ones, has_log=True)
        self._add(layer, log(2) / LOG_ONE, 32 * LOG_ONE, is_sum=False)

    def join_two_classes(self) -> None:
        """Leave their log odds in place of a score for each."""
        if len(self.unit) == 2:
            if self.is_sum or self.bound.max() >= MOST:
                self.rescale(self.free_unit(max(4 * self._reach().max() / MOST, self.unit.max())))
            self.real = np.diff(self.real)
            self._add(Difference(), self.unit[0], self.bound.sum(), is_sum=False)

    def _reach(self) -> np.ndarray:
        """Return the largest size that each output can have, as a real number."""
        zero = np.median(self.real - self.unit * self.whole, axis=0)
        return self.unit * self.bound + abs(zero)

    def finest_exponent(self) -> np.ndarray:
        """Return that of the smallest units which need no multipliers of more than `FINE` bits."""
        fraction, exponent = np.frexp(self.unit)
        if (fraction == 0.5).all():
            return exponent - 1
        return exponent + max(int(_bit_length(self.bound.max())) - 30, -FINE[0])

    def free_unit(self, least: float) -> float:
        """Return a unit of `least` or a little more, in which coded steps are exact multipliers."""
        base = self.unit.max() / (255 if np.ptp(self.unit) else 1)
        return float(base * 2.0 ** ceil(log2(least / base)))

    def rescale(
        self, unit: Any, bits: tuple[int, int] = COARSE, shift: Any = 0.0, **options: Any
    ) -> None:
        """Make the integers ``(real + shift) / unit``."""
        ratio = self.unit / unit
        exponent = _bit_length(ratio * (1 + 1e-9))
        is_exact = np.allclose(np.ldexp(ratio, 1 - exponent), 1, rtol=1e-9, atol=0)
        n_bits = 1 if is_exact else bits[0]
        before = 0 if is_exact else max(int(_bit_length(self.bound.max())) + n_bits - 30, 0)
        after = n_bits - before - (exponent if is_exact or bits is FINE else exponent.max())
        after = np.broadcast_to(np.minimum(after, 31), ratio.shape)
        multiplier = np.minimum(np.rint(np.ldexp(ratio, before + after)), 2**n_bits - 1)
        multiplier, after = np.ldexp(multiplier, np.maximum(-after, 0)), np.maximum(after, 0)
        layer = Rescale(
            before, multiplier.astype(np.int64), after.astype(np.int64), np.zeros(len(ratio))
        )
        bias = np.median((self.real + shift) / unit - layer.forward(arrays, self.whole), axis=0)
        step = 2.0 ** max(int(_bit_length(abs(bias).max())) - bits[1], 0)
        bias = np.rint(bias / step) * step
        product = (self.bound / 2**before + 1) * multiplier
        bound = product / 2.0**after + 1 + abs(bias)
        if max(product.max(), bound.max()) >= 2 * MOST:
            raise NotIntegerError("its sums would not fit 32 bits")
        layer = replace(layer, bias=bias.astype(np.int64), **options)
        self._add(layer, unit, max(map(abs, layer.bounds)) if layer.bounds else bound, is_sum=False)

    def _product(self, affine: Affine, is_narrow: bool = False) -> None:
        self.settle()
        weight: Any = affine.weight
        self.real = (self.real - affine.origin) @ np.asarray(weight) + affine.bias
        if not isinstance(weight, Quantized):
            self._long_product(np.asarray(weight, float))
            return
        scale = np.ravel(np.asarray(weight.scale, float))
        rows, unit = (self.unit * scale, 1.0) if weight.scales_rows else (self.unit, scale)
        most = 255 if np.ptp(rows) else 1
        gain, zero = np.rint(rows / rows.max() * most), round(2 * weight.zero)
        inputs, levels = self.bound * gain, abs(2.0 * weight.codes - zero)
        reach = (inputs + 1).sum() * 2 ** (weight.bits + 1)
        if inputs.max() >= MOST:
            raise NotIntegerError("its inputs would not fit 32 bits")
        shift = max(int(_bit_length(reach)) - 30, 0)
        while is_narrow and ((inputs / 2**shift + 1) @ levels).max() >= 2**15:
            shift += 1
        layer = Product(
            weight.codes, weight.bits, zero, gain.astype(np.int64), shift, is_narrow=is_narrow
        )
        unit = np.maximum(unit * rows.max() / most * 2.0 ** (shift - 1), 1e-300)
        self._add(layer, unit, (inputs / 2**shift + 1) @ levels, is_sum=True)

    def _long_product(self, weight: np.ndarray) -> None:
        """Floats become long codes, so that strongly correlated inputs may cancel."""
        with np.errstate(over="ignore"):
            bits = HALF_BITS if np.array_equal(weight, weight.astype(np.float16)) else FLOAT_BITS
        weight = weight * self.unit[:, None]
        exponent = _bit_length(abs(weight).max(axis=0) + 1e-300)
        exponent = np.full_like(exponent, exponent.max()) if np.ptp(exponent) <= 3 else exponent
        step, grid = np.ldexp(1.0, exponent + 1 - bits), Grid.with_zero(bits)
        levels = grid.levels(weight, step)
        # Doubles must hold the sums exactly.
        lost = max(int(_bit_length((self.bound @ abs(levels)).max())) - 51, 0)
        unit = step * 2.0 ** (lost - 1)
        sums = self.whole @ levels * 2.0 ** (1 - lost)  # in which a glitch has saturated
        shift = max(
            int(_bit_length((LINEAR_REACH * sums.std(axis=0) + abs(sums).mean(axis=0)).max())) - 29,
            0,
        )
        codes, gain = (levels + grid.zero).astype(np.uint32), np.ones(len(weight), np.int64)
        layer = Product(codes, bits, round(2 * grid.zero), gain, lost, shift)
        self._add(layer, unit * 2.0**shift, MOST // 2, is_sum=True)

    def _prototypes(self, axes: Affine, shares: SoftAssignment, last: Any) -> None:
        centres: Any = shares.centers
        weight: Any = axes.weight
        values = getattr(last, "weight", None)
        if not all(
            isinstance(one, Quantized)
            for one in (centres, weight, weight if values is None else values)
        ):
            raise NotIntegerError("some weights of its prototypes are floats")
        if len(centres.codes) > MOST_PROTOTYPES:
            raise NotIntegerError(f"it has over {MOST_PROTOTYPES:,} prototypes")
        # C leaves a prototype once it is too far, which the widest axes show soonest.
        order = np.argsort(-np.asarray(centres).var(axis=0), kind="stable")
        scale = weight.scale if weight.scales_rows else np.asarray(weight.scale)[:, order]
        weight = replace(weight, codes=weight.codes[:, order], scale=scale)
        is_narrow = self.saves_ram and getattr(last, "is_nearest", False)
        is_narrow &= may_be_narrow(len(self.unit), len(order), weight.bits)
        self._product(Affine(weight, axes.bias[order], axes.origin), is_narrow)
        last = last if values is None else replace(last, weight=np.asarray(values))
        real = last(replace(shares, centers=np.asarray(centres)[:, order])(self.real))
        codes, spacing = centres.codes[:, order], np.ravel(np.asarray(centres.scale))[order]
        # Where a step was rounded to zero, all centres are equally far, wherever they are put.
        codes = np.where(spacing > 0, codes, round(centres.zero)).astype(codes.dtype)
        spacing = np.where(spacing > 0, spacing, spacing.max() or 1.0)
        levels, top = self.real / spacing + centres.zero, 2**centres.bits - 1
        for shift in range(MOST_SHIFT, -32, -1):
            # In this unit, a distance shifted right is in octaves of a prototype's weight.
            unit = (log(2) / EXP_ONE / shares.gamma / 2.0**shift) ** 0.5
            lacking = 8 - int(_bit_length(spacing.max() / unit))
            step_shift = lacking * (lacking > 1)
            step = np.rint(spacing / unit * 2**step_shift).clip(1, 255) / 2**step_shift
            low = int(1.25 * min((levels * step).min(), -step.max()))
            high = int(1.25 * max((levels * step).max(), top * step.max()))
            low, high = max(low, int(-2 * top * step.max())), min(high, int(3 * top * step.max()))
            is_held = lacking >= 0 and not (is_narrow and high >= 2**15)
            if is_held and np.sum(np.maximum(high, top * step - low) ** 2) < 2 * MOST:
                break
        self.rescale(spacing / step, INEXACT, shift=centres.zero * spacing, bounds=(low, high))
        layer = Prototypes(
            codes, centres.bits, (step * 2**step_shift).astype(np.uint8), step_shift, max(shift, 0)
        )
        if isinstance(last, ClassScores):
            self._classes(layer, last, shares.gamma * unit**2, real)
            return
        assert isinstance(values, Quantized)
        self.real = real
        layer = replace(layer, values=values.codes, value_bits=values.bits)
        self._add(
            layer,
            np.ravel(np.asarray(values.scale)) / 2**MEAN_BITS,
            2 ** (MEAN_BITS + values.bits),
            is_sum=True,
        )

    def _classes(self, layer: Prototypes, scores: ClassScores, unit: float, real: Any) -> None:
        counts = np.bincount(scores.classes, minlength=scores.n_classes)
        if not counts.all() or (np.diff(scores.classes) < 0).any():
            raise NotIntegerError("a class has no prototype")
        layer, self.real = replace(layer, ends=np.cumsum(counts)), real
        if scores.is_nearest:
            self._add(replace(layer, shift=None), unit, 2 * MOST - 1, is_sum=False)
        else:
            self._add(layer, log(2) / LOG_ONE, 32 * LOG_ONE, is_sum=False)

    def _trees(self, forest: Forest) -> None:
        self.settle()
        inputs, axes = (self.coordinates().zero, self.unit, self.bound), forest.axes
        if axes is not None:
            if np.ptp(self.unit):
                raise NotIntegerError("the inputs of its axes share no unit")
            # The reader's offset is a whole number of units, and it rounds up.
            offsets = np.ceil(inputs[0] / self.unit - 1e-3) * self.unit
            inputs = offsets @ axes, np.full(axes.shape[1], self.unit[0]), self.bound @ abs(axes)
        zero, step, bound = (one[forest.column] for one in inputs)
        limits = (forest.threshold / forest.resolution - zero) / step
        threshold = np.floor(limits + 1e-6).clip(-bound - 1, bound).astype(np.int64)
        values, unit = forest.values, forest.unit
        if (values % 1).any() or abs(values).max() >= 2**13:
            steps = np.maximum(abs(values).max(axis=0), 1e-300) / (2**13 - 1)
            values, unit = np.rint(values / steps), unit * steps
        is_buffered = not self.layers and self.bound.max() < 2**15
        layer = Trees(
            forest.sizes,
            forest.left_splits,
            forest.column,
            threshold,
            values.astype(np.int32),
            len(self.unit) * is_buffered,
            axes=axes,
        )
        # A large tree leaves its thresholds fewer bits.
        excess = sum(field.bits for field in layer.fields) - SPLIT_BITS
        if 0 < excess <= layer.fields[2].bits - LEAST_THRESHOLD_BITS:
            grid, least = 2 ** (excess + layer.fields[2].shift), threshold.min()
            rounded = np.rint((threshold - least) / grid).astype(np.int64)
            top = 2 ** (layer.fields[2].bits - excess) - 1
            layer = replace(layer, threshold=least + grid * np.minimum(rounded, top))
        if layer.record_bits > SPLIT_BITS or inputs[2].max() >= 2**24:
            raise NotIntegerError("its splits would not fit 32 bits")
        self.real = forest(self.real)
        is_plain = not (forest.bias.any() or np.ptp(unit))
        self._add(layer, unit, len(forest.sizes) * max(abs(values).max(), 1), is_sum=not is_plain)


def finished(
    reader: Reader, branches: list[Branch], kind: str, coordinates: Coordinates
) -> IntegerNet:
    """Return the net whose scores are the mean of the branches' outputs."""
    first, count = branches[0], len(branches)
    if kind == "inputs":
        _, step, zero = first.coordinates()
        step, layers = step.astype(np.float32).astype(float), (tuple(first.layers),)
        return IntegerNet(reader, layers, kind, step, coordinates, offset=np.rint(zero / step))
    for branch in branches if kind == "classes" else ():
        branch.join_two_classes()
    if kind in ("numbers", "logarithms"):
        exponent = _bit_length(np.max([one._reach() for one in branches], axis=0) * count) - 30
        exponent = np.max([exponent, *(one.finest_exponent() for one in branches)], axis=0)
        if (exponent := np.maximum(exponent, LEAST_EXPONENT)).max() > MOST_EXPONENT:
            raise NotIntegerError("its outputs may be too large for a float")
        unit = np.ldexp(1.0, np.where(reader.takes_integers, exponent.max(), exponent))
        for branch in branches:
            branch.rescale(unit, FINE)
    elif count > 1 or first.is_sum:
        least = max(one._reach().max() for one in branches) * count / MOST
        settled = next((one for one in branches if not one.is_sum and one.unit[0] >= least), None)
        # Finer logits would only lengthen the multipliers.
        unit = (
            first.free_unit(max(least, min(first.unit.max(), 1 / LOG_ONE)))
            if settled is None
            else settled.unit
        )
        for branch in branches:
            if branch is not settled:
                branch.rescale(unit)
    kept = tuple(tuple(branch.layers) for branch in branches)
    return IntegerNet(reader, kept, kind, first.unit / count, coordinates)
