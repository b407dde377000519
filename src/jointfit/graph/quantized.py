"""Arrays of few bits."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

LEAST_BITS, MOST_BITS = 2, 8
# A value is on a level if it is this near, relative to the highest level.
EXACT = 1e-6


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


GRIDS = [
    kind(bits)
    for bits in range(LEAST_BITS, MOST_BITS + 1)
    for kind in (Grid.symmetric, Grid.with_zero, Grid.nonnegative)
]


def packed(matrix: np.ndarray) -> "np.ndarray | Quantized":
    """Return the matrix as codes, if it lies on a grid and that takes less room.

    Each column, or else each row, has its own step, and has an entry on an outermost level.
    Nothing is lost beyond the rounding to float32.
    """
    if not (matrix.size and np.isfinite(matrix).all()) or np.array_equal(matrix, matrix.round()):
        return matrix
    ways: list[Any] = [matrix, _on_grid(matrix, 0), _on_grid(matrix, 1)]
    return min((way for way in ways if way is not None), key=_n_bits)


def _on_grid(matrix: np.ndarray, axis: int, grids: list[Grid] = GRIDS) -> Quantized | None:
    peaks = abs(matrix).max(axis=axis, keepdims=True).astype(float)
    shares = matrix / np.where(peaks > 0, peaks, np.inf)
    filled = shares[shares != 0]
    has_zeros = bool(((shares == 0) & (peaks > 0)).any())

    def holds(grid: Grid, some: np.ndarray) -> bool:
        codes = some * grid.top + grid.zero
        return bool(codes.min() > -0.5 and abs(codes - codes.round()).max() < EXACT * grid.top)

    for grid in grids:
        if not (has_zeros and grid.zero % 1) and holds(grid, filled[:64]) and holds(grid, filled):
            steps = peaks / grid.top
            coded = _on_grid(steps, 1 - axis, [STEPS]) if steps.size > 1 else None
            scale = min([steps, coded] if coded else [steps], key=_n_bits)
            return Quantized((shares * grid.top + grid.zero).round().astype(np.uint8), *grid, scale)
    return None


def _n_bits(array: "np.ndarray | Quantized") -> int:
    if isinstance(array, Quantized):
        return array.codes.size * array.bits + _n_bits(array.scale)
    return 32 * array.size


# The steps of a matrix's columns are themselves on this grid, where that is fine enough.
STEPS = Grid.nonnegative(8)
