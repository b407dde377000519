"""Training a chain whose stages all learn by Adam steps, with none of the scoring on the way."""

from dataclasses import replace
from typing import Any

import numpy as np

from jointfit.data import Data
from jointfit.nested.adapters.one_hot import as_stage
from jointfit.nested.chain import Chain
from jointfit.nested.failures import naming
from jointfit.nested.heads import head_for
from jointfit.nested.method.run import then
from jointfit.nested.plan.pacing import SCHEDULE_ITERATIONS
from jointfit.nested.settings import Settings
from jointfit.nested.starts.supervised import first_step
from jointfit.rows import Column, features_of
from jointfit.solvers.descent import Descent
from jointfit.steps import Step


def trains_together(chain: Chain) -> bool:
    """Whether one schedule of Adam steps trains all the steps."""
    last = as_stage(chain.last.estimator)
    return (
        not chain.frozen
        and all(not one.passes and one.stage._traits.annealed for one in chain.layers)
        and last is not None
        and last._traits.gives_logits
    )


def train_together(chain: Chain, data: Data, settings: Settings, n_steps: int) -> list[Step]:
    """Start the stages one after another, train them together, and return them fitted.

    This is the W step of a chain without coordinates. The race has no use for the sequential fit
    and the scored iterations around it.
    """
    task, head = settings.task, head_for(chain, settings.task)
    stages: list[Any] = [*(layer.stage for layer in chain.layers), as_stage(chain.last.estimator)]
    context, fits = settings.context._replace(cheap_init=True), []
    inputs: Column = features_of
    with naming((*chain.body, chain.last)[0].name):
        rows = settings.rows(stages[0], data)
    for k, layer in enumerate(chain.layers):
        with naming(layer.step.name):
            stage, own = layer.stage, layer.stage._seeded(context.after(stages[:k]))
            fit = stage._prepare(rows, inputs, task.surrogate_targets, own)
            fit = first_step(fit, rows, inputs, task, stage._width or task.width, own)
            fits.append(fit.with_curvature(head.pace.curvature * task.variance))
        inputs = then(inputs, fits[-1].model)
    with naming(chain.last.name):
        fits.append(head.guide(rows, inputs, context.after(stages[:-1])))
    units = [_paced(fit.unit(), n_steps) for fit in fits]
    loss = fits[-1].loss
    rounds = 1 if task.classifies or loss.is_quadratic else SCHEDULE_ITERATIONS
    descent = Descent(units, loss, features_of, settings.batch_size, settings.seed, rounds)
    units = descent.run(rows, head.objective.targets)
    *body, last = (fit.with_unit(unit) for fit, unit in zip(fits, units, strict=True))
    steps, X = [], data.X
    for layer, fit in zip(chain.layers, body, strict=True):
        width = layer.stage._width or task.width
        steps.append(Step(layer.step.name, layer.stage._fitted(fit, X, width)))
        X = np.empty((0, width))
    return [*steps, head.fit_for_scoring(replace(data, X=X), settings, last)]


def _paced(unit: Any, n_steps: int) -> Any:
    return replace(unit, schedule=unit.schedule._replace(steps=n_steps))
