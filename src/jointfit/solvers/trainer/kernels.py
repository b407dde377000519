"""The compiled loop: draw a minibatch, take both passes, move by Adam, and round."""

import numpy as np

from jointfit.compiler import compiled, part_of_kernel
from jointfit.losses import kernels as loss_kernels
from jointfit.solvers import kernels as solver_kernels
from jointfit.solvers import layout
from jointfit.solvers.adam import AVERAGING, DECAYS
from jointfit.solvers.constraints import LEAST_REACH
from jointfit.solvers.kernels import adam_step
from jointfit.solvers.layout import N_INPUTS, FlatNet, FlatRows, FlatWindows, Scratch, State, Steps
from jointfit.solvers.trainer import atomics, passes, prototypes, windows
from jointfit.solvers.trainer.passes import shard_gradient

# Shards that threads have asked for, that may begin, and that are done. Each has a cache line.
ASKED, OPEN, DONE, N_COUNTERS = 0, 8, 16, 24
# The parameters that pass through all updates together, while they are in the first cache.
BLOCK = 512
# Earlier steps of a call leave less than a millionth in the running average.
AVERAGED_STEPS = 132
FIRST_DECAY, SECOND_DECAY = DECAYS


@compiled(
    finite=True, uses=(layout, passes, prototypes, windows, atomics, loss_kernels, solver_kernels)
)
def take_steps(
    net: FlatNet,
    sample: FlatRows,
    state: State,
    steps: Steps,
    scratch: Scratch,
    front: FlatWindows | None,
) -> None:
    """Take the steps, together with any other threads that make the same call.

    Each thread takes the next shard, and whichever finishes the last of a minibatch moves the
    parameters and draws the next. So the result does not depend on how many there are.
    Without a `front`, its kernels are not even compiled.
    """
    counters, n_shards, n_steps = scratch.counters, len(scratch.batch), steps.rate.size
    while True:
        ticket = atomics.add(counters, ASKED, 1)
        if ticket >= n_steps * n_shards:
            return
        step, shard = divmod(ticket, n_shards)
        if ticket == 0:
            _round(state.theta, state.step, state.top, state.rounded)
            _draw(scratch, sample.noise.size - net.layers[0, N_INPUTS])
            atomics.add(counters, OPEN, n_shards)
        # A step takes tens of microseconds, less than a sleep would.
        while atomics.load(counters, OPEN) <= ticket:
            pass
        batch, gradient = scratch.batch[shard], scratch.gradients[shard]
        shard_gradient(
            net, sample, state.rounded, batch, scratch.activations[shard], gradient, front
        )
        if (atomics.add(counters, DONE, 1) + 1) % n_shards:
            continue
        _move(
            state,
            scratch.gradients,
            steps.rate[step],
            steps.damping[step],
            n_steps - step <= AVERAGED_STEPS,
        )
        if steps.refits[step]:
            _refit(state)
        if step + 1 < n_steps:
            _draw(scratch, sample.noise.size - net.layers[0, N_INPUTS])
            atomics.add(counters, OPEN, n_shards)


@part_of_kernel
def _draw(scratch: Scratch, n_offsets: int) -> None:
    """Go on through a random order of the rows, which is shuffled as it goes."""
    order, batch, bits, place = scratch.order, scratch.batch, scratch.draws[0], scratch.draws[1]
    n_rows, low, shift = np.uint64(order.size), np.uint64(0xFFFFFFFF), np.uint64(32)
    for shard in range(len(batch)):
        for b in range(batch.shape[2]):
            # Marsaglia's xorshift. Each half of its bits is scaled to a range.
            bits ^= bits << np.uint64(13)
            bits ^= bits >> np.uint64(7)
            bits ^= bits << np.uint64(17)
            other = place + ((bits >> shift) * (n_rows - place) >> shift)
            order[place], order[other] = order[other], order[place]
            batch[shard, 0, b] = order[place]
            batch[shard, 1, b] = (bits & low) * np.uint64(max(n_offsets, 0)) >> shift
            place = place + np.uint64(1) if place + np.uint64(1) < n_rows else np.uint64(0)
    scratch.draws[0], scratch.draws[1] = bits, place


@part_of_kernel
def _move(
    state: State, gradients: np.ndarray, rate: float, damping: np.float32, averages: bool
) -> None:
    """Take an Adam step along the shards' gradients, which become zeros, and round the result."""
    for start in range(0, state.theta.size, BLOCK):
        part = slice(start, start + BLOCK)
        theta, rounded, top = state.theta[part], state.rounded[part], state.top[part]
        gradient, ridge, average = gradients[0, part], state.ridge[part], state.average[part]
        for shard in range(1, len(gradients)):
            other = gradients[shard, part]
            for j in range(theta.size):
                gradient[j] += other[j]
                other[j] = 0
        for j in range(theta.size):
            gradient[j] += ridge[j] * theta[j]
        mean, square = state.mean[part], state.square[part]
        adam_step(
            theta, gradient, state.scales[part], mean, square, FIRST_DECAY, SECOND_DECAY, rate
        )
        for j in range(theta.size):
            theta[j] += (damping if top[j] > 0 else np.float32(0)) * (rounded[j] - theta[j])
            gradient[j] = 0
        for j in range(theta.size if averages else 0):
            average[j] += np.float32(1 - AVERAGING) * (theta[j] - average[j])
        _round(theta, state.step[part], top, rounded)


@part_of_kernel
def _level(value: np.float32, step: np.float32, top: np.float32) -> np.float32:
    return min(max(np.floor(value / step) + np.float32(0.5), -top), top)


@part_of_kernel
def _round(theta: np.ndarray, step: np.ndarray, top: np.ndarray, rounded: np.ndarray) -> None:
    for j in range(theta.size):
        on_grid = step[j] * _level(theta[j], step[j], top[j])
        rounded[j] = on_grid if top[j] > 0 else theta[j]


@part_of_kernel
def _refit(state: State) -> None:
    """Fit each group's step to its parameters, as `Projector.refit` does."""
    theta, step, top, group = state.theta, state.step, state.top, state.group
    n_groups = 0
    for j in range(group.size):
        n_groups = max(n_groups, group[j] + 1)
    sums = np.zeros((n_groups, 3), np.float32)
    for j in range(group.size):
        own = group[j]
        if own >= 0:
            level = _level(theta[j], step[j], top[j])
            sums[own, 0] += level * theta[j]
            sums[own, 1] += level * level
            sums[own, 2] = max(sums[own, 2], abs(theta[j]))
    for j in range(group.size):
        own = group[j]
        if own >= 0:
            most = sums[own, 2] / (top[j] - np.float32(LEAST_REACH))
            step[j] = max(min(sums[own, 0] / sums[own, 1], most), np.float32(1e-30))
    _round(theta, step, top, state.rounded)
