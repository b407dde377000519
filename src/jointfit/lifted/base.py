"""What all the lifted estimators share: validation, and the steps of a fit."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import validate_data
from tqdm.auto import tqdm

from jointfit.gauges import TraceNorm
from jointfit.holdout import Split, check_not_identifiers, find_units
from jointfit.lifted.atomic import AtomSearch
from jointfit.lifted.composite import CompositeSearch
from jointfit.lifted.compressed import compress
from jointfit.lifted.covariance import SKETCH_RANK
from jointfit.lifted.factored import FactoredSearch
from jointfit.lifted.fitted import LinearScorer
from jointfit.lifted.loop import Limits, Outcome, Search, solve
from jointfit.lifted.problem import Problem
from jointfit.lifted.selection import MOST_ROUNDS, Folds, Scored, random_splits
from jointfit.lifted.sparse_selection import choose_sparse_alpha
from jointfit.lifted.wide import WideSearch, is_wide
from jointfit.losses import DualLoss
from jointfit.rows import (
    Array,
    Place,
    Rows,
    check_memory,
    fetched,
    place_of,
    settled,
    stand_in,
)
from jointfit.rows.arrays import is_narrow, working_dtype
from jointfit.rows.places import BLOCK_ROWS, MOST_DISK_ENTRIES, cuts_for, holds_sparse

CACHE_BYTES = 2**28
# From so many values on, float16 and 8-bit features are multiplied in float32.
LEAST_SINGLE_VALUES = 2**22
# A sparse part needs the whole gradient, so "auto" tries none among more coefficients than this.
MOST_AUTO_COEFFICIENTS = 2**25

REMEDIES = {
    "max_iter": "it took max_iter steps. Raise max_iter or tol",
    "max_time": "max_time ran out. Raise max_time or tol",
    "stalled": "rounding stopped its progress. Raise tol or alpha, or scale the features",
}


class EncodedData(NamedTuple):
    """Validated data, with the targets encoded for their loss.

    `weight` includes any class weights, and `sample_weight` does not.
    """

    X: Array
    y: Array
    weight: np.ndarray | None
    loss: DualLoss
    outputs: int
    sample_weight: np.ndarray | None = None

    @property
    def classes(self) -> np.ndarray | None:
        """Each row's class, if it has just one."""
        return self.y if self.y.ndim == 1 else None

    def check_not_identifiers(self) -> None:
        if self.classes is not None:
            check_not_identifiers(self.classes, "alpha", "give alpha or alpha_ratio")


class Job(NamedTuple):
    """What the fits of one call share. `splits` deals out held-out rows, if they are needed."""

    task: EncodedData
    problem: Problem
    search: Search
    splits: Callable[[], list[Split]]
    limits: Limits
    # Infinite for "auto" until it `is_chosen`, and afterwards if held-out rows gain nothing.
    sparse_alpha: float | None
    is_chosen: bool = False

    @property
    def chooses_sparse_alpha(self) -> bool:
        return self.sparse_alpha == math.inf and not self.is_chosen


