"""What a model's C costs on a chip, without a compiler.

The C is made of few kinds of *part*, whose code hardly depends on the model. `prices.csv` has what
each takes on each chip. `benchmarks.budget.prices` measures it, such that no sum is too low.
"""

import csv
from functools import cache
from importlib.resources import files
from math import ceil
from typing import NamedTuple

from jointfit.integer.budget import Cost

WORD = 4
READER = "reader"


class Usage(NamedTuple):
    """What some layers take on any chip.

    Attributes
    ----------
    data, arrays : int
        The bytes of constant data, and of arrays on the stack.
    code : tuple of str
        The parts of their code. Routines, whose names begin with "jf_", count once.
    work : tuple
        Pairs of a part, and the most times that it runs.
    reads : int
        How often they read an input.
    calls : tuple
        The chains of functions that call one another, by the kinds of their stack frames.
    """

    data: int = 0
    arrays: int = 0
    code: tuple[str, ...] = ()
    work: tuple[tuple[str, float], ...] = ()
    reads: int = 0
    calls: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def of(cls, *code: str, **work: float) -> "Usage":
        return cls(0, 0, code, tuple(work.items()))

    def __add__(self, other: "Usage") -> "Usage":  # type: ignore[override]
        return Usage(
            self.data + other.data,
            self.arrays + other.arrays,
            self.code + other.code,
            self.work + other.work,
            self.reads + other.reads,
            self.calls + other.calls,
        )

    def times(self, count: float) -> "Usage":
        """The same code, which runs so many times."""
        work = tuple((part, count * each) for part, each in self.work)
        return self._replace(work=work)

    def in_function(self, *frame: str) -> "Usage":
        """The same code as one function, which calls its routines and perhaps the `READER`."""
        callees = [part for part in self.code if part.startswith("jf_")] + [READER] * bool(
            self.reads
        )
        return self._replace(calls=(frame, *((*frame, callee) for callee in callees)))

    @property
    def parts(self) -> list[str]:
        routines = {part for part in self.code if part.startswith("jf_")}
        return [*routines, *(part for part in self.code if part not in routines)]

    @property
    def stack(self) -> int:
        """The arrays, as an Arm processor aligns them."""
        return -(-self.arrays // 8) * 8

    def on(self, chip: str) -> Cost:
        flash, ram, instructions, frames = _prices(chip)
        parts = self.parts
        deepest = max((sum(map(frames.__getitem__, chain)) for chain in self.calls), default=0)
        return Cost(
            int(self.data),
            ceil(self.data + sum(flash[part] for part in parts)),
            ceil(self.stack + deepest + sum(ram[part] for part in parts)),
            ceil(sum(instructions[part] * count for part, count in self.work)),
        )


def products(count: float, bits: int) -> Usage:
    """Multiplications by a number of so many bits, which each cost if there is no multiplier."""
    return Usage.of(multiplier_bit=count * bits)


@cache
def _prices(chip: str) -> list[dict[str, float]]:
    tables = (one for one in files(__package__).iterdir() if one.name.endswith("prices.csv"))
    rows = [row for table in tables for row in csv.DictReader(table.read_text().splitlines())]
    return [
        {row["part"]: float(row[chip]) for row in rows if row["measure"] == measure}
        for measure in (*Cost._fields[1:], "frame")
    ]
