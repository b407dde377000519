"""What every stage offers: a scikit-learn estimator outside, a W step inside."""

from abc import ABC, abstractmethod
from math import isfinite
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
    clone,
)
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from jointfit.losses import Loss
from jointfit.maps import Activation
from jointfit.rows import (
    Array,
    Column,
    Rows,
    check_weights,
    features_of,
    is_float_matrix,
    namespace,
    targets_of,
    working_dtype,
)
from jointfit.stages.fit import Context, Fit, NextStep, Reader
from jointfit.stages.foreign import check_takes_weights, count_weights
from jointfit.stages.glitches import fenced
from jointfit.stages.working import WorkingFit


class Traits(NamedTuple):
    """What the planner may assume of a stage, or of a last step."""

    output: str = "free"
    """What values the outputs can take: a key of `nested.domains.DOMAINS`."""
    activation: Activation | None = None
    """The nonlinearity that the stage ends in."""
    differentiable: bool = True
    affine: bool = False
    chain_rule: bool = False
    """The chain rule can train the parameters, through `Fit.unit`."""
    any_loss: bool = False
    """Last in a chain, it does so under any loss, through `Stage._under`."""
    joins_nets: bool = False
    """Beside a stage with an activation, it needs no coordinates."""
    annealed: bool = False
    """Its unit has a schedule. It needs no coordinates beside any step with the chain rule."""
    gives_logits: bool = False
    """As the last step, it takes its schedule under the task's own loss. See `ScheduledHead`."""
    reads_distances: bool = False
    costly: bool = False
    """A W step costs more than scoring the chain does."""
    by_sums: bool = True
    """A W step adds up sums over all rows, wherever they live. Else it takes a bounded sample."""
    on_device: bool = False
    countable: bool = False
    """`Stage._count_parameters` works."""
    names_inputs: bool = False
    pools: bool = False
    """`Pooled` can apply it to windows: its `Fit.start` needs no targets."""
    retrains: bool = False
    """On few rows, its schedule is taken again with the validation rows put back."""
    in_place: bool = False
    """It trains a user's step, which `Stage._fitted` returns and `Fit.resumed` takes."""

    @property
    def is_bounded(self) -> bool:
        """Whether the outputs keep to a range, so that targets cannot be centred."""
        return self.activation is not None or self.output == "bits"

    @property
    def learns_from_scratch(self) -> bool:
        """Whether it begins at a start of its own, which gradient steps then train."""
        return (self.activation is not None or self.annealed) and not self.in_place


