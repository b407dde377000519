"""The final refit of a chain whose iterate won."""

from dataclasses import replace
from functools import reduce

import numpy as np
from sklearn.pipeline import Pipeline

from jointfit.data import Data
from jointfit.holdout import Split
from jointfit.nested.adapters.outputs import as_given, contained
from jointfit.nested.chain import Chain
from jointfit.nested.fitting.sequential import SequentialFit
from jointfit.nested.flow import Flow
from jointfit.nested.heads import head_for
from jointfit.nested.method.progress import Iterate
from jointfit.rows import Place, features_of
from jointfit.steps import Step


def finish_jointly(
    sequential: SequentialFit, entry: Flow, split: Split | None, best: Iterate
) -> tuple[Step, ...]:
    """Take a forward pass with the validation rows put back, and refit the last step to it."""
    chain, steps, data, settings = (
        best.chain,
        best.verdict.steps,
        sequential.data,
        sequential.settings,
    )
    passes = chain.layers[-1].passes
    first, stop = len(entry.steps), len(chain.body) - len(passes)
    trained = as_given(steps[first:stop], chain.body[first:], sequential.names, entry.train.X)
    if entry.train.place is Place.MEMORY:
        flow = Flow((*entry.steps, *trained), _forward_in_memory(data, entry, split, trained))
    else:
        data = data if split is None else data.take(np.union1d(*split))
        flow = sequential.guarded(reduce(Flow.past, entry.steps, Flow((), data)))
        flow = reduce(Flow.past, trained, flow)
        flow = replace(flow, train=replace(data, X=flow.train.X.mapped(features_of)))
    for step in passes:
        flow = flow.through(step, settings)
    _describe_rows(chain, flow.steps, sequential.data, settings.seed)
    head = head_for(chain, settings.task)
    return (*flow.steps, head.fit(flow.train, settings, steps[-1].estimator))


def _describe_rows(chain: Chain, steps: tuple[Step, ...], data: Data, seed: int) -> None:
    """Bring up to date what steps that were trained in place say of the rows."""
    for layer in chain.layers:
        if layer.stage._traits.in_place:
            at, rows = [step.name for step in steps].index(layer.step.name), data.bounded(seed)
            X = Pipeline(list(steps[:at])).transform(rows.X) if at else rows.X
            layer.stage._describe_rows(steps[at].estimator, X, rows.weight)


def _forward_in_memory(
    data: Data, entry: Flow, split: Split | None, steps: tuple[Step, ...]
) -> Data:
    """Go on from the frozen steps' own `fit_transform`, which may differ from `transform`."""
    forward = Pipeline(list(steps)).transform
    if split is None or entry.held is None:
        return replace(data, X=forward(entry.train.X))
    index = np.concatenate(split)
    Z = np.concatenate([forward(entry.train.X), forward(entry.held.in_memory().X)])
    return data.labelling(contained(steps[-1].estimator, Z[np.argsort(index)]), np.sort(index))
