"""A trained stage names and wraps its outputs as the user's own step would."""

from copy import copy
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import validate_data

from jointfit.rows import Rows
from jointfit.stages.base import Stage
from jointfit.steps import Step


def follow_output(stage: Stage, given: Any, names: np.ndarray | None = None) -> Stage:
    """Give a fitted stage the `set_output` of the step `given`, and these names if any."""
    stage._sklearn_output_config = dict(getattr(given, "_sklearn_output_config", {}))
    if names is not None:
        stage._output_names = names
    return stage


def contained(stage: Any, Z: Any) -> Any:
    """Return the array Z of a step's outputs in the container that its `transform` returns."""
    config = getattr(stage, "_sklearn_output_config", {})
    container = config.get("transform", get_config()["transform_output"])
    if container == "default" or not isinstance(Z, np.ndarray):
        return Z
    named = FunctionTransformer(feature_names_out=lambda *_: stage.get_feature_names_out())
    return named.set_output(transform=container).fit_transform(Z)


def as_given(
    steps: tuple[Step, ...], given: list[Step], names: dict[str, np.ndarray], X: Any
) -> tuple[Step, ...]:
    """Return copies of trained steps, which read rows like X and pass on what `given` would."""
    copies, X = [], None if isinstance(X, Rows) else _safe_indexing(X, [0])
    for (name, step), (_, own) in zip(steps, given, strict=False):
        step = copy(step)
        if isinstance(step, Stage):
            follow_output(step, own, names.get(name))
        if X is not None:
            validate_data(step, X, skip_check_array=True)  # to expect the names that it will get
            X = step.transform(X)
        copies.append(Step(name, step))
    return tuple(copies)
