"""What a model from an older file lacks, worked out from what it has."""

from math import inf
from typing import Any

import numpy as np

from jointfit.features.scaler import SCALED, CoarseScaler
from jointfit.graph.quantized import STEPS, Grid, Quantized
from jointfit.integer.budget import Cost
from jointfit.stages import Constrained

# A value is on a level if it is this near, relative to the highest level.
EXACT = 1e-6


def migrated(estimator: Any) -> Any:
    """Return one of jointfit's estimators, just read, in today's form."""
    state = vars(estimator)
    if isinstance(estimator, Constrained) and "_model" in state and "_codes" not in state:
        estimator._codes = _recovered_codes(estimator)
    if isinstance(estimator, CoarseScaler) and "factor_" in state and "kinds_" not in state:
        # It scaled every column, and left sparse rows sparse unless it had to shift them.
        count = len(estimator.factor_)
        estimator.sources_, estimator.kinds_ = np.arange(count), np.full(count, SCALED)
        estimator.gain_, estimator._is_sparse = np.zeros(0), not np.any(estimator.shift_)
        estimator.shift_ = estimator.shift_ + np.zeros(count)
        estimator.low_, estimator.high_ = np.full((2, count), [[-np.inf], [np.inf]])
        state.setdefault("_sklearn_output_config", {})
    if "n_bytes_" in state and "cost_" not in state:  # the rest was not measured
        estimator.cost_ = Cost(estimator.n_bytes_, inf, inf, inf)
    return estimator


def _recovered_codes(stage: Constrained) -> dict[str, Quantized]:
    """The first files hold only the rounded weights."""
    bits, codes = stage._bits(), {}
    for name, part in zip(
        stage.stage._matrices, getattr(stage._model, "maps", [stage._model]), strict=False
    ):
        fields = vars(part).keys() & {"weight", "centers", "words"}
        if name in bits and fields:
            grids = [
                kind(bits[name]) for kind in (Grid.symmetric, Grid.with_zero, Grid.nonnegative)
            ]
            matrix = getattr(part, fields.pop())
            ways = [_on_grid(matrix, axis, grid) for axis in (0, 1) for grid in grids]
            if found := next(filter(None, ways), None):
                codes[name] = found
    return codes


def _on_grid(matrix: np.ndarray, axis: int, grid: Grid) -> Quantized | None:
    """Along `axis`, those weights share a step, and one of them is on an outermost level."""
    steps = abs(matrix).max(axis=axis, keepdims=True).astype(float) / grid.top
    levels = grid.levels(matrix, steps)
    if (abs(levels * steps - matrix) > EXACT * grid.top * steps).any():
        return None
    short = _on_grid(steps, 1 - axis, STEPS) if steps.size > 1 else None
    return Quantized((levels + grid.zero).astype(np.uint8), *grid, short or steps)
