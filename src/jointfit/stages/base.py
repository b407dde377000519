"""What every stage offers: a scikit-learn estimator outside, a W step inside."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum, auto
from numbers import Integral
from typing import Any, Self, TypeAlias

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

from jointfit.maps import Activation
from jointfit.rows import Array, Block, Column, Rows, check_weights
from jointfit.solvers.design import Design
from jointfit.solvers.span import Unit

# Gives the mean of g g', where g is the slope of a row's loss in a stage's outputs.
Slopes: TypeAlias = Callable[[], np.ndarray]


class Output(Enum):
    """What a stage's outputs can be, which decides what may be done to their coordinates."""

    FREE = auto()
    """Those of a free affine map, so the coordinates may be whitened."""
    SHRUNK = auto()
    """The same under a penalty on the rank, which whitening would undo."""
    COLUMNS = auto()
    """Copies of inputs, which no W step can move."""
    BITS = auto()


class Reader(Enum):
    """How the next step reads a stage's outputs."""

    LINEAR = auto()
    DISTANCES = auto()
    """By distances between rows, so the columns' units matter."""
    ANY = auto()


class Fit(ABC):
    """One stage's parameters on one set of inputs, with the caches that its next W step reuses.

    A fit is never changed: a W step returns a new one, so keeping the best costs nothing.
    """

    @property
    @abstractmethod
    def model(self) -> Any:
        """The forward map, or None before the first W step. A differentiable one is `Smooth`."""

    @abstractmethod
    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        """The W step: fit `targets`, whose squared error has the weight `mu`."""

    @abstractmethod
    def moved(self, rows: Rows) -> Self:
        """Drop what was cached for inputs that have since changed."""

    @abstractmethod
    def outputs(self, block: Block) -> Array:
        """Return the model's outputs for a block's inputs, from the caches."""

    def cost(self) -> float:
        """Return the penalty on the parameters."""
        return 0.0

    def beside(self, curvature: float) -> Self:
        """Suit penalties chosen for the stage's own squared error to a loss of this curvature."""
        return self

    def least_squares(self) -> tuple[Design, np.ndarray] | None:
        """Return the features and ridge, if the outputs are a ridge regression on them."""
        return None

    def own_start(self, rows: Rows, *, reconstruct: bool) -> Self | None:
        """Return the sequential fit, if that is not a W step to summaries of the goal."""
        return None

    def widened(self, rows: Rows) -> Self:
        """Add outputs for the iterations to try, if the stage finds its own width."""
        return self

    def revised(self, rows: Rows, reader: Reader, slopes: Slopes | None = None) -> Self:
        """Change what the outputs are, as no W step can. Return `self` if nothing changes.

        It is called after each iteration, and all later steps are then fitted anew.
        """
        return self

    def unit(self) -> Unit:
        """Return the parameters that the chain rule trains, if the stage says that it can."""
        raise NotImplementedError

    def straight(self) -> Self:
        """Return the fit up to its activation, if it has one."""
        return self

    def whole(self) -> Self:
        """Undo `straight`."""
        return self

    def resumed(self, model: Any) -> Self:
        """Go on from the `model` of a like fit, if W steps depend on where they start."""
        return self


