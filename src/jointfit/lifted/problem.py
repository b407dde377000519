"""The smooth part of the objective, and the passes over the rows that evaluate it.

``f(W, b) = sum_i weight_i * loss((x_i - center) @ W + b, y_i) + ridge / 2 * ||W||_F^2``, where W
has shape (features, outputs). R is the matrix of weighted residuals, and ``G = X'R + ridge * W``
the gradient in W.
"""

import math
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from jointfit.lifted.covariance import SAMPLE_ROWS, Sketch, moments, sketch
from jointfit.lifted.entries import Entries
from jointfit.lifted.low_rank import LowRank
from jointfit.lifted.products import select, subtract_outer, transposed_times
from jointfit.lifted.scores import (
    DenseScores,
    FactoredScores,
    Projection,
    Scores,
    residual_tiles,
)
from jointfit.losses import DualLoss, Softmax
from jointfit.rows import Array, Block, Rows, beside, namespace

# float32 serves while a squared mean is below this many variances.
FLOAT32_OFFSET = 100.0


class Slope(NamedTuple):
    """f at ``W = U @ V.T``, with ``G @ V``, ``G.T @ U`` and the gradient in the intercept.

    `left` is 0 unless it was asked for, and so is `entries`: G where the model has sparse entries.
    """

    value: float
    left: np.ndarray
    right: np.ndarray
    intercept: np.ndarray
    entries: np.ndarray


class Curvature(NamedTuple):
    """Averages of the loss's Hessian at ``W = U @ V.T``, in terms of ``z = (x - center) @ U``.

    Each output weighs the rows by its diagonal entry of their Hessians.

    Attributes
    ----------
    mass : array of shape (outputs,)
        The sum of those weights.
    means : array of shape (outputs, rank)
        Each output's mean of z.
    within : array of shape (rank, rank)
        The covariance of z about those means, pooled over the outputs.
    along : array of shape (rank, rank)
        The mean of ``V.T @ Hessian @ V``.
    """

    mass: np.ndarray
    means: np.ndarray
    within: np.ndarray
    along: np.ndarray


