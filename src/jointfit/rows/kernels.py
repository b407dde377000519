"""Compiled conversions. Importing this module imports Numba."""

import numpy as np

from jointfit.compiler import compiled


@compiled
def widen_halves(bits: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to the float16 values with these `bits`. NumPy's own loop does not vectorise."""
    whole, real = np.uint32, np.float32
    for i in range(len(bits)):
        size = whole(bits[i] & 0x7FFF)
        # The exponent's bias grows from 15 to 127, and that of infinity and NaN stays the largest.
        bias = whole(224 << 23) if size >= 0x7C00 else whole(112 << 23)
        normal = whole(whole(size << 13) + bias).view(real)
        value = real(real(np.int32(size)) * real(2.0**-24)) if size < 0x400 else normal
        out[i] = whole(real(value).view(whole) | whole(whole(bits[i] & 0x8000) << 16)).view(real)
