"""One fit from end to end: the sequential fit, the joint iterations, and the final refit."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from tqdm import tqdm

from jointfit.nested.chain import Chain, Step
from jointfit.nested.data import Data, Split
from jointfit.nested.failures import naming
from jointfit.nested.heads.last import fit_last, refit_last
from jointfit.nested.judge import Judge, Verdict
from jointfit.nested.loop import alternate
from jointfit.nested.plan.placement import Wishes
from jointfit.nested.plan.planner import make_plan
from jointfit.nested.plan.records import Plan
from jointfit.nested.run import Run, coordinates
from jointfit.nested.schedule import make_schedule
from jointfit.nested.sequence import Flow, Setting, ignores_targets
from jointfit.nested.starts.embedding import embed, embedded_layer
from jointfit.nested.starts.race import begin_runs, given_start, origin_at, rival_starts
from jointfit.nested.tasks.base import Reconstruction
from jointfit.nested.tuning.grid import Grid
from jointfit.nested.tuning.selection import PATIENCE, Selection
from jointfit.rows import Place, Rows
from jointfit.rows.threads import serial_blas
from jointfit.stages.base import features_of

DIVERGED = (
    "The iterations diverged, so iterate {} is kept, the best before that. Try a larger mu or "
    "ridge, method='penalty', or scaled columns."
)


@dataclass(frozen=True)
class Controls:
    """The estimator's parameters that govern the iterations."""

    wishes: Wishes
    mu: Any
    init: Any
    output_step: str | None
    grid: Grid | None
    criterion: str
    max_iter: int
    max_time: float | None
    tol: float
    scorer: Callable[..., float] | None
    verbose: int


