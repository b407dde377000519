"""Hands a span and its rows to the kernels, a few milliseconds of steps at a time."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from jointfit.losses.base import SOFTMAX
from jointfit.losses.compiled import compiled_form
from jointfit.rows import Array
from jointfit.solvers.adam import Adam
from jointfit.solvers.constraints import REFIT_STEPS, Projector, damping
from jointfit.solvers.layout import (
    ACTIVATIONS,
    AFFINE,
    CLASS_TOTALS,
    FILTERS,
    N_INPUTS,
    N_OUTPUTS,
    OUTPUTS,
    POOL,
    UNFOLD,
    FlatNet,
    FlatRows,
    FlatWindows,
    KernelLayer,
    Scratch,
    State,
    Steps,
)
from jointfit.solvers.span import Span, Unit, with_activation
from jointfit.solvers.trainer.front import front_of

# The multiplications of forward passes in one call, after which Python can answer Ctrl-C.
CALL_WORK = 2**28
# A minibatch is cut into shards for the threads, if each gets this many multiplications.
SHARD_WORK, MOST_SHARDS = 2**17, 2
NOISE_DRAWS = 2**14


def net_of(span: Span, X: Array) -> tuple[FlatNet, FlatWindows | None] | None:
    """Return the span as the kernels take it for the rows X, or None if they cannot train it."""
    is_dense = isinstance(X, np.ndarray)
    if not (is_dense or sparse.issparse(X)) or not all(map(_is_rounding, span.constraints)):
        return None
    placed: list[tuple[KernelLayer, Any]] = []
    for unit, places in zip(span.units, span.layout, strict=True):
        layers = with_activation(unit, unit.layers(is_sparse=not (is_dense or placed)))
        if not layers or (unit.noise and (placed or not is_dense)):
            return None
        placed += [(layer, places) for layer in layers]
    if placed[0][0].kind == UNFOLD:
        placed.insert(0, (KernelLayer(FILTERS), {}))
    kinds, front = [layer.kind for layer, _ in placed], None
    if (
        FILTERS in kinds[1:]
        or UNFOLD in kinds[kinds[0] == FILTERS and 2 :]
        or CLASS_TOTALS in kinds[:-1]
    ):
        return None
    if kinds[0] == FILTERS:
        pooled = placed[1][0] if UNFOLD in kinds else KernelLayer(UNFOLD)
        jitter = span.units[0].jitter
        if not (front := front_of(placed[0][0].function, pooled.function, pooled.noise, jitter, X)):
            return None
    table, origins = _table(placed, X.shape[1], front)
    form = compiled_form(span.loss, table[-1, N_OUTPUTS])
    if form is None or kinds[-1] >= FILTERS or (kinds[-1] == CLASS_TOTALS and form[0] != SOFTMAX):
        return None
    classes = placed[-1][0].classes
    return FlatNet(
        table, origins, np.zeros(0, np.int64) if classes is None else classes, *form
    ), front


def _table(
    placed: list[tuple[KernelLayer, Any]], width: int, front: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return the table of layers for rows of this width, and the origins."""
    table, origins, n_units, n_windows = [], np.zeros(0, np.float32), 0, 1
    for layer, places in placed:
        matrix, vector = (
            places[name][0].start if name in places else -1 for name in (layer.matrix, layer.vector)
        )
        if layer.kind == FILTERS:
            bank, matrix = front.bank, max(matrix, 0)
            n_outputs = bank.n_frames * (bank.n_filters * bank.n_copies + bank.n_channels)
        elif layer.kind == UNFOLD:
            n_outputs, n_windows = len(front.pooling.offsets), len(front.pooling.starts)
        elif layer.kind == POOL:
            n_outputs, n_windows = width * prod(layer.function.windows.regions), 1
        else:
            n_outputs = places[layer.matrix][1][layer.kind == AFFINE]
        shape = layer.kind, ACTIVATIONS.index(layer.activation), width, n_outputs
        origin = -1 if layer.origin is None else len(origins)
        table.append([*shape, matrix, vector, origin, n_units, n_windows])
        if layer.origin is not None:
            origins = np.append(origins, layer.origin.astype(np.float32))
        width, n_units = n_outputs, n_units + n_outputs * n_windows
    return np.array(table), origins


def _is_rounding(placed: tuple[slice, tuple[int, ...], Any]) -> bool:
    """Whether a constraint only rounds, with no weight to prune."""
    return isinstance(projector := placed[2], Projector) and not projector.limits.selects


