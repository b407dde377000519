"""Lifted coordinate descent: the one loop that fits every loss and gauge."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from jointfit.lifted.certificate import Evidence, lower_bound
from jointfit.lifted.problem import Problem
from jointfit.lifted.scores import Scores

# So many certificates in a row that narrow nothing mean that rounding has taken over.
PATIENCE = 8
# A solve that stops short of `tol` aims its last certificate at this relative gap, which is cheap.
HURRIED_TOL = 0.3
# The share of `max_time` that the choices on held-out rows may take.
CHOICE_SHARE = 0.7

# Takes a step's objective and a forecast of the relative gap; returns whether to go on.
Record: TypeAlias = Callable[[float, float], bool]
Reason: TypeAlias = Literal["converged", "early", "max_rank", "max_iter", "max_time", "stalled"]


class Search(ABC):
    """A weighted sum of atoms that moves toward the optimum, and stays for the next alpha.

    Attributes
    ----------
    point : LowRank or AtomSum
        The atoms, their weights as `values`, and the intercept for centred rows.
    largest_alpha : float
        The smallest alpha at which W = 0 is optimal.
    objective : float
        ``f + alpha * norm`` at the point.
    growing : bool
        Whether the last subspace step was offered more atoms than it could take.
    """

    problem: Problem
    point: Any
    largest_alpha: float
    alpha: float
    objective: float
    growing: bool
    # The subspace steps that a solution from other rows needs, at the least, to take in these.
    restart_rounds = 1

    @property
    def norm(self) -> float:
        return float(self.point.values.sum())

    @property
    def is_full(self) -> bool:
        """Whether a limit on the number of atoms is reached."""
        return False

    @property
    def excess(self) -> float:
        """After a rough solve, the alpha that the point suits over the one that was asked for."""
        return 1.0

    def is_null_at(self, alpha: float) -> bool:
        """Whether W = 0 is optimal."""
        return alpha >= self.largest_alpha

    def clear(self) -> None:
        """Move to W = 0."""
        self.move(self.point.keep(slice(0)))

    def solution(self) -> Any:
        """Return the point, with the intercept for rows that are not centred."""
        x, y = self.problem.origin()
        return self.point._replace(intercept=y + self.point.intercept - self.point.apply(x))

    def scores(self) -> Scores:
        """Return the point as a model of the problem's rows."""
        return self.point.scores(self.problem.center)

    def restart(self, solution: Any) -> None:
        """Move to a solution, which may come from other rows."""
        problem, (x, y) = self.problem, self.problem.origin()
        intercept = solution.intercept - y + solution.apply(x)
        # The score of a class that those rows lacked is far too low to climb back from.
        usable = problem.fit_intercept & (abs(intercept - problem.null_intercept) < 50)
        self.move(solution._replace(intercept=np.where(usable, intercept, problem.null_intercept)))

    def widen(self) -> None:
        """Go on in float64."""
        self.problem = self.problem.widened()
        self.move(self.point)
        self.oracle(thorough=True)

    def begin(self, alpha: float, exact: bool) -> None:
        """Prepare to minimise at `alpha` from the current point: to a tolerance, if `exact`."""
        self.objective += (alpha - self.alpha) * self.norm
        self.alpha = alpha

    @abstractmethod
    def move(self, point: Any) -> None:
        """Make `point` the current point."""

    @abstractmethod
    def subspace_step(self, record: Record, deadline: float) -> None:
        """Take in the oracle's atoms and descend, at most until `record` says to stop.

        A step that records only its end must end by `deadline`.
        """

    @abstractmethod
    def polish(self, tol: float) -> None:
        """Solve for the intercept, and for whatever else cheaply tightens a certificate."""

    @abstractmethod
    def oracle(self, thorough: bool) -> float:
        """Look for atoms to add, and return the best one's inner product with -G."""

    @abstractmethod
    def evidence(self, accuracy: float) -> Evidence:
        """Describe the point after `polish` and `oracle`, with the polar to relative `accuracy`."""


class Outcome(NamedTuple):
    objective: float
    gap: float
    reason: Reason
    history: list[dict[str, float]]


@dataclass(frozen=True)
class Limits:
    """When to stop.

    Attributes
    ----------
    start, deadline : float
        Readings of `time.perf_counter`.
    rounds : float
        Stop early after this many subspace steps, not counting those that were `growing`.
    may_grow : callable
        Asked after each step that was `growing`. If it says no, the search stops growing.
    certify : bool
        If False, a forecast gap below `tol` ends the solve, and the gap returned is the objective.
    """

    tol: float
    max_iter: int
    start: float = field(default_factory=time.perf_counter)
    deadline: float = np.inf
    on_step: Callable[[dict[str, float]], None] = lambda entry: None
    rounds: float = np.inf
    may_grow: Callable[[Search], bool] = lambda search: True
    certify: bool = True

    def for_choices(self) -> "Limits":
        """Return the limits of the fits that come before the one to all rows."""
        return replace(self, deadline=self.start + CHOICE_SHARE * (self.deadline - self.start))


