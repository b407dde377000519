"""Putting a run's layers and guides together, and changing them between iterations."""

from dataclasses import replace
from functools import partial

import numpy as np

from jointfit.maps import Composed
from jointfit.nested.adapters.passes import fit_passes
from jointfit.nested.chain import Layer
from jointfit.nested.failures import naming
from jointfit.nested.heads.stand_in import smooth_stand_in
from jointfit.nested.method.multipliers import Multipliers
from jointfit.nested.method.run import LayerState, Run, anchors, coordinates, then
from jointfit.rows import Array, Block, Rows, features_of
from jointfit.solvers.descent import Descent
from jointfit.stages.fit import Fit, LinearLast, NextStep, Reader


def connect(run: Run, k: int, layer: Layer, fit: Fit) -> None:
    """Make `fit` layer k, drop the layers after it, and fit its passes to its coordinates."""
    rows, link = run.rows, run.plan.links[k]
    rows.store(("anchor", k), fit.outputs)
    width = rows.collect(coordinates(k), np.arange(1)).shape[1]
    activation = Composed(() if link.activation is None else (link.activation,))
    passes, maps = fit_passes(
        link.passes, rows, then(coordinates(k), activation), run.settings.seed
    )
    onward = Composed((*activation.maps, *maps))
    run.layers[k:] = [LayerState(layer, fit, width, 1 + run.size(k), passes, onward)]


def fit_guides(run: Run) -> None:
    """Fit the head's guide and the inner stand-ins, and begin the descents and the multipliers."""
    rows, plan, context = run.rows, run.plan, run.settings.context
    for k, link in enumerate(plan.links, 1):
        with naming(link.name):
            if k == len(plan.links):
                guide = plan.head.guide(rows, run.inputs(k), run.context(k))
                run.guide = guide.step(rows, plan.head.objective.targets)
            elif link.stand_in:
                stand_in = smooth_stand_in(rows)._prepare(
                    rows, run.inputs(k), coordinates(k), context
                )
                run.layers[k - 1].stand_in = stand_in.step(rows, coordinates(k))
    run.descents = {span: _descent(run, span) for span in plan.descents}
    if plan.lagrangian:
        run.multipliers = Multipliers(plan.placed)
        run.multipliers.clear(rows)


def _descent(run: Run, span: range) -> Descent:
    plan, units = run.plan, [run.fits[k].unit(fixed_inputs=k == 0) for k in span]
    for j, k in enumerate(span[:-1]):
        after = Composed((*units[j].after.maps, *run.layers[k].onward.maps))
        units[j] = replace(units[j], after=after)
    size = run.settings.batch_size if any(unit.schedule for unit in units) else plan.batch_size
    rounds = (plan.pace.iterations or 1) * plan.pace.sweeps
    loss, inputs = run.fits[span[-1]].loss, run.inputs(span[0])
    return Descent(units, loss, inputs, size, run.settings.seed, rounds)


def revise_outputs(run: Run) -> None:
    """Let each layer change what its outputs are. From there on, the chain is fitted anew."""
    rows, changed = run.rows, False
    for k, (state, link) in enumerate(zip(list(run.layers), run.plan.links, strict=True)):
        fit = state.fit
        with naming(state.layer.step.name):
            if changed:
                fit = run.prepare(k, state.layer.stage).with_curvature(run.plan.pace.curvature)
                fit = fit.with_activation(link.activation is None).step(rows, coordinates(k))
            slopes = partial(_slopes, run, k) if link.z_step.smooth and not changed else None
            revised = fit.revised(rows, NextStep(link.reader, slopes, _linear_last(run, k)))
            if link is run.plan.links[-1]:
                revised = run.plan.head.revised(revised, rows, run.settings.seed)
        if revised is not fit and not changed:
            changed = True
            # Later layers without coordinates are refitted to their present outputs.
            for j in range(k + 1, len(run.layers)):
                if not run.plan.links[j].placed:
                    model = Composed((run.layers[j - 1].onward, run.layers[j].fit.model))
                    rows.store(j, then(coordinates(j - 1), model))
        if changed:
            rows.store(k, revised.outputs)
            connect(run, k, state.layer, revised)
    if changed:
        fit_guides(run)


def _linear_last(run: Run, k: int) -> LinearLast | None:
    """Return the last step, if it is linear, reads layer k, and least squares cannot judge it."""
    plan, loss, link = run.plan, run.guide.loss, run.plan.links[k]
    if link is not plan.links[-1] or link.reader is not Reader.LINEAR or loss.is_quadratic:
        return None

    def prepare(rows: Rows) -> Fit:
        passes = fit_passes(link.passes, rows, features_of, run.settings.seed)[1]
        inputs = then(features_of, Composed(tuple(passes)))
        return replace(plan.head.guide(rows, inputs, run.settings.context), loss=loss)  # type: ignore[type-var]

    return LinearLast(prepare, plan.head.objective.targets)


def _slopes(run: Run, k: int) -> np.ndarray:
    model, end = run.model(k), run.plan.reach(k)
    loss, targets = run.fits[end].loss, run.targets(end, np.inf)

    def sums(block: Block) -> Array:
        local = model.linearize(anchors(k)(block))
        slope = local.pullback(loss.derivatives(local.output, targets(block))[0])
        return (block.weight[:, None] * slope).T @ slope

    return run.rows.map_sum(sums)


def recalibrate_loss(run: Run) -> None:
    """Let a loss that depends on the size of the residuals follow them."""
    if not run.settings.automatic_mu:
        return
    loss = run.guide.loss.calibrated(run.rows, run.scores(anchors), run.plan.head.objective.targets)
    if loss is not run.guide.loss:
        run.guide = replace(run.guide, loss=loss)  # type: ignore[type-var]
        if (span := run.plan.spans[-1]) in run.descents:
            run.descents[span].use_loss(loss)


def rescale_weight_decay(run: Run, error: float) -> None:
    """In a net under squared loss, scale the automatic weight decay to the validation error.

    That error stands for the noise's variance, which is how a prior on the weights scales.
    """
    is_squared = run.guide.loss.is_quadratic and not run.settings.task.classifies
    if run.plan.placed or not (is_squared and error > 0):
        return
    factor, run.noise = error / (run.noise or run.plan.pace.curvature), error
    for state in run.layers:
        if state.layer.stage._traits.activation is not None:
            state.fit = state.fit.with_curvature(factor)
    for descent in run.descents.values():
        descent.use_ridges([fit.unit() for fit in run.fits])
