"""Warm-started fits along a decreasing sequence of alphas."""

from copy import copy
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from jointfit.lifted.base import LiftedModel

Model = TypeVar("Model", bound=LiftedModel)

SMALLEST_RATIO = 1e-3


def trace_norm_path(
    estimator: Model, X: Any, y: Any, alphas: Any = 20, *, sample_weight: Any = None
) -> list[Model]:
    """Fit `estimator` at each of several alphas, much faster than one by one.

    Parameters
    ----------
    estimator : TraceNormClassifier, TraceNormRegressor, GaugeClassifier or GaugeRegressor
        Gives every parameter but the penalty's strength. Its `max_time` is for the whole path.
        It is not changed.
    X, y
        As for ``estimator.fit``.
    alphas : int or array of shape (n_alphas,), default=20
        The alphas, or how many to space geometrically from the smallest one at which W is zero
        down to a thousandth of it.
    sample_weight : array of shape (n_samples,), optional

    Returns
    -------
    list of estimators
        A fitted copy of `estimator` for each alpha, in the order of `alphas`.
    """
    if not isinstance(estimator, LiftedModel) or "alpha" not in estimator.get_params():
        raise TypeError(
            f"estimator is {estimator!r}. It must be a TraceNormClassifier, TraceNormRegressor, "
            "GaugeClassifier or GaugeRegressor."
        )
    template = clone(estimator).set_params(alpha=0.0, alpha_ratio=None)
    with template._fitting() as limits:
        job = template._job(template._task(X, y, sample_weight, reset=True), limits)
        grid = alpha_grid(alphas, job.search.largest_alpha)
        models = [copy(template).set_params(alpha=float(alpha)) for alpha in grid]
        for index in np.argsort(-grid, kind="stable"):
            models[index]._fit_at(job, grid[index])
    return models


def alpha_grid(alphas: Any, largest: float) -> np.ndarray:
    """Return the alphas that the parameter `alphas` stands for."""
    if isinstance(alphas, Integral) and int(alphas) > 0:
        return largest * np.geomspace(1, SMALLEST_RATIO, int(alphas))
    grid = np.asarray(alphas)
    if not (grid.ndim == 1 and grid.size and grid.dtype.kind in "iuf") or not np.all(
        (grid >= 0) & np.isfinite(grid)
    ):
        raise ValueError(
            f"alphas is {alphas!r}. It must be a positive count, or a list of non-negative numbers."
        )
    return grid.astype(float)
