"""What held-out rows decide: alpha, how long to train, and the threshold."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jointfit.holdout import Split, enough_splits, random_folds
from jointfit.lifted.loop import Limits, Search, solve
from jointfit.lifted.problem import Problem
from jointfit.lifted.scores import Scores, residual_tiles
from jointfit.losses import DualLoss, Softmax
from jointfit.rows import Array, Block, Place, Rows, namespace, stack_rows

FOLDS = 5
# Folds are scored until they hold this many rows, so that small data is cross-validated.
ENOUGH_ROWS = 1000
# A fold of dense rows in memory is a copy if it has at most this many values.
MOST_COPIED_ENTRIES = 2**23
# The factor from one alpha to the next, and a bolder one while each gains more than the last.
STEP, STRIDE, LEAST_STEP = 0.5, 0.35, 0.9
# The held-out error settles long before a fit could be certified.
ROUGH_TOL, ROUGH_ROUNDS, ROUGH_STEPS = 0.1, 3, 40
MOST_ROUNDS = 30
# Changes in the held-out error, as shares of the error at W = 0.
LEAST_GAIN, CLEAR_LOSS = 1e-3, 2e-3
# On nearly separable classes, the Brier score goes on gaining from sharper probabilities alone,
# at alphas that cost ever more. So the walk also ends once the error rate has settled.
NEARLY_SEPARABLE = 0.25
# Below this error the Brier score of classes is flat around its lowest point, so the walk strides.
SHARPENING = 0.5
# With about as many features as rows, it can even gain while the error rate rises. The training
# rows' rate is then below this share of that, and the most accurate alpha is taken.
SEPARATED_SHARE = 0.1
MOST_SCORES = 2**22

# Models by the numbers of their folds.
Solutions: TypeAlias = dict[int, Any]


class Scored(NamedTuple):
    """The indices of held-out rows, and a model's scores of them."""

    rows: np.ndarray
    scores: np.ndarray


def random_splits(
    units: np.ndarray, classes: np.ndarray | None, weight: np.ndarray | None, seed: int
) -> list[Split]:
    """Return as many random folds of the rows with weight as hold out enough evidence."""
    usable = np.arange(len(units)) if weight is None else np.flatnonzero(weight)
    folds = random_folds(units[usable], None if classes is None else classes[usable], FOLDS, seed)
    splits = (Split(usable[train], usable[test]) for train, test in folds)
    return enough_splits(splits, ENOUGH_ROWS, units, classes, weight)


def first_splits(splits: list[Split], n_rows: int) -> list[Split]:
    """Return the first of a user's splits, as many as hold out enough rows."""
    splits = [Split(train, np.unique(test)) for train, test in splits[:FOLDS]]
    return enough_splits(splits, ENOUGH_ROWS, np.arange(n_rows), None)


def training_rows(rows: Rows, index: np.ndarray) -> Rows:
    """Return the rows of `index`: as a copy where that is small, else by zero weights."""
    is_small = not rows.is_sparse and len(index) * rows.n_features <= MOST_COPIED_ENTRIES
    if rows.place is Place.MEMORY and is_small:
        return rows.take(index).copied()
    chosen = np.zeros(rows.n_rows, bool)
    chosen[index] = True
    return rows.subset(chosen)


def held_out_scores(problem: Problem, test: np.ndarray, solution: Any, share: float = 1) -> Scored:
    """Score the rows `test`, or as many as `share` of the memory for scores holds."""
    size = int(share * MOST_SCORES / problem.shape[1]) + 1
    index = np.sort(np.random.default_rng(problem.seed).permutation(test)[:size])
    model, rows = _model(problem, solution), problem.rows.take(index)
    scores = rows.collect(lambda block: stack_rows([part for _, part in model.tiles(block)]))
    return Scored(index, scores)


def rough(limits: Limits) -> Limits:
    """Return the limits of a fit that only has to predict as the optimum does."""
    tol, max_iter = max(limits.tol, ROUGH_TOL), min(limits.max_iter, ROUGH_STEPS)
    return replace(limits, tol=tol, max_iter=max_iter, rounds=ROUGH_ROUNDS, certify=False)


