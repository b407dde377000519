"""Scoring a chain as it would be delivered: forward pass, last step refitted, validation rows."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from jointfit.nested.chain import Chain, Step
from jointfit.nested.data import MOST_VALIDATION_ROWS, Data
from jointfit.nested.failures import naming
from jointfit.nested.heads.last import Trials
from jointfit.nested.plan.records import Plan
from jointfit.nested.run import Run
from jointfit.nested.sequence import Flow, Setting, outputs_of
from jointfit.nested.tasks.base import Classification
from jointfit.rows import Place
from jointfit.stages.base import Stage

HALF_SAMPLES = 12


@dataclass(frozen=True)
class Verdict:
    """A complete fitted chain with its score, which is higher for better chains.

    `losses` and `wrong` are each validation row's, under the default scoring. `flow` is the forward
    pass up to the last step.
    """

    steps: tuple[Step, ...]
    score: float
    losses: np.ndarray
    wrong: np.ndarray
    flow: Flow

    @property
    def widths(self) -> dict[str, int]:
        """The number of outputs of each stage before the last step."""
        body = self.steps[:-1]
        return {name: step.n_components_ for name, step in body if isinstance(step, Stage)}


class Judge:
    """Scores every iterate of a fit in the same way.

    Parameters
    ----------
    entry : Flow
        The rows as the first layer receives them. Without held rows, the training rows judge.
    raw : Data
        The judging rows as the user gave them, for `scorer`.
    """

    def __init__(
        self,
        chain: Chain,
        plan: Plan,
        setting: Setting,
        entry: Flow,
        raw: Data,
        scorer: Callable[..., float] | None,
    ) -> None:
        self.plan, self.setting = plan, setting
        self.entry, self.scorer = entry, scorer
        held, train = entry.held or entry.train, entry.train
        size = max(held.most_sampled(), MOST_VALIDATION_ROWS + 1)
        self.judging = held.sample(size, setting.seed, classify=False)
        self.raw = raw if scorer is None else raw.in_memory(self.judging)
        # Fetched from a cluster once, these rows cost no traffic in any iteration.
        stays = held.place in (Place.DISK, Place.DEVICE)
        inputs = held.take(self.judging) if stays else held.in_memory(self.judging)
        with naming(chain.layers[0].step.name):
            self._held_rows = setting.rows(chain.layers[0].stage, inputs)
        self.held = replace(inputs, X=None).in_memory()
        self.weight = setting.task.row_weights(self.held.y, self.held.weight)
        classify = isinstance(setting.task, Classification)
        self.sample = train.sample(plan.judge_rows, setting.seed, classify=classify)
        self._is_whole = len(self.sample) == len(train)
        self._labels = train if self._is_whole else replace(train, X=None).in_memory(self.sample)
        self._trials = Trials(chain.last, plan, setting)

    def end_in(self, last: Step, plan: Plan) -> None:
        """Score with this last step from now on."""
        self._trials = Trials(last, plan, self.setting)

    def ending_in(self, last: Step, plan: Plan) -> Self:
        """Return a judge that scores with this last step."""
        twin = copy(self)
        twin.end_in(last, plan)
        return twin

    def concurrently(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        # Warning filters are global, so threads must not be the ones to set them last.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return self._held_rows.concurrently(function, items)

    def of_run(self, run: Run) -> Verdict:
        """Score the forward pass of a run's parameters."""
        return self.of_sample(self.forward(run), run.fits[-1].model)

    def forward(self, run: Run) -> Flow:
        """Send the sample and the judging rows through a run's layers."""
        train, dtype, first = self.entry.train, run.rows.dtype, run.fits[0].whole()
        if self._is_whole:
            outputs = outputs_of(first, run.rows)
        else:
            outputs = run.rows.collect(first.outputs, self.sample).astype(dtype)
        name, stage = run.layers[0].step.name, run.layers[0].stage
        flow = Flow(
            (*self.entry.steps, Step(name, stage._fitted(first, train.X, run.widths[0]))),
            replace(self._labels, X=outputs),
            replace(self.held, X=self._held_rows.collect(first.outputs).astype(dtype)),
        )
        for k, layer in enumerate(run.layers[1:], 1):
            for step in run.passes[k - 1]:
                flow = flow.past(step)
            stage = layer.stage._fitted(run.fits[k].whole(), flow.train.X, run.widths[k])
            flow = flow.past(Step(layer.step.name, stage))
        for step in run.layers[-1].passes:
            flow = flow.through(step, self.setting)
        return flow

    def sampled(self, flow: Flow) -> Flow:
        """Keep the sample and the judging rows of a flow that has reached the last step."""
        train = flow.train if self._is_whole else flow.train.in_memory(self.sample)
        return Flow(flow.steps, train, (flow.held or flow.train).in_memory(self.judging))

    def of_sample(self, flow: Flow, near: Any = None) -> Verdict:
        """Fit the last step to such a flow, perhaps from the model `near`, and score the chain."""
        assert flow.held is not None
        last = self._trials.fit(flow.train, near)
        steps = (*flow.steps, last)
        with naming(last.name):
            losses, wrong = self.setting.task.row_losses(last.estimator, flow.held.X, flow.held.y)
        if self.scorer is None:
            score = -np.average(losses, weights=self.weight)
        else:
            score = self._score(steps, self.raw)
        return Verdict(steps, float(score), losses, wrong, flow)

    def _score(self, steps: tuple[Step, ...], data: Data) -> float:
        assert self.scorer is not None
        weights = {} if data.weight is None else {"sample_weight": data.weight}
        return self.scorer(Pipeline(list(steps)), data.X, data.y, **weights)

    def is_preferred(self, verdict: Verdict, best: Verdict) -> bool:
        """Whether `verdict` scores higher, or is narrower and not clearly worse."""
        narrower = sum(verdict.widths.values()) < sum(best.widths.values())
        return verdict.score > best.score or (narrower and not self.is_clear_gain(best, verdict))

    def is_clear_gain(self, verdict: Verdict, baseline: Verdict) -> bool:
        """Whether `verdict` beats `baseline` by more than the noise of the validation rows."""
        gain = verdict.score - baseline.score
        if not gain > 1e-9 * abs(baseline.score) or self.entry.held is None:
            return gain > 1e-9 * abs(baseline.score)
        if self.scorer is not None:
            return gain > self.plan.standard_errors * self._scorer_noise(verdict, baseline)
        share = self.weight / self.weight.sum()
        # Better calibration alone must not buy more mistakes.
        if share @ verdict.wrong > share @ baseline.wrong + 1e-12:
            return False
        # The spread that the gain would have if each row's difference had a random sign.
        noise = np.linalg.norm(share * (baseline.losses - verdict.losses))
        return bool(gain > self.plan.standard_errors * noise)

    def _scorer_noise(self, verdict: Verdict, baseline: Verdict) -> float:
        """Return the gain's standard error, which is its spread over random halves of the rows."""
        random, gains = np.random.default_rng(self.setting.seed), []
        for _ in range(HALF_SAMPLES):
            half = self.raw.take(random.permutation(len(self.raw))[: (len(self.raw) + 1) // 2])
            # Some scores are undefined on a half that lacks a class.
            with warnings.catch_warnings(action="ignore"), suppress(ValueError):
                gains.append(self._score(verdict.steps, half) - self._score(baseline.steps, half))
        gains = [gain for gain in gains if np.isfinite(gain)]
        return float(np.std(gains, ddof=1)) if len(gains) > 1 else np.inf
