"""Kernels for the layers that read sequences and images. Activations are as in `passes`.

Between `unfold` and `pool`, each window of each row is a column: first all rows' first windows.
"""

import math

import numpy as np

from jointfit.compiler import part_of_kernel
from jointfit.solvers.layout import FlatFilters, FlatPooling, FlatRows, FlatWindows

ZERO, ONE = np.float32(0), np.float32(1)


@part_of_kernel
def matrix_at(flat: np.ndarray, start: int, n_rows: int, n_columns: int) -> np.ndarray:
    return flat[start : start + n_rows * n_columns].reshape(n_rows, n_columns)


@part_of_kernel
def _reflected(place: int, extent: int) -> int:
    return extent - 1 - abs(extent - 1 - abs(place))


@part_of_kernel
def _shifted(front: FlatWindows, sample: FlatRows, row: int, at: int, out: np.ndarray) -> None:
    """Write a row, moved by the draws `at` a place. Its padding becomes the channels' means."""
    count, n_columns, extent = front.mean.size, front.n_columns, front.extents[row]
    shift, start, width = front.jitter[0], row * out.size, n_columns * count
    down = min(max(round(shift * sample.noise[at]), 1 - extent), extent - 1)
    across = min(max(round(shift * sample.noise[at + 1]), 1 - n_columns), n_columns - 1)
    t = 0
    while t < extent * n_columns:
        # All that is not reflected is one run.
        line, column = divmod(t, n_columns)
        source = _reflected(line + down, extent) * n_columns + _reflected(
            column + across, n_columns
        )
        run = min(n_columns - column, n_columns - column - across) if column + across >= 0 else 1
        if n_columns == 1 and line + down >= 0:
            run = min(extent - line, extent - line - down)
        first, to, size = np.uint64(start + source * count), np.uint64(t * count), max(run, 1)
        for j in range(np.uint64(size * count if front.samples.size else 0)):
            out[to + j] = front.samples[first + j]
        for j in range(np.uint64(0 if front.samples.size else size * count)):
            out[to + j] = sample.values[first + j]
        t += size
    for t in range(extent * width, out.size, count):
        for c in range(count):
            out[t + c] = front.mean[c]


@part_of_kernel
def _standardise(front: FlatWindows, noise: np.ndarray, offsets: np.ndarray, X: np.ndarray) -> None:
    """Standardise the frames, and give each row's its own gain and mixing of the channels."""
    (_, gain, mixing), count, n_columns = front.jitter, front.mean.size, X.shape[1]
    n_read, n_frames = count if mixing else 1, n_columns // offsets.size
    weights, Z = np.empty((count, n_read, n_columns), np.float32), X[:count].copy()
    for b, at in enumerate(offsets):
        factor = np.float32(math.exp(gain * noise[at + 2]))
        for c in range(count):
            for k in range(n_read):
                weight = mixing * noise[(at + 3 + c * count + k) % noise.size]
                weight += ONE if k == c or not mixing else ZERO
                for i in range(b * n_frames, (b + 1) * n_frames):
                    weights[c, k, i] = factor * weight
    for first in range(0, len(X), count):
        for c in range(count):
            line, z, level = X[first + c], Z[c], front.levels[c]
            mean, slope = front.mean[c], front.slope[c]
            for i in range(n_columns):
                z[i] = (line[i] - mean) * slope + level
                line[i] = -level
        for c in range(count):
            for k in range(n_read):
                line, z, own = X[first + c], Z[k if mixing else c], weights[c, k]
                for i in range(n_columns):
                    line[i] += own[i] * z[i]


@part_of_kernel
def _space(bank: FlatFilters, size: int, space: np.ndarray) -> tuple:
    """Return the frames as columns, the filters' outputs, and their mean sizes."""
    n_columns, n_logs = size * bank.n_frames, bank.n_filters * bank.n_copies
    X = matrix_at(space, 0, bank.frame * bank.n_channels, n_columns)
    Y = matrix_at(space, X.size, bank.n_positions, n_logs * n_columns)
    return X, Y, matrix_at(space, X.size + Y.size, n_logs, n_columns)


@part_of_kernel
def _stretch(bank: FlatFilters, X: np.ndarray, position: int) -> np.ndarray:
    """Return what the filters read at a position. Shared ones take channels for more columns."""
    start = position * bank.stride * bank.n_channels * X.shape[1]
    return matrix_at(X.ravel(), start, bank.n_taps, bank.n_copies * X.shape[1])


