"""One fit from end to end: the sequential fit, the joint iterations, and the final refit."""

import warnings
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm.auto import tqdm

from jointfit.data import Data
from jointfit.holdout import Split
from jointfit.nested.chain import Chain
from jointfit.nested.failures import NUMERICAL_FAILURES, naming
from jointfit.nested.fitting.finish import finish_jointly
from jointfit.nested.fitting.runs import begin_runs, starts_for
from jointfit.nested.fitting.sequential import SequentialFit
from jointfit.nested.flow import Flow
from jointfit.nested.heads import head_for
from jointfit.nested.method.judge import Judge, Verdict
from jointfit.nested.method.loop import alternate
from jointfit.nested.method.progress import Progress
from jointfit.nested.method.run import coordinates
from jointfit.nested.method.schedule import PenaltySchedule, make_schedule
from jointfit.nested.method.selection import PATIENCE, Selection
from jointfit.nested.planner import STANDARD_ERRORS, Plan, make_plan
from jointfit.nested.settings import Settings
from jointfit.rows.threads import serial_blas
from jointfit.search.chains.confirmation import Confirmation, confirm
from jointfit.search.chains.param_grid import choose_parameters
from jointfit.search.chains.starts import StartChoice, choose_start, may_choose_start
from jointfit.search.chains.validation import Validation, needed_splits
from jointfit.steps import Step

FAILED = (
    "The iterations diverged or met a numerical failure ({}), so iterate {} is kept, the best "
    "before that. Try a larger mu or ridge, method='penalty', or scaled columns."
)
# Up to this many rows, the validation rows are worth training again, unless the first run
# ended this many standard errors below its best.
MOST_RETRAINED, OVERFITTED = 5000, 2.0


