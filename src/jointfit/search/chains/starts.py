"""Cross-validating the closed-form starts, where one split holds too little evidence."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.neighbors import KNeighborsRegressor

from jointfit.holdout import Gain, Split, count_evidence, enough_splits
from jointfit.nested.fitting.sequential import SequentialFit
from jointfit.nested.flow import Flow
from jointfit.nested.heads import head_for
from jointfit.nested.method.judge import Judge, Verdict
from jointfit.nested.planner import STANDARD_ERRORS
from jointfit.nested.starts.shrunk import RIDGES, ShrunkStarts, suits_shrunk
from jointfit.rows import Place, features_of
from jointfit.stages import Linear

# A start replaces the user's step if it gains this many standard errors. Each fold adds evidence,
# until the leader is clear or there is enough.
LEAST_GAIN, CLEAR_GAIN, ENOUGH_EVIDENCE = 1.0, 2.5, 700
# Before a costly last step, nearest neighbours screen the starts on this much evidence, and this
# many go on. An ensemble costs most.
SCREEN_EVIDENCE, SCREENED, SCREENED_FOR_ENSEMBLE = 250, 2, 1


class StartChoice(NamedTuple):
    """The best of the `RIDGES` if it beat the user's step, and the mean scores of both."""

    ridge: float | None
    score: float
    baseline: float
    n_folds: int

    @property
    def name(self) -> str:
        return "principal-axes" if self.ridge == np.inf else "shrunk"


def may_choose_start(sequential: SequentialFit, entry: Flow) -> bool:
    """Whether the chain's one layer is an affine map that is free to start anywhere."""
    settings, (layer, *others) = sequential.settings, sequential.chain.layers
    is_default = settings.automatic_mu and settings.init == "auto" and settings.grid is None
    stage, train = layer.stage, entry.train
    is_free = type(stage) is Linear and stage.ridge == "auto" and not stage.l1
    if others or settings.task.reconstructs or sequential.previous or not (is_default and is_free):
        return False
    # Such a last step would take a whole course of steps for each start and fold.
    if head_for(sequential.chain, settings.task).traits.annealed:
        return False
    fits = train.place is Place.MEMORY or train.most_sampled() >= len(sequential.data)
    return fits and suits_shrunk(settings.rows(stage, train), settings.task.width)


def choose_start(
    sequential: SequentialFit,
    splits: tuple[Split, ...],
    judge_on: Callable[[Split], tuple[Judge, Verdict]],
) -> StartChoice:
    """Score each start with the real last step, on fold after fold.

    `judge_on` returns a fold's judge, with its verdict on the user's own steps.
    """
    settings = sequential.settings
    judges: list[Judge] = []
    data, task, head = sequential.data, settings.task, head_for(sequential.chain, settings.task)
    evidence = data.units, task.required(data.y), task.row_weights(data.y, data.weight)
    entries = cache(lambda k: sequential.entry(sequential.flows(splits[k]), splits[k]))
    starts_of = cache(lambda k: sequential.shrunk_starts(entries(k)))
    ridges = list(RIDGES)
    if not (head.is_cheap or head.traits.affine):
        folds = range(len(enough_splits(splits, SCREEN_EVIDENCE, *evidence)))
        ridges.sort(
            key=lambda one: sum(_screen(sequential, entries(k), starts_of(k), one) for k in folds)
        )
        is_ensemble = {"n_estimators", "max_depth"} & head.estimator.get_params().keys()
        del ridges[SCREENED_FOR_ENSEMBLE if is_ensemble else SCREENED :]
    verdicts: dict[float | None, list[Verdict]] = {ridge: [] for ridge in (None, *ridges)}

    def score(ridge: float | None) -> float:
        scores = [verdict.value for verdict in verdicts[ridge] if np.isfinite(verdict.value)]
        return float(np.mean(scores)) if scores else -np.inf

    def gain(ridge: float | None, other: float | None) -> Gain:
        pairs = zip(verdicts[ridge], verdicts[other], strict=True)
        return Gain.pooled(one.gain(other) for one, other in pairs)

    for k, split in enumerate(enough_splits(splits, ENOUGH_EVIDENCE, *evidence)):
        judge, baseline = judge_on(split)
        judges.append(judge)
        starts = starts_of(k)
        for ridge, found in verdicts.items():
            found.append(baseline if ridge is None else _verdict(sequential, judge, starts, ridge))
        leader = max(verdicts, key=score)
        if settings.scorer is None:  # a scorer's noise costs more than another fold does
            beaten = [one for one in verdicts if gain(leader, one).exceeds(CLEAR_GAIN)]
            verdicts = {
                one: found for one, found in verdicts.items() if one is None or one not in beaten
            }
        if verdicts.keys() <= {None, leader} and (
            leader is None or gain(leader, None).is_clear(CLEAR_GAIN)
        ):
            break
        if settings.is_late():
            break
    ranked = sorted(verdicts, key=score, reverse=True)
    # A gain that rests on the few rows of a rare class is too far from normal for a low bar.
    is_lopsided = count_evidence(*evidence) < len(np.unique(data.units)) / 4
    least = STANDARD_ERRORS if is_lopsided else LEAST_GAIN
    best = next(one for one in ranked if one is None or gain(one, None).is_clear(least))
    return StartChoice(best, score(best), score(None), len(judges))


def _screen(sequential: SequentialFit, entry: Flow, starts: ShrunkStarts, ridge: float) -> float:
    """Return the squared error with which neighbours on a start predict the held-out goal."""
    flow, settings = sequential.through_shrunk(entry, starts, ridge), sequential.settings
    train, held = (settings.rows(Linear(), part) for part in (flow.train, flow.held or flow.train))
    neighbours = KNeighborsRegressor(int(np.ceil(train.n_rows**0.4)))
    neighbours.fit(train.collect(features_of), train.collect(settings.task.goal))
    error = neighbours.predict(held.collect(features_of)) - held.collect(settings.task.goal)
    return float(held.weights() @ np.sum(error**2, axis=1))


def _verdict(
    sequential: SequentialFit, judge: Judge, starts: ShrunkStarts, ridge: float
) -> Verdict:
    flow = sequential.through_shrunk(judge.entry, starts, ridge)
    for step in sequential.chain.layers[0].passes:
        flow = flow.through(step, judge.settings)
    # A head of its own, which remembers no other start's solution.
    plan = replace(judge.plan, head=head_for(sequential.chain, judge.settings.task))
    return judge.under(plan).of_sample(judge.sampled(flow))
