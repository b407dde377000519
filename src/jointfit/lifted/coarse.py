"""A cheaper problem for the first steps, when a few directions hold nearly all of X."""

from copy import copy
from typing import NamedTuple

import numpy as np

from jointfit.lifted.covariance import SKETCH_RANK, Sketch
from jointfit.lifted.problem import Problem
from jointfit.rows import Place, beside
from jointfit.rows.places import DISK_CACHE_BYTES

MOST_UNEXPLAINED = 0.03


class Coarse(NamedTuple):
    """`problem` is `fine` with W kept in the span of its sketch, so both have the same f there.

    `unexplained` is the share of the features' variance that lies outside that span.
    """

    problem: Problem
    fine: Problem
    unexplained: float


def coarsen(fine: Problem) -> Coarse | None:
    """Return the coarse problem, if it is much narrower and misses little."""
    if fine.rows.is_sparse or fine.has_sparse_part or fine.shape[0] < 4 * SKETCH_RANK:
        return None
    size = fine.rows.n_rows * SKETCH_RANK * fine.rows.dtype.itemsize
    if fine.rows.place is Place.DISK and size > DISK_CACHE_BYTES:
        return None
    basis, values = fine.sketch.basis, fine.sketch.values
    unexplained = max(1 - values.sum() / fine.variance.sum(), 1e-3)
    if unexplained > MOST_UNEXPLAINED:
        return None
    problem, offset, width = copy(fine), fine.center @ basis, len(values)
    problem.rows = fine.rows.mapped(
        lambda block: block.X @ beside(basis, block.weight) - beside(offset, block.weight)
    )
    problem.shape, problem.center = (width, fine.shape[1]), np.zeros_like(offset)
    problem.sketch = Sketch(np.eye(width, dtype=basis.dtype), values, np.zeros_like(values))
    return Coarse(problem, fine, float(unexplained))
