"""Kernels for the forward and the backward pass of one shard of a minibatch.

Activations have the shape (units, rows), so that every loop vectorises along the rows however few
the units are. A layer's gradient in its outputs lies in the second half of the scratch.
"""

import math

import numpy as np

from jointfit.compiler import part_of_kernel
from jointfit.losses.kernels import sigmoid, slopes
from jointfit.solvers.layout import (
    ACTIVATION,
    AFFINE,
    CLASS_TOTALS,
    FILTERS,
    KIND,
    MATRIX,
    N_INPUTS,
    N_OUTPUTS,
    N_WINDOWS,
    ORIGIN,
    OUTPUTS,
    POOL,
    RELU,
    SHARES,
    SIGMOID,
    TANH,
    UNFOLD,
    VECTOR,
    FlatNet,
    FlatRows,
    FlatWindows,
)
from jointfit.solvers.trainer import prototypes, windows
from jointfit.solvers.trainer.windows import matrix_at

ZERO, ONE, TWO = np.float32(0), np.float32(1), np.float32(2)


@part_of_kernel(inline=True)
def shard_gradient(
    net: FlatNet,
    sample: FlatRows,
    theta: np.ndarray,
    batch: np.ndarray,
    scratch: np.ndarray,
    gradient: np.ndarray,
    front: FlatWindows | None,
) -> None:
    """Put the gradient of these rows' loss into `gradient`, which must come as zeros."""
    layers, size, is_sparse = net.layers, batch.shape[1], sample.indptr.size > 0
    last, n_targets = len(layers) - 1, sample.targets.shape[1]
    half = size * (layers[last, OUTPUTS] + layers[last, N_OUTPUTS])
    y, weight = matrix_at(scratch, 2 * half, n_targets, size), np.empty(size, np.float32)
    # The rows themselves if they are dense, and else the first layer's outputs, row by row.
    width = layers[0, N_OUTPUTS if is_sparse else N_INPUTS]
    space = scratch[2 * half + y.size :]
    X = matrix_at(space, 0, size, width)
    for b in range(size):
        weight[b] = sample.share[batch[0, b]]
        for k in range(n_targets):
            y[k, b] = sample.targets[batch[0, b], k]

    out = y
    for at in range(last + 1):
        layer, before = layers[at], out
        out = matrix_at(scratch, size * layer[OUTPUTS], layer[N_OUTPUTS], size * layer[N_WINDOWS])
        if front is not None:  # noqa: SIM102 (Numba prunes only a plain test)
            if layer[KIND] >= FILTERS:
                _through_front(front, sample, batch, layer, theta, (space, before, out))
                continue
        if layer[KIND] != AFFINE:
            centers = matrix_at(theta, layer[MATRIX], layer[N_OUTPUTS], layer[N_INPUTS])
            gamma = np.float32(math.exp(theta[layer[VECTOR]]))
            prototypes.logits(centers, gamma, before, out)
            if layer[KIND] == SHARES:
                prototypes.share_out(out)
            continue
        W = matrix_at(theta, layer[MATRIX], layer[N_INPUTS], layer[N_OUTPUTS])
        if at:
            np.dot(W.T, before, out)
        elif is_sparse:
            _sparse_product(sample, batch, W, X, out)
        else:
            _gather(sample, batch, X)
            np.dot(W.T, X.T, out)
        _finish_affine(layer, theta, W, net.origins, out)
    if layers[last, KIND] != CLASS_TOTALS:
        G = matrix_at(scratch, half + size * layers[last, OUTPUTS], len(out), size)
        for k in range(len(out)):
            for b in range(size):
                G[k, b] = out[k, b]
        slopes(net.loss, net.constants, G, y, weight)

    for at in range(last, -1, -1):
        layer = layers[at]
        n_inputs, n_outputs = layer[N_INPUTS], layer[N_OUTPUTS]
        out = matrix_at(scratch, size * layer[OUTPUTS], n_outputs, size * layer[N_WINDOWS])
        G = matrix_at(scratch, half + size * layer[OUTPUTS], n_outputs, out.shape[1])
        start, n_before = (size * layers[at - 1, OUTPUTS], n_inputs) if at else (0, 0)
        before = matrix_at(scratch, start, n_before, size * layers[at - 1, N_WINDOWS])
        onward = matrix_at(scratch, half + start, n_before, before.shape[1])
        if front is not None:
            bank = front.bank
            if layer[KIND] == POOL:
                windows.through_pool(front.pooling, batch, (before, onward, out, G))
            elif layer[KIND] == UNFOLD and bank.n_filters:
                windows.through_unfold(front.pooling, batch, G, onward)
            elif layer[KIND] == FILTERS and bank.n_filters:
                slope = matrix_at(gradient, layer[MATRIX], bank.n_taps, bank.n_filters)
                windows.through_filters(bank, space, G, slope)
            if layer[KIND] >= FILTERS:
                continue
        if layer[KIND] != AFFINE:
            centers = matrix_at(theta, layer[MATRIX], n_outputs, n_inputs)
            slope = matrix_at(gradient, layer[MATRIX], n_outputs, n_inputs)
            gamma = np.float32(math.exp(theta[layer[VECTOR]]))
            arrays = centers, slope, before, onward
            if layer[KIND] == CLASS_TOTALS:
                labels = net.classes, y[0], weight
                near = prototypes.near_entries(out, labels)
                if near[0].size:
                    gradient[layer[VECTOR]] = prototypes.through_near(
                        arrays, gamma, out, labels, near
                    )
                    continue
                prototypes.share_out(out)
                prototypes.class_slopes(out, labels, G)
            gradient[layer[VECTOR]] = prototypes.through_shares(arrays, gamma, out, G)
            continue
        _through_activation(layer[ACTIVATION], out.ravel(), G.ravel())
        slope = matrix_at(gradient, layer[MATRIX], n_inputs, n_outputs)
        if at:
            np.dot(before, G.T, slope)
            np.dot(matrix_at(theta, layer[MATRIX], n_inputs, n_outputs), G, onward)
        elif is_sparse:
            _sparse_gradient(sample, batch, G, X, slope)
        else:
            np.dot(X.T, G.T, slope)
        _finish_slopes(layer, net.origins, G, slope, gradient)


