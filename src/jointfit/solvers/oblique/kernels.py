"""Kernels that fit one split of an oblique tree, and that send rows down it."""

import numpy as np

from jointfit.compiler import compiled, part_of_kernel
from jointfit.solvers.oblique import RESOLUTION, THRESHOLD_BITS, TOP

REACH = 2 ** (THRESHOLD_BITS - 1) - 1
# A row that is far on the wrong side keeps this curvature, which bounds its working response.
LEAST_CURVATURE = 0.02


@compiled(finite=True)
def fit_split(
    X: np.ndarray,
    rows: np.ndarray,
    preference: np.ndarray,
    labels: np.ndarray,
    weight: np.ndarray,
    n_terms: int,
    ridge: float,
    n_steps: int,
) -> tuple[float, np.ndarray, int]:
    """Return a split's gain in entropy, its axis and its threshold.

    The axis sends right the rows whose `preference` is positive. The threshold leaves their
    `labels` purest. If the rows do not differ on the axis, the gain is zero.
    """
    axis = _sparse_logistic(X, rows, preference, n_terms, ridge, n_steps)
    largest = 1e-30
    for j in range(axis.size):
        largest = max(largest, abs(axis[j]))
    for j in range(axis.size):
        axis[j] = np.rint(TOP * axis[j] / largest)
    gain, threshold = _purest_cut(_levels(X, rows, axis), labels, weight)
    return gain, axis, threshold


@compiled(finite=True)
def goes_right(X: np.ndarray, rows: np.ndarray, axis: np.ndarray, threshold: int) -> np.ndarray:
    return _levels(X, rows, axis) > threshold


@compiled(finite=True)
def descend(
    X: np.ndarray,
    rows: np.ndarray,
    root: int,
    left: np.ndarray,
    axes: np.ndarray,
    thresholds: np.ndarray,
) -> np.ndarray:
    """Return the leaf of an `ObliqueTree` that each row reaches from the node `root`."""
    leaves = np.empty(rows.size, np.int64)
    for i in range(rows.size):
        node, x = root, X[rows[i]]
        while left[node] >= 0:
            value, axis = np.float32(0), axes[node]
            for j in range(x.size):
                value += axis[j] * x[j]
            node = left[node] + (RESOLUTION * value > thresholds[node])
        leaves[i] = node
    return leaves


@part_of_kernel
def _levels(X: np.ndarray, rows: np.ndarray, axis: np.ndarray) -> np.ndarray:
    values, levels = np.zeros(rows.size), np.empty(rows.size, np.int64)
    for j in range(axis.size):
        if axis[j]:
            for i in range(rows.size):
                values[i] += axis[j] * X[rows[i], j]
    for i in range(rows.size):
        levels[i] = np.ceil(min(max(RESOLUTION * values[i], -REACH), REACH + 1))
    return levels


