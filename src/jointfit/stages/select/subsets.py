"""The columns from which least squares predicts the targets best, by sums over all rows."""

import numpy as np

from jointfit.rows import Column, Rows
from jointfit.solvers.design import Design

# A ridge, as a share of each column's variance, so that copies of a chosen column gain nothing.
RIDGE = 1e-5
MOST_SWAPS = 100
LEAST_GAIN = 1e-6


def forward_selection(rows: Rows, design: Design, targets: Column, k: int) -> np.ndarray:
    """Add the column that lowers the squared error most, `k` times. Return them sorted."""
    cross, left = design.moments(rows, targets).cross, _variances(design)
    floor = RIDGE * left / 2
    factor = np.zeros((len(left), min(k, len(left))))  # of the covariance, by pivoted Cholesky
    chosen: list[int] = []
    for index in range(factor.shape[1]):
        gain = np.sum(cross**2, axis=1) / left * (design.variance > 0)
        gain[chosen] = -1
        chosen.append(best := int(gain.argmax()))
        column = _covariances(rows, design, [best])[:, 0] - factor @ factor[best]
        factor[:, index] = column / np.sqrt(left[best])
        cross = cross - np.outer(column / left[best], cross[best])
        left = np.maximum(left - factor[:, index] ** 2, floor)
    return np.sort(chosen)


def linear_swaps(rows: Rows, design: Design, targets: Column, chosen: np.ndarray) -> np.ndarray:
    """Make the best exchange of a chosen column for another, until none lowers the error."""
    moments, variance, chosen = design.moments(rows, targets), _variances(design), chosen.copy()
    covariance = _covariances(rows, design, chosen)
    for _ in range(MOST_SWAPS):
        inverse = np.linalg.inv(covariance[chosen])
        W, shares = inverse @ moments.cross[chosen], covariance @ inverse
        cross = moments.cross - covariance @ W
        left = np.maximum(variance - np.sum(shares * covariance, axis=1), RIDGE * variance / 2)
        # Dropping a column is an update of rank one, which gives every exchange at once.
        freed, sizes = shares / inverse.diagonal(), np.sum(W**2, axis=1)
        reach = np.sum(cross**2, axis=1)[:, None] + freed * (2 * cross @ W.T + freed * sizes)
        gain = reach / (left[:, None] + freed * shares) - sizes / inverse.diagonal()
        gain[chosen] = gain[design.variance == 0] = 0
        new, slot = np.unravel_index(gain.argmax(), gain.shape)
        if gain[new, slot] <= LEAST_GAIN * moments.variance.sum():
            break
        chosen[slot], covariance[:, slot] = new, _covariances(rows, design, [new])[:, 0]
    return np.sort(chosen)


def _variances(design: Design) -> np.ndarray:
    return np.where(design.variance > 0, (1 + RIDGE) * design.variance, 1.0)


def _covariances(rows: Rows, design: Design, columns: np.ndarray | list) -> np.ndarray:
    """Return those columns of the covariance matrix, with the ridge."""
    picked = np.arange(len(design.mean))[:, None] == columns
    return np.where(picked, _variances(design)[:, None], design.times(rows, picked.astype(float)))