def solve(search: Search, alpha: float, limits: Limits) -> Outcome:
    """Minimise ``f + alpha * gauge`` from the search's current point."""
    with search.problem.rows.passing():
        return _solve(search, alpha, limits)


def _solve(search: Search, alpha: float, limits: Limits) -> Outcome:
    tol, progress = limits.tol, _Progress(limits, target=limits.tol)
    if search.is_null_at(alpha):
        if search.norm:
            search.clear()
        return progress.finish(search, 4 * search.problem.noise(search.objective), "converged")
    search.begin(alpha, exact=limits.rounds == np.inf)
    if search.norm and time.perf_counter() >= limits.deadline:
        return progress.finish(search, search.objective, "max_time")
    while True:
        if _needs_float64(search, tol):
            search.widen()
        progress.step(search)
        reason = progress.limit_reached()
        closing = reason is not None or progress.settled
        if not limits.certify:
            if reason is not None or (closing and not (search.growing and progress.gain > 0)):
                return progress.finish(search, search.objective, reason or "early")
            closing = False
        hurried = reason in ("early", "max_time")
        if closing:
            search.polish(max(tol, HURRIED_TOL * hurried))
        steepest = search.oracle(thorough=closing)
        if not closing:
            continue
        allowed = tol * search.objective + 8 * search.problem.noise(search.objective)
        # The part of the gap that the best new atom accounts for, whatever else is true.
        owed = (1 - alpha / steepest) * alpha * search.norm if steepest > alpha else 0.0
        if reason is None and owed > allowed and search.is_full:
            reason = "max_rank"
        elif reason is None and owed > allowed and progress.is_descending():
            continue
        accuracy = max(allowed, owed) / (alpha * search.norm + allowed) / 4
        evidence = search.evidence(HURRIED_TOL / 4 if hurried else min(accuracy, 0.01))
        bound = lower_bound(search.problem, alpha, search.objective, evidence)
        gap = progress.certify(search.objective, bound, allowed)
        if gap <= allowed:
            return progress.finish(search, gap, "converged")
        if reason is not None or progress.failures >= PATIENCE:
            return progress.finish(search, gap, reason or "stalled")


def _needs_float64(search: Search, tol: float) -> bool:
    """Whether float32 rounding, in the objective or in the gradient, would use up `tol`."""
    problem, objective = search.problem, search.objective
    return problem.rows.dtype == np.float32 and (
        32 * problem.noise(objective) > tol * objective
        or 4 * problem.eps * (8 * search.alpha + search.largest_alpha) > tol * search.alpha
    )


@dataclass
class _Progress:
    """The record of one solve, and what it says about when to certify and when to give up.

    A certificate costs several steps, so it is tried once the forecast gap is below `target`.
    """

    limits: Limits
    target: float
    history: list[dict[str, float]] = field(default_factory=list)
    forecast: float = np.inf
    settled: bool = False
    gain: float = 0.0
    bound: float = 0.0
    gap: float = np.inf
    failures: int = 0
    rounds: int = 0

    def step(self, search: Search) -> None:
        before = search.objective
        self.settled = False
        search.subspace_step(self._record, self.limits.deadline)
        search.growing = search.growing and self.limits.may_grow(search)
        self.rounds += not search.growing
        self.gain = before - search.objective - search.problem.noise(before)
        self.settled |= not self.is_descending()

    def is_descending(self) -> bool:
        return self.gain > 0

    def limit_reached(self) -> Reason | None:
        if len(self.history) >= self.limits.max_iter:
            return "max_iter"
        if time.perf_counter() >= self.limits.deadline:
            return "max_time"
        return "early" if self.rounds >= self.limits.rounds else None

    def certify(self, objective: float, bound: float, allowed: float) -> float:
        """Return the gap to the best bound so far, and aim the next try at `allowed`."""
        self.bound = max(self.bound, bound)
        gap = max(objective - self.bound, 0.0)
        self.failures = 0 if gap < 0.99 * self.gap or self.is_descending() else self.failures + 1
        self.gap = min(self.gap, gap)
        if gap > allowed:
            self.target = min(self.target, self.forecast) * max(allowed / gap / 2, 0.01)
        return gap

    def finish(self, search: Search, gap: float, reason: Reason) -> Outcome:
        # The last step ends with the polish and the certificate.
        history = [*self.history[:-1], {**self._entry(search.objective), "dual_gap": float(gap)}]
        return Outcome(search.objective, gap, reason, history)

    def _record(self, objective: float, forecast: float) -> bool:
        self.history.append(self._entry(objective))
        self.limits.on_step(self.history[-1])
        self.forecast, self.settled = forecast, forecast <= self.target
        return not self.settled and self.limit_reached() is None

    def _entry(self, objective: float) -> dict[str, float]:
        return {"seconds": time.perf_counter() - self.limits.start, "objective": float(objective)}