class Problem:
    """A loss on rows, with the statistics that all fits to them share."""

    # A term of f that does not depend on the model.
    constant = 0.0
    # Whether a fixed sparse matrix is added to every model, and that matrix unless it is empty.
    has_sparse_part = False
    entries: Entries | None = None
    _latest: tuple[LowRank, FactoredScores] | None = None

    def __init__(
        self,
        rows: Rows,
        loss: DualLoss,
        outputs: int,
        *,
        fit_intercept: bool,
        ridge: float = 0.0,
        seed: int = 0,
    ) -> None:
        self.loss, self.shape = loss, (rows.n_features, outputs)
        self.fit_intercept, self.ridge, self.seed = fit_intercept, ridge, seed
        self._describe(rows)
        if rows.dtype == np.float32 and self._has_offset():
            self._describe(rows.widened())

    @cached_property
    def sketch(self) -> Sketch:
        return sketch(self.rows, self.center, self.variance, self.seed)

    @property
    def eps(self) -> float:
        return float(np.finfo(self.center.dtype).eps)

    @property
    def centres_outputs(self) -> bool:
        """Whether each row of the optimal W sums to zero, since the loss is flat along a shift.

        A ridge on its sum with sparse entries is not.
        """
        return self.loss.shift_invariant and not (self.ridge and self.has_sparse_part)

    def noise(self, value: float) -> float:
        """Return a bound on the rounding error in f where it is `value`."""
        size = abs(value) + math.sqrt(abs(value * self.null_slope.value))
        return self.eps * (2 * size + self.loss.rounds_like)

    def null_gradient_noise(self) -> float:
        """Return the size of G at W = 0 that rounding alone can explain, as for a constant y."""
        features = self.variance.sum() + self.center @ self.center
        residuals = 2 * self.null_slope.value + self.null_curvature.mass @ self.null_intercept**2
        return 4 * self.eps * float(np.sqrt(features * abs(residuals)))

    def origin(self) -> tuple[np.ndarray, np.ndarray | float]:
        """Return the x and y with which the user's intercept is ``y + b - x @ W``."""
        return self.center, 0.0

    def widened(self) -> "Problem":
        """Return the same problem, evaluated in float64."""
        return Problem(
            self.rows.widened(),
            self.loss,
            self.shape[1],
            fit_intercept=self.fit_intercept,
            ridge=self.ridge,
            seed=self.seed,
        )

    def plus(
        self, matrix: sparse.csr_array, plain: "Problem", penalty: float, intercept: np.ndarray
    ) -> "Problem":
        """Return the problem whose f at W is `penalty` plus that of `plain` at ``W + matrix``.

        `intercept` stands for the best one at W = 0.
        """
        twin = copy(self)
        twin.entries = Entries(matrix, self.center) if matrix.nnz else None
        twin.constant, twin.has_sparse_part = plain.constant + penalty, True
        twin.null_intercept = intercept if matrix.nnz else plain.null_intercept
        twin.null_slope, twin.null_curvature = plain.null_slope, plain.null_curvature
        if matrix.nnz:
            twin.null_slope, twin.null_curvature = twin.survey(twin._null(), left=False)
        return twin

    def projection(self, left: np.ndarray) -> Projection:
        return Projection(left, self.center)

    def factored(self, left: np.ndarray, right: np.ndarray, bias: np.ndarray) -> FactoredScores:
        return FactoredScores(self.projection(left), right, bias, self.entries)

    def scores(self, point: LowRank) -> FactoredScores:
        """Return the model of `point`. The last is kept, and with it the blocks' projections."""
        if self._latest is None or self._latest[0] is not point:
            self._latest = point, self.factored(*point.factors(), point.intercept)
        return self._latest[1]

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _latest=None)
        return twin

    def slope(self, model: FactoredScores, *, left: bool = True) -> Slope:
        """Evaluate f. Without `left`, a cached projection spares the pass from reading X."""
        return self._slope(model, *self.rows.map_sum(_factor_sums, self.loss, model, left, False))

    def survey(self, model: FactoredScores, *, left: bool = True) -> tuple[Slope, Curvature]:
        """Evaluate f and its curvature."""
        return self._survey(self.rows, model, left)

    def sampled_curvature(self, model: FactoredScores) -> Curvature:
        """Estimate the curvature from a few rows."""
        index = np.flatnonzero(self.rows.weights())
        index = np.random.default_rng(self.seed).permutation(index)[:SAMPLE_ROWS]
        return self._survey(self.rows.take(np.sort(index)), model, left=False)[1]

    def dense_slope(self, model: Scores) -> tuple[float, np.ndarray, np.ndarray]:
        """Return f, the rows of G in the model's columns, and the gradient in the intercept."""
        columns = model.columns if isinstance(model, DenseScores) else None
        value, gradient, totals = self.rows.map_sum(_dense_sums, self.loss, model, columns)
        if self.fit_intercept:
            subtract_outer(gradient, select(self.center, columns), totals)
        if self.ridge:
            weights = model.weights
            value += self.ridge / 2 * np.vdot(weights, weights)
            gradient += self.ridge * weights
        return float(value) + self.constant, gradient, totals * self.fit_intercept

    def _describe(self, rows: Rows) -> None:
        """Take the features' moments, and the best intercept at W = 0 with f there."""
        outputs = self.shape[1]
        self.rows, (self.mean, variance) = rows, moments(rows)
        self.center = (self.mean * self.fit_intercept).astype(rows.dtype)
        self.variance = variance if self.fit_intercept else variance + self.mean**2
        self.null_intercept = np.zeros(outputs)
        if self.fit_intercept:
            self.null_intercept = self.loss.best_constant(rows, outputs)
        if isinstance(self.loss, Softmax):
            # All rows of a class have the same loss at W = 0, so one can stand for them.
            shares = self.loss.mean_targets(rows, outputs)
            rows = Rows(np.zeros((outputs, 0), rows.dtype), np.arange(outputs), shares)
        self.null_slope, self.null_curvature = self._survey(rows, self._null(), left=False)

    def _null(self) -> FactoredScores:
        left, right = (np.zeros((size, 0)) for size in self.shape)
        return self.factored(left, right, self.null_intercept)

    def _survey(self, rows: Rows, model: FactoredScores, left: bool) -> tuple[Slope, Curvature]:
        *first, sums, second, along = rows.map_sum(_factor_sums, self.loss, model, left, True)
        mass = floored(sums[:, -1])
        means = sums[:, :-1] / mass[:, None]
        within = (second[:-1, :-1] - means.T @ sums[:, :-1]) / mass.sum()
        return self._slope(model, *first), Curvature(mass, means, within, along)

    def _has_offset(self) -> bool:
        """Whether the mean of X or of y dwarfs its spread, so that centring cancels digits."""
        x_spread = self.variance.sum() - (not self.fit_intercept) * (self.mean @ self.mean)
        y_offset = self.null_curvature.mass @ self.null_intercept**2
        return bool(
            self.mean @ self.mean > FLOAT32_OFFSET * x_spread
            or y_offset > FLOAT32_OFFSET * 2 * self.null_slope.value
        )

    def _slope(
        self, model: FactoredScores, value: float, right: Array, left: Array, entries: Array
    ) -> Slope:
        U, V = model.projection.left[:, :-1], model.right[:, :-1]
        right, totals = right[:, :-1], right[:, -1]
        has_left = np.ndim(left) > 0
        if has_left and self.fit_intercept:
            subtract_outer(left, self.center, totals @ V)
        if self.ridge:
            left_gram, right_gram = U.T @ U, V.T @ V
            value += self.ridge / 2 * np.vdot(left_gram, right_gram)
            left += U @ (self.ridge * right_gram) if has_left else 0.0
            right += V @ (self.ridge * left_gram)
        if model.entries is not None:
            S, features = model.entries.matrix, model.entries.features
            entries = entries - self.center[features] * totals[S.indices] if has_left else entries
        if self.ridge and model.entries is not None:
            entries = entries + self.ridge * (np.vecdot(U[features], V[S.indices]) + S.data)
            value += self.ridge * (np.vdot(S.T @ U, V) + S.data @ S.data / 2)
            left += self.ridge * (S @ V) if has_left else 0.0
            right += self.ridge * (S.T @ U)
        return Slope(
            float(value) + self.constant, left, right, totals * self.fit_intercept, entries
        )


