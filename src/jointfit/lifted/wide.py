"""The trace norm's search on dense, wide rows, whose subspace step solves without reading X.

A round takes two passes over X. The oracle's gives the gradient, and so the directions that the
working subspace lacks. The second gives the rows' coordinates along those. The loop then solves
the problem on the coordinates alone.
"""

import numpy as np

from jointfit.lifted.core import polish
from jointfit.lifted.factor_steps import EXCESS_PER_ERROR
from jointfit.lifted.factored import NARROW_BLOCK, THRIVING_SHARE, FactoredSearch
from jointfit.lifted.gradient import gradient, is_cheap
from jointfit.lifted.loop import HURRIED_TOL, Limits, Record, solve
from jointfit.lifted.low_rank import LowRank
from jointfit.lifted.oracle import SHORT_SIDE, Candidates, Oracle, atoms_along, exact_atoms, outside
from jointfit.lifted.problem import Problem
from jointfit.lifted.subspace import SubspaceProblem

# Fewer features leave a subspace little narrower than they are, and fewer values a pass too cheap.
LEAST_FEATURES, LEAST_VALUES = 2048, 2**23
# The most steps on the coordinates in a round of a rough fit, and of one to a tolerance.
ROUGH_STEPS, EXACT_STEPS = 8, 24
# They end at this share of the gap that the directions outside the subspace had accounted for.
INNER_SHARE, MOST_INNER_TOL = 0.025, 0.02
# The oracle's block is at least this wide while the rank grows.
GROWING_BLOCK = 32
# A subspace is pruned only when it is wider than this.
LEAST_PRUNED = 128


def is_wide(problem: Problem) -> bool:
    """Whether a working subspace pays."""
    rows = problem.rows
    return not rows.is_sparse and rows.n_features >= max(LEAST_FEATURES, LEAST_VALUES / len(rows))


