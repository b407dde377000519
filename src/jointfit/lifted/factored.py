"""The search under the trace norm, whose atoms are the columns of two factors."""

from collections.abc import Iterator

import numpy as np

from jointfit.lifted import proximal
from jointfit.lifted.certificate import Evidence
from jointfit.lifted.coarse import Coarse, coarsen
from jointfit.lifted.core import Polished, polish, solve_intercept
from jointfit.lifted.entries import MovingEntries
from jointfit.lifted.factor_steps import factor_steps
from jointfit.lifted.loop import HURRIED_TOL, Record, Search
from jointfit.lifted.low_rank import LowRank, diagonalize
from jointfit.lifted.margins import margins
from jointfit.lifted.oracle import Candidates, Oracle
from jointfit.lifted.problem import Problem
from jointfit.lifted.scores import FactoredScores
from jointfit.lifted.stochastic import stochastic_steps

# Steps between two calls of the oracle, and fewer while it has more atoms than it could give.
STEPS, STEPS_WHILE_GROWING = 12, 4
# More where sparse entries move too, since the preconditioner ignores how they trade with factors.
STEPS_WITH_ENTRIES = 30
# The oracle's block: at least this wide while the rank grows, and this wide afterwards.
WIDE_BLOCK, NARROW_BLOCK = 64, 16
# Atoms that score below this share of the best wait: the better ones will change their gradient.
LEAST_SHARE = 0.1
# Above this error the scores are too noisy to tell which atoms near alpha are needed.
NOISY = 0.03
# A stochastic run forecasts this relative gap.
RUN_FORECAST = 0.05
# L-BFGS takes over from a longer run that lowered the objective by less than this share.
LEAST_RUN_GAIN = 0.02
# Above this share of the largest alpha, L-BFGS reaches a tolerance as soon without stochastic runs.
EASY_SHARE = 0.2
# The rank goes on growing in wide blocks while this share of a block outlives its first run.
THRIVING_SHARE = 0.7
# A smaller `tol` asks for exact coefficients, which margins would spare the search from reaching.
LEAST_MARGIN_TOL = 1e-4


