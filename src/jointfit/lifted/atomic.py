"""The search under any gauge, which it knows by its atoms alone."""

from itertools import islice

import numpy as np
from scipy import sparse

from jointfit.gauges import Gauge
from jointfit.lifted.atom_sum import AtomSum
from jointfit.lifted.certificate import Evidence, intercept_slack
from jointfit.lifted.loop import Record, Search
from jointfit.lifted.problem import Problem, floored
from jointfit.lifted.scores import DenseScores, Scores, residual_tiles
from jointfit.lifted.weight_steps import WeightProblem, weight_steps
from jointfit.losses import DualLoss
from jointfit.rows import Array, Block, namespace
from jointfit.solvers.lbfgs import Sample, lbfgs

# Steps between two calls of the oracle, and fewer while it has more atoms than it could give.
STEPS, STEPS_WHILE_GROWING = 100, 10
# The oracle may double the number of atoms, or add this many.
LEAST_BLOCK = 64
MOST_INTERCEPT_STEPS = 20


class AtomSearch(Search):
    """Keeps a list of atoms. It forms the whole of G, and works in float64."""

    point: AtomSum
    G: np.ndarray
    candidates: sparse.csr_array
    pulls: np.ndarray
    mass: np.ndarray
    polar: float
    is_stale: bool

    def __init__(self, problem: Problem, gauge: Gauge) -> None:
        self.problem = problem if problem.rows.dtype == np.float64 else problem.widened()
        self.gauge, self.alpha = gauge, 0.0
        size = problem.shape[0] * problem.shape[1]
        self.key = np.random.default_rng(0).random(size)
        self.move(AtomSum(sparse.csr_array((0, size)), np.zeros(0), self.problem.null_intercept))
        noise = self.problem.null_gradient_noise()
        self.largest_alpha = self.alpha = self.polar * bool(np.linalg.norm(self.G) > noise)

    def move(self, point: AtomSum) -> None:
        is_empty = len(point.values) == 0
        self.point = point._replace(intercept=self.problem.null_intercept) if is_empty else point
        self.oracle(thorough=True)

    def begin(self, alpha: float, exact: bool) -> None:
        super().begin(alpha, exact)
        if self.is_stale:
            self.oracle(thorough=False)

    def subspace_step(self, record: Record, deadline: float) -> None:
        point, alpha = self.point, self.alpha
        wanted = np.flatnonzero(self.pulls > alpha * (1 + 64 * self.problem.eps))
        fresh = self.candidates[wanted[np.argsort(-self.pulls[wanted], kind="stable")]]
        fresh = fresh[~np.isin(self._fingerprints(fresh), self._fingerprints(point.atoms))]
        room = max(len(point.values), LEAST_BLOCK)
        atoms = sparse.vstack([point.atoms, fresh[:room]], format="csr")
        self.growing = fresh.shape[0] > room / 8
        if atoms.shape[0] == 0:
            return
        weights = np.pad(point.values, (0, atoms.shape[0] - len(point.values)))
        start = AtomSum(atoms, weights, point.intercept)
        function = WeightProblem(self.problem, alpha, start, self.mass, self.gauge.spherical)
        steps = STEPS_WHILE_GROWING if self.growing else STEPS
        self.point, self.objective = weight_steps(function, steps, record)
        self.is_stale = True

    def polish(self, tol: float) -> None:
        problem, W = self.problem, self.point.matrix()
        if not problem.fit_intercept:
            return

        def sample(intercept: np.ndarray) -> Sample:
            value, _, totals = problem.dense_slope(DenseScores(W, intercept, problem.center))
            return Sample(intercept, value, totals)

        here = sample(self.point.intercept)
        steps = lbfgs(sample, here, lambda slope: slope / self.mass, problem.noise(here.value))
        steps = islice(steps, MOST_INTERCEPT_STEPS)
        slack = 0.1 * tol * self.objective
        while intercept_slack(here.gradient, self.mass, self.objective) > slack and (
            there := next(steps, None)
        ):
            here = there
        self.point = self.point._replace(intercept=here.x)

    def oracle(self, thorough: bool) -> float:
        problem = self.problem
        self.model, self.is_stale = self.scores(), False
        value, self.G, self.intercept_gradient = problem.dense_slope(self.model)
        self.objective = value + self.alpha * self.norm
        self.mass = floored(problem.rows.map_sum(_mass, problem.loss, self.model))
        direction = np.ascontiguousarray(-self.G.T)
        self.candidates = self._atoms(direction.copy())
        self.pulls = self.candidates @ direction.ravel()
        self.polar = float(self.pulls.max(initial=0))
        return self.polar

    def evidence(self, accuracy: float) -> Evidence:
        return Evidence(
            self.model,
            self.polar,
            float(np.linalg.norm(self.G)),
            float(np.linalg.norm(self.model.weights)),
            self.point.intercept,
            self.intercept_gradient,
            self.mass,
        )

    def _atoms(self, direction: np.ndarray) -> sparse.csr_array:
        atoms = self.gauge.atoms(direction)
        name = f"{type(self.gauge).__name__}.atoms"
        if np.ndim(atoms) != 2 or np.shape(atoms)[1] != direction.size:
            raise ValueError(
                f"{name} returned shape {np.shape(atoms)}. It must return one flattened atom in "
                f"each row: shape (n_atoms, {direction.size})."
            )
        atoms = sparse.csr_array(atoms, dtype=np.float64)
        if not np.isfinite(atoms.data).all():
            raise ValueError(f"{name} returned NaN or infinity. Check it on a direction of zeros.")
        return atoms

    def _fingerprints(self, atoms: sparse.csr_array) -> np.ndarray:
        """Return numbers that are equal for equal atoms, or for spherical ones of one pattern."""
        if self.gauge.spherical:
            atoms = sparse.csr_array((np.ones(atoms.nnz), atoms.indices, atoms.indptr), atoms.shape)
        return atoms @ self.key


def _mass(block: Block, loss: DualLoss, model: Scores) -> Array:
    return sum(
        namespace(tile.weight).sum(
            loss.diagonal(tile.residual, tile.y, tile.weight, tile.scores), axis=0
        )
        for tile in residual_tiles(block, loss, model)
    )
