"""Arrays of few bits."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Quantized:
    """The array ``(codes - zero) * scale``, which exported C stores in `bits` bits an entry.

    `codes` are integers from 0 to ``2**bits - 1``. `zero` is a multiple of one half: 0 for
    non-negative values, ``(2**bits - 1) / 2`` for symmetric ones. `scale` broadcasts against
    `codes`, so a matrix has one for each row, each column or the whole. Scales take 4 bytes each,
    or 2 as float16, or fewer if they are `Quantized` in turn.
    """

    codes: np.ndarray
    bits: int
    zero: float
    scale: "np.ndarray | Quantized"

    def __post_init__(self) -> None:
        if self.codes.size and not 0 <= self.codes.min() <= self.codes.max() < 2**self.bits:
            raise ValueError(f"Codes of {self.bits} bits must be from 0 to {2**self.bits - 1}.")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def scales_rows(self) -> bool:
        return len(self.scale.shape) == 2 and self.scale.shape[0] > 1

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray((self.codes - float(self.zero)) * np.asarray(self.scale, float), dtype)
