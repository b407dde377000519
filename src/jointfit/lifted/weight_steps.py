"""The subspace step for any gauge: bound-constrained quasi-Newton on the atoms' weights."""

from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, OptimizeResult, minimize

from jointfit.lifted.atom_sum import AtomSum
from jointfit.lifted.certificate import intercept_slack
from jointfit.lifted.loop import Record
from jointfit.lifted.problem import Problem
from jointfit.lifted.scores import DenseScores


class Weights(Protocol):
    """A function of x, whose first `n_atoms` entries are weights and so not negative."""

    problem: Problem
    x: np.ndarray
    n_atoms: int
    forecast: float

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]: ...

    def point(self, x: np.ndarray) -> Any: ...

    def scales(self, gradient: np.ndarray) -> np.ndarray: ...


class WeightProblem:
    """The objective in ``x = (weights, intercept, directions)``, for the atoms of `start`.

    Only spherical atoms have directions: their entries, which are normalised before use. In
    these polar coordinates the penalty stays linear, and a weight can reach zero exactly.
    """

    def __init__(
        self, problem: Problem, alpha: float, start: AtomSum, mass: np.ndarray, spherical: bool
    ) -> None:
        self.problem, self.alpha, self.start, self.mass = problem, alpha, start, mass
        self.spherical, self.n_atoms = spherical, len(start.values)
        atoms, (features, outputs) = start.atoms, problem.shape
        self.owner = np.repeat(np.arange(atoms.shape[0]), np.diff(atoms.indptr))
        output, feature = np.divmod(atoms.indices, features)
        used, row = np.unique(feature, return_inverse=True)
        # Picking out columns of X pays only if it leaves few.
        self.columns = used if 2 * len(used) < features else None
        self.shape = problem.shape if self.columns is None else (len(used), outputs)
        self.position = (feature if self.columns is None else row) * outputs + output
        self.radius = np.sqrt(self._per_atom(atoms.data**2))
        curvature = problem.variance[feature] * mass[output] + problem.ridge
        self.curvature = self._per_atom(atoms.data**2 * curvature) + 1e-30
        self.x = np.concatenate([start.values, start.intercept, atoms.data if spherical else []])
        # A forecast of the relative gap, at the last x that was evaluated.
        self.forecast = np.inf

    def point(self, x: np.ndarray) -> AtomSum:
        weights, intercept, entries, _ = self._split(x)
        atoms = self.start.atoms
        atoms = sparse.csr_array((entries, atoms.indices, atoms.indptr), shape=atoms.shape)
        return AtomSum(atoms, weights, intercept).keep(weights > 0)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        weights, intercept, entries, stretch = self._split(x)
        owner, alpha = self.owner, self.alpha
        W = np.bincount(self.position, weights[owner] * entries, self.shape[0] * self.shape[1])
        model = DenseScores(W.reshape(self.shape), intercept, self.problem.center, self.columns)
        value, G, totals = self.problem.dense_slope(model)
        value += alpha * weights.sum()
        pulls = G.ravel()[self.position]
        along = self._per_atom(pulls * entries)
        parts, steepest = [along + alpha, totals], -along
        if self.spherical:
            across = pulls - (along / self.radius**2)[owner] * entries
            parts.append(across * (weights * stretch)[owner])
            steepest = np.sqrt(self._per_atom(pulls**2)) * self.radius
        excess = (steepest - alpha)[(weights > 0) | (along < -alpha)].max(initial=0)
        gap = abs(excess * weights.sum() + parts[0] @ weights)
        self.forecast = (gap + intercept_slack(totals, self.mass, value) / 10) / value
        return value, np.concatenate(parts)

    def scales(self, gradient: np.ndarray) -> np.ndarray:
        """Return the square root of the curvature in each entry of x."""
        parts = [self.curvature, self.mass]
        if self.spherical:
            weights = self.start.values
            newton = abs(gradient[: len(weights)]) / self.curvature
            weights = np.where(weights > 0, weights, newton) + 1e-30
            turning = weights * (weights * self.curvature + self.alpha) / self.radius**2
            parts.append(turning[self.owner])
        return np.sqrt(np.concatenate(parts))

    def _split(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        weights, intercept, entries = np.split(x, np.cumsum([len(self.radius), self.shape[1]]))
        if not self.spherical:
            return weights, intercept, self.start.atoms.data, weights
        stretch = self.radius / np.sqrt(self._per_atom(entries**2))
        return weights, intercept, entries * stretch[self.owner], stretch

    def _per_atom(self, entries: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, entries, self.start.atoms.shape[0])


def weight_steps(function: Weights, count: int, record: Record) -> tuple[Any, float]:
    """Take at most `count` steps, and return the last point with its objective."""
    origin, atoms = function.x, function.n_atoms
    first, gradient = function(origin)
    scales = function.scales(gradient)
    # L-BFGS-B's first step has unit length, which these units make a diagonal Newton step.
    size = float(np.linalg.norm(gradient / scales)) or 1.0
    units, noise = size / scales, function.problem.noise(first)
    lower = np.full(len(origin), -np.inf)
    lower[:atoms] = -origin[:atoms] / units[:atoms]

    def place(move: np.ndarray) -> np.ndarray:
        return np.where(move <= lower, 0, origin + move * units)

    def scaled(move: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = function(place(move))
        rise = value - first
        if abs(rise) < 1e3 * noise:
            # The trapezoid rule on the gradients keeps the digits that the difference has lost.
            rise = (move * units) @ (gradient + slope) / 2
        return rise / size**2, slope * units / size**2

    def callback(intermediate_result: OptimizeResult) -> None:
        if not record(first + intermediate_result.fun * size**2, function.forecast):
            raise StopIteration

    result = minimize(
        scaled,
        np.zeros(len(origin)),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lower, np.inf),
        callback=callback,
        options={"maxiter": count, "ftol": 0, "gtol": 0},
    )
    return function.point(place(result.x)), function(place(result.x))[0]
