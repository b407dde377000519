"""Checks of the nested estimators' parameters, made before any training."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from jointfit.integer.budget import as_budget
from jointfit.nested.chain import Chain
from jointfit.nested.method.selection import CRITERIA
from jointfit.nested.starts.embedding import check_init, declared_width
from jointfit.stages.base import check_number
from jointfit.tasks import Task


def check_parameters(model: Any) -> None:
    check_number(model, "max_iter", Integral, 0)
    check_number(model, "max_time", Real, 0, also=None)
    check_number(model, "tol", Real, 0)
    check_number(model, "batch_size", Integral, 1, also=None)
    check_init(model.init)
    if getattr(model, "budget", None) is not None:
        _check_budget(model)
    if model.criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {CRITERIA}; got {model.criterion!r}.")
    if model.method not in ("penalty", "lagrangian"):
        raise ValueError(f"method must be 'penalty' or 'lagrangian'; got {model.method!r}.")
    is_auto = isinstance(model.coordinates, str) and model.coordinates == "auto"
    if not (is_auto or isinstance(model.coordinates, list | tuple | set | np.ndarray)):
        raise ValueError(
            f"coordinates must be 'auto' or a list of step names, which is empty for none; "
            f"got {model.coordinates!r}."
        )
    fraction = model.validation_fraction
    if not (0 < float(fraction) < 1 if isinstance(fraction, Real) else fraction in (None, "auto")):
        raise ValueError(
            f"validation_fraction must be 'auto', None, or between 0 and 1; got {fraction!r}."
        )
    if not (model.scoring is None or isinstance(model.scoring, str) or callable(model.scoring)):
        raise ValueError(f"scoring must be one scorer or its name; got {model.scoring!r}.")
    if not (isinstance(model.mu, str) and model.mu == "auto"):
        mu = np.asarray(model.mu)
        if not (mu.dtype.kind in "iuf" and mu.size and np.all(np.isfinite(mu) & (mu > 0))):
            raise ValueError(
                f"mu must be 'auto', a positive number or a sequence of them; got {model.mu!r}."
            )


def _check_budget(model: Any) -> None:
    as_budget(model.budget)
    for name in ("param_grid", "warm_start"):
        if getattr(model, name):
            raise ValueError(
                f"budget chooses the sizes and trains afresh, so it does not go with {name}. "
                "Leave out one of them."
            )
    if model.steps is None and model.output_step is not None:
        raise ValueError("output_step names a step, but budget chooses them. Pass steps too.")


def check_warm_start(model: Any, X: Any, chain: Chain, task: Task) -> None:
    try:
        validate_data(model, X, reset=False, skip_check_array=True)
        if not model._targets.is_same(task):
            raise ValueError("The classes or the number of targets have changed.")
        if [step.name for step in (*chain.body, chain.last)] != list(model.named_steps_):
            raise ValueError("The steps have changed.")
        for k, layer in enumerate(chain.layers):
            width = declared_width(chain, k)
            if width is not None and width != model._widths.get(layer.step.name, width):
                raise ValueError(f"The width of step {layer.step.name!r} has changed.")
    except ValueError as error:
        raise ValueError(
            f"warm_start cannot go on from the fitted chain. {error} "
            "Set warm_start=False to start afresh."
        ) from error
