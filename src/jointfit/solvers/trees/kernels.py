"""Kernels that grow one tree, the best split first, on the histograms of binned columns.

A row's *statistics* are its gradient in each output, its curvature, and a count of one.
"""

import numpy as np

from jointfit.compiler import compiled, part_of_kernel

# The columns of the table of nodes. A node's rows are `rows[BEGIN:END]`, its histogram is in
# `SLOT`, and its children are `LEFT` and the next, or -1. `BIN` is the last that goes left.
BEGIN, END, SLOT, LEFT, COLUMN, BIN, SPLITS = range(7)


@compiled(finite=True)
def grow(
    bins: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    stats: np.ndarray,
    rows: np.ndarray,
    least_rows: int,
    ridge: float,
    histograms: np.ndarray,
    importance: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the splits in the order of a `Forest`, and the leaf of every row.

    A split is its left subtree's size, its column and its bin. The tree has at most as many leaves
    as there are `histograms`, learns from `rows` and reads `columns`. `starts` has the first bin of
    each column in a histogram. The splits' gains are added to `importance`.
    """
    nodes, gains = np.zeros((2 * len(histograms), 7), np.int64), np.zeros(2 * len(histograms))
    nodes[0, END], nodes[0, LEFT], n_nodes = rows.size, -1, 1
    _count(bins, starts, columns, stats, rows, histograms[0])
    gains[0] = _best_split(histograms[0], starts, columns, least_rows, ridge, nodes[0])
    for slot in range(1, len(histograms)):
        at = 0
        for other in range(n_nodes):
            at = other if gains[other] > gains[at] else at
        if gains[at] <= 0:
            break
        node, left, right = nodes[at], nodes[n_nodes], nodes[n_nodes + 1]
        importance[node[COLUMN]] += gains[at]
        middle = node[BEGIN]
        for i in range(node[BEGIN], node[END]):
            row = rows[i]
            rows[i], rows[middle] = rows[middle], row
            middle += bins[row, node[COLUMN]] <= node[BIN]
        left[BEGIN], left[END], right[BEGIN], right[END] = node[BEGIN], middle, middle, node[END]
        node[LEFT], left[LEFT], right[LEFT], gains[at] = n_nodes, -1, -1, 0
        n_nodes += 2
        if slot + 1 == len(histograms):
            break
        # Only the smaller child is counted. The other is what it leaves of their parent.
        small, large = (left, right) if 2 * middle < node[BEGIN] + node[END] else (right, left)
        small[SLOT], large[SLOT] = slot, node[SLOT]
        _count(bins, starts, columns, stats, rows[small[BEGIN] : small[END]], histograms[slot])
        whole, part = histograms[node[SLOT]].ravel(), histograms[slot].ravel()
        for j in range(whole.size):
            whole[j] -= part[j]
        for child in range(n_nodes - 2, n_nodes):
            own = nodes[child]
            if own[END] - own[BEGIN] >= 2 * least_rows:
                gains[child] = _best_split(
                    histograms[own[SLOT]], starts, columns, least_rows, ridge, own
                )
    return _in_order(nodes[:n_nodes], bins)


@part_of_kernel
def _count(
    bins: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    stats: np.ndarray,
    rows: np.ndarray,
    histogram: np.ndarray,
) -> None:
    flat = histogram.ravel()
    for j in range(flat.size):
        flat[j] = 0
    for i in rows:
        if stats.shape[1] == 3:  # unrolled, one output takes a third of the time
            slope, bend = stats[i, 0], stats[i, 1]
            for j in columns:
                at = starts[j] + bins[i, j]
                histogram[at, 0] += slope
                histogram[at, 1] += bend
                histogram[at, 2] += np.float32(1)
        else:
            for j in columns:
                at = starts[j] + bins[i, j]
                for k in range(stats.shape[1]):
                    histogram[at, k] += stats[i, k]


@part_of_kernel
def _best_split(
    histogram: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    least_rows: int,
    ridge: float,
    node: np.ndarray,
) -> float:
    """Write the best split into `node`, and return its gain."""
    width = histogram.shape[1] - 2
    total, left = np.zeros(width + 2), np.zeros(width + 2)
    for at in range(starts[columns[0]], starts[columns[0] + 1]):
        for k in range(width + 2):
            total[k] += histogram[at, k]
    squares = 0.0
    for k in range(width):
        squares += total[k] * total[k]
    best = before = (1 + 1e-5) * squares / (total[width] + ridge) + 1e-9
    for j in columns:
        for k in range(width + 2):
            left[k] = 0
        for at in range(starts[j], starts[j + 1] - np.uint64(1)):
            if histogram[at, width + 1] == 0:
                continue
            left[width] += histogram[at, width]
            left[width + 1] += histogram[at, width + 1]
            if total[width + 1] - left[width + 1] < least_rows:
                break
            ours = theirs = 0.0
            for k in range(width):
                left[k] += histogram[at, k]
                ours += left[k] * left[k]
                theirs += (total[k] - left[k]) * (total[k] - left[k])
            bend, rest = max(left[width], 0) + ridge, max(total[width] - left[width], 0) + ridge
            if ours * rest + theirs * bend > best * bend * rest and left[width + 1] >= least_rows:
                best, last = ours / bend + theirs / rest, np.uint64(at)
                while histogram[last + np.uint64(1), width + 1] == 0:
                    last += np.uint64(1)
                # The threshold goes in the middle of the bins that these rows leave empty.
                node[COLUMN], node[BIN] = j, (at + last) // np.uint64(2) - starts[j]
    return best - before


@part_of_kernel
def _in_order(nodes: np.ndarray, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    for at in range(len(nodes) - 1, -1, -1):
        left = nodes[at, LEFT]
        nodes[at, SPLITS] = 1 + nodes[left, SPLITS] + nodes[left + 1, SPLITS] if left >= 0 else 0
    # Each node's first split and first leaf. Children come after their parents.
    splits, first = np.zeros((nodes[0, SPLITS], 3), np.int64), np.zeros((len(nodes), 2), np.int64)
    for at in range(len(nodes)):
        left, split, leaf = nodes[at, LEFT], first[at, 0], first[at, 1]
        if left >= 0:
            size = nodes[left, SPLITS]
            splits[split, 0], splits[split, 1], splits[split, 2] = (
                size,
                nodes[at, COLUMN],
                nodes[at, BIN],
            )
            first[left, 0], first[left, 1] = split + 1, leaf
            first[left + 1, 0], first[left + 1, 1] = split + 1 + size, leaf + size + 1
    leaves = np.zeros(len(bins), np.int64)
    for i in range(len(bins)):
        at = 0
        while nodes[at, LEFT] >= 0:
            at = nodes[at, LEFT] + (bins[i, nodes[at, COLUMN]] > nodes[at, BIN])
        leaves[i] = first[at, 1]
    return splits, leaves


@compiled(finite=True)
def row_statistics(
    slopes: np.ndarray, weight: np.ndarray, are_chances: bool, stats: np.ndarray
) -> None:
    """Fill `stats` from weighted `slopes` of shape (outputs, rows).

    If they `are_chances` less their labels, they tell their curvature. Other losses have one.
    """
    width = len(slopes)
    for i in range(weight.size):
        bend = np.float32(0)
        for k in range(width):
            stats[i, k] = slopes[k, i]
            bend += _curvature(slopes[k, i], weight[i], are_chances)
        stats[i, width], stats[i, width + 1] = bend / width, 1


@part_of_kernel
def _curvature(slope: np.float32, weight: np.float32, are_chances: bool) -> np.float32:
    return abs(slope) * (np.float32(1) - abs(slope) / weight) if are_chances else weight


@compiled(finite=True)
def newton_steps(
    stats: np.ndarray,
    weight: np.ndarray,
    are_chances: bool,
    leaves: np.ndarray,
    count: int,
    ridge: float,
) -> np.ndarray:
    """Return each leaf's step in each output."""
    width = stats.shape[1] - 2
    slopes, bends = np.zeros((count, width)), np.zeros((count, width))
    for i in range(weight.size):
        for k in range(width):
            slopes[leaves[i], k] += stats[i, k]
            bends[leaves[i], k] += _curvature(stats[i, k], weight[i], are_chances)
    for leaf in range(count):
        for k in range(width):
            slopes[leaf, k] /= -(bends[leaf, k] + ridge)
    return slopes
