"""Regression and reconstruction: real numbers for each row."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from jointfit.data import Data
from jointfit.rows import Array, Block, Rows, as_float, cast, working_dtype
from jointfit.rows.summaries import column_moments
from jointfit.tasks.base import Objective, Task


@dataclass(frozen=True, eq=False)
class Regression(Task):
    """Blocks hold ``(y - offset) / scale``, whose mean variance is `variance`."""

    offset: np.ndarray
    scale: np.ndarray
    variance: float

    @classmethod
    def of(cls, y: Any, weight: np.ndarray | None, scale_targets: bool) -> Self:
        rows = y if isinstance(y, Rows) else Rows(y.reshape(len(y), -1))
        _, offset, variance = column_moments(rows.labelled(None, weight))
        scale = (
            np.sqrt(np.where(variance > 0, variance, 1)) if scale_targets else np.ones(len(offset))
        )
        return cls(offset, scale, float(np.mean(variance / scale**2)) or 1.0)

    @property
    def width(self) -> int:
        return len(self.offset)

    def encode(self, y: Any, dtype: Any) -> Any:
        if isinstance(y, Rows):
            return y.transformed(self._encoded)
        return ((y.reshape(len(y), -1) - self.offset) / self.scale).astype(dtype)

    def _encoded(self, y: Array) -> Array:
        y = as_float(y.toarray() if sparse.issparse(y) else y, working_dtype(y))
        return (y - cast(self.offset, y)) / cast(self.scale, y)

    def surrogate_targets(self, block: Block) -> Array:
        return cast(block.y, block.weight)

    def objective(self, *, hinge: bool = False) -> Objective:
        return self.least_squares()

    def decoded(self, block: Block) -> Array:
        y = as_float(block.y, np.float64)
        return y * cast(self.scale, y) + cast(self.offset, y)

    def at_unit_scale(self) -> Self:
        return (
            self
            if self.reconstructs
            else replace(self, scale=self.scale * self.variance**0.5, variance=1.0)
        )

    def output_units(self) -> tuple[np.ndarray, np.ndarray]:
        return self.scale, self.offset

    def measure(self, last: Any) -> str:
        return "squared error"

    def row_losses(self, last: Any, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        error = self.encode(np.asarray(last.predict(X)), float) - self.encode(y, float)
        return np.mean(error**2, axis=1), np.zeros(len(y), bool)

    def deviance(self, last: Any, data: Data) -> float:
        error = np.average(self.row_losses(last, data.X, data.y)[0], weights=data.weight)
        return self.width * float(np.log(max(error, 1e-300)))


class Reconstruction(Regression):
    """An autoencoder's targets, which are its inputs."""

    reconstructs = True