class LiftedModel(LinearScorer):
    """A subclass stores the parameters, and says how its targets become a `EncodedData`."""

    alpha: float | None
    alpha_ratio: float | None
    ridge: float
    fit_intercept: bool
    tol: float
    max_rank: int | None
    max_iter: int
    max_time: float | None
    warm_start: bool
    verbose: int
    random_state: Any
    early_stopping = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            A memory map, a Dask array or a CuPy or Torch array is trained on where it lives.
        y : array of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array of shape (n_samples,), optional
            An integer weight has the effect of repeating the row.
        groups : array of shape (n_samples,), optional
            Rows of one group are held out together. Without it, copies of a row are.

        Returns
        -------
        self
        """
        with self._fitting() as limits:
            warm = self.warm_start and hasattr(self, "intercept_")
            # A model of divided targets is no start for others.
            is_plain = np.all(getattr(self, "target_scale_", 1) == 1)
            task = self._task(X, y, sample_weight, reset=not warm)
            if self._chooses_alpha():
                task.check_not_identifiers()
            job, ratio = self._job(task, limits, groups), self.alpha_ratio
            alpha = self.alpha if ratio is None else ratio * job.search.largest_alpha
            resumes = warm and is_plain and alpha is not None
            start = self._solution(job.sparse_alpha is not None) if resumes else None
            self._fit_at(job, alpha, start)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _task(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> EncodedData:
        """Validate the data. Without `reset`, refuse data that does not match the last fit's."""
        raise NotImplementedError

    def _validated(self, X: Any, y: Any, reset: bool, **checks: Any) -> tuple[Array, Array]:
        """Return X and y as `validate_data` does, but leave X where it lives, unread."""
        X = settled(X)
        checked, y = validate_data(self, stand_in(X), fetched(y), reset=reset, **checks)
        return checked if place_of(X) is Place.MEMORY else X, y

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments, as they are, under their own names."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _check_parameters(self) -> None:
        for name, kind, least, optional in (
            ("alpha", Real, 0, True),
            ("alpha_ratio", Real, 0, True),
            ("ridge", Real, 0, False),
            ("tol", Real, 0, False),
            ("max_rank", Integral, 1, True),
            ("max_iter", Integral, 1, False),
            ("max_time", Real, 0, True),
        ):
            value: Any = getattr(self, name, None)
            if value is not None or not optional:
                check_scalar(value, name, kind, min_val=least)
                if not math.isfinite(value):
                    raise ValueError(f"{name} is {value}. It must be a finite number.")
        for name in "fit_intercept", "early_stopping":
            check_scalar(getattr(self, name), name, (bool, np.bool_))
        if None not in (getattr(self, "alpha", None), getattr(self, "alpha_ratio", None)):
            raise ValueError("alpha and alpha_ratio both set the penalty. Leave one as None.")
        given = self.sparse_alpha
        is_number = isinstance(given, Real) and not isinstance(given, bool)
        is_auto = isinstance(given, str) and given == "auto"
        if not (given is None or is_auto or (is_number and 0 < float(given) < math.inf)):
            raise ValueError(
                f'sparse_alpha is {given!r}. It must be a positive number, "auto", or None for no '
                "sparse part."
            )
        self._gauge()

    @contextmanager
    def _fitting(self) -> Iterator[Limits]:
        """Check the parameters and start the clock. A fit that fails leaves the last one intact."""
        self._check_parameters()
        before, start = dict(vars(self)), time.perf_counter()
        deadline = math.inf if self.max_time is None else start + self.max_time
        bar = tqdm(desc=type(self).__name__, unit=" steps", disable=not self.verbose)

        def show(entry: dict[str, float]) -> None:
            bar.set_postfix_str(f"objective {entry['objective']:.6g}", refresh=False)
            bar.update()

        try:
            yield Limits(self.tol, self.max_iter, start, deadline, show)
        except BaseException:
            self.__dict__ = before
            raise
        finally:
            bar.close()

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _job(self, task: EncodedData, limits: Limits, groups: Any = None) -> Job:
        problem = self._problem(task, self._rows(task))

        def splits() -> list[Split]:
            units = find_units(problem.rows, task.y, groups)
            return random_splits(units, task.classes, task.weight, problem.seed)

        sparse_alpha = self._first_sparse_alpha(task)
        return Job(task, problem, self._search(problem, sparse_alpha), splits, limits, sparse_alpha)

    def _first_sparse_alpha(self, task: EncodedData) -> float | None:
        if not isinstance(self.sparse_alpha, str):
            return None if self.sparse_alpha is None else float(self.sparse_alpha)
        return math.inf if task.X.shape[1] * task.outputs <= MOST_AUTO_COEFFICIENTS else None

    def _rows(self, task: EncodedData) -> Rows:
        self._check_memory(task)
        # Each block returns a sum as large as U, which must not outweigh a sparse block's work.
        (n_rows, features), is_sparse = task.X.shape, holds_sparse(task.X)
        block_rows = max(BLOCK_ROWS, features // 2) if is_sparse else None
        is_single = not is_sparse and is_narrow(task.X) and n_rows * features >= LEAST_SINGLE_VALUES
        if is_single and place_of(task.X) is not Place.DEVICE:
            block_rows = min(cuts_for(task.X)[1], -(-MOST_DISK_ENTRIES // features))
        rows = Rows(*task[:3], n_jobs=self.n_jobs, block_rows=block_rows, cache_bytes=CACHE_BYTES)
        rows = rows.retyped(np.float32, np.float32) if is_single else rows
        if rows.place is not Place.MEMORY:
            rows.check_finite()
        return rows

    def _check_memory(self, task: EncodedData) -> None:
        features, outputs = task.X.shape[1], task.outputs
        if type(self._gauge()) is TraceNorm and self._first_sparse_alpha(task) is None:
            size = 3 * working_dtype(task.X).itemsize * features * min(features, SKETCH_RANK)
            needs = {f"a sketch of the covariance of {features:,} features": size}
            remedy = "Drop the features that no row uses, hash them to fewer, or use float32"
        else:
            needs = {f"gradients of {features:,} features by {outputs:,}": 32 * features * outputs}
            remedy = "Use fewer features, or the trace norm alone, which never forms the gradient"
        check_memory(needs, remedy)

    def _problem(self, task: EncodedData, rows: Rows) -> Problem:
        return Problem(
            rows,
            task.loss,
            task.outputs,
            fit_intercept=bool(self.fit_intercept),
            ridge=float(self.ridge),
            seed=self._seed(),
        )

    def _search(self, problem: Problem, sparse_alpha: float | None) -> Search:
        gauge, problem = self._gauge(), compress(problem)
        with problem.rows.passing():
            if type(gauge) is not TraceNorm:
                return AtomSearch(problem, gauge)
            max_rank = getattr(self, "max_rank", None)
            if sparse_alpha is not None:
                return CompositeSearch(problem, max_rank, sparse_alpha)
            if is_wide(problem):
                return WideSearch(problem, max_rank)
            return FactoredSearch(problem, max_rank, stochastic=True)

    def _fit_at(self, job: Job, alpha: float | None, start: Any = None) -> None:
        """Let held-out rows settle what is left open, then fit all rows and store the model."""
        search, limits, folds = job.search, job.limits, None
        is_open = alpha is None or self.early_stopping or self._chooses_threshold()
        if (is_open or job.chooses_sparse_alpha) and (folds := self._folds(job)):
            alpha, _ = self._choose(job, folds, alpha)
            if start is None and self.early_stopping:
                # The folds have found the rank that predicts. Further atoms would fit noise.
                limits = replace(limits, may_grow=lambda search: False)
            start = folds.best[0] if start is None else start
        held_out = folds.scores() if folds and self._chooses_threshold() else None
        self._set_threshold(job.task, held_out)
        if self.early_stopping:
            rounds = MOST_ROUNDS if folds is None else max(folds.rounds, search.restart_rounds)
            limits = replace(limits, rounds=rounds)
        del folds
        if start is not None:
            search.restart(start)
        alpha = search.largest_alpha if alpha is None else float(alpha)
        outcome = solve(search, alpha, limits)
        self._store(search, alpha, outcome)
        self._warn_of_gap(outcome)

    def _folds(self, job: Job) -> Folds | None:
        if not (job.search.largest_alpha and (splits := job.splits())):
            return None
        return Folds(job.problem, splits, partial(self._fold_search, job), job.limits.for_choices())

    def _choose(self, job: Job, folds: Folds, alpha: float | None) -> tuple[float, float | None]:
        """Return alpha and sparse_alpha, of which the folds choose any that is open."""
        is_open, sparse_alpha = alpha is None, job.sparse_alpha
        if alpha is None:
            alpha = folds.choose_alpha(job.search.largest_alpha)
        else:
            folds.train(alpha)
        if isinstance(job.search, CompositeSearch) and job.chooses_sparse_alpha:
            alpha, sparse_alpha = choose_sparse_alpha(folds, alpha, is_open)
            job.search.set_sparse_alpha(sparse_alpha)
        if alpha and is_open and folds.timed_out:
            self._warn_of_choice(alpha)
        return alpha, sparse_alpha

    def _fold_search(self, job: Job, rows: Rows) -> Search:
        return self._search(self._problem(job.task, rows), job.sparse_alpha)

    def _chooses_alpha(self) -> bool:
        return self.alpha is None and self.alpha_ratio is None

    def _chooses_threshold(self) -> bool:
        return False

    def _set_threshold(self, task: EncodedData, held_out: Scored | None) -> None:
        """Set what a classifier's `threshold` asks for."""

    def _warn_of_choice(self, alpha: float) -> None:
        warnings.warn(
            f"max_time ran out while {type(self).__name__} was choosing alpha, so alpha="
            f"{alpha:.3g} may be far too large. Raise max_time, or give alpha.",
            ConvergenceWarning,
            stacklevel=4,
        )

    def _warn_of_gap(self, outcome: Outcome) -> None:
        if outcome.reason in (["max_time"] if self.early_stopping else REMEDIES):
            warnings.warn(
                f"{type(self).__name__} stopped at alpha={self.alpha_:.3g} with a relative duality "
                f"gap of {outcome.gap / outcome.objective:.2g}, above tol={self.tol:g}, because "
                f"{REMEDIES[outcome.reason]}.",
                ConvergenceWarning,
                stacklevel=4,
            )
