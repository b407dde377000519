"""Reading a user's steps: which are frozen, which are trained, and which are passed through."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.cross_decomposition import CCA, PLSSVD, PLSCanonical, PLSRegression
from sklearn.decomposition import (
    PCA,
    FactorAnalysis,
    FastICA,
    IncrementalPCA,
    KernelPCA,
    TruncatedSVD,
)
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
)
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection
from sklearn.utils import get_tags

from jointfit.nested.adapters.logits import LogitClassifier
from jointfit.nested.adapters.one_hot import OneHotClassifier, as_stage
from jointfit.nested.adapters.words import words_stage
from jointfit.nested.domains import domain_of
from jointfit.nested.failures import naming
from jointfit.rows.shapes import row_shape
from jointfit.stages import RBF, Linear
from jointfit.stages.base import Stage
from jointfit.stages.foreign import check_takes_weights
from jointfit.steps import Step, flattened, named

AFFINE_REDUCERS = (
    CCA,
    PCA,
    PLSSVD,
    FactorAnalysis,
    FastICA,
    GaussianRandomProjection,
    IncrementalPCA,
    LinearDiscriminantAnalysis,
    NeighborhoodComponentsAnalysis,
    PLSCanonical,
    PLSRegression,
    SparseRandomProjection,
    TruncatedSVD,
)
PASSES = (MaxAbsScaler, MinMaxScaler, Normalizer, RobustScaler, StandardScaler)


@dataclass(frozen=True)
class Layer:
    """A step whose output gets coordinates, the stage that trains it, and the passes after it."""

    step: Step
    stage: Stage
    passes: tuple[Step, ...] = ()

    @property
    def is_reducer(self) -> bool:
        """Whether the step is another library's, whose own fit only gives the start."""
        return self.step.estimator is not self.stage


@dataclass(frozen=True)
class Chain:
    """Private copies of the user's steps, by role."""

    frozen: tuple[Step, ...]
    layers: tuple[Layer, ...]
    last: Step

    @property
    def body(self) -> list[Step]:
        """Every step but the last, in order."""
        trained = [step for layer in self.layers for step in (layer.step, *layer.passes)]
        return [*self.frozen, *trained]


def input_shape(steps: list[Step], X: Any) -> tuple[int, ...]:
    """Return the shape in which the first step reads the rows, if as sequences or images."""
    for name, stage in steps[:1]:
        if isinstance(stage, Stage) and get_tags(stage).input_tags.three_d_array:
            stage = stage._shaped(row_shape(X))
            with naming(name, "cannot be used"):
                stage._check_parameters()
                stage._flattened(X)
            return tuple(getattr(stage, "_shape", None) or stage.stage._shape)
    return ()


def shaped(steps: Iterable[Step], shape: tuple[int, ...] = ()) -> list[Step]:
    """Tell each stage that needs it the shape of its input, which for the first is given."""
    done: list[Step] = []
    for step in steps:
        if isinstance(stage := step.estimator, Stage):
            with naming(step.name, "cannot be used"):
                stage = stage._shaped(shape, overrides=bool(done))
                stage._check_parameters()
            step = step if stage is step.estimator else Step(step.name, stage)
        if type(stage) not in PASSES:
            shape = stage._output_shape if isinstance(stage, Stage) else ()
        done.append(step)
    return done


def check_matrix(steps: list[Step], X: Any) -> None:
    """Raise if the first step is a stage that needs a matrix, and X is none."""
    if steps and isinstance(steps[0].estimator, Stage) and (shape := row_shape(X)):
        raise ValueError(
            f"Expected 2D array, got {len(shape) + 1}D array instead. Leave out the steps, and "
            "jointfit finds a model of sequences or images. Or begin them with Filters or Pooled."
        )


def name_inputs(steps: tuple[Step, ...]) -> None:
    """Tell each stage that names its inputs what the steps before it call them, if they can say."""
    for index, (_, estimator) in enumerate(steps[1:], 1):
        if isinstance(estimator, Stage) and estimator._traits.names_inputs:
            with suppress(AttributeError, ValueError):
                estimator._input_names = Pipeline(list(steps[:index])).get_feature_names_out()


