"""From fitted `Filters` and `Pooled` steps to the integer reader that stands in for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import log, prod
from typing import Any

import numpy as np

from jointfit.export.lowering.own import coded_map
from jointfit.export.rounding import MOST_OFFSET, Rounder
from jointfit.features.signals import Transposed
from jointfit.integer import arrays
from jointfit.integer.functions import LOG_ONE, MOST
from jointfit.integer.layers import FINE, Rescale
from jointfit.integer.model import IntegerNet
from jointfit.integer.rounding import Branch, NotIntegerError
from jointfit.integer.signals import (
    FRAME_BOUNDS,
    TAP_ZERO,
    Frames,
    Samples,
    SignalReader,
    transposition,
)
from jointfit.maps import Composed
from jointfit.maps.filters import FilterBank, Framing
from jointfit.maps.pooling import Pooling
from jointfit.maps.windows import Windows
from jointfit.rows import in_pieces
from jointfit.stages.glitches import fenced

# Samples saturate at so many times the largest that was seen, from their mean.
HEADROOM = 4
# Whole numbers stay as they are, if their channels' spreads are within this ratio.
LIKE_SPREADS = 4
# In standard deviations, the least and the most that a frame's byte reaches.
FRAME_REACH = 4, 8
MOST_COUNT, PIECE_VALUES = 2**15 - 1, 2**16


def reads_signals(step: Any) -> bool:
    return isinstance(step, Transposed) or isinstance(_map(step), FilterBank | Pooling)


def _map(step: Any) -> Any:
    return getattr(step, "_model", None)


@dataclass(frozen=True)
class SignalRounder(Rounder):
    """For a chain whose first step `reads_signals`. `start` stands in for such steps."""

    start: tuple[SignalReader, Branch] | None = None

    def started(self, rest: list[Any], X: Any) -> tuple[SignalReader, Branch]:
        """Return the `start`, and take the steps that it stands for out of `rest`."""
        is_transposed = isinstance(rest[0], Transposed) and bool(rest.pop(0))
        bank = _map(rest.pop(0)) if isinstance(_map(rest[0]), FilterBank) else None
        pooled = rest.pop(0) if rest and isinstance(_map(rest[0]), Pooling) else None
        return _start(
            bank, pooled, fenced(np.asarray(X, float)), self.takes_integers, is_transposed
        )

    def net(self, steps: Sequence[Any], X: Any, kind: str, n_output_steps: int) -> IntegerNet:
        start = self.started(rest := [*steps], X)
        count = len(steps) - len(rest)
        if 0 < n_output_steps < count:
            raise NotIntegerError("it keeps no frames for transform to give")
        rounder = replace(self, start=start)
        return Rounder.net(rounder, rest, start[1].real, kind, n_output_steps - count)

    def _start(self, scaler: Any, X: Any, chains: list[list[Any]]) -> Any:
        return self.start


def _start(
    bank: Any, pooled: Any, X: np.ndarray, are_whole: bool, is_transposed: bool
) -> tuple[SignalReader, Branch]:
    pooling = _map(pooled)
    streams, windows = bank is not None, pooling and pooling.windows
    if bank is None:
        framing = Framing.plain(windows.shape)
        bank = FilterBank(framing, pooling.mean, pooling.scale, np.zeros((framing.n_taps, 0)), 1.0)
    framing, given = bank.framing, X
    windows = windows or replace(
        Windows.of((framing.n_frames, framing.width)), regions=(framing.n_frames,)
    )
    fills_gaps = pooling is not None and len(windows.window) == 1
    if not fills_gaps and np.isnan(X).any():
        raise NotIntegerError("its rows have padding")
    if max(framing.frame, (framing.n_frames + 1) * framing.width, framing.n_taps) > MOST_COUNT:
        raise NotIntegerError(f"its frames have over {MOST_COUNT:,} values")
    if pooling is not None and (pooling.levelling or not isinstance(pooling.inner, Composed)):
        raise NotIntegerError("only a Dense on windows as they are is pooled in integers")
    X = X[:, transposition(framing.shape)] if is_transposed else X
    samples = _samples(bank, X, are_whole)
    frames, unit, bound = _frames(bank, samples)
    real = bank(X).reshape(-1, framing.width)
    by_frame = partial(framing.by_frame, arrays, of_sample=samples.forward, of_frame=frames.forward)
    whole = in_pieces(by_frame, X, size := PIECE_VALUES // X.shape[1]).reshape(real.shape)
    mean, scale = (pooling.mean, pooling.scale) if pooling and streams else (0.0, 1.0)
    if pooling is None:
        mean, scale = real.mean(axis=0), np.where(np.ptp(real, axis=0) > 0, real.std(axis=0), 1.0)
    real, is_whole = (real - mean) / scale, ~np.isnan(real[:, 0])
    branch = Branch(whole[is_whole], real[is_whole], unit / scale, bound)
    step = np.clip(1.25 * abs(branch.real).max(), *FRAME_REACH) / FRAME_BOUNDS[1]
    branch.rescale(step, FINE, bounds=FRAME_BOUNDS)
    (rescale,), real = branch.layers, real.reshape(len(X), -1)
    assert isinstance(rescale, Rescale)
    if pooling is None:
        layers, unit, bound = [], step * scale, np.full(framing.width, 128.0)
        real = bank(X)
    else:
        whole = rescale.forward(arrays, whole).reshape(real.shape)
        branch = _on_windows(whole, real, windows, step)
        branch.extend(coded_map(pooled).inner.maps)
        layers, unit, bound = branch.layers, branch.unit, branch.bound
        real = replace(pooling, mean=0 * pooling.mean, scale=0 * pooling.scale + 1)(real)
    n_means = pooling.n_means if pooling else 0
    flags = fills_gaps, are_whole, is_transposed, streams
    reader = SignalReader(samples, frames, rescale, windows, tuple(layers), n_means, *flags)
    unit, bound = (np.tile(one, prod(windows.regions)) for one in (unit, bound))
    return reader, Branch(
        in_pieces(partial(reader.forward, arrays), given, size), real, unit, bound
    )


def _on_windows(whole: np.ndarray, real: np.ndarray, windows: Windows, unit: float) -> Branch:
    """Return the branch whose rows are the windows. A short row's is filled up with zeros."""
    starts, offsets = windows.places
    whole, real = (one[:, starts[:, None] + offsets] for one in (whole, real))
    is_kept = ~np.isnan(real).any(axis=2) | (starts == 0)
    whole, real = np.where(np.isnan(real), 0, whole)[is_kept], np.nan_to_num(real[is_kept])
    return Branch(whole, real, np.full(len(offsets), unit), np.full(len(offsets), 128.0))


