"""Short trials on held-out rows, which drop the losers early, and the winner's long course."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from tqdm.auto import tqdm

from jointfit.data import Data
from jointfit.holdout import Gain
from jointfit.nested.chain import Chain, read_chain
from jointfit.nested.heads import head_for
from jointfit.nested.settings import Settings
from jointfit.search.budget.families import Design
from jointfit.search.budget.folds import Fold, Front
from jointfit.search.budget.training import is_one_course, take_course
from jointfit.steps import Step

# The steps of the winner's course, over the root of the number of rows. Sparse rows need fewer.
STEPS, SPARSE_STEPS, MOST_STEPS = 45, 16, 10_000
# The parts of that course that a heat and the final take, and the fewest steps of either.
HEAT, FINAL, LEAST_TRIAL_STEPS = 1 / 10, 1 / 4, 100
MEASURING_STEPS = 3
HEAT_FOLDS, FINALISTS = 2, 3
# A short course flatters some kinds of model, so the best of another kind reaches the final
# unless it loses this many times as much as the leader.
HOPELESS = 1.5
# A finalist that loses this share more than in its heat gets no longer course.
WORSE = 0.01
# On few rows, the best of many trials is mostly the luckiest. So a finalist must beat the cautious
# design by this many standard errors, and there is no race if that makes so few mistakes.
LEAST_GAIN, FEW_MISTAKES = 1.0, 3
# The shares of the budget at which the leader is tried too.
SMALLER = 1 / 2, 1 / 4, 1 / 8
# The share of max_time for the race.
RACE_SHARE = 0.5
# The data is padded to whole floats.
ALIGNMENT = 4


class Fitted(NamedTuple):
    """A candidate's steps after its front, and the bytes of both."""

    front: Front
    steps: list[Step]
    n_bytes: int

    @property
    def whole(self) -> list[Step]:
        return [*self.front.steps, *self.steps]


class Trial(NamedTuple):
    """A design's results over some folds, with its model from the first.

    The race goes by `loss`. `score` is for people: accuracy, R^2, or that of `scoring`.
    """

    design: Design
    fitted: Fitted
    loss: float
    score: float
    n_steps: int
    heat_loss: float
    """The loss on the folds that heats use."""
    errors: list[np.ndarray]
    """For each fold, the held-out rows' mistakes or, for numbers, their losses."""
    overfits: bool = False
    """A shorter course did better."""


