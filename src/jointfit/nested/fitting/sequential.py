"""The sequential fit, which is iterate 0 and what is returned if nothing beats it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from jointfit.data import Data
from jointfit.holdout import Split
from jointfit.nested.adapters.one_hot import as_stage
from jointfit.nested.adapters.outputs import follow_output
from jointfit.nested.chain import Chain
from jointfit.nested.failures import naming
from jointfit.nested.flow import Flow, ignores_targets
from jointfit.nested.heads import head_for
from jointfit.nested.method.selection import Selection
from jointfit.nested.settings import Settings
from jointfit.nested.starts.embedding import embed, embedded_layer
from jointfit.nested.starts.shrunk import ShrunkStarts
from jointfit.stages import Linear
from jointfit.stages.base import Stage
from jointfit.stages.glitches import fenced
from jointfit.steps import Step


@dataclass
class SequentialFit:
    """Fits a chain's body one step after another, for any split of the rows.

    Attributes
    ----------
    previous : tuple of Step or None
        For a warm start, the fitted steps that stand in for it.
    ridge : float or None
        If set, the first layer is this one of the `ShrunkStarts`, and not the user's step.
    embedding : (int, ndarray) or None
        The layer that `init` starts, with its coordinates for the rows last fitted.
    widths, names : dict
        Each layer's number of outputs, and the names that each reducer gives its own.
    """

    chain: Chain
    settings: Settings
    data: Data
    held: Data | None
    previous: tuple[Step, ...] | None
    selection: Selection | None
    ridge: float | None = None
    embedding: tuple[int, np.ndarray] | None = None
    widths: dict[str, int] = field(default_factory=dict)
    names: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # The flows that have learnt from all rows, which every split shares.
        self._shared = [self.guarded(Flow((), self.data, self.held))]

    @property
    def embeds(self) -> bool:
        return self.previous is None and not isinstance(self.settings.init, str)

    def flows(self, split: Split | None) -> list[Flow]:
        """Return the flow before each step. No step that may use y learns from held-out rows."""
        first = len(self.chain.frozen)
        flows = self._shared[: None if self.ridge is None else first + 1]
        while (position := len(flows) - 1) < len(self.chain.body):
            is_replaced = position >= first and (self.embeds or self.ridge is not None)
            uses_y = self.previous is None and not ignores_targets(
                self.chain.body[position].estimator
            )
            flow = self._advance(flows[-1].split(split) if is_replaced or uses_y else flows[-1])
            flows.append(flow := self.guarded(flow))
            if len(flow.train) == len(self.data) and self.ridge is None:
                self._shared.append(flow)
        return flows

    def guarded(self, flow: Flow) -> Flow:
        """If the flow is about to enter steps that a glitch would ruin, hold it to a fence."""
        stages = (
            *(layer.stage for layer in self.chain.layers),
            as_stage(self.chain.last.estimator),
        )
        is_fragile = any(one is not None and one._traits.learns_from_scratch for one in stages)
        if not is_fragile or len(flow.steps) != len(self.chain.frozen):
            return flow
        held = flow.held and replace(flow.held, X=fenced(flow.held.X))
        return replace(flow, train=replace(flow.train, X=fenced(flow.train.X)), held=held)

    def for_chain(self, chain: Chain, settings: Settings) -> Self:
        """Return the same for other parameters of the layers and the last step."""
        twin = replace(self, chain=chain, settings=settings, selection=None, widths={}, names={})
        twin._shared = self._shared[: len(chain.frozen) + 1]
        return twin

    def entry(self, flows: list[Flow], split: Split | None) -> Flow:
        """Return the rows as the first layer receives them."""
        return flows[len(self.chain.frozen)].split(split)

    def finish(self, chain: Chain) -> tuple[Step, ...]:
        """Fit all the steps to all the rows, with the parameters that they have in `chain`."""
        self.chain, self._shared = chain, [replace(flow, held=None) for flow in self._shared]
        flow = self.flows(None)[-1]
        return (*flow.steps, head_for(chain, self.settings.task).fit(flow.train, self.settings))

    def through_shrunk(self, flow: Flow, starts: ShrunkStarts, ridge: float) -> Flow:
        """Send the flow through one of the starts, in the first layer's place."""
        name, given = self.chain.layers[0].step
        stage = starts.stage(ridge, self.widths[name], flow.train.X)
        if isinstance(given, Stage):
            stage.set_params(**given.get_params())
        return flow.past(Step(name, follow_output(stage, given, self.names.get(name))))

    def shrunk_starts(self, entry: Flow) -> ShrunkStarts:
        return ShrunkStarts(self.settings.rows(Linear(), entry.train), self.settings.task)

    def _advance(self, flow: Flow) -> Flow:
        position, settings = len(flow.steps), self.settings
        step, is_entry = self.chain.body[position], position == len(self.chain.frozen)
        if is_entry and self.ridge is not None:
            return self.through_shrunk(flow, self.shrunk_starts(flow), self.ridge)
        if is_entry and self.embeds:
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
            self.widths[step.name] = flow.train.X.shape[1]
            if layer.is_reducer:
                self.names[step.name] = flow.steps[-1].estimator.get_feature_names_out()
        return flow
