"""Where prototypes begin, which a sample of the rows decides."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from jointfit.maps import Composed
from jointfit.stages.prototypes.unit import PrototypeUnit
from jointfit.stages.sample import RowSample

# The first gamma, times the number of axes.
SHARPNESS = 15.0
# With more columns, the axes are sought in a subspace.
MOST_EXACT_COLUMNS = 500
POWER_STEPS = 2
KMEANS_STEPS = 5
REPULSION_STEPS = 100


def lay_out(
    sample: RowSample, count: int, axes: "Axes", random: np.random.Generator
) -> tuple[PrototypeUnit, np.ndarray | None]:
    """Return prototypes without values, and the class of each if every class can have one."""
    n_axes = axes.weight.shape[1]
    Z = sample.X @ axes.weight.astype(sample.X.dtype) - axes.origin @ axes.weight
    by_class = sample.is_one_hot and count >= len(np.unique(sample.groups))
    centers, classes = place_prototypes(Z, sample.groups * by_class, sample.share, count, random)
    unit = PrototypeUnit(axes.origin, axes.weight, centers, SHARPNESS / n_axes, axes.spread)
    return unit, classes if by_class else None


def mean_targets(unit: PrototypeUnit, sample: RowSample) -> np.ndarray:
    """Return the mean of the sample's surrogate under each prototype's shares."""
    shares = Composed(unit.shares)(sample.X).T * sample.share
    return shares @ sample.surrogate / shares.sum(axis=1, keepdims=True)


class Axes(NamedTuple):
    """``(x - origin) @ weight`` has a mean variance of one. `spread` is the root of that of x."""

    origin: np.ndarray
    weight: np.ndarray
    spread: float
    variances: np.ndarray

    def first(self, count: int) -> "Axes":
        unit = np.sqrt(self.variances[:count].mean()) or 1.0
        return self._replace(
            weight=self.weight[:, :count] / unit, variances=self.variances[:count] / unit**2
        )


def find_axes(
    sample: RowSample, count: int, random: np.random.Generator, *, supervised: bool = True
) -> Axes:
    """Return the directions whose variance is largest beside what the surrogate leaves of it.

    They are the generalised eigenvectors of the total covariance against the residual covariance
    plus its mean variance.
    """
    X, surrogate, share, _ = sample
    origin = share @ X
    if not sparse.issparse(X):
        X = X - origin.astype(X.dtype)
    left = share @ X

    def project(basis: np.ndarray) -> np.ndarray:
        return X @ basis.astype(X.dtype) - left @ basis

    def covary(T: np.ndarray) -> np.ndarray:
        return X.T @ (share[:, None] * (T - share @ T)).astype(X.dtype)

    n_features = X.shape[1]
    variance = max(float(np.mean(share @ (X * X) - left**2)), 0.0) or 1.0
    explained = np.zeros((n_features, 0))
    if supervised and sample.is_one_hot:  # whose whitening needs no decomposition
        explained = covary(surrogate) / np.sqrt(np.maximum(share @ surrogate, 1e-300))
    elif supervised:
        spreads, turns = linalg.eigh(np.atleast_2d(np.cov(surrogate.T, aweights=share, bias=True)))
        alive = spreads > 1e-9 * spreads.max()
        explained = covary(surrogate @ (turns[:, alive] / np.sqrt(spreads[alive])))
    if n_features <= MOST_EXACT_COLUMNS:
        basis = np.eye(n_features)
    else:
        basis = random.standard_normal((n_features, min(count + 10, n_features)))
        for _ in range(POWER_STEPS):
            basis = np.linalg.qr(covary(project(basis)))[0]
        mixed = explained @ np.linalg.eigh(explained.T @ explained)[1][:, -2 * count :]
        basis = np.linalg.qr(np.hstack([basis, mixed]).astype(float))[0]
    scores = project(basis)
    total, between = (share * scores.T) @ scores, basis.T @ explained
    within = total - between @ between.T + variance * np.eye(len(total))
    turns = linalg.eigh(total, within)[1][:, ::-1][:, :count]
    variances = np.maximum(np.sum(turns * (total @ turns), axis=0), 0)
    return Axes(origin, basis @ turns, variance**0.5, variances).first(count)


def place_prototypes(
    Z: np.ndarray, groups: np.ndarray, share: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` centres by k-means within each group of rows, and each centre's group.

    Each group gets one, and the rest go by the root of its number of rows.
    """
    from jointfit.solvers.kernels import k_means_within

    present, sizes = np.unique(groups, return_counts=True)
    bounds = np.cumsum(np.sqrt(sizes))
    counts = 1 + np.diff(np.round((count - len(present)) * bounds / bounds[-1]), prepend=0)
    order = np.lexsort((random.random(len(groups)), groups))
    ends, own = (
        np.cumsum([0, *counts.astype(int)]),
        np.repeat(np.arange(len(present)), counts.astype(int)),
    )
    first = np.cumsum([0, *sizes])[own] + (np.arange(count) - ends[own]) % sizes[own]
    centers = Z[order[first]] + 1e-2 * random.standard_normal((count, Z.shape[1]))
    places = np.searchsorted(present, groups)
    k_means_within(
        np.ascontiguousarray(Z, float), share.astype(float), places, ends, centers, KMEANS_STEPS
    )
    return centers, present[own]


def class_points(means: np.ndarray, width: int, random: np.random.Generator) -> np.ndarray:
    """Spread the classes over a sphere, those with like `means` side by side."""
    points = leading_scores(means, width) + 1e-2 * random.standard_normal((len(means), width))
    if width == 1:
        return leading_scores(np.argsort(np.argsort(points, axis=0), axis=0).astype(float), 1)
    for step in range(REPULSION_STEPS):
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        forces = 1 / (2 - 2 * points @ points.T + 1e-3) ** 2
        np.fill_diagonal(forces, 0)
        push = forces.sum(axis=1, keepdims=True) * points - forces @ points
        push -= np.vecdot(push, points)[:, None] * points
        points += 0.2 * (1 - step / REPULSION_STEPS) * push / (abs(push).max() + 1e-12)
    return width**0.5 * points


def leading_scores(values: np.ndarray, width: int) -> np.ndarray:
    """Return the rows' leading principal components at unit variance, padded with zeros."""
    left, lengths, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    scores = (len(values) ** 0.5 * left * (lengths > 1e-9 * lengths[0]))[:, :width]
    return np.pad(scores, [(0, 0), (0, width - scores.shape[1])])
