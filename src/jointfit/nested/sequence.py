"""Fitting steps one after another, as a `Pipeline` does."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array, get_tags

from jointfit.nested.adapters.forward import transformed
from jointfit.nested.adapters.summaries import fit_transformer
from jointfit.nested.chain import Step
from jointfit.nested.data import Data, Split
from jointfit.nested.failures import naming
from jointfit.nested.starts.embedding import check_embedding
from jointfit.nested.starts.supervised import first_step
from jointfit.nested.tasks.base import Classification, Task
from jointfit.rows import Array, Block, Column, Place, Rows
from jointfit.stages.base import Fit, Stage, features_of
from jointfit.stages.foreign import weight_argument

# Tags alone do not tell: SelectKBest and PLS use y, yet do not say that they require it.
UNSUPERVISED = tuple(
    f"sklearn.{module}"
    for module in (
        "cluster",
        "compose",
        "decomposition",
        "feature_extraction",
        "impute",
        "kernel_approximation",
        "pipeline",
        "preprocessing",
        "random_projection",
    )
)


@dataclass(frozen=True)
class Setting:
    """What every part of one fit shares.

    With `single`, coordinates are float32. With `blind`, stages start at random. `sampled`
    records the steps that are fitted to a sample, with the bound on its size.
    """

    task: Task
    seed: int
    n_jobs: int | None
    single: bool
    blind: bool = False
    sampled: dict[str, int] = field(default_factory=dict)

    def start(self, stage: Stage, fit: Fit, rows: Rows, inputs: Column, width: int) -> Fit:
        return first_step(stage, fit, rows, inputs, self.task, width, self.seed, blind=self.blind)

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
            X = check_array(X, input_name="X", **rules | {"ensure_all_finite": False})
            dtype = self._dtype(X.dtype)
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
        classify = isinstance(self.task, Classification)
        return data.in_memory(data.sample(size, self.seed, classify=classify))

    def _dtype(self, double: Any) -> Any:
        return np.float32 if self.single else double

    def _labels(self, data: Data, dtype: Any) -> tuple[Any, np.ndarray]:
        return self.task.encode(data.y, dtype), self.task.row_weights(data.y, data.weight)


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

    def through(self, step: Step, setting: Setting, embedding: np.ndarray | None = None) -> Self:
        """Fit a copy of `step`, a stage to `embedding` if given, and send the rows through it."""
        estimator, warm = clone(step.estimator), None
        with naming(step.name):
            if isinstance(estimator, Stage):
                width = estimator.n_components or setting.task.width
                rows, fit = warm = self._start_stage(estimator, width, setting, embedding)
                estimator = estimator._fitted(fit, self.train.X, width)
                X = outputs_of(fit, rows)
            elif self.train.place is Place.MEMORY:
                X = _fit_transform(estimator, self.train.in_memory())
            else:
                X = _fit_in_place(step.name, estimator, self.train, setting)
        return replace(self._then(Step(step.name, estimator), X), warm=warm)

    def _start_stage(
        self, stage: Stage, width: int, setting: Setting, embedding: np.ndarray | None
    ) -> tuple[Rows, Fit]:
        rows = setting.rows(stage, self.train)
        if not any(isinstance(step.estimator, Stage) for step in self.steps):
            stage._check_width(width, rows.n_rows, rows.n_features)
        if embedding is None:
            fit = stage._prepare(rows, features_of, setting.task.goal, stage._seed())
            return rows, setting.start(stage, fit, rows, features_of, width)
        rows.assign("embedding", check_embedding(embedding, rows.n_rows, width))
        fit = stage._prepare(rows, features_of, _embedding_of, stage._seed())
        return rows, fit.straight().step(rows, _embedding_of).whole()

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


def _fit_in_place(name: str, estimator: Any, data: Data, setting: Setting) -> Any:
    """Fit a transformer to rows that are not in memory, and return its output."""
    if not fit_transformer(estimator, data.X, data.weight):
        sample = setting.sample(name, data)
        if data.place is Place.DISK and len(sample) == len(data):
            return _fit_transform(estimator, sample)
        estimator.fit(sample.X, sample.y, **weight_argument(estimator, sample.weight))
    return transformed(estimator, data.X)


def _fit_transform(estimator: Any, data: Data) -> Any:
    weights = weight_argument(estimator, data.weight)
    # The PLS family's fit_transform also returns the targets' scores.
    is_pls = type(estimator).__module__.startswith("sklearn.cross_decomposition")
    if hasattr(estimator, "fit_transform") and not is_pls:
        return estimator.fit_transform(data.X, data.y, **weights)
    return estimator.fit(data.X, data.y, **weights).transform(data.X)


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
