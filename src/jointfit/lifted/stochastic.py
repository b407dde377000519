"""The trace norm's subspace step on sparse or many rows: stochastic steps on the factors.

They minimise ``f(U @ V.T) + alpha * (||U||^2 + ||V||^2) / 2``, as `factor_steps` does. A few passes
come within a few percent of the optimum, for which L-BFGS needs dozens; it then does better.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from jointfit.lifted.batches import Batches, Sample
from jointfit.lifted.covariance import redundancy
from jointfit.lifted.low_rank import LowRank, diagonalize
from jointfit.lifted.problem import Problem
from jointfit.lifted.products import csr_parts
from jointfit.rows import Place
from jointfit.rows.local import block_cuts
from jointfit.rows.threads import serial_blas

# Dense rows pay from this many values on, counting at most `WIDE` in a row.
LEAST_SPARSE_ROWS, LEAST_DENSE_VALUES, WIDE = 2000, 1_200_000, 128
# The steps run in one process, which more workers than this outrun with whole passes.
MOST_WORKERS = 4
# One rate suits columns whose entries differ in size by at most this factor.
MOST_SPREAD = 30.0
# Strongly correlated features need the preconditioner that only L-BFGS has, unless most of their
# values are zero.
MOST_REDUNDANCY, MOST_DENSITY = 10.0, 0.15
# In units of ``sqrt(size of a score / norm of a row of X)``: the length of a row's first step, and
# the entries of a new column of V. The constant feature is in those units times that norm.
RATE, FRESH_SIZE, CONSTANT = 0.18, 0.1, 0.3
# A run that raises the objective by more than its noise is repeated at a third of the rate.
TRIES, NOISE = 3, 0.05
# Bounds on a run's `excess`. A smaller one is put down to noise.
LEAST_EXCESS, MOST_EXCESS = 1.25, 3.0
# The shortest run has this many steps, or one pass if that is more.
LEAST_STEPS = 192
# A batch is cut into parts of at most this many rows, whether or not threads share them.
PART_ROWS = 512
# Rare columns cost more for each entry, so threads share out more ranges than one each.
RANGES_A_THREAD = 2


class Run(NamedTuple):
    """A point and its objective, with a Newton step for each atom's weight."""

    point: LowRank
    objective: float
    newton: np.ndarray


def stochastic_steps(problem: Problem) -> "StochasticSteps | None":
    """Return the steps for `problem`, if they pay there."""
    rows = problem.rows
    if rows.place is Place.DEVICE or rows.n_workers > MOST_WORKERS:
        return None
    least = LEAST_SPARSE_ROWS if rows.is_sparse else LEAST_DENSE_VALUES / min(rows.n_features, WIDE)
    if rows.n_rows < least:
        return None
    batches = Batches(rows, problem.center, problem.shape[1])
    # Sparse rows are not centred, so their mean must not dwarf their spread.
    offset = rows.is_sparse * problem.center.astype(float) ** 2
    used = problem.variance > 0
    if not used.any() or offset.sum() > problem.variance.sum():
        return None
    squares = (problem.variance + offset)[used] / np.maximum(batches.counts[used], 1)
    if squares.max() > MOST_SPREAD**2 * np.median(squares):
        return None
    is_full = batches.counts.mean() > MOST_DENSITY * len(batches.index)
    if (
        is_full
        and redundancy(rows, problem.center, problem.variance, problem.seed) > MOST_REDUNDANCY
    ):
        return None
    return StochasticSteps(problem, batches, float(np.sqrt(np.sum(problem.variance + offset))))


