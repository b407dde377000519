"""Ridge regression on fixed features, from sums over row blocks.

With features A, targets T and row weights that sum to one, a W step solves
``(C + diag(penalty)) W = B``, where C is the covariance of A and B that of A with T.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from jointfit.maps import Affine
from jointfit.rows import Array, Block, Cached, Column, Rows, as_float, cast
from jointfit.solvers.conjugate import conjugate_gradients
from jointfit.solvers.whitening import LEAST_VARIANCE

# Above this many features, factoring the covariance costs more than iterating without it.
MOST_FACTORED = 2500
MOST_DUAL_ROWS, MOST_DUAL_ENTRIES = 2000, 2**26
CG_TOLERANCE = 1e-4
CG_STEPS = 200
# A W step that starts from the last one need not be exact: the next one goes on from it.
WARM_CG_STEPS = 8


class Moments(NamedTuple):
    """What least squares needs to know of its targets."""

    cross: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


class Shifted(Cached):
    """A column of features less a point near their mean. Sparse features stay as they are.

    `precision` is the dtype in which each block's Gram matrix is formed.
    """

    def __init__(self, rows: Rows, features: Column, precision: type) -> None:
        super().__init__()
        self.features, self.precision = features, precision
        first = rows.collect(features, np.arange(min(rows.n_rows, 256)))
        self.is_sparse = sparse.issparse(first)
        self.origin = np.zeros(first.shape[1])
        if not self.is_sparse:
            self.origin += first.mean(axis=0, dtype=np.float64).astype(first.dtype)

    def __call__(self, block: Block) -> Array:
        values = self.features(block)
        return values if self.is_sparse else values - cast(self.origin, values)

    def read(self, block: Block) -> Array:
        return self(block) if self.is_sparse else block.cached(self)


class Design(ABC):
    """The features of a stage with their statistics, kept for as long as they do not change."""

    mean: np.ndarray
    variance: np.ndarray

    def __init__(self, rows: Rows, shifted: Shifted) -> None:
        self.shifted = shifted

    def moved(self, rows: Rows) -> Self:
        """Return the same kind of design for the features as they are now."""
        return type(self)(rows, Shifted(rows, self.shifted.features, self.shifted.precision))

    @abstractmethod
    def times(self, rows: Rows, W: np.ndarray) -> np.ndarray:
        """Return ``C @ W``."""

    def probe_units(self, penalty: np.ndarray) -> np.ndarray:
        """Return a column of each feature's scale under the penalty."""
        return np.sqrt(np.where(self.variance > 0, self.variance + penalty, 1))[:, None]

    @abstractmethod
    def solve(
        self, rows: Rows, cross: np.ndarray, penalty: np.ndarray, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Return W for ``B = cross``; `start` is a guess at it."""

    def precondition(self, rows: Rows, cross: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        """Return a guess at what `solve` returns, with no pass over the rows."""
        return cross / self.probe_units(penalty) ** 2

    def moments(self, rows: Rows, targets: Column) -> Moments:
        def sums(block: Block) -> tuple[Array, Array, Array]:
            A, T = self.shifted.read(block), targets(block)
            weight, double = as_float(block.weight, np.float64), as_float(T, np.float64)
            weighted = cast(block.weight[:, None] * T, A)
            return (weighted.T @ A).T, weight @ double, weight @ (double * double)

        cross, mean, square = rows.map_sum(sums)
        return Moments(cross - np.outer(self.mean, mean), mean, np.maximum(square - mean**2, 0))

    def affine(self, W: np.ndarray, mean: np.ndarray) -> Affine:
        """Return the map with weights W whose outputs have the given mean."""
        return Affine(W, mean - self.mean @ W, self.shifted.origin)

    def adopted(self, other: Affine) -> Affine:
        """Return the same map as `other`, in the form that `affine` gives."""
        origin = self.shifted.origin
        return Affine(other.weight, other.intercept + origin @ other.weight, origin)

    def outputs(self, block: Block, readout: Affine) -> Array:
        """Apply a map made by `affine` to a block's features."""
        A = self.shifted.read(block)
        return cast(A @ cast(readout.weight, A) + cast(readout.bias, A), block.weight)


class Factored(Design):
    """Solves by a cached Cholesky factor: a W step is one pass and two triangular solves."""

    def __init__(self, rows: Rows, shifted: Shifted) -> None:
        super().__init__(rows, shifted)

        def sums(block: Block) -> tuple[Array, Array]:
            root = as_float(block.weight, shifted.precision) ** 0.5
            A = shifted.read(block) * root[:, None]
            gram = A.T @ A
            return gram.toarray() if shifted.is_sparse else gram, cast(root, A) @ A

        self.covariance, self.mean = rows.map_sum(sums)
        square = self.covariance.diagonal().copy()
        self.covariance -= np.outer(self.mean, self.mean)
        self.variance = _variance(square, self.mean)
        # Rounding in the sums can leave eigenvalues this far below zero.
        self._floor = np.finfo(shifted.precision).eps * np.sqrt(len(square))
        self._floor *= np.where(square > 0, square, 1.0)
        self._factored: tuple[np.ndarray, np.ndarray] | None = None

    def __getstate__(self) -> dict[str, Any]:
        # A design travels to workers inside block functions, which solve nothing.
        return {"shifted": self.shifted, "mean": self.mean}

    def times(self, rows: Rows, W: np.ndarray) -> np.ndarray:
        return self.covariance @ W

    def factor(self, penalty: np.ndarray) -> np.ndarray:
        """Return the lower Cholesky factor of ``C + diag(penalty)``."""
        while self._factored is None or not np.array_equal(self._factored[0], penalty):
            matrix = self.covariance.copy()
            matrix.flat[:: len(matrix) + 1] += np.maximum(penalty, self._floor)
            try:
                lower = linalg.cholesky(matrix.T, lower=True, overwrite_a=True)
                self._factored = penalty, lower
            except linalg.LinAlgError:
                self._floor = 4 * self._floor
        return self._factored[1]

    def equivalent_rows(self, cross: np.ndarray, penalty: np.ndarray) -> tuple[Array, Array]:
        """Return a row of features and targets for each feature, which stand for all the rows.

        With ``C + diag(penalty) = L L'``, the rows of L' have the same penalised squared error as
        the data, up to a constant.
        """
        lower = self.factor(penalty)
        scale = np.sqrt(len(lower))
        return scale * lower.T, scale * linalg.solve_triangular(lower, cross, lower=True)

    def solve(
        self, rows: Rows, cross: np.ndarray, penalty: np.ndarray, start: np.ndarray | None = None
    ) -> np.ndarray:
        return linalg.cho_solve((self.factor(penalty), True), cross, check_finite=False)

    precondition = solve


class MatrixFree(Design):
    """Solves by conjugate gradients, all columns in the same passes over the rows."""

    def __init__(self, rows: Rows, shifted: Shifted) -> None:
        super().__init__(rows, shifted)

        def sums(block: Block) -> tuple[Array, Array]:
            A = shifted.read(block)
            weight = as_float(block.weight, np.float64)
            return weight @ cast(A, weight), weight @ cast(A * A, weight)

        self.mean, square = rows.map_sum(sums)
        self.variance = _variance(square, self.mean)

    def times(self, rows: Rows, W: np.ndarray) -> np.ndarray:
        def product(block: Block, W: Array, offset: Array) -> Array:
            A = self.shifted.read(block)
            scores = A @ cast(W, A) - cast(offset, A)
            return A.T @ (cast(block.weight, A)[:, None] * scores)

        return rows.map_sum(product, W.astype(rows.dtype), (self.mean @ W).astype(rows.dtype))

    def solve(
        self, rows: Rows, cross: np.ndarray, penalty: np.ndarray, start: np.ndarray | None = None
    ) -> np.ndarray:
        diagonal = self.variance + penalty
        scaling = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=self.variance > 0)
        # SciPy's solvers take one right-hand side, and so would pass over the rows for each.
        return conjugate_gradients(
            lambda V: (self.times(rows, V.T) + penalty[:, None] * V.T).T,
            cross.T,
            None if start is None else start.T,
            scaling=scaling,
            steps=CG_STEPS if start is None else WARM_CG_STEPS,
            tolerance=CG_TOLERANCE,
        ).T


