"""Lawson and Hanson's active-set method, one row at a time.

`active` lists the words in use, and `lower` is the Cholesky factor of their Gram matrix.
"""

import numpy as np

from jointfit.compiler import compiled

# Words that depend on those in use get this pivot. The long step that results drops one of them.
LEAST_PIVOT = 1e-10
TOLERANCE = 1e-9
ROUNDS_PER_WORD = 4


@compiled
def _factor(gram: np.ndarray, active: np.ndarray, lower: np.ndarray, first: int, stop: int) -> None:
    """Compute the factor's rows from `first` to `stop`."""
    for i in range(first, stop):
        for j in range(i + 1):
            rest = gram[active[i], active[j]]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if j < i:
                lower[i, j] = rest / lower[j, j]
            else:
                lower[i, i] = np.sqrt(max(rest, LEAST_PIVOT * gram[active[i], active[i]]))


@compiled
def _solve(lower: np.ndarray, values: np.ndarray, count: int) -> None:
    for i in range(count):
        for j in range(i):
            values[i] -= lower[i, j] * values[j]
        values[i] /= lower[i, i]
    for i in range(count - 1, -1, -1):
        values[i] /= lower[i, i]
        for j in range(i):
            values[j] -= lower[i, j] * values[i]


@compiled
def pursue(
    gram: np.ndarray, products: np.ndarray, alpha: float, signed: bool, most: int
) -> np.ndarray:
    """With `most` at 0 this is the lasso, whose codes may not change sign while in use."""
    n_words = len(gram)
    codes, lower = np.zeros(products.shape), np.empty((n_words, n_words))
    active, sign = np.empty(n_words, np.int64), np.empty(n_words)
    slack, goal = np.empty(n_words), np.empty(n_words)
    for row in range(len(products)):
        count, floor = 0, alpha
        for word in range(n_words):
            floor = max(floor, alpha + TOLERANCE * abs(products[row, word]))
        for _ in range(most or ROUNDS_PER_WORD * n_words):
            for word in range(n_words):
                slack[word] = products[row, word]
            for i in range(count):
                used, code = active[i], codes[row, active[i]]
                for word in range(n_words):
                    slack[word] -= code * gram[used, word]
            for i in range(count):
                slack[active[i]] = 0.0
            best, largest = -1, floor
            for word in range(n_words):
                gain = abs(slack[word]) if signed else slack[word]
                if gain > largest:
                    best, largest = word, gain
            if best < 0:
                break
            active[count], sign[best] = best, np.sign(slack[best])
            _factor(gram, active, lower, count, count + 1)
            count += 1
            while count:
                for i in range(count):
                    goal[i] = products[row, active[i]] - alpha * sign[active[i]]
                _solve(lower, goal, count)
                # Go towards the goal until a code reaches zero, and drop that word.
                length, dropped = 1.0, -1
                for i in range(0 if most else count):
                    if sign[active[i]] * goal[i] < 0:
                        reach = codes[row, active[i]] / (codes[row, active[i]] - goal[i])
                        if reach < length:
                            length, dropped = reach, i
                for i in range(count):
                    codes[row, active[i]] += length * (goal[i] - codes[row, active[i]])
                if dropped < 0:
                    break
                count -= 1
                codes[row, active[dropped]], active[dropped] = 0.0, active[count]
                _factor(gram, active, lower, dropped, count)
    return codes


@compiled
def solve_supported(gram: np.ndarray, support: np.ndarray, values: np.ndarray) -> np.ndarray:
    n_words = len(gram)
    solutions, lower = np.zeros(values.shape), np.empty((n_words, n_words))
    active, part = np.empty(n_words, np.int64), np.empty(n_words)
    for row in range(len(values)):
        count = 0
        for word in range(n_words):
            if support[row, word]:
                active[count], part[count] = word, values[row, word]
                count += 1
        _factor(gram, active, lower, 0, count)
        _solve(lower, part, count)
        for i in range(count):
            solutions[row, active[i]] = part[i]
    return solutions
