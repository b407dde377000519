"""The constant data of a model's C: how each array is stored, and the expression that reads it.

Beyond rounding to float32, no format loses anything. All arrays are members of one struct, the
widest first, so its size is the same for every compiler.
"""

import re
from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from jointfit.graph.quantized import Quantized

C_TYPES = {"float32": "float", "uint32": "uint32_t", "uint16": "uint16_t", "uint8": "uint8_t"}
PER_LINE = {"float32": 6, "uint32": 8, "uint16": 14, "uint8": 24}


class Stored(NamedTuple):
    """A way to store an array. It takes up room only once it has been read."""

    n_bytes: int
    read: Callable[[str], str]
    """From the expression of a flat index to that of the entry."""


def literal(value: float) -> str:
    """Return the shortest C constant that is this float32."""
    with np.errstate(all="ignore"):
        number = np.float32(value)
    if np.isfinite(number):
        return f"{number!s}f"
    return "NAN" if np.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"


def plus(expression: str, number: int) -> str:
    if expression.isdigit():
        return str(int(expression) + number)
    return f"({expression} {'+' if number > 0 else '-'} {abs(number)})" if number else expression


def flat(row: str, column: str, width: int) -> str:
    """Return the index of an entry in a matrix of `width` columns."""
    if width == 1 or row == "0":
        return row if width == 1 else column
    return f"({row} * {width} + {column})"


def level(array: Quantized, code: str) -> str:
    """Return the value of a code, before its scale."""
    if float(array.zero).is_integer():
        return f"(float){plus(code, -int(array.zero))}"
    return f"((float){code} - {literal(array.zero)})"


def _same(value: str) -> Callable[[str], str]:
    """Read one value at every index. The index is still named, lest a compiler call it unused."""
    return lambda at: value if re.fullmatch(r"\d+|i\d+", at) else f"((void)({at}), {value})"


def pack(codes: np.ndarray, bits: int) -> np.ndarray:
    """Return the bytes that hold `bits` bits of each code, the lowest bits first."""
    digits = np.unpackbits(codes.astype("<u4").reshape(-1, 1).view(np.uint8), 1, bits, "little")
    return np.packbits(digits.ravel(), bitorder="little")


