"""The windows of sequences and images, and the regions that they are pooled in."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple, Self

import numpy as np

from jointfit.rows import Array, namespace, to_host


class Layout(NamedTuple):
    """Where the windows of some rows are. A cell is one region of one row."""

    frames: np.ndarray
    """For each window, the frames or pixels in it, numbered on from one row to the next."""
    cell: np.ndarray
    """For each window, its cell."""
    members: np.ndarray
    """For each cell, its windows. The last is repeated to fill the longest cell's length."""
    counts: np.ndarray
    """For each cell, the number of its windows."""


@dataclass(frozen=True)
class Windows:
    """`shape` ends with the channels. The other three have an entry for each axis before those.

    A row's extent along an axis is its length less the padding. Window p of the n that fit in it
    belongs to region ``p * regions // n``. A row that is shorter than a window has one.
    """

    shape: tuple[int, ...]
    window: tuple[int, ...]
    stride: tuple[int, ...]
    regions: tuple[int, ...]

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> Self:
        """Return those of one frame or pixel each."""
        ones = (1,) * (len(shape) - 1)
        return cls(shape, ones, ones, ones)

    @property
    def width(self) -> int:
        """The number of values in a window."""
        return prod(self.window) * self.shape[-1]

    @property
    def positions(self) -> tuple[int, ...]:
        """The number of windows along each axis of a row without padding."""
        return tuple(map(int, self._fitting(np.array(self.shape[:-1]))))

    @property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each window begins in a flat row, and where its values lie from there."""
        frames, count = self.layout(1, None).frames, self.shape[-1]
        return count * frames[:, 0], (count * frames[0, :, None] + np.arange(count)).ravel()

    def _fitting(self, extents: np.ndarray) -> np.ndarray:
        return np.maximum((extents - self.window) // self.stride, 0) + 1

    def extents(self, X: Array) -> np.ndarray | None:
        """Return each flat row's extents, or None if no row is padded. Raise at any other NaN."""
        xp = namespace(X)
        if not xp.any(gaps := xp.isnan(X)):
            return None
        gaps, axes = to_host(gaps).reshape(-1, *self.shape), range(1, len(self.shape))
        # Each axis is measured along its first line, and the rest of the row must agree.
        inside, extents = np.ones(1, bool), []
        for axis in axes:
            line = gaps[:, *(slice(None) if one == axis else 0 for one in axes), 0]
            extents.append(line.shape[1] - line.sum(axis=1))
            within = np.arange(line.shape[1]) < extents[-1][:, None]
            inside = inside & np.expand_dims(within, [one for one in axes if one != axis])
        if (gaps == inside[..., None]).any():
            raise ValueError(
                "X has a NaN that is not padding. Padding is whole frames of NaN at the end of a "
                "row or, in an image, whole lines at the bottom and the right. Fill the other "
                f"gaps, and check that shape={self.shape} has the channels last."
            )
        if not extents[0].all():
            raise ValueError("X has a row that is all NaN, and so has no window. Remove it.")
        return np.column_stack(extents)

    def layout(self, n_rows: int, extents: np.ndarray | None) -> Layout:
        """Lay out the windows of rows with these extents."""
        if extents is None:
            return _unpadded_layout(self, n_rows)
        fitting, places = self._fitting(extents), _grid(self.positions)
        row, place = np.nonzero((places < fitting[:, :, None]).all(axis=1))
        places, n_regions = places[:, place], prod(self.regions)
        region = places * np.array(self.regions)[:, None] // fitting[row].T
        cell = row * n_regions + np.ravel_multi_index(tuple(region), self.regions)
        sizes, corners = self.shape[:-1], places * np.array(self.stride)[:, None]
        firsts = row * prod(sizes) + np.ravel_multi_index(tuple(corners), sizes)
        frames = firsts[:, None] + np.ravel_multi_index(tuple(_grid(self.window)), sizes)
        counts = np.bincount(cell, minlength=n_rows * n_regions)
        ends = np.cumsum(counts)
        ranks = np.minimum((ends - counts)[:, None] + np.arange(counts.max()), ends[:, None] - 1)
        return Layout(frames, cell, np.argsort(cell, kind="stable")[ranks], counts)


@lru_cache(maxsize=4)
def _unpadded_layout(windows: Windows, n_rows: int) -> Layout:
    return windows.layout(n_rows, np.tile(windows.shape[:-1], (n_rows, 1)))


def _grid(sizes: tuple[int, ...]) -> np.ndarray:
    """Return the points of a grid in C order, with a row for each axis."""
    return np.indices(sizes).reshape(len(sizes), -1)
