"""C expressions that read an integer model's constants."""

from textwrap import indent

import numpy as np

from jointfit.export.c.data import Data, pack, plus
from jointfit.integer.packing import Packed, is_far, padded_bytes, window


def decoded(packed: Packed, code: str, at: str = "") -> str:
    """Return the value that a code stands for, at the position `at`."""
    terms = [f"({code} << {packed.shift})" if packed.shift else code] * bool(packed.bits)
    terms += [f"(int32_t){at}"] * packed.slope
    value = f"({' + '.join(terms)})" if len(terms) > 1 else "".join(terms)
    return plus(value, packed.least) if terms else str(packed.least)


def entry(data: Data, name: str, values: np.ndarray | Packed, at: str) -> str:
    """Return an entry of a vector, which is stored under this name unless it is regular."""
    packed = values if isinstance(values, Packed) else Packed.of(values)
    if not packed.bits:
        return decoded(packed, "", at)
    member = data.named(
        name, pack(packed.codes, packed.bits), f"{len(packed.codes)} of {packed.bits} bits"
    )
    return decoded(packed, f"jf_bits({member}, {at}, {packed.bits})", at)


class Matrix:
    """Codes that an inner loop reads in place. Positions count bits, or whole bytes."""

    def __init__(self, data: Data, name: str, codes: np.ndarray, bits: int) -> None:
        packed, shape = pack(codes, bits), " x ".join(map(str, codes.shape))
        packed = np.pad(packed, (0, padded_bytes(codes.size, bits) - packed.size))
        self.member, self.bits = data.named(name, packed, f"{shape} of {bits} bits"), bits
        self.stride = bits if bits % 8 else bits // 8
        self.position = "uint32_t" if is_far(codes.size, bits) else "unsigned"
        """The type of a position."""

    def read(self, at: str) -> str:
        """Return the entry at a position."""
        if not self.bits % 8:
            return f"jf_peek({self.member} + {at}, 0, {self.bits // 8})"
        peek = f"jf_peek({self.member} + ({at} >> 3), {at} & 7, {window(self.bits)})"
        return f"({peek} & {2**self.bits - 1})"

    def in_turn(self, at: str) -> tuple[str, str, str]:
        """Return the lines that begin at a position, those before each entry, and that entry.

        This is quicker than `read`, for entries of at most 8 bits.
        """
        if self.bits == 8:
            return f"const uint8_t *byte = {self.member} + {at};", "", "JOINTFIT_UINT8(byte[j])"
        start = (
            f"const uint8_t *byte = {self.member} + ({at} >> 3);\n"
            f"unsigned codes = JOINTFIT_UINT8(*byte) >> ({at} & 7);\n"
            f"int n_bits = 8 - (int)({at} & 7);"
        )
        onward = (
            f"if (n_bits < {self.bits})\n"
            "    codes |= (unsigned)JOINTFIT_UINT8(*++byte) << n_bits, n_bits += 8;\n"
            f"const unsigned code = codes & {2**self.bits - 1};\n"
            f"codes >>= {self.bits}, n_bits -= {self.bits};"
        )
        return start, onward, "code"

    def start(self, row: str, width: int = 1) -> str:
        """Return the position of a row of so many entries."""
        return f"({self.position})jf_times((int32_t){row}, {self.stride * width})"


def block(opening: str, *lines: str) -> str:
    """Return a statement or a function whose body has the lines that are not empty."""
    body = indent("\n".join(filter(None, lines)), "    ")
    return f"{opening} {{\n{body}\n}}".lstrip()


def loop(index: str, count: int | str, *lines: str, also: str = "") -> str:
    return block(
        f"for (unsigned {index} = 0; {index} < {count}; {index}++{also and ', '}{also})", *lines
    )
