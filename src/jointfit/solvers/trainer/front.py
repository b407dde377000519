"""Lays out the layers that read sequences or images, and their rows, for the kernels."""

from dataclasses import astuple
from math import prod
from typing import Any

import numpy as np

from jointfit.maps.filters import Framing
from jointfit.maps.pooling import Pooling
from jointfit.maps.windows import Windows
from jointfit.solvers.jitter import Jitter, levels
from jointfit.solvers.layout import FlatFilters, FlatPooling, FlatWindows

# Where nothing is pooled, the kernels still want arguments of the same types.
UNUSED = Pooling(Windows.of((1, 1)), np.zeros(1), np.ones(1), None, 1, "mean")


def front_of(
    bank: Any, pooling: Any, noise: Any, jitter: Jitter, X: np.ndarray
) -> FlatWindows | None:
    """Describe a `FilterBank`, a `Pooling` with `noise` on its windows, or one before the other.

    None: the kernels cannot take them, or the padding of the rows X.
    """
    first = bank or pooling
    shape = bank.framing.shape if bank else pooling.windows.shape
    framing = bank.framing if bank else Framing.plain(shape)
    extents = Windows.of(shape).extents(X) if X.dtype.kind == "f" else None
    if extents is not None and (len(shape) > 2 or not pooling):
        return None
    if bank and pooling and pooling.levelling:
        return None
    extents = np.full(len(X), shape[0]) if extents is None else extents[:, 0]
    lengths = ((extents - framing.skipped) // framing.frame).clip(1)
    numbers: list[Any] = [int(getattr(framing, name)) for name in FlatFilters._fields[:-1]]
    numbers.append(np.float32(bank.floor if bank else 1))
    return FlatWindows(
        np.require(X.ravel() if X.dtype == np.int16 else (), np.int16, ["C", "W"]),
        extents.astype(np.int64),
        prod(shape[1:-1]),
        _singles(first.mean),
        _singles(1 / first.scale),
        _singles(levels(first.mean, first.scale)),
        tuple(_singles(astuple(jitter))),
        FlatFilters(*numbers),
        _pooling(pooling or UNUSED, noise, lengths, is_first=not bank),
    )


def _singles(values: Any) -> np.ndarray:
    return np.array(values, np.float32)


def _pooling(pooling: Pooling, noise: Any, lengths: np.ndarray, *, is_first: bool) -> FlatPooling:
    windows, count = pooling.windows, pooling.windows.shape[-1]
    (starts, offsets), (distinct, kinds) = windows.places, np.unique(lengths, return_inverse=True)
    regions = np.full((len(distinct), len(starts)), -1)
    for line, length in zip(regions, distinct, strict=True):
        cell = windows.layout(1, np.array([[length, *windows.shape[1:-1]]])).cell
        line[: len(cell)] = cell
    mean, slope = pooling.mean[offsets % count], 1 / pooling.scale[offsets % count]
    if is_first:  # the rows come standardised
        mean, slope = 0 * mean, 0 * slope + 1
    return FlatPooling(
        starts,
        offsets,
        _singles(mean + getattr(pooling.inner, "origin", 0.0) / slope),
        _singles(slope),
        _singles(0 * mean + (0 if noise is None else noise)),
        lengths * prod(windows.shape[1:]),
        kinds.astype(np.int64),
        regions,
        pooling.n_means,
        pooling.how == "root",
        count,
        np.float32(pooling.levelling),
    )
