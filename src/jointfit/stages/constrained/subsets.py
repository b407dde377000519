"""Least squares in which each output reads few inputs, or none with a negative weight."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import nnls

from jointfit.rows import Rows
from jointfit.solvers.design import Design

MOST_SWEEPS = 3
# A column adds nothing if those chosen leave less than this share of its variance.
DEPENDENT = 1e-9


def sparse_least_squares(
    rows: Rows,
    design: Design,
    cross: np.ndarray,
    penalty: np.ndarray,
    max_inputs: int,
    nonnegative: bool,
) -> np.ndarray:
    """Return the weights that forward selection and then single swaps find for each output."""
    n_features = len(cross)

    @cache
    def column(j: int) -> np.ndarray:
        unit = np.eye(n_features, 1, -j)
        return (design.times(rows, unit) + penalty[j] * unit)[:, 0]

    diagonal = design.variance + penalty
    return np.column_stack(
        [subset_weights(column, diagonal, wanted, max_inputs, nonnegative) for wanted in cross.T]
    )


def subset_weights(
    column: Callable[[int], np.ndarray],
    diagonal: np.ndarray,
    wanted: np.ndarray,
    size: int,
    nonnegative: bool,
) -> np.ndarray:
    """Solve ``C w = wanted`` on `size` inputs, given each `column` of C and its `diagonal`."""
    weights = np.zeros(len(wanted))
    if chosen := _subset(column, diagonal, wanted, size, nonnegative):
        root = np.linalg.cholesky(np.array([column(j)[chosen] for j in chosen])).T
        target = np.linalg.solve(root.T, wanted[chosen])
        weights[chosen] = nnls(root, target)[0] if nonnegative else np.linalg.solve(root, target)
    return weights


def _subset(
    column: Callable[[int], np.ndarray],
    diagonal: np.ndarray,
    wanted: np.ndarray,
    size: int,
    nonnegative: bool,
) -> list[int]:
    def with_best(chosen: list[int]) -> list[int]:
        """Add the column that lowers the squared error most, if any does."""
        slope, left = wanted, diagonal
        if chosen:
            shared = np.array([column(j) for j in chosen])
            solved = np.linalg.solve(shared[:, chosen], shared)
            slope, left = wanted - wanted[chosen] @ solved, diagonal - np.sum(shared * solved, 0)
        is_useful = (left > DEPENDENT * diagonal) & (slope > 0 if nonnegative else slope != 0)
        is_useful[chosen] = False
        gains = slope**2 / np.where(is_useful, left, np.inf)
        return [*chosen, int(gains.argmax())] if is_useful.any() else chosen

    chosen: list[int] = []
    for _ in range(size):
        chosen = with_best(chosen)
    for _ in range(MOST_SWEEPS):
        before = set(chosen)
        for _ in range(len(chosen)):
            chosen = with_best(chosen[1:])
        if set(chosen) == before:
            break
    return chosen
