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
from jointfit.nested.embedding import (
    Embedding,
    check_embedding,
    embed,
    embedded_layer,
    suits_tsne,
    tsne_start,
)
from jointfit.nested.failures import naming
from jointfit.nested.judge import Judge, Verdict
from jointfit.nested.last import fit_last, refit_last
from jointfit.nested.loop import alternate
from jointfit.nested.placement import Wishes
from jointfit.nested.plan import Plan, make_plan
from jointfit.nested.run import Run, coordinates
from jointfit.nested.schedule import make_schedule
from jointfit.nested.sequence import Flow, Setting, ignores_targets
from jointfit.nested.task import Reconstruction
from jointfit.rows import Rows
from jointfit.rows.threads import serial_blas
from jointfit.stages.base import Stage, features_of


@dataclass(frozen=True)
class Controls:
    """The estimator's parameters that govern the iterations."""

    wishes: Wishes
    mu: Any
    init: Any
    output_step: str | None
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
        plan = self._make_plan() if self.chain.layers else None
        if reason := self._reason_not_to_iterate():
            self.stopped = reason
            self._record(np.nan, np.nan, np.nan, self.first_start)
            self._finish_in_sequence(Flow((), self.data))
            return
        self.plan = plan
        flows, shared = self._fit_in_sequence()
        entry = flows[len(self.chain.frozen)].split(self.split)
        best = self._iterate(entry, flows)
        if self.best_iteration:
            self._finish_jointly(entry, best)
        else:
            self._finish_in_sequence(replace(shared, held=None))

    def _make_plan(self) -> Plan:
        train = self.data if self.split is None else self.data.labelling(None, self.split[0])
        weights = self.setting.task.row_weights(train.y, train.weight)
        return make_plan(self.chain, self.setting.task, weights, self.controls.wishes)

    @property
    def _embeds(self) -> bool:
        return self.previous is None and not isinstance(self.controls.init, str)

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
        if self._embeds and position == len(self.chain.frozen):
            k = embedded_layer(self.chain, self.controls.output_step)
            supervised = not isinstance(self.setting.task, Reconstruction)
            with naming(self.chain.layers[k].step.name, "could not be started from init"):
                Z = embed(self.controls.init, flow.train, self.setting.seed, supervised=supervised)
            self.embedding = k, Z
        if self.previous is None:
            k, first = self.embedding or (0, None)
            is_embedded = first is not None and self.chain.layers[k].step is step
            flow = flow.through(step, self.setting, first if is_embedded else None)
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

    def _iterate(self, entry: Flow, flows: list[Flow]) -> Verdict:
        assert self.plan is not None
        controls = self.controls
        raw = self.held or (self.data if self.split is None else self.data.take(self.split[1]))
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
            for verdict, start, mu, objective, rows in iterates:
                self._record(mu, objective, verdict.score, start)
                if judge.is_preferred(verdict, best) and judge.is_clear_gain(verdict, baseline):
                    best, self.steps, self.best_rows = verdict, verdict.steps, rows
                    self.widths = {name: verdict.widths[name] for name in self.widths}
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
        starts = self._starts(entry, outputs)
        runs = [Run(name, layers, [*self.widths.values()], plan, rows.fork()) for name in starts]
        with serial_blas():
            for run in runs:
                run.begin(first, starts[run.start], self.setting)
        return runs

    def _starts(self, entry: Flow, outputs: list[Flow]) -> dict[str, list[Any]]:
        """Name the starts that race, each with an origin for every layer."""
        layers, chain = self.chain.layers, self.chain
        fresh: list[Any] = [None] * len(layers)
        if self.embedding is not None:
            k, Z = self.embedding
            with naming(layers[k].step.name):
                check_embedding(Z, len(entry.train), self.widths[layers[k].step.name])
            # A stage at the front has been fitted to it already.
            fresh[k] = Z if k == 0 and outputs[0].warm else Embedding(Z)
            return {"init": fresh}
        if self.setting.blind and self.previous is None:
            return {"random": fresh}
        starts = {self.first_start: [self._origin(flow) for flow in outputs]}
        if self.previous is not None or not self.controls.wishes.automatic:
            return starts
        if not all(isinstance(layer.step.estimator, Stage) for layer in layers):
            starts["supervised"] = fresh
        k = embedded_layer(chain, None)
        if isinstance(self.setting.task, Reconstruction) and suits_tsne(chain, k, len(entry.train)):
            Z = tsne_start(entry.train.X, len(entry.train), self.setting.seed)
            starts["t-SNE"] = [*fresh[:k], Embedding(Z), *fresh[k + 1 :]]
        return starts

    def _origin(self, flow: Flow) -> Any:
        """Return what lets a run begin where the flow's latest step is."""
        step = flow.steps[-1].estimator
        if isinstance(step, Stage) and step._activation() is not None:
            # Outputs do not determine such a stage. Its start repeats, and suits whitened inputs.
            return None if self.previous is None else step._model
        Z = flow.split(self.split).train.X
        return Z.toarray() if sparse.issparse(Z) else np.asarray(Z)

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