@part_of_kernel
def _centre(bank: FlatFilters, taps: np.ndarray) -> None:
    by_sample = matrix_at(taps.ravel(), 0, bank.length, taps.size // bank.length)
    for j in range(by_sample.shape[1]):
        mean = ZERO
        for t in range(bank.length):
            mean += by_sample[t, j]
        for t in range(bank.length):
            by_sample[t, j] -= mean / np.float32(bank.length)


@part_of_kernel
def filtered(
    front: FlatWindows,
    sample: FlatRows,
    batch: np.ndarray,
    taps: np.ndarray,
    space: np.ndarray,
    out: np.ndarray,
) -> None:
    """Draw the rows, and write what `maps.filters.FilterBank` gives for them."""
    bank, size = front.bank, batch.shape[1]
    (X, Y, sizes), count, n_frames = _space(bank, size, space), bank.n_channels, bank.n_frames
    row = np.empty(bank.skipped * count + n_frames * len(X), np.float32)
    for b in range(size):
        _shifted(front, sample, batch[0, b], batch[1, b], row)
        for j in range(len(X)):
            line, start = X[j], np.uint64(bank.skipped * count + j)
            for k in range(np.uint64(n_frames)):
                line[np.uint64(b * n_frames) + k] = row[start + k * np.uint64(len(X))]
    _standardise(front, sample.noise, batch[1], X)
    centred, total = taps.copy(), sizes.ravel()
    _centre(bank, centred)
    total[:] = ZERO
    for position in range(bank.n_positions if bank.n_filters else 0):
        y, A = Y[position], _stretch(bank, X, position)
        np.dot(centred.T, A, matrix_at(y, 0, bank.n_filters, A.shape[1]))
        for j in range(y.size):
            total[j] += abs(y[j])
    n_logs, mean, share = len(sizes), np.empty(X.shape[1], np.float32), ONE / np.float32(bank.frame)
    for j in range(n_logs):
        to = j % bank.n_copies * bank.n_filters + j // bank.n_copies
        for i in range(X.shape[1]):
            sizes[j, i] = sizes[j, i] / np.float32(bank.n_positions) + bank.floor
            mean[i] = _log(sizes[j, i])
        _spread(mean, out, to, n_logs + count)
    for c in range(count):
        mean[:] = ZERO
        for t in range(bank.frame):
            column = X[t * count + c]
            for i in range(mean.size):
                mean[i] += column[i] * share
        _spread(mean, out, n_logs + c, n_logs + count)


@part_of_kernel(inline=True)
def _log(x: np.float32) -> np.float32:
    """To five digits, in a form that vectorises."""
    bits = np.float32(x).view(np.int32)
    whole = np.int32(np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23))
    rest = np.int32(bits - np.int32(whole << np.int32(23))).view(np.float32)
    ratio = (rest - ONE) / (rest + ONE)
    square = ratio * ratio
    series = np.float32(2) + square * (np.float32(2 / 3) + square * np.float32(0.41))
    return np.float32(whole) * np.float32(math.log(2)) + ratio * series


@part_of_kernel
def _spread(values: np.ndarray, out: np.ndarray, first: int, width: int) -> None:
    """Write one output of every frame, which `values` has row by row."""
    n_frames = len(out) // width
    for k in range(n_frames):
        line = out[first + k * width]
        for b in range(line.size):
            line[b] = values[np.uint64(b * n_frames + k)]


