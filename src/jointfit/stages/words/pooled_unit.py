"""A unit that is applied to every window of a row, as the chain rule trains it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np

from jointfit.maps.pooling import Pooling
from jointfit.rows import Array
from jointfit.solvers.layout import POOL, SHARES, UNFOLD, KernelLayer
from jointfit.solvers.span import Parameters, Unit, Visit, with_activation
from jointfit.stages.words.shaped import ShapedUnit
from jointfit.stages.words.units import SoftWords


@dataclass(frozen=True, eq=False)
class PooledUnit(ShapedUnit):
    """It has the parameters of `inner`, which takes the place of the map in `pooling`."""

    pooling: Pooling
    inner: Unit

    def parameters(self) -> Parameters:
        return self.inner.parameters()

    def with_parameters(self, parameters: Parameters) -> Self:
        return replace(self, inner=self.inner.with_parameters(parameters))

    def ridges(self) -> Parameters:
        return self.inner.ridges()

    @property
    def work(self) -> int:
        return prod(self.pooling.windows.positions) * self.inner.work

    def scales(self, visit: Visit, weight: np.ndarray) -> Parameters:
        X = visit.features
        windows = self.pooling.cut(X[next(self.pooling.pieces(len(X)))])[1]
        shares = np.full(len(windows), 1 / len(windows))
        return self.inner.scales(self.inner.forward(self.parameters(), windows), shares)

    def layers(self, *, is_sparse: bool) -> list[KernelLayer]:
        inner, pooling = self.inner, self.pooling
        if not (layers := with_activation(inner, inner.layers(is_sparse=False))):
            if not isinstance(inner, SoftWords):
                return []
            layers = [KernelLayer(SHARES, "words", "log_gamma")]
        pooling = replace(pooling, inner=getattr(inner, "coder", None))
        noise = getattr(inner, "deviation", inner.noise)
        unfold = KernelLayer(UNFOLD, function=pooling, noise=noise)
        return [unfold, *layers, KernelLayer(POOL, function=pooling)]

    def _pieces(self, n_rows: int) -> Iterator[slice]:
        return self.pooling.pieces(n_rows)

    def _visit(self, parameters: Parameters, X: Array, random: Any) -> Visit:
        if random is not None and self.jitter:
            X = self.jitter(
                X, self.pooling.windows, (self.pooling.mean, self.pooling.scale), random
            )
        layout, windows = self.pooling.cut(X)
        visit = self.inner.forward(parameters, windows, random)
        after = self.inner.after.linearize(visit.output)
        pool = self.pooling.pool(layout, after.output)

        def backward(grad_output: Array) -> tuple[Parameters, Callable[[], Array]]:
            gradients, onward = visit.backward(after.pullback(pool.pullback(grad_output)))
            return gradients, lambda: self.pooling.scattered(layout, onward())

        return Visit(pool.output, backward, X)
