"""Where basis functions go."""

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin

from jointfit.rows import Array, Block, Column, Rows, cast, namespace
from jointfit.solvers.smoothing import fingerprints

ROWS_PER_CENTER = 10
LLOYD_STEPS = 2
# Means are dense. Beyond this many entries, the centres are rows of the data instead.
MOST_DENSE = 10_000_000


def place_centers(rows: Rows, inputs: Column, count: int, seed: int) -> Array:
    """Return at most `count` distinct centres in random order, by brief k-means on a sample."""
    index = rows.sample(max(ROWS_PER_CENTER * count, 2000), seed)
    X = rows.collect(inputs, index)
    weight = rows.weights(index)
    random = np.random.default_rng(seed)
    distinct = np.unique(fingerprints(X), return_index=True)[1]
    centers = X[random.permutation(distinct)[:count]]
    if len(distinct) <= count or count * X.shape[1] > MOST_DENSE:
        return centers
    centers = centers.toarray() if sparse.issparse(X) else centers
    # Whole-number data has many tied distances, which rounding must not be left to settle.
    nudge = 1e-3 * np.sqrt(mean_squared_distance(X, weight) / X.shape[1])
    centers = (centers + nudge * random.standard_normal(centers.shape)).astype(X.dtype)
    for _ in range(LLOYD_STEPS):
        nearest = pairwise_distances_argmin(X, centers)
        mass = np.bincount(nearest, weight, minlength=count)
        shares = (weight / np.where(mass > 0, mass, 1)[nearest], (nearest, np.arange(len(index))))
        means = sparse.csr_array(shares, shape=(count, len(index))) @ X
        centers[mass > 0] = (means.toarray() if sparse.issparse(X) else means)[mass > 0]
    return centers


def lloyd_step(rows: Rows, inputs: Column, centers: np.ndarray) -> np.ndarray:
    """Move each centre to the mean of the dense rows nearest to it, if it has any."""
    origin = centers.mean(axis=0)
    spokes, halves = centers - origin, np.sum((centers - origin) ** 2, axis=1) / 2

    def sums(block: Block) -> tuple[Array, Array]:
        X = inputs(block)
        X, xp = X - cast(origin, X), namespace(X)
        nearest = xp.argmax(X @ cast(spokes.T, X) - cast(halves, X), axis=1, keepdims=True)
        member = xp.astype(nearest == xp.arange(len(spokes), device=X.device), X.dtype)
        weight = cast(block.weight, X)
        return weight @ member, member.T @ (weight[:, None] * X)

    mass, totals = rows.map_sum(sums)
    means = np.divide(totals, mass[:, None], out=spokes.astype(float), where=mass[:, None] > 0)
    return (origin + means).astype(centers.dtype)


def mean_squared_distance(X: Array, weight: np.ndarray) -> float:
    """Return the mean squared distance between two rows drawn by weight."""
    share = weight / weight.sum()
    if not sparse.issparse(X):
        X = X - X[0]
    return max(2 * float(np.sum(share @ (X * X) - (share @ X) ** 2)), 0.0)