def _samples(bank: FilterBank, X: np.ndarray, are_whole: bool) -> Samples:
    """The channels get like spreads, since a filter's taps share their step."""
    mean, scale = bank.mean, bank.scale
    limit = min(2**15, 2 * MOST // (2 * TAP_ZERO * bank.framing.n_taps)) - 1
    if are_whole and limit == 2**15 - 1 and scale.max() < LIKE_SPREADS * scale.min():
        zeros = np.zeros(len(mean), np.int64)
        return Samples(zeros, zeros, np.rint(mean).astype(np.int64), limit)
    peak = max(np.nanmax(abs(X.reshape(-1, len(mean)) - mean) / scale), 1)
    exponent = np.floor(np.log2(limit / (HEADROOM * min(peak, 64) * scale)))
    if not are_whole and (abs(mean) / scale).max() > MOST_OFFSET:
        raise NotIntegerError("a channel's offset leaves a float too few digits")
    exponent = np.minimum(exponent, 28 - np.frexp(mean)[1].clip(-100) if mean.any() else exponent)
    offset = np.rint(mean * 2**exponent).astype(np.int64)
    return Samples(exponent.astype(np.int64), offset, 0 * offset, limit)


def _frames(bank: FilterBank, samples: Samples) -> tuple[Frames, np.ndarray, np.ndarray]:
    """Return them with the unit and the bound of each of their values."""
    framing, units = bank.framing, 0.5**samples.exponent / bank.scale
    taps, size = framing.centred(np.asarray(bank.taps)), samples.limit + 1
    if framing.is_shared:  # each channel then has its own floor
        factors = units[:, None]
    else:
        taps, factors = taps * np.tile(units, framing.length)[:, None], np.ones((1, 1))
    steps = np.maximum(abs(taps).max(axis=0), 1e-300) / (TAP_ZERO - 2)
    # Rounding the running sums keeps those of each channel at zero.
    sums = np.cumsum((taps / steps).reshape(framing.length, -1), axis=0) if taps.size else taps
    codes = np.diff(np.rint(sums), axis=0, prepend=0).reshape(taps.shape).astype(np.int64)
    reach = size * framing.n_positions * abs(codes).sum(axis=0).max(initial=0)
    shift = max(int(reach).bit_length() - 29, 0)
    floor = bank.floor * framing.n_positions / (factors * steps * 2**shift).ravel()
    # Five significant bits will do, and take less room.
    coarse = 2.0 ** np.maximum(np.frexp(floor.min(initial=MOST))[1] - 5, 0)
    floor = np.clip(np.rint(floor / coarse) * coarse, 1, MOST // 4).astype(np.int64)
    unit = np.append(np.full(framing.n_logs, log(2) / LOG_ONE), units / framing.frame)
    bound = np.repeat([31 * LOG_ONE, size * framing.frame], [framing.n_logs, framing.n_channels])
    return Frames(framing, codes, shift, floor), unit, 1.0 * bound
