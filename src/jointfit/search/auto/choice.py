"""``steps=None``: fit a few chains in sequence on a sample, and keep the best on held-out rows."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from jointfit.data import Data
from jointfit.features.tables.preparation import Preparation, preparations
from jointfit.holdout import Split, count_evidence, enough_splits, random_folds
from jointfit.nested.chain import read_chain
from jointfit.nested.flow import Flow
from jointfit.nested.heads import head_for
from jointfit.nested.settings import Settings
from jointfit.search.auto.candidates import Candidate, Situation, candidates
from jointfit.steps import named

# The sample is this large, or a fifth of the rows up to the larger bound.
SAMPLE_ROWS, MOST_SAMPLE_ROWS = 5000, 20_000
# Flexible chains gain more from rows than stiff ones. So a close call is made again on up to this
# many times the sample's rows, if that at least doubles them.
FINAL_SHARE = 3.0
LEAST_UNITS = 60
HELD_SHARE = 0.2
# Folds are tried until they have held out this much evidence.
ENOUGH_HELD, MOST_SPLITS = 1000, 5
# After each split, chains that trail by this many standard errors leave the trial.
STANDARD_ERRORS = 2.0
# The shares of max_time for the whole trial, and for one fit to all rows.
TRIAL_SHARE, FIT_SHARE = 0.35, 0.2
ROWS_PER_SECOND = 500


class ChosenChain(NamedTuple):
    steps: list[Any]
    account: str


@dataclass
class Entrant:
    """A candidate behind a preparation, with its results on the held-out rows of each split."""

    preparation: Preparation
    candidate: Candidate
    losses: list[np.ndarray] = field(default_factory=list)
    errors: list[np.ndarray] = field(default_factory=list)
    rounds: list[int] = field(default_factory=list)

    @property
    def steps(self) -> list[Any]:
        return [*self.preparation.steps, *self.candidate.steps]

    def settled(self) -> list[Any]:
        """Return the steps with the trial's number of boosting rounds, which spares no rows."""
        *body, last = self.steps
        if self.rounds:
            last = clone(last).set_params(early_stopping=False, max_iter=int(np.mean(self.rounds)))
        return [*body, last]


