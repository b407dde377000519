"""The automatic choice of alpha: walk down the path until held-out rows stop gaining."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jointfit.lifted.loop import Limits, Search, solve
from jointfit.lifted.problem import Problem
from jointfit.lifted.scores import Scores, residual_tiles
from jointfit.losses import DualLoss, Softmax, Squared
from jointfit.losses.base import inverse
from jointfit.rows import Array, Block, Rows, namespace

FOLDS = 5
# Folds are scored until they hold this many rows, so that small data is cross-validated.
ENOUGH_ROWS = 1000
STEP = 0.6
WALK_TOL = 0.01
# The held-out error settles long before a nearly separable problem can be certified.
WALK_STEPS = 40
# Changes in the held-out error, as shares of the error at W = 0.
LEAST_GAIN, CLEAR_LOSS = 1e-3, 2e-3
# On nearly separable classes, the Brier score goes on gaining from sharper probabilities alone,
# at alphas that cost ever more. So the walk also ends once the error rate has settled.
SETTLED_STEPS = 3
NEARLY_SEPARABLE = 0.25


def held_out_masks(usable: np.ndarray, strata: np.ndarray | None, seed: int) -> list[np.ndarray]:
    """Return random folds of the `usable` rows, which share out each stratum evenly."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(usable))
    if len(order) < 2:
        return []
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    fold = np.full(len(usable), -1)
    fold[order] = np.arange(len(order)) % FOLDS
    count = min(FOLDS, len(order), -(-ENOUGH_ROWS * FOLDS // len(order)))
    return [fold == index for index in range(count)]


def choose_alpha(
    problem: Problem,
    largest_alpha: float,
    make_search: Callable[[Rows], Search],
    masks: list[np.ndarray],
    limits: Limits,
) -> tuple[float, Any]:
    """Return the alpha that suits the rows of `masks` best, and one fold's solution there.

    The error is the squared residual: the Brier score of a classifier, which follows accuracy
    more closely than the log loss does, and for a regressor one minus the mean R^2.
    """
    if not masks or largest_alpha == 0:
        return largest_alpha, None
    searches = [make_search(problem.rows.subset(~mask)) for mask in masks]
    held_out = [problem.rows.widened().subset(mask) for mask in masks]
    limits = replace(
        limits, tol=max(limits.tol, WALK_TOL), max_iter=min(limits.max_iter, WALK_STEPS)
    )
    origin = np.zeros(problem.shape[0])

    def errors() -> Array:
        return sum(
            rows.total_weight * rows.map_sum(_errors, problem.loss, fold.solution().scores(origin))
            for fold, rows in zip(searches, held_out, strict=True)
        )

    def error_rate() -> float:
        pairs = zip(searches, held_out, strict=True)
        rates = [rows.map_sum(_wrong, fold.solution().scores(origin)) for fold, rows in pairs]
        return float(np.mean(rates))

    null = errors()
    units = null if isinstance(problem.loss, Squared) else np.full_like(null, null.mean())
    varies = units > 1e-20 * units.max()
    if not varies.any():
        return largest_alpha, None
    # A small feature enters only at an alpha as much smaller, so a plateau above that can end.
    spreads = np.sqrt(problem.variance[problem.variance > 1e-20 * problem.variance.max()])
    all_in = largest_alpha * np.quantile(spreads, 0.1) / spreads.max()
    best, least, misses, idle = (largest_alpha, None), 1.0, 0, 0
    alpha, least_rate, settled = largest_alpha, 1.0, 0
    while alpha > 1e-6 * all_in and misses < 2 and idle < 4 and settled < SETTLED_STEPS:
        alpha *= STEP
        reasons = [solve(fold, alpha, limits).reason for fold in searches]
        error = float(np.mean(errors()[varies] / units[varies]))
        misses = misses + 1 if error > least + CLEAR_LOSS and alpha < 10 * all_in else 0
        idle += alpha < all_in
        if error < least - LEAST_GAIN:
            best, least, idle = (alpha, searches[0].solution()), error, 0
        if isinstance(problem.loss, Softmax) and alpha < all_in and error < NEARLY_SEPARABLE:
            rate = error_rate()
            settled = 0 if rate < least_rate - 2 * LEAST_GAIN else settled + 1
            least_rate = least_rate if settled else rate
        if "max_time" in reasons:
            break
    return best


def _wrong(block: Block, model: Scores) -> Array:
    """The weight of the rows whose own class, the one negative residual, is not the likeliest."""
    total, xp = 0.0, namespace(block.weight)
    for tile in residual_tiles(block, Softmax(), model):
        own = tile.weight + xp.min(tile.residual, axis=1)
        total += xp.sum(xp.where(own < xp.max(tile.residual, axis=1), tile.weight, 0.0))
    return total


def _errors(block: Block, loss: DualLoss, model: Scores) -> Array:
    return sum(
        namespace(tile.weight).sum(tile.residual**2 * inverse(tile.weight), axis=0)
        for tile in residual_tiles(block, loss, model)
    )