class Stage(ClassNamePrefixFeaturesOutMixin, RegressorMixin, TransformerMixin, BaseEstimator, ABC):
    """Base of the stages: fitting alone and predicting, in terms of a `Fit`."""

    n_components: int | None
    _input_names: np.ndarray
    _differentiable = True
    # Whether the chain rule can train the parameters, through `Fit.unit`.
    _chain_rule = False
    _affine = False

    @property
    def _costly(self) -> bool:
        """Whether a W step costs more than scoring the chain does."""
        return not self._differentiable

    @property
    def _output(self) -> Output:
        return Output.FREE

    def _as_last(self, width: int) -> "Stage":
        """Return the stage whose outputs are what this one predicts for `width` targets."""
        return self

    @abstractmethod
    def _prepare(self, rows: Rows, inputs: Column, goal: Column, seed: int) -> Fit:
        """Settle every "auto" parameter for predicting `goal`, ready for the first W step."""

    def _prepare_near(self, rows: Rows, goal: Column, near: Any) -> Fit:
        """Prepare to fit alone. `near` is None, or the model of a fit to nearly the same rows."""
        fit = self._prepare(rows, features_of, goal, self._seed())
        return fit if near is None else fit.resumed(near)

    def _start(self, fit: Any, rows: Rows, width: int, seed: int, *, blind: bool) -> Fit | None:
        """Return the stage's own first parameters, if it has any; with `blind`, random ones."""
        return None

    def _activation(self) -> Activation | None:
        """Return the nonlinearity that the stage ends in."""
        return None

    def _describe(self, fit: Any) -> None:
        """Set the public fitted attributes that are particular to this stage."""

    def _check_parameters(self) -> None:
        check_number(self, "n_components", Integral, 1, also=None)

    def _check_width(self, width: int, n_rows: int, n_features: int) -> None:
        """Raise if the stage cannot give `width` independent outputs on such data."""

    def _seed(self, default: int = 0) -> int:
        """Return a seed from the stage's own `random_state`, if it has one."""
        return check_random_state(getattr(self, "random_state", default)).randint(2**31 - 1)

    def _fitted(self, fit: Fit, X: Any, width: int) -> Self:
        """Return a copy for inputs like X, which holds `fit`'s model and none of its caches."""
        stage = clone(self).set_output(transform="default")
        validate_data(stage, X, skip_check_array=True)
        stage._adopt(fit, width, np.zeros(width), flat=False)
        return stage

    def _adopt(self, fit: Fit, width: int, offset: np.ndarray, *, flat: bool) -> None:
        self._model = fit.model
        self._offset = offset
        self._flat = flat
        self._n_features_out = self.n_components_ = width
        self._describe(fit)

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
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any = None, near: Any = None) -> Self:
        """Fit alone. `near` is the model of a fit to nearly the same rows."""
        self._check_parameters()
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, **self._input_rules())
        targets = np.asarray(y, dtype=np.float64).reshape(len(y), -1)
        width = targets.shape[1]
        if self.n_components not in (None, width):
            raise ValueError(
                f"{type(self).__name__} has n_components={self.n_components}, but y has {width} "
                "column(s). Fitted alone, a stage takes y as the targets of its outputs: leave "
                "n_components unset, or put the stage in a JointClassifier or JointRegressor."
            )
        weight = check_weights(sample_weight, len(y))
        if weight is not None and not weight.all():
            X, targets, weight = X[weight > 0], targets[weight > 0], weight[weight > 0]
        # Centred targets keep their digits in float32.
        offset = np.average(targets, axis=0, weights=weight)
        if self._activation() is not None or self._output is Output.BITS:
            offset[:] = 0
        rows = Rows(X, (targets - offset).astype(X.dtype), weight)
        return self._fit_rows(rows, targets_of, offset, near, flat=y.ndim == 1)

    def _fit_rows(
        self, rows: Rows, targets: Column, offset: np.ndarray, near: Any, *, flat: bool
    ) -> Self:
        """Fit alone to `targets`, from which `offset` has been taken."""
        fit = self._prepare_near(rows, targets, near).step(rows, targets)
        self._adopt(fit.revised(rows, Reader.LINEAR), len(offset), offset, flat=flat)
        return self

    def _forward(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **self._input_rules())
        return Rows(X).collect(lambda block: self._model(block.X)) + self._offset.astype(X.dtype)

    def transform(self, X: Any) -> np.ndarray:
        """Return the outputs, of shape (n_samples, n_components)."""
        return self._forward(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return the outputs, in the shape that `y` had."""
        outputs = self._forward(X)
        return outputs[:, 0] if self._flat else outputs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def features_of(block: Block) -> Array:
    return block.X


def targets_of(block: Block) -> Array:
    return block.y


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