@dataclass(frozen=True)
class Trial:
    """The rows and the rules of the choice.

    Attributes
    ----------
    split, held
        The validation rows, if the user has said which they are.
    names : set of str
        Steps that other parameters name, and that the chain must therefore have.
    """

    data: Data
    settings: Settings
    split: Split | None
    held: Data | None
    names: set[str]

    @property
    def _classify(self) -> bool:
        return self.settings.task.classifies

    def choose(self) -> ChosenChain:
        sample = self._sample(self.data, 1.0)
        entrants = self._entrants(sample)
        leaders = self._compare(entrants, sample, 1.0)
        rounds = [(entrants, len(sample))]
        if (
            leaders[0].errors
            and len(finalists := _finalists(leaders)) > 1
            and len(more := self._draw(self.data, FINAL_SHARE)) >= 2 * len(sample)
        ):
            larger = self.data.in_memory(more)
            best = self._compare(finalists, larger, FINAL_SHARE)
            if all(finalist.errors for finalist in finalists):
                leaders, sample = best, larger
                rounds.append((finalists, len(sample)))
        steps = leaders[0].settled() if len(sample) == len(self.data) else leaders[0].steps
        return ChosenChain(steps, self._account(rounds, leaders[0]))

    def _compare(self, entrants: list[Entrant], sample: Data, share: float) -> list[Entrant]:
        """Try the entrants on one split after another, and return those left, the best first."""
        leaders = entrants
        splits = self._splits(sample, share) if len(entrants) > 1 else ()
        for count, (train, held) in enumerate(splits):
            tried = [entrant for entrant in leaders if self._try(entrant, train, held)]
            if not tried or (count and self.settings.is_late(TRIAL_SHARE)):
                break
            leaders = _contenders(tried)
            if len(leaders) == 1:
                break
        return leaders

    def _sample(self, data: Data, share: float) -> Data:
        return data.in_memory(self._draw(data, share))

    def _draw(self, data: Data, share: float) -> np.ndarray:
        """Return the positions of a sample of `share` times the usual size."""
        size = np.clip(len(self.data) // 5, SAMPLE_ROWS, MOST_SAMPLE_ROWS)
        if self.settings.max_time is not None:
            size = min(size, ROWS_PER_SECOND * (1 + self.settings.max_time))
        size = min(int(share * size), data.most_sampled())
        return data.sample(size, self.settings.seed, self.settings.task.required(data.y))

    def _entrants(self, sample: Data) -> list[Entrant]:
        task, flow = self.settings.task, Flow((), sample)
        # An autoencoder's error is in the units of X, and so its distances should be.
        as_given = [Preparation((), "The columns are left in their own units")]
        first, *others = as_given if task.reconstructs else preparations(self.data, sample)
        for step in named(list(first.steps)) if first.steps else ():
            flow = flow.through(step, self.settings)
        seconds = (
            None if self.settings.max_time is None else FIT_SHARE * self.settings.max_time + 1e-9
        )
        X = check_array(flow.train.X, accept_sparse="csr", dtype=[np.float64, np.float32])
        X = sparse.csr_array(X) if sparse.issparse(X) else X
        found = candidates(Situation(X, task, len(self.data), self.data.place, seconds))
        entrants = [Entrant(first, candidate) for candidate in found]
        entrants += [Entrant(way, one) for way in others for one in found if one.measures]
        suitable = [one for one in entrants if self.names <= dict(named(one.steps)).keys()]
        return suitable or entrants[:1]

    def _splits(self, sample: Data, share: float) -> Iterator[tuple[Data, Data]]:
        if self.held is not None:
            yield sample, self._sample(self.held, 2 * HELD_SHARE * share)
        elif self.split is not None:
            train, held = (self.data.take(part) for part in self.split)
            yield self._sample(train, share), self._sample(held, 2 * HELD_SHARE * share)
        elif len(np.unique(units := sample.units)) >= LEAST_UNITS:
            strata = self.settings.task.required(sample.y)
            folds = random_folds(units, strata, round(1 / HELD_SHARE), self.settings.seed + 1)
            for split in enough_splits(
                folds[:MOST_SPLITS], ENOUGH_HELD, units, strata, sample.weight
            ):
                yield sample.take(split.train), sample.take(split.test)

    def _try(self, entrant: Entrant, train: Data, held: Data) -> bool:
        """Record one more result, unless time is up or the chain cannot be fitted to these rows."""
        if self.settings.is_late(TRIAL_SHARE) or not len(held):
            return False
        settings, flow = self.settings, Flow((), train, held)
        chain = read_chain(entrant.steps, classify=self._classify, seed=settings.seed, warn=False)
        try:
            with warnings.catch_warnings(action="ignore"):  # the final fit is the one to warn
                for step in chain.body:
                    flow = flow.through(step, settings)
                last = head_for(chain, settings.task).fit(flow.train, settings)
        except ValueError:
            return False
        assert flow.held is not None
        if getattr(last.estimator, "do_early_stopping_", False):  # boosting
            entrant.rounds.append(last.estimator.n_iter_)
        losses, wrong = settings.task.row_losses(last.estimator, flow.held.X, held.y)
        weight = settings.task.row_weights(held.y, held.weight)
        share = weight / weight.mean()
        entrant.errors.append(share * (wrong if self._classify else losses))
        if self.settings.scorer is None:
            # The Brier score is the less noisy, but iterations mend calibration and not mistakes.
            # Beside a rare class, mistakes say little of how well a chain ranks its rows.
            is_rare = count_evidence(np.arange(len(held)), settings.task.strata(held.y)) < len(held)
            totals = np.bincount(held.units, share * (losses + wrong * (not is_rare)))
            entrant.losses.append(totals[np.unique(held.units)])
        else:
            weights = {} if held.weight is None else {"sample_weight": held.weight}
            score = self.settings.scorer(Pipeline([*flow.steps, last]), held.X, held.y, **weights)
            entrant.losses.append(np.array([-np.nan_to_num(score, nan=-np.inf)]))
        return True

    def _account(self, rounds: list[tuple[list[Entrant], int]], winner: Entrant) -> str:
        (entrants, n_rows), *final = rounds
        text = f"No steps were given, so jointfit chose {winner.candidate.name}. "
        text += f"{winner.preparation.reason}. "
        if sum(bool(entrant.errors) for entrant in entrants) < 2:
            why = "there was too little time or data to compare chains"
            why = "other parameters name its steps" if self.names else why
            return fill(f"{text}It is the default, since {why}.", 96)
        measure = "share of wrong answers" if self._classify else "squared error"
        by = "by `scoring`"
        if self.settings.scorer is None:
            by = "by that and by its probabilities" if self._classify else "by that"
        text += (
            f"Each of these was fitted to part of {n_rows:,} rows. Beside it is its {measure} on "
            f"rows held out, and the best {by} was kept:"
        )
        usual = entrants[0].preparation
        lines = [fill(text, 96), *_results(entrants, usual)]
        for finalists, n_rows in final:
            lines.append(f"The closest were compared again, on part of {n_rows:,} rows:")
            lines += _results(finalists, usual)
        return "\n".join(lines)


def _results(entrants: list[Entrant], usual: Preparation) -> list[str]:
    return [
        f"- {entrant.candidate.name}"
        f"{'' if entrant.preparation is usual else ', on scaled columns'}: "
        f"{np.concatenate(entrant.errors).mean():.3g} over {len(entrant.errors)} split(s)"
        for entrant in entrants
        if entrant.errors
    ]


def _finalists(leaders: list[Entrant]) -> list[Entrant]:
    """Return each of the leading candidates afresh, behind its better preparation."""
    best: dict[str, Entrant] = {}
    for leader in leaders:
        best.setdefault(leader.candidate.name, Entrant(leader.preparation, leader.candidate))
    return list(best.values())


def _contenders(entrants: list[Entrant]) -> list[Entrant]:
    """Return the best, followed by those that trail it by no more than the noise."""
    best, *others = sorted(entrants, key=lambda entrant: np.concatenate(entrant.losses).mean())
    gaps = [np.concatenate(other.losses) - np.concatenate(best.losses) for other in others]
    near = [gap.sum() <= STANDARD_ERRORS * np.linalg.norm(gap) for gap in gaps]
    return [best, *(other for other, is_near in zip(others, near, strict=True) if is_near)]
