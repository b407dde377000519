"""The search for a model, within a budget or without: short trials, a final, and the winner."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import inf
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from jointfit.families.base import ModelSpec
from jointfit.families.blend import Blended
from jointfit.holdout import Split, enough_splits
from jointfit.nested.settings import Settings
from jointfit.search.folds import Fold
from jointfit.search.race import Job, Race, Rung, Trial, contenders
from jointfit.search.trials import Entrants, ModelScore

# The shares of a full schedule that a short trial and the final take.
SHORT, FINAL = 0.15, 0.4
# Short trials run on as many folds as hold out this much evidence.
SHORT_EVIDENCE = 350
# Short training biases the ranking, so the best of this many families reach the final, unless one
# loses `HOPELESS` times as much as the leader.
N_FAMILIES, HOPELESS = 3, 1.5
# In standard errors: a smaller finalist wins unless it trails by `TIE`, and the winner's refit is
# thrown away if it trails its own trial by `SPOILT`.
TIE, SPOILT = 0.3, 1.0
# The shares of the budget at which the winner is tried too.
SMALLER = 1 / 2, 1 / 4
# The share of max_time for the race.
RACE_SHARE = 0.5


class Rules(NamedTuple):
    """How a lineup's race is held."""

    tie: float = TIE
    effort: float = 1.0
    """Multiplies the share of a full schedule that each trial takes."""
    explores: bool = False
    """Whether the leader's neighbours are tried even where few rows judge."""
    few_mistakes: float = -inf
    """A baseline classifier that is wrong on at most this share of the held-out rows wins.

    Such rows are too easy to show which model carries over to other conditions.
    """


@dataclass
class ModelSearch:
    """A race of specs on the folds of `entrants`. `whole` trains on all rows.

    Attributes
    ----------
    blends : bool
        Whether the winner may be the mean of two models.
    """

    entrants: Entrants
    whole: Fold
    settings: Settings
    blends: bool
    rules: Rules

    def __post_init__(self) -> None:
        settings, data = self.settings, self.whole.data
        self.bar = tqdm(disable=not settings.verbose, desc="jointfit", unit=" trials")
        self.race: Race[ModelSpec] = Race(
            self._job_for,
            settings.n_jobs,
            lambda: settings.is_late(RACE_SHARE),
            on_score=self.bar.update,
        )
        splits: list[Any] = [Split(fold.train, fold.held) for fold in self.entrants.folds]  # type: ignore[arg-type]
        if len(splits) > 1:
            strata = settings.task.required(data.y)
            splits = enough_splits(splits, SHORT_EVIDENCE, data.units, strata, data.weight)
        self._short = Rung(SHORT * self.rules.effort, range(len(splits)))

    def open(self, specs: Sequence[ModelSpec], smallest: Iterable[ModelSpec]) -> None:
        """Give each spec a short trial. `smallest` are to fall back on, one after another."""
        scaling = self.entrants.features.scalings[0]
        self._try(
            spec.scaled(scaling) for spec in sorted(specs, key=lambda one: not one.is_baseline)
        )
        for spec in smallest:
            if not all(tried.is_baseline for tried in self.race.trials):
                break
            self._try([spec.scaled(scaling)])

    def choose(self) -> Trial[ModelSpec]:
        """Search around the leaders of the short trials, and hold the final."""
        others = self.entrants.features.scalings[1:]
        self._try(replace(spec, scaling=other) for spec in self._leaders()[:2] for other in others)
        # On few rows, the best of many like trials is mostly the luckiest.
        if len(self._short.folds) == 1 or self.rules.explores:
            self._try(self._leaders()[0].neighbours())
        if self.blends:
            self._try(Blended.pairs(self._leaders()))
        finalists, (best, *ranked) = self._leaders(), self.ranked()
        if not ranked:
            return best
        finalists += [trial.candidate for trial in ranked if trial.candidate not in finalists][:1]
        finalists += [spec for spec in self.race.trials if spec.is_baseline]
        finals = self.race.enter(
            finalists, Rung(FINAL * self.rules.effort, range(len(self.entrants.folds)))
        )
        if best.candidate not in (trial.candidate for trial in finals) and self.race.is_late():
            return best
        for trial in (one for one in finals if one.candidate.is_baseline):
            wrong = np.mean([np.average(s.wrong, 0, s.held.weight) for s in trial.scores.values()])
            if wrong <= self.rules.few_mistakes and self._counts_mistakes:
                return trial
        return min(
            contenders(finals, self.rules.tie),
            key=lambda trial: trial.scores[0].n_bytes,
            default=best,
        )

    @property
    def _counts_mistakes(self) -> bool:
        problem = self.entrants.problem
        return problem.has_classes and not (problem.is_imbalanced or self.settings.scorer)

    def try_smaller(self, spec: ModelSpec) -> None:
        """Show what smaller budgets would give, for `plot.size_curve`."""
        self._try(spec.shrunk(share) for share in SMALLER)

    def finish(self, winner: Trial[ModelSpec]) -> ModelScore:
        """Train the winner on all rows. If that goes wrong, a model of its trial serves."""
        first, effort, settings = winner.scores[0], 1.0, self.settings
        if settings.max_time is not None:
            left = settings.max_time - (perf_counter() - settings.began)
            seconds = first.seconds * len(self.whole.train) / len(self.entrants.folds[0].train)
            effort = min(effort, winner.effort * left / seconds)
        job = (
            self.entrants.job_on(winner.candidate, self.whole, effort)
            if effort >= winner.effort
            else None
        )
        refit = job and job()
        # It has seen the rows that judge, or many more others. So it should do no worse on them.
        if refit and not (np.isnan(refit.value) or first.gain(refit).exceeds(SPOILT)):
            return refit
        return max(winner.scores.values(), key=lambda score: np.nan_to_num(score.value, nan=-inf))

    def ranked(self) -> list[Trial[ModelSpec]]:
        return sorted(self.race.trials.values(), key=lambda trial: -trial.value)

    def _job_for(self, spec: ModelSpec, fold: int, effort: float) -> Job | None:
        earlier = self.race.trials[spec].scores.get(fold) if spec in self.race.trials else None
        return self.entrants.job_on(spec, self.entrants.folds[fold], effort, earlier)

    def _try(self, specs: Iterable[ModelSpec]) -> None:
        new = [spec for spec in self.entrants.distinct(specs) if spec not in self.race.trials]
        self.race.enter(new, self._short)

    def _leaders(self) -> list[ModelSpec]:
        """Return the best spec of each of the leading families."""
        leaders: dict[str, ModelSpec] = {}
        for trial in (ranked := self.ranked()):
            if not ranked[0].value - trial.value > (HOPELESS - 1) * abs(ranked[0].value):
                leaders.setdefault(trial.candidate.family, trial.candidate)
        return [*leaders.values()][:N_FAMILIES]
