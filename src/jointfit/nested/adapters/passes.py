"""Scalers and normalisers as smooth maps, so that training passes through them."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import Normalizer

from jointfit.maps import Affine, Normalize, Smooth
from jointfit.nested.failures import naming
from jointfit.rows import Column, Rows
from jointfit.stages.foreign import weight_argument
from jointfit.steps import Step

SAMPLE_ROWS = 10_000


def fit_passes(
    passes: tuple[Step, ...], rows: Rows, column: Column, seed: int
) -> tuple[list[Step], list[Smooth]]:
    """Fit the passes to a column. Return them, and the same as maps."""
    index = rows.sample(SAMPLE_ROWS, seed)
    Z, weight = rows.collect(column, index), rows.weights(index)
    fitted, maps = [], []
    for name, estimator in passes:
        with naming(name):
            estimator = clone(estimator).fit(Z, **weight_argument(estimator, weight))
        fitted.append(Step(name, estimator))
        maps.append(_as_map(estimator))
        Z = maps[-1](Z)
    return fitted, maps


def _as_map(step: Any) -> Smooth:
    if isinstance(step, Normalizer):
        return Normalize(step.norm)
    scaler = copy(step)
    scaler.clip = False  # it acts on outliers alone
    width = step.n_features_in_
    bias, ones = np.asarray(scaler.transform(np.array([np.zeros(width), np.ones(width)])))
    return Affine(np.diag(ones - bias), bias, np.zeros(width))
