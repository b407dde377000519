"""Rows as a check for unusual ones reads them: with nothing clipped, and no date's trend."""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from jointfit.features.base import FittedFeatures, View
from jointfit.features.column_stats import ColumnStats
from jointfit.features.numbers import NumericFeatures
from jointfit.features.scaler import CoarseScaler
from jointfit.features.signals import Transposed
from jointfit.features.tables.readers import Strings
from jointfit.features.terms import Terms
from jointfit.stages import Filters, Pooled
from jointfit.steps import Step, named

MOST_DENSE_CELLS = 2**28
# A column that never changed is given this share of its size, or of one, as its spread.
STILL_SPREAD = 1 / 64


class WholeRows(NumericFeatures):
    """Every column, the constant ones too, dense and on one scaling.

    Distances on other scalings could not be compared with these.
    """

    def __init__(self, numbers: NumericFeatures) -> None:
        vars(self).update(vars(numbers), scalings=numbers.scalings[:1], _scaled={})
        if numbers._stats.is_sparse:
            if np.prod(self._X.shape) > MOST_DENSE_CELLS:
                raise ValueError(
                    f"A detector reads dense rows, and those of a sparse X of shape "
                    f"{self._X.shape} are too large. Reduce it first, as TruncatedSVD(256) does."
                )
            self._stats, self._densifies = ColumnStats.of(self._X, dense=True), True
            self.scalings = ("own",)
        stats = self._stats
        still = STILL_SPREAD * np.maximum(abs(stats.mean), 1)
        if self.scalings == ("shared",):
            still = np.sqrt(np.mean(stats.spread[stats.varies] ** 2))
        is_read = ~is_trend(self.reader.steps, len(stats.varies))
        spread = np.where(stats.varies, stats.spread, still)
        self._stats = replace(stats, varies=is_read, spread=spread)

    def offers(self, view: View) -> bool:
        return True

    def keep(self, kept: np.ndarray | None, view: View) -> FittedFeatures:
        scaler, X = self._all(view._replace(clip=False))
        return FittedFeatures(named([scaler]), X)


def watched(steps: Sequence[Step]) -> list[Step]:
    """Return the steps in front of a chosen model, changed so that they clip nothing."""
    kinds = ColumnTransformer, CoarseScaler, Filters, Pooled, Strings, Terms, Transposed
    front = [*takewhile(lambda step: isinstance(step.estimator, kinds), steps)]
    return [
        Step(name, copy(step).set_params(clip=False) if isinstance(step, CoarseScaler) else step)
        for name, step in front
    ]


def is_trend(steps: Sequence[Any], width: int) -> np.ndarray:
    """Return which outputs of the steps count days, on which all later rows would be far."""
    parts = getattr(steps[0].estimator, "output_indices_", ()) if steps else ()
    if "date0" not in parts:
        return np.zeros(width, bool)
    names = Pipeline([*steps]).get_feature_names_out()
    return np.array([bool(re.fullmatch(r"(log_)?date\d+__.*_trend", one, re.S)) for one in names])