class Data:
    """The arrays that the code has read so far. Equal ones are stored once."""

    def __init__(self) -> None:
        self._members: dict[Any, tuple[str, np.ndarray, str]] = {}
        self._stem, self._prefix = "constants", ""

    def called(self, stem: str) -> Self:
        """Return a view of the same data, whose new members are named so, with a number."""
        view = copy(self)
        view._stem = stem
        return view

    def prefixed(self, prefix: str) -> Self:
        """Return a view of the same data, whose `named` members begin so."""
        view = copy(self)
        view._prefix = prefix
        return view

    @property
    def n_bytes(self) -> int:
        arrays = [array for _, array, _ in self._members.values()]
        alignment = max((array.itemsize for array in arrays), default=1)
        return -(-sum(array.nbytes for array in arrays) // alignment) * alignment

    def member(self, array: np.ndarray) -> str:
        key, name = (array.dtype.name, array.tobytes()), f"{self._stem}_{len(self._members) + 1}"
        name, *_ = self._members.setdefault(key, (name, array, ""))
        return f"jf_data.{name}"

    def named(self, name: str, array: np.ndarray, comment: str) -> str:
        name = self._prefix + name
        self._members[name] = name, array, f" /* {comment} */"
        return f"jf_data.{name}"

    @property
    def members(self) -> list[tuple[str, np.ndarray, str]]:
        """The name, the array and the comment of each, in the struct's order."""
        return sorted(self._members.values(), key=lambda member: -member[1].itemsize)

    def definition(self) -> str:
        if not (members := self.members):
            return ""
        lines = ["static const struct {"]
        lines += [
            f"    {C_TYPES[a.dtype.name]} {name}[{a.size}];{note}" for name, a, note in members
        ]
        lines.append("} jf_data JOINTFIT_FLASH = {")
        for name, array, _ in members:
            cells = [*map(literal if array.dtype.kind == "f" else str, array.tolist())]
            step = PER_LINE[array.dtype.name]
            rows = [", ".join(cells[at : at + step]) for at in range(0, len(cells), step)]
            lines.append(f"    /* {name} */\n    {{" + ",\n     ".join(rows) + "},")
        return "\n".join([*lines, "};"])

    def _plain(self, array: np.ndarray, wrapper: str) -> Stored:
        read = wrapper.format(f"JOINTFIT_{array.dtype.name.upper()}(%s[%s])")
        return Stored(array.nbytes, lambda at: read % (self.member(array), at))

    def codes(self, codes: np.ndarray, bits: int) -> Stored:
        """Integers below ``2**bits``, read as int32_t."""
        if bits in (8, 16):
            return self._plain(codes.astype(f"uint{bits}").ravel(), "(int32_t){}")
        packed = pack(codes, bits)
        return Stored(
            packed.size, lambda at: f"(int32_t)jf_bits({self.member(packed)}, {at}, {bits})"
        )

    def integers(self, values: Any) -> Stored:
        values = np.ravel(values).astype(np.int64)
        if not values.any():
            return Stored(0, _same("0"))
        lowest = min(int(values.min()), 0)
        codes = self.codes(values - lowest, max(int(values.max() - lowest).bit_length(), 1))
        return Stored(codes.n_bytes, lambda at: plus(codes.read(at), lowest))

    def indices(self, values: Any, step: int = 1) -> Stored:
        """Integers that take no room if they rise by `step`, as those of shapes do."""
        values = np.ravel(values).astype(np.int64)
        if values.size and (np.diff(values) == step).all():
            return Stored(0, lambda at: plus(at if step == 1 else f"{at} * {step}", int(values[0])))
        # Where few columns are left out, the count of those so far takes few bits.
        skipped = self.integers(values - np.arange(values.size))
        picked = Stored(skipped.n_bytes, lambda at: f"({at} + {skipped.read(at)})")
        return min(self.integers(values), picked, key=lambda way: way.n_bytes)

    def reals(self, values: Any) -> Stored:
        """Numbers, read as float."""
        if isinstance(values, Quantized):
            return self._quantized(values)
        with np.errstate(all="ignore"):
            singles = np.ravel(values).astype(np.float32)
            halves = singles.astype(np.float16)
        if not singles.any():
            return Stored(0, _same("0.0f"))
        if singles.size > 1 and (singles == singles[0]).all():
            only = self.reals(singles[:1])
            return Stored(only.n_bytes, lambda at: _same(only.read("0"))(at))
        ways = [self._plain(singles, "{}")]
        if np.isfinite(halves).all() and np.array_equal(halves, singles):
            ways.append(self._plain(halves.view(np.uint16), "jf_half({})"))
        if (abs(singles) < 2**24).all() and np.array_equal(singles.round(), singles):
            whole = self.integers(singles)
            ways.append(Stored(whole.n_bytes, lambda at: f"(float){whole.read(at)}"))
        fractions, exponents = np.frexp(singles)
        if (fractions == 0.5).all():
            powers = self.integers(exponents - exponents.min())
            least = self._plain(singles.min(keepdims=True), "ldexpf({}")
            n_bytes = least.n_bytes + powers.n_bytes
            ways.append(Stored(n_bytes, lambda at: f"{least.read('0')}, {powers.read(at)})"))
        return min(ways, key=lambda way: way.n_bytes)

    def repetitive(self, values: np.ndarray) -> Stored:
        """Numbers that may be cheaper as indices into a list of the different ones."""
        with np.errstate(all="ignore"):
            different, places = np.unique(np.ravel(values).astype(np.float32), return_inverse=True)
        listed, index = self.reals(different), self.integers(places)
        indirect = Stored(listed.n_bytes + index.n_bytes, lambda at: listed.read(index.read(at)))
        return min(self.reals(values), indirect, key=lambda way: way.n_bytes)

    def entry(self, matrix: Any, row: str, column: str) -> str:
        """Return the expression of a matrix's entry."""
        if isinstance(matrix, Quantized):
            return self.scaled(matrix, level(matrix, self.code(matrix, row, column)), row, column)
        return self.reals(matrix).read(flat(row, column, matrix.shape[1]))

    def code(self, matrix: Quantized, row: str, column: str) -> str:
        return self.codes(matrix.codes, matrix.bits).read(flat(row, column, matrix.shape[1]))

    def scaled(self, array: Quantized, value: str, row: str, column: str) -> str:
        """Return `value` times the scale at a row and a column."""
        if np.all(np.asarray(array.scale) == 1):
            return value
        at = flat(row if array.scales_rows else "0", column, (1, *array.scale.shape)[-1])
        return f"({value} * {self.called('scales').reals(array.scale).read(at)})"

    def _quantized(self, vector: Quantized) -> Stored:
        """Its entries may stand in one row or in one column."""
        codes = self.codes(vector.codes, vector.bits)
        n_bytes = codes.n_bytes + self.reals(vector.scale).n_bytes
        return Stored(
            n_bytes, lambda at: self.scaled(vector, level(vector, codes.read(at)), at, at)
        )
