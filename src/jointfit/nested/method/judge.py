"""Scoring a chain as it would be delivered: forward pass, last step refitted, validation rows."""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from jointfit.data import Data
from jointfit.holdout import MOST_HELD_ROWS
from jointfit.nested.failures import naming
from jointfit.nested.flow import Flow, outputs_of
from jointfit.nested.method.run import Run
from jointfit.nested.planner import Plan
from jointfit.nested.settings import Settings
from jointfit.rows import Place
from jointfit.stages.base import Stage
from jointfit.steps import Step
from jointfit.tasks.scoring import HeldOut, Score


@dataclass(frozen=True, eq=False)
class Verdict(Score):
    """The score of a complete fitted chain. `flow` is the forward pass up to the last step."""

    flow: Flow

    @property
    def widths(self) -> dict[str, int]:
        """The number of outputs of each stage before the last step."""
        body = self.steps[:-1]
        return {name: step.n_components_ for name, step in body if isinstance(step, Stage)}

    def beats(self, other: Score) -> bool:
        """Whether it scores higher by more than rounding."""
        return self.value - other.value > 1e-9 * abs(other.value)


class Judge:
    """Scores every iterate of a fit in the same way.

    Parameters
    ----------
    entry : Flow
        The rows as the first layer receives them. Without held rows, the training rows judge.
    raw : Data
        The judging rows as the user gave them, for `scorer`.
    """

    def __init__(self, plan: Plan, settings: Settings, entry: Flow, raw: Data) -> None:
        self.plan, self.settings, self.entry = plan, settings, entry
        self.scorer, first = settings.scorer, plan.chain.layers[0]
        held, train = entry.held or entry.train, entry.train
        size = max(held.most_sampled(), MOST_HELD_ROWS + 1)
        self.judging = held.sample(size, settings.seed)
        # Fetched from a cluster once, these rows cost no traffic in any iteration.
        stays = held.place in (Place.DISK, Place.DEVICE)
        inputs = held.take(self.judging) if stays else held.in_memory(self.judging)
        with naming(first.step.name):
            self._held_rows = settings.rows(first.stage, inputs)
        self.held = replace(inputs, X=None).in_memory()
        rows = self.held if self.scorer is None else raw.in_memory(self.judging)
        self.held_out = HeldOut(settings.task, rows, self.scorer, settings.seed)
        self.sample = train.sample(plan.judge_rows, settings.seed, settings.task.required(train.y))
        self._is_whole = len(self.sample) == len(train)
        self._labels = train if self._is_whole else replace(train, X=None).in_memory(self.sample)

    def under(self, plan: Plan) -> Self:
        """Return a judge that scores with the last step of this plan."""
        twin = copy(self)
        twin.plan = plan
        return twin

    @property
    def n_threads(self) -> int:
        """How many fits to these rows may run side by side."""
        return self._held_rows.n_threads

    def concurrently(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        # Warning filters are global, so threads must not be the ones to set them last.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return self._held_rows.concurrently(function, items)

    def of_run(self, run: Run) -> Verdict:
        """Score the forward pass of a run's parameters."""
        return self.of_sample(self.forward(run), self.plan.head.near(run.guide))

    def forward(self, run: Run) -> Flow:
        """Send the sample and the judging rows through a run's layers."""
        train, dtype, front = self.entry.train, run.rows.dtype, run.layers[0]
        first = front.fit.with_activation()
        if self._is_whole:
            outputs = outputs_of(first, run.rows)
        else:
            outputs = run.rows.collect(first.outputs, self.sample).astype(dtype)
        # The frames of a sequence may end in padding, but none begins with it.
        checked = slice((front.layer.stage._output_shape or [None])[-1])
        if isinstance(outputs, np.ndarray) and not np.isfinite(outputs[:, checked]).all():
            raise FloatingPointError("its outputs are not finite")
        name, stage = front.layer.step.name, front.layer.stage
        flow = Flow(
            (*self.entry.steps, Step(name, stage._fitted(first, train.X, front.width))),
            replace(self._labels, X=outputs),
            replace(self.held, X=self._held_rows.collect(first.outputs).astype(dtype)),
        )
        for before, state in pairwise(run.layers):
            flow = reduce(Flow.past, before.passes, flow)
            stage = state.layer.stage._fitted(
                state.fit.with_activation(), flow.train.X, state.width
            )
            flow = flow.past(Step(state.layer.step.name, stage))
        for step in run.layers[-1].layer.passes:
            flow = flow.through(step, self.settings)
        return flow

    def sampled(self, flow: Flow) -> Flow:
        """Keep the sample and the judging rows of a flow that has reached the last step."""
        train = flow.train if self._is_whole else flow.train.in_memory(self.sample)
        return Flow(flow.steps, train, (flow.held or flow.train).in_memory(self.judging))

    def of_sample(self, flow: Flow, near: Any = None) -> Verdict:
        """Fit the last step to such a flow, perhaps from the model `near`, and score the chain."""
        assert flow.held is not None
        last = self.plan.head.fit_for_scoring(flow.train, self.settings, near)
        with naming(last.name):
            score = self.held_out.score(last.estimator, flow.held.X, (*flow.steps, last))
        return Verdict(**vars(score), flow=flow)

    def size_of(self, verdict: Verdict) -> float:
        """Return how much of the score there is to gain."""
        return abs(verdict.value) * (
            1.0 if self.scorer else self.settings.task.bulk(verdict.losses)
        )

    def is_preferred(self, verdict: Verdict, best: Verdict) -> bool:
        """Whether `verdict` scores higher, or is narrower and not clearly worse."""
        narrower = sum(verdict.widths.values()) < sum(best.widths.values())
        return verdict.value > best.value or (narrower and not self.is_clear_gain(best, verdict))

    def is_clear_gain(self, verdict: Verdict, baseline: Verdict) -> bool:
        """Whether `verdict` beats `baseline` by the plan's number of standard errors."""
        return verdict.beats(baseline) and (
            self.entry.held is None or verdict.gain(baseline).is_clear(self.plan.standard_errors)
        )