@part_of_kernel
def _through_front(
    front: FlatWindows,
    sample: FlatRows,
    batch: np.ndarray,
    layer: np.ndarray,
    theta: np.ndarray,
    arrays: tuple,
) -> None:
    space, before, out = arrays
    if layer[KIND] == FILTERS:
        taps = matrix_at(theta, layer[MATRIX], front.bank.n_taps, front.bank.n_filters)
        windows.filtered(front, sample, batch, taps, space, out)
    elif layer[KIND] == UNFOLD:
        windows.unfold(front.pooling, sample.noise, batch, before, out)
    else:
        windows.pool(front.pooling, batch, before, out)


@part_of_kernel
def _gather(sample: FlatRows, batch: np.ndarray, X: np.ndarray) -> None:
    width = X.shape[1]
    values, noise = sample.values, sample.noise
    for b in range(len(X)):
        # Unsigned offsets spare the test for a negative index, which would stop vectorising.
        start, offset = np.uint64(batch[0, b] * width), np.uint64(batch[1, b])
        if noise.size:
            for j in range(width):
                X[b, j] = values[start + np.uint64(j)] + noise[offset + np.uint64(j)]
        else:
            for j in range(width):
                X[b, j] = values[start + np.uint64(j)]


@part_of_kernel
def _sparse_product(
    sample: FlatRows, batch: np.ndarray, W: np.ndarray, by_row: np.ndarray, out: np.ndarray
) -> None:
    indices, values, noise = sample.indices, sample.values, sample.noise
    for b in range(len(by_row)):
        for k in range(len(out)):
            by_row[b, k] = 0
        start, offset = sample.indptr[batch[0, b]], np.uint64(batch[1, b])
        for entry in range(start, sample.indptr[batch[0, b] + 1]):
            j, value = indices[entry], values[entry]
            value *= noise[offset + np.uint64(entry - start)] if noise.size else ONE
            for k in range(len(out)):
                by_row[b, k] += value * W[j, k]
        for k in range(len(out)):
            out[k, b] = by_row[b, k]


@part_of_kernel
def _sparse_gradient(
    sample: FlatRows, batch: np.ndarray, G: np.ndarray, by_row: np.ndarray, slope: np.ndarray
) -> None:
    indices, values, noise = sample.indices, sample.values, sample.noise
    for b in range(len(by_row)):
        for k in range(len(G)):
            by_row[b, k] = G[k, b]
        start, offset = sample.indptr[batch[0, b]], np.uint64(batch[1, b])
        for entry in range(start, sample.indptr[batch[0, b] + 1]):
            j, value = indices[entry], values[entry]
            value *= noise[offset + np.uint64(entry - start)] if noise.size else ONE
            for k in range(len(G)):
                slope[j, k] += value * by_row[b, k]


@part_of_kernel
def _finish_affine(
    layer: np.ndarray, theta: np.ndarray, W: np.ndarray, origins: np.ndarray, out: np.ndarray
) -> None:
    """Add the bias less ``origin @ W`` to ``x @ W``, and apply the activation."""
    shift, activation = np.zeros(len(out), np.float32), layer[ACTIVATION]
    for j in range(len(W) if layer[ORIGIN] >= 0 else 0):
        origin = origins[layer[ORIGIN] + j]
        for k in range(len(out)):
            shift[k] += origin * W[j, k]
    for k in range(len(out)):
        bias = (theta[layer[VECTOR] + k] if layer[VECTOR] >= 0 else ZERO) - shift[k]
        if activation == RELU:
            for b in range(out.shape[1]):
                out[k, b] = max(out[k, b] + bias, ZERO)
        elif activation:
            gain = TWO if activation == TANH else ONE
            for b in range(out.shape[1]):
                out[k, b] = gain * sigmoid(gain * (out[k, b] + bias)) + ONE - gain
        else:
            for b in range(out.shape[1]):
                out[k, b] += bias


@part_of_kernel
def _through_activation(activation: int, out: np.ndarray, G: np.ndarray) -> None:
    if activation == RELU:
        for at in range(G.size):
            G[at] *= ONE if out[at] > 0 else ZERO
    elif activation:
        for at in range(G.size):
            G[at] *= (out[at] if activation == SIGMOID else ONE) - out[at] * out[at]


@part_of_kernel
def _finish_slopes(
    layer: np.ndarray, origins: np.ndarray, G: np.ndarray, slope: np.ndarray, gradient: np.ndarray
) -> None:
    totals = np.empty(len(G), np.float32)
    for k in range(len(G)):
        total = ZERO
        for b in range(G.shape[1]):
            total += G[k, b]
        totals[k] = total
        if layer[VECTOR] >= 0:
            gradient[layer[VECTOR] + k] = total
    for j in range(len(slope) if layer[ORIGIN] >= 0 else 0):
        origin = origins[layer[ORIGIN] + j]
        for k in range(len(G)):
            slope[j, k] -= origin * totals[k]