@dataclass
class Training:
    """A fit in progress, on the rows `data`, all of which have weight.

    Attributes
    ----------
    previous : tuple of Step or None
        For a warm start, the fitted steps that stand in for the sequential fit.
    start : StartChoice or None
        How the closed-form starts did, if they were tried.
    confirmation : Confirmation or None
        How the best iterate did on other folds, if they were asked.
    retrained : bool
        Whether the finished chain comes from a second schedule, on all rows.
    """

    chain: Chain
    settings: Settings
    data: Data
    validation: Validation
    previous: tuple[Step, ...] | None
    finished: tuple[Step, ...] = ()
    plan: Plan | None = None
    stopped: str = "it was interrupted"
    start: StartChoice | None = None
    confirmation: Confirmation | None = None
    retrained: bool = False

    def __post_init__(self) -> None:
        settings, self.selection, self.split = self.settings, None, self.validation.split
        if settings.grid is not None:
            self.selection = Selection(
                settings.grid, settings.criterion, self.chain, self._make_plan
            )
            self.selection.begin(self.previous or (), settings.task)
            self.chain = self.selection.chain()
        first = "sequential" if self.previous is None else "previous"
        self.progress = Progress(settings, first, self.selection)
        self.sequential = SequentialFit(
            self.chain, settings, self.data, self.validation.held, self.previous, self.selection
        )

    @property
    def steps(self) -> tuple[Step, ...]:
        """The finished chain or, if the fit was interrupted, the best so far, if any."""
        return self.finished or (self.progress.best.verdict.steps if self.progress.history else ())

    @property
    def widths(self) -> dict[str, int]:
        """The number of outputs of each layer."""
        trained = self.progress.best.verdict.widths if self.progress.best_iteration else {}
        return {name: trained.get(name, was) for name, was in self.sequential.widths.items()}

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
        return np.arange(len(self.data)) if self.split is None else self.split.train

    def coordinates_of(self, name: str) -> np.ndarray | None:
        """Return the best iterate's coordinates on a step's output, if there are any."""
        if self.plan is None or (rows := self.progress.best.rows) is None:
            return None
        for k in self.plan.placed:
            if self.chain.layers[k].step.name == name:
                Z = rows.collect(coordinates(k))
                return Z if (activation := self.plan.links[k].activation) is None else activation(Z)
        return None

    def held_out(self) -> list[tuple[Any, Data]]:
        """Return last steps like the final one, each with validation rows that it has not seen."""
        if self.plan is not None and (self.progress.best.rows or len(self.validation.splits) < 2):
            verdict = self.progress.best.verdict
            return [(verdict.steps[-1].estimator, verdict.flow.held or verdict.flow.train)]
        head, pairs = head_for(self.chain, self.settings.task), []
        sequential = replace(self.sequential)
        for split in self.validation.splits or [None]:
            flow = sequential.flows(split)[-1].split(split)
            last = head.fit_for_scoring(flow.train, self.settings).estimator
            pairs.append((last, (flow.held or flow.train).bounded(self.settings.seed)))
        return pairs

    def run(self) -> None:
        progress = self.progress
        if reason := self._reason_not_to_iterate():
            self.stopped, self.finished = reason, self.sequential.finish(self.chain)
            progress.note()
            return
        try:
            self._improve()
            if progress.is_provisional and progress.best is not progress.baseline:
                self._confirm()
        except NUMERICAL_FAILURES as error:
            if not progress.history:
                raise
            self.stopped = "it diverged or met a numerical failure"
            warnings.warn(FAILED.format(error, progress.best_iteration), ConvergenceWarning, 3)
        self.chain = progress.close().chain
        if progress.best.rows is None:
            self.finished = self.sequential.finish(self.chain)
        elif steps := self._retrain():
            self.finished, self.retrained = steps, True
        else:
            self.finished = finish_jointly(self.sequential, self._entry, self.split, progress.best)

    def _retrain(self) -> tuple[Step, ...]:
        """Return the chain after the same steps on all rows, or nothing if that would not pay."""
        plan, progress = self.plan, self.progress
        asks = any(layer.stage._traits.retrains for layer in self.chain.layers)
        if not (asks and plan and self.split and len(self.data) <= MOST_RETRAINED) or plan.placed:
            return ()
        lost = progress.best.verdict.gain(progress.latest)
        if lost.is_clear(OVERFITTED) or self.settings.is_late(0.5) or self.previous:
            return ()
        settings = replace(self.settings, grid=None, verbose=0, max_iter=1)
        whole = Training(self.chain, settings, self.data, Validation(), None)
        whole.sequential = self.sequential.for_chain(self.chain, settings)
        whole.run()
        # Having seen the validation rows, it does worse on them only from a poor local minimum.
        seen = whole.progress.best.verdict.losses[self.split.test]
        return whole.finished if seen.mean() <= progress.best.verdict.losses.mean() else ()

    def _reason_not_to_iterate(self) -> str | None:
        is_untrained = bool(self.chain.layers) and self._make_plan(self.chain).is_untrained
        if self.settings.max_iter == 0 and self.selection is None:
            return "max_iter is 0"
        if not self.chain.layers:
            return "no step can be trained jointly"
        # With no rows to spare, an untrained start is improved on the training rows' own score.
        needs_rows = not is_untrained or len(self.data) < 2
        return self.validation.shortage if needs_rows else None

    def _make_plan(self, chain: Chain) -> Plan:
        return make_plan(chain, self.settings, len(self.trained_rows))

    def _judged(self, split: Split | None) -> tuple[list[Flow], Judge, Verdict]:
        """Fit the steps in sequence on a split. Return their flows, its judge and its verdict."""
        flows, selection = self.sequential.flows(split), self.selection
        raw = self.validation.held or (self.data if split is None else self.data.take(split.test))
        plan = self._make_plan(self.sequential.chain)
        judge = Judge(plan, self.settings, self.sequential.entry(flows, split), raw)
        sample = judge.sampled(flows[-1].split(split))
        verdict = selection.choose_last(judge, sample) if selection else judge.of_sample(sample)
        return flows, judge, verdict

    def _improve(self) -> None:
        """Choose the parameters and the start, and iterate on the first split."""
        settings, progress = self.settings, self.progress
        splits = needed_splits(self.validation.splits, self.data, settings.task)
        flows, judge, baseline = first = self._judged(self.split)
        self.plan, self._entry, mu = judge.plan, judge.entry, self._schedule(judge.plan).mu
        progress.record_start(baseline, judge, mu)
        left = settings.max_iter
        if self.selection is not None and settings.races_grid and left:
            choose_parameters(self.selection, self._fit_candidate, splits, judge)
            self.sequential = self.sequential.for_chain(self.selection.chain(), settings)
            flows, judge, baseline = self._judged(self.split)
            self.plan, self._entry = judge.plan, judge.entry
            progress.replace_start(baseline, judge)
        if (
            len(splits) > 1
            and left
            and not settings.is_late()
            and may_choose_start(self.sequential, judge.entry)
        ):
            self.start = choose_start(
                self.sequential,
                splits,
                lambda one: (first if one is self.split else self._judged(one))[1:],
            )
            if self.start and self.start.ridge is not None:
                self.sequential.ridge, left = self.start.ridge, left - 1
                flows, judge, baseline = self._judged(self.split)
                self._entry = judge.entry
                progress.record_start(baseline, judge, mu, "shrunk")
        if not left:
            self.stopped = "it reached max_iter" if settings.max_iter else "max_iter is 0"
            return
        is_tested = self.plan.standard_errors > 0 and not self.plan.is_untrained
        progress.is_provisional = bool(self._other_splits) and is_tested and not settings.choosing
        self.stopped = self._iterate(flows, judge, progress, left, self.split)

    @property
    def _other_splits(self) -> tuple[Split, ...]:
        # A warm start's steps have been trained on the rows of the spare folds.
        return self.validation.splits[1:] + (() if self.previous else self.validation.spare)

    def _confirm(self) -> None:
        """Keep the best iterate only if as many iterations gain on other folds too."""
        best, start = self.progress.best, self.progress.baseline
        if self.validation.spare and best.verdict.gain(start.verdict).is_clear(STANDARD_ERRORS):
            return  # the one split has decided

        def repeat(split: Split) -> tuple[Verdict, Verdict]:
            progress = self._fit_quietly(split, best.number - start.number)
            return progress.baseline.verdict, progress.latest

        self.progress.best = start  # in case of an interruption
        first = start.verdict, best.verdict
        self.confirmation = confirm(first, self._other_splits, repeat, self.settings.is_late)
        self.progress.best = best if self.confirmation.has_held else start

    def _fit_candidate(self, chain: Chain, split: Split | None, count: int) -> Verdict:
        """Fit a candidate of `param_grid` briefly. Return the verdict on its best iterate."""
        for layer in chain.layers:
            with naming(layer.step.name):
                layer.stage._check_parameters()
        settings = replace(self.settings, grid=None, verbose=0, n_jobs=None, sampled={})
        validation = self.validation._replace(splits=(split,) if split else ())
        brief = Training(chain, settings, self.data, validation, None)
        brief.sequential = self.sequential.for_chain(chain, settings)
        return brief._fit_quietly(split, count).best.verdict

    def _fit_quietly(self, split: Split | None, count: int) -> Progress:
        """Run at most `count` iterations on a split, apart from this fit's history."""
        flows, judge, start = self._judged(split)
        settings = replace(self.settings, verbose=0)
        progress = Progress(settings, self.progress.first_start, is_provisional=True)
        progress.record_start(start, judge, np.nan)
        self._iterate(flows, judge, progress, count, split)
        return progress

    def _schedule(self, plan: Plan) -> PenaltySchedule:
        pace = plan.pace
        if self.settings.choosing and self.settings.criterion == "cv":
            pace = pace._replace(patience=max(pace.patience, PATIENCE))
        return make_schedule(self.settings.mu, pace, self.settings.tol)

    def _iterate(
        self, flows: list[Flow], judge: Judge, progress: Progress, count: int, split: Split | None
    ) -> str:
        """Run at most `count` iterations from the sequential fit. Return why they stopped."""
        names, schedule = self.sequential.widths, self._schedule(judge.plan)
        outputs = [flow.split(split) for flow in flows[1:] if flow.steps[-1].name in names]
        starts = starts_for(
            judge.plan, self.sequential, judge.entry, outputs, progress.history[-1]["start"]
        )
        runs = begin_runs(judge.plan, self.settings, judge.entry, outputs, starts)
        progress.history[-1]["objective"] = runs[0].objective(schedule.mu)
        selection = self.selection if self.settings.choosing else None
        done, is_quiet = len(progress.history) - 1, not progress.settings.verbose
        progress.bar = tqdm(total=done + count, initial=done, disable=is_quiet, desc="jointfit")
        # The iterations' products are too thin to share, and idle BLAS threads spin.
        with progress.bar, serial_blas():
            stopped = alternate(runs, judge, schedule, progress, selection, count)
            progress.bar.total = progress.bar.n
        return stopped
