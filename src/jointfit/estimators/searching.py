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
from jointfit.integer.budget import Cost, as_budget
from jointfit.nested.chain import check_chain, check_output_step, read_chain
from jointfit.nested.settings import Settings
from jointfit.search.folds import example_rows
from jointfit.search.lineups import AllFamilies, Autoencoders, Lineup
from jointfit.search.own_chain import OwnChainLineup
from jointfit.search.run import SearchResult, SearchRun
from jointfit.steps import Step
from jointfit.thresholds import DEFAULT_THRESHOLD


def search_for(model: Any, rows: FitInput, table: Any) -> SearchResult:
    """Search, and make `model` hold the winner unless that is yet to be trained as a chain."""
    search, factor = _search(model, rows, table), 1
    while (outcome := search.run()).is_fitted:
        _adopt(model, outcome, search.settings, rows.X)
        if not isinstance(meter := search.meter, Meter):
            break
        _ship(model, meter.form(outcome.steps), outcome)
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
        kind = Autoencoders if task.reconstructs else AllFamilies
        lineup = kind(names, budget is None and len(keys) > 1, table)
    else:
        chain = read_chain(model.steps, classify=is_classifier(model), seed=rows.seed, warn=False)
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
        meter = Meter(budget, sample, X, task, partial(_twin, model, settings, X))
    lineup = lineup or OwnChainLineup(chain, fraction, meter, table or ())
    return SearchRun(lineup, data, settings, rows.held, rows.splits, fraction, meter)


def _ship(model: Any, form: Form, outcome: SearchResult) -> None:
    model._integer, model._n_integer_steps = form.net, form.n_steps
    model.trials_, model.cost_, model.n_bytes_ = outcome.trials, form.cost, form.cost.data
    how = "computes in integers" if form.net else f"computes in floats, since {form.reason}"
    chip = as_budget(model.budget).chip
    model._explanation += "\n\n" + fill(
        f"The model {how}. On {chip} it takes at most {form.cost}.", 96
    )


def _adopt(model: Any, outcome: SearchResult, settings: Settings, X: Any) -> None:
    check_output_step(model.output_step, outcome.steps)
    _hold(model, outcome.steps, settings, X)
    entry = {"seconds": perf_counter() - settings.began, "mu": np.nan, "objective": np.nan}
    model.history_ = [entry | {"validation": outcome.winner.value, "start": "search"}]
    model.n_iter_, model.best_iteration_, model._explanation = 1, 0, outcome.account
    if is_classifier(model):
        scores = outcome.winner.scores.values()
        model._choose_threshold(
            lambda: [(one.model.predictor, replace(one.held.rows, X=one.X)) for one in scores]
        )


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
