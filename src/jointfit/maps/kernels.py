"""Fused kernels of soft assignments: each is one sweep over a block, in place."""

import numpy as np

from jointfit.compiler import compiled
from jointfit.losses.kernels import _exp


@compiled(finite=True)
def share_out(products: np.ndarray, norms: np.ndarray) -> None:
    """Turn each row of `products` into ``softmax(row - norms)``."""
    real = products.dtype.type
    for i in range(products.shape[0]):
        row = products[i]
        top = row[0] - norms[0]
        for j in range(row.size):
            top = max(top, row[j] - norms[j])
        total = real(0)
        for j in range(row.size):
            row[j] = _exp(row[j] - norms[j] - top)
            total += row[j]
        scale = real(1) / total
        for j in range(row.size):
            row[j] *= scale


@compiled(finite=True)
def pull_through_shares(shares: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Turn a gradient in softmax `shares` into that in their logits. Return its column sums."""
    real = shares.dtype.type
    totals = np.zeros(shares.shape[1], shares.dtype)
    for i in range(shares.shape[0]):
        share, row = shares[i], pull[i]
        mean = real(0)
        for j in range(row.size):
            mean += share[j] * row[j]
        for j in range(row.size):
            row[j] = share[j] * (row[j] - mean)
            totals[j] += row[j]
    return totals