def read_chain(
    steps: Any, *, classify: bool, seed: int, warn: bool = True, shape: tuple[int, ...] = ()
) -> Chain:
    """Copy and seed the steps, check that each can stand where it is, and assign their roles."""
    *body, last = shaped(_copies(named(steps), np.random.RandomState(seed)), shape)
    last = _as_last(last, classify)
    for name, estimator in body:
        if not hasattr(estimator, "transform"):
            raise TypeError(
                f"Step {name!r} has no transform, so it cannot stand before another step. Move "
                "it to the end or, if it is a regressor, wrap it: Learner(regressor, n_components)."
            )
    frozen: list[Step] = []
    layers: list[Layer] = []
    blocked = False
    for index, step in enumerate(body):
        if (stage := _stage_for(step.estimator)) is not None:
            layers.append(Layer(step, stage))
        elif layers and type(step.estimator) in PASSES:
            layers[-1] = Layer(layers[-1].step, layers[-1].stage, (*layers[-1].passes, step))
        else:
            if layers:
                blocked = True
                warnings.warn(
                    f"Step {step.name!r} blocks joint training: it and "
                    f"{', '.join(repr(layer.step.name) for layer in layers)} before it are fitted "
                    "once and frozen. Move it to the front of the chain if it can go there.",
                    stacklevel=4,
                )
            frozen, layers = body[: index + 1], []
    trains_itself = (stage := as_stage(last.estimator)) is not None and stage._traits.annealed
    if warn and not (layers or blocked or trains_itself):
        warnings.warn(
            f"Nothing can be trained jointly: step {(body or [last])[-1].name!r} is no reducer or "
            f"stage, so the steps are fitted in sequence. Put one, such as PCA, Linear or RBF, "
            f"before {last.name!r}.",
            stacklevel=4,
        )
    return Chain(tuple(frozen), tuple(layers), last)


def check_output_step(name: str | None, steps: list[Step]) -> None:
    allowed = [step.name for step in steps if hasattr(step.estimator, "transform")]
    if name not in (None, *allowed):
        raise ValueError(
            f"output_step={name!r} is not a step that transforms. Choose from {allowed}."
        )


def check_chain(chain: Chain, n_outputs: int, output_step: str | None, *, weighted: bool) -> None:
    """Raise if the chain does not suit the targets, the weights or `output_step`."""
    check_output_step(output_step, [*chain.body, chain.last])
    last = as_stage(chain.last.estimator)
    if last is not None and last._width not in (None, n_outputs):
        raise ValueError(
            f"Step {chain.last.name!r} is last, so it needs one output for each of the "
            f"{n_outputs} classes or targets. Leave its n_components unset."
        )
    if weighted:
        stages = [Step(layer.step.name, layer.stage) for layer in chain.layers]
        for name, estimator in (*stages, chain.last):
            with naming(name, "cannot be used"):
                check_takes_weights(estimator)


def _copies(steps: list[Step], random: np.random.RandomState) -> list[Step]:
    copies: list[Step] = []
    for name, estimator in flattened(steps):
        if "__" in name or any(name == other.name for other in copies):
            raise ValueError(f"The step name {name!r} is used twice or contains '__'. Rename it.")
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise TypeError(
                f"Step {name!r} is {estimator!r}. Pass an instance of an estimator, such as PCA(2)."
            )
        with naming(name, "cannot be used"):
            twin = clone(estimator)
        for key, value in twin.get_params().items():
            parameter = key.rpartition("__")[2]
            if value is None and parameter == "random_state":
                twin.set_params(**{key: random.randint(2**31 - 1)})
            # Training reads each step's input again, so no step may write into it.
            if value is False and parameter in ("copy", "copy_X", "copy_x", "copy_X_train"):
                twin.set_params(**{key: True})
        copies.append(Step(name, twin))
    if not copies:
        raise ValueError("Every step is 'passthrough'. End the chain with a predictor.")
    return copies


def _as_last(step: Step, classify: bool) -> Step:
    name, estimator = step
    gives_bits = isinstance(estimator, Stage) and not domain_of(estimator).is_continuous
    if gives_bits or (isinstance(estimator, Stage) and not hasattr(estimator, "predict")):
        raise TypeError(
            f"Step {name!r} gives {'bits' if gives_bits else 'codes'}, so it cannot be the last "
            "step. Put a step after it that reads them, such as Linear() or LogisticRegression()."
        )
    if classify and isinstance(estimator, Stage):
        wrapper = LogitClassifier if estimator._traits.gives_logits else OneHotClassifier
        return Step(name, wrapper(estimator))
    if (is_classifier if classify else is_regressor)(estimator):
        return step
    wanted, other = (
        ("classifier", "JointRegressor") if classify else ("regressor", "JointClassifier")
    )
    predicts = is_classifier(estimator) or is_regressor(estimator)
    raise TypeError(
        f"The last step {name!r} is not a {wanted}. End the chain with a {wanted} or a stage"
        + (f", or use {other}." if predicts else ".")
    )


def _stage_for(estimator: Any) -> Stage | None:
    """Return the stage that trains a step. A subclass may transform in any way, so it has none."""
    if isinstance(estimator, Stage):
        return estimator
    if type(estimator) in AFFINE_REDUCERS:
        return Linear()
    if type(estimator) is KernelPCA and estimator.kernel != "precomputed":
        return RBF()
    return words_stage(estimator)
