"""The affine stage that finds its own width."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from jointfit.lifted.factored import FactoredSearch
from jointfit.lifted.loop import Limits, solve
from jointfit.lifted.problem import Problem
from jointfit.losses import Squared
from jointfit.maps import Affine
from jointfit.rows import Column, Rows, features_of
from jointfit.solvers.design import Factored, Moments
from jointfit.solvers.smoothing import count_distinct
from jointfit.stages.base import Traits, check_number
from jointfit.stages.bottleneck import Bottleneck
from jointfit.stages.fit import Context, NextStep, Reader
from jointfit.stages.linear import Linear
from jointfit.stages.low_rank.curved import curved_directions
from jointfit.stages.ridge import RidgeFit

# Without max_rank, the iterations start this wide, or this much wider than the sequential fit.
FIRST_WIDTH, SPARE = 16, 5
# The penalty rises from zero over this many iterations, while new outputs find their use.
RAMP = 3
NOISE_LEVELS = 1.2
ROUNDING = 1e-6
# Bounds on alpha, as shares of the one that leaves no output.
LEAST_SHRINKAGE, MOST_SHRINKAGE = 0.01, 0.99
# In a chain, singular values above this share of the largest are penalised less.
SPARED = 0.25
PROBES = 8
TOLERANCE, MOST_STEPS = 1e-6, 1000


class LowRank(Bottleneck):
    """An affine map under a trace-norm penalty, which picks the number of outputs.

    In a chain it starts wide, and each W step shrinks the outputs. Those that the next step does
    not need reach zero and are dropped.

    Fitted alone, it minimises ``mean(||y - prediction||^2) / 2 + alpha * ||W||_trace``.
    `transform` then gives the `rank_` factors that the targets share, and `predict` the targets.

    Parameters
    ----------
    max_rank : int, default=None
        The width that a chain starts from. None: 16, or 5 more than a linear fit finds.
    alpha : float or "auto", default="auto"
        A number penalises W as `TraceNormRegressor` does, so scale the columns first. "auto"
        penalises the map from whitened columns, just enough to remove what noise would put there.

    Attributes
    ----------
    rank_ : int
        The number of outputs, at least 1.
    coef_ : ndarray of shape (rank_, n_features)
    intercept_ : ndarray of shape (rank_,)
        The outputs are ``X @ coef_.T + intercept_``, and their mean variance is about one.
    alpha_ : float
        The penalty in the latest W step.
    """

    n_components = None
    _traits = Traits("shrunk", affine=True)

    def __init__(self, max_rank: int | None = None, *, alpha: float | str = "auto") -> None:
        self.max_rank = max_rank
        self.alpha = alpha

    def _check_parameters(self) -> None:
        check_number(self, "max_rank", Integral, 1, also=None)
        check_number(self, "alpha", Real, 0, also="auto")

    def _prepare(
        self, rows: Rows, inputs: Column, surrogate: Column, context: Context
    ) -> "LowRankFit":
        automatic = self.alpha == "auto"
        fit = Linear(ridge="auto" if automatic else 0.0)._prepare(rows, inputs, surrogate, context)
        shared: dict[str, Any] = {
            "surrogate": surrogate,
            "seed": context.seed,
            "max_rank": self.max_rank,
        }
        if not automatic:
            return LiftedFit(fit.design, fit.ridge, False, alpha=float(self.alpha), **shared)
        count, freedom = count_distinct(rows, inputs, surrogate), _freedom(rows, fit)
        spare = max(count - freedom, 0.1 * count)
        return WhitenedFit(fit.design, fit.ridge, True, freedom=freedom, spare=spare, **shared)

    def _decoder_of(self, fit: "LowRankFit") -> Affine | None:
        return fit.decoder

    def _describe(self, fit: "LowRankFit") -> None:
        self.coef_, self.intercept_ = fit.readout.weight.T, fit.readout.intercept
        self.rank_, self.alpha_ = len(self.coef_), fit.alpha


@dataclass(frozen=True, eq=False)
class LowRankFit(RidgeFit):
    """A readout of deficient rank, which `revised` narrows to that rank.

    Attributes
    ----------
    axes : ndarray of shape (outputs, rank)
        Orthonormal, and they span the rows of the readout's weights.
    decoder : Affine or None
        Undoes the latest narrowing. None before the first.
    strength : float
        The share of the penalty that is in force.
    """

    surrogate: Any = None
    seed: int = 0
    max_rank: int | None = None
    alpha: float = 0.0
    axes: Any = None
    decoder: Any = None
    strength: float = 1.0

    def start(self, rows: Rows, width: int, context: Context) -> Self | None:
        if context.random_start:
            return None
        return self.step(rows, self.surrogate).revised(rows, NextStep(Reader.LINEAR))

    def widened(self, rows: Rows) -> Self:
        W = self.readout.weight
        width = min(self.max_rank or max(FIRST_WIDTH, W.shape[1] + SPARE), len(W), rows.n_rows)
        if width <= W.shape[1]:
            return self
        W = curved_directions(rows, self.design, self.ridge, self.surrogate, W, width, self.seed)
        readout = self.design.affine(W, np.zeros(width))
        return replace(self, readout=readout, axes=np.eye(width), strength=0.0)

    def revised(self, rows: Rows, after: NextStep) -> Self:
        W = self.readout.weight @ self.axes
        covariance = W.T @ self.design.times(rows, W)
        turn = np.eye(len(covariance))
        if after.slopes is not None and self.automatic:
            turn = _balance(covariance, self.axes.T @ after.slopes() @ self.axes)
        turn /= np.sqrt(np.trace(turn.T @ covariance @ turn) / len(turn)) or 1.0
        mean = self.readout.bias + self.design.mean @ self.readout.weight
        zeros = np.zeros(len(turn))
        return replace(
            self,
            readout=self.design.affine(W @ turn, zeros),
            axes=np.eye(len(turn)),
            decoder=Affine(np.linalg.solve(turn, self.axes.T), mean, zeros),
            strength=min(self.strength + 1 / RAMP, 1.0),
        )


def _balance(covariance: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return the map to uncorrelated outputs whose variance is the next step's slope along them.

    It leaves the chain's function as it is, and shares it between the two steps at the least
    norm. Otherwise the penalty moves all variance into a few outputs, and needed ones die.
    """
    variances, axes = np.linalg.eigh(covariance)
    if not (variances[-1] > 0 and slopes.any()):
        return np.eye(len(variances))
    spread = np.sqrt(np.maximum(variances, 1e-12 * variances[-1]))
    squares, turn = np.linalg.eigh((axes * spread).T @ slopes @ (axes * spread))
    return (axes / spread @ turn * np.maximum(squares / squares[-1], 1e-12) ** 0.25)[:, ::-1]