class WideSearch(FactoredSearch):
    """Keeps W in a working subspace: the span of its last two values and of the newest directions.

    The oracle and the certificate see the whole gradient, so the gap is that of the whole problem.
    """

    problem: SubspaceProblem
    # ``G @ point.right``, at the oracle's last look.
    pulls: np.ndarray
    restart_rounds = 2

    def __init__(self, problem: Problem, max_rank: int | None = None) -> None:
        self.random = np.random.default_rng(problem.seed)
        super().__init__(problem, max_rank)

    def move(self, point: LowRank) -> None:
        point, self.problem = point.keep(slice(self.max_rank)), SubspaceProblem.of(self.problem)
        if point.rank:
            point = point._replace(left=_orthonormal(point.left))
            self.problem = self.problem.changed(np.zeros((0, 0)), point.left)
        super().move(point)
        self.earlier, self.is_stale = point.left[:, :0], True

    def begin(self, alpha: float, exact: bool) -> None:
        if alpha < self.alpha and self.point.rank:
            # Until the atoms in hand have grown, every direction of the gradient looks wanted.
            polished = polish(self.problem, alpha, self.guess, 0.0, HURRIED_TOL)
            self.point, self.objective, _, self.mass = polished
            self.guess, self.growing, self.is_stale = self.point, True, True
        else:
            self.objective += (alpha - self.alpha) * self.norm
        self.alpha, self.exact, self.gap = alpha, exact, np.inf
        if self.is_stale:
            self.oracle(thorough=False)

    def oracle(self, thorough: bool) -> float:
        problem, point, finder = self.problem, self.point, self.finder
        count = max(point.rank // 2, GROWING_BLOCK) if self.growing else NARROW_BLOCK
        count = min(count, self.max_rank + NARROW_BLOCK // 2 - point.rank)
        count = min(count, self.full_rank - point.rank)
        self.is_stale = False
        if not (thorough or is_cheap(problem, point.rank + count, 1)):
            probes = self._probes(count)
            images = gradient(problem, point, dense=False) @ np.hstack([point.right, probes])
            self.pulls = images[:, : point.rank]
            finder.candidates = atoms_along(images[:, point.rank :], probes, point)
            return float(finder.candidates.scores.max(initial=0))
        finder.form(problem, point, is_cheap(problem, point.rank + count, 24))
        assert finder.G is not None
        if isinstance(finder.G, np.ndarray) and min(problem.shape) <= SHORT_SIDE:
            finder.candidates = exact_atoms(finder.G, point, count)
        else:
            finder.look(problem, point, count, thorough=True)
        self.pulls = finder.G @ point.right.astype(finder.G.dtype) if point.rank else point.left
        return float(finder.candidates.scores.max(initial=0))

    def subspace_step(self, record: Record, deadline: float) -> None:
        problem, start, before = self.problem, self.point, self.objective
        atoms, last_gap = self.finder.candidates, self.gap
        self.finder.take(0)
        self.is_stale = True
        lacking = outside(self.pulls.astype(problem.rows.dtype), problem.basis)
        self.gap = self._forecast(lacking, atoms.scores)
        if not self.exact and np.isinf(last_gap) and start.rank and not record(before, self.gap):
            self.growing = False
            return
        self.problem = problem.extended(
            np.hstack([start.left, self.earlier]) if problem.width > LEAST_PRUNED else None,
            self._preconditioned(lacking, atoms),
        )
        self.earlier = start.left
        self._solve_on_coordinates(min(INNER_SHARE * self.gap, MOST_INNER_TOL), deadline)
        new = self.guess.rank - start.rank
        self.growing = new > THRIVING_SHARE * len(atoms.scores) and self.point.rank < self.max_rank
        if not self.exact:
            record(self.objective, 1 - self.objective / before)
        else:
            # This round should narrow the gap as the last one did.
            pace = min(self.gap / last_gap, 1) if 0 < last_gap < np.inf else 1
            record(self.objective, self.gap * pace)

    def _probes(self, count: int) -> np.ndarray:
        """Return right vectors of likely atoms, without a pass over X.

        The subspace holds the last probes' images, so the best atoms within it complete a power
        iteration.
        """
        problem, point = self.problem, self.point
        known = point.right[:, :0]
        if problem.width > point.rank:
            inner = Oracle(problem.reduced.shape, problem.seed)
            inner.look(problem.reduced, self._reduced(point), max(count * 7 // 8, 1), False)
            known = inner.candidates.right[:, :count]
        fresh = self.random.normal(size=(len(known), count - known.shape[1]))
        return np.linalg.qr(np.hstack([point.right, known, fresh]))[0][:, point.rank :]

    def _forecast(self, lacking: np.ndarray, scores: np.ndarray) -> float:
        """Return the relative gap that the gradient outside the subspace and new atoms leave."""
        excess = np.maximum(scores - self.alpha, 0)
        squares = (np.sum(lacking**2, dtype=float) + excess @ excess) / max(self.point.rank, 1)
        share = max(self.alpha * self.norm / self.objective, 0.05)
        return float(EXCESS_PER_ERROR * share * squares / self._unit() ** 2)

    def _unit(self) -> float:
        """Return the size of the gradient along an atom at the optimum, or a little more than 0."""
        weight = self.norm / max(self.point.rank, 1)
        return self.alpha or self.problem.ridge * weight or self.problem.eps * self.largest_alpha

    def _preconditioned(self, lacking: np.ndarray, atoms: Candidates) -> np.ndarray:
        """Return Newton directions for the left vectors of the atoms in hand, and of new ones."""
        problem, point = self.problem, self.point
        lightest = point.values.min() if point.rank else 0.0
        values = np.pad(point.values, (0, len(atoms.scores)), constant_values=lightest)
        bends = values * (self.mass @ np.hstack([point.right, atoms.right]) ** 2)
        solver = problem.sketch.solver(bends, self._unit() + problem.ridge * values)
        return solver(np.hstack([lacking, atoms.left], dtype=lacking.dtype))

    def _solve_on_coordinates(self, tol: float, deadline: float) -> None:
        problem = self.problem
        inner = _ReducedSearch(problem.reduced, self.max_rank, largest_alpha=self.largest_alpha)
        inner.move(self._reduced(self.point))
        inner.is_stale = True
        steps = EXACT_STEPS if self.exact else ROUGH_STEPS
        solve(inner, self.alpha, Limits(tol, steps, deadline=deadline, certify=False))
        self.point, self.guess = (
            point._replace(left=problem.basis @ point.left) for point in (inner.point, inner.guess)
        )
        self.objective, self.mass = inner.objective, inner.mass

    def _reduced(self, point: LowRank) -> LowRank:
        return point._replace(left=self.problem.basis.T @ point.left)


class _ReducedSearch(FactoredSearch):
    """The search on the coordinates, which it takes as they are."""

    def widen(self) -> None:
        """They have no more digits to give."""

    def _coarsen(self) -> None:
        """They are few already."""


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Return the nearest orthonormal columns."""
    values, axes = np.linalg.eigh(vectors.T @ vectors)
    return vectors @ (axes / np.sqrt(values) @ axes.T)
