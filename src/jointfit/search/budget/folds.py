"""One set of training rows as the candidates see it, through the steps in front of them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, check_array

from jointfit.data import Data
from jointfit.export import data_bytes
from jointfit.nested.chain import read_chain
from jointfit.nested.settings import Settings
from jointfit.search.budget.sizes import Problem
from jointfit.search.budget.sources import Source
from jointfit.search.budget.training import take_course
from jointfit.stages import Constrained, Linear
from jointfit.steps import Step

# Of the low-rank linear model that ranks the columns.
PROBE_RANK, PROBE_STEPS = 32, 300


class Front(NamedTuple):
    """Fitted steps, their bytes, and their output for the rows that train and that judge."""

    steps: list[Step]
    n_bytes: int
    train: Data
    held: Data
    problem: Problem


@dataclass
class Fold:
    """`train` has positions in the source's rows. So has `held`, unless it is other rows."""

    source: Source
    settings: Settings
    train: np.ndarray
    held: np.ndarray | Data
    _fronts: dict[int | None, Front] = field(default_factory=dict)

    @cached_property
    def raw_held(self) -> Data:
        return self.held if isinstance(self.held, Data) else self.source.data.take(self.held)

    def front(self, n_columns: int | None) -> Front:
        """Return what gives the `n_columns` most useful columns, or all."""
        if n_columns is not None and n_columns >= self.source.columns.shape[1]:
            n_columns = None
        if n_columns not in self._fronts:
            kept = None if n_columns is None else np.sort(self._ranking[:n_columns])
            steps, X = self.source.through(kept)
            data, held = replace(self.source.data, X=X), self.raw_held
            if not isinstance(self.held, Data):
                held = data.take(self.held)
            elif steps:
                held = replace(held, X=Pipeline(steps).transform(held.X))
            train = data.take(self.train)
            problem = problem_of(train, self.settings)
            self._fronts[n_columns] = Front(steps, self.measure(steps), train, held, problem)
        return self._fronts[n_columns]

    def measure(self, steps: list[Step]) -> int:
        """Return the bytes of constant data in the C of these fitted steps."""
        return data_bytes(Pipeline(steps), _safe_indexing(self.source.data.X, [0])) if steps else 0

    @cached_property
    def _ranking(self) -> np.ndarray:
        """Order the columns by what they add to the scores of a low-rank linear model."""
        data = replace(self.source.data, X=self.source.columns).take(self.train)
        problem, task, X = problem_of(data, self.settings), self.settings.task, data.X
        ridge = 1 / len(data)
        stages = [
            Linear(min(task.width, PROBE_RANK), ridge=ridge * problem.variance),
            Linear(ridge=ridge),
        ]
        steps = [Constrained(stage) for stage in stages]
        chain = read_chain(steps, classify=task.classifies, seed=self.settings.seed)
        U, V = (step.coef_ for _, step in take_course(chain, data, self.settings, PROBE_STEPS))
        V = V / np.reshape(task.scale, (-1, 1))
        squares = np.sum(U * (V.T @ V @ U), axis=0)
        if problem.is_sparse:
            # Rare columns get large weights from few rows, so their variance alone overrates them.
            return np.argsort(-squares * np.sqrt(_variances(X)), kind="stable")
        return np.argsort(-squares * _variances(X), kind="stable")


def _variances(X: Any) -> np.ndarray:
    X = check_array(X, accept_sparse="csr", dtype=float, ensure_all_finite=False, allow_nd=True)
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        return (X * X).mean(axis=0) - X.mean(axis=0) ** 2
    return X.reshape(len(X), -1).var(axis=0)


def problem_of(data: Data, settings: Settings) -> Problem:
    variances = _variances(data.X)
    count = data.X.nnz / len(data) if data.is_sparse else len(variances)
    variance = float(np.nansum(variances) / (count or 1.0)) or 1.0
    return Problem(settings.task, len(data), len(variances), data.is_sparse, variance)
