"""The one score on held-out rows, by which iterates, starts and whole models are compared."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from jointfit.data import Data
from jointfit.holdout import Gain, random_split
from jointfit.steps import Step
from jointfit.tasks.base import Task

HALF_SAMPLES = 12
# Halves of so few units cannot show a scorer's noise.
LEAST_SCORED_UNITS = 4


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows in memory that judge. Their X is as the user gave it, and only `scorer` needs it."""

    task: Task
    rows: Data
    scorer: Callable[..., float] | None
    seed: int

    @cached_property
    def weight(self) -> np.ndarray:
        return self.task.row_weights(self.rows.y, self.rows.weight)

    def score(self, last: Any, X: Any, steps: Sequence[Step]) -> "Score":
        """Score the fitted `steps`, whose `last` receives these rows as X.

        Without a `scorer`, the steps are not needed.
        """
        losses, wrong = self.task.row_losses(last, X, self.rows.y)
        if self.scorer is None:
            value = -np.average(losses, weights=self.weight)
        else:
            value = self.by_scorer(steps, self.rows)
        return Score(float(value), losses, wrong, tuple(steps), self)

    def by_scorer(self, steps: Sequence[Step], rows: Data) -> float:
        assert self.scorer is not None
        weights = {} if rows.weight is None else {"sample_weight": rows.weight}
        return self.scorer(Pipeline(list(steps)), rows.X, rows.y, **weights)


@dataclass(frozen=True, eq=False)
class Score:
    """A model's result on `held`. `value` is higher for better models.

    `losses` and `wrong` are each row's, under the default scoring.
    """

    value: float
    losses: np.ndarray
    wrong: np.ndarray
    steps: tuple[Step, ...]
    held: HeldOut

    @property
    def loss(self) -> float:
        return float(np.average(self.losses, weights=self.held.weight))

    def gain(self, other: "Score") -> Gain:
        """Return how much better this is than a score on the same rows, with their noise."""
        weight, units = self.held.weight, self.held.rows.units
        gain = Gain.of(other.losses - self.losses, units, weight)
        if self.held.scorer is None:
            return gain._replace(mistakes=weight @ (1.0 * other.wrong - self.wrong))
        # A gain's standard error is its spread over random halves of the units.
        gains = self._on_halves - other._on_halves
        gains = gains[np.isfinite(gains)]
        is_known = len(gains) > 1 and len(np.unique(units)) > LEAST_SCORED_UNITS
        noise = float(np.std(gains, ddof=1)) if is_known else np.inf
        total = gain.weight * (self.value - other.value)
        return Gain(total, (gain.weight * noise) ** 2, gain.weight)

    @cached_property
    def _on_halves(self) -> np.ndarray:
        held, values = self.held, np.full(HALF_SAMPLES, np.nan)
        strata = held.task.strata(held.rows.y)
        for k in range(HALF_SAMPLES):
            half = random_split(held.rows.units, strata, 0.5, held.seed + k).train
            # Some scores are undefined on a half that lacks a class.
            with warnings.catch_warnings(action="ignore"), suppress(ValueError):
                values[k] = held.by_scorer(self.steps, held.rows.take(half))
        return values
