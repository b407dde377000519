"""A search from end to end: from a user's rows to the steps of the model that won."""

from dataclasses import dataclass, replace
from operator import add, sub
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from jointfit.data import Data
from jointfit.families.base import ModelSpec
from jointfit.families.target import NO_LIMITS
from jointfit.holdout import Split
from jointfit.integer.budget import Cost
from jointfit.nested.adapters.one_hot import as_stage
from jointfit.nested.settings import Settings
from jointfit.rows import Place
from jointfit.rows.threads import serial_blas
from jointfit.search.account import account, describe, record
from jointfit.search.folds import Fold, Meter, plan_splits
from jointfit.search.lineups import Lineup
from jointfit.search.models import ModelSearch
from jointfit.search.race import Trial
from jointfit.search.trials import Entrants, ModelScore
from jointfit.steps import Step

# Trials train on this many rows at most. The winner trains on all.
MOST_TRIAL_ROWS = 30_000


class SearchResult(NamedTuple):
    """What a search found.

    Attributes
    ----------
    is_fitted : bool
        If not, the `steps` are yet to be trained as a chain, on the rows where they live.
    winner : Trial
        Its models have not seen their held-out rows.
    """

    steps: list[Step]
    is_fitted: bool
    winner: Trial[ModelSpec]
    trials: list[dict[str, Any]]
    account: str
    folds: list[Fold]
    was_interrupted: bool = False


@dataclass(frozen=True)
class SearchRun:
    """The rows and the rules.

    Attributes
    ----------
    held, splits, fraction
        The rows that judge: those of `X_val`, else of `cv`, else as `validation_fraction` says.
    meter : Meter or None
        Has the budget, if there is one.
    reserved : Cost
        What the steps must leave of each limit.
    least_evidence : float
        How many rows must be held out for a threshold, if there are so many.
    """

    lineup: Lineup
    data: Data
    settings: Settings
    held: Data | None
    splits: list[Split]
    fraction: Any
    meter: Meter | None = None
    reserved: Cost = Cost(0, 0, 0, 0)  # noqa: RUF009
    least_evidence: float = 0.0

    @property
    def budget(self) -> Any:
        return self.meter and self.meter.budget

    def run(self) -> SearchResult:
        self.lineup.check(self.settings.task, self.data)
        with serial_blas():
            search = self._prepared(*self._in_memory())
            with search.bar:
                return self._raced(search)

    def _in_memory(self) -> tuple[Data, list[Any]]:
        """Return the rows of the race, and the pairs of those that train and that judge."""
        data, seed, splits = self.data, self.settings.seed, self.splits
        if data.place is not Place.MEMORY:
            size = min(data.most_sampled(), len(data) if self.budget else MOST_TRIAL_ROWS)
            index = data.sample(size, seed, self.settings.task.required(data.y))
            splits = [
                Split(*(np.flatnonzero(np.isin(index, one)) for one in two)) for two in splits
            ]
            data, splits = data.in_memory(index), [one for one in splits if min(map(len, one))]
        if self.held is not None:
            return data, [(np.arange(len(data)), self.held.bounded(seed))]
        splits = splits or plan_splits(
            data, self.settings.task, self.fraction, seed, self.least_evidence
        )
        return data, splits[: self.lineup.n_folds]

    def _prepared(self, data: Data, splits: list[Any]) -> ModelSearch:
        settings = replace(self.settings, task=self.settings.task.at_unit_scale())
        is_sample, counts_bytes = len(data) < len(self.data), self.budget is not None
        features = self.lineup.features(
            data.X, is_sample and not self.data.X.is_finite(allow_nan=False)
        )

        def fold(train: np.ndarray, held: Any) -> Fold:
            rows = data.labelling(None, train)
            some = rows.sample(MOST_TRIAL_ROWS, settings.seed, settings.task.required(rows.y))
            # The threads go to the trials, side by side.
            return Fold(features, data, replace(settings, n_jobs=1), train[some], held, self.meter)

        folds = [fold(*split) for split in splits]
        whole = Fold(features, data, settings, np.arange(len(data)), folds[0].held, self.meter)
        # Without a limit, the winner is trained on all rows, and predicts, where they live.
        stays = (is_sample or self.data.place is Place.DEVICE) and not counts_bytes
        limits = Cost(*map(sub, self.budget.limits, self.reserved)) if counts_bytes else NO_LIMITS
        entrants = Entrants(features, folds, limits, self.data.place if stays else Place.MEMORY)
        return ModelSearch(
            entrants, whole, settings, self.lineup.blends(entrants.problem), self.lineup.rules
        )

    def _raced(self, search: ModelSearch) -> SearchResult:
        try:
            search.open(*self.lineup.specs(search.entrants))
            if not search.race.trials:
                raise ValueError(self._refusal(search.entrants))
            winner = search.choose()
            if self.budget is not None:
                search.try_smaller(winner.candidate)
            is_sample = self.budget is None and len(search.whole.data) < len(self.data)
            is_sample &= not self.settings.task.detects  # which no chain could train
            if is_sample or self.lineup.needs_chain or winner.candidate.is_trained_as_chain:
                return self._outcome(search, winner, None)
            return self._outcome(search, winner, search.finish(winner))
        except KeyboardInterrupt:
            if not (ranked := search.ranked()):
                raise
            outcome = self._outcome(search, ranked[0], ranked[0].scores[0])
            return outcome._replace(was_interrupted=True)

    def _outcome(
        self, search: ModelSearch, winner: Trial[ModelSpec], shipped: ModelScore | None
    ) -> SearchResult:
        steps, data, trials = (
            (shipped or winner.scores[0]).all_steps(),
            search.whole.data,
            search.ranked(),
        )
        chosen = f"jointfit chose {winner.candidate.family}: {describe(steps)}."
        if self.budget is None:
            text = f"No steps were given, so {chosen} {search.entrants.features.description}."
        else:
            trials.sort(key=lambda trial: trial.scores[0].n_bytes)
            text = f"For a budget of {self.budget}, {chosen}"
        if len(data) < len(self.data):
            text += f" A sample of {len(data):,} rows was brought into memory."
        if shipped is None:
            steps = [Step(name, clone(as_stage(step) or step)) for name, step in steps]
        records = [record(one, one.candidate == winner.candidate) for one in trials]
        text = account(text, records, self.budget is not None)
        return SearchResult(
            steps, shipped is not None, winner, records, text, search.entrants.folds
        )

    def _refusal(self, entrants: Entrants) -> str:
        if self.budget is None:
            return "No model can be fitted to these rows. Pass more of them, or pass steps."
        least = Cost(*map(add, self.lineup.least_limits(entrants), self.reserved))._asdict()
        given = self.budget.given
        short = [name for name in given if least[name] > given[name]] or [*given][:1]
        needs = {name: max(least[name], given[name] + 1) for name in short}
        asked, enough = (
            " and ".join(f"{name}={one[name]}" for name in short) for one in (given, needs)
        )
        asked = f"The budget's {asked} on {self.budget.chip}"
        if given.keys() == {"data"}:
            asked, enough = f"budget={given['data']}", f"{needs['data']} bytes"
        return (
            f"{asked} is too small for {self.lineup.subject}. "
            f"The smallest that would do is {enough}."
        )
