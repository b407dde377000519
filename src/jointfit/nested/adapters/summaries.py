"""Fitting scikit-learn's scalers, PCA and least squares to rows that are not in memory.

These steps depend on their rows through a few sums alone. So they are fitted, by their own `fit`,
to a handful of made-up rows that have the same sums.
"""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, StandardScaler

from jointfit.rows import (
    Column,
    Rows,
    features_of,
)
from jointfit.rows.summaries import column_moments, extremes
from jointfit.solvers.design import MOST_FACTORED, Design, make_design

# With fewer rows for each feature, PCA's own solvers are quicker than a covariance matrix.
LEAST_PCA_ROWS = 10


def fit_transformer(step: Any, rows: Rows, weight: np.ndarray | None) -> bool:
    """Fit `step` from sums if it can be, and return whether it was."""
    kind, n_features = type(step), rows.n_features
    if kind is Normalizer:
        step.fit(np.ones((1, n_features)))
    elif rows.is_sparse:
        return False
    elif kind is StandardScaler:
        count, mean, variance = column_moments(rows.labelled(None, weight))
        step.fit(mean + np.outer([1, -1], np.sqrt(variance)))
        step.n_samples_seen_ = count if np.ptp(count) else count[0]
    elif kind in (MinMaxScaler, MaxAbsScaler):
        step.fit(extremes(rows)).n_samples_seen_ = rows.n_rows
    elif kind is PCA and n_features <= min(MOST_FACTORED, rows.n_rows / LEAST_PCA_ROWS):
        if not isinstance(step.n_components, Real | None):
            return False
        _fit_pca(step, rows.labelled(None, None))
    else:
        return False
    return True


def is_quadratic(step: Any, n_features: int) -> bool:
    """Whether `fit_regressor` can fit the step."""
    kinds = (LinearRegression, Ridge, Lasso, ElasticNet)
    return type(step) in kinds and n_features <= MOST_FACTORED


def fit_regressor(step: Any, rows: Rows, targets: Column, *, flat: bool) -> Any:
    """Fit least squares from sums. With `flat`, its one target is a vector."""
    design = make_design(rows, features_of)
    moments, centred = design.moments(rows, targets), _equivalent_rows(rows, design)
    # With the same covariance of X and y, the squared error is the same up to a constant.
    y = moments.mean + np.linalg.lstsq(centred.T / len(centred), moments.cross, rcond=1e-7)[0]
    X, y = (part.astype(rows.dtype) for part in (_mean(design) + centred, y))
    return step.fit(X, y[:, 0] if flat else y, np.full(len(X), rows.total_weight / len(X)))


def _fit_pca(pca: PCA, rows: Rows) -> None:
    rows.check_finite()
    design = make_design(rows, features_of)
    centred, solver = _equivalent_rows(rows, design), pca.svd_solver
    # PCA divides by one less than the number of rows.
    centred *= np.sqrt((1 - 1 / len(centred)) / (1 - 1 / rows.n_rows))
    pca.set_params(svd_solver="full").fit((_mean(design) + centred).astype(rows.dtype))
    pca.singular_values_ *= np.sqrt((rows.n_rows - 1) / (len(centred) - 1))
    pca.set_params(svd_solver=solver).n_samples_ = rows.n_rows


def _mean(design: Design) -> np.ndarray:
    return design.shifted.origin + design.mean


def _equivalent_rows(rows: Rows, design: Design) -> np.ndarray:
    """Return rows whose mean is zero and whose covariance is the design's."""
    covariance = design.times(rows, np.eye(rows.n_features))
    # The correlation matrix resolves small features that the covariance would round away.
    spread = np.sqrt(design.variance)
    inverse = 1 / np.where(spread > 0, spread, np.inf)
    values, axes = np.linalg.eigh(covariance * np.outer(inverse, inverse))
    half = np.sqrt(rows.n_features * np.maximum(values, 0))[:, None] * axes.T * spread
    return np.vstack([half, -half])
