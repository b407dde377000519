"""Fitting steps one after another, as a `Pipeline` does."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.cross_decomposition import CCA, PLSSVD, PLSCanonical, PLSRegression
from sklearn.utils import get_tags

from jointfit.data import Data
from jointfit.holdout import Split
from jointfit.nested.adapters.forward import transformed
from jointfit.nested.adapters.outputs import contained, follow_output
from jointfit.nested.adapters.summaries import fit_transformer
from jointfit.nested.failures import naming
from jointfit.nested.settings import Settings
from jointfit.nested.starts.embedding import check_embedding
from jointfit.nested.starts.supervised import first_step, prepare_first
from jointfit.rows import Array, Block, Place, Rows, features_of
from jointfit.stages.base import Stage
from jointfit.stages.fit import Fit
from jointfit.stages.foreign import weight_argument
from jointfit.steps import Step
from jointfit.tasks import Task

# Tags alone do not tell: SelectKBest and PLS use y, yet do not say that they require it.
_MODULES = "cluster compose decomposition feature_extraction impute kernel_approximation pipeline"
_MODULES += " preprocessing random_projection"
UNSUPERVISED = ("jointfit.features", *(f"sklearn.{module}" for module in _MODULES.split()))


@dataclass(frozen=True)
class Flow:
    """Rows on their way through a chain.

    Attributes
    ----------
    steps : tuple of Step
        The steps fitted so far.
    train, held : Data
        Those steps' output for the rows that fit them, and for the validation rows.
    warm : (Rows, Fit) or None
        If the latest step is a stage, the caches that its fit built.
    """

    steps: tuple[Step, ...]
    train: Data
    held: Data | None = None
    warm: tuple[Rows, Fit] | None = None

    def split(self, split: Split | None) -> Self:
        """Set the validation rows aside, unless that has been done."""
        if split is None or self.held is not None:
            return self
        return type(self)(self.steps, self.train.take(split[0]), self.train.take(split[1]))

    def through(self, step: Step, settings: Settings, embedding: np.ndarray | None = None) -> Self:
        """Fit a copy of `step`, a stage to `embedding` if given, and send the rows through it."""
        estimator, warm = clone(step.estimator), None
        with naming(step.name):
            if isinstance(estimator, Stage):
                width = estimator._width or settings.task.width
                rows, fit = warm = self._start_stage(estimator, width, settings, embedding)
                estimator = estimator._fitted(fit, self.train.X, width)
                X = contained(follow_output(estimator, step.estimator), outputs_of(fit, rows))
            elif self.train.place is Place.MEMORY:
                X = _fit_transform(estimator, self.train.in_memory(), settings.task)
            else:
                X = _fit_in_place(step.name, estimator, self.train, settings)
        return replace(self._then(Step(step.name, estimator), X), warm=warm)

    def _start_stage(
        self, stage: Stage, width: int, settings: Settings, embedding: np.ndarray | None
    ) -> tuple[Rows, Fit]:
        rows = settings.rows(stage, self.train)
        if not any(isinstance(step.estimator, Stage) for step in self.steps):
            stage._check_width(width, rows.n_rows, rows.n_features)
        context, task = stage._seeded(settings.context), settings.task
        if embedding is None:
            fit = prepare_first(stage, rows, task, settings.context)
            return rows, first_step(fit, rows, features_of, task, width, context)
        rows.assign("embedding", check_embedding(embedding, rows.n_rows, width))
        fit = stage._prepare(rows, features_of, _embedding_of, context)
        return rows, fit.with_activation(False).step(rows, _embedding_of).with_activation()

    def past(self, step: Step) -> Self:
        """Send the rows through a step that is fitted already."""
        with naming(step.name):
            return self._then(step, transformed(step.estimator, self.train.X))

    def _then(self, step: Step, X: Any) -> Self:
        held = self.held
        if held is not None:
            with naming(step.name, "failed on the validation rows, which it was not fitted to"):
                held = replace(held, X=transformed(step.estimator, held.X))
        return type(self)((*self.steps, step), replace(self.train, X=X), held)


def outputs_of(fit: Fit, rows: Rows) -> Any:
    """Return a fit's outputs in the dtype of its inputs: an array if those are in memory."""
    if rows.place is Place.MEMORY:
        return rows.collect(fit.outputs).astype(rows.dtype)
    return rows.mapped(fit.outputs)


def _embedding_of(block: Block) -> Array:
    return block.state["embedding"]


def _fit_in_place(name: str, estimator: Any, data: Data, settings: Settings) -> Any:
    """Fit a transformer to rows that are not in memory, and return its output."""
    if not fit_transformer(estimator, data.X, data.weight):
        sample = settings.sample(name, data)
        if data.place is Place.DISK and len(sample) == len(data):
            return _fit_transform(estimator, sample, settings.task)
        y = settings.task.as_numbers(sample.y) if _is_pls(estimator) else sample.y
        estimator.fit(sample.X, y, **weight_argument(estimator, sample.weight))
    return transformed(estimator, data.X)


def _fit_transform(estimator: Any, data: Data, task: Task) -> Any:
    weights = weight_argument(estimator, data.weight)
    if _is_pls(estimator):  # whose fit_transform also returns the targets' scores
        return estimator.fit(data.X, task.as_numbers(data.y), **weights).transform(data.X)
    if hasattr(estimator, "fit_transform"):
        return estimator.fit_transform(data.X, data.y, **weights)
    return estimator.fit(data.X, data.y, **weights).transform(data.X)


def _is_pls(estimator: Any) -> bool:
    return isinstance(estimator, CCA | PLSSVD | PLSCanonical | PLSRegression)


def ignores_targets(estimator: Any) -> bool:
    """Whether a step is known never to use y, so that it may also learn from validation rows.

    That way an encoder knows every category, as it would in the user's own pipeline.
    """
    parts = [estimator, *estimator.get_params().values()]
    return all(
        type(part).__module__.startswith(UNSUPERVISED) and not get_tags(part).target_tags.required
        for part in parts
        if hasattr(part, "fit")
    )