@part_of_kernel
def through_filters(bank: FlatFilters, space: np.ndarray, G: np.ndarray, slope: np.ndarray) -> None:
    """Write the gradient in the taps."""
    (X, Y, sizes), n_frames = _space(bank, G.shape[1], space), bank.n_frames
    for j in range(len(sizes)):
        first, own = j % bank.n_copies * bank.n_filters + j // bank.n_copies, sizes[j]
        for k in range(n_frames):
            line = G[first + k * (len(G) // n_frames)]
            for b in range(line.size):
                at = np.uint64(b * n_frames + k)
                own[at] = line[b] / (own[at] * np.float32(bank.n_positions))
    part, in_sizes = np.empty_like(slope), sizes.ravel()
    for position in range(bank.n_positions if bank.n_filters else 0):
        y, A = Y[position], _stretch(bank, X, position)
        for j in range(y.size):
            y[j] = in_sizes[j] * ((ONE if y[j] > 0 else ZERO) - (ONE if y[j] < 0 else ZERO))
        np.dot(A, matrix_at(y, 0, bank.n_filters, A.shape[1]).T, part)
        for j in range(len(slope)):
            for k in range(slope.shape[1]):
                slope[j, k] += part[j, k]
    _centre(bank, slope)


@part_of_kernel
def unfold(
    pooling: FlatPooling, noise: np.ndarray, batch: np.ndarray, before: np.ndarray, out: np.ndarray
) -> None:
    """Write the standardised windows, with their noise."""
    size, count = batch.shape[1], pooling.n_channels
    levels = np.zeros((count, out.shape[1]), np.float32)
    for j in range(len(out) if pooling.levelling else 0):
        level, share = levels[j % count], pooling.levelling * np.float32(count / len(out))
        for p in range(len(pooling.starts)):
            source, to = before[pooling.starts[p] + pooling.offsets[j]], np.uint64(p * size)
            for b in range(np.uint64(size)):
                level[to + b] += share * source[b]
    for j in range(len(out)):
        mean, slope, deviation, line = pooling.mean[j], pooling.slope[j], pooling.noise[j], out[j]
        for p in range(len(pooling.starts)):
            source, to = before[pooling.starts[p] + pooling.offsets[j]], np.uint64(p * size)
            at = np.uint64((batch[1, p % size] + 67 * j + 7919 * (p // size)) % (noise.size - size))
            for b in range(np.uint64(size)):
                line[to + b] = (source[b] - mean) * slope + deviation * noise[at + b]
        for i in range(line.size if pooling.levelling else 0):
            line[i] -= levels[j % count, i]
        for b in range(size):  # a short row's one window is filled up
            if pooling.offsets[j] >= pooling.lengths[batch[0, b]]:
                line[b] = ZERO


@part_of_kernel
def through_unfold(
    pooling: FlatPooling, batch: np.ndarray, G: np.ndarray, onward: np.ndarray
) -> None:
    size = batch.shape[1]
    onward[:] = ZERO
    for j in range(len(G)):
        slope, line = pooling.slope[j], G[j]
        for b in range(size):
            if pooling.offsets[j] >= pooling.lengths[batch[0, b]]:
                line[b] = ZERO
        for p in range(len(pooling.starts)):
            target, to = onward[pooling.starts[p] + pooling.offsets[j]], np.uint64(p * size)
            for b in range(np.uint64(size)):
                target[b] += line[to + b] * slope


@part_of_kernel
def _shares(pooling: FlatPooling, batch: np.ndarray, region: int) -> tuple:
    """Return each window's share in a region of its row, and the range of those that have any."""
    n_windows, size = len(pooling.starts), batch.shape[1]
    shares, first, stop = np.zeros((n_windows, size), np.float32), n_windows, 0
    for b in range(size):
        regions, count = pooling.regions[pooling.counts[batch[0, b]]], 0
        for p in range(n_windows):
            count += regions[p] == region
        for p in range(n_windows):
            if regions[p] == region:
                shares[p, b], first, stop = ONE / np.float32(count), min(first, p), max(stop, p + 1)
    return shares, first, stop


@part_of_kernel
def pool(pooling: FlatPooling, batch: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    size, lowest = batch.shape[1], np.float32(-1e30)
    for region in range(len(out) // len(codes)):
        shares, first, stop = _shares(pooling, batch, region)
        for k in range(len(codes)):
            line, pooled, is_mean = codes[k], out[region * len(codes) + k], k < pooling.n_means
            pooled[:] = ZERO if is_mean else lowest
            for p in range(first, stop):
                share, at = shares[p], np.uint64(p * size)
                if is_mean:
                    for b in range(np.uint64(size)):
                        pooled[b] += share[b] * line[at + b]
                else:
                    for b in range(np.uint64(size)):
                        pooled[b] = max(pooled[b], line[at + b] if share[b] > 0 else lowest)
            for b in range(size):
                value = pooled[b] if pooled[b] > lowest else ZERO
                pooled[b] = math.sqrt(value) if pooling.has_root else value


@part_of_kernel
def through_pool(pooling: FlatPooling, batch: np.ndarray, arrays: tuple) -> None:
    """`arrays` are the codes and their gradient, then the outputs and theirs."""
    (codes, onward, out, G), size = arrays, batch.shape[1]
    onward[:] = ZERO
    for region in range(len(out) // len(codes)):
        shares, first, stop = _shares(pooling, batch, region)
        for k in range(len(codes)):
            pooled, slope = out[region * len(codes) + k], G[region * len(codes) + k]
            line, target = codes[k], onward[k]
            for b in range(size if pooling.has_root else 0):
                slope[b] *= np.float32(0.5) / max(pooled[b], np.float32(1e-15))
            for p in range(first, stop):
                share, at = shares[p], np.uint64(p * size)
                if k < pooling.n_means:
                    for b in range(np.uint64(size)):
                        target[at + b] += share[b] * slope[b]
                else:  # the first of equal maxima takes all
                    for b in range(np.uint64(size)):
                        taken = slope[b] if (line[at + b] == pooled[b]) & (share[b] > 0) else ZERO
                        target[at + b] += taken
                        slope[b] -= taken
