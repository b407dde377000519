"""The limits that a model must keep on a chip."""

from dataclasses import KW_ONLY, dataclass, fields
from math import inf
from numbers import Integral
from typing import Any, NamedTuple

CHIPS = "cortex-m0", "cortex-m4", "avr", "rv32ec"
UNITS = {
    "data": "bytes of constant data",
    "flash": "bytes of flash",
    "ram": "bytes of RAM",
    "instructions": "instructions",
}


class Cost(NamedTuple):
    """Upper bounds on what a model takes, as `Budget` defines each."""

    data: Any
    flash: Any
    ram: Any
    instructions: Any

    def load(self, limits: "Cost") -> float:
        """Return the largest share that is taken of any limit."""
        return float(
            max(taken / max(limit, 1e-9) for taken, limit in zip(self, limits, strict=True))
        )

    def rank(self, limits: "Cost") -> tuple[float, int]:
        """Order the forms of one model: those that fit come first, and of these the quickest."""
        return max(self.load(limits), 1), self.instructions

    def __str__(self) -> str:
        return (
            f"{self.flash:,} bytes of flash, with {self.data:,} bytes of constant data, "
            f"{self.ram:,} bytes of RAM and {self.instructions:,} instructions"
        )


@dataclass(frozen=True)
class Budget:
    """Upper limits on a model's C. Give any of them.

    They bind ``model_predict_int`` where the model has it, and otherwise ``model_predict``.

    Parameters
    ----------
    data : int, optional
        Bytes of constant data. ``budget=2048`` stands for ``Budget(2048)``.
    flash : int, optional
        Bytes that a program built at ``-Os`` grows by: data, code and library routines.
    ram : int, optional
        Bytes of stack, without the caller's row.
    instructions : int, optional
        The worst case of one prediction. A text is taken to have 100 bytes.
    chip : {"cortex-m0", "cortex-m4", "avr", "rv32ec"}, default="cortex-m0"
    """

    data: int | None = None
    _: KW_ONLY
    flash: int | None = None
    ram: int | None = None
    instructions: int | None = None
    chip: str = CHIPS[0]

    def __post_init__(self) -> None:
        for name, limit in self.given.items():
            if not isinstance(limit, Integral) or isinstance(limit, bool) or int(limit) < 1:
                raise ValueError(
                    f"A budget's {name} must be a positive integer or None; got {limit!r}."
                )
            object.__setattr__(self, name, int(limit))
        if self.chip not in CHIPS:
            raise ValueError(f"chip must be one of {CHIPS}; got {self.chip!r}.")

    @property
    def given(self) -> dict[str, Any]:
        """The limits that are set, by name."""
        return {name: limit for name in UNITS if (limit := getattr(self, name)) is not None}

    @property
    def limits(self) -> Cost:
        return Cost(**dict.fromkeys(UNITS, inf) | self.given)

    def __str__(self) -> str:
        limits = " and ".join(f"{limit:,} {UNITS[name]}" for name, limit in self.given.items())
        return limits if self.given.keys() == {"data"} else f"{limits} on {self.chip}"

    def __repr__(self) -> str:
        changed = (one.name for one in fields(self) if getattr(self, one.name) != one.default)
        return f"Budget({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"


def as_budget(budget: Any) -> Any:
    """Return an estimator's `budget` as a `Budget`, or None."""
    if budget is None or (isinstance(budget, Budget) and budget.given):
        return budget
    if not isinstance(budget, Integral):
        raise ValueError(
            "budget must be a number of bytes, None, or a Budget with a limit, such as "
            f"Budget(flash=4096); got {budget!r}."
        )
    return Budget(budget)  # type: ignore[arg-type]
