"""The stage that trains another under constraints on its weights."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from jointfit.graph.quantized import LEAST_BITS, MOST_BITS, Quantized
from jointfit.losses import Loss
from jointfit.rows import Column, Rows
from jointfit.rows.shapes import row_shape
from jointfit.solvers.constraints import WeightLimits
from jointfit.stages.base import Stage, Traits, check_number
from jointfit.stages.constrained.fit import ConstrainedFit, schedule_for
from jointfit.stages.fit import Context, Fit

SAMPLE_ROWS = 1000
_if_stage_predicts = available_if(lambda wrapper: hasattr(wrapper.stage, "predict"))


class Constrained(Stage):
    """A stage, trained so that its weights take few bits, read few inputs, or are not negative.

    The constraints are part of training, and the fitted weights meet them exactly. Scale columns
    that are in different units first.

    Parameters
    ----------
    stage : Linear, Dense, Prototypes, Codebook or Filters
    bits : int or dict, default=None
        From 2 to 8. The weights of one output are evenly spaced levels, and `to_c` stores them
        packed. If the input is sparse, those of one input are. For `Prototypes`, a dict over
        "axes", "prototypes" and "values" gives each its own, and leaves the others in floats.
    max_inputs : int, default=None
        The most columns that each output, axis or word reads.
    nonnegative : bool, default=False
        Whether the weights that read the input must not be negative.

    Attributes
    ----------
    stage_ : estimator
        The fitted stage. Its fitted attributes, such as `coef_`, can be read here too.
    n_components_ : int
    """

    _codes: dict[str, Quantized]
    """The matrices of few bits as integers, by the names in the stage's `_matrices`."""

    def __init__(
        self,
        stage: Any,
        *,
        bits: int | dict[str, int] | None = None,
        max_inputs: int | None = None,
        nonnegative: bool = False,
    ) -> None:
        self.stage = stage
        self.bits = bits
        self.max_inputs = max_inputs
        self.nonnegative = nonnegative

    @property
    def _width(self) -> int | None:
        return getattr(self.stage, "_width", None)

    @property
    def _traits(self) -> Traits:
        own = getattr(self.stage, "_traits", Traits())
        if self.nonnegative and own.affine:
            own = own._replace(output="nonnegative weights")
        return own._replace(annealed=True, gives_logits=own.gives_logits or own.affine)

    def _check_parameters(self) -> None:
        if not getattr(self.stage, "_matrices", ()):
            raise TypeError(
                f"Constrained takes a Linear, Dense, Prototypes, Codebook or Filters; got "
                f"{self.stage!r}. To constrain pooled words, put it inside Pooled."
            )
        self.stage._check_parameters()
        check_number(self, "max_inputs", Integral, 1, also=None)
        if not isinstance(self.nonnegative, bool | np.bool_):
            raise ValueError(f"nonnegative must be True or False; got {self.nonnegative!r}.")
        if getattr(self.stage, "l1", 0) or getattr(self.stage, "mask", None) is not None:
            raise ValueError("The stage of Constrained takes no l1 or mask. Use max_inputs.")
        if unknown := self._bits().keys() - set(self.stage._matrices):
            raise ValueError(
                f"bits names {unknown.pop()!r}, but {type(self.stage).__name__} has only "
                f"{list(self.stage._matrices)}."
            )
        for bits in self._bits().values():
            if not (isinstance(bits, Integral) and LEAST_BITS <= int(bits) <= MOST_BITS):
                raise ValueError(
                    f"bits must be an integer from {LEAST_BITS} to {MOST_BITS}, or None for "
                    f"floats; got {bits!r}."
                )

    def _bits(self) -> dict[str, int]:
        if isinstance(self.bits, dict):
            return self.bits
        return {} if self.bits is None else dict.fromkeys(self.stage._matrices, self.bits)

    @property
    def _output_shape(self) -> tuple[int, ...]:
        return getattr(self.stage, "_output_shape", ())

    def _shaped(self, shape: tuple[int, ...], *, overrides: bool = False) -> Self:
        stage = self.stage
        stage = stage._shaped(shape, overrides=overrides) if isinstance(stage, Stage) else stage
        return self if stage is self.stage else clone(self).set_params(stage=stage)

    def _flattened(self, X: Any) -> Any:
        # During a refit, which drops `_model` first, `stage_` still has the earlier rows' shape.
        stage = vars(self).get("stage_", self.stage) if "_model" in vars(self) else self.stage
        return stage._flattened(X) if isinstance(stage, Stage) else X

    def _input_rules(self) -> dict[str, Any]:
        return self.stage._input_rules()

    def _check_width(self, width: int, n_rows: int, n_features: int) -> None:
        self.stage._check_width(width, n_rows, n_features)

    def _seeded(self, context: Context) -> Context:
        return self.stage._seeded(context)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit alone, as the stage itself would. A `Codebook` needs no `y`."""
        self._shaped(row_shape(X))._check_parameters()
        return type(self.stage).fit(self, X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, near: Any, context: Context) -> Self:
        return super()._fit(X, y, sample_weight, near, context._replace(is_last=True))

    def _prepare(self, rows: Rows, inputs: Column, surrogate: Column, context: Context) -> Fit:
        X = np.array([[-1.0], [1.0]])  # taps read standardised samples
        if self.stage._reads_columns:
            X = rows.collect(inputs, rows.sample(SAMPLE_ROWS, context.seed)).astype(float)
        is_sparse = sparse.issparse(X)
        variance = (X * X).mean(axis=0) if is_sparse else X.var(axis=0)
        # A regressor's outputs are in its targets' units, which may be far apart.
        are_alike = context.classes or not context.is_last
        bits, (first, *others) = self._bits(), self.stage._matrices
        limits = {
            name: WeightLimits(bits[name], coded_steps=are_alike) for name in others if name in bits
        }
        axis = self.stage._input_axis
        by_inputs = is_sparse and self.max_inputs is None
        limits[first] = WeightLimits(
            bits.get(first),
            self.max_inputs,
            bool(self.nonnegative),
            axis,
            np.expand_dims(np.sqrt(variance), 1 - axis),
            1 - axis if by_inputs else axis,
            are_alike or by_inputs or bool(others),
        )
        free, schedule = (
            self.stage._prepare(rows, inputs, surrogate, context),
            schedule_for(rows.n_rows),
        )
        return ConstrainedFit(
            free, limits, inputs, variance, context, schedule, self._traits.affine
        )

    def _under(self, fit: Any, surrogate: Column, loss: Loss, width: int) -> Fit:
        if self.stage._traits.annealed:
            fit = replace(fit, free=self.stage._under(fit.free, surrogate, loss, width))
        return replace(fit, loss=loss)

    def _describe(self, fit: Any) -> None:
        self.stage_ = stage = clone(self.stage)
        self._codes = dict(fit.projected.codes)
        stage.n_features_in_ = self.n_features_in_
        if hasattr(self, "feature_names_in_"):
            stage.feature_names_in_ = self.feature_names_in_
        stage._adopt(fit.inner, self.n_components_, self._offset, flat=self._flat)

    def _holding(self, fitted: Stage, codes: Mapping[str, Quantized]) -> Self:
        """Become the wrapper of a fitted stage whose weights meet the constraints."""
        names = ["_model", "_offset", "_flat", "_n_features_out", "n_components_", "n_features_in_"]
        self.__dict__.update({name: vars(fitted)[name] for name in names})
        self._sklearn_output_config = fitted.__dict__.pop("_sklearn_output_config")
        self.stage_, self._codes = fitted, dict(codes)
        return self

    predict, score = _if_stage_predicts(Stage.predict), _if_stage_predicts(Stage.score)

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and "stage_" in vars(self):
            return getattr(self.stage_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _name_classes(self, classes: np.ndarray) -> None:
        self.stage_._name_classes(classes)

    def _count_parameters(self) -> int:
        return int(self.stage_._count_parameters())

    def _summary(self) -> str:
        bits = sorted(set(self._bits().values()))
        notes = [f"{' and '.join(map(str, bits))} bits"] * bool(bits)
        notes += [f"at most {self.max_inputs} inputs each"] * bool(self.max_inputs)
        notes += ["no negative weight"] * bool(self.nonnegative)
        size = self.stage_._summary() or f"({self.n_components_})"
        kind = f" {type(self.stage).__name__}{size}"
        return f"{kind} with {', '.join(notes)}" if notes else kind

    def __sklearn_tags__(self) -> Tags:
        tags = get_tags(self.stage) if isinstance(self.stage, Stage) else super().__sklearn_tags__()
        if tags.regressor_tags is not None:
            tags.regressor_tags.poor_score = True
        return tags
