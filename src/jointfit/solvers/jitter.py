"""Augmentation of sequences and images: each row of a minibatch is shifted, scaled and mixed."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from jointfit.rows import Array, beside, cast, namespace

# A channel's gain acts about zero, unless that is further than so many standard deviations away.
MOST_LEVEL = 2.0


@dataclass(frozen=True)
class Jitter:
    """Standard deviations.

    Attributes
    ----------
    shift : float
        In samples or pixels. A row is reflected at its ends.
    gain : float
        Of the logarithm of a factor for all channels.
    mixing : float
        Of the entries of a matrix that is added to the identity, and mixes standardised channels.
    """

    shift: float = 0.0
    gain: float = 0.0
    mixing: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.shift or self.gain or self.mixing)

    def __call__(self, X: Array, windows: Any, channels: tuple[Any, Any], random: Any) -> Array:
        """Change flat rows of the shape of `windows`. `channels` are their mean and scale."""
        xp, n_rows, (*sizes, count) = namespace(X), X.shape[0], windows.shape
        extents = windows.extents(X)
        extents = np.tile(sizes, (n_rows, 1)) if extents is None else extents
        index = np.arange(n_rows)[:, None]
        for size, extent in zip(sizes, extents.T[:, :, None], strict=True):
            shift = np.rint(self.shift * random.standard_normal((n_rows, 1))).astype(int)
            moved = abs(np.arange(size) + shift.clip(1 - extent, extent - 1))
            moved = extent - 1 - abs(extent - 1 - moved)
            moved = np.where(np.arange(size) < extent, moved, np.arange(size))
            index = (size * index[:, :, None] + moved[:, None, :]).reshape(n_rows, -1)
        X = xp.take(xp.reshape(X, (-1, count)), beside(index.ravel(), X), axis=0)
        (mean, scale), matrix = channels, random.standard_normal((n_rows, count, count))
        matrix = (np.eye(count) + self.mixing * matrix) * scale / scale[:, None]
        matrix *= np.exp(self.gain * random.standard_normal((n_rows, 1, 1)))
        origin = cast(mean - scale * levels(mean, scale), X)
        X = (xp.reshape(X, (n_rows, prod(sizes), count)) - origin) @ cast(matrix, X) + origin
        return xp.reshape(X, (n_rows, -1))


def levels(mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return how far each channel's mean lies above the origin of its gain, in units of `scale`."""
    return np.clip(mean / scale, -MOST_LEVEL, MOST_LEVEL)
