"""The bytes that constrained stages will take, from their shapes alone.

These bounds only plan the sizes. Every fitted model is measured by the exporter.
"""

from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from jointfit.tasks import Task

FLOAT, HALF = 4, 2


class Problem(NamedTuple):
    """What a model reads and predicts.

    Attributes
    ----------
    variance : float
        Of a typical input, which sets the scale of a ridge.
    """

    task: Task
    n_rows: int
    n_inputs: int
    is_sparse: bool = False
    variance: float = 1.0

    @property
    def has_classes(self) -> bool:
        return self.task.classifies and not self.task.multilabel

    def chain(self, widths: list[int], first_bits: int, bits: int) -> int:
        """Return the bytes of affine stages through these widths, and then to the targets."""
        total, n_inputs, is_sparse = 0, self.n_inputs, self.is_sparse
        for width in widths:
            total += layer(n_inputs, width, first_bits, is_sparse)
            n_inputs, first_bits, is_sparse = width, bits, False
        return total + layer(n_inputs, self.task.width, first_bits, is_sparse) + self._units

    def prototypes(
        self, count: int, n_axes: int, first_bits: int, bits: int, width: int = 0
    ) -> int:
        """Return the bytes of prototypes with values of this `width`, or else as the last step."""
        total = layer(self.n_inputs, n_axes, first_bits, self.is_sparse) + FLOAT
        total += matrix(count, n_axes, bits)
        if self.has_classes and not width:
            return total + whole_bytes(self.task.width * count.bit_length())
        return total + matrix(count, width or self.task.width, value_bits(bits)) + self._units

    @property
    def _units(self) -> int:
        """A regressor's steps, intercepts and offsets are floats, in the targets' units."""
        return 0 if self.task.classifies else (3 * FLOAT - HALF) * self.task.width


def value_bits(bits: int) -> int:
    """Return the bits of prototypes' values, which reach the outputs undamped."""
    return min(bits + 2, 8)


def whole_bytes(bits: int) -> int:
    return -(-bits // 8)


def matrix(n_rows: int, n_columns: int, bits: int, by_rows: bool = False) -> int:
    n_steps = n_rows if by_rows else n_columns
    return whole_bytes(n_rows * n_columns * bits) + min(FLOAT * n_steps, FLOAT + n_steps)


def layer(n_inputs: int, width: int, bits: int, is_sparse: bool = False) -> int:
    return matrix(n_inputs, width, bits, is_sparse) + max(HALF * width, FLOAT)


def largest(size: Callable[[int], int], room: int, least: int, most: int) -> int | None:
    """Return the largest count from `least` to `most` whose `size` fits the room, if any does."""
    counts = range(least, max(least, most) + 1)
    fitting = bisect_right(counts, room, key=size)
    return counts[fitting - 1] if fitting else None