class FactoredSearch(Search):
    """Grows the rank by blocks of singular pairs, up to `max_rank`.

    With `stochastic`, the first subspace steps are stochastic runs where those pay. At one alpha
    each is twice as long as the last.
    """

    point: LowRank
    # The problem's entries, if L-BFGS is to move them with the factors.
    moving: MovingEntries | None = None

    def __init__(
        self,
        problem: Problem,
        max_rank: int | None = None,
        *,
        stochastic: bool = False,
        largest_alpha: float | None = None,
    ) -> None:
        features, outputs = problem.shape
        self.problem = problem
        self.full_rank = min(features, outputs - problem.centres_outputs)
        self.max_rank = self.full_rank if max_rank is None else min(max_rank, self.full_rank)
        self.stochastic = stochastic_steps(problem) if stochastic else None
        self.alpha = 0.0
        null = np.zeros((features, 0)), np.zeros(0), np.zeros((outputs, 0))
        self.move(LowRank(*null, problem.null_intercept))
        if largest_alpha is None:
            self.oracle(thorough=True)
            largest = self.finder.largest() * (1 + 16 * problem.eps)
            largest_alpha = self.alpha = largest * (largest > problem.null_gradient_noise())
        self.largest_alpha = largest_alpha

    @property
    def is_full(self) -> bool:
        return self.full_rank > self.point.rank >= self.max_rank

    @property
    def excess(self) -> float:
        return 1.0 if self.stochastic is None else self.stochastic.excess

    def move(self, point: LowRank) -> None:
        problem = self.problem
        self.point = point.keep(slice(self.max_rank))
        slope, curvature = problem.null_slope, problem.null_curvature
        if point.rank and self.stochastic:  # A run needs no exact curvature.
            model = problem.scores(self.point)
            slope, curvature = problem.slope(model, left=False), problem.sampled_curvature(model)
        elif point.rank:
            slope, curvature = problem.survey(problem.scores(self.point), left=False)
        else:
            self.point = point._replace(intercept=problem.null_intercept)
        self.objective, self.mass = slope.value + self.alpha * self.norm, curvature.mass
        self.finder = Oracle(problem.shape, problem.seed)
        self.coarse: Coarse | None = None
        # A likely better point: without the atoms that are dying, or further along the path.
        self.guess = self.point
        # The solution at the alpha before the current one.
        self.previous: tuple[float, LowRank] | None = None
        self.growing, self.skip_oracle, self.is_fresh = True, False, False
        # Whether the point has moved since the oracle's last look.
        self.is_stale = False
        # The stochastic runs made at this alpha, and whether the last one kept most new atoms.
        self.runs, self.thrives = int(point.rank > 0), True

    def solution(self) -> LowRank:
        self._refine()
        return super().solution()

    def shift(self, intercept: np.ndarray, objective: float) -> None:
        """Go on with the same atoms, after the problem's fixed entries have changed."""
        self.point = self.point._replace(intercept=intercept)
        self.guess = self.guess._replace(intercept=intercept)
        self.finder.take(0)
        self.objective, self.is_stale, self.is_fresh = objective, True, False

    def scores(self) -> FactoredScores:
        return self.problem.scores(self.point)

    def widen(self) -> None:
        self._refine()
        is_fresh = self.is_fresh
        if self.point.rank and self.point.left.dtype == np.float32:
            self.point = diagonalize(*self.point.factors(), self.point.intercept)[0]
        super().widen()
        self.is_fresh = is_fresh

    def begin(self, alpha: float, exact: bool) -> None:
        last, point = self.alpha, self.point
        super().begin(alpha, exact)
        if exact and alpha > EASY_SHARE * self.largest_alpha:
            self.stochastic = None
        if self.is_stale:
            self.skip_oracle, self.growing = False, self.growing or (alpha < last and self.thrives)
            self.oracle(thorough=False)
        if alpha != last and self.finder.G is not None:
            self.runs = 0
        self.is_fresh = self.finder.G is not None
        if point.rank and self.is_fresh and 0 < alpha < last and self.stochastic is None:
            if self.previous is not None and self.previous[0] > last:
                reach = np.log(last / alpha) / np.log(self.previous[0] / last)
                self.guess = _extrapolate(self.previous[1], point, min(reach, 2.0))
            # The scores outside the subspace will fall too as the atoms inside it grow.
            self.finder.candidates.scores[:] *= (alpha / last) ** 0.25
        self.previous = (last, point) if self.is_fresh else None

    def subspace_step(self, record: Record, deadline: float) -> None:
        alpha, scores = self.alpha, self.finder.candidates.scores
        # After a stochastic run, new atoms must beat the old ones' excess too.
        wanted = int(np.sum(scores > alpha * self.excess * (1 + 64 * self.problem.eps)))
        if self.point.rank + wanted == 0:
            self.growing = False
            return
        self.is_stale = True
        count = min(wanted, int(np.sum(scores > LEAST_SHARE * scores.max(initial=0))))
        room = self.max_rank - self.point.rank
        self.growing = (wanted > count or wanted > 0.8 * len(scores) > 0) and count < room
        if self._run_stochastic_steps(min(wanted, room), record, deadline):
            return
        if self.is_fresh:
            self.is_fresh = False
            if self._open_with_proximal_steps(wanted, record):
                return
            if self.point.rank == 0:
                self._coarsen()
        problem, coarse = self.problem, self.coarse
        for start in self._starts(self.finder.take(min(count, room))):
            slope, curvature = problem.survey(problem.scores(start))
            rise = slope.value + alpha * start.values.sum() - self.objective
            if rise <= 4 * problem.noise(self.objective):
                break
        self.mass = curvature.mass
        steps = (
            STEPS_WHILE_GROWING if self.growing else STEPS_WITH_ENTRIES if self.moving else STEPS
        )
        floor = 0.0 if coarse is None else coarse.unexplained / 10
        self.point, self.objective, scores, error = factor_steps(
            problem, alpha, start, (slope, curvature), steps, floor, record, self.moving
        )
        self.skip_oracle = error > NOISY and not (self.growing or self.skip_oracle)
        scores += alpha * min(error, 0.1)
        self._guess_survivors(self._newton(self.point.left, scores, self.point.right))
        if error**2 < 10 * floor:
            self._refine()

    def polish(self, tol: float) -> None:
        self._refine()
        problem, alpha, start = self.problem, self.alpha, self.point
        if tol >= HURRIED_TOL:
            polished = solve_intercept(problem, alpha, self.guess, tol)
        else:
            polished = polish(problem, alpha, self.guess, 0.0, tol)
        rise = polished.objective - self.objective - 4 * problem.noise(self.objective)
        if rise > min(tol, 0.01) / 10 * self.objective:
            # Far from the optimum, dropping atoms can cost more than it gains.
            polished = solve_intercept(problem, alpha, start, tol)
        elif LEAST_MARGIN_TOL <= tol < HURRIED_TOL:
            polished = self._with_margins(polished, tol)
        self.point, self.objective, self.intercept_gradient, self.mass = polished
        self.guess = self.point

    def _with_margins(self, polished: Polished, tol: float) -> Polished:
        """Polish again with margins, if a certificate needs them and can afford them."""
        problem, alpha, point = self.problem, self.alpha, polished.point
        if not (alpha and point.rank and self.finder.can_form(problem, point.rank)):
            return polished
        self.finder.form(problem, point, dense=True)
        found = margins(np.asarray(self.finder.G), point, alpha, tol * polished.objective)
        return polished if found is None else polish(problem, alpha, point, found, tol)

    def oracle(self, thorough: bool) -> float:
        rank = self.point.rank
        if not thorough and (self.skip_oracle or rank == self.max_rank):
            return 0.0
        self.is_stale = False
        count = max(rank, WIDE_BLOCK) if self.growing else max(rank // 4, NARROW_BLOCK)
        count = min(count, self.max_rank - rank + NARROW_BLOCK // 2, self.full_rank - rank)
        return self.finder.look(self.problem, self.point, count, thorough)

    def evidence(self, accuracy: float) -> Evidence:
        problem, point = self.problem, self.point
        polar, frobenius = self.finder.norms(point, accuracy)
        return Evidence(
            problem.scores(point),
            polar + problem.eps * (8 * polar + self.largest_alpha),
            frobenius,
            float(np.linalg.norm(point.values)),
            point.intercept,
            self.intercept_gradient,
            self.mass,
        )

    def _run_stochastic_steps(self, count: int, record: Record, deadline: float) -> bool:
        """Take in `count` atoms and make one run. Return False if L-BFGS must step instead."""
        if self.problem.entries is not None:  # A run would leave them where they are.
            self.stochastic = None
        if self.stochastic is None:
            return False
        start, fresh = self.guess, self.finder.candidates.first(count).right
        self.growing &= self.thrives and count > start.rank / 2
        length, before = 1 if self.growing else 2**self.runs, self.objective
        run = self.stochastic.descend(self.alpha, start, fresh, before, length, deadline)
        if run is None or (length > 1 and run.objective > (1 - LEAST_RUN_GAIN) * before):
            self.stochastic = None
        if run is None:
            return False
        self.finder.take(count)
        self.point, self.objective, self.is_fresh = run.point, run.objective, False
        self._guess_survivors(run.newton)
        # The noise of a run makes atoms look wanted. Those that outlive the next one were.
        self.thrives = self.guess.rank - start.rank >= THRIVING_SHARE * count
        self.growing &= self.thrives
        self.runs += not self.growing
        record(run.objective, RUN_FORECAST)
        return True

    def _open_with_proximal_steps(self, wanted: int, record: Record) -> bool:
        problem, G = self.problem, self.finder.G
        allowed = isinstance(G, np.ndarray) and self.max_rank == self.full_rank and self.alpha > 0
        if not (allowed and proximal.is_worthwhile(problem, self.point.rank + wanted)):
            return False
        self.finder.take(wanted)
        self.point, self.objective = proximal.proximal_steps(
            problem, self.alpha, self.point, self.objective, np.asarray(G), record
        )
        self.guess, self.growing = self.point, False
        return True

    def _coarsen(self) -> None:
        self.coarse = coarsen(self.problem)
        if self.coarse is not None:
            self._switch(self.coarse.problem, self.problem.sketch.basis.T)

    def _refine(self) -> None:
        if self.coarse is not None:
            self._switch(self.coarse.fine, self.coarse.fine.sketch.basis)
            self.coarse = None

    def _switch(self, problem: Problem, to_features: np.ndarray) -> None:
        self.problem, candidates = problem, self.finder.candidates
        self.point = self.point._replace(left=to_features @ self.point.left)
        self.guess = self.guess._replace(left=to_features @ self.guess.left)
        self.finder.candidates = candidates._replace(left=to_features @ candidates.left)

    def _guess_survivors(self, newton: np.ndarray) -> None:
        """Leave out the atoms whose weight these Newton steps would take below zero."""
        point = self.point
        alive = point.values + newton > 0
        self.guess = point.keep(alive) if alive.any() else point

    def _newton(self, left: np.ndarray, scores: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the change of each atom's weight that would bring its score to alpha."""
        curvature = self.problem.sketch.variances(left) * (self.mass @ right**2)
        return (scores - self.alpha) / (curvature + self.problem.ridge)

    def _starts(self, fresh: Candidates) -> Iterator[LowRank]:
        """Yield points that include the `fresh` atoms, from the boldest to the most cautious."""
        weights = self._newton(*fresh)
        for attempt in range(12):
            base = self.point if attempt else self.guess
            yield LowRank(
                np.hstack([base.left, fresh.left]),
                np.append(base.values, weights / 4**attempt),
                np.hstack([base.right, fresh.right]),
                base.intercept,
            )


def _extrapolate(earlier: LowRank, later: LowRank, reach: float) -> LowRank:
    """Return ``later + reach * (later - earlier)``, cut to the rank of `later`."""
    U = np.hstack([later.left * later.values * (1 + reach), earlier.left * earlier.values * -reach])
    intercept = later.intercept + reach * (later.intercept - earlier.intercept)
    point, _ = diagonalize(U, np.hstack([later.right, earlier.right]), intercept)
    return point.keep(slice(later.rank))
