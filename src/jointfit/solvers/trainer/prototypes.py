"""Kernels for the passes through prototypes. Logits have the shape (prototypes, rows).

The backward passes take `arrays`: the centres and their gradient, then the layer's inputs as
`logits` has left them, and their gradient. Each returns the gradient in ``log(gamma)``.
"""

import math

import numpy as np

from jointfit.compiler import part_of_kernel
from jointfit.losses.kernels import column_maxima, softmax_columns
from jointfit.maps.assignment import LEAST_SHARE

ZERO, ONE, TWO = np.float32(0), np.float32(1), np.float32(2)
# A logit this far below the largest leaves a share of under 1e-4, which is taken for none.
NEGLIGIBLE = np.float32(9.5)
# Listing pays from this many prototypes on, while at most this share of runs of eight has an entry.
LEAST_LISTED, MOST_LISTED = 100, 0.35
LOWEST = np.float32(-1e30)


@part_of_kernel
def logits(centers: np.ndarray, gamma: np.float32, Z: np.ndarray, out: np.ndarray) -> None:
    """Write ``gamma * (2 centers @ Z - ||centers||^2)``, and leave `Z` times ``2 gamma``."""
    for j in range(len(Z)):
        for b in range(Z.shape[1]):
            Z[j, b] *= TWO * gamma
    np.dot(centers, Z, out)
    for k in range(len(out)):
        norm = ZERO
        for j in range(len(Z)):
            norm += centers[k, j] * centers[k, j]
        for b in range(Z.shape[1]):
            out[k, b] -= gamma * norm


@part_of_kernel
def share_out(out: np.ndarray) -> None:
    softmax_columns(out, np.ones(out.shape[1], np.float32))


@part_of_kernel
def through_shares(
    arrays: tuple, gamma: np.float32, shares: np.ndarray, G: np.ndarray
) -> np.float32:
    """Carry back `G`, the gradient in the shares."""
    centers, slope, Z, onward = arrays
    mean, in_gamma = np.zeros(G.shape[1], np.float32), ZERO
    for k in range(len(G)):
        for b in range(mean.size):
            mean[b] += shares[k, b] * G[k, b]
    for k in range(len(G)):
        for b in range(mean.size):
            G[k, b] = shares[k, b] * (G[k, b] - mean[b])
    np.dot(G, Z.T, slope)
    np.dot(centers.T, G, onward)
    for k in range(len(G)):
        total = ZERO
        for b in range(mean.size):
            total += G[k, b]
        for j in range(len(Z)):
            held = gamma * total * centers[k, j]
            in_gamma += centers[k, j] * (slope[k, j] - held)
            slope[k, j] -= TWO * held
    for j in range(len(Z)):
        for b in range(mean.size):
            onward[j, b] *= TWO * gamma
    return in_gamma


@part_of_kernel
def class_slopes(shares: np.ndarray, labels: tuple, G: np.ndarray) -> None:
    """Write the gradient in the shares of the log loss of each row's class's total share.

    `labels` has where each class's prototypes begin, the rows' classes, and their weights.
    """
    starts, y, weight = labels
    own = np.zeros(y.size, np.float32)
    for label in range(starts.size - 1):
        for k in range(np.uint64(starts[label]), np.uint64(starts[label + 1])):
            for b in range(y.size):
                G[k, b] = ONE if y[b] == np.float32(label) else ZERO
                own[b] += G[k, b] * shares[k, b]
    for b in range(y.size):
        own[b] = -weight[b] / (own[b] + np.float32(LEAST_SHARE))
    for k in range(len(G)):
        for b in range(y.size):
            G[k, b] *= own[b]


@part_of_kernel
def through_near(
    arrays: tuple, gamma: np.float32, out: np.ndarray, labels: tuple, near: tuple
) -> np.float32:
    """Carry back that loss from the logits `out`, by way of their `near_entries` alone."""
    (centers, slope, Z, onward), (starts, y, weight), (entries, top) = arrays, labels, near
    (n_axes, size), flat = Z.shape, out.ravel()
    total, own = np.zeros(size, np.float32), np.zeros(size, np.float32)
    shares = np.empty(entries.size, np.float32)
    for at in range(entries.size):
        k, b = divmod(entries[at], np.uint32(size))
        shares[at] = math.exp(flat[entries[at]] - top[b])
        total[b] += shares[at]
        own[b] += shares[at] if starts[int(y[b])] <= k < starts[int(y[b]) + 1] else ZERO
    by_row, drawn = np.empty((size, n_axes), np.float32), np.zeros((size, n_axes), np.float32)
    for b in range(size):
        own[b] /= total[b]
        total[b] = weight[b] / (total[b] * (own[b] + np.float32(LEAST_SHARE)))
        for j in range(n_axes):
            by_row[b, j] = Z[j, b]
    in_gamma = ZERO
    for at in range(entries.size):
        k, b = divmod(entries[at], np.uint32(size))
        if own[b] > ONE - np.float32(1e-4):  # the row is right beyond doubt
            continue
        is_own = starts[int(y[b])] <= k < starts[int(y[b]) + 1]
        grad_output = shares[at] * total[b] * (own[b] - ONE if is_own else own[b])
        in_gamma += grad_output * (flat[entries[at]] - top[b])
        for j in range(n_axes):
            part = grad_output * (by_row[b, j] - TWO * gamma * centers[k, j])
            slope[k, j] += part
            drawn[b, j] -= part
    for j in range(n_axes):
        for b in range(size):
            onward[j, b] = drawn[b, j]
    return in_gamma


@part_of_kernel
def near_entries(out: np.ndarray, labels: tuple) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat places of the logits that matter, and each row's largest logit.

    They are near that, or they are of the row's class and near the largest of those. Of hundreds
    of prototypes, that is mostly a handful. If too many are to be worth listing, none is.
    """
    starts, y, _ = labels
    size, n_classes = y.size, starts.size - 1
    top, own = np.full(size, LOWEST), np.full(size, LOWEST)
    pair, cut = np.empty((2, size), np.float32), np.empty(size, np.float32)
    for label in range(n_classes if len(out) >= LEAST_LISTED else 0):
        if starts[label] < starts[label + 1]:
            best = column_maxima(out[starts[label] : starts[label + 1]], pair)
            for b in range(size):
                top[b] = max(top[b], best[b])
                own[b] = best[b] if y[b] == np.float32(label) else own[b]
    # The comparisons vectorise, and their results are then skipped eight at a time.
    words = np.zeros(out.size // 8 + 1, np.uint64)
    flags = words.view(np.uint8)
    is_near, n_words = flags[: out.size].reshape(out.shape), 0
    for label in range(n_classes if len(out) >= LEAST_LISTED else 0):
        for b in range(size):
            cut[b] = (own[b] if y[b] == np.float32(label) else top[b]) - NEGLIGIBLE
        for k in range(np.uint64(starts[label]), np.uint64(starts[label + 1])):
            for b in range(size):
                is_near[k, b] = out[k, b] >= cut[b]
    busy = np.empty(words.size, np.uint32)
    for word in range(words.size):
        busy[n_words] = word
        n_words += words[word] != 0
    entries, count = np.empty(8 * n_words + 1, np.uint32), 0
    for word in busy[: n_words if n_words < MOST_LISTED * words.size else 0]:
        for at in range(8 * word, 8 * word + 8):
            entries[count] = at
            count += flags[at]
    return entries[:count], top
