"""Compiled leaves of the Z steps. Importing this module imports Numba."""

import numpy as np

from jointfit.compiler import compiled


@compiled
def newton_directions(
    jacobian: np.ndarray,
    gradient: np.ndarray,
    diagonal: np.ndarray,
    coupling: np.ndarray,
    mu: float,
) -> np.ndarray:
    """Solve ``(J' H J + mu I) step = -gradient`` for each row, by Cholesky in float64.

    ``H = diag(diagonal) - outer(coupling, coupling)``; a `coupling` with no columns is zero.
    `jacobian` is J', of shape (rows or 1, width, outputs).
    """
    n_rows, width = gradient.shape
    steps = np.empty_like(gradient)
    lower = np.empty((width, width))
    coupled = np.empty(width)
    step = np.empty(width)
    for row in range(n_rows):
        J = jacobian[row if len(jacobian) > 1 else 0]
        for i in range(width):
            total = 0.0
            for k in range(coupling.shape[1]):
                total += J[i, k] * coupling[row, k]
            coupled[i] = total
            for j in range(i + 1):
                total = -coupled[i] * coupled[j]
                for k in range(diagonal.shape[1]):
                    total += J[i, k] * diagonal[row, k] * J[j, k]
                for k in range(j):
                    total -= lower[i, k] * lower[j, k]
                # H is semidefinite, so a pivot below mu is rounding error.
                lower[i, j] = np.sqrt(max(total, 0.0) + mu) if i == j else total / lower[j, j]
            total = -gradient[row, i]
            for k in range(i):
                total -= lower[i, k] * step[k]
            step[i] = total / lower[i, i]
        for i in range(width - 1, -1, -1):
            total = step[i]
            for k in range(i + 1, width):
                total -= lower[k, i] * step[k]
            step[i] = total / lower[i, i]
            steps[row, i] = step[i]
    return steps


@compiled
def cheapest_leaves(
    anchor: np.ndarray,
    targets: np.ndarray,
    children: np.ndarray,
    boxes: np.ndarray,
    values: np.ndarray,
    mu: float,
) -> np.ndarray:
    """Return, for each row, the leaf with the least ``||target - value||^2 + mu * distance^2``.

    `boxes` has shape (nodes, 2, width), and a node's box holds those of its leaves. So the
    distance to it bounds their cost, and most of the tree is never visited.
    """
    best = np.zeros(len(anchor), np.int64)
    nodes = np.empty(len(children), np.int64)
    bounds = np.empty(len(children))
    for row in range(len(anchor)):
        least = np.inf
        nodes[0], bounds[0], depth = 0, -1.0, 1
        if children[0, 0] < 0:
            continue
        while depth:
            depth -= 1
            node, cost = nodes[depth], bounds[depth]
            if cost >= least:
                continue
            if children[node, 0] < 0:
                for k in range(targets.shape[1]):
                    cost += (targets[row, k] - values[node, k]) ** 2
                if cost < least:
                    least, best[row] = cost, node
                continue
            for side in range(2):
                child, square = children[node, side], 0.0
                for j in range(anchor.shape[1]):
                    z = anchor[row, j]
                    square += max(boxes[child, 0, j] - z, z - boxes[child, 1, j], 0.0) ** 2
                nodes[depth + side], bounds[depth + side] = child, mu * square
            if bounds[depth] < bounds[depth + 1]:  # visit the nearer child first
                nodes[depth], nodes[depth + 1] = nodes[depth + 1], nodes[depth]
                bounds[depth], bounds[depth + 1] = bounds[depth + 1], bounds[depth]
            depth += 2
    return best


@compiled
def cheapest_codes(
    gram: np.ndarray,
    linear: np.ndarray,
    lower: np.ndarray,
    centres: np.ndarray,
    starts: np.ndarray,
    exact: bool,
) -> np.ndarray:
    """Lower each row's ``z' gram z / 2 - linear' z`` over codes z of zeros and ones.

    Up to a constant, that is ``||lower' z - centre||^2 / 2``. `starts` has shape (rows, any, bits).
    """
    best = np.empty_like(linear)
    for row in range(len(best)):
        least = np.inf
        for start in starts[row]:
            code = _flip_while_gaining(gram, linear[row], start.copy())
            cost = np.sum((code @ lower - centres[row]) ** 2)
            if cost < least:
                least, best[row] = cost, code
        if exact:
            _branch_and_bound(lower, centres[row], best[row], least)
    return best


@compiled
def _flip_while_gaining(gram: np.ndarray, linear: np.ndarray, code: np.ndarray) -> np.ndarray:
    slope = gram @ code - linear
    while True:
        bit, least = -1, 0.0
        for j in range(len(code)):
            change = (1 - 2 * code[j]) * slope[j] + (0.5 + 1e-9) * gram[j, j]
            if change < least:
                bit, least = j, change
        if bit < 0:
            return code
        for j in range(len(code)):
            slope[j] += (1 - 2 * code[bit]) * gram[bit, j]
        code[bit] = 1 - code[bit]


@compiled
def _branch_and_bound(
    lower: np.ndarray, centre: np.ndarray, best: np.ndarray, least: float
) -> None:
    """Overwrite `best` with the cheapest code. Term j depends on the bits from j on alone."""
    width = len(best)
    code, tried, spent = np.zeros(width), np.zeros(width, np.int64), np.zeros(width + 1)
    j = width - 1
    while j < width:
        if tried[j] == 2:
            tried[j] = 0
            j += 1
            continue
        gap = -centre[j]
        for i in range(j + 1, width):
            gap += lower[i, j] * code[i]
        nearer = gap + lower[j, j] / 2 < 0
        code[j] = 1.0 if nearer != (tried[j] == 1) else 0.0
        spent[j] = spent[j + 1] + (gap + lower[j, j] * code[j]) ** 2
        tried[j] += 1
        if spent[j] >= least:
            tried[j] = 2
        elif j:
            j -= 1
        else:
            least, best[:] = spent[0], code
