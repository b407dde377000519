"""An autoencoder of axes and prototypes, whose error tells how unusual a row is.

It minimises ``sum ||x - axes @ prototype(x)||^2`` over orthonormal axes. The Z step gives each row
its nearest prototype. The W step fits the prototypes and the axes to that, both in closed form,
and puts them on their grids. The decoder is the encoder's transpose, so it takes no room.
"""

from dataclasses import replace
from math import ceil, log2
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import validate_data

from jointfit.integer import arrays
from jointfit.integer.functions import MOST
from jointfit.integer.model import BLOCK_CELLS
from jointfit.integer.unknown import BOUND, LEAST, NORM, OCTAVE, Distance, Shape
from jointfit.rows import in_pieces, sample_rows
from jointfit.solvers.constraints import Projector, WeightLimits
from jointfit.stages.prototypes.start import place_prototypes

ROUNDS, MOST_ROWS, MOST_CELLS = 8, 10_000, 2**23
# No prototype is the mean of fewer rows, so that neither an outlier nor any other row has its own.
LEAST_ROWS = 3
# A row is a gross outlier if its logarithmic distance passes the 90th percentile by this many
# times what that passes the median, and by this many octaves.
FENCE, LEAST_FENCE = 2.5, 2.0
# Spreads are measured within so many clusters, and are at least this share of their median.
MOST_CLUSTERS, ROWS_PER_CLUSTER, LEAST_SPREAD = 32, 20, 0.25


def inliers(octaves: np.ndarray) -> np.ndarray:
    """Return which of these binary logarithms of squared distances are no gross outliers."""
    median, high = np.quantile(octaves, [0.5, 0.9])
    return octaves <= high + max(FENCE * (high - median), LEAST_FENCE)


def central_rows(X: np.ndarray) -> np.ndarray:
    """Return which rows are no gross outliers from the median. If most lie on it, all count."""
    squares = np.sum((X - np.median(X, axis=0)) ** 2, axis=1)
    return inliers(np.log2(squares + 1e-300)) | (np.median(squares) == 0)


