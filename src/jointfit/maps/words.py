"""Maps that describe a row by words: assignments, distances, kernel features and sparse codes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jointfit.maps.assignment import SoftAssignment
from jointfit.maps.pursuit import solve_on_support, sparse_codes
from jointfit.maps.smooth import Linearization
from jointfit.rows import Array, as_float, cast, namespace, to_host

# Added to the eigenvalues of the words' kernel matrix, whose inverse root is differentiated.
JITTER = 1e-8


class Coding(NamedTuple):
    """A word map's outputs for some rows, with their derivatives."""

    output: Array
    pushforward: Callable[[Array], Array]
    pullback: Callable[[Array], Array]
    slopes: Callable[[Array], dict[str, Array]]
    """From the outputs' gradient, which it may overwrite, the gradients summed over the rows."""


@dataclass(frozen=True, eq=False)
class WordMap(ABC):
    """`words` has a row for each word, measured from `origin`, which is zero for sparse rows."""

    words: np.ndarray
    origin: np.ndarray

    @abstractmethod
    def code(self, X: Array) -> Coding: ...

    def __call__(self, X: Array) -> Array:
        return self.code(X).output

    def linearize(self, X: Array) -> Linearization:
        output, pushforward, pullback, _ = self.code(X)
        return linearization(X, output, pushforward, pullback)

    def _shifted(self, X: Array) -> tuple[Array, Array]:
        """Return the rows and the words, measured from one origin."""
        if sparse.issparse(X):
            return X, cast(self.words + self.origin, X)
        return X - cast(self.origin, X) if self.origin.any() else X, cast(self.words, X)


def linearization(
    X: Array,
    output: Array,
    pushforward: Callable[[Array], Array],
    pullback: Callable[[Array], Array],
) -> Linearization:
    """Add the Jacobian, which is pushed axis by axis."""

    def jacobian() -> Array:
        xp, axes = namespace(X), cast(np.eye(X.shape[1]), X)
        return xp.stack(
            [pushforward(xp.zeros_like(X) + axes[j, :]) for j in range(X.shape[1])], axis=1
        )

    return Linearization(output, pushforward, pullback, jacobian)


def _squared_distances(X: Array, words: Array) -> Array:
    xp = namespace(words)
    norms = np.ravel(X.multiply(X).sum(axis=1)) if sparse.issparse(X) else xp.vecdot(X, X)
    return xp.maximum(X @ (-2 * words).T + xp.vecdot(words, words) + norms[:, None], 0.0)


def _of_distances(X: Array, words: Array, output: Array, bend: Callable[[Array], Array]) -> Coding:
    """`bend` applies the outputs' symmetric Jacobian in the halved squared distances."""
    xp = namespace(words)

    def pushforward(V: Array) -> Array:
        return bend(xp.vecdot(V, X)[:, None] - V @ words.T)

    def pullback(R: Array) -> Array:
        S = bend(R)
        return xp.sum(S, axis=1, keepdims=True) * X - S @ words

    def slopes(R: Array) -> dict[str, Array]:
        S = bend(R)
        return {"words": xp.sum(S, axis=0)[:, None] * words - (X.T @ S).T}

    return Coding(output, pushforward, pullback, slopes)


@dataclass(frozen=True, eq=False)
class Assignments(WordMap):
    """``softmax(-gamma * ||x - word||^2)`` over the words."""

    gamma: float

    def code(self, X: Array) -> Coding:
        X, words = self._shifted(X)
        soft = SoftAssignment(to_host(words), self.gamma)
        local = soft.linearize(X)

        def slopes(R: Array) -> dict[str, Array]:
            gradients = soft.gradients(X, local.output, R)
            return {"words": gradients.centers, "log_gamma": gradients.log_gamma}

        return Coding(local.output, local.pushforward, local.pullback, slopes)


@dataclass(frozen=True, eq=False)
class NearestWord(Assignments):
    """1 for the nearest word, and 0 for the others.

    This has no derivative, and borrows that of the soft assignments. It is what remains of a Z
    step on each row's shares, and a W step towards those shares, as mu grows.
    """

    def __call__(self, X: Array) -> Array:
        X, words = self._shifted(X)
        xp = namespace(words)
        nearest = xp.argmax(X @ words.T - xp.vecdot(words, words) / 2, axis=1, keepdims=True)
        return cast(nearest == xp.arange(words.shape[0], device=words.device), words)

    def code(self, X: Array) -> Coding:
        return super().code(X)._replace(output=self(X))