@dataclass
class Race:
    """The trials so far.

    Attributes
    ----------
    fit_jointly : callable
        Fits steps that one course cannot train, and returns them.
    least_bytes : int
        Of the smallest model that was fitted and found too large.
    """

    folds: list[Fold]
    settings: Settings
    fit_jointly: Callable[[list[Step], Data], list[Step]]
    n_steps: int
    trials: dict[Design, Trial] = field(default_factory=dict)
    least_bytes: int = np.iinfo(np.int64).max
    _noise: dict[int, float] = field(default_factory=dict)
    _seen: set[str] = field(default_factory=set)
    _seconds_per_step: dict[Design, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.bar = tqdm(disable=not self.settings.verbose, desc="jointfit", unit=" trials")

    def heat(self, designs: Iterable[Design], most: int | None = None) -> None:
        """Give a short trial to each new design that fits, until `most` have had one."""
        for design in designs:
            if len(self.trials) == most or (self.trials and self.settings.is_late(RACE_SHARE)):
                return
            if (key := self._key(design)) is not None and key not in self._seen:
                self._seen.add(key)
                if trial := self._try(design, self.folds[:HEAT_FOLDS], HEAT):
                    self.trials[design] = trial

    def winner(self) -> Trial:
        """Go on from the opening heats: search around the leader, and hold the final."""
        opener, cautious = self.ranked()[0].design, self._cautious()
        if cautious is not None and self._leaves_no_room(cautious):
            return cautious
        self.heat(opener.neighbours())
        ahead = takewhile(lambda design: design != opener, (t.design for t in self.ranked()))
        self.heat([opener.combined([*ahead])])
        leader = self.ranked()[0].design
        self.heat(leader.shrunk(share) for share in SMALLER)
        if leader.is_settled:
            return self.trials[leader]
        best, *others = self.ranked()
        rivals = [one for one in others if one.design.name != best.design.name][:1]
        rivals = [one for one in rivals if one.loss - best.loss < (HOPELESS - 1) * abs(best.loss)]
        if cautious and not self._gain(best, cautious).exceeds(2 * LEAST_GAIN):
            rivals.insert(0, cautious)
        finals = {}
        for design in [*{one.design: None for one in (best, *rivals, *others)}][:FINALISTS]:
            if self.settings.is_late(RACE_SHARE):
                break
            if trial := self._try(design, self.folds, FINAL):
                overfits = (
                    trial.heat_loss > (1 + WORSE * np.sign(trial.loss)) * self.trials[design].loss
                )
                finals[design] = self.trials[design] = trial._replace(overfits=bool(overfits))
        best = min(finals.values(), key=lambda trial: trial.loss, default=best)
        safe = cautious and finals.get(cautious.design)
        return safe if safe and not self._gain(best, safe).exceeds(LEAST_GAIN) else best

    def finish(self, winner: Trial, everything: Fold) -> Fitted:
        """Train the winner on all rows. If that outgrows the budget, its trial's model serves."""
        n_steps, settings = winner.n_steps if winner.overfits else self.n_steps, self.settings
        if settings.max_time is not None:
            left = settings.max_time - (perf_counter() - settings.began)
            n_steps = min(n_steps, int(left / self._seconds_per_step[winner.design]))
        if n_steps < winner.n_steps:
            return winner.fitted
        return self._fit(winner.design, everything, n_steps) or winner.fitted

    def ranked(self) -> list[Trial]:
        return sorted(self.trials.values(), key=lambda trial: (trial.loss, trial.fitted.n_bytes))

    def _cautious(self) -> Trial | None:
        """Return the cautious design's trial, if rows are so few that they judge in folds."""
        if len(self.folds) == 1 or self.settings.scorer is not None:
            return None
        return next((trial for trial in self.trials.values() if trial.design.is_cautious), None)

    def _leaves_no_room(self, trial: Trial) -> bool:
        """Whether it errs on so few rows that no rival could show itself to be better."""
        mistakes = sum(map(np.count_nonzero, trial.errors))
        return self.settings.task.classifies and mistakes <= FEW_MISTAKES

    def _gain(self, trial: Trial, other: Trial) -> Gain:
        gains = []
        for fold, own, theirs in zip(self.folds, trial.errors, other.errors, strict=False):
            held = fold.raw_held
            weight = self.settings.task.row_weights(held.y, held.weight)
            gains.append(Gain.of(theirs - own, held.units, weight))
        return Gain.pooled(gains)

    def _key(self, design: Design) -> str | None:
        """Return what tells the design's model from others, or None if it cannot fit."""
        fold = self.folds[0]
        if not fold.source.affords(design.n_columns, design.budget):
            return None
        front = fold.front(design.n_columns)
        steps = design.steps(front.problem, _room(design, front))
        return steps and f"{front.problem.n_inputs} {design.noise} {steps}"  # type: ignore[return-value]

    def _try(self, design: Design, folds: list[Fold], share: float) -> Trial | None:
        # A rare column is in few batches, so a very short course would mislead.
        share *= 2 if folds[0].front(design.n_columns).problem.is_sparse else 1
        n_steps, models, results = max(int(share * self.n_steps), LEAST_TRIAL_STEPS), [], []
        self.bar.update()
        for fold in folds[:1] if design.is_settled else folds:
            began = perf_counter()
            with warnings.catch_warnings(action="ignore"):  # the winner's fit is the one to warn
                if (fitted := self._fit(design, fold, n_steps)) is None:
                    return None
                self._seconds_per_step[design] = (perf_counter() - began) / n_steps
                models.append(fitted)
                results.append(self._judge(fitted, fold))
        losses, scores, errors = zip(*results, strict=True)
        losses = np.nan_to_num(losses, nan=np.inf)
        loss, score, heat_loss = (float(np.mean(v)) for v in (losses, scores, losses[:HEAT_FOLDS]))
        return Trial(design, models[0], loss, score, n_steps, heat_loss, [*errors])

    def _fit(self, design: Design, fold: Fold, n_steps: int) -> Fitted | None:
        """Return the design's largest model that is measured to be within its budget."""
        front, task = fold.front(design.n_columns), self.settings.task
        room, too_large, is_measured = _room(design, front), None, design.is_planned
        while (steps := design.steps(front.problem, room)) and repr(steps) != too_large:
            chain = read_chain(steps, classify=task.classifies, seed=self.settings.seed, warn=False)
            if is_one_course(chain):
                count = n_steps if is_measured else MEASURING_STEPS
                fitted = self._take_course(chain, front, count, design.noise)
            elif chain.body:
                fitted, is_measured = self.fit_jointly(steps, front.train), True
            else:
                fitted, is_measured = [head_for(chain, task).fit(front.train, self.settings)], True
            n_bytes = fold.measure([*front.steps, *fitted])
            if n_bytes > design.budget:
                self.least_bytes = min(self.least_bytes, n_bytes)
                room, too_large = room - (n_bytes - design.budget) - ALIGNMENT, repr(steps)
            elif is_measured:
                return Fitted(front, fitted, n_bytes)
            else:
                is_measured = True
        return None

    def _take_course(self, chain: Chain, front: Front, n_steps: int, factor: float) -> list[Step]:
        """The first stage to need noise chooses it, and later ones take `factor` times as much."""
        usual = self._noise.get(key := front.problem.n_inputs)
        steps = take_course(chain, front.train, self.settings, n_steps, usual and factor * usual)
        for _, step in steps:
            if hasattr(step, "noise_"):
                self._noise.setdefault(key, step.noise_)
        return steps

    def _judge(self, fitted: Fitted, fold: Fold) -> tuple[float, float, np.ndarray]:
        """Return the loss, the score and the `Trial.errors` on the fold's held-out rows."""
        task, scorer, held = self.settings.task, self.settings.scorer, fitted.front.held
        if scorer is not None:
            weights = {} if held.weight is None else {"sample_weight": held.weight}
            score = scorer(Pipeline(fitted.whole), fold.raw_held.X, held.y, **weights)
            return -score, score, np.zeros(0)
        losses, wrong = task.row_losses(fitted.steps[-1].estimator, last_inputs(fitted), held.y)
        loss, error = np.average([losses, wrong], 1, task.row_weights(held.y, held.weight))
        if task.classifies:
            # The Brier score is the less noisy, but it is mistakes that people count.
            return loss + error, 1 - error, wrong.astype(float)
        score = 1 - loss / task.variance if task.objective().loss.is_quadratic else -loss
        return loss, score, losses


def last_inputs(fitted: Fitted) -> Any:
    """Return the held-out rows as the last step gets them."""
    body, X = fitted.steps[:-1], fitted.front.held.X
    return Pipeline(body).transform(X) if body else X


def course_length(n_rows: int, is_sparse: bool) -> int:
    steps = (SPARSE_STEPS if is_sparse else STEPS) * n_rows**0.5
    return int(np.clip(steps, LEAST_TRIAL_STEPS / FINAL, MOST_STEPS))


def _room(design: Design, front: Front) -> int:
    return design.budget // ALIGNMENT * ALIGNMENT - front.n_bytes
