"""The search under the trace norm, whose atoms are the columns of two factors."""

from collections.abc import Iterator

import numpy as np

from jointfit.lifted import proximal
from jointfit.lifted.certificate import Evidence
from jointfit.lifted.core import polish
from jointfit.lifted.factor_steps import factor_steps
from jointfit.lifted.gradient import Gradient, gradient, is_cheap
from jointfit.lifted.loop import Record, Search
from jointfit.lifted.low_rank import LowRank, diagonalize
from jointfit.lifted.oracle import Candidates, best_atoms, spectral_norm
from jointfit.lifted.problem import Problem

# Steps between two calls of the oracle, and fewer while it has more atoms than it could give.
STEPS, STEPS_WHILE_GROWING = 8, 4
# The oracle's block: at least this wide while the rank grows, and this wide afterwards.
WIDE_BLOCK, NARROW_BLOCK = 64, 16
# Atoms that score below this share of the best wait: the better ones will change their gradient.
LEAST_SHARE = 0.1
MARGIN = 1.0
SKIP = 0.05
IT0 = 3


class FactoredSearch(Search):
    """Grows the rank by blocks of singular pairs, up to `max_rank`."""

    point: LowRank

    def __init__(self, problem: Problem, max_rank: int | None = None) -> None:
        features, outputs = problem.shape
        self.problem = problem
        self.full_rank = min(features, outputs - problem.loss.shift_invariant)
        self.max_rank = self.full_rank if max_rank is None else min(max_rank, self.full_rank)
        self.random = np.random.default_rng(problem.seed)
        # Right vectors that scored well before, best first: the oracle starts from them.
        self.probes = np.zeros((outputs, 0))
        self.alpha = 0.0
        null = np.zeros((features, 0)), np.zeros(0), self.probes, problem.null_intercept
        self.move(LowRank(*null))
        self._look(self._block(), IT0, 24)
        largest = self._polar(1e-6)
        self.largest_alpha = self.alpha = largest * (largest > problem.null_gradient_noise())

    @property
    def is_full(self) -> bool:
        return self.full_rank > self.point.rank >= self.max_rank

    def move(self, point: LowRank) -> None:
        problem = self.problem
        self.point = point.keep(slice(self.max_rank))
        slope, curvature = problem.null_slope, problem.null_curvature
        if point.rank:
            slope, curvature = problem.survey(self.point.scores(problem.center), left=False)
        else:
            self.point = point._replace(intercept=problem.null_intercept)
        self.objective, self.mass = slope.value + self.alpha * self.norm, curvature.mass
        self.G: Gradient | None = None
        self.candidates = Candidates(*point.keep(slice(0))[:3])
        # Existing atoms that the next subspace step should try to do without.
        self.dying = np.zeros(self.point.rank, bool)
        self.growing, self.error = True, 0.0
        # The solution for the alpha before the last one, and a guess of the next from the two.
        self.previous: tuple[float, LowRank] | None = None
        self.guess: LowRank | None = None

    def begin(self, alpha: float) -> None:
        last, point = self.alpha, self.point
        super().begin(alpha)
        self.opening = isinstance(self.G, np.ndarray) and self.max_rank == self.full_rank
        if point.rank and self.G is not None and 0 < alpha < last:
            if self.previous is not None and self.previous[0] > last:
                reach = np.log(last / alpha) / np.log(self.previous[0] / last)
                self.guess = _extrapolate(self.previous[1], point, min(reach, 2.0))
            # The scores outside the subspace will fall too as the atoms inside it grow.
            scores = self.candidates.scores * np.sqrt(alpha / last)
            self.candidates = self.candidates._replace(scores=scores)
        self.previous = last, point

    def subspace_step(self, record: Record) -> None:
        problem, alpha, scores = self.problem, self.alpha, self.candidates.scores
        wanted = int(np.sum(scores > alpha * (1 + 64 * problem.eps)))
        G, self.G = self.G, None
        opening, self.opening = self.opening, False
        if opening and alpha and proximal.is_worthwhile(problem, self.point.rank + wanted):
            self.point, self.objective = proximal.proximal_steps(
                problem, alpha, self.point, self.objective, np.asarray(G), record
            )
            self.dying, self.guess = np.zeros(self.point.rank, bool), None
            self.growing, self.error = False, 0.0
            return
        count = min(wanted, int(np.sum(scores > LEAST_SHARE * scores.max(initial=0))))
        self.growing = wanted > count or wanted > 0.8 * len(scores) > 0
        count = min(count, self.max_rank - self.point.rank)
        if self.point.rank + count == 0:
            return
        self.probes = np.hstack([self.point.right[:, self.dying], self.probes[:, count:]])
        for start in self._starts(self.candidates.first(count)):
            slope, curvature = problem.survey(start.scores(problem.center))
            rise = slope.value + alpha * start.values.sum() - self.objective
            if rise <= 4 * problem.noise(self.objective):
                break
        self.candidates, self.guess, self.mass = self.candidates.first(0), None, curvature.mass
        steps = STEPS_WHILE_GROWING if self.growing and start.rank < self.max_rank else STEPS
        self.point, self.objective, scores, self.error = factor_steps(
            problem, alpha, start, (slope, curvature), steps, record
        )
        # A Newton step on its weight alone would pass zero, even allowing for the score's noise.
        scores = scores + MARGIN * alpha * min(self.error, 0.1)
        self.dying = self.point.values + self._newton(*self.point[:3:2], scores) <= 0
        self.dying &= not self.dying.all()

    def polish(self, tol: float) -> None:
        self.point, self.objective, self.intercept_gradient, self.mass = polish(
            self.problem, self.alpha, self.point, self.objective, tol
        )
        self.dying = np.zeros(self.point.rank, bool)

    def oracle(self, thorough: bool) -> float:
        if thorough:
            self._look(self._block(), 2, 24)
        elif self.point.rank < self.max_rank and (
            self.growing or self.error < SKIP or self.skipped
        ):
            self._look(self._block(), 1, 4)
        self.skipped = self.G is None
        return float(self.candidates.scores.max(initial=0))

    skipped = False

    def evidence(self, accuracy: float) -> Evidence:
        problem, point = self.problem, self.point
        polar = self._polar(accuracy)
        polar += problem.eps * (8 * polar + self.largest_alpha)
        frobenius = polar * min(problem.shape) ** 0.5
        return Evidence(
            point.scores(problem.center),
            polar,
            float(np.linalg.norm(self.G)) if isinstance(self.G, np.ndarray) else frobenius,
            float(np.linalg.norm(point.values)),
            point.intercept,
            self.intercept_gradient,
            self.mass,
        )

    def _block(self) -> int:
        rank = self.point.rank
        wanted = max(rank, WIDE_BLOCK) if self.growing else NARROW_BLOCK
        return min(wanted, self.max_rank - rank + NARROW_BLOCK // 2, self.full_rank - rank)

    def _look(self, count: int, passes: int, products: int) -> None:
        """Find `count` candidates; G is formed if that costs less than `products` products."""
        dense = is_cheap(self.problem, self.point.rank + count, products)
        self.G = gradient(self.problem, self.point, dense)
        probes = self._start(self.probes[:, : count - count // 8], count)
        self.candidates = best_atoms(self.G, self.point, probes, max(passes, 4 * dense))
        self.probes = self.candidates.right

    def _polar(self, accuracy: float) -> float:
        rank = self.point.rank
        known = np.hstack([self.point.right, self.probes[:, :NARROW_BLOCK]])
        start = self._start(known, known.shape[1] + 2)
        return spectral_norm(self.G, start, rank + 1, accuracy)[0]

    def _start(self, known: np.ndarray, count: int) -> np.ndarray:
        extra = self.random.normal(size=(len(known), count - known.shape[1])) / len(known) ** 0.5
        return np.hstack([known, extra])

    def _newton(self, left: np.ndarray, right: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the change of each atom's weight that would bring its score to alpha."""
        curvature = self.problem.sketch.variances(left) * (self.mass @ right**2)
        return (scores - self.alpha) / (curvature + self.problem.ridge)

    def _starts(self, fresh: Candidates) -> Iterator[LowRank]:
        """Yield points that include the `fresh` atoms, from the boldest to the most cautious."""
        weights = self._newton(fresh.left, fresh.right, fresh.scores)
        bold = self.guess or self.point.keep(~self.dying)
        for attempt in range(12):
            base = self.point if attempt else bold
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