class Stage(ClassNamePrefixFeaturesOutMixin, RegressorMixin, TransformerMixin, BaseEstimator, ABC):
    """Base of the stages: fitting alone and predicting, in terms of a `Fit`.

    The underscored members are the interface to `jointfit.nested`, and hidden from users.
    """

    n_components: int | None
    _input_names: np.ndarray
    _output_names: np.ndarray | None = None
    # Whether predictions are the exponential of the outputs.
    _log_link = False
    # The matrices of its unit that `Constrained` can bind. The first reads the input, whose columns
    # run along its `_input_axis`.
    _matrices: tuple[str, ...] = ()
    _input_axis = 0
    # Whether that first matrix has a weight for each column of the input.
    _reads_columns = True

    @property
    @abstractmethod
    def _traits(self) -> Traits: ...

    @property
    def _width(self) -> int | None:
        """The number of outputs that the parameters ask for, if they do."""
        return self.n_components

    @property
    def _output_shape(self) -> tuple[int, ...]:
        """That of the outputs for one row, if they are a sequence."""
        return ()

    def _shaped(self, shape: tuple[int, ...], *, overrides: bool = False) -> Self:
        """Return the stage for rows of this shape, if it needs one and has none, or `overrides`."""
        return self

    def _as_last(self, width: int) -> "Stage":
        """Return the stage whose outputs are what this one predicts for `width` targets."""
        return self

    @abstractmethod
    def _prepare(self, rows: Rows, inputs: Column, surrogate: Column, context: Context) -> Fit:
        """Settle every "auto" parameter for predicting `surrogate`, ready for the first W step."""

    def _prepare_near(self, rows: Rows, surrogate: Column, near: Any, context: Context) -> Fit:
        """Prepare to fit alone. `near` is None, or the model of a fit to nearly the same rows."""
        fit = self._prepare(rows, features_of, surrogate, context)
        return fit if near is None else fit.resumed(near)

    def _under(self, fit: Fit, surrogate: Column, loss: Loss, width: int) -> Fit:
        """Return the prepared `fit`, with a W step for `loss` and not for the squared error."""
        return WorkingFit(fit, surrogate, loss)

    def _count_parameters(self) -> int:
        """Return the number that an information criterion charges the fitted stage for."""
        return count_weights(self)

    def _summary(self) -> str:
        """Return what `explain` says of the fitted stage, after its kind."""
        return ""

    def _describe(self, fit: Any) -> None:
        """Set the public fitted attributes that are particular to this stage."""

    def _name_classes(self, classes: np.ndarray) -> None:
        """Tell a fitted stage the classes that its outputs stand for."""

    def _describe_rows(self, step: Any, X: Any, weight: np.ndarray | None) -> None:
        """Renew what a step that was trained in place says of the rows X that it was fitted to."""

    def _flattened(self, X: Any) -> Any:
        """Return X as a matrix, if the stage also takes rows of another shape."""
        return X

    def _check_parameters(self) -> None:
        check_number(self, "n_components", Integral, 1, also=None)

    def _check_width(self, width: int, n_rows: int, n_features: int) -> None:
        """Raise if the stage cannot give `width` independent outputs on such data."""

    def _seeded(self, context: Context) -> Context:
        """Return the context, with a seed from the stage's own `random_state` if that is set."""
        if (state := getattr(self, "random_state", None)) is None:
            return context
        return context._replace(seed=check_random_state(state).randint(2**31 - 1))

    def _fitted(self, fit: Fit, X: Any, width: int) -> Self:
        """Return a copy for inputs like X, which holds `fit`'s model and none of its caches."""
        stage = clone(self).set_output(transform="default")
        validate_data(stage, self._flattened(X), skip_check_array=True)
        stage._adopt(fit, width, np.zeros(width), flat=False)
        return stage

    def _adopt(self, fit: Fit, width: int, offset: np.ndarray, *, flat: bool) -> None:
        self._model = fit.model
        self._offset = offset
        self._flat = flat
        self.__dict__.pop("_log_link", None)
        self._n_features_out = self.n_components_ = width
        self._describe(fit)

    def _column_names(self) -> Any:
        """Return the names of the inputs: as given, as earlier steps call them, or numbered."""
        numbered = [f"x{column}" for column in range(self.n_features_in_)]
        return getattr(self, "feature_names_in_", getattr(self, "_input_names", numbered))

    def _input_rules(self) -> dict[str, Any]:
        return {
            "accept_sparse": "csr",
            "dtype": [np.float64, np.float32],
            "ensure_all_finite": "allow-nan" if get_tags(self).input_tags.allow_nan else True,
        }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the stage alone, with `y` as the targets of its outputs.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_components)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        if sample_weight is not None:
            check_takes_weights(self)
        is_unseeded = getattr(self, "random_state", 0) is None
        seed = check_random_state(None if is_unseeded else 0).randint(2**31 - 1)
        return self._fit(X, y, sample_weight, None, Context(seed))

    def _fit(self, X: Any, y: Any, sample_weight: Any, near: Any, context: Context) -> Self:
        """Fit alone. `near` is the model of a fit to nearly the same rows."""
        self._check_parameters()
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, **self._input_rules())
        targets = np.asarray(y, dtype=np.float64).reshape(len(y), -1)
        width = targets.shape[1]
        if self._width not in (None, width):
            raise ValueError(
                f"{type(self).__name__} has n_components={self._width}, but y has {width} "
                "column(s). Fitted alone, a stage takes y as the targets of its outputs: leave "
                "n_components unset, or put the stage in a JointClassifier or JointRegressor."
            )
        weight = check_weights(sample_weight, len(y))
        if weight is not None and not weight.all():
            X, targets, weight = X[weight > 0], targets[weight > 0], weight[weight > 0]
        # Centred targets keep their digits in float32.
        offset = np.average(targets, axis=0, weights=weight)
        offset *= not self._traits.is_bounded
        X = fenced(X) if self._traits.learns_from_scratch else X
        rows = Rows(X, (targets - offset).astype(X.dtype), weight)
        return self._fit_rows(rows, targets_of, offset, near, context, flat=y.ndim == 1)

    def _fit_rows(
        self,
        rows: Rows,
        targets: Column,
        offset: np.ndarray,
        near: Any,
        context: Context,
        *,
        flat: bool,
    ) -> Self:
        """Fit alone to `targets`, from which `offset` has been taken."""
        fit = self._prepare_near(rows, targets, near, self._seeded(context)).step(rows, targets)
        self._adopt(fit.revised(rows, NextStep(Reader.LINEAR)), len(offset), offset, flat=flat)
        return self

    def _takes_as_it_is(self, X: Any) -> bool:
        """Whether validation would neither change X nor say anything about it."""
        if not is_float_matrix(X) or hasattr(self, "feature_names_in_"):
            return False
        return X.shape[1] == self.n_features_in_ and isfinite(X.min()) and isfinite(X.max())

    def _forward(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if not self._takes_as_it_is(X := self._flattened(X)):
            X = validate_data(self, X, reset=False, **self._input_rules())
        outputs = Rows(X).collect(lambda block: self._model(block.X))
        return outputs + self._offset.astype(working_dtype(X))

    def transform(self, X: Any) -> np.ndarray:
        """Return the outputs, of shape (n_samples, n_components)."""
        return self._forward(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return the outputs, in the shape that `y` had."""
        return self._as_predictions(self._forward(X))

    def _as_predictions(self, outputs: Array) -> Array:
        outputs = namespace(outputs).exp(outputs) if self._log_link else outputs
        return outputs[:, 0] if self._flat else outputs

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the outputs. A stage that took a reducer's place keeps the reducer's names."""
        numbered = super().get_feature_names_out(input_features)
        return numbered if self._output_names is None else self._output_names.copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def check_number(
    owner: Any, name: str, kind: type, least: float, *, also: Any = ..., strict: bool = False
) -> None:
    """Raise unless the parameter `name` is a finite number from `least` on, or is `also`."""
    value = getattr(owner, name)
    if value is also or (isinstance(value, str) and value == also):
        return
    is_number = isinstance(value, kind) and not isinstance(value, bool)
    if is_number and np.isfinite(value) and (value > least if strict else value >= least):
        return
    raise ValueError(
        f"{name} of {type(owner).__name__} must be "
        f"{'an integer' if kind is Integral else 'a number'} "
        f"{'above' if strict else 'of at least'} {least}"
        f"{'' if also is ... else f' or {also!r}'}; got {value!r}."
    )
