"""Arrays of few bits."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

LEAST_BITS, MOST_BITS = 2, 8


@dataclass(frozen=True, eq=False)
class Quantized:
    """The array ``(codes - zero) * scale``, which exported C stores in `bits` bits an entry.

    `codes` are integers from 0 to ``2**bits - 1``. `zero` is a multiple of one half: 0 for
    non-negative values, ``(2**bits - 1) / 2`` for symmetric ones. `scale` broadcasts against
    `codes`, so a matrix has one for each row, each column or the whole. Scales take 4 bytes each,
    or 2 as float16, or fewer if they are `Quantized` in turn.
    """

    codes: np.ndarray
    bits: int
    zero: float
    scale: "np.ndarray | Quantized"

    def __post_init__(self) -> None:
        if self.codes.size and not 0 <= self.codes.min() <= self.codes.max() < 2**self.bits:
            raise ValueError(f"Codes of {self.bits} bits must be from 0 to {2**self.bits - 1}.")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def scales_rows(self) -> bool:
        return len(self.scale.shape) == 2 and self.scale.shape[0] > 1

    def times(self, factors: np.ndarray) -> "np.ndarray | Quantized":
        """Multiply each column by a factor. The codes stay, if the scales can take the factors."""
        if not np.ptp(factors):
            scale: Any = self.scale
            is_coded = isinstance(scale, Quantized)
            return replace(self, scale=scale.times(factors) if is_coded else scale * factors[0])
        if self.scales_rows:
            return np.asarray(self) * factors
        return replace(self, scale=np.asarray(self.scale) * factors)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray((self.codes - float(self.zero)) * np.asarray(self.scale, float), dtype)


class Grid(NamedTuple):
    """Evenly spaced levels of `bits` bits, of which the one with the code `zero` is zero."""

    bits: int
    zero: float

    @classmethod
    def symmetric(cls, bits: int) -> "Grid":
        """As many levels below zero as above it, and none on it."""
        return cls(bits, (2**bits - 1) / 2)

    @classmethod
    def with_zero(cls, bits: int) -> "Grid":
        return cls(bits, 2 ** (bits - 1) - 1)

    @classmethod
    def nonnegative(cls, bits: int) -> "Grid":
        return cls(bits, 0)

    @property
    def top(self) -> float:
        """The highest level, in steps from zero."""
        return self.zero or 2**self.bits - 1

    def levels(self, values: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Return the nearest level to each value, in steps from zero."""
        levels = values * (1 / np.where(step > 0, step, np.inf))
        if self.zero % 1:
            np.floor(levels, out=levels)
            levels += 0.5
        else:
            np.rint(levels, out=levels)
        return levels.clip(-self.zero, self.top, out=levels)

    def coded(self, values: np.ndarray, steps: np.ndarray, short_steps: bool = False) -> Quantized:
        """Round the values to levels that are `steps` apart, which may be rounded in turn."""
        scale: np.ndarray | Quantized = np.asarray(steps, np.float32)
        # Codes for the steps come with a float of their own.
        if short_steps and steps.size > 1:
            scale = STEPS.coded(steps, np.full((1, 1), steps.max() / STEPS.top))
        codes = self.levels(values, np.asarray(scale, float)) + self.zero
        return Quantized(codes.astype(np.uint8), self.bits, self.zero, scale)


# The steps of a matrix's columns are themselves on this grid, where that is fine enough.
STEPS = Grid.nonnegative(8)