class Trainer:
    """Takes steps on the rows X, and changes `theta`, `average` and `adam` in place.

    Parameters
    ----------
    on_threads : callable
        Calls a function of no arguments on each of so many threads.
    """

    def __init__(
        self,
        layers: tuple[FlatNet, FlatWindows | None],
        span: Span,
        adam: Adam,
        vectors: tuple[np.ndarray, np.ndarray, np.ndarray],
        rows: tuple[Array, np.ndarray, np.ndarray],
        batch_size: int,
        random: np.random.Generator,
    ) -> None:
        from jointfit.solvers.trainer.kernels import N_COUNTERS

        (theta, average, ridge), (X, targets, weight) = vectors, rows
        (self.net, self.front), self.span, self.adam = layers, span, adam
        size, is_sparse = min(batch_size, len(weight)), sparse.issparse(X)
        self.work = max(size * sum(unit.work for unit in span.units) // (1 + 9 * is_sparse), 1)
        # The cuts do not depend on the number of threads, and so neither does the result.
        n_shards = (
            1 if is_sparse else int(np.clip(self.work // SHARD_WORK, 1, min(MOST_SHARDS, size)))
        )
        size //= n_shards
        share = (weight / (weight.mean() * size * n_shards)).astype(np.float32)
        self.sample = _sample(X, targets, share, span.units[0], self.front)
        step, top, group = (
            np.ones_like(theta),
            np.zeros_like(theta),
            np.full(theta.size, -1, np.int32),
        )
        self.state = State(
            theta,
            theta.copy(),
            average,
            adam.moments[0],
            adam.moments[1],
            adam.scales,
            ridge,
            step,
            top,
            group,
        )
        first, last = self.net.layers[0], self.net.layers[-1]
        width = 2 * (last[OUTPUTS] + last[N_OUTPUTS]) + self.sample.targets.shape[1]
        width += first[N_OUTPUTS if is_sparse else N_INPUTS]
        if self.front is not None:
            bank = self.front.bank
            width += (bank.n_positions + 1) * bank.n_frames * bank.n_filters * bank.n_copies
        self.scratch = Scratch(
            np.zeros((n_shards, 2, size), np.int64),
            np.zeros((n_shards, size * width), np.float32),
            np.zeros((n_shards, theta.size), np.float32),
            np.arange(len(weight)),
            np.array([random.integers(1, 2**63), 0], np.uint64),
            np.zeros(N_COUNTERS, np.int64),
        )

    def advance(
        self,
        taken: np.ndarray,
        progress: np.ndarray,
        rates: np.ndarray,
        on_threads: Callable[..., Any],
    ) -> None:
        """Take the steps with these numbers, shares of the whole schedule, and rates."""
        from jointfit.solvers.trainer.kernels import take_steps

        begins = min((projector.begins for *_, projector in self.span.constraints), default=2.0)
        first = int(np.searchsorted(progress, begins))
        refits = (taken % REFIT_STEPS == 0) & (progress >= begins)
        steps = Steps(
            self.adam.corrected(rates), damping(progress, begins).astype(np.float32), refits
        )
        cuts = sorted({*range(0, len(taken), max(CALL_WORK // self.work, 1)), first, len(taken)})
        for start, stop in pairwise(cuts):
            if start == first:
                self._begin_rounding()
            self.scratch.counters[:] = 0
            some = Steps(*(vector[start:stop] for vector in steps))
            on_threads(
                lambda _, some=some: take_steps(
                    self.net, self.sample, self.state, some, self.scratch, self.front
                ),
                range(len(self.scratch.batch)),
            )
        for part, shape, projector in self.span.constraints if first < len(taken) else ():
            steps_of = self.state.step[part].reshape(shape)
            projector.steps = steps_of.max(projector.limits.step_axis, keepdims=True)

    def _begin_rounding(self) -> None:
        state, n_groups = self.state, 0
        for part, shape, projector in self.span.constraints:
            if projector.limits.bits is not None:
                steps = projector.steps_for(state.theta[part].reshape(shape))
                groups = n_groups + np.arange(steps.size).reshape(steps.shape)
                state.step[part].reshape(shape)[:] = steps
                state.group[part].reshape(shape)[:] = groups
                state.top[part], n_groups = projector.limits.grid.top, n_groups + steps.size


def _sample(X: Array, targets: np.ndarray, share: np.ndarray, first: Unit, front: Any) -> FlatRows:
    targets = np.require(targets.reshape(len(share), -1), np.float32, ["C", "W"])
    if sparse.issparse(X):
        values, places, noise = X.data, (X.indices, X.indptr), first.dropout
        draws = (_normal_draws() >= ndtri(noise)) / np.float32(1 - noise)
    else:
        values, places, noise = X.ravel(), (np.zeros(0), np.zeros(0)), first.noise
        if front is not None:
            values, noise = values[: 0 if front.samples.size else None], 1.0
        draws = np.float32(noise) * _normal_draws()
    indices, indptr = (np.require(part, np.uint32, ["C", "W"]) for part in places)
    draws = np.resize(draws, (NOISE_DRAWS + X.shape[1]) * bool(noise))
    return FlatRows(
        np.require(values, np.float32, ["C", "W"]), indices, indptr, targets, share, draws
    )


@cache
def _normal_draws() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(NOISE_DRAWS, np.float32)