class Dual(MatrixFree):
    """For fewer rows than features: solves exactly in the rows' span, by Woodbury's identity."""

    def __init__(self, rows: Rows, shifted: Shifted) -> None:
        super().__init__(rows, shifted)
        root = np.sqrt(rows.weights() / rows.total_weight)[:, None]
        self._rows = root * (rows.collect(shifted) - self.mean)
        self._kernel: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"shifted": self.shifted, "mean": self.mean}

    def times(self, rows: Rows, W: np.ndarray) -> np.ndarray:
        return self._rows.T @ (self._rows @ W)

    def solve(
        self, rows: Rows, cross: np.ndarray, penalty: np.ndarray, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Exact for a `cross` in the rows' span, as all moments are."""
        size = penalty.max()
        shape = (penalty / size if penalty.min() > 0 else np.ones_like(penalty))[:, None]
        # One decomposition serves all multiples of a penalty.
        if self._kernel is None or not np.allclose(self._kernel[0], shape, 1e-9, 0):
            scaled = self._rows / np.sqrt(shape.T)
            values, axes = np.linalg.eigh(scaled @ scaled.T)
            alive = values > LEAST_VARIANCE * values[-1]
            self._kernel = shape, values[alive, None], axes[:, alive]
        _, values, axes = self._kernel
        dual = axes.T @ (self._rows @ (cross / shape)) / (values * (values + size))
        return self._rows.T @ (axes @ dual) / shape


def _variance(square: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return each column's variance, exactly zero where it is rounding error."""
    variance = square - mean**2
    return np.where(variance > 1e-6 * square, variance, 0.0)


def make_design(rows: Rows, features: Column) -> Design:
    """Sum up `features`, for the solver that suits their number."""
    shifted = Shifted(rows, features, np.float64)
    if (n_features := len(shifted.origin)) <= MOST_FACTORED:
        return Factored(rows, shifted)
    is_small = rows.n_rows <= MOST_DUAL_ROWS and rows.n_rows * n_features <= MOST_DUAL_ENTRIES
    is_wide = is_small and rows.n_rows < n_features and not shifted.is_sparse
    return (Dual if is_wide else MatrixFree)(rows, shifted)
