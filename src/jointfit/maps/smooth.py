"""Differentiable maps of rows: what a fitted stage computes, and what a Z step differentiates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from jointfit.rows import Array, beside, cast, namespace

# Past this width, a matrix for each row is too large, and Jacobians come axis by axis.
MOST_MULTIPLIED = 16


class Linearization(NamedTuple):
    """A map's values at some rows, and its Jacobian J at each of them."""

    output: Array
    pushforward: Callable[[Array], Array]
    """Row by row, ``J v``."""
    pullback: Callable[[Array], Array]
    """Row by row, ``J' r``."""
    jacobian: Callable[[], Array]
    """``J'`` itself, of shape (rows, inputs, outputs); the first axis is 1 if rows share it."""


class Smooth(Protocol):
    """A differentiable map that treats each row alone and keeps the rows' dtype."""

    def __call__(self, X: Array) -> Array: ...

    def linearize(self, X: Array) -> Linearization: ...


@dataclass(frozen=True, eq=False)
class Affine:
    """``(x - origin) @ weight + bias``.

    An origin near the data keeps float32 accurate when columns have a large offset.
    """

    weight: np.ndarray
    bias: np.ndarray
    origin: np.ndarray

    @property
    def intercept(self) -> np.ndarray:
        return self.bias - self.origin @ self.weight

    def __call__(self, X: Array) -> Array:
        if sparse.issparse(X):
            return X @ cast(self.weight, X) + cast(self.intercept, X)
        return (X - cast(self.origin, X)) @ cast(self.weight, X) + cast(self.bias, X)

    def linearize(self, X: Array) -> Linearization:
        weight = cast(self.weight, X)
        return Linearization(
            self(X), lambda V: V @ weight, lambda R: R @ weight.T, lambda: weight[None, ...]
        )


@dataclass(frozen=True, eq=False)
class Normalize:
    """Each row over its norm, as scikit-learn's `Normalizer` computes it."""

    norm: str

    def __call__(self, X: Array) -> Array:
        return self.linearize(X).output

    def linearize(self, X: Array) -> Linearization:
        xp = namespace(X)
        order = {"l1": 1, "l2": 2, "max": np.inf}[self.norm]
        length = xp.linalg.vector_norm(X, axis=1, keepdims=True, ord=order)
        length = xp.where(length > 0, length, 1.0)
        unit = X / length
        slope = unit if self.norm == "l2" else xp.sign(X)  # the norm's gradient
        if self.norm == "max":
            slope = xp.where(xp.abs(X) == length, slope, 0.0)
        eye = xp.eye(X.shape[1], dtype=X.dtype, device=X.device)
        return Linearization(
            unit,
            lambda V: (V - unit * xp.vecdot(slope, V)[:, None]) / length,
            lambda R: (R - slope * xp.vecdot(unit, R)[:, None]) / length,
            lambda: (eye - slope[:, :, None] * unit[:, None, :]) / length[:, :, None],
        )


@dataclass(frozen=True, eq=False)
class Composed:
    """Maps applied one after another."""

    maps: tuple[Smooth, ...]

    def __call__(self, X: Array) -> Array:
        return reduce(lambda rows, function: function(rows), self.maps, X)

    def linearize(self, X: Array) -> Linearization:
        parts, inputs = [], X
        for function in self.maps:
            parts.append(function.linearize(X))
            X = parts[-1].output

        def pushforward(V: Array) -> Array:
            return reduce(lambda rows, part: part.pushforward(rows), parts, V)

        def pullback(R: Array) -> Array:
            return reduce(lambda rows, part: part.pullback(rows), reversed(parts), R)

        def jacobian() -> Array:
            if all(part.output.shape[1] <= MOST_MULTIPLIED for part in parts[:-1]):
                return reduce(lambda left, right: left @ right, [p.jacobian() for p in parts])
            xp = namespace(inputs)
            axes = cast(np.eye(inputs.shape[1]), inputs)
            pushed = [
                pushforward(xp.zeros_like(inputs) + axes[j, :]) for j in range(inputs.shape[1])
            ]
            return xp.stack(pushed, axis=1)

        return Linearization(X, pushforward, pullback, jacobian)


@dataclass(frozen=True, eq=False)
class Columns:
    """``x[indices]``, always dense, for rows of `n_features` columns."""

    indices: np.ndarray
    n_features: int

    def __call__(self, X: Array) -> Array:
        if sparse.issparse(X):
            return X[:, self.indices].toarray()
        return namespace(X).take(X, beside(self.indices, X), axis=1)

    def linearize(self, X: Array) -> Linearization:
        choice = cast(np.eye(self.n_features)[:, self.indices], X)
        return Linearization(self(X), self, lambda R: R @ choice.T, lambda: choice[None, ...])