@dataclass
class Training:
    """A fit in progress. From iterate 0 on, `steps` is a usable chain, whatever interrupts it.

    Attributes
    ----------
    given, data : Data
        All rows, and those that have weight.
    split : (indices, indices) or None
        The rows of `data` that train and that judge. With None, `held` judges or, lacking that,
        the training rows do.
    previous : tuple of Step or None
        For a warm start, the fitted steps that stand in for the sequential fit.
    embedding : (int, ndarray) or None
        The layer that `init` starts, with its coordinates for the rows now being fitted.
    best_rows : Rows or None
        The coordinates of the best iterate.
    """

    chain: Chain
    setting: Setting
    controls: Controls
    given: Data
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
    embedding: tuple[int, np.ndarray] | None = None
    best_rows: Rows | None = None
    selection: Selection | None = None

    def __post_init__(self) -> None:
        self.data = self.given.weighty()

    @property
    def trained_rows(self) -> np.ndarray:
        """The positions among the given rows of those that have coordinates."""
        weight = self.given.weight
        kept = np.arange(len(self.given)) if weight is None else np.flatnonzero(weight)
        return kept if self.split is None else kept[self.split[0]]

    def coordinates_of(self, name: str) -> np.ndarray | None:
        """Return the best iterate's coordinates on a step's output, if there are any."""
        if self.plan is None or self.best_rows is None:
            return None
        for k in self.plan.placed:
            if self.chain.layers[k].step.name == name:
                Z, activation = (
                    self.best_rows.collect(coordinates(k)),
                    self.plan.links[k].activation,
                )
                return Z if activation is None else activation(Z)
        return None

    @property
    def n_train(self) -> int:
        return len(self.data if self.split is None else self.split[0])

    @property
    def first_start(self) -> str:
        return "sequential" if self.previous is None else "previous"

    def run(self) -> None:
        plan = self._make_plan(self.chain) if self.chain.layers else None
        if self.controls.grid is not None:
            grid, criterion = self.controls.grid, self.controls.criterion
            self.selection = Selection(grid, criterion, self.chain, self._make_plan)
            self.selection.begin(self.previous or ())
            self.chain = self.selection.chain()
        if (reason := self._reason_not_to_iterate()) or plan is None:
            self.stopped = reason or "no step can be trained jointly"
            self._finish_in_sequence(Flow((), self.data))
            self._record(np.nan, np.nan, np.nan, self.first_start)
            return
        flows, shared = self._fit_in_sequence()
        entry = flows[len(self.chain.frozen)].split(self.split)
        best = self._iterate(plan, entry, flows)
        if self.best_iteration:
            self._finish_jointly(entry, best)
        else:
            self._finish_in_sequence(replace(shared, held=None))

    def _make_plan(self, chain: Chain) -> Plan:
        train = self.data if self.split is None else self.data.labelling(None, self.split[0])
        weights = self.setting.task.row_weights(train.y, train.weight)
        return make_plan(chain, self.setting.task, weights, self.controls.wishes)

    @property
    def _embeds(self) -> bool:
        return self.previous is None and not isinstance(self.controls.init, str)

    def _reason_not_to_iterate(self) -> str | None:
        if self.controls.max_iter == 0 and self.selection is None:
            return "max_iter is 0"
        if self.split is None:
            return None
        if min(map(len, self.split)) < 2 or self.data.has_one_target(self.split[0]):
            return "too few rows, or too few distinct targets, are left beside the validation rows"
        return None

    def _advance(self, flow: Flow) -> Flow:
        """Take the flow through its next step, as the sequential fit has it."""
        position = len(flow.steps)
        step = self.chain.body[position]
        if self._embeds and position == len(self.chain.frozen):
            k = embedded_layer(self.chain, self.controls.output_step)
            supervised = not isinstance(self.setting.task, Reconstruction)
            with naming(self.chain.layers[k].step.name, "could not be started from init"):
                Z = embed(self.controls.init, flow.train, self.setting.seed, supervised=supervised)
            self.embedding = k, Z
        if self.previous is None:
            k, first = self.embedding or (0, None)
            is_embedded = first is not None and self.chain.layers[k].step is step
            try:
                flow = flow.through(step, self.setting, first if is_embedded else None)
            except Exception as error:
                if self.selection is None or not self.selection.retry(step.name, error):
                    raise
                self.chain = self.selection.chain()
                return self._advance(flow)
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
            is_entry = self._embeds and len(flows) > len(self.chain.frozen)
            if is_entry or (self.previous is None and not ignores_targets(step.estimator)):
                flows[-1] = flows[-1].split(self.split)
            flows.append(self._advance(flows[-1]))
            if len(flows[-1].train) == len(self.data):
                shared = flows[-1]
        return flows, shared

    def _iterate(self, plan: Plan, entry: Flow, flows: list[Flow]) -> Verdict:
        controls, selection = self.controls, self.selection
        raw = self.held or (self.data if self.split is None else self.data.take(self.split[1]))
        pace = plan.pace
        if selection is not None and selection.criterion == "cv":
            pace = pace._replace(patience=max(pace.patience, PATIENCE))
        schedule = make_schedule(controls.mu, pace, controls.tol)
        judge = Judge(self.chain, plan, self.setting, entry, raw, controls.scorer)
        sample = judge.sampled(flows[-1].split(self.split))
        if selection is None:
            baseline = judge.of_sample(sample)
        else:
            baseline = selection.choose_last(judge, sample)
            plan = self._make_plan(selection.chain())
        self.plan, best = plan, baseline
        self._record(schedule.mu, np.nan, baseline.score, self.first_start, baseline, judge)
        self._keep(baseline, None)
        if controls.max_iter == 0:
            self.stopped = "max_iter is 0"
            return best
        runs = self._begin(plan, entry, flows)
        self.history[0]["objective"] = runs[0].objective(schedule.mu)
        deadline = self.began + (np.inf if controls.max_time is None else controls.max_time)
        iterates = islice(alternate(runs, judge, schedule, deadline, selection), controls.max_iter)
        bar = tqdm(total=controls.max_iter, disable=not controls.verbose, desc="jointfit")
        try:
            # The iterations' products are too thin to share, and idle BLAS threads spin.
            with bar, serial_blas():
                for verdict, start, mu, objective, rows in iterates:
                    self._record(mu, objective, verdict.score, start, verdict, judge)
                    if self._is_better(verdict, best, baseline, judge):
                        best = self._keep(verdict, rows)
                    bar.set_postfix(mu=mu, validation=verdict.score, refresh=False)
                    bar.update()
                bar.total = bar.n
        except FloatingPointError:
            self.stopped = "it diverged"
            warnings.warn(DIVERGED.format(self.best_iteration), ConvergenceWarning, stacklevel=4)
            return best
        if len(self.history) > controls.max_iter:
            self.stopped = "it reached max_iter"
        else:
            self.stopped = "the score stalled" if schedule.finished else "it reached max_time"
        return best

    def _is_better(self, verdict: Verdict, best: Verdict, baseline: Verdict, judge: Judge) -> bool:
        """An information criterion decides between architectures, and the score within one."""
        now, kept = self.history[-1], self.history[self.best_iteration]
        if "criterion" in now and now["params"] != kept["params"]:
            return now["criterion"] < kept["criterion"]
        if "criterion" in now and self.best_iteration:
            return judge.is_preferred(verdict, best)
        return judge.is_preferred(verdict, best) and judge.is_clear_gain(verdict, baseline)

    def _keep(self, verdict: Verdict, rows: Rows | None) -> Verdict:
        """Make the latest iterate the best."""
        self.steps, self.best_rows = verdict.steps, rows
        self.best_iteration = len(self.history) - 1
        self.widths = {name: verdict.widths.get(name, was) for name, was in self.widths.items()}
        if self.selection is not None:
            self.chain = self.selection.chain()
        return verdict

    def _begin(self, plan: Plan, entry: Flow, flows: list[Flow]) -> list[Run]:
        outputs = [f.split(self.split) for f in flows[1:] if f.steps[-1].name in self.widths]
        warm = self.previous is not None
        if self.embedding is not None:
            starts = given_start(outputs, *self.embedding)
        elif self.setting.blind and not warm:
            starts = {"random": [None] * len(outputs)}
        else:
            starts = {self.first_start: [origin_at(flow, warm=warm) for flow in outputs]}
            if self.controls.wishes.automatic and not warm:
                starts |= rival_starts(self.chain, self.setting, entry)
        return begin_runs(self.chain, plan, self.setting, entry, outputs, starts)

    def _record(
        self,
        mu: float,
        objective: float,
        score: float,
        start: str,
        verdict: Verdict | None = None,
        judge: Judge | None = None,
    ) -> None:
        entry: dict[str, Any] = {
            "mu": mu,
            "objective": objective,
            "validation": score,
            "start": start,
        }
        if (selection := self.selection) is not None:
            entry["params"] = selection.parameters(selection.choices)
            if verdict and judge and selection.criterion != "cv":
                entry["criterion"] = selection.cost(verdict, judge)
        self.history.append({"seconds": perf_counter() - self.began} | entry)

    def _finish_in_sequence(self, flow: Flow) -> None:
        while len(flow.steps) < len(self.chain.body):
            flow = self._advance(flow)
        self.steps = (*flow.steps, fit_last(self.chain.last, flow.train, self.setting))

    def _finish_jointly(self, entry: Flow, best: Verdict) -> None:
        """Take a forward pass with the validation rows put back, and refit the last step to it."""
        passes = self.chain.layers[-1].passes
        trained = best.steps[: len(self.chain.body) - len(passes)]
        if entry.train.place is Place.MEMORY:
            flow = Flow(trained, self._forward_in_memory(entry, trained[len(entry.steps) :]))
        else:
            data = self.data if self.split is None else self.data.take(np.union1d(*self.split))
            flow = reduce(Flow.past, trained, Flow((), data))
            flow = replace(flow, train=replace(data, X=flow.train.X.mapped(features_of)))
        for step in passes:
            flow = flow.through(step, self.setting)
        last = refit_last(self.chain.last, best.steps[-1], flow.train, self.setting)
        self.steps = (*flow.steps, last)

    def _forward_in_memory(self, entry: Flow, steps: tuple[Step, ...]) -> Data:
        """Go on from the frozen steps' own `fit_transform`, which may differ from `transform`."""
        forward = Pipeline(list(steps)).transform
        data = replace(self.data, X=forward(entry.train.X))
        if self.split is None or entry.held is None:
            return data
        index = np.concatenate(self.split)
        Z = np.concatenate([data.X, forward(entry.held.in_memory().X)])[np.argsort(index)]
        return self.data.labelling(Z, np.sort(index))
