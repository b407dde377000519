"""A unit that is applied to every window of a row, as the chain rule trains it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np

from jointfit.maps.pooling import Pooling
from jointfit.rows import Array, namespace, slice_rows
from jointfit.solvers.span import Gradients, Parameters, Unit, Visit


@dataclass(frozen=True, eq=False)
class PooledUnit(Unit):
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

    def forward(self, parameters: Parameters, X: Array, random: Any = None) -> Visit:
        """Of many rows, the windows are made piece by piece, and again in the backward pass."""
        xp, pieces = namespace(X), list(self.pooling.pieces(X.shape[0]))
        if len(pieces) == 1:
            return self._visit(parameters, X, random)
        seed = None if random is None else int(random.integers(2**31))

        def visit(rows: slice) -> Visit:
            # Both passes must draw the same noise.
            own = None if seed is None else np.random.default_rng([seed, rows.start])
            return self._visit(parameters, slice_rows(X, rows), own)

        def backward(grad_output: Array) -> Gradients:
            def of_piece(rows: slice) -> Gradients:
                return visit(rows).backward(slice_rows(grad_output, rows))

            totals = of_piece(pieces[0])[0]
            for rows in pieces[1:]:
                totals = {name: totals[name] + part for name, part in of_piece(rows)[0].items()}
            return totals, lambda: xp.concat([of_piece(rows)[1]() for rows in pieces])

        return Visit(xp.concat([visit(rows).output for rows in pieces]), backward, X)

    def _visit(self, parameters: Parameters, X: Array, random: Any) -> Visit:
        layout, windows = self.pooling.cut(X)
        visit = self.inner.forward(parameters, windows, random)
        after = self.inner.after.linearize(visit.output)
        pool = self.pooling.pool(layout, after.output)

        def backward(grad_output: Array) -> tuple[Parameters, Callable[[], Array]]:
            gradients, onward = visit.backward(after.pullback(pool.pullback(grad_output)))
            return gradients, lambda: self.pooling.scattered(layout, onward())

        return Visit(pool.output, backward, X)
