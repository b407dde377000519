"""The fitted chain of a nested estimator: its steps, and forward passes through them."""

from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from jointfit.features.signals import TrainingSignals
from jointfit.integer.model import IntegerNet
from jointfit.integer.step import IntegerStep, Run
from jointfit.integer.unknown import Guard
from jointfit.nested.adapters.forward import run_pipeline
from jointfit.nested.chain import name_inputs
from jointfit.nested.domains import domain_of
from jointfit.nested.settings import Settings
from jointfit.stages import Pooled
from jointfit.stages.base import Stage
from jointfit.steps import Step
from jointfit.thresholds import DEFAULT_THRESHOLD


class FittedChain(TransformerMixin, BaseEstimator):
    """Holds the steps that a fit has left, the widths of their coordinates, and its account."""

    output_step: str | None
    n_jobs: int | None
    _widths: dict[str, int]
    _explanation: str
    # Under a budget, the integer net that predicts in place of so many of the last steps.
    _integer: IntegerNet | None = None
    _n_integer_steps = 0
    # Or else those that compute in place of some steps, among others in floats.
    _runs: tuple[Run, ...] = ()
    # With `reject`, that of a model in floats. An integer net has its own.
    _guard: Guard | None = None
    _signals: TrainingSignals | None = None

    def _hold(self, steps: tuple[Step, ...], settings: Settings, X: Any) -> None:
        """Become the chain of these fitted steps, without what only an earlier fit had."""
        validate_data(self, X, skip_check_array=True)
        self._steps, self._seed, self._targets = steps, settings.seed, settings.task.stored()
        for stale in (
            "best_params_",
            "n_bytes_",
            "cost_",
            "trials_",
            "_integer",
            "_n_integer_steps",
            "_runs",
            "_guard",
            "_signals",
        ):
            self.__dict__.pop(stale, None)
        name_inputs(steps)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_steps")

    @property
    def named_steps_(self) -> dict[str, Any]:
        check_is_fitted(self)
        return dict(self._steps)

    def _in_floats(self) -> Pipeline:
        check_is_fitted(self)
        return Pipeline([tuple(step) for step in self._steps])

    def _pipeline(self) -> Pipeline:
        """Return what predicts."""
        steps, threshold = self._in_floats().steps, getattr(self, "threshold_", DEFAULT_THRESHOLD)
        runs, count = self._runs, len(steps)
        if self._integer is not None:
            runs = (Run(count - self._n_integer_steps, count, self._integer),)
        for run in reversed(runs):
            steps[run.start : run.stop] = [run.step(self._steps, threshold)]
        return Pipeline(steps)

    def _transformer(self) -> Pipeline:
        """Return what transforms."""
        if self._integer is not None:
            return self._pipeline()
        count = len(floats := self._through_output())
        if not self._runs:
            return floats
        run = next((run for run in self._runs if run.start < count < run.stop), None)
        name = self._steps[(run.stop if run else count) - 1].name
        pipeline = self._pipeline()
        *body, (_, last) = pipeline.steps[: [*pipeline.named_steps].index(name) + 1]
        return Pipeline([*body, (name, IntegerStep(last.net, last.steps) if run else last)])

    def _run(self, method: str, X: Any, pipeline: Pipeline | None = None) -> Any:
        """Call a method of the chain, or of its first steps."""
        pipeline = self._pipeline() if pipeline is None else pipeline
        X = X if self._signals is None else self._signals.checked(X)
        return run_pipeline(pipeline, method, X, self.n_jobs)

    def predict(self, X: Any) -> np.ndarray:
        """Predict by a forward pass through the chain."""
        return self._run("predict", X)

    def _through_output(self) -> Pipeline:
        pipeline = self._in_floats()
        name = self.output_step
        stages = [step for step in self._steps if isinstance(step.estimator, Stage)]
        codes = [key for key, stage in stages if not domain_of(stage).is_continuous]
        if name is None and codes:
            name = codes[-1]
        elif name is None and self._widths:
            # Frames that are yet to be pooled are no coordinates.
            frames = [
                one.name
                for one, (_, after) in pairwise(self._steps)
                if isinstance(after, Pooled)
                and isinstance(one.estimator, Stage)
                and one.estimator._output_shape
            ]
            names = [key for key in reversed(self._widths) if key not in frames] or [*self._widths]
            name = min(names, key=self._widths.__getitem__)
        if name is None:
            return pipeline[:-1] if len(pipeline) > 1 else Pipeline([("input", "passthrough")])
        return pipeline[: list(pipeline.named_steps).index(name) + 1]

    def transform(self, X: Any) -> Any:
        """Return the output of `output_step`, by a forward pass."""
        return self._run("transform", X, self._transformer())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that `transform` returns."""
        return self._through_output().get_feature_names_out(input_features)

    def explain(self) -> str:
        """Describe the plan, the reasons for it, and the gain over the sequential fit."""
        check_is_fitted(self)
        return self._explanation

    def to_pipeline(self) -> Pipeline:
        """Return a fitted copy of the chain as a scikit-learn `Pipeline`.

        Every step but the last is a `FrozenEstimator`, so a refit changes only the last. Those
        of an integer model hold the same weights, and compute in floats.
        """
        *body, last = deepcopy(self._in_floats().steps)
        return Pipeline([*((name, FrozenEstimator(step)) for name, step in body), last])
