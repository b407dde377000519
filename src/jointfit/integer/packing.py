"""Whole numbers in the fewest bits, as C stores them."""

from math import gcd
from typing import NamedTuple, Self

import numpy as np

from jointfit.integer.cost import Usage


class Packed(NamedTuple):
    """The vector ``least + (codes << shift) + slope * position``. It may need no `bits`."""

    codes: np.ndarray
    bits: int
    least: int
    shift: int
    slope: int

    @classmethod
    def of(cls, values: np.ndarray, slopes: tuple[int, ...] = (0, 1)) -> Self:
        values = np.ravel(values).astype(np.int64)
        ways = []
        # Where few columns are left out, the count of those so far takes few bits.
        for slope in slopes:
            rest = values - slope * np.arange(len(values))
            least = int(rest.min()) if len(rest) else 0
            any_bits = int(np.bitwise_or.reduce(rest - least))
            shift = max((any_bits & -any_bits).bit_length() - 1, 0)
            ways.append(
                cls((rest - least) >> shift, (any_bits >> shift).bit_length(), least, shift, slope)
            )
        return min(ways, key=lambda way: way.bits)

    def usage(self, n_reads: float) -> Usage:
        if not self.bits:
            return Usage.of("long_constant") if abs(self.least) > 255 else Usage()
        extras = ["scaled_vector"] * bool(self.shift or self.slope) + ["long_constant"] * (
            abs(self.least) > 255
        )
        return vector(len(self.codes), self.bits, n_reads, is_known=True) + Usage.of(*extras)


def vector(length: int, bits: int, n_reads: float, is_known: bool = False) -> Usage:
    """A vector that is read through the one routine. See `window` for `is_known`."""
    if length < 2 or not bits:
        return Usage.of("long_constant")
    work = (
        ("vector", n_reads),
        ("vector_byte", n_reads * window(bits, is_known)),
        ("multiplier_bit", n_reads * bits.bit_length()),
    )
    return Usage(-(-length * bits // 8), 0, ("vector", "jf_bits"), work)


def window(bits: int, is_known: bool = True) -> int:
    """Return the most bytes that one entry lies in. Unless `bits` is known, it may have fewer."""
    return -(-(8 - (gcd(bits, 8) if is_known else 1) + bits) // 8)


def padded_bytes(length: int, bits: int) -> int:
    """Return the bytes of an array from which every entry's whole `window` can be read."""
    return max(length - 1, 0) * bits // 8 + window(bits)


def matrix(length: int, bits: int, n_reads: float, is_known: bool = True) -> Usage:
    """An array that an inner loop reads in place."""
    more, is_shifted = min(window(bits, is_known), 4) - 1, bool(bits % 8) or not is_known
    code = ("further_byte",) * more + ("shifted",) * is_shifted + ("far",) * is_far(length, bits)
    work = tuple((part, n_reads) for part in code)
    return Usage(padded_bytes(length, bits) + (not is_known), 0, code, work)


def is_far(length: int, bits: int) -> bool:
    """Whether positions in bits pass the 16 bits that an AVR's `unsigned` has."""
    return length * bits >= 2**16
