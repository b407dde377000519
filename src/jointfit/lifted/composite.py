"""The search for a low-rank matrix plus a sparse one, ``W = L + S``.

The penalty ``alpha * ||L||_trace + sparse_alpha * ||S||_1`` is alpha times a gauge, whose atoms are
the unit matrices of rank one and the single entries of size ``alpha / sparse_alpha``.
"""

from itertools import count

import numpy as np
from scipy import sparse

from jointfit.lifted.certificate import Evidence
from jointfit.lifted.entries import MovingEntries
from jointfit.lifted.entry_steps import EntryProblem
from jointfit.lifted.factored import FactoredSearch
from jointfit.lifted.loop import Record, Search
from jointfit.lifted.low_rank import LowRankPlusSparse
from jointfit.lifted.problem import Problem
from jointfit.lifted.scores import FactoredScores
from jointfit.lifted.weight_steps import weight_steps

# The steps on the entries alone, with which a subspace step begins.
STEPS = 10
# The oracle may double the number of entries, or add this many for each output.
LEAST_ENTRIES = 8


class CompositeSearch(Search):
    """The low rank's search, on a problem that holds S as a term of every model.

    Each subspace step first adds and drops entries, by bounded steps on them alone. L-BFGS then
    moves them together with the factors.

    Attributes
    ----------
    sparse_alpha : float
        While it is infinite, S is empty and this is the low rank's own search.
    """

    def __init__(self, problem: Problem, max_rank: int | None, sparse_alpha: float) -> None:
        self.problem, self.sparse_alpha = problem, sparse_alpha
        self.entries = sparse.csr_array(problem.shape)
        held = problem.plus(self.entries, problem, 0.0, problem.null_intercept)
        self.low_rank = FactoredSearch(held, max_rank, stochastic=True)
        self.largest_alpha = self.alpha = self.low_rank.largest_alpha
        self.largest_entry = self.steepest_entry()
        self.growing, self.exact, self.needs_rank = True, True, False

    @property
    def point(self) -> LowRankPlusSparse:
        return LowRankPlusSparse(*self.low_rank.point, self.entries)

    @property
    def objective(self) -> float:  # type: ignore[override]
        return self.low_rank.objective

    @property
    def norm(self) -> float:
        return self.low_rank.norm + (self._penalty() / self.alpha if self.alpha else 0.0)

    @property
    def is_full(self) -> bool:
        return self.low_rank.is_full and self.needs_rank

    @property
    def excess(self) -> float:
        return self.low_rank.excess

    def is_null_at(self, alpha: float) -> bool:
        return alpha >= self.largest_alpha and self.sparse_alpha >= self.largest_entry

    def scores(self) -> FactoredScores:
        return self.low_rank.scores()

    def clear(self) -> None:
        self.move(LowRankPlusSparse(*self.low_rank.point.keep(slice(0)), 0 * self.entries))

    def move(self, point: LowRankPlusSparse) -> None:
        if self.low_rank.problem.rows is not self.problem.rows:  # It has been widened.
            self.low_rank.problem, self.low_rank.stochastic = self.problem, None
        is_used = self.sparse_alpha < np.inf and point.entries.count_nonzero()
        self._hold(point.entries * bool(is_used), point.intercept)
        self.low_rank.move(point.low_rank)
        self.low_rank.is_stale = True

    def set_sparse_alpha(self, sparse_alpha: float) -> None:
        """Go on under another penalty on the entries. An infinite one drops them."""
        if sparse_alpha == np.inf and self.entries.nnz:
            self.sparse_alpha = sparse_alpha
            self.move(self.point)
            return
        before, self.sparse_alpha = self._penalty(), sparse_alpha
        self.low_rank.problem.constant = self.problem.constant + self._penalty()
        self.low_rank.objective += self._penalty() - before

    def steepest_entry(self) -> float:
        """Return the largest entry of ``|G|``."""
        return float(abs(self._gradient()).max())

    def begin(self, alpha: float, exact: bool) -> None:
        self.alpha, self.exact = alpha, exact
        if alpha == 0 and self.entries.nnz:  # The low rank is free, and takes over.
            self.move(self.point._replace(entries=0 * self.entries))
        self.low_rank.begin(alpha, exact)

    def subspace_step(self, record: Record, deadline: float) -> None:
        low_rank, steps = self.low_rank, count()
        lag, is_crowded = self._step_on_entries() if self._has_entries() else (0.0, False)
        if low_rank.is_stale:
            low_rank.oracle(thorough=False)

        def both(objective: float, forecast: float) -> bool:
            next(steps)
            return record(objective, max(forecast, lag * self.exact))

        moving = low_rank.moving
        roots = moving.roots if moving else None
        low_rank.subspace_step(both, deadline)
        if moving and moving.roots is not roots:
            self._hold(moving.matrix(moving.roots), low_rank.point.intercept)
        low_rank.moving = None
        if not next(steps):
            record(self.objective, lag)
        self.growing = low_rank.growing or is_crowded

    def polish(self, tol: float) -> None:
        self.low_rank.polish(tol)

    def oracle(self, thorough: bool) -> float:
        if not self._has_entries():
            self.needs_rank = True
            return self.low_rank.oracle(thorough)
        if not thorough:  # Each part looks for itself, just before its step.
            return 0.0
        steepest, entry = self.low_rank.oracle(thorough), self._entry_polar()
        self.needs_rank = steepest >= entry
        return max(steepest, entry)

    def evidence(self, accuracy: float) -> Evidence:
        evidence = self.low_rank.evidence(accuracy)
        if not self._has_entries():
            return evidence
        return evidence._replace(
            polar=max(evidence.polar, self._entry_polar()),
            weight_norm=float(np.linalg.norm(evidence.model.weights)),
        )

    def _has_entries(self) -> bool:
        return self.sparse_alpha < np.inf and self.alpha > 0

    def _penalty(self) -> float:
        return self.sparse_alpha * float(abs(self.entries.data).sum()) if self.entries.nnz else 0.0

    def _entry_polar(self) -> float:
        """Return an upper bound on the inner product of -G with an entry's atom."""
        steepest = self.steepest_entry()
        rounding = self.problem.eps * (8 * steepest + self.largest_entry)
        return (steepest + rounding) * self.alpha / self.sparse_alpha

    def _gradient(self) -> np.ndarray:
        low_rank = self.low_rank
        low_rank.finder.form(low_rank.problem, low_rank.point, dense=True)
        G = low_rank.finder.G
        return G if isinstance(G, np.ndarray) else low_rank.problem.dense_slope(self.scores())[1]

    def _step_on_entries(self) -> tuple[float, bool]:
        """Take in the steepest entries and descend.

        Return the relative gap that the entries had accounted for, and whether many had to wait.
        """
        G, held, low_rank = self._gradient(), self.entries.tocoo(), self.low_rank
        pulls = abs(G)
        lag = max(pulls.max() / self.sparse_alpha - 1, 0) * self.alpha * self.norm / self.objective
        pulls[held.coords] = 0
        wanted = np.nonzero(pulls > self.sparse_alpha * (1 + 64 * self.problem.eps))
        room = max(held.nnz, LEAST_ENTRIES * G.shape[1])
        chosen = np.argsort(-pulls[wanted], kind="stable")[:room]
        fresh = wanted[0][chosen], wanted[1][chosen]
        if held.nnz + len(chosen) == 0:
            return 0.0, False
        features, outputs = (np.append(*pair) for pair in zip(held.coords, fresh, strict=True))
        order = np.lexsort((outputs, features))
        signs = np.append(np.sign(held.data), -np.sign(G[fresh]))
        function = EntryProblem(
            self.problem,
            self.sparse_alpha,
            low_rank.point,
            sparse.csr_array((signs, (features, outputs)), G.shape),
            np.pad(abs(held.data), (0, len(chosen)))[order],
        )
        (entries, intercept), value = weight_steps(function, STEPS, lambda *_: True)
        self._hold(entries, intercept)
        low_rank.shift(intercept, value + self.alpha * low_rank.norm)
        if self.entries.nnz:
            bends = function.bends[entries.data != 0]
            low_rank.moving = MovingEntries(self.entries, self.sparse_alpha, bends)
        return float(lag), len(wanted[0]) > 2 * room

    def _hold(self, entries: sparse.csr_array, intercept: np.ndarray) -> None:
        """Make `entries` the sparse part, and a fixed term of the low rank's problem."""
        self.entries = entries.copy()
        self.entries.eliminate_zeros()
        held = self.low_rank.problem.plus(self.entries, self.problem, self._penalty(), intercept)
        self.low_rank.problem = held
