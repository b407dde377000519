"""Fused loss kernels: one sweep turns a block of scores into weighted residuals, in place."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload
from numba.np.numpy_support import as_dtype

from jointfit.compiler import compiled, part_of_kernel
from jointfit.losses.base import HINGES, HUBER, LOGISTIC, SOFTMAX
from jointfit.losses.regression import MOST_EXPONENT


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


def _rough_exp(x: Any) -> Any:
    """The same for float32, to one part in ten thousand and in half the time."""
    return np.exp(x)


@overload(_rough_exp, jit_options={"fastmath": {"contract", "nnan", "nsz"}})
def _cubic_exp(x: Any) -> Callable[[Any], Any]:
    real, shifter = np.float32, np.float32(1.5 * 2.0**23 + 127)
    # The cubic that interpolates 2**x at the Chebyshev points between -0.5 and 0.5.
    nodes = np.cos(np.pi * np.arange(0.5, 4) / 4) / 2
    c3, c2, c1, c0 = np.polyfit(nodes, 2**nodes, 3).astype(real)

    def exp(x: Any) -> Any:
        x = max(x, real(-40)) * real(1 / math.log(2))
        shifted = real(x + shifter)
        x -= shifted - shifter
        power = np.int32(shifted.view(np.int32) << 23).view(real)
        return (((c3 * x + c2) * x + c1) * x + c0) * power

    return exp


@part_of_kernel
def sigmoid(x: np.float32) -> np.float32:
    small, one = _rough_exp(-abs(x)), np.float32(1)
    return (one if x > 0 else small) / (one + small)


@part_of_kernel
def column_maxima(scores: np.ndarray, pair: np.ndarray) -> np.ndarray:
    """Return the maxima of one or more rows, in one of the two rows of `pair`.

    The two take turns, since a maximum that is updated in place compiles to slow masked stores.
    """
    for b in range(pair.shape[1]):
        pair[0, b] = scores[0, b]
    for k in range(1, len(scores)):
        old, new = 1 - k % 2, k % 2
        for b in range(pair.shape[1]):
            pair[new, b] = max(pair[old, b], scores[k, b])
    return pair[1 - len(scores) % 2]


@part_of_kernel
def softmax_columns(scores: np.ndarray, weight: np.ndarray) -> None:
    """Turn each column of `scores` into its softmax, times its weight."""
    top = column_maxima(scores, np.empty((2, weight.size), np.float32))
    total = np.zeros(weight.size, np.float32)
    for k in range(len(scores)):
        for b in range(weight.size):
            scores[k, b] = _rough_exp(scores[k, b] - top[b])
            total[b] += scores[k, b]
    for b in range(weight.size):
        total[b] = weight[b] / total[b]
    for k in range(len(scores)):
        for b in range(weight.size):
            scores[k, b] *= total[b]


@compiled(finite=True)
def slopes(
    kind: int, constants: np.ndarray, scores: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> None:
    """Turn float32 `scores` of shape (outputs, rows) into the weighted gradient of the loss.

    `y` has that shape too, or one row of class indices. See `losses.compiled` for the rest.
    """
    n_rows, bound = weight.size, np.float32(MOST_EXPONENT)
    if kind == SOFTMAX:
        softmax_columns(scores, weight)
        for b in range(n_rows):
            scores[int(y[0, b]), b] -= weight[b]
        return
    for k in range(len(scores)):
        first, second, tube, sharpness = (
            constants[k, 0],
            constants[k, 1],
            constants[k, 2],
            constants[k, 3],
        )
        row, own = scores[k], y[k]
        if kind == LOGISTIC:
            for b in range(n_rows):
                row[b] = weight[b] * (sigmoid(row[b]) - own[b])
        elif kind == HUBER:
            for b in range(n_rows):
                row[b] = weight[b] * first * min(max(row[b] - own[b], -second), second)
        elif kind == HINGES:
            for b in range(n_rows):
                above = sigmoid(sharpness * (row[b] - own[b] - tube))
                below = sigmoid(sharpness * (own[b] - row[b] - tube))
                row[b] = weight[b] * (first * above - second * below)
        else:
            for b in range(n_rows):
                score = min(max(row[b], -bound), bound)
                row[b] = weight[b] * first * math.exp(second * score) * (math.exp(score) - own[b])