class Folds:
    """Searches on parts of a problem's rows, each judged on the rows that it lacks.

    The error is a share of that at W = 0: for least squares, one minus the mean R^2.

    Attributes
    ----------
    best : dict
        Each fold's model with the least error so far.
    rounds : int
        The subspace steps that a fit to all rows should take from there.
    timed_out : bool
        Whether the deadline cut a choice short.
    """

    def __init__(
        self,
        problem: Problem,
        splits: list[Split],
        make_search: Callable[[Rows], Search],
        limits: Limits,
    ) -> None:
        self.problem, self.limits, self.timed_out = problem, limits, False
        self.searches = [make_search(training_rows(problem.rows, train)) for train, _ in splits]
        self.tests = [split.test for split in splits]
        self.held_out = [problem.rows.take(test) for test in self.tests]
        self.judged: Solutions = {}
        self.models: dict[int, Scores] = {}
        self.best = self._solutions()
        null = self._errors(self.best)
        self.units = null if problem.loss.has_units else np.full_like(null, null.mean())
        self.least, self.rounds = 1.0, 1

    def choose_alpha(self, largest: float) -> float:
        """Walk down the path from `largest` until the error stops falling."""
        if not self.units.any():
            return largest
        # A small feature enters only at an alpha as much smaller, so a plateau above that can end.
        variance = self.problem.variance
        spreads = np.sqrt(variance[variance > 1e-20 * variance.max()])
        all_in = largest * np.quantile(spreads, 0.1) / spreads.max()
        alphas, errors, best = [largest], [1.0], 0
        idle, misses = 0, 0
        most_accurate = 1.0, largest, self.best
        while alphas[-1] > 1e-6 * all_in and idle < 3 and misses < 2:
            gains = -np.diff(errors[-3:])
            is_steep = len(gains) == 2 and gains[1] > max(gains[0], 0.02)
            is_sharpening = self.problem.loss.shift_invariant and errors[-1] < SHARPENING
            alpha = alphas[-1] * (STRIDE if is_steep or is_sharpening else STEP)
            solutions = self._solve(alpha, rough(self.limits))
            # The walk must not outrun its fits, so it goes on from the alpha that they reached.
            excess = float(np.mean([search.excess for search in self.searches]))
            alphas.append(alpha := min(alpha * excess, LEAST_STEP * alphas[-1]))
            errors.append(error := self._error(solutions))
            idle += alpha < all_in
            if error < self.least - LEAST_GAIN:
                self.rounds = 1 + (excess > 1)
                self.best, self.least = solutions, error
                best, idle = len(errors) - 1, 0
            is_worse = error > self.least + CLEAR_LOSS and alpha < 10 * all_in
            misses = misses + 1 + (alpha < all_in) if is_worse else 0
            if self.timed_out:
                break
            if not self.problem.loss.shift_invariant:
                continue
            rate, least_rate = self._error_rate(solutions), most_accurate[0]
            if rate < least_rate:
                most_accurate = rate, alpha, solutions
            elif best == len(errors) - 1 and self._fits_noise(rate, least_rate):
                _, alpha, self.best = most_accurate
                self.least = self._error(self.best)
                return alpha
            is_settled = rate >= least_rate - 2 * LEAST_GAIN
            if is_settled and alpha < all_in and errors[-2] < NEARLY_SEPARABLE:
                break
        return _lowest(alphas, errors, best)

    def train(self, alpha: float) -> None:
        """Train at `alpha` while the error falls."""
        self.best = self._solve(alpha, rough(self.limits))
        self.least, rounds = self._error(self.best), 0
        while rounds < MOST_ROUNDS and not self.timed_out:
            solutions = self._solve(alpha, replace(self.limits, rounds=1, certify=False))
            error = self._error(solutions)
            if error > self.least - LEAST_GAIN:
                break
            self.best, self.least, rounds = solutions, error, rounds + 1
        self.rounds = max(rounds, 1)

    def attempt(self, alpha: float) -> float:
        """Fit roughly at `alpha`, keep the models if they are the best, and return their gain."""
        solutions = self._solve(alpha, rough(self.limits))
        error = self._error(solutions)
        if (gain := self.least - error) > LEAST_GAIN:
            self.best, self.least = solutions, error
        return gain

    def scores(self) -> Scored:
        """Return the best models' scores of held-out rows."""
        pairs = zip(self.tests, self.best.values(), strict=True)
        parts = [held_out_scores(self.problem, *pair, 1 / len(self.best)) for pair in pairs]
        return Scored(*map(np.concatenate, zip(*parts, strict=True)))

    def _solve(self, alpha: float, limits: Limits) -> Solutions:
        for fold, search in enumerate(self.searches):
            own = replace(limits, may_grow=self._keeps_up(fold))
            self.timed_out |= solve(search, alpha, own).reason == "max_time"
        return self._solutions()

    def _keeps_up(self, fold: int) -> Callable[[Search], bool]:
        """Return a test of whether a search is not clearly behind its fold's best.

        Below the best alpha, hundreds of atoms fit noise, and would cost more than the whole walk.
        """
        best = cache(lambda: self._error({fold: self.best[fold]}))
        return lambda search: self._error({fold: search.solution()}) <= best() + CLEAR_LOSS

    def _standard_error(self, rate: float) -> float:
        return float(np.sqrt(max(rate * (1 - rate), 0) / sum(map(len, self.tests))))

    def _fits_noise(self, rate: float, least_rate: float) -> bool:
        """Whether the folds separate their own rows, and held-out ones have clearly lost by it."""
        if rate <= least_rate + self._standard_error(rate):
            return False
        search = self.searches[0]
        return bool(search.problem.rows.map_sum(_wrong, search.scores()) < SEPARATED_SHARE * rate)

    def _solutions(self) -> Solutions:
        return {fold: search.solution() for fold, search in enumerate(self.searches)}

    def _mean(self, function: Callable[..., Array], solutions: Solutions, *given: Any) -> Array:
        if solutions is not self.judged:
            # Blocks keep a model's projection while it lives, so a second measure reads no X.
            models = {fold: _model(self.problem, found) for fold, found in solutions.items()}
            self.judged, self.models = solutions, models
        means = [
            self.held_out[fold].map_sum(function, model, *given)
            for fold, model in self.models.items()
        ]
        return np.average(means, 0, [self.held_out[fold].total_weight for fold in solutions])

    def _errors(self, solutions: Solutions) -> np.ndarray:
        return self._mean(_errors, solutions, self.problem.loss)

    def _error(self, solutions: Solutions) -> float:
        varies = self.units > max((100 * self.problem.eps) ** 2, 1e-20) * self.units.max()
        ratios = self._errors(solutions)[varies] / self.units[varies]
        return float(ratios.mean()) if varies.any() else 1.0

    def _error_rate(self, solutions: Solutions) -> float:
        return float(self._mean(_wrong, solutions))


