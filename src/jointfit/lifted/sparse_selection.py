"""The choice of `sparse_alpha` on held-out rows."""

from typing import cast

import numpy as np

from jointfit.lifted.composite import CompositeSearch
from jointfit.lifted.selection import CLEAR_LOSS, LEAST_GAIN, Folds

# The factors from one sparse_alpha to the next, and from one alpha to the next.
SPARSE_STEP, ALPHA_STEP = 0.6, 1.5
MOST_STEPS = 12

Penalties = tuple[float, float]


def choose_sparse_alpha(folds: Folds, alpha: float, moves_alpha: bool) -> Penalties:
    """Return the best alpha and sparse_alpha, from folds fitted at `alpha` without entries.

    Entries take over work from the low rank, whose best alpha then rises. So the walk begins above
    it, and moves the two in turn. The result is infinite unless entries clearly gain.
    """
    plain = folds.best, folds.least
    if not alpha or folds.timed_out:
        return alpha, np.inf
    steepest = np.mean([search.steepest_entry() for search in _restarted(folds, np.inf)])
    # The fits that follow are compared with each other first, since they train for longer.
    folds.least = np.inf
    found = alpha * ALPHA_STEP**moves_alpha, float(steepest) * SPARSE_STEP
    found = _walk(folds, found, (1, SPARSE_STEP))
    while moves_alpha and not folds.timed_out:
        moved = _walk(folds, found, (ALPHA_STEP, 1))
        if moved == found and found[0] == alpha * ALPHA_STEP:
            moved = _walk(folds, found, (1 / ALPHA_STEP, 1), most=1)
        if moved == found:
            break
        if (found := _walk(folds, moved, (1, SPARSE_STEP))) == moved:
            break
    if folds.least < plain[1] - CLEAR_LOSS:
        return found
    folds.best, folds.least = plain
    return alpha, np.inf


def _walk(folds: Folds, start: Penalties, factors: Penalties, most: int = MOST_STEPS) -> Penalties:
    """Multiply the penalties by `factors` while the error falls, and return the best."""
    searches, best, here = _restarted(folds, start[1]), start, start
    for _ in range(most):
        here = here[0] * factors[0], here[1] * factors[1]
        for search in searches:
            search.set_sparse_alpha(here[1])
        gain = folds.attempt(here[0])
        best = here if gain > LEAST_GAIN else best
        # Under one entry for each output, they are too few to move the error.
        are_few = factors[1] < 1 and searches[0].entries.nnz < folds.problem.shape[1]
        if gain <= (-CLEAR_LOSS if are_few else LEAST_GAIN) or folds.timed_out:
            break
    return best


def _restarted(folds: Folds, sparse_alpha: float) -> list[CompositeSearch]:
    """Return the folds' searches, at their best models."""
    searches = cast(list[CompositeSearch], folds.searches)
    for search, solution in zip(searches, folds.best.values(), strict=True):
        search.set_sparse_alpha(sparse_alpha)
        search.restart(solution)
    return searches
