"""The W step that `Linear` and `RBF` share: ridge regression on the stage's features."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jointfit.maps import Affine, GaussianBasis, GaussianNetwork
from jointfit.rows import Array, Block, Column, Rows, cast, namespace
from jointfit.solvers.design import Design
from jointfit.solvers.readout import Readout
from jointfit.stages.fit import Fit


@dataclass(frozen=True, eq=False)
class RidgeFit(Fit):
    """An affine readout of the inputs, or of `basis` functions of them.

    Attributes
    ----------
    ridge : ndarray of shape (features,)
        It stands beside the final loss, so a W step divides it by mu.
    automatic : bool
        Whether the ridge was chosen from the data.
    """

    design: Design
    ridge: np.ndarray
    automatic: bool
    basis: GaussianBasis | None = None
    readout: Any = None

    @property
    def model(self) -> Affine | GaussianNetwork | None:
        if self.readout is None or self.basis is None:
            return self.readout
        return GaussianNetwork(self.basis, self.readout)

    def cost(self) -> float:
        return float(self.ridge @ np.sum(self.readout.weight**2, axis=1)) / 2

    def with_curvature(self, curvature: float) -> Self:
        return replace(self, ridge=curvature * self.ridge) if self.automatic else self

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        moments = self.design.moments(rows, targets)
        start = None if self.readout is None else self.readout.weight
        W = self.design.solve(rows, moments.cross, self.ridge / mu, start)
        return replace(self, readout=self.design.affine(W, moments.mean))

    def moved(self, rows: Rows) -> Self:
        return replace(self, design=self.design.moved(rows))

    def outputs(self, block: Block) -> Array:
        return self.design.outputs(block, self.readout)

    def least_squares(self) -> tuple[Design, np.ndarray]:
        return self.design, self.ridge

    def unit(self, *, fixed_inputs: bool = False) -> Readout:
        design = self.design if fixed_inputs else None
        return Readout(self.basis, self.readout, self.ridge, design=design)

    def with_unit(self, unit: Any) -> Self:
        return replace(self, readout=unit.affine)


def mean_error(rows: Rows, outputs: Column, targets: Column) -> float:
    """Return the mean over the rows of ``||target - output||^2``."""

    def total(block: Block) -> Array:
        T = targets(block)
        gap = T - cast(outputs(block), T)
        return cast(block.weight, gap) @ namespace(gap).vecdot(gap, gap)

    return float(rows.map_sum(total))