@dataclass(frozen=True, eq=False)
class Distances(WordMap):
    """The Euclidean distance to each word."""

    def code(self, X: Array) -> Coding:
        X, words = self._shifted(X)
        xp = namespace(words)
        distances = xp.sqrt(_squared_distances(X, words))
        divisor = xp.where(distances > 0, distances, xp.inf)
        return _of_distances(X, words, distances, lambda R: R / divisor)


@dataclass(frozen=True, eq=False)
class KernelFeatures(WordMap):
    """Nystroem's features: Gaussians around the words, times the inverse root of their own."""

    gamma: float

    def _kernel(self, X: Array, words: Array) -> Coding:
        xp, gamma = namespace(words), float(self.gamma)
        values = xp.exp(-gamma * _squared_distances(X, words))
        return _of_distances(X, words, values, lambda R: -2 * gamma * values * R)

    @cached_property
    def _spectrum(self) -> tuple[Coding, np.ndarray, np.ndarray, np.ndarray]:
        words = self.words.astype(np.float64)
        own = self._kernel(words, words)
        values, axes = np.linalg.eigh(own.output)
        roots = np.sqrt(abs(values) + JITTER)
        return own, roots, axes, axes / roots @ axes.T

    def code(self, X: Array) -> Coding:
        # The inverse root magnifies rounding, too much for float32.
        kernel = self._kernel(*self._shifted(as_float(X, np.float64)))
        own, roots, axes, root = self._spectrum

        def slopes(R: Array) -> dict[str, Array]:
            R = cast(R, root)
            # Daleckii and Krein's formula carries a slope in the root back to the matrix.
            turned = axes.T @ (kernel.output.T @ R) @ axes
            turned /= -np.outer(roots, roots) * np.add.outer(roots, roots)
            through_root = own.slopes(axes @ (turned + turned.T) @ axes.T)["words"]
            return {"words": cast(kernel.slopes(R @ root)["words"] + through_root, X)}

        return Coding(
            cast(kernel.output @ root, X),
            lambda V: cast(kernel.pushforward(cast(V, root)) @ root, V),
            lambda R: cast(kernel.pullback(cast(R, root) @ root), R),
            slopes,
        )


@dataclass(frozen=True, eq=False)
class SparseCodes(WordMap):
    """The `a` that minimises ``||x - a @ words||^2 / 2 + alpha * ||a||_1``. The origin is zero.

    Attributes
    ----------
    signed : bool
        Whether codes may be negative.
    most : int or None
        If set, that many words are taken by orthogonal matching pursuit instead.
    orthogonal : bool
        Whether the words are treated as orthonormal, so that their products with x are only shrunk.
    split : bool
        Whether the codes' positive and negative parts are separate outputs.
    """

    alpha: float
    signed: bool = False
    most: int | None = None
    orthogonal: bool = False
    split: bool = False

    def code(self, X: Array) -> Coding:
        words, double = cast(self.words, X), self.words.astype(np.float64)
        xp, count = namespace(words), len(double)
        gram = np.eye(count) if self.orthogonal else double @ double.T
        codes = sparse_codes(gram, X @ words.T, self.alpha, signed=self.signed, most=self.most)

        def outputs(A: Array) -> Array:
            if not self.split:
                return A
            return xp.concat([xp.where(codes > 0, A, 0.0), xp.where(codes < 0, -A, 0.0)], axis=1)

        def bend(R: Array) -> Array:
            R = xp.where(codes > 0, R[:, :count], -R[:, count:]) if self.split else R
            return solve_on_support(gram, codes, R)

        def slopes(R: Array) -> dict[str, Array]:
            S = bend(R)
            direct, mixed = (X.T @ S).T, S.T @ codes
            return {"words": direct if self.orthogonal else direct - (mixed + mixed.T) @ words}

        return Coding(
            outputs(codes),
            lambda V: outputs(solve_on_support(gram, codes, V @ words.T)),
            lambda R: bend(R) @ words,
            slopes,
        )