def _lowest(alphas: list[float], errors: list[float], best: int) -> float:
    """Return the lowest point of the parabola in log(alpha) through `best` and its neighbours."""
    if not 0 < best < len(alphas) - 1 or errors[best + 1] <= errors[best]:
        return alphas[best]
    around = slice(best - 1, best + 2)
    a, b, _ = np.polyfit(np.log(np.divide(alphas[around], alphas[best])), errors[around], 2)
    return (
        float(alphas[best] * np.exp(-b / (2 * a)))
        if errors[best - 1] > errors[best]
        else alphas[best]
    )


def _model(problem: Problem, solution: Any) -> Scores:
    """Return a solution as scores of centred rows, in which float32 loses no digits."""
    centred = solution._replace(intercept=solution.intercept + solution.apply(problem.center))
    return centred.scores(problem.center)


def _wrong(block: Block, model: Scores) -> Array:
    """The weight of the rows whose own class, the one negative residual, is not the likeliest."""
    total, xp = 0.0, namespace(block.weight)
    for tile in residual_tiles(block, Softmax(), model):
        own = tile.weight + xp.min(tile.residual, axis=1)
        total += xp.sum(xp.where(own < xp.max(tile.residual, axis=1), tile.weight, 0.0))
    return total


def _errors(block: Block, model: Scores, loss: DualLoss) -> Array:
    tiles = residual_tiles(block, loss, model)
    return sum(loss.errors(tile.residual, tile.y, tile.weight, tile.scores) for tile in tiles)
