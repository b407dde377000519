"""The starts that race for the first iterations."""

from typing import Any

import numpy as np
from scipy import sparse

from jointfit.nested.chain import Chain
from jointfit.nested.failures import naming
from jointfit.nested.plan.records import Plan
from jointfit.nested.run import Run
from jointfit.nested.sequence import Flow, Setting
from jointfit.nested.starts.embedding import (
    Embedding,
    check_embedding,
    embedded_layer,
    suits_tsne,
    tsne_start,
)
from jointfit.nested.tasks.base import Reconstruction
from jointfit.rows import Rows
from jointfit.rows.threads import serial_blas
from jointfit.stages.base import Stage, features_of

# For each start's name, an origin for every layer, as `Run.begin` takes them.
Starts = dict[str, list[Any]]


def begin_runs(
    chain: Chain, plan: Plan, setting: Setting, entry: Flow, outputs: list[Flow], starts: Starts
) -> list[Run]:
    """Begin a run from each start. `outputs` are the sequential fit's flows after each layer."""
    name, stage = chain.layers[0].step.name, chain.layers[0].stage
    if outputs[0].warm is not None:
        rows, first = outputs[0].warm
    else:
        with naming(name):
            rows = setting.rows(stage, entry.train)
            first = stage._prepare(rows, features_of, setting.task.goal, setting.seed)
    widths = [flow.train.X.shape[1] for flow in outputs]
    runs = [Run(start, chain.layers, list(widths), plan, rows.fork()) for start in starts]
    with serial_blas():
        for run in runs:
            run.begin(first, starts[run.start], setting)
    return runs


def given_start(outputs: list[Flow], k: int, Z: np.ndarray) -> Starts:
    """Start layer k from the embedding Z."""
    with naming(outputs[k].steps[-1].name):
        check_embedding(Z, len(outputs[k].train), outputs[k].train.X.shape[1])
    origins: list[Any] = [None] * len(outputs)
    # A stage at the front has been fitted to it already.
    origins[k] = Z if k == 0 and outputs[0].warm else Embedding(Z)
    return {"init": origins}


def rival_starts(chain: Chain, setting: Setting, entry: Flow) -> Starts:
    """Return the starts that may beat the sequential fit's."""
    starts: Starts = {}
    fresh: list[Any] = [None] * len(chain.layers)
    if not all(isinstance(layer.step.estimator, Stage) for layer in chain.layers):
        starts["supervised"] = fresh
    k = embedded_layer(chain, None)
    if isinstance(setting.task, Reconstruction) and suits_tsne(chain, k, len(entry.train)):
        Z = tsne_start(entry.train.X, len(entry.train), setting.seed)
        starts["t-SNE"] = [*fresh[:k], Embedding(Z), *fresh[k + 1 :]]
    return starts


def origin_at(flow: Flow, *, warm: bool) -> Any:
    """Return what lets a run begin where the flow's latest step is."""
    step, Z = flow.steps[-1].estimator, flow.train.X
    if isinstance(step, Stage) and step._activation() is not None:
        # Outputs do not determine such a stage. Its start repeats, and suits whitened inputs.
        return step._model if warm else None
    if isinstance(Z, Rows):
        return Z
    return Z.toarray() if sparse.issparse(Z) else np.asarray(Z)