@dataclass(frozen=True, eq=False)
class WhitenedFit(LowRankFit):
    """For whitened inputs, a trace-norm fit is least squares with its singular values lowered.

    `freedom` is the number of inputs, less what the ridge takes away. `spare` is the number of
    rows, less that.
    """

    freedom: float = 0.0
    spare: float = 1.0

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        moments = self.design.moments(rows, targets)
        start = None if self.readout is None else self.readout.weight
        W = self.design.solve(rows, moments.cross, self.ridge / mu, start)
        squares, axes = np.linalg.eigh(moments.cross.T @ W)
        values, axes = np.sqrt(np.maximum(squares[::-1], 1e-300)), axes[:, ::-1]
        explained = np.sum(W * (2 * moments.cross - self.design.times(rows, W)), axis=0)
        noise = np.maximum(moments.variance - explained, 1e-12 * moments.variance) / self.spare
        # About the largest singular value of a matrix of such noise.
        level = np.sqrt(self.freedom * noise.max()) + np.sqrt(noise.sum())
        alpha, shares = NOISE_LEVELS * level, 1.0
        if self.decoder is not None:
            # Repeated W steps add up, and the next step hardly resists them: it can grow instead.
            alpha = self.strength * max(alpha, LEAST_SHRINKAGE * values[0])
            shares = np.minimum(SPARED * values[0] / values, 1)
        alpha = min(alpha, MOST_SHRINKAGE * values[0])
        left = values - alpha * shares
        alive = (left > ROUNDING * values[0]) & (squares[::-1] > 0)
        rank = min(max(alive.sum(), 1), self.max_rank or len(values))
        axes = axes[:, :rank]
        readout = self.design.affine(W @ axes * (left / values)[:rank] @ axes.T, moments.mean)
        return replace(self, readout=readout, axes=axes, alpha=float(alpha * mu))


@dataclass(frozen=True, eq=False)
class LiftedFit(LowRankFit):
    """The W step by lifted coordinate descent, which starts from the present weights."""

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        moments = self.design.moments(rows, targets)
        search = FactoredSearch(self._problem(rows, targets, moments), self.max_rank)
        if self.readout is not None and self.readout.weight.any():
            U, values, Vt = np.linalg.svd(self.readout.weight, full_matrices=False)
            point = search.point._replace(left=U, values=values, right=Vt.T)
            search.move(point.keep(values > 1e-8 * values[0]))
        largest = search.largest_alpha
        alpha = np.clip(
            self.strength * self.alpha / mu, ROUNDING * largest, MOST_SHRINKAGE * largest
        )
        solve(search, alpha, Limits(TOLERANCE, MOST_STEPS))
        point = search.point
        readout = self.design.affine(point.left * point.values @ point.right.T, moments.mean)
        axes = point.right if point.rank else np.eye(len(moments.mean), 1)
        return replace(self, readout=readout, axes=axes)

    def _problem(self, rows: Rows, targets: Column, moments: Moments) -> Problem:
        width = len(moments.mean)
        if not isinstance(self.design, Factored):
            inputs, rows = self.design.shifted.features, rows.targeted(targets)
            rows = rows if inputs is features_of else rows.mapped(inputs)
            return Problem(rows, Squared(), width, fit_intercept=True, seed=self.seed)
        rows = Rows(*self.design.equivalent_rows(moments.cross, self.ridge))
        return Problem(rows, Squared(), width, fit_intercept=False, seed=self.seed)

    def cost(self) -> float:
        return self.alpha * float(np.linalg.norm(self.readout.weight, "nuc"))


def _freedom(rows: Rows, fit: RidgeFit) -> float:
    """Estimate ``trace((C + ridge)^-1 C)``, probed in the units of each feature."""
    design = fit.design
    unit = design.probe_units(fit.ridge)
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(unit), PROBES))
    echoes = design.solve(rows, design.times(rows, probes / unit), fit.ridge)
    return max(float(np.sum(probes * unit * echoes)) / PROBES, 0.0)