class StochasticSteps:
    """Runs of RMSprop steps, whose rate falls to zero.

    On sparse rows, a step moves only the rows of U that its batch has entries for, and each entry
    brings its share of that row's penalty.

    Attributes
    ----------
    excess : float
        The atoms' mean score after the last run, over alpha. A run that was too short ends near the
        optimum of an alpha so many times larger.
    """

    def __init__(self, problem: Problem, batches: Batches, row_norm: float) -> None:
        self.problem, self.batches = problem, batches
        self.random = np.random.default_rng(problem.seed)
        self.excess = 1.0
        score = np.sqrt(2 * problem.null_slope.value / problem.null_curvature.mass.sum()) or 1.0
        self.unit = float(np.sqrt(score / row_norm))
        # The value of the feature that carries the intercept.
        self.constant = CONSTANT * self.unit * row_norm
        # The ranges of columns that threads step, with equal shares of the entries.
        count = 1 if problem.rows.n_threads == 1 else RANGES_A_THREAD * problem.rows.n_threads
        shares = np.linspace(0, batches.counts.sum(), count + 1)[1:-1]
        bounds = np.searchsorted(np.cumsum(batches.counts), shares).tolist()
        self.ranges = list(pairwise([0, *bounds, problem.shape[0]]))

    def descend(
        self,
        alpha: float,
        start: LowRank,
        fresh: np.ndarray,
        before: float,
        length: int,
        deadline: float,
    ) -> Run | None:
        """Return the end of a run from `start`, or None if at every rate it rises from `before`.

        `fresh` holds the right vectors of new atoms. The run is `length` times as long as the
        shortest, but is hurried to end by `deadline`.
        """
        problem = self.problem
        for attempt in range(TRIES):
            rate = RATE * self.unit / length**0.5 / 3**attempt
            point = self._run(alpha, start, fresh, length, rate, deadline)
            model = problem.scores(point)
            slope = problem.slope(model, left=False)
            objective = slope.value + alpha * point.values.sum()
            if point.rank and objective < before * (1 + NOISE):
                break
        else:
            return None
        curvature = problem.sampled_curvature(model)
        scores = -np.vecdot(slope.right.T, point.right.T) / np.sqrt(point.values)
        bends = np.diag(curvature.within) * np.diag(curvature.along) / point.values**2
        # A run can leave all scores above or below alpha, which says nothing of any one atom.
        mean = float(np.average(scores, weights=point.values))
        self.excess = min(mean / alpha, MOST_EXCESS) if mean > LEAST_EXCESS * alpha > 0 else 1.0
        level = min(mean, self.excess * alpha)
        return Run(point, objective, (scores - level) / (abs(bends) + problem.ridge + 1e-30))

    def _run(
        self,
        alpha: float,
        point: LowRank,
        fresh: np.ndarray,
        length: int,
        rate: float,
        deadline: float,
    ) -> LowRank:
        problem, dtype = self.problem, self.batches.rows.dtype
        U, V = point.factors()
        U = np.hstack([U, np.zeros((len(U), fresh.shape[1]), dtype)], dtype=dtype)
        V = np.hstack([V, fresh * FRESH_SIZE * self.unit * len(V) ** 0.5])
        offset = problem.center * problem.rows.is_sparse
        intercept = point.intercept - V @ (offset @ U)
        factors = _Factors(self, alpha, U, np.c_[V, intercept / self.constant].astype(dtype))
        count, start = length * max(LEAST_STEPS, len(self.batches)), time.perf_counter()
        with serial_blas():
            for step, batch in enumerate(islice(self.batches.shuffled(self.random), count)):
                spent = (time.perf_counter() - start) / max(deadline - start, 1e-9)
                if (left := 1 - max(step / count, spent)) <= 0:
                    break
                factors.step(*batch, left * rate)
        if not (np.isfinite(factors.left_squares).all() and np.isfinite(factors.V).all()):
            return point
        V, intercept = factors.V[:, :-1], factors.V[:, -1] * self.constant
        if problem.loss.shift_invariant:
            # The loss is flat along a shift of all rows of V, so the penalty puts it at zero.
            V = V - V.mean(axis=0)
        return diagonalize(factors.U, V, intercept + V @ (offset @ factors.U), dtype)[0]


class _Factors:
    """U, and V with the intercept as a last column, as the steps change them in place."""

    def __init__(self, steps: StochasticSteps, alpha: float, U: np.ndarray, V: np.ndarray) -> None:
        from jointfit.lifted import kernels

        self.kernels, self.steps, self.problem, self.alpha = kernels, steps, steps.problem, alpha
        self.U, self.V = np.ascontiguousarray(U), np.ascontiguousarray(V)
        counts = steps.batches.counts
        self.U[counts == 0] = 0
        self.left_squares, self.right_squares = np.zeros(len(U)), np.zeros(len(V))
        self.penalties, self.latest = alpha / np.maximum(counts, 1), np.full(len(U), -1, np.int32)

    def step(self, sample: Sample, batch: np.ndarray, rate: float) -> None:
        kernels, X, rank = self.kernels, sample.X, self.U.shape[1]
        parts = [batch[a:b] for a, b in pairwise(block_cuts(len(batch), PART_ROWS))]
        is_shared = len(parts) > 1
        sums = self._map(partial(self._gradients, sample), parts, is_shared)
        lefts, rights = zip(*sums, strict=True)
        penalty = self.alpha * len(batch) / len(self.steps.batches.index)
        right = sum(rights[1:], rights[0])
        if isinstance(X, np.ndarray):
            left = sum(lefts[1:], lefts[0])
            kernels.dense_step(self.U, left, self.left_squares, rate, penalty, rank)
        else:
            given = csr_parts(X), batch, np.concatenate(lefts), self.U
            state = self.left_squares, rate, self.penalties, self.latest
            ranges = self.steps.ranges if is_shared else [(0, len(self.U))]
            self._map(partial(kernels.sparse_step, *given, *state), ranges, is_shared)
        kernels.dense_step(self.V, right, self.right_squares, rate, penalty, rank)

    def _gradients(self, sample: Sample, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradients in U, or for sparse rows in ``X @ U``, and in V."""
        X, U, V, problem = sample.X, self.U, self.V, self.problem
        projected = np.empty((len(rows), V.shape[1]), V.dtype)
        projected[:, -1] = self.steps.constant * problem.fit_intercept
        if isinstance(X, np.ndarray):
            X = X[rows]
            projected[:, :-1] = X @ U
        else:
            self.kernels.project(csr_parts(X), rows, U, projected)
        _, residual = problem.loss.residuals(projected @ V.T, sample.y[rows], sample.weight[rows])
        pulled = residual @ V[:, :-1]
        return X.T @ pulled if isinstance(X, np.ndarray) else pulled, residual.T @ projected

    def _map(self, function: Callable, items: list, is_shared: bool) -> list:
        return self.problem.rows.on_threads(function, items) if is_shared else [function(*items)]
