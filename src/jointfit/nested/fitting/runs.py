"""The starts that race for the first iterations."""

from typing import Any

import numpy as np
from scipy import sparse

from jointfit.nested.chain import Layer
from jointfit.nested.domains import domain_of
from jointfit.nested.failures import naming
from jointfit.nested.fitting.sequential import SequentialFit
from jointfit.nested.flow import Flow
from jointfit.nested.method.assembly import connect, fit_guides
from jointfit.nested.method.run import Run, coordinates
from jointfit.nested.planner import Plan
from jointfit.nested.settings import Settings
from jointfit.nested.starts.embedding import (
    Embedding,
    check_embedding,
    embedded_layer,
    suits_tsne,
    tsne_start,
)
from jointfit.nested.starts.supervised import first_step, prepare_first
from jointfit.rows import Rows
from jointfit.rows.threads import serial_blas
from jointfit.stages.fit import Fit

# For each start's name, an origin for every layer: its first coordinates, a fitted model to go on
# from, or None for a fresh start.
Starts = dict[str, list[Any]]


def starts_for(
    plan: Plan, sequential: SequentialFit, entry: Flow, outputs: list[Flow], name: str
) -> Starts:
    """Return the starts to race. `outputs` are the flows after each layer, of the fit `name`."""
    settings, warm = sequential.settings, sequential.previous is not None
    if sequential.embedding is not None:
        return _given_start(outputs, *sequential.embedding)
    if settings.init == "random" and not warm:
        return {"random": [None] * len(outputs)}
    pairs = zip(outputs, plan.chain.layers, strict=True)
    starts = {name: [_origin_at(*pair, warm=warm, is_first=not k) for k, pair in enumerate(pairs)]}
    has_rivals = settings.automatic_mu and not warm and sequential.ridge is None
    return starts | _rival_starts(plan, settings, entry) if has_rivals else starts


def begin_runs(
    plan: Plan, settings: Settings, entry: Flow, outputs: list[Flow], starts: Starts
) -> list[Run]:
    """Begin a run from each start. `outputs` are the sequential fit's flows after each layer."""
    layers = plan.chain.layers
    if outputs[0].warm is not None:
        rows, first = outputs[0].warm
    else:
        with naming(layers[0].step.name):
            rows = settings.rows(layers[0].stage, entry.train)
            first = prepare_first(layers[0].stage, rows, settings.task, settings.context)
    runs = [Run(start, plan, settings, rows.fork()) for start in starts]
    with serial_blas():
        for run in runs:
            for k, (layer, flow) in enumerate(zip(layers, outputs, strict=True)):
                with naming(layer.step.name):
                    fit = run.prepare(k, layer.stage) if k else first
                    fit = _begin_layer(run, k, fit, starts[run.start][k], flow.train.X.shape[1])
                connect(run, k, layer, fit.with_curvature(plan.pace.curvature))
            fit_guides(run)
    return runs


def _begin_layer(run: Run, k: int, fit: Fit, origin: Any, width: int) -> Fit:
    """Give layer k its first coordinates, and return its fit to them."""
    rows, link, stage = run.rows, run.plan.links[k], run.plan.chain.layers[k].stage
    context, inputs = stage._seeded(run.settings.context), run.inputs(k)
    if is_given := isinstance(origin, np.ndarray | Rows | Embedding):
        rows.assign(k, origin.values if isinstance(origin, Embedding) else origin)
        run.normalise(k)
        if isinstance(origin, Embedding):
            fit = stage._prepare(rows, inputs, coordinates(k), context)
        if fit.model is None:
            fit = fit.with_activation(False).step(rows, coordinates(k))
    elif origin is None:
        fit = first_step(fit, rows, inputs, run.settings.task, width, context)
    else:
        fit = fit.resumed(origin)
    fit = fit.with_activation(link.activation is None).widened(rows)
    is_free = domain_of(stage).is_free
    if not (is_given and is_free and link.placed and stage._traits.activation is None):
        rows.store(k, fit.outputs)
        if is_free:
            run.normalise(k)
    return fit


def _given_start(outputs: list[Flow], k: int, Z: np.ndarray) -> Starts:
    """Start layer k from the embedding Z."""
    with naming(outputs[k].steps[-1].name):
        check_embedding(Z, len(outputs[k].train), outputs[k].train.X.shape[1])
    origins: list[Any] = [None] * len(outputs)
    # A stage at the front has been fitted to it already.
    origins[k] = Z if k == 0 and outputs[0].warm else Embedding(Z)
    return {"init": origins}


def _rival_starts(plan: Plan, settings: Settings, entry: Flow) -> Starts:
    """Return the starts that may beat the sequential fit's."""
    chain, starts = plan.chain, {}
    fresh: list[Any] = [None] * len(chain.layers)
    if any(layer.is_reducer and not layer.stage._traits.in_place for layer in chain.layers):
        starts["supervised"] = fresh
    k = embedded_layer(chain, None)
    if settings.task.reconstructs and suits_tsne(chain, plan.head.traits, k, len(entry.train)):
        Z = tsne_start(entry.train.X, settings.seed)
        starts["t-SNE"] = [*fresh[:k], Embedding(Z), *fresh[k + 1 :]]
    return starts


def _origin_at(flow: Flow, layer: Layer, *, warm: bool, is_first: bool) -> Any:
    """Return what lets a run begin where the flow's latest step, which is `layer`, is."""
    step, Z = flow.steps[-1].estimator, flow.train.X
    if layer.stage._traits.in_place:
        # After another layer its inputs may have been whitened, and it must be fitted again.
        return step if warm or is_first else None
    if layer.stage._traits.activation is not None or layer.stage._traits.annealed:
        # Outputs do not determine such a stage. Its start repeats, and suits whitened inputs.
        return step._model if warm else None
    if isinstance(Z, Rows):
        return Z
    return Z.toarray() if sparse.issparse(Z) else np.asarray(Z)
