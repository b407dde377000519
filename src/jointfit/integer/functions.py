"""Fixed-point functions, as the routines in `export/c/integer/runtime.h` compute them.

`ops` is `integer.arrays` or `graph.operations`.
"""

from math import log
from typing import Any

import numpy as np

MOST = 2**30
# The units of a logarithm's result, of an exponential's argument, and of both sides of `tanh`.
LOG_ONE, EXP_ONE, TANH_ONE = 2**10, 2**8, 2**12
TANH_STEP, TANH_REACH = 2**9, 4
TANH_TABLE = np.rint(TANH_ONE * np.tanh(np.arange(33) * TANH_STEP / TANH_ONE)).astype(int)


def clipped(ops: Any, x: Any, low: Any, high: Any) -> Any:
    return ops.apply("min", ops.apply("max", x, low), high)


def shifted(ops: Any, x: Any, bits: Any) -> Any:
    """``x >> bits``."""
    return ops.apply("floor", x * 0.5 ** np.asarray(bits)) if np.any(bits) else x


def ceiling(ops: Any, x: Any) -> Any:
    return 0 - ops.apply("floor", 0 - x)


def scaled(ops: Any, x: Any, exponent: Any) -> Any:
    """``x * 2**exponent``, rounded up so that ``x <= threshold`` stays as it is, and saturated."""
    return clipped(ops, ceiling(ops, x * 2.0 ** np.asarray(exponent)), -MOST, MOST)


def octaves(ops: Any, x: Any) -> Any:
    """The binary logarithm of a positive number at powers of two, and lines between them."""
    whole = ops.apply("floor", ops.apply("log", x) / log(2))
    return whole + x / ops.apply("pow", 2.0, whole) - 1


def log2(ops: Any, x: Any) -> Any:
    """The `octaves` of a positive whole number, times `LOG_ONE` and rounded up."""
    whole = ops.apply("floor", ops.apply("log", x + 0.5) / log(2))
    return (whole - 1) * LOG_ONE + ceiling(ops, x * LOG_ONE / ops.apply("pow", 2.0, whole))


def fine_log2(ops: Any, x: Any) -> Any:
    """The same, with a parabola in each octave. It is right to 0.006."""
    coarse = log2(ops, x)
    part = coarse - shifted(ops, coarse, 10) * LOG_ONE
    return coarse + shifted(ops, (LOG_ONE - part) * part * 11, 15)


def decay(ops: Any, x: Any, bits: int) -> Any:
    """``2**(bits - x / EXP_ONE)`` to 0.4%, by a parabola in each octave."""
    whole = shifted(ops, x := ops.apply("min", x, (bits + 1) * EXP_ONE), 8)
    part = x - whole * EXP_ONE
    top = 2**20 - part * (2752 - shifted(ops, part * 11, 2))
    return ops.apply("floor", top * ops.apply("pow", 2.0, (bits - 20) - whole))


def tanh(ops: Any, x: Any) -> Any:
    """By lines between the entries of `TANH_TABLE`."""
    size = ops.apply("min", ops.apply("abs", x), TANH_REACH * TANH_ONE - 1)
    start = shifted(ops, size, 9) * TANH_STEP
    low, high = (
        ops.apply("floor", ops.apply("tanh", end / TANH_ONE) * TANH_ONE + 0.5)
        for end in (start, start + TANH_STEP)
    )
    return ops.apply("sign", x) * (low + shifted(ops, (high - low) * (size - start), 9))
