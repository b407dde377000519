"""The first hyperplanes of a binary code, found on a sample of the rows.

Iterative quantisation (ITQ; Y. Gong and S. Lazebnik, 2011) rotates the best linear summaries of
the surrogate towards the corners of a cube. Gradient steps on bits softened by tanh then move the
hyperplanes freely, while the bits harden.
"""

import numpy as np
from scipy import linalg
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import randomized_svd

from jointfit.rows import Column, Rows
from jointfit.stages.ridge import RidgeFit

MOST_ROWS = 10_000
# The hyperplanes stay within the summaries and this many principal axes.
MOST_AXES = 256
ITQ_STEPS = 50
STEPS = 200
FIRST_SLOPE, LAST_SLOPE = 1.5, 5.0
RATE = 0.015
# The neighbours' loss: its weight beside the share of the surrogate that is unexplained, and the
# change in the share of agreeing bits that makes a row e^2 times as likely a neighbour.
NEIGHBOR_WEIGHT, TEMPERATURE = 0.05, 0.1
MOST_NEIGHBORS = 50
QUERIES = 256


def first_hyperplanes(
    rows: Rows,
    probe: RidgeFit,
    surrogate: Column,
    n_bits: int | None,
    seed: int,
    *,
    neighbors: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights on the probe's features that give scores of unit variance, and their means.

    With `neighbors`, rows whose surrogates are near are also to get near codes.
    """
    design, random = probe.design, np.random.default_rng(seed)
    moments = design.moments(rows, surrogate)
    n_bits = n_bits or len(moments.mean)
    regression = design.solve(rows, moments.cross, probe.ridge)
    squares, axes = np.linalg.eigh(moments.cross.T @ regression)
    rank = int(np.clip(np.sum(squares > 1e-8 * squares[-1]), 1, n_bits))
    summaries = regression @ axes[:, ::-1][:, :rank]

    index = rows.sample(MOST_ROWS, seed)
    share = rows.weights(index) / rows.weights(index).sum()
    X, T = rows.collect(design.shifted.read, index), rows.collect(surrogate, index) - moments.mean
    basis = np.eye(X.shape[1]) if X.shape[1] <= MOST_AXES else _basis(X, summaries, seed)
    X = X @ basis - design.mean @ basis
    if T.shape[1] > MOST_AXES:
        T = T @ axes[:, -MOST_AXES:]
    W = basis.T @ summaries @ _rotation(X @ (basis.T @ summaries), share, n_bits, random)
    # With fewer directions than bits, the bits must differ in their thresholds.
    mean = (1 - rank / n_bits) * np.linspace(-1, 1, n_bits)
    if squares[-1] > 0 and np.all(share @ (X @ W) ** 2 > 0):
        W, mean = _relaxed_descent(X, T, share, W, mean, random, neighbors)
    return basis @ W, mean


def _basis(X: np.ndarray, summaries: np.ndarray, seed: int) -> np.ndarray:
    principal = randomized_svd(X, MOST_AXES, n_iter=2, random_state=seed)[2].T
    return np.linalg.qr(np.hstack([summaries, principal]))[0]


def _rotation(
    V: np.ndarray, share: np.ndarray, n_bits: int, random: np.random.Generator
) -> np.ndarray:
    """ITQ: the orthonormal rows R that bring ``V @ R`` nearest its signs."""
    R = np.linalg.qr(random.standard_normal((n_bits, V.shape[1])))[0].T
    for _ in range(ITQ_STEPS):
        left, _, right = np.linalg.svd((V.T * share) @ np.sign(V @ R), full_matrices=False)
        R = left @ right
    return R


def _relaxed_descent(
    X: np.ndarray,
    T: np.ndarray,
    share: np.ndarray,
    W: np.ndarray,
    mean: np.ndarray,
    random: np.random.Generator,
    neighbors: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Lower the error of a linear decoder of T, by normalised gradient steps with momentum."""
    unit = np.sqrt(np.mean(share @ (X @ (W / np.linalg.norm(W, axis=0))) ** 2))
    X = np.column_stack([X / unit, np.ones(len(X))]).astype(np.float32)
    T = (T / (np.sqrt(np.sum(share @ T**2)) or 1.0)).astype(np.float32)
    theta = np.vstack([W / np.sqrt(share @ (X[:, :-1] @ W) ** 2), mean]).astype(np.float32)
    weight = share.astype(np.float32)[:, None]
    count = min(MOST_NEIGHBORS, len(T) // 20) * neighbors
    nearest = NearestNeighbors(n_neighbors=count).fit(T).kneighbors()[1] if count else None
    velocity, size = np.zeros_like(theta), 0.0
    for step in range(STEPS):
        centred = X[:, :-1] @ theta[:-1]
        spread = np.sqrt(weight.T @ centred**2)
        centred /= spread
        theta[:-1] /= spread
        slope = FIRST_SLOPE * (LAST_SLOPE / FIRST_SLOPE) ** (step / STEPS)
        B = np.tanh(slope * (centred + theta[-1]))
        pull = _decoding_slope(B, T, weight)
        if nearest is not None:
            pull += _neighbor_slope(B, nearest, random.choice(len(B), QUERIES, p=share))
        pull *= slope * (1 - B * B)
        pull -= weight * centred * np.sum(pull * centred, axis=0)  # the spread stays one
        gradient = X.T @ pull
        velocity += 0.1 * (gradient - velocity)
        size += 0.01 * (float(np.mean(gradient**2)) - size)
        typical = (size / (1 - 0.99 ** (step + 1))) ** 0.5 + 1e-12
        theta -= RATE * (1 - step / STEPS) / typical * velocity
    return theta[:-1].astype(float) / unit, theta[-1].astype(float)


def _decoding_slope(B: np.ndarray, T: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The slope of the best decoder's squared error, for random signs whose means are B.

    Their variance counts, so a soft bit cannot carry more than a hard one.
    """
    mean = weight.T @ B
    centred = B - mean
    weighted = weight * centred
    covariance = (weighted.T @ centred).astype(np.float64)
    covariance[np.diag_indices_from(covariance)] = 1 + 1e-3 - mean[0] ** 2
    decoder = linalg.cho_solve(linalg.cho_factor(covariance), weighted.T @ T).astype(B.dtype)
    gram = decoder @ decoder.T
    return 2 * weight * (centred @ gram - T @ decoder.T - B * gram.diagonal())


def _neighbor_slope(B: np.ndarray, nearest: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The slope of the cross-entropy with which the queries pick their neighbours by code."""
    sharpness, own = 1 / (TEMPERATURE * B.shape[1]), np.arange(len(queries))
    error = sharpness * B[queries] @ B.T
    np.exp(error, out=error)
    error[own, queries] = 0
    error /= error.sum(axis=1, keepdims=True)
    error[own[:, None], nearest[queries]] -= 1 / nearest.shape[1]
    slope = error.T @ B[queries]
    np.add.at(slope, queries, error @ B)
    return NEIGHBOR_WEIGHT * sharpness / len(queries) * slope
