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
    """

    data: int = 0
    arrays: int = 0
    code: tuple[str, ...] = ()
    work: tuple[tuple[str, float], ...] = ()
    reads: int = 0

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
        )

    def times(self, count: float) -> "Usage":
        """The same code, which runs so many times."""
        work = tuple((part, count * each) for part, each in self.work)
        return Usage(self.data, self.arrays, self.code, work, self.reads)

    @property
    def parts(self) -> list[str]:
        routines = {part for part in self.code if part.startswith("jf_")}
        return [*routines, *(part for part in self.code if part not in routines)]

    def on(self, chip: str) -> Cost:
        flash, ram, instructions = _prices(chip)
        parts = self.parts
        return Cost(
            int(self.data),
            ceil(self.data + sum(flash[part] for part in parts)),
            ceil(self.arrays + sum(ram[part] for part in parts)),
            ceil(sum(instructions[part] * count for part, count in self.work)),
        )


def products(count: float, bits: int) -> Usage:
    """Multiplications by a number of so many bits, which each cost if there is no multiplier."""
    return Usage.of("jf_times", jf_times=count, multiplier_bit=count * bits)


@cache
def _prices(chip: str) -> list[dict[str, float]]:
    tables = (files(__package__).joinpath(name) for name in ("prices.csv", "text_prices.csv"))
    rows = [row for table in tables for row in csv.DictReader(table.read_text().splitlines())]
    return [
        __import__("collections").defaultdict(
            lambda: 8.0,
            {row["part"]: float(row[chip]) for row in rows if row["measure"] == measure},
        )
        for measure in Cost._fields[1:]
    ]