def even_slopes(X: np.ndarray, seed: int, classes: np.ndarray | None = None) -> np.ndarray:
    """Return the factors that even out the columns' spreads within the classes, or within clusters.

    Pooled units share no scale, and one that varies much between clusters may be steady in each.
    """

    def slopes(residuals: np.ndarray) -> np.ndarray:
        spread = residuals.std(axis=0)
        least = LEAST_SPREAD * np.median(spread[spread > 0]) if spread.any() else 1.0
        return 1 / np.maximum(spread, least)

    rows = np.flatnonzero(central_rows(X))[:MOST_ROWS]
    groups = np.zeros(len(rows), int) if classes is None else classes[rows]
    X = X[rows].astype(float)
    Z, count = X * slopes(X), min(len(X) // ROWS_PER_CLUSTER + 1, MOST_CLUSTERS)
    count = count if classes is None else len(np.unique(groups))
    centres, _ = place_prototypes(Z, groups, np.ones(len(Z)), count, np.random.default_rng(seed))
    return slopes(X) * slopes(Z - centres[pairwise_distances_argmin(Z, centres)])


def fit_distance(
    X: np.ndarray, shape: Shape, seed: int, slopes: Any = 1.0, classes: np.ndarray | None = None
) -> Distance:
    """Return the layer for floats, whose score is zero at a distance of one in ``X * slopes``.

    With `classes`, each prototype stands for rows of one.
    """
    some = sample_rows(len(X), min(MOST_ROWS, max(MOST_CELLS // X.shape[1], 500)), seed)
    X, classes = X[some].astype(float) * slopes, None if classes is None else classes[some]
    is_kept = central_rows(X)
    unit = 2.0 ** round(log2(NORM / (X[is_kept].var(axis=0).sum() ** 0.5 or 1.0)))
    X *= unit
    mean = X[is_kept].mean(axis=0)
    gain = np.broadcast_to(unit * slopes, mean.shape).astype(float)
    none = np.zeros((0, shape.n_axes or len(mean)), np.uint8)
    layer = Distance(
        gain, _coarse(mean, shape.mean_bits), none, shape.bits, np.ones(none.shape[1], np.uint8)
    )
    layer = replace(layer, bias=round(2 * log2(unit)) * OCTAVE)
    if not shape.count:
        return layer
    X = (X - layer.mean).clip(-BOUND, BOUND)
    return _trained(layer, X[is_kept], None if classes is None else classes[is_kept], shape, seed)


def _trained(layer: Distance, X: np.ndarray, classes: Any, shape: Shape, seed: int) -> Distance:
    random, Z, squares = np.random.default_rng(seed), X, np.vecdot(X, X)
    if shape.n_axes:
        axes = randomized_svd(X, min(shape.n_axes, len(X)), n_iter=2, random_state=seed)[2].T
        Z = X @ axes
    groups = np.zeros(len(X), int) if classes is None else classes
    count = max(shape.count, len(np.unique(groups)))
    centres, own = place_prototypes(Z, groups, np.ones(len(X)), count, random)
    for left in reversed(range(ROUNDS)):
        distances = np.vecdot(centres, centres) - 2 * Z @ centres.T
        distances[own != groups[:, None]] = MOST
        nearest = distances.argmin(axis=1)
        errors = np.maximum(squares + distances[np.arange(len(X)), nearest], 0)
        rows = np.flatnonzero(inliers(np.log2(errors + errors.mean() / 16 + LEAST)))
        members = sparse.csr_array((np.ones(len(rows)), (nearest[rows], rows)), (count, len(X)))
        sizes = members.sum(axis=1)
        is_used = sizes >= min(LEAST_ROWS, sizes.max())
        sums = members @ X
        if shape.n_axes and left:
            # Procrustes. The rows' own variance steers any axes that the prototypes do not span.
            target = sums[is_used].T @ centres[is_used] + X.T @ Z / 8
            turn, _, back = np.linalg.svd(target, full_matrices=False)
            layer, axes = _with_axes(layer, turn @ back, shape.axes_bits)
            Z = X @ axes
        centres = (sums @ axes if shape.n_axes else sums) / np.maximum(sizes, 1)[:, None]
        if left > 1:  # an idle prototype begins anew beside an ordinary row
            anew = random.choice(rows, count - is_used.sum())
            centres[~is_used], own[~is_used] = (Z[anew] + centres[nearest[anew]]) / 2, groups[anew]
        else:
            centres, own, count = centres[is_used], own[is_used], is_used.sum()
        final, centres = _with_centres(layer, centres, shape)
    return final


def _with_axes(layer: Distance, axes: np.ndarray, bits: int) -> tuple[Distance, np.ndarray]:
    """Put the axes on one grid, at the scale that keeps their lengths."""
    projector = Projector(WeightLimits(bits))
    projector.refit(column := axes.reshape(-1, 1))
    codes = projector.final(column).codes.reshape(axes.shape)  # type: ignore[union-attr]
    levels = 2.0 * codes - (2**bits - 1)
    fraction, exponent = np.frexp(np.vecdot(levels.T, levels.T).mean() ** -0.5 / 2)
    scale, shift = round(512 * fraction), int(-exponent)
    layer = replace(layer, axes=codes, axes_bits=bits, scale=scale, scale_shift=shift)
    return layer, levels * scale / 2 ** (8 + shift)


def _with_centres(
    layer: Distance, centres: np.ndarray, shape: Shape
) -> tuple[Distance, np.ndarray]:
    """Put the prototypes on a grid for each axis, or else for each input, from its `mean` on."""
    top = 2**shape.bits - 1
    if layer.axes is None:
        low = _coarse(centres.min(axis=0) + layer.mean, shape.mean_bits) - layer.mean
        layer, span = replace(layer, mean=layer.mean + low), centres.max(axis=0) - low
    else:
        span = 2 * abs(centres).max(axis=0)
    # Where levels are few, the outermost prototypes give way to the many.
    span = span.clip(1, BOUND) * (1 if layer.axes is None else top / (top + 1))
    shift = max(ceil(log2(span.max() / top / 255)), int(layer.axes is not None))
    step = np.rint(span / top / 2**shift).clip(1, min(255, BOUND // top >> shift))
    low = low if layer.axes is None else -top / 2 * step * 2**shift
    codes = np.rint((centres - low) / step / 2**shift).clip(0, top).astype(np.uint8)
    layer = replace(layer, codes=codes, step=step.astype(np.uint8), step_shift=shift)
    return layer, codes * step * 2**shift + low


def _coarse(values: np.ndarray, bits: int) -> np.ndarray:
    """Return whole numbers near the values, whose differences take at most so many bits."""
    if not bits:
        return np.full(len(values), round(values.mean()))
    step = 2 ** max(ceil(log2(max(np.ptp(values), 1) / (2**bits - 2))), 0)
    return np.rint(values / step).astype(np.int64) * step


def in_blocks(layer: Any, X: Any) -> np.ndarray:
    """Return a `Distance`'s score for each row of a NumPy or CSR matrix."""
    size = BLOCK_CELLS // max(X.shape[1], len(layer.codes))
    return in_pieces(lambda X: layer.forward(arrays, arrays.take(X, slice(None)))[:, 0], X, size)


class NearestPrototype(BaseEstimator):
    """The last step of a detector. A search trains it, and its `distance_` holds the threshold."""

    distance_: Distance
    classes_ = np.array([-1, 1])

    @classmethod
    def holding(cls, distance: Distance) -> Self:
        step = cls()
        step.distance_, step.n_features_in_ = distance, len(distance.mean)
        return step

    def fit(self, X: Any, y: Any = None) -> Self:
        raise TypeError("A detector's steps are trained together. Fit the detector again.")

    def decision_function(self, X: Any) -> np.ndarray:
        X = validate_data(self, X, reset=False, accept_sparse="csr")
        return in_blocks(self.distance_, X) / OCTAVE

    def predict(self, X: Any) -> np.ndarray:
        return np.where(self.decision_function(X) > 0, 1, -1)

    def _summary(self) -> str:
        n_axes, axes_bits, count, bits, *_ = self.distance_.shape
        axes = f" on {n_axes} axes of {axes_bits} bits" * bool(n_axes)
        return f"({count} of {bits} bits{axes})" if count else "(the mean)"
