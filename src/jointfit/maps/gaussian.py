"""Gaussian basis functions, and the network that is an affine map of them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.metrics import euclidean_distances

from jointfit.maps.smooth import Affine, Linearization
from jointfit.rows import Array, as_float, cast, namespace, working_dtype

# Lower exponents lead to subnormal float32 products, which many processors take slowly.
LOWEST_EXPONENT = -40.0


@dataclass(frozen=True, eq=False)
class GaussianBasis:
    """``exp(-gamma * ||x - origin - spoke||^2)`` for each row of `spokes`.

    Distances come from one matrix product. Measuring from an origin among the centres keeps a
    large offset from cancelling its digits. Sparse spokes have a zero origin.
    """

    spokes: Array
    origin: np.ndarray
    gamma: float

    @classmethod
    def around(cls, centers: Array, gamma: float) -> "GaussianBasis":
        if sparse.issparse(centers):
            return cls(centers, np.zeros(centers.shape[1], centers.dtype), gamma)
        origin = centers.mean(axis=0, dtype=np.float64).astype(centers.dtype)
        return cls(centers - origin, origin, gamma)

    @property
    def centers(self) -> Array:
        return self.spokes if sparse.issparse(self.spokes) else self.spokes + self.origin

    def __call__(self, X: Array, dtype: type | None = None) -> Array:
        """Return the basis values, in `dtype` if that is given and else in the dtype of X."""
        xp, working = namespace(X), dtype or working_dtype(X)
        if xp is np and (sparse.issparse(X) or sparse.issparse(self.spokes)):
            exponent = -self.gamma * euclidean_distances(X, self.centers, squared=True)
            exponent = exponent.astype(working, copy=False)
        else:
            X, spokes = X - cast(self.origin, X), cast(self.spokes, X)
            # Two more columns let the product add both squared norms, saving two passes.
            left = xp.concat([X, xp.vecdot(X, X)[:, None], xp.ones_like(X[:, :1])], axis=1)
            norms = xp.vecdot(spokes, spokes)[:, None]
            right = xp.concat([2 * spokes, -xp.ones_like(norms), -norms], axis=1)
            exponent = as_float(left, working) @ as_float(float(self.gamma) * right, working).T
        if xp is not np:
            return xp.exp(xp.clip(exponent, LOWEST_EXPONENT, 0.0))
        np.clip(exponent, LOWEST_EXPONENT, 0.0, out=exponent)
        return np.exp(exponent, out=exponent)


@dataclass(frozen=True, eq=False)
class GaussianNetwork:
    """An affine map of Gaussian basis functions."""

    basis: GaussianBasis
    readout: Affine

    def __call__(self, X: Array) -> Array:
        return self._read(self.basis(X))

    def _read(self, values: Array) -> Array:
        return values @ cast(self.readout.weight, values) + cast(self.readout.intercept, values)

    def linearize(self, X: Array) -> Linearization:
        xp = namespace(X)
        values = self.basis(X)
        output = self._read(values)
        weight, spokes = cast(self.readout.weight, X), cast(self.basis.spokes, X)
        X = X - cast(self.basis.origin, X)
        # A basis function's gradient is rate * value * (spoke - x).
        rate = 2 * float(self.basis.gamma)

        def pushforward(V: Array) -> Array:
            return rate * ((values * (V @ spokes.T - xp.vecdot(V, X)[:, None])) @ weight)

        def pullback(R: Array) -> Array:
            demand = values * (R @ weight.T)
            return rate * (demand @ spokes - xp.sum(demand, axis=1, keepdims=True) * X)

        def jacobian() -> Array:
            pairs = xp.reshape(spokes[:, :, None] * weight[:, None, :], (spokes.shape[0], -1))
            towards = xp.reshape(values @ (rate * pairs), (*X.shape, -1))
            swing = rate * (output - cast(self.readout.intercept, X))
            return towards - X[:, :, None] * swing[:, None, :]

        return Linearization(output, pushforward, pullback, jacobian)
