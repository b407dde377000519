"""Fused kernels of the minibatch steps, and of the start of prototypes."""

import numpy as np

from jointfit.compiler import compiled


@compiled
def adam_step(
    theta: np.ndarray,
    gradient: np.ndarray,
    scales: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    first: float,
    second: float,
    rate: float,
) -> None:
    """Update the gradient's running `mean` and `square`, and then `theta`."""
    real = theta.dtype.type
    near, far, length = real(1 - first), real(1 - second), real(rate)
    for j in range(theta.size):
        # In units of its scale a slope is free of the data's units, and so are these floors,
        # which also keep the moments of an idle parameter clear of subnormal numbers.
        slope = real(gradient[j]) * scales[j] + real(1e-18)
        mean[j] += near * (slope - mean[j])
        square[j] += far * (slope * slope - square[j])
        theta[j] -= length * scales[j] * mean[j] / (np.sqrt(square[j]) + real(1e-9))


@compiled(finite=True)
def k_means_within(
    X: np.ndarray,
    weight: np.ndarray,
    group: np.ndarray,
    ends: np.ndarray,
    centers: np.ndarray,
    steps: int,
) -> None:
    """Take Lloyd steps in place. The centres of group g are ``centers[ends[g] : ends[g + 1]]``."""
    for _ in range(steps):
        sums, mass = np.zeros(centers.shape), np.zeros(len(centers))
        for i in range(len(X)):
            nearest, least = ends[group[i]], 1e300
            for k in range(ends[group[i]], ends[group[i] + 1]):
                distance = 0.0
                for j in range(X.shape[1]):
                    distance += (X[i, j] - centers[k, j]) ** 2
                if distance < least:
                    nearest, least = k, distance
            mass[nearest] += weight[i]
            for j in range(X.shape[1]):
                sums[nearest, j] += weight[i] * X[i, j]
        for k in range(len(centers)):
            for j in range(X.shape[1] if mass[k] > 0 else 0):
                centers[k, j] = sums[k, j] / mass[k]
