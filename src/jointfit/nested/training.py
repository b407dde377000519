"""One fit from end to end: the sequential fit, the joint iterations, and the final refit."""

import warnings
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from tqdm.auto import tqdm

from jointfit.nested.adapters.outputs import as_given, contained
from jointfit.nested.chain import Chain, Step
from jointfit.nested.data import Data, Split
from jointfit.nested.failures import naming
from jointfit.nested.heads import head_for
from jointfit.nested.judge import Judge, Verdict
from jointfit.nested.loop import alternate
from jointfit.nested.plan.planner import Plan, make_plan
from jointfit.nested.progress import Progress
from jointfit.nested.run import Run, coordinates
from jointfit.nested.schedule import make_schedule
from jointfit.nested.sequence import Flow, ignores_targets
from jointfit.nested.settings import Settings
from jointfit.nested.starts.embedding import embed, embedded_layer
from jointfit.nested.starts.race import begin_runs, given_start, origin_at, rival_starts
from jointfit.nested.tuning.selection import PATIENCE, Selection
from jointfit.rows import Place, features_of
from jointfit.rows.threads import serial_blas

DIVERGED = (
    "The iterations diverged, so iterate {} is kept, the best before that. Try a larger mu or "
    "ridge, method='penalty', or scaled columns."
)


