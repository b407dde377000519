"""Kernels of the maps: fused sweeps of soft assignments, and the walk through trees."""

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
def backward_through_shares(shares: np.ndarray, grad_output: np.ndarray) -> np.ndarray:
    """Turn a gradient in softmax `shares` into that in their logits. Return its column sums."""
    real = shares.dtype.type
    totals = np.zeros(shares.shape[1], shares.dtype)
    for i in range(shares.shape[0]):
        share, row = shares[i], grad_output[i]
        mean = real(0)
        for j in range(row.size):
            mean += share[j] * row[j]
        for j in range(row.size):
            row[j] = share[j] * (row[j] - mean)
            totals[j] += row[j]
    return totals


@compiled
def sum_leaves(
    sizes: np.ndarray,
    left_splits: np.ndarray,
    column: np.ndarray,
    X: np.ndarray,
    threshold: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """Return each row's sum over the trees of a `Forest`."""
    sums, root = np.zeros((len(X), values.shape[1])), 0
    for tree in range(sizes.size):
        for i in range(len(X)):
            size, split, leaf = sizes[tree], root, root + tree
            while size > 0:
                left = min(max(left_splits[split], 0), size - 1)
                if X[i, column[split]] <= threshold[split]:
                    size, split = left, split + 1
                else:
                    size, split, leaf = size - left - 1, split + left + 1, leaf + left + 1
            for k in range(values.shape[1]):
                sums[i, k] += values[leaf, k]
        root += sizes[tree]
    return sums
