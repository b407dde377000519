"""Where prototypes begin, which a sample of the rows decides."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from jointfit.maps import Composed
from jointfit.rows import Array
from jointfit.solvers.centers import k_means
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
    sample: RowSample,
    count: int,
    n_axes: int,
    random: np.random.Generator,
    *,
    supervised: bool = True,
) -> tuple[PrototypeUnit, np.ndarray | None]:
    """Return prototypes without values, and the class of each if every class can have one."""
    axes = find_axes(sample.X, sample.goal if supervised else None, sample.share, n_axes, random)
    Z = sample.X @ axes.weight - axes.origin @ axes.weight
    by_class = sample.is_one_hot and count >= len(np.unique(sample.groups))
    centers, classes = place_prototypes(Z, sample.groups * by_class, sample.share, count, random)
    unit = PrototypeUnit(axes.origin, axes.weight, centers, SHARPNESS / n_axes, 0.0, axes.spread)
    return unit, classes if by_class else None


def mean_targets(unit: PrototypeUnit, sample: RowSample) -> np.ndarray:
    """Return the mean of the sample's goal under each prototype's shares."""
    shares = Composed(unit.shares)(sample.X).T * sample.share
    return shares @ sample.goal / shares.sum(axis=1, keepdims=True)


class Axes(NamedTuple):
    """``(x - origin) @ weight`` has a mean variance of one. `spread` is the root of that of x."""

    origin: np.ndarray
    weight: np.ndarray
    spread: float


def find_axes(
    X: Array, goal: np.ndarray | None, share: np.ndarray, count: int, random: np.random.Generator
) -> Axes:
    """Return the directions whose variance is largest beside what the goal leaves of it.

    They are the generalised eigenvectors of the total covariance against the residual covariance
    plus its mean variance. `share` has the rows' weights, which sum to one.
    """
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
    if goal is not None:
        spreads, turns = linalg.eigh(np.atleast_2d(np.cov(goal.T, aweights=share, bias=True)))
        alive = spreads > 1e-9 * spreads.max()
        explained = covary(goal @ (turns[:, alive] / np.sqrt(spreads[alive])))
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
    Z = scores @ turns
    unit = np.sqrt(np.mean(share @ Z**2)) or 1.0
    return Axes(origin, basis @ turns / unit, variance**0.5)


def place_prototypes(
    Z: np.ndarray, groups: np.ndarray, share: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` centres by k-means within each group of rows, and each centre's group.

    Each group gets one, and the rest go by the root of its number of rows.
    """
    present, sizes = np.unique(groups, return_counts=True)
    bounds = np.cumsum(np.sqrt(sizes))
    counts = 1 + np.diff(np.round((count - len(present)) * bounds / bounds[-1]), prepend=0)
    centers = []
    for group, own in zip(present, counts.astype(int), strict=True):
        rows, weight = Z[groups == group], share[groups == group]
        first = rows[np.resize(random.permutation(len(rows)), own)]
        first = first + 1e-2 * random.standard_normal(first.shape)
        centers.append(k_means(rows, weight, first, KMEANS_STEPS))
    return np.vstack(centers), np.repeat(present, counts.astype(int))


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
