"""Where basis functions go."""

import numpy as np
from scipy import sparse
from sklearn.metrics import euclidean_distances

from jointfit.maps import Affine
from jointfit.rows import Array, Block, Column, Rows, features_of, namespace, to_host
from jointfit.rows.summaries import fingerprints

ROWS_PER_CENTER = 10
LLOYD_STEPS = 2
# Means are dense. Beyond this many entries, the centres are rows of the data instead.
MOST_DENSE = 10_000_000


def place_centers(rows: Rows, inputs: Column, count: int, seed: int, least_rows: int = 1) -> Array:
    """Return at most `count` distinct centres in random order, by brief k-means on a sample.

    Each is the mean of `least_rows` distinct rows or more, as far as there are so many.
    """
    index = rows.sample(max(ROWS_PER_CENTER * count, 2000), seed)
    X = rows.collect(inputs, index)
    weight = rows.weights(index)
    random = np.random.default_rng(seed)
    distinct = np.unique(fingerprints(X), return_index=True)[1]
    centers = X[random.permutation(distinct)[:count]]
    if len(distinct) > count and count * X.shape[1] <= MOST_DENSE:
        centers = centers.toarray() if sparse.issparse(X) else centers
        # Whole-number data has many tied distances, which rounding must not be left to settle.
        nudge = 1e-3 * np.sqrt(mean_squared_distance(X, weight) / X.shape[1])
        centers = (centers + nudge * random.standard_normal(centers.shape)).astype(X.dtype)
        centers = k_means(X, weight, centers, LLOYD_STEPS)
    return centers if least_rows == 1 else _shared_among(X[distinct], centers, least_rows)


def _shared_among(X: Array, centers: Array, least_rows: int) -> Array:
    """Move each centre to the mean of its rows, with the next nearest if those are too few."""
    distances = euclidean_distances(centers, X, squared=True)
    members = distances.argmin(axis=0) == np.arange(len(distances))[:, None]
    count = min(least_rows, X.shape[0])
    np.put_along_axis(members, np.argpartition(distances, count - 1)[:, :count], True, axis=1)
    members = members[
        np.sort(np.unique(np.packbits(members, axis=1), axis=0, return_index=True)[1])
    ]
    return sparse.csr_array((members / members.sum(axis=1, keepdims=True)).astype(X.dtype)) @ X


def k_means(X: Array, weight: np.ndarray, centers: np.ndarray, steps: int) -> np.ndarray:
    """Take Lloyd steps from `centers`, on rows that are in memory."""
    rows = Rows(X, None, weight)
    for _ in range(steps):
        centers = lloyd_step(rows, features_of, centers)
    return centers


def lloyd_step(rows: Rows, inputs: Column, centers: np.ndarray) -> np.ndarray:
    """Move each centre to the mean of the rows nearest to it, if it has any."""
    origin = centers.mean(axis=0)
    spokes, halves = centers - origin, np.sum((centers - origin) ** 2, axis=1) / 2

    def sums(block: Block) -> tuple[Array, Array]:
        X = inputs(block)
        nearest = namespace(X).argmax(Affine(spokes.T, -halves, origin)(X), axis=1)
        entries = to_host(block.weight).astype(float), (to_host(nearest), np.arange(len(block)))
        members = sparse.csr_array(entries, shape=(len(spokes), len(block)))
        totals = members @ to_host(X)
        return members.sum(axis=1), totals.toarray() if sparse.issparse(totals) else totals

    mass, totals = rows.map_sum(sums)
    means = np.divide(totals, mass[:, None], out=centers.astype(float), where=mass[:, None] > 0)
    return means.astype(centers.dtype)


def mean_squared_distance(X: Array, weight: np.ndarray) -> float:
    """Return the mean squared distance between two rows drawn by weight."""
    share = weight / weight.sum()
    if not sparse.issparse(X):
        X = X - X[0]
    return max(2 * float(np.sum(share @ (X * X) - (share @ X) ** 2)), 0.0)