@dataclass
class Training:
    """A fit in progress.

    Attributes
    ----------
    data : Data
        The rows that have weight.
    split : (indices, indices) or None
        The rows that train and that judge. With None, `held` judges or, lacking that, the
        training rows do.
    previous : tuple of Step or None
        For a warm start, the fitted steps that stand in for the sequential fit.
    embedding : (int, ndarray) or None
        The layer that `init` starts, with its coordinates for the rows now being fitted.
    """

    chain: Chain
    settings: Settings
    data: Data
    split: Split | None
    held: Data | None
    previous: tuple[Step, ...] | None
    finished: tuple[Step, ...] = ()
    sequential_widths: dict[str, int] = field(default_factory=dict)
    reducer_names: dict[str, np.ndarray] = field(default_factory=dict)
    plan: Plan | None = None
    stopped: str = "it was interrupted"
    embedding: tuple[int, np.ndarray] | None = None

    def __post_init__(self) -> None:
        self.selection = None
        if (grid := self.settings.grid) is not None:
            self.selection = Selection(grid, self.settings.criterion, self.chain, self._make_plan)
            self.selection.begin(self.previous or (), self.settings.task)
            self.chain = self.selection.chain()
        first = "sequential" if self.previous is None else "previous"
        self.progress = Progress(self.chain, self.settings, first, self.selection)

    @property
    def steps(self) -> tuple[Step, ...]:
        """The finished chain or, if the fit was interrupted, the best so far, if any."""
        return self.finished or (self.progress.best.steps if self.progress.history else ())

    @property
    def widths(self) -> dict[str, int]:
        """The number of outputs of each layer."""
        trained = self.progress.best.widths if self.progress.best_iteration else {}
        return {name: trained.get(name, was) for name, was in self.sequential_widths.items()}

    @property
    def coordinate_widths(self) -> dict[str, int]:
        """The same for the layers whose output `transform` may choose by default.

        A step that is trained in place expands its input, so neither it nor one before it counts.
        """
        kept = takewhile(lambda layer: not layer.stage._traits.in_place, self.chain.layers[::-1])
        names = {layer.step.name for layer in kept}
        return {name: width for name, width in self.widths.items() if name in names}

    @property
    def trained_rows(self) -> np.ndarray:
        """The positions in `data` of the rows that have coordinates."""
        return np.arange(len(self.data)) if self.split is None else self.split[0]

    def coordinates_of(self, name: str) -> np.ndarray | None:
        """Return the best iterate's coordinates on a step's output, if there are any."""
        if self.plan is None or self.progress.rows is None:
            return None
        for k in self.plan.placed:
            if self.chain.layers[k].step.name == name:
                Z = self.progress.rows.collect(coordinates(k))
                return Z if (activation := self.plan.links[k].activation) is None else activation(Z)
        return None

    def held_out(self) -> tuple[Any, Data]:
        """Return a last step like the final one, with validation rows that it has not seen."""
        if self.plan is not None:
            best = self.progress.best
            assert best.flow.held is not None
            return best.steps[-1].estimator, best.flow.held
        flow = Flow((), self.data, self.held).split(self.split)
        for step in self.chain.body:
            flow = flow.through(step, self.settings)
        last = head_for(self.chain, self.settings.task).fit_for_scoring(flow.train, self.settings)
        return last.estimator, (flow.held or flow.train).bounded(self.settings.seed)

    def run(self) -> None:
        plan = self._make_plan(self.chain) if self.chain.layers else None
        if (reason := self._reason_not_to_iterate()) or plan is None:
            self.stopped = reason or "no step can be trained jointly"
            self._finish_in_sequence(Flow((), self.data))
            self.progress.note()
            return
        flows, shared = self._fit_in_sequence()
        entry = flows[len(self.chain.frozen)].split(self.split)
        self._iterate(plan, entry, flows)
        self.chain = self.progress.chain
        if self.progress.best_iteration:
            self._finish_jointly(entry, self.progress.best)
            self._describe_rows()
        else:
            self._finish_in_sequence(replace(shared, held=None))

    def _make_plan(self, chain: Chain) -> Plan:
        return make_plan(chain, self.settings, len(self.trained_rows))

    @property
    def _embeds(self) -> bool:
        return self.previous is None and not isinstance(self.settings.init, str)

    def _reason_not_to_iterate(self) -> str | None:
        if self.settings.max_iter == 0 and self.selection is None:
            return "max_iter is 0"
        if self.split is None:
            return None
        if min(map(len, self.split)) < 2 or self.data.has_one_target(self.split[0]):
            return "too few rows, or too few distinct targets, are left beside the validation rows"
        return None

    def _advance(self, flow: Flow) -> Flow:
        """Take the flow through its next step, as the sequential fit has it."""
        position, settings = len(flow.steps), self.settings
        step = self.chain.body[position]
        if self._embeds and position == len(self.chain.frozen):
            k = embedded_layer(self.chain, settings.output_step)
            with naming(self.chain.layers[k].step.name, "could not be started from init"):
                supervised = not settings.task.reconstructs
                Z = embed(settings.init, flow.train, settings.seed, supervised=supervised)
            self.embedding = k, Z
        if self.previous is None:
            k, first = self.embedding or (0, None)
            is_embedded = first is not None and self.chain.layers[k].step is step
            try:
                flow = flow.through(step, settings, first if is_embedded else None)
            except Exception as error:
                if self.selection is None or not self.selection.retry(step.name, error):
                    raise
                self.chain = self.selection.chain()
                return self._advance(flow)
        else:
            flow = flow.past(self.previous[position])
        for layer in (layer for layer in self.chain.layers if layer.step is step):
            self.sequential_widths[step.name] = flow.train.X.shape[1]
            if layer.is_reducer:
                self.reducer_names[step.name] = flow.steps[-1].estimator.get_feature_names_out()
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

    def _iterate(self, plan: Plan, entry: Flow, flows: list[Flow]) -> None:
        settings, selection, progress = self.settings, self.selection, self.progress
        raw = self.held or (self.data if self.split is None else self.data.take(self.split[1]))
        pace = plan.pace
        if selection is not None and settings.criterion == "cv":
            pace = pace._replace(patience=max(pace.patience, PATIENCE))
        schedule = make_schedule(settings.mu, pace, settings.tol)
        judge = Judge(plan, settings, entry, raw)
        sample = judge.sampled(flows[-1].split(self.split))
        baseline = selection.choose_last(judge, sample) if selection else judge.of_sample(sample)
        self.plan = plan = self._make_plan(selection.chain()) if selection else plan
        progress.record(baseline, judge, schedule.mu)
        if settings.max_iter == 0:
            self.stopped = "max_iter is 0"
            return
        runs = self._begin(plan, entry, flows)
        progress.history[0]["objective"] = runs[0].objective(schedule.mu)
        progress.bar = tqdm(total=settings.max_iter, disable=not settings.verbose, desc="jointfit")
        try:
            # The iterations' products are too thin to share, and idle BLAS threads spin.
            with progress.bar, serial_blas():
                self.stopped = alternate(runs, judge, schedule, progress, selection)
                progress.bar.total = progress.bar.n
        except FloatingPointError:
            self.stopped = "it diverged"
            warnings.warn(DIVERGED.format(progress.best_iteration), ConvergenceWarning, 4)

    def _begin(self, plan: Plan, entry: Flow, flows: list[Flow]) -> list[Run]:
        names, warm = self.sequential_widths, self.previous is not None
        outputs = [flow.split(self.split) for flow in flows[1:] if flow.steps[-1].name in names]
        if self.embedding is not None:
            starts = given_start(outputs, *self.embedding)
        elif self.settings.init == "random" and not warm:
            starts = {"random": [None] * len(outputs)}
        else:
            pairs = zip(outputs, plan.chain.layers, strict=True)
            origins = [origin_at(*pair, warm=warm, is_first=not k) for k, pair in enumerate(pairs)]
            starts = {self.progress.first_start: origins}
            if self.settings.automatic_mu and not warm:
                starts |= rival_starts(plan, self.settings, entry)
        return begin_runs(plan, self.settings, entry, outputs, starts)

    def _finish_in_sequence(self, flow: Flow) -> None:
        while len(flow.steps) < len(self.chain.body):
            flow = self._advance(flow)
        head = head_for(self.chain, self.settings.task)
        self.finished = (*flow.steps, head.fit(flow.train, self.settings))

    def _finish_jointly(self, entry: Flow, best: Verdict) -> None:
        """Take a forward pass with the validation rows put back, and refit the last step to it."""
        passes = self.chain.layers[-1].passes
        first, stop = len(entry.steps), len(self.chain.body) - len(passes)
        given, names = self.chain.body[first:], self.reducer_names
        trained = (*entry.steps, *as_given(best.steps[first:stop], given, names, entry.train.X))
        if entry.train.place is Place.MEMORY:
            flow = Flow(trained, self._forward_in_memory(entry, trained[first:]))
        else:
            data = self.data if self.split is None else self.data.take(np.union1d(*self.split))
            flow = reduce(Flow.past, trained, Flow((), data))
            flow = replace(flow, train=replace(data, X=flow.train.X.mapped(features_of)))
        for step in passes:
            flow = flow.through(step, self.settings)
        head = head_for(self.chain, self.settings.task)
        self.finished = (*flow.steps, head.fit(flow.train, self.settings, best.steps[-1].estimator))

    def _describe_rows(self) -> None:
        """Bring up to date what steps that were trained in place say of the rows."""
        for layer in self.chain.layers:
            if layer.stage._traits.in_place:
                at = [step.name for step in self.finished].index(layer.step.name)
                rows = self.data.bounded(self.settings.seed)
                X = Pipeline(list(self.finished[:at])).transform(rows.X) if at else rows.X
                layer.stage._describe_rows(self.finished[at].estimator, X, rows.weight)

    def _forward_in_memory(self, entry: Flow, steps: tuple[Step, ...]) -> Data:
        """Go on from the frozen steps' own `fit_transform`, which may differ from `transform`."""
        forward = Pipeline(list(steps)).transform
        data = replace(self.data, X=forward(entry.train.X))
        if self.split is None or entry.held is None:
            return data
        index = np.concatenate(self.split)
        Z = np.concatenate([data.X, forward(entry.held.in_memory().X)])[np.argsort(index)]
        return self.data.labelling(contained(steps[-1].estimator, Z), np.sort(index))
