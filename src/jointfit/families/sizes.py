"""The bytes that matrices take in exported C, from their shapes alone.

These are upper bounds, by which models are sized. The exporter measures the one that ships.
"""

from bisect import bisect_right
from collections.abc import Callable

FLOAT, HALF = 4, 2


def whole_bytes(bits: float) -> int:
    return int(-(-bits // 8))


def matrix(n_rows: int, n_columns: int, bits: int | None, by_rows: bool = False) -> int:
    """Its steps take a byte each, beside a float for all. Without `bits`, it holds floats."""
    if bits is None:
        return FLOAT * n_rows * n_columns
    n_steps = n_rows if by_rows else n_columns
    return whole_bytes(n_rows * n_columns * bits) + FLOAT + n_steps * (n_steps > 1)


def layer(n_inputs: int, width: int, bits: int | None, is_sparse: bool = False) -> int:
    return matrix(n_inputs, width, bits, is_sparse) + max(HALF * width, FLOAT)


def target_units(width: int) -> int:
    """What a regressor's last layer takes more, since its steps and biases are floats."""
    return (2 * FLOAT - HALF - 1) * width * (width > 1)


def largest(size: Callable[[int], float], room: float, least: int, most: int) -> int | None:
    """Return the largest count from `least` to `most` whose `size` fits the room, if any does."""
    counts = range(least, max(least, most) + 1)
    fitting = bisect_right(counts, room, key=size)
    return counts[fitting - 1] if fitting else None
