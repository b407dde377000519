"""A map applied to every window of a row, and pooled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from jointfit.maps.smooth import Linearization
from jointfit.maps.windows import Layout, Windows
from jointfit.maps.words import linearization
from jointfit.rows import Array, beside, cast, namespace, slice_rows, take_rows, to_host

# Rows are taken in pieces whose windows and codes hold about this many values.
PIECE_ENTRIES = 2**19


class Pool(NamedTuple):
    """The pooled codes of some rows, with their derivative in the windows' codes."""

    output: Array
    pushforward: Callable[[Array], Array]
    pullback: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Pooling:
    """`inner` gives `width` codes for each window of ``(x - mean) / scale``, by channel.

    The output has the codes of the first region, then those of the next. `how` is "mean", "max",
    "root", the square root of the mean, or "both", in which the first half of the codes take their
    mean. A region without a window gives zeros. The share `levelling` of each channel's mean in a
    window is taken from it.
    """

    windows: Windows
    mean: np.ndarray
    scale: np.ndarray
    inner: Any
    width: int
    how: str
    levelling: float = 0.0

    def __call__(self, X: Array) -> Array:
        def outputs(rows: slice) -> Array:
            layout, windows = self.cut(slice_rows(X, rows))
            return self.pool(layout, self.inner(windows)).output

        return namespace(X).concat([outputs(rows) for rows in self.pieces(X.shape[0])])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.windows.shape

    @property
    def n_means(self) -> int:
        return {"max": 0, "both": -(-self.width // 2)}.get(self.how, self.width)

    def pieces(self, n_rows: int) -> Iterator[slice]:
        entries = prod(self.windows.positions) * (self.windows.width + self.width)
        size = max(PIECE_ENTRIES // entries, 1)
        return (slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size))

    def cut(self, X: Array) -> tuple[Layout, Array]:
        """Return the layout of the rows' windows, and those windows, standardised."""
        xp, extents = namespace(X), self.windows.extents(X)
        layout = self.windows.layout(X.shape[0], extents)
        X = (X - self._for_row(self.mean, X)) / self._for_row(self.scale, X)
        if extents is not None and (extents < self.windows.window).any():
            X = xp.where(xp.isnan(X), 0.0, X)
        return layout, self._gathered(layout, X)

    def _for_row(self, channels: np.ndarray, X: Array) -> Array:
        return cast(np.tile(channels, X.shape[1] // len(channels)), X)

    def _gathered(self, layout: Layout, X: Array) -> Array:
        xp = namespace(X)
        frames = xp.reshape(X, (-1, len(self.mean)))
        values = xp.take(frames, beside(layout.frames.ravel(), X), axis=0)
        return self._levelled(xp.reshape(values, (len(layout.frames), -1)))

    def _levelled(self, A: Array) -> Array:
        """Apply `levelling`, which is its own transpose, to rows as wide as a window."""
        if not self.levelling:
            return A
        xp = namespace(A)
        parts = xp.reshape(A, (A.shape[0], -1, len(self.mean)))
        return xp.reshape(parts - self.levelling * xp.mean(parts, axis=1, keepdims=True), A.shape)

    def scattered(self, layout: Layout, R: Array) -> Array:
        """Carry the gradient in the windows back to the rows that they were cut from."""
        n_rows, shape = len(layout.counts) // prod(self.windows.regions), self.windows.shape
        index = (shape[-1] * layout.frames[:, :, None] + np.arange(shape[-1])).ravel()
        sums = np.bincount(index, to_host(self._levelled(R)).ravel(), n_rows * prod(shape))
        return cast((sums.reshape(-1, shape[-1]) / self.scale).reshape(n_rows, -1), R)

    def pool(self, layout: Layout, codes: Array) -> Pool:
        xp, (_, cell, members, counts) = namespace(codes), layout
        shape = (-1, prod(self.windows.regions) * self.width)
        inside = np.arange(members.shape[1]) < counts[:, None]
        shares = cast((inside / np.maximum(counts, 1)[:, None])[:, None, :], codes)

        def by_cell(A: Array) -> Array:
            return xp.reshape(xp.take(A, beside(members.ravel(), A), axis=0), (*members.shape, -1))

        def mean(A: Array) -> Array:
            return (shares @ by_cell(A))[:, 0, :]

        is_mean = beside(np.arange(self.width) < self.n_means, codes)
        if self.how in ("max", "both"):
            pooled = xp.max(by_cell(codes), axis=1) * cast(counts[:, None] > 0, codes)
            pooled = xp.where(is_mean, mean(codes), pooled) if self.n_means else pooled
        else:
            pooled = xp.sqrt(mean(codes)) if self.how == "root" else mean(codes)

        def factors() -> tuple[Array, Array]:
            """A derivative is a factor for the cell, times a mean weighted by any `ties`."""
            if self.how in ("max", "both"):
                ties = cast(is_mean | (codes == take_rows(pooled, cell)), codes)
                return 1 / xp.maximum(mean(ties), 1e-30), ties
            if self.how == "mean":
                return 1.0, None
            # A word that no window has takes the slope of the step to one window.
            step = cast(np.sqrt(np.maximum(counts, 1))[:, None], codes)
            return xp.where(pooled > 0, 0.5 / xp.maximum(pooled, 1e-30), step), None

        def pushforward(V: Array) -> Array:
            outer, ties = factors()
            return xp.reshape(outer * mean(V if ties is None else ties * V), shape)

        def pullback(R: Array) -> Array:
            outer, ties = factors()
            R = outer * xp.reshape(R, pooled.shape) * shares[:, :, 0]
            R = xp.take(R, beside(cell, R), axis=0)
            return R if ties is None else ties * R

        return Pool(xp.reshape(pooled, shape), pushforward, pullback)

    def linearize(self, X: Array) -> Linearization:
        """The windows are cut again for each derivative, since they are too many to keep."""
        xp = namespace(X)

        def pieces(A: Array) -> Iterator[tuple[Array, Layout, Linearization, Pool]]:
            for rows in self.pieces(X.shape[0]):
                layout, windows = self.cut(slice_rows(X, rows))
                local = self.inner.linearize(windows)
                yield slice_rows(A, rows), layout, local, self.pool(layout, local.output)

        def pushforward(V: Array) -> Array:
            parts = [
                pool.pushforward(local.pushforward(self._gathered(layout, part)))
                for part, layout, local, pool in pieces(V / self._for_row(self.scale, V))
            ]
            return xp.concat(parts)

        def pullback(R: Array) -> Array:
            parts = [
                self.scattered(layout, local.pullback(pool.pullback(part)))
                for part, layout, local, pool in pieces(R)
            ]
            return xp.concat(parts)

        return linearization(X, self(X), pushforward, pullback)
