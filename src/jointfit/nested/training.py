"""One fit from end to end: the sequential fit, the joint iterations, and the final refit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from tqdm import tqdm

from jointfit.nested.chain import Chain, Step
from jointfit.nested.data import Data, Split
from jointfit.nested.failures import naming
from jointfit.nested.judge import Judge, Verdict
from jointfit.nested.last import fit_last, refit_last
from jointfit.nested.loop import alternate
from jointfit.nested.plan import Plan, make_plan
from jointfit.nested.run import Run
from jointfit.nested.schedule import make_schedule
from jointfit.nested.sequence import Flow, Setting, ignores_targets
from jointfit.rows.threads import serial_blas
from jointfit.stages.base import Stage, features_of


@dataclass(frozen=True)
class Controls:
    """The estimator's parameters that govern the iterations."""

    mu: Any
    max_iter: int
    max_time: float | None
    tol: float
    scorer: Callable[..., float] | None
    verbose: int

    @property
    def automatic(self) -> bool:
        return isinstance(self.mu, str)


@dataclass
class Training:
    """A fit in progress. From iterate 0 on, `steps` is a usable chain, whatever interrupts it.

    Attributes
    ----------
    split : (indices, indices) or None
        The rows of `data` that train and that judge. With None, `held` judges or, lacking that,
        the training rows do.
    previous : tuple of Step or None
        For a warm start, the fitted steps that stand in for the sequential fit.
    """

    chain: Chain
    setting: Setting
    controls: Controls
    data: Data
    split: Split | None
    held: Data | None
    previous: tuple[Step, ...] | None
    began: float = field(default_factory=perf_counter)
    steps: tuple[Step, ...] = ()
    widths: dict[str, int] = field(default_factory=dict)
    plan: Plan | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    best_iteration: int = 0
    stopped: str = "it was interrupted"

    @property
    def n_train(self) -> int:
        return len(self.data if self.split is None else self.split[0])

    @property
    def first_start(self) -> str:
        return "sequential" if self.previous is None else "previous"

    def run(self) -> None:
        if reason := self._reason_not_to_iterate():
            self.stopped = reason
            self._record(np.nan, np.nan, np.nan, self.first_start)
            self._finish_in_sequence(Flow((), self.data))
            return
        flows, shared = self._fit_in_sequence()
        entry = flows[len(self.chain.frozen)].split(self.split)
        best = self._iterate(entry, flows)
        if self.best_iteration:
            self._finish_jointly(entry, best)
        else:
            self._finish_in_sequence(replace(shared, held=None))

    def _reason_not_to_iterate(self) -> str | None:
        if not self.chain.layers:
            return "no step can be trained jointly"
        if self.controls.max_iter == 0:
            return "max_iter is 0"
        if self.split is None:
            return None
        labels = self.data.y[self.split[0]]
        if min(map(len, self.split)) < 2 or (labels == labels[0]).all():
            return "too few rows, or too few distinct targets, are left beside the validation rows"
        return None

    def _advance(self, flow: Flow) -> Flow:
        """Take the flow through its next step, as the sequential fit has it."""
        position = len(flow.steps)
        step = self.chain.body[position]
        if self.previous is None:
            flow = flow.through(step, self.setting)
        else:
            flow = flow.past(self.previous[position])
        if any(layer.step is step for layer in self.chain.layers):
            self.widths[step.name] = flow.train.X.shape[1]
        return flow

    def _fit_in_sequence(self) -> tuple[list[Flow], Flow]:
        """Return the flow before each step, and the last flow that has learnt from all rows.

        No step that may use y learns from the validation rows.
        """
        shared = Flow((), self.data, self.held)
        flows = [shared]
        for step in self.chain.body:
            if self.previous is None and not ignores_targets(step.estimator):
                flows[-1] = flows[-1].split(self.split)
            flows.append(self._advance(flows[-1]))
            if len(flows[-1].train) == len(self.data):
                shared = flows[-1]
        return flows, shared

    def _iterate(self, entry: Flow, flows: list[Flow]) -> Verdict:
        controls, task = self.controls, self.setting.task
        raw = self.held or (self.data if self.split is None else self.data.take(self.split[1]))
        total_weight = task.row_weights(entry.train.y, entry.train.weight).sum()
        self.plan = make_plan(self.chain, task, total_weight, automatic=controls.automatic)
        schedule = make_schedule(controls.mu, self.plan.pace, controls.tol)
        judge = Judge(self.chain, self.plan, self.setting, entry, raw, controls.scorer)
        best = baseline = judge.of_flow(flows[-1].split(self.split))
        self._record(schedule.mu, np.nan, baseline.score, self.first_start)
        self.steps = best.steps
        runs = self._begin(self.plan, entry, flows)
        self.history[0]["objective"] = runs[0].objective(schedule.mu)
        deadline = self.began + (np.inf if controls.max_time is None else controls.max_time)
        iterates = islice(alternate(runs, judge.of_run, schedule, deadline), controls.max_iter)
        bar = tqdm(total=controls.max_iter, disable=not controls.verbose, desc="jointfit")
        # The iterations' products are too thin to share, and idle BLAS threads spin.
        with bar, serial_blas():
            for verdict, start, mu, objective in iterates:
                self._record(mu, objective, verdict.score, start)
                if verdict.score > best.score and judge.is_clear_gain(verdict, baseline):
                    best, self.steps = verdict, verdict.steps
                    self.best_iteration = len(self.history) - 1
                bar.set_postfix(mu=mu, validation=verdict.score, refresh=False)
                bar.update()
            bar.total = bar.n
        if len(self.history) > controls.max_iter:
            self.stopped = "it reached max_iter"
        else:
            self.stopped = "the score stalled" if schedule.finished else "it reached max_time"
        return best

    def _begin(self, plan: Plan, entry: Flow, flows: list[Flow]) -> list[Run]:
        """Start from the sequential fit and, if that had a reducer, from the targets too."""
        layers, stage = self.chain.layers, self.chain.layers[0].stage
        outputs = [flow for flow in flows[1:] if flow.steps[-1].name in self.widths]
        if outputs[0].warm is not None:
            rows, first = outputs[0].warm
        else:
            with naming(layers[0].step.name):
                rows = self.setting.rows(stage, entry.train)
                first = stage._prepare(rows, features_of, self.setting.task.goal, self.setting.seed)
        origins = [flow.split(self.split).train.X for flow in outputs]
        starts: dict[str, Any] = {
            self.first_start: [
                Z.toarray() if sparse.issparse(Z) else np.asarray(Z) for Z in origins
            ]
        }
        supervised = all(isinstance(layer.step.estimator, Stage) for layer in layers)
        if self.controls.automatic and self.previous is None and not supervised:
            starts["supervised"] = None
        runs = [Run(name, layers, [*self.widths.values()], plan, rows.fork()) for name in starts]
        with serial_blas():
            for run in runs:
                run.begin(first, starts[run.start], self.setting)
        return runs

    def _record(self, mu: float, objective: float, score: float, start: str) -> None:
        entry = {"mu": mu, "objective": objective, "validation": score, "start": start}
        self.history.append({"seconds": perf_counter() - self.began} | entry)

    def _finish_in_sequence(self, flow: Flow) -> None:
        while len(flow.steps) < len(self.chain.body):
            flow = self._advance(flow)
        self.steps = (*flow.steps, fit_last(self.chain.last, flow.train))

    def _finish_jointly(self, entry: Flow, best: Verdict) -> None:
        """Take a forward pass with the validation rows put back, and refit the last step to it."""
        passes = self.chain.layers[-1].passes
        trained = best.steps[: len(self.chain.body) - len(passes)]
        forward = Pipeline(list(trained[len(entry.steps) :])).transform
        data = replace(self.data, X=forward(entry.train.X))
        if self.split is not None and entry.held is not None:
            index = np.concatenate(self.split)
            Z = np.concatenate([data.X, forward(entry.held.X)])[np.argsort(index)]
            data = self.data.labelling(Z, np.sort(index))
        flow = Flow(trained, data)
        for step in passes:
            flow = flow.through(step, self.setting)
        self.steps = (*flow.steps, refit_last(self.chain.last, best.steps[-1], flow.train))
