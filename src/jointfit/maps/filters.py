"""A filter bank, whose outputs are the logarithms of its magnitudes in each frame of a sequence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from jointfit.maps.pooling import PIECE_ENTRIES
from jointfit.maps.smooth import Linearization
from jointfit.maps.windows import Windows
from jointfit.maps.words import linearization
from jointfit.rows import Array, beside, cast, namespace, slice_rows, to_host


@dataclass(frozen=True)
class Framing:
    """Where the filters lie in a row of this `shape`, which is (samples, channels).

    The frames end with the row, and no filter reaches out of its frame. So a stream can finish
    each frame once, and still agree with every window that holds it.

    Attributes
    ----------
    frame, length, stride : int
        In samples: of a frame, of a filter, and from one of its positions to the next.
    is_shared : bool
        Whether each filter is applied to every channel apart, or reads them all.
    """

    shape: tuple[int, ...]
    n_filters: int
    frame: int
    length: int
    stride: int
    is_shared: bool

    @classmethod
    def plain(cls, shape: tuple[int, ...]) -> Self:
        """Return that which passes on every sample or pixel."""
        return cls((prod(shape[:-1]), shape[-1]), 0, 1, 1, 1, False)

    @property
    def n_channels(self) -> int:
        return self.shape[1]

    @property
    def n_frames(self) -> int:
        return self.shape[0] // self.frame

    @property
    def skipped(self) -> int:
        """The samples before the first frame."""
        return self.shape[0] % self.frame

    @property
    def n_positions(self) -> int:
        return (self.frame - self.length) // self.stride + 1

    @property
    def n_copies(self) -> int:
        return self.n_channels if self.is_shared else 1

    @property
    def n_taps(self) -> int:
        return self.length * self.n_channels // self.n_copies

    @property
    def n_logs(self) -> int:
        return self.n_copies * self.n_filters

    @property
    def width(self) -> int:
        """A frame's outputs: the logarithms, by channel if they are shared, and then the means."""
        return self.n_logs + self.n_channels

    @property
    def work(self) -> int:
        """The multiplications for one row."""
        return self.n_frames * self.n_positions * self.n_logs * self.n_taps

    @property
    def reads(self) -> np.ndarray:
        """The places in a flat frame that filters read, of shape (positions, copies, taps)."""
        starts = self.stride * self.n_channels * np.arange(self.n_positions)
        taps = np.arange(self.length * self.n_channels).reshape(-1, self.n_copies).T
        return starts[:, None, None] + taps

    def centred(self, taps: Array) -> Array:
        """Return the columns of `taps`, less their means in each channel."""
        xp = namespace(taps)
        parts = xp.reshape(taps, (self.length, taps.shape[0] // self.length * taps.shape[1]))
        return xp.reshape(parts - xp.mean(parts, axis=0), taps.shape)

    def counts(self, X: Array) -> np.ndarray | None:
        """Return how many frames of each flat row are whole, or one. None: no row is padded."""
        extents = Windows.of(self.shape).extents(X)
        return None if extents is None else ((extents[:, 0] - self.skipped) // self.frame).clip(1)

    # The exports and the integer model share these. `ops` is `graph.operations` or its like.

    def whole_frames(self, ops: Any, x: Any, allows_padding: bool) -> tuple[Any, Any]:
        """Return the rows, refused if they have another NaN than padding, and their `counts`."""
        present = 1 - ops.apply("is_nan", x)
        extent = ops.reduce(present * (ops.places(self.shape, 0) + 1), "max")
        least = ops.apply("max", extent, 1 if allows_padding else self.shape[0]) * self.n_channels
        x = ops.guarded(x, ops.apply("greater", least, ops.reduce(present, "sum")))
        return x, ops.apply("max", ops.apply("floor", (extent - self.skipped) / self.frame), 1)

    def by_frame(self, ops: Any, x: Any, of_sample: Any, of_frame: Any) -> Any:
        """Apply one function of `ops` and a vector to each sample, and another to each frame."""
        count, size = self.n_channels, self.frame * self.n_channels
        samples = count * np.arange(self.frame), np.arange(count)

        def code(frame: Any) -> Any:
            return of_frame(ops, ops.sliding(frame, *samples, lambda x: of_sample(ops, x)))

        starts = self.skipped * count + size * np.arange(self.n_frames)
        return ops.sliding(x, starts, np.arange(size), code)

    def summarised(self, ops: Any, frame: Any, sizes: Any, logs: Any) -> Any:
        """Return the `logs` of the summed `sizes` of what filters read, then the channels' sums."""
        count, (first, *_), parts = self.n_channels, self.reads, []

        def totals(x: Any) -> Any:
            return ops.sliding(x, self.reads[:, 0, 0], first[0], sizes, adds=True)

        if self.n_filters:
            offsets = np.arange(self.frame * count - self.n_copies + 1)
            parts.append(logs(ops.sliding(frame, first[:, 0], offsets, totals)))
        starts = count * np.arange(self.frame)
        return ops.concat(
            [*parts, ops.sliding(frame, starts, np.arange(count), lambda x: x, adds=True)]
        )


class Filtering(NamedTuple):
    """The outputs for some rows, with their derivatives."""

    output: Array
    pushforward: Callable[[Array], Array]
    pullback: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    """From the outputs' gradient, that in the taps."""


@dataclass(frozen=True, eq=False)
class FilterBank:
    """``log(floor + mean(abs(filter * z)))`` and ``mean(z)`` for each frame.

    Here ``z = (x - mean) / scale``.
    `taps` has a column for each filter, whose entries run over the channels within each sample. A
    filter is applied less its mean, so no offset reaches it. A frame with padding gives NaN, but
    the first is filled up with `mean`.
    """

    framing: Framing
    mean: np.ndarray
    scale: np.ndarray
    taps: Any
    floor: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.framing.shape

    def __call__(self, X: Array) -> Array:
        parts = [self.filter(slice_rows(X, rows)).output for rows in self.pieces(X.shape[0])]
        return namespace(X).concat(parts)

    def pieces(self, n_rows: int) -> Iterator[slice]:
        framing = self.framing
        each = framing.n_positions * framing.n_copies * (framing.n_taps + framing.n_filters)
        size = max(PIECE_ENTRIES // (framing.n_frames * each), 1)
        return (slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size))

    def _frames(self, X: Array) -> Array:
        framing, xp = self.framing, namespace(X)
        X = X[:, framing.skipped * framing.n_channels :]
        return xp.reshape(X, (-1, framing.frame * framing.n_channels))

    def filter(self, X: Array) -> Filtering:
        xp, framing, n_rows = namespace(X), self.framing, X.shape[0]
        mean, scale = (cast(np.tile(one, framing.frame), X) for one in (self.mean, self.scale))
        Z, counts = (self._frames(X) - mean) / scale, framing.counts(X)
        if counts is not None:
            Z = xp.where(xp.isnan(Z), 0.0, Z)
            is_whole = beside((np.arange(framing.n_frames) < counts[:, None]).reshape(-1, 1), X)
        taps, reads = cast(framing.centred(np.asarray(self.taps)), X), framing.reads.ravel()
        by_position = Z.shape[0], framing.n_positions, framing.n_logs
        averaging = cast(np.tile(np.eye(framing.n_channels), (framing.frame, 1)) / framing.frame, X)

        def stretches(Z: Array) -> Array:
            return xp.reshape(xp.take(Z, beside(reads, Z), axis=1), (-1, framing.n_taps))

        def filtered(A: Array) -> Array:
            return xp.reshape(A @ taps, by_position)

        def whole(outputs: Array, otherwise: float) -> Array:
            return outputs if counts is None else xp.where(is_whole, outputs, otherwise)

        def joined(logs: Array, Z: Array, otherwise: float) -> Array:
            outputs = whole(xp.concat([logs, Z @ averaging], axis=1), otherwise)
            return xp.reshape(outputs, (n_rows, -1))

        Y = filtered(A := stretches(Z))
        sizes = xp.mean(xp.abs(Y), axis=1) + self.floor

        def pushforward(V: Array) -> Array:
            V = self._frames(V) / scale
            return joined(xp.mean(xp.sign(Y) * filtered(stretches(V)), axis=1) / sizes, V, 0.0)

        def apart(R: Array) -> tuple[Array, Array]:
            """Return the gradient in the filters' outputs, and in the means."""
            R = whole(xp.reshape(R, (-1, framing.width)), 0.0)
            in_sizes = R[:, : framing.n_logs] / (sizes * framing.n_positions)
            in_outputs = xp.sign(Y) * in_sizes[:, None, :]
            return xp.reshape(in_outputs, (A.shape[0], framing.n_filters)), R[:, framing.n_logs :]

        def pullback(R: Array) -> Array:
            in_outputs, in_means = apart(R)
            index = (Z.shape[1] * np.arange(Z.shape[0])[:, None] + reads).ravel()
            sums = np.bincount(index, to_host(in_outputs @ taps.T).ravel(), Z.shape[0] * Z.shape[1])
            slopes = (cast(sums.reshape(Z.shape), X) + in_means @ averaging.T) / scale
            skipped = xp.zeros_like(X[:, : framing.skipped * framing.n_channels])
            slopes = xp.concat([skipped, xp.reshape(slopes, (n_rows, -1))], axis=1)
            return xp.where(xp.isnan(X), 0.0, slopes)

        def slope(R: Array) -> Array:
            return framing.centred(A.T @ apart(R)[0])

        return Filtering(joined(xp.log(sizes), Z, np.nan), pushforward, pullback, slope)

    def linearize(self, X: Array) -> Linearization:
        """The rows are filtered again for each derivative, since all that is too much to keep."""

        def by_pieces(name: str) -> Callable[[Array], Array]:
            return lambda A: namespace(X).concat(
                [
                    getattr(self.filter(slice_rows(X, rows)), name)(slice_rows(A, rows))
                    for rows in self.pieces(X.shape[0])
                ]
            )

        return linearization(X, self(X), by_pieces("pushforward"), by_pieces("pullback"))