@part_of_kernel
def _purest_cut(levels: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> tuple[float, int]:
    """Return the largest gain in entropy, and the middle of the gap in which it is had."""
    low, high, n_labels = REACH + 1, -REACH, 1
    for i in range(levels.size):
        low, high, n_labels = (
            min(low, levels[i]),
            max(high, levels[i]),
            max(n_labels, labels[i] + 1),
        )
    # The rows at each level, as linked lists.
    first, following = np.zeros(high - low + 1, np.int64), np.zeros(levels.size + 1, np.int64)
    left, right, n_left, n_right = np.zeros(n_labels), np.zeros(n_labels), 0.0, 0.0
    for i in range(levels.size):
        following[i + 1], first[levels[i] - low] = first[levels[i] - low], i + 1
        right[labels[i]] += weight[i]
        n_right += weight[i]
    change, most, threshold, last = _x_log_x(n_right), 0.0, high, low
    for level in range(low, high + 1):
        link = first[level - low]
        if link == 0:
            continue
        gain = change - _x_log_x(n_left) - _x_log_x(n_right)
        if level > low and gain > most:
            most, threshold = gain, (last + level - 1) // 2
        while link > 0:
            label = labels[link - 1]
            moved = weight[link - 1]
            change += _x_log_x(left[label] + moved) - _x_log_x(left[label])
            change += _x_log_x(right[label] - moved) - _x_log_x(right[label])
            left[label] += moved
            right[label] -= moved
            n_left += moved
            n_right -= moved
            link = following[link]
        last = level
    return most, threshold


@part_of_kernel
def _x_log_x(x: float) -> float:
    return x * np.log(x) if x > 0 else 0.0


@part_of_kernel
def _sparse_logistic(
    X: np.ndarray,
    rows: np.ndarray,
    preference: np.ndarray,
    n_terms: int,
    ridge: float,
    n_steps: int,
) -> np.ndarray:
    """Return the weights, `n_terms` of them not zero, of a logistic regression.

    A row's class is the sign of its `preference`, and its weight the size. Each Newton step picks
    the columns anew.
    """
    logits, axis, size = np.zeros(rows.size), np.zeros(X.shape[1], np.float32), 1e-30
    for i in range(rows.size):
        size += abs(preference[i]) / rows.size
    response, weight = np.empty(rows.size), np.empty(rows.size)
    for _ in range(n_steps):
        for i in range(rows.size):
            chance = 1 / (1 + np.exp(min(-logits[i], 30.0)))
            curvature = max(chance * (1 - chance), LEAST_CURVATURE)
            response[i] = logits[i] + ((preference[i] > 0) - chance) / curvature
            weight[i] = abs(preference[i]) / size * curvature
        _forward_selection(X, rows, response, weight, n_terms, ridge, axis, logits)
    return axis


@part_of_kernel
def _forward_selection(
    X: np.ndarray,
    rows: np.ndarray,
    response: np.ndarray,
    weight: np.ndarray,
    n_terms: int,
    ridge: float,
    axis: np.ndarray,
    fitted: np.ndarray,
) -> None:
    """Fill `axis` and `fitted` by ridge regression on columns that are added one at a time.

    Only the chosen columns of the Cholesky factor are formed, so a term takes one pass over X.
    """
    n_columns, total, level = X.shape[1], 1e-30, 0.0
    sums = np.zeros((4, n_columns), np.float32)
    mean, cross, variance, products = sums[0], sums[1], sums[2], sums[3]
    for i in range(rows.size):
        total += weight[i]
        level += weight[i] * response[i]
        x, own = X[rows[i]], np.float32(weight[i])
        for j in range(n_columns):
            mean[j] += own * x[j]
    level /= total
    for j in range(n_columns):
        mean[j] /= total
        axis[j] = 0
    for i in range(rows.size):
        x, own, pull = X[rows[i]], np.float32(weight[i]), np.float32(response[i] - level)
        for j in range(n_columns):
            centred = x[j] - mean[j]
            cross[j] += own * pull * centred
            variance[j] += own * centred * centred
    factor, steps = np.zeros((n_terms, n_columns)), np.zeros(n_terms)
    chosen = np.zeros(n_terms, np.int64)
    for term in range(n_terms):
        best, most = 0, -1.0
        for j in range(n_columns):
            gain = cross[j] ** 2 / (max(variance[j], 0) + ridge)
            if gain > most and not axis[j]:
                best, most = j, gain
            products[j] = 0
        for i in range(rows.size):
            x = X[rows[i]]
            own = np.float32(weight[i]) * (x[best] - mean[best])
            for j in range(n_columns):
                products[j] += own * (x[j] - mean[j])
        root = np.sqrt(max(variance[best], 0) + ridge)
        chosen[term], steps[term], axis[best] = best, cross[best] / root, 1
        for j in range(n_columns):
            entry = np.float64(products[j])
            for earlier in range(term):
                entry -= factor[earlier, best] * factor[earlier, j]
            factor[term, j] = entry / root
            cross[j] -= factor[term, j] * steps[term]
            variance[j] -= factor[term, j] ** 2
        factor[term, best] = root
    for term in range(n_terms - 1, -1, -1):
        for later in range(term + 1, n_terms):
            steps[term] -= factor[term, chosen[later]] * steps[later]
        steps[term] /= factor[term, chosen[term]]
        axis[chosen[term]] = steps[term]
        level -= steps[term] * mean[chosen[term]]
    for i in range(rows.size):
        fitted[i] = level
        for term in range(n_terms):
            fitted[i] += steps[term] * X[rows[i], chosen[term]]
