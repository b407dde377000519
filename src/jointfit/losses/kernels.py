"""Fused loss kernels: one sweep turns a block of scores into weighted residuals, in place."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload
from numba.np.numpy_support import as_dtype

from jointfit.compiler import compiled


def _exp(x: Any) -> Any:
    """``exp(x)`` for ``x <= 0``. Unlike the C library's, its compiled form vectorises."""
    return np.exp(x)


# The range reduction depends on the order of operations, so nothing here may be reordered.
@overload(_exp, jit_options={"fastmath": {"contract", "nnan", "nsz"}})
def _polynomial_exp(x: Any) -> Callable[[Any], Any]:
    real = as_dtype(x).type
    # Stopping at `floor` keeps later products clear of subnormal numbers, which are slow.
    whole, degree, floor = (np.int32, 7, -40.0) if real is np.float32 else (np.int64, 13, -300.0)
    digits, bias = np.finfo(real).nmant, np.finfo(real).maxexp - 1
    # Adding `shifter` rounds to an integer and leaves the biased exponent in the low bits.
    shifter = real(1.5 * 2.0**digits + bias)
    log2_high, log2_low = real(0.693359375), real(-2.1219444005469058e-4)
    taylor = np.array([1 / math.factorial(power) for power in range(degree + 1)], dtype=real)

    def exp(x: Any) -> Any:
        x = max(x, real(floor))
        shifted = real(x * real(1 / math.log(2)) + shifter)
        exponent = shifted - shifter
        x = x - exponent * log2_high - exponent * log2_low
        series = taylor[degree]
        for power in range(degree):
            series = series * x + taylor[degree - 1 - power]
        return series * whole(shifted.view(whole) << digits).view(real)

    return exp


@compiled(finite=True)
def softmax_residuals(scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
    """The fused form of `Softmax.residuals`."""
    real = scores.dtype.type
    loss = 0.0
    for i in range(scores.shape[0]):
        row = scores[i]
        top = row[0]
        for j in range(row.size):
            top = max(top, row[j])
        own = row[y[i]] - top
        total = real(0)
        for j in range(row.size):
            row[j] = _exp(row[j] - top)
            total += row[j]
        scale = real(weight[i] / total)
        for j in range(row.size):
            row[j] *= scale
        row[y[i]] -= weight[i]
        loss += weight[i] * (math.log(np.float64(total)) - own)
    return loss


@compiled(finite=True)
def logistic_residuals(scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
    """The fused form of `Logistic.residuals`."""
    real = scores.dtype.type
    zero, one = real(0), real(1)
    smalls = np.empty(scores.shape[1], scores.dtype)
    loss = 0.0
    for i in range(scores.shape[0]):
        row, labels, share = scores[i], y[i], real(weight[i])
        linear = zero
        for j in range(row.size):
            score, label = row[j], real(labels[j])
            small = smalls[j] = _exp(-abs(score))
            linear += max(score, zero) - label * score
            row[j] = share * ((one if score > zero else small) / (one + small) - label)
        total = np.float64(linear)
        # One logarithm serves a run of factors in (1, 2], whose product stays finite.
        for start in range(0, row.size, 512):
            run, product = smalls[start : start + 512], 1.0
            for j in range(run.size):
                product *= 1.0 + run[j]
            total += math.log(product)
        loss += share * total
    return loss
