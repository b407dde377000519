"""Fitted steps applied to blocks of rows, wherever those live."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    Normalizer,
)
from sklearn.utils import get_tags

from jointfit.features.scaler import SCALERS, CoarseScaler, line_of
from jointfit.maps import Affine, Normalize
from jointfit.rows import (
    Array,
    Place,
    Rows,
    as_float,
    beside,
    cast,
    check_finite,
    map_rows,
    namespace,
    place_of,
    settled,
    to_host,
    working_dtype,
)
from jointfit.stages.base import Stage


def runs_on_device(step: Any) -> bool:
    if isinstance(step, Stage):
        return step._traits.on_device
    return type(step) in (*SCALERS, CoarseScaler, Normalizer, PCA)


def transformed(step: Any, X: Any) -> Any:
    """Return ``step.transform(X)``. `Rows` stay in place, and are transformed on each read."""
    if isinstance(X, Rows):
        return X.transformed(partial(_call, step, "transform"))
    return step.transform(X)


def run_pipeline(pipeline: Pipeline, method: str, X: Any, n_jobs: int | None) -> Any:
    """Call a method of the pipeline. The result lives where X does."""
    X = first._flattened(X) if isinstance(first := pipeline[0], Stage) else X
    X, whole = settled(X), getattr(pipeline, method)
    if place_of(X) is Place.MEMORY:
        is_table = getattr(X, "ndim", 0) == 2 and (
            isinstance(X, np.ndarray) or getattr(X, "format", None) == "csr"
        )
        shares = is_table and effective_n_jobs(n_jobs) > 1
        if not (shares and isinstance(whole(X[:1]), np.ndarray)):
            return whole(X)
    return map_rows(on_block(pipeline, method), X, n_jobs)


def on_block(pipeline: Pipeline, method: str) -> Callable[[Array], Array]:
    """Return a method of the pipeline as a function of one block of rows."""
    *body, last = [step for _, step in pipeline.steps]

    def forward(X: Array) -> Array:
        for step in body:
            X = _call(step, "transform", X)
        return X if last == "passthrough" else _call(last, method, X)

    return forward


def _call(step: Any, method: str, X: Array) -> Array:
    if place_of(X) is not Place.DEVICE:
        # A step may hand back a data frame, and with copy=False would write into the rows.
        is_shared = getattr(step, "copy", True) is False
        result = getattr(step, method)(X.copy() if is_shared else X)
        return sparse.csr_array(result) if sparse.issparse(result) else np.asarray(result)
    if runs_on_device(step):
        outputs = _on_device(step, X)
        return step._as_predictions(outputs) if method == "predict" else outputs
    result = _call(step, method, to_host(X))
    return beside(result, X) if result.dtype.kind in "biuf" else result


def _on_device(step: Any, X: Array) -> Array:
    if X.shape[1] != step.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(step).__name__} is expecting "
            f"{step.n_features_in_} features as input."
        )
    check_finite(X, allow_nan=get_tags(step).input_tags.allow_nan)
    X = as_float(X, working_dtype(X))
    if isinstance(step, Stage):
        return step._model(X) + cast(step._offset, X)
    if isinstance(step, CoarseScaler):
        return step._of_checked(X)
    if isinstance(step, Normalizer):
        return Normalize(step.norm)(X)
    if isinstance(step, PCA):
        axes = step.components_.T
        if step.whiten:
            axes = axes / np.maximum(np.sqrt(step.explained_variance_), np.finfo(axes.dtype).eps)
        return Affine(axes, np.zeros(axes.shape[1]), step.mean_)(X)
    origin, slope = line_of(step)
    X = (X - cast(origin, X)) * cast(slope, X)
    if getattr(step, "clip", False):
        return namespace(X).clip(X, *map(float, getattr(step, "feature_range", (-1, 1))))
    return X
