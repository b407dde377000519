"""The one race: candidates are scored on held-out rows, and the losers leave early.

It serves the families of models, `param_grid` and the choice of a start, and knows none of them.
"""

import warnings
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from joblib import Parallel, delayed

from jointfit.holdout import Gain
from jointfit.tasks.scoring import Score

Candidate = TypeVar("Candidate", bound=Hashable)
# Trains and scores one candidate on one fold, on any thread or worker. None: it cannot run.
Job: TypeAlias = Callable[[], Score | None]


class Rung(NamedTuple):
    """How long each candidate trains and on which folds, and who goes on afterwards.

    Attributes
    ----------
    standard_errors : float
        A candidate that trails the leader by this many leaves.
    """

    effort: float
    folds: Sequence[int]
    standard_errors: float = np.inf


def fold_by_fold(n_folds: int, standard_errors: float, effort: float = 1.0) -> list[Rung]:
    """Return rungs that each add a fold, so that only close calls cost many."""
    return [Rung(effort, range(k + 1), standard_errors) for k in range(n_folds)]


@dataclass(frozen=True, eq=False)
class Trial(Generic[Candidate]):
    """A candidate's scores at one effort, by fold."""

    candidate: Candidate
    effort: float
    scores: dict[int, Any]

    @property
    def value(self) -> float:
        """The mean over the folds on which the score is defined. Higher is better."""
        values = [score.value for score in self.scores.values() if not np.isnan(score.value)]
        return sum(values) / len(values) if values else -np.inf

    def gain(self, other: "Trial[Any]") -> Gain:
        """Return how much better this is, on the folds that both were scored on."""
        shared = (fold for fold in self.scores if fold in other.scores)
        return Gain.pooled(self.scores[fold].gain(other.scores[fold]) for fold in shared)


@dataclass
class Race(Generic[Candidate]):
    """The trials so far. The results do not depend on `n_jobs` or on joblib's back end.

    Attributes
    ----------
    job_for : callable
        From a candidate, a fold and an effort to a `Job`, or to None if there is nothing to run.
    is_late : callable
        Once it says so, no further candidate begins, unless none has had a trial.
    shares_memory : bool
        Whether the jobs must stay in this process.
    trials : dict
        Each candidate's latest.
    """

    job_for: Callable[[Candidate, int, float], Job | None]
    n_jobs: int | None = 1
    is_late: Callable[[], bool] = bool
    shares_memory: bool = False
    on_score: Callable[[], object] = bool
    trials: dict[Candidate, Trial[Candidate]] = field(default_factory=dict)
    _scores: dict[tuple[Candidate, int, float], Score | None] = field(default_factory=dict)

    def run(
        self,
        candidates: Iterable[Candidate],
        rungs: Iterable[Rung],
        baselines: Collection[Candidate] = (),
    ) -> list[Trial[Candidate]]:
        """Return the trials of the last rung that was held, the best first.

        The `baselines` never leave. The race ends once the leader has clearly beaten all others.
        """
        trials: list[Trial[Candidate]] = []
        for rung in rungs:
            entered = self.enter(candidates, rung)
            if trials and len(entered) < len([*candidates]) and self.is_late():
                break
            trials = entered
            close = contenders(trials, rung.standard_errors)
            if len(close) < 2:
                break
            candidates = [t.candidate for t in trials if t in close or t.candidate in baselines]
        return trials

    def enter(self, candidates: Iterable[Candidate], rung: Rung) -> list[Trial[Candidate]]:
        """Score the candidates on the rung's folds. Return those that could run, the best first.

        Nothing is scored twice. Among equals, the earlier candidate comes first.
        """
        keys = {one: [(one, fold, rung.effort) for fold in rung.folds] for one in candidates}
        begun: list[tuple[Candidate, int, float]] = []

        def jobs() -> Iterator[Any]:
            for own in keys.values():
                if (self.trials or begun) and self.is_late():
                    return
                for key in own:
                    if key not in self._scores and (job := self.job_for(*key)) is not None:
                        begun.append(key)
                        yield delayed(job)()

        parallel = Parallel(
            self.n_jobs,
            prefer="threads",
            require="sharedmem" if self.shares_memory else None,
            return_as="generator",
            batch_size=1,
        )
        # Warning filters are global, so they are set here and not in the jobs. The winner's own
        # fit is the one to warn.
        with warnings.catch_warnings(action="ignore"):
            for at, score in enumerate(parallel(jobs())):
                self._scores[begun[at]] = score
                self._record(keys[begun[at][0]])
                self.on_score()
        trials = (self._record(own) for own in keys.values())
        return sorted(filter(None, trials), key=lambda trial: -trial.value)

    def _record(self, keys: list[tuple[Candidate, int, float]]) -> Trial[Candidate] | None:
        """Make a candidate's trial of these scores, if all of them are there."""
        scores = {key[1]: self._scores.get(key) for key in keys}
        if None in scores.values():
            return None
        candidate, _, effort = keys[0]
        self.trials[candidate] = Trial(candidate, effort, scores)
        return self.trials[candidate]


def contenders(trials: list[Trial[Candidate]], standard_errors: float) -> list[Trial[Candidate]]:
    """Return the first trial, and those that trail it by no more than so many standard errors."""
    if standard_errors == np.inf:
        return trials
    return trials[:1] + [t for t in trials[1:] if not trials[0].gain(t).exceeds(standard_errors)]
