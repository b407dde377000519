"""The rounds of boosting, and the bins that its trees split between."""

from typing import NamedTuple

import numpy as np

from jointfit.graph.quantized import Grid
from jointfit.losses import Loss
from jointfit.losses.base import LOGISTIC, SOFTMAX
from jointfit.losses.compiled import compiled_form
from jointfit.maps import Forest
from jointfit.rows import Rows, features_of, sample_rows, targets_of

SAMPLE_ROWS = 20_000
# Thresholds on a grid lie within this many standard deviations of the mean.
GRID_REACH = 4
# Standardised values that are closer differ by rounding, which an export would do differently.
LEAST_GAP = 1e-5
# A loss that adapts to the residuals does so this many times.
CALIBRATIONS = 8
# No leaf moves a logit or a logarithm further than this.
MOST_STEP = 4.0


class TreeSettings(NamedTuple):
    """How to boost.

    Attributes
    ----------
    threshold_bits : int or None
        Thresholds lie on a grid of so many bits, which suits standardised columns. None: they lie
        between the quantiles of each column.
    leaf_bits : int or None
        None: floats.
    row_share, column_share : float
        What each tree draws to choose its splits.
    """

    n_rounds: int
    n_leaves: int
    rate: float = 1.0
    least_rows: int = 5
    ridge: float = 1.0
    threshold_bits: int | None = None
    leaf_bits: int | None = None
    row_share: float = 1.0
    column_share: float = 1.0

    @property
    def resolution(self) -> int:
        return 2**self.threshold_bits // (2 * GRID_REACH) if self.threshold_bits else 1


def boost(
    X: np.ndarray,
    targets: np.ndarray,
    weight: np.ndarray,
    loss: Loss,
    bias: np.ndarray,
    settings: TreeSettings,
    seed: int,
) -> tuple[Forest, np.ndarray]:
    """Return the trees, which begin from the scores `bias`, and what each column gained.

    The loss must have a `compiled_form`. Each leaf is rounded as it is made, so that later trees
    make up for that.
    """
    from jointfit.losses.kernels import slopes
    from jointfit.solvers.trees import kernels

    (n_rows, n_columns), width, random = X.shape, len(bias), np.random.default_rng(seed)
    bins, starts, edges = _binned(X, settings, 255 if width < 4 else 63)
    y, weight = (
        np.array(targets.reshape(n_rows, -1).T, np.float32, order="C"),
        (weight / weight.mean()).astype("f"),
    )
    scores = np.repeat(bias.astype(np.float32)[:, None], n_rows, axis=1)
    stats, importance = np.empty((n_rows, width + 2), np.float32), np.zeros(n_columns)
    histograms = np.empty((settings.n_leaves, int(starts[-1]), width + 2), np.float32)
    rows, columns = np.arange(n_rows, dtype=np.uint64), np.arange(n_columns, dtype=np.uint64)
    n_drawn, unit, trees = max(round(settings.column_share * n_columns), 1), 1.0, []
    for count in range(settings.n_rounds):
        if count % -(-settings.n_rounds // CALIBRATIONS) == 0:
            loss = loss.calibrated(Rows(scores.T, y.T, weight), features_of, targets_of)
            form = compiled_form(loss, width)
            assert form is not None
            kind, constants = form
            are_chances = kind in (SOFTMAX, LOGISTIC)
        slopes(kind, constants, gradient := scores.copy(), y, weight)
        kernels.row_statistics(gradient, weight, are_chances, stats)
        drawn = (
            rows[random.random(n_rows, np.float32) < settings.row_share]
            if settings.row_share < 1
            else rows
        )
        read = np.sort(random.permutation(columns)[:n_drawn]) if n_drawn < n_columns else columns
        splits, leaves = kernels.grow(
            bins,
            starts,
            read,
            stats,
            drawn,
            settings.least_rows,
            settings.ridge,
            histograms,
            importance,
        )
        values = kernels.newton_steps(
            stats, weight, are_chances, leaves, len(splits) + 1, settings.ridge
        )
        values = settings.rate * (
            values if loss.is_quadratic else values.clip(-MOST_STEP, MOST_STEP)
        )
        if settings.leaf_bits:
            grid = Grid.with_zero(settings.leaf_bits)
            unit = unit if count else float(np.float32(abs(values).max() / grid.top)) or 1.0
            values = np.rint(values / unit).clip(-grid.top, grid.top)
        scores += (unit * values.T).astype(np.float32).take(leaves, axis=1)
        trees.append((splits, values))
    splits, values = (np.concatenate(part) for part in zip(*trees, strict=True))
    left_splits, column, last_bin = splits.T.copy()
    sizes, threshold = (
        np.array([len(one) for one, _ in trees]),
        edges[starts[column].astype(int) + last_bin],
    )
    forest = Forest(
        sizes,
        left_splits,
        column,
        threshold,
        values,
        np.full(width, unit),
        bias,
        settings.resolution,
    )
    return forest, importance


def _binned(
    X: np.ndarray, settings: TreeSettings, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each value's bin, where each column's bins begin, and the upper edge of every bin."""
    if settings.threshold_bits:
        reach = GRID_REACH * settings.resolution
        levels = np.ceil(X * np.float32(settings.resolution)).clip(1 - reach, reach)
        low, high = levels.min(axis=0), levels.max(axis=0)
        # A column of two values, such as a flag, needs no bins between them.
        is_pair = ((levels == low) | (levels == high)).all(axis=0)
        bins = np.where(is_pair, levels > low, levels - low)
        parts = [
            np.array([(a + b - 1) // 2, b]) if pair else np.arange(a, b + 1)
            for a, b, pair in zip(low.tolist(), high.tolist(), is_pair, strict=True)
        ]
    else:
        ordered = np.sort(X[sample_rows(len(X), SAMPLE_ROWS, 0)].T.astype(float))
        parts = [_edges(column, most) for column in ordered]
        bins = np.column_stack(
            [np.searchsorted(own, column) for own, column in zip(parts, X.T, strict=True)]
        )
    starts = np.cumsum([0, *map(len, parts)], dtype=np.uint64)
    return np.ascontiguousarray(bins, np.uint8), starts, np.concatenate(parts, dtype=float)


def _edges(ordered: np.ndarray, most: int) -> np.ndarray:
    """Return edges between distinct values, the last of which is infinite."""
    ends = np.flatnonzero(np.diff(ordered) > LEAST_GAP * (1 + abs(ordered[1:])))
    if len(ends) >= most:
        ends = np.unique(
            ends[np.searchsorted(ends[:-1], np.arange(1, most) * len(ordered) / most - 1)]
        )
    return np.append((ordered[ends] + ordered[ends + 1]) / 2, np.inf)
