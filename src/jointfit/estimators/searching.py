"""From an estimator's parameters to a search, and from its outcome to the fitted estimator."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from operator import add
from textwrap import fill
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from jointfit.estimators.inputs import FitInput
from jointfit.estimators.meter import Form, Meter
from jointfit.estimators.rejecting import GuardFit, reserve
from jointfit.export import cost_of
from jointfit.integer.budget import Cost, as_budget
from jointfit.integer.unknown import Guard
from jointfit.nested.chain import check_chain, check_output_step, read_chain
from jointfit.nested.settings import Settings
from jointfit.search.folds import example_rows
from jointfit.search.lineups import AllFamilies, Autoencoders, Detectors, Lineup, SignalFamilies
from jointfit.search.own_chain import OwnChainLineup
from jointfit.search.run import SearchResult, SearchRun
from jointfit.steps import Step
from jointfit.thresholds import DEFAULT_THRESHOLD

# Rows are held out until so many of them should fall below a threshold for unusual ones.
LEAST_ALARMS = 30


def search_for(model: Any, rows: FitInput, table: Any) -> SearchResult:
    """Search, and make `model` hold the winner unless that is yet to be trained as a chain."""
    search, factor = _search(model, rows, table), 1
    while (outcome := search.run()).is_fitted:
        _adopt(model, outcome, search.settings, rows.X)
        if not isinstance(meter := search.meter, Meter):
            add_guard(model, outcome)
            break
        _ship(model, add_guard(model, outcome, meter, meter.form(model._steps)), outcome)
        # Models are sized by their shapes, but the one that ships has the last word.
        excess = (
            factor * max(taken - limit, 0)
            for taken, limit in zip(model.cost_, meter.budget.limits, strict=True)
        )
        if model.cost_.load(meter.budget.limits) <= 1 or outcome.was_interrupted:
            break
        search = replace(search, reserved=Cost(*map(add, search.reserved, excess)))
        factor *= 4  # since sizes go in steps, which a few bytes less may not change
    return outcome


def _search(model: Any, rows: FitInput, table: Any) -> SearchRun:
    data, budget = rows.given.without_weightless(), as_budget(getattr(model, "budget", None))
    lineup: Lineup | None = None
    if model.steps is None:
        task = model._task(data, Step("", None))
        placed = () if isinstance(model.coordinates, str) else model.coordinates
        keys = [model.output_step, *placed, *(model.param_grid or ())]
        names = frozenset(key.partition("__")[0] for key in keys if isinstance(key, str))
        kind: Any = Autoencoders if task.reconstructs else AllFamilies
        if task.detects or (rows.shape and kind is AllFamilies):
            kind = partial(Detectors if task.detects else SignalFamilies, shape=rows.shape)
        lineup = kind(names, budget is None and len(keys) > 1, table, bool(model._false_alarms))
    else:
        chain = read_chain(
            model.steps, classify=is_classifier(model), seed=rows.seed, warn=False, shape=rows.shape
        )
        task = model._task(data, chain.last)
        check_chain(chain, task.width, model.output_step, weighted=data.weight is not None)
    if rows.held is not None:
        task.check_alike(rows.held.y)
    settings, fraction = (
        model._settings(task, data, rows.seed, rows.began),
        model.validation_fraction,
    )
    meter: Any = None
    if budget is not None:
        X = example_rows((sample := data.bounded(rows.seed)).X)
        holding = partial(_twin, model, settings, X)
        finds_unknown = model._false_alarms is not None
        meter = Meter(budget, sample, X, task, holding, finds_unknown, may_mix=lineup is None)
    if isinstance(lineup, Detectors):
        lineup.meter = meter
    lineup = lineup or OwnChainLineup(chain, fraction, meter, table or ())
    search = SearchRun(lineup, data, settings, rows.held, rows.splits, fraction, meter)
    if model._false_alarms is None:
        return search
    if budget is not None and task.classifies:
        search = replace(search, reserved=reserve(budget, task.width, bool(rows.shape)))
    return replace(search, least_evidence=LEAST_ALARMS / model._false_alarms)


def add_guard(model: Any, outcome: SearchResult, meter: Any = None, form: Any = None) -> Any:
    """With `reject`, give the model the largest guard that fits. Return its new `form`."""
    if getattr(model, "reject", None) is None:
        return form

    def guarded(guard: Guard) -> Any:
        if form is None or form.net is None:
            model._guard = guard
            return form and form._replace(cost=cost_of(model, meter.example, meter.budget.chip))
        net = replace(form.net, guard=guard)
        cost = net.usage(form.origins, net.takes_integers).on(meter.budget.chip)
        return form._replace(cost=cost, net=net)

    net, n_steps = (None, 0) if form is None else (form.net, form.n_steps)
    guard, account = GuardFit(
        outcome, model._steps, net, n_steps, model.reject, model._seed
    ).largest(lambda guard: form is None or guarded(guard).cost.load(meter.budget.limits) <= 1)
    model._explanation += f"\n\n{account}"
    return guarded(guard)


def _ship(model: Any, form: Form, outcome: SearchResult) -> None:
    model._integer, model._n_integer_steps, model._runs = form.net, form.n_steps, form.runs
    model.trials_, model.cost_, model.n_bytes_ = outcome.trials, form.cost, form.cost.data
    chip = as_budget(model.budget).chip
    model._explanation += "\n\n" + fill(
        f"The model computes {form.how}. On {chip} it takes at most {form.cost}.", 96
    )


def _adopt(model: Any, outcome: SearchResult, settings: Settings, X: Any) -> None:
    check_output_step(model.output_step, outcome.steps)
    _hold(model, outcome.steps, settings, X)
    entry = {"seconds": perf_counter() - settings.began, "mu": np.nan, "objective": np.nan}
    model.history_ = [entry | {"validation": outcome.winner.value, "start": "search"}]
    model.n_iter_, model.best_iteration_, model._explanation = 1, 0, outcome.account
    model._calibrate(outcome)


def _hold(model: Any, steps: list[Step], settings: Settings, X: Any) -> None:
    model._hold(tuple(steps), settings, X)
    stages = [step for step in steps[:-1] if hasattr(step.estimator, "_traits")]
    model._widths = {name: stage.n_components_ for name, stage in stages}


def _twin(model: Any, settings: Settings, X: Any, steps: Sequence[Step]) -> Any:
    """Return a copy of the model that holds these steps."""
    _hold(twin := copy(model), [*steps], settings, X)
    # A threshold that is yet to be chosen takes its bytes too.
    twin.threshold_ = (
        0.25
        if isinstance(threshold := getattr(model, "threshold", DEFAULT_THRESHOLD), str)
        else threshold
    )
    return twin
