"""What `fit` does when a `JointClassifier` or a `JointRegressor` has a budget."""

from dataclasses import replace
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import validate_data

from jointfit.data import Data
from jointfit.export import data_bytes
from jointfit.holdout import (
    MOST_HELD_ROWS,
    Split,
    check_not_identifiers,
    enough_splits,
    random_folds,
    random_split,
)
from jointfit.nested.chain import check_chain, read_chain
from jointfit.nested.settings import Settings
from jointfit.rows import Place, sample_rows
from jointfit.rows.threads import serial_blas
from jointfit.search.budget.race import last_inputs
from jointfit.search.budget.search import Outcome, Search
from jointfit.search.budget.sizes import FLOAT
from jointfit.stages.base import check_number
from jointfit.steps import Step
from jointfit.tasks import Task
from jointfit.thresholds import DEFAULT_THRESHOLD

# Folds are added until they hold out this much evidence.
N_FOLDS, ENOUGH_EVIDENCE = 5, 600


def check_budget(model: Any) -> None:
    check_number(model, "budget", Integral, 1, also=None)
    for name in ("param_grid", "warm_start"):
        if getattr(model, name):
            raise ValueError(
                f"budget chooses the sizes and trains afresh, so it does not go with {name}. "
                "Leave out one of them."
            )


def fit_to_budget(
    model: Any, X: Any, data: Data, held: Data | None, splits: list[Any], seed: int, began: float
) -> None:
    """Race, train the winner, and make `model` hold it. `splits` are those of the user's `cv`."""
    check_budget(model)
    chain, note = None, ""
    if model.steps is not None:
        chain = read_chain(model.steps, classify=is_classifier(model), seed=seed, warn=False)
    if data.place is not Place.MEMORY:
        n_rows, data = len(data), data.bounded(seed)
        if len(data) < n_rows:
            splits, note = [], f"\n\nA sample of {len(data):,} rows was brought into memory."
    held = held and held.bounded(seed)
    task = model._task(data, Step("", None) if chain is None else chain.last)
    if chain is not None:
        check_chain(chain, task.width, model.output_step, weighted=data.weight is not None)
    elif model.output_step is not None:
        raise ValueError("output_step names a step, but budget chooses them. Pass steps too.")
    if chain is None and task.classifies and not task.multilabel:
        check_not_identifiers(data.y, "a model", "pass steps")
    if held is not None:
        task.check_alike(held.y)
        splits = [(np.arange(len(data)), held)]
    else:
        splits = splits[:N_FOLDS] or _splits(data, task, model.validation_fraction, seed)
    settings = model._settings(task, data, seed, began)
    reserved = FLOAT * (getattr(model, "threshold", DEFAULT_THRESHOLD) != DEFAULT_THRESHOLD)

    def fit_jointly(steps: list[Step], train: Data) -> list[Step]:
        twin = _without_budget(model, steps, settings)
        weight = task.row_weights(train.y, train.weight)
        twin.fit(train.X, train.y, sample_weight=weight if np.ptp(weight) else None)
        return list(twin._steps)

    encoder = vars(model).get("_encoder")
    search = Search(
        int(model.budget), reserved, chain, data, splits, settings, fit_jointly, encoder
    )
    with serial_blas():
        outcome = search.run()
    _adopt(model, outcome, X, settings)
    model._explanation += note
    model.n_bytes_ = data_bytes(model, _safe_indexing(data.X, [0]))
    if outcome.was_interrupted:
        raise KeyboardInterrupt


def fit_behind(model: Any, encoder: Any, frame: Any, y: Any, **params: Any) -> Any:
    """Fit `model` to what a smaller form of a table's `encoder` gives, and return that form.

    Both stay within the budget, and `n_bytes_` counts both.
    """
    model._encoder = encoder
    try:
        model.fit(frame, y, **params)
    finally:
        del model._encoder
    (_, encoder), *steps = model._steps
    model._steps = tuple(steps)
    validate_data(model, encoder.transform(frame[:1]), skip_check_array=True)
    return encoder


def _splits(data: Data, task: Task, fraction: Any, seed: int) -> list[Any]:
    """Return the rows that train and that judge. If none can be spared, all do both."""
    units, strata = data.units, data.y if task.classifies else None
    splits = []
    if fraction == "auto":
        folds = random_folds(units, strata, N_FOLDS, seed)
        splits = enough_splits(folds, ENOUGH_EVIDENCE, units, strata, data.weight)
    elif fraction is not None:
        splits = [random_split(units, strata, fraction, seed)]
    usable = [
        Split(train, test[sample_rows(len(test), MOST_HELD_ROWS, seed)])
        for train, test in splits
        if len(test) and len(train) > 1
    ]
    return usable or [Split(np.arange(len(data)), np.arange(len(data)))]


def _without_budget(model: Any, steps: list[Step], settings: Settings) -> Any:
    twin = clone(model).set_params(steps=steps, budget=None, cv=None, random_state=settings.seed)
    if is_classifier(model):
        return twin.set_params(threshold=DEFAULT_THRESHOLD)
    # A linear last step has become a stage, which must be told that step's loss.
    is_stage = hasattr(steps[-1][1], "_traits")
    own = getattr(settings.task, "own", None)
    return twin.set_params(loss=own) if is_stage and own is not None else twin


def _adopt(model: Any, outcome: Outcome, X: Any, settings: Settings) -> None:
    model._hold(outcome.steps, settings, X)
    model._widths = {
        name: step.n_components_ for name, step in outcome.steps[:-1] if hasattr(step, "_traits")
    }
    validation = outcome.winner.score if settings.scorer else -outcome.winner.loss
    entry = {"seconds": perf_counter() - settings.began, "mu": np.nan, "objective": np.nan}
    model.history_ = [entry | {"validation": validation, "start": "budget"}]
    model.n_iter_, model.best_iteration_ = 1, 0
    model.trials_, model._explanation = outcome.trials, outcome.account
    if is_classifier(model):
        trial = outcome.winner.fitted
        held = replace(trial.front.held, X=last_inputs(trial))
        model._choose_threshold(lambda: [(trial.steps[-1].estimator, held)])
