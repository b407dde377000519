"""Fused kernels of the minibatch steps."""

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
