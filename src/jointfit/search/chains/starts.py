"""Cross-validating the closed-form starts, where one split holds too little evidence."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from sklearn.neighbors import KNeighborsRegressor

from jointfit.holdout import Split, is_imbalanced
from jointfit.nested.fitting.sequential import SequentialFit
from jointfit.nested.flow import Flow
from jointfit.nested.heads import head_for
from jointfit.nested.method.judge import Judge, Verdict
from jointfit.nested.settings import Settings
from jointfit.nested.starts.shrunk import RIDGES, suits_shrunk
from jointfit.rows import Place, features_of
from jointfit.search.chains.validation import CLEAR_GAIN
from jointfit.search.race import Job, Race, fold_by_fold
from jointfit.stages import Linear
from jointfit.tasks.scoring import HeldOut, Score

# A start replaces the user's step if it gains this many standard errors. Beside a rare class, whose
# few rows decide the score, it needs the second.
LEAST_GAIN, LEAST_RARE_GAIN = 1.0, 2.0
# Before a costly last step, nearest neighbours screen the starts, and this many go on. An ensemble
# costs most.
SCREENED, SCREENED_FOR_ENSEMBLE = 2, 1
BY_NEIGHBOURS, BY_LAST_STEP = 0, 1


class StartChoice(NamedTuple):
    """The best of the `RIDGES` if it beat the user's step, and the mean scores of both."""

    ridge: float | None
    score: float
    baseline: float
    n_folds: int


def may_choose_start(sequential: SequentialFit, entry: Flow) -> bool:
    """Whether the chain's one layer is an affine map that is free to start anywhere."""
    settings, (layer, *others) = sequential.settings, sequential.chain.layers
    is_default = settings.automatic_mu and settings.init == "auto" and settings.grid is None
    stage, train = layer.stage, entry.train
    is_free = type(stage) is Linear and stage.ridge == "auto" and not stage.l1
    if others or settings.task.reconstructs or sequential.previous or not (is_default and is_free):
        return False
    # Such a last step would take a whole schedule of steps for each start and fold.
    if head_for(sequential.chain, settings.task).traits.annealed:
        return False
    fits = train.place is Place.MEMORY or train.most_sampled() >= len(sequential.data)
    return fits and suits_shrunk(settings.rows(stage, train), settings.task.width)


def choose_start(
    sequential: SequentialFit,
    splits: tuple[Split, ...],
    judge_on: Callable[[Split], tuple[Judge, Verdict]],
) -> StartChoice | None:
    """Race the `RIDGES` against the user's step, whose ridge is None, if `max_time` allows.

    `judge_on` returns a fold's judge, with its verdict on the user's own steps.
    """
    settings, chain = sequential.settings, sequential.chain
    task, head = settings.task, head_for(chain, settings.task)
    judged = cache(lambda fold: judge_on(splits[fold]))
    entries = cache(lambda fold: sequential.entry(sequential.flows(splits[fold]), splits[fold]))
    starts = cache(lambda fold: sequential.shrunk_starts(entries(fold)))

    def score(ridge: float | None, fold: int, effort: float) -> Score:
        if ridge is None:
            return judged(fold)[1]
        flow = sequential.through_shrunk(entries(fold), starts(fold), ridge)
        if effort == BY_NEIGHBOURS:
            return _by_neighbours(flow, settings)
        judge = judged(fold)[0]
        for step in chain.layers[0].passes:
            flow = flow.through(step, settings)
        # A head of its own, which remembers no other start's solution.
        plan = replace(judge.plan, head=head_for(chain, task))
        return judge.under(plan).of_sample(judge.sampled(flow))

    def job_for(ridge: float | None, fold: int, effort: float) -> Job:
        return partial(score, ridge, fold, effort)

    race: Race[float | None] = Race(job_for, is_late=settings.is_late, shares_memory=True)
    rungs = partial(fold_by_fold, len(splits), CLEAR_GAIN)
    ridges: list[float | None] = list(RIDGES)
    if not (head.is_cheap or head.traits.affine):
        is_ensemble = {"n_estimators", "max_depth"} & head.estimator.get_params().keys()
        screened = race.run(ridges, rungs(BY_NEIGHBOURS))
        ridges = [
            t.candidate for t in screened[: SCREENED_FOR_ENSEMBLE if is_ensemble else SCREENED]
        ]
    trials = race.run([None, *ridges], rungs(BY_LAST_STEP), baselines=[None])
    if not trials:
        return None
    own = next(trial for trial in trials if trial.candidate is None)
    least = LEAST_RARE_GAIN if is_imbalanced(task.required(sequential.data.y)) else LEAST_GAIN
    best = next(trial for trial in trials if trial is own or trial.gain(own).is_clear(least))
    return StartChoice(best.candidate, best.value, own.value, len(own.scores))


def _by_neighbours(flow: Flow, settings: Settings) -> Score:
    """Score a start by the squared error with which neighbours on it predict the surrogate."""
    assert flow.held is not None
    train, held = (settings.rows(Linear(), part) for part in (flow.train, flow.held))
    neighbours = KNeighborsRegressor(int(np.ceil(train.n_rows**0.4)))
    neighbours.fit(train.collect(features_of), train.collect(settings.task.surrogate_targets))
    error = neighbours.predict(held.collect(features_of)) - held.collect(
        settings.task.surrogate_targets
    )
    losses, judging = np.sum(error**2, axis=1), HeldOut(settings.task, flow.held, None, 0)
    value = -np.average(losses, weights=judging.weight)
    return Score(float(value), losses, np.zeros(len(losses), bool), (), judging)