def floored(mass: np.ndarray) -> np.ndarray:
    """Return `mass` with a positive floor, for outputs that no row bears on."""
    return np.maximum(mass, 1e-10 * mass.max() + 1e-30)


def _factor_sums(
    block: Block, loss: DualLoss, model: FactoredScores, left: bool, curved: bool
) -> tuple[Array, ...]:
    xp = namespace(block.weight)
    projected, V = block.cached(model.projection), beside(model.right[:, :-1], block.weight)
    value: float = 0.0
    right: Array = 0.0
    sums: Array = 0.0
    pulls, row_masses = [], []
    entries, at_entries = model.entries if left else None, np.zeros(())
    columns = None if entries is None else entries.columns_of(block.X)
    for tile in residual_tiles(block, loss, model):
        value += tile.loss
        right += projected[tile.rows, :].T @ tile.residual
        if left or curved:
            pulls.append(tile.residual @ V)
        if entries is not None:
            at_entries = at_entries + entries.products(columns, tile.rows, tile.residual)
        if curved:
            diagonal = loss.diagonal(tile.residual, tile.y, tile.weight, tile.scores)
            sums += projected[tile.rows, :].T @ diagonal
            row_masses.append(diagonal @ xp.ones_like(diagonal[0, :]))
    pulled: Array = xp.concat(pulls) if pulls else None
    first = value, right.T, transposed_times(block.X, pulled) if left else 0.0, at_entries
    if not curved:
        return first
    second = (projected.T * xp.concat(row_masses)) @ projected
    along = loss.along(V, sums[-1, :], right[-1, :], pulled, block.y, block.weight)
    return *first, sums.T, second, along


def _dense_sums(
    block: Block, loss: DualLoss, model: Scores, columns: np.ndarray | None
) -> tuple[Array, ...]:
    X = select(block.X, columns)
    value: float = 0.0
    gradient: Array = 0.0
    totals: Array = 0.0
    for tile in residual_tiles(block, loss, model):
        value += tile.loss
        gradient = transposed_times(X, tile.residual, tile.rows, gradient)
        totals += namespace(tile.weight).ones_like(tile.weight) @ tile.residual
    return value, gradient, totals
