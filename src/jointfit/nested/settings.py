"""What every part of one fit shares."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.utils import check_array

from jointfit.data import Data
from jointfit.nested.grid import Grid
from jointfit.rows import Place, Rows, is_float_matrix, working_dtype
from jointfit.stages.base import Stage
from jointfit.stages.fit import Context
from jointfit.tasks import Task

# With more rows than this, coordinates are float32 under mu="auto": they only steer.
MOST_DOUBLE = 2000


@dataclass(frozen=True)
class Settings:
    """The task, and the estimator's parameters in the form that training uses.

    With `single`, coordinates are float32. `sampled` records the steps that are fitted to a
    sample, with the bound on its size.
    """

    task: Task
    seed: int
    single: bool
    coordinates: Any
    lagrangian: bool
    mu: Any
    init: Any
    max_iter: int
    began: float
    max_time: float | None
    tol: float
    scorer: Callable[..., float] | None
    output_step: str | None
    batch_size: int | None
    criterion: str
    n_jobs: int | None
    verbose: int
    grid: Grid | None = None
    is_warm: bool = False
    sampled: dict[str, int] = field(default_factory=dict)

    @property
    def automatic_mu(self) -> bool:
        return isinstance(self.mu, str)

    @property
    def is_accelerated(self) -> bool:
        """Whether whitening, momentum and minibatches may be added to the plain method."""
        return self.automatic_mu and not self.lagrangian

    @property
    def races_grid(self) -> bool:
        """Whether `param_grid` is settled by brief fits, rather than during the one fit."""
        return self.grid is not None and self.criterion == "cv" and not self.is_warm

    @property
    def choosing(self) -> Collection[str]:
        """The steps that choose their parameters during the fit."""
        return () if self.grid is None or self.races_grid else self.grid.values

    @property
    def context(self) -> Context:
        task = self.task
        is_random = self.init == "random"
        return Context(self.seed, task.classifies, task.reconstructs, random_start=is_random)

    def is_late(self, share: float = 1.0) -> bool:
        """Whether this share of `max_time` has passed."""
        return self.max_time is not None and perf_counter() - self.began > share * self.max_time

    def labelled(self, data: Data) -> Data:
        """Hand rows that are not in memory their targets and weights, once for the whole fit."""
        if data.place is Place.MEMORY:
            return data
        return replace(data, X=data.X.labelled(*self._labels(data, self._dtype(np.float64))))

    def rows(self, stage: Stage, data: Data) -> Rows:
        """Check that `stage` can read the data, and cut them into blocks."""
        rules = stage._input_rules()
        allow_nan = rules["ensure_all_finite"] == "allow-nan"
        if isinstance(X := data.X, Rows):
            rows = X.retyped(X.dtype, self._dtype(X.dtype))
        else:
            data = data.in_memory()
            if not is_float_matrix(X := stage._flattened(X)):
                X = check_array(X, input_name="X", **rules | {"ensure_all_finite": False})
            dtype = self._dtype(working_dtype(X))
            y, weight = self._labels(data, dtype)
            rows = Rows(X, y, weight, n_jobs=self.n_jobs, state_dtype=dtype, cuts=data.cuts)
        if not rows.is_finite(allow_nan=allow_nan):
            raise ValueError(
                "its input contains NaN or infinity. Remove those rows, or put an imputer such as "
                "SimpleImputer at the front of the chain."
            )
        return rows

    def sample(self, name: str, data: Data) -> Data:
        """Bring into memory the rows that the step `name`, which has no sums, is fitted to."""
        if data.place is Place.MEMORY:
            return data.in_memory()
        size = self.sampled[name] = data.most_sampled()
        return data.in_memory(data.sample(size, self.seed, self.task.required(data.y)))

    def _dtype(self, double: Any) -> Any:
        return np.float32 if self.single else double

    def _labels(self, data: Data, dtype: Any) -> tuple[Any, np.ndarray]:
        return self.task.encode(data.y, dtype), self.task.row_weights(data.y, data.weight)
