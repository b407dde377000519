"""The base of a user's own stage."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from jointfit.maps import Linearization
from jointfit.rows import Array, Block, Column, Rows, cast
from jointfit.stages.base import Stage, Traits
from jointfit.stages.fit import Context, Fit


class CustomStage(Stage):
    """Subclass this to write a stage: `solve` and `forward` make it trainable in any chain.

    Give it a scikit-learn constructor with an `n_components` parameter. Two more methods are
    optional:

    - ``jacobian(parameters, X)`` returns the outputs' derivatives in the inputs, of shape
      (n_samples, n_components, n_features). Without it, earlier steps steer by a stand-in.
    - ``count_parameters(parameters)`` returns the number that AIC and BIC charge for.

    None of the methods may change `self` or its arguments. X is a dense NumPy array.

    Attributes
    ----------
    parameters_ : object
        What `solve` returned. Fitted alone, the stage solves for centred targets, and adds their
        mean to its outputs.
    n_components_ : int
    """

    @abstractmethod
    def solve(
        self, X: np.ndarray, targets: np.ndarray, sample_weight: np.ndarray, previous: Any
    ) -> Any:
        """The W step: return parameters whose outputs are near `targets`, in squared error.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_features)
        targets : ndarray of shape (n_samples, n_components)
        sample_weight : ndarray of shape (n_samples,)
        previous : object
            The last W step's parameters, to start from, or None.
        """

    @abstractmethod
    def forward(self, parameters: Any, X: np.ndarray) -> np.ndarray:
        """Return the outputs, of shape (n_samples, n_components)."""

    @property
    def _traits(self) -> Traits:
        smooth, countable = hasattr(self, "jacobian"), hasattr(self, "count_parameters")
        return Traits(differentiable=smooth, by_sums=False, countable=countable)

    def _count_parameters(self) -> int:
        return int(self.count_parameters(self.parameters_))

    @property
    def _model(self) -> "CustomMap":
        return CustomMap(self, self.parameters_, self.n_components_)

    @_model.setter
    def _model(self, model: "CustomMap") -> None:
        self.parameters_ = model.parameters

    def _check_parameters(self) -> None:
        if not hasattr(self, "n_components"):
            raise TypeError(
                f"{type(self).__name__} has no n_components. Take it in __init__, and store it."
            )
        super()._check_parameters()

    def _input_rules(self) -> dict[str, Any]:
        return super()._input_rules() | {"accept_sparse": False}

    def _prepare(
        self, rows: Rows, inputs: Column, surrogate: Column, context: Context
    ) -> "CustomFit":
        return CustomFit(self, inputs, context.seed)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


@dataclass(frozen=True, eq=False)
class CustomMap:
    """A user's methods at fixed parameters, with the shapes of their results checked."""

    stage: Any
    parameters: Any
    width: int

    def _result(self, method: str, X: Array, *shape: int) -> Array:
        result = np.asarray(getattr(self.stage, method)(self.parameters, X))
        if result.shape != shape:
            raise ValueError(
                f"{type(self.stage).__name__}.{method} returned shape {result.shape} for X of "
                f"shape {X.shape}. It must return {shape}."
            )
        return cast(result, X)

    def __call__(self, X: Array) -> Array:
        return self._result("forward", X, len(X), self.width)

    def linearize(self, X: Array) -> Linearization:
        J = self._result("jacobian", X, len(X), self.width, X.shape[1])
        return Linearization(
            self(X),
            lambda V: np.einsum("noi,ni->no", J, V),
            lambda R: np.einsum("noi,no->ni", J, R),
            lambda: J.mT,
        )


@dataclass(frozen=True, eq=False)
class CustomFit(Fit):
    stage: CustomStage
    inputs: Column
    seed: int
    model: Any = None

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        index = rows.bounded(self.inputs, self.seed)
        X, T = rows.collect(self.inputs, index), rows.collect(targets, index)
        previous = None if self.model is None else self.model.parameters
        parameters = self.stage.solve(X, T, rows.weights(index), previous)
        return replace(self, model=CustomMap(self.stage, parameters, T.shape[1]))

    def outputs(self, block: Block) -> Array:
        return cast(self.model(self.inputs(block)), block.weight)
