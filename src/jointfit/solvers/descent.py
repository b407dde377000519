"""The W step of a span: steps along the chain rule's gradient."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from jointfit.losses import Loss
from jointfit.rows import (
    Array,
    Block,
    Column,
    Rows,
    as_float,
    beside,
    features_of,
    take_rows,
    to_host,
)
from jointfit.solvers.adam import AVERAGING, Adam
from jointfit.solvers.kronecker import Kronecker
from jointfit.solvers.lbfgs import Sample, lbfgs
from jointfit.solvers.span import Span, Unit
from jointfit.solvers.trainer.driver import Trainer, net_of

CURVATURE_ROWS, CURVATURE_SAMPLES = 1000, 2**17
# A minibatch W step holds this many rows and values at most, whatever the size of the data.
MOST_DRAWN_ROWS = 20_000
MOST_VALUES, MOST_SAMPLES = 50_000_000, 2**23
MOST_ROUNDS = 40
# On more rows, Adam steps are in float32 whatever the dtype of the data.
MOST_DOUBLE = 2000
# The share of a schedule in which the rate rises, and the share of its peak that is left after it.
WARM_UP, LAST_RATE = 0.05, 0.01
# A minibatch is cut into shards for the threads, if each gets this many multiplications.
SHARD_WORK, MOST_SHARDS = 2**24, 4


def rounds_for(n_rows: int) -> int:
    """Return the W steps that a schedule needs to see these rows, since each draws its own."""
    return int(np.clip(4 * (n_rows - 1) // MOST_DRAWN_ROWS - 2, 1, MOST_ROUNDS))


def _samples(block: Block) -> Array:
    """Return the features as int16 if their type allows, and else as floats."""
    raw = block.raw
    is_short = isinstance(raw, np.ndarray) and np.can_cast(raw.dtype, np.int16)
    return raw.astype(np.int16, copy=False) if is_short else block.X


def _are_samples(X: Array) -> bool:
    return isinstance(X, np.ndarray) and X.dtype == np.int16


def _widened(X: Array, dtype: Any) -> Array:
    return as_float(X, dtype) if _are_samples(X) else X


class Descent:
    """Trains `units`, whose first receives `inputs`.

    Affine units take steps that are preconditioned by their curvature. If any unit has a
    `TrainingSchedule`, all take the Adam steps of the longest, in the smallest of the batches.

    Parameters
    ----------
    batch_size : int or None
        None: that of the schedule or, without one, L-BFGS steps on all rows. After minibatch steps,
        a W step returns their running average.
    rounds : int
        The number of W steps that a schedule is spread over.
    """

    def __init__(
        self,
        units: list[Unit],
        loss: Loss,
        inputs: Column,
        batch_size: int | None = None,
        seed: int = 0,
        rounds: int = 1,
    ) -> None:
        first, self.features = units[0].as_first(inputs)
        self.span = Span((first, *units[1:]), loss)
        schedules = [unit.schedule for unit in units if unit.schedule]
        self.schedule = max(schedules, default=None)
        self.batch_size = batch_size or min((one.batch_size for one in schedules), default=None)
        self.rule: Any = (
            Adam(self.span, self.schedule.rate) if self.schedule else Kronecker(self.span)
        )
        self.rounds, self.taken = rounds, 0
        self.random = np.random.default_rng(seed)
        self.theta = self.average = self.span.theta()

    def use_ridges(self, units: list[Unit]) -> None:
        """Take the ridges of these units from now on."""
        pairs = zip(self.span.units, units, strict=True)
        renewed = tuple(old.with_ridges(new.ridges()) for old, new in pairs)
        self.span = self.rule.span = replace(self.span, units=renewed)

    def use_loss(self, loss: Loss) -> None:
        self.span = self.rule.span = replace(self.span, loss=loss)

    def step(
        self, rows: Rows, targets: Column, steps: int = 0, mu: float = 1.0, caution: float = 1.0
    ) -> list[Unit]:
        """Take about `steps` steps on a loss of weight `mu`, or else a round of the schedule.

        `caution` shortens minibatch steps. The units come back trained.
        """
        if self.batch_size is None:
            self._all_rows(rows, targets, steps, mu)
        else:
            self._minibatches(rows, targets, steps, mu, caution, self.batch_size)
        return self.span.trained(self.average)

    def run(self, rows: Rows, targets: Column) -> list[Unit]:
        """Take the whole schedule. Between its rounds, the loss may adapt to the residuals."""

        def outputs(block: Block) -> Array:
            return self.span.forward(self.average, self.features(block))[-1][1].output

        self.rounds = max(self.rounds, rounds_for(rows.n_rows))
        drawn = self._most_drawn(rows) if self._reads_samples else rows.n_rows
        if self.schedule and drawn < rows.n_rows:
            passes = self.schedule.steps * (self.batch_size or 1) // max(drawn, 1)
            self.rounds = max(self.rounds, min(passes, MOST_ROUNDS))
        units = self.step(rows, targets)
        for _ in range(1, self.rounds):
            self.use_loss(self.span.loss.calibrated(rows, outputs, targets))
            units = self.step(rows, targets)
        return units

    @property
    def _reads_samples(self) -> bool:
        return self.span.units[0].reads_samples and self.features is features_of

    def _dtype(self, rows: Rows) -> Any:
        return np.float32 if self.schedule and rows.n_rows > MOST_DOUBLE else rows.state_dtype

    def _sample(self, rows: Rows, targets: Column, size: int) -> tuple[Array, Array, np.ndarray]:
        index = rows.sample(size, int(self.random.integers(2**31)))
        if self._reads_samples:
            features = rows.gather(_samples, index)
        else:
            features = rows.gather(self.features, index)
        if not _are_samples(features):
            features = as_float(features, self._dtype(rows))
        return features, rows.gather(targets, index), rows.weights(index)

    def _all_rows(self, rows: Rows, targets: Column, steps: int, mu: float) -> None:
        span, features, ridge = self.span, self.features, self.span.ridge() / mu

        def sums(block: Block, theta: np.ndarray) -> tuple[float, Array]:
            return span.sums(theta, features(block), targets(block), block.weight)

        def objective(theta: np.ndarray) -> Sample:
            value, gradient = rows.map_sum(sums, theta)
            return Sample(theta, value + ridge @ theta**2 / 2, gradient + ridge * theta)

        here = objective(self.theta)
        self.rule.refresh(here.x, self._sample(rows, targets, CURVATURE_ROWS), self.random)
        noise = float(np.finfo(rows.state_dtype).eps * here.value)
        # Each unit alone would close the whole error, so they start by sharing it.
        path = lbfgs(objective, here, self.rule.precondition, noise, 1 / len(span.units))
        for here in islice(path, steps):
            self.theta = self.average = here.x

    def _minibatches(
        self, rows: Rows, targets: Column, steps: int, mu: float, caution: float, size: int
    ) -> None:
        sample = self._sample(rows, targets, max(self._most_drawn(rows), size))
        net = net_of(self.span, sample[0]) if self.schedule else None
        dtype = np.float32 if net else self._dtype(rows)
        theta, average, ridge = (
            vector.astype(dtype) for vector in (self.theta, self.average, self.span.ridge() / mu)
        )
        steps = -(-self.schedule.steps // self.rounds) if self.schedule else steps
        if net is None:
            self._with_arrays(rows, sample, (theta, average, ridge), steps, caution, size)
        else:
            self._refresh(theta, sample)
            vectors, taken = (theta, average, ridge), self.taken + 1 + np.arange(steps)
            trainer = Trainer(net, self.span, self.rule, vectors, sample, size, self.random)
            trainer.advance(
                taken, self._progress(taken), self._rate(taken) / caution, rows.on_threads
            )
            self.taken += steps
        self.theta, self.average = theta, average

    def _refresh(self, theta: np.ndarray, sample: tuple[Array, Array, np.ndarray]) -> None:
        features, T, weight = sample
        some = self.random.permutation(len(weight))[:CURVATURE_ROWS]
        if self.span.units[0].reads_samples:
            some = some[: max(CURVATURE_SAMPLES // features.shape[1], 8)]
        features = _widened(take_rows(features, some), theta.dtype)
        self.rule.refresh(theta, (features, take_rows(T, some), weight[some]), self.random)

    def _with_arrays(
        self,
        rows: Rows,
        sample: tuple[Array, Array, np.ndarray],
        vectors: tuple[np.ndarray, np.ndarray, np.ndarray],
        steps: int,
        caution: float,
        size: int,
    ) -> None:
        """Take the steps in the array API, for any unit and on any device."""
        span, (features, T, weight), (theta, average, ridge) = self.span, sample, vectors
        count = -(-len(weight) // size)
        share = beside((count * weight / weight.sum()).astype(theta.dtype), features)
        # The cuts do not depend on the number of threads, and so neither does the result.
        work = len(weight) // count * sum(unit.work for unit in span.units)
        randoms = self.random.spawn(int(np.clip(work // SHARD_WORK, 1, min(MOST_SHARDS, size))))

        def sums(shard: tuple[np.ndarray, np.ndarray, Any]) -> tuple[float, np.ndarray]:
            at, index, random = shard
            X, y, part = (take_rows(values, index) for values in (features, T, share))
            value, gradient = span.sums(at, _widened(X, theta.dtype), y, part, random)
            return float(value), to_host(gradient)

        batches = self._batches(len(weight), count)
        for step, batch in enumerate(
            islice(batches, steps if self.schedule else max(steps, count))
        ):
            if step % steps == 0:
                self._refresh(theta, sample)
            self.taken += 1
            at = span.projected(theta, progress := float(self._progress(self.taken)))
            shards = [(at, batch[j :: len(randoms)], random) for j, random in enumerate(randoms)]
            value, gradient = 0.0, ridge * theta
            for part, slope in rows.concurrently(sums, shards):
                value += part
                gradient += slope
            self.rule.move(theta, value, gradient, float(self._rate(self.taken)) / caution)
            span.confine(theta, progress, self.taken)
            average += (1 - AVERAGING) * (theta - average)

    def _most_drawn(self, rows: Rows) -> int:
        if rows.is_sparse:
            return MOST_DRAWN_ROWS
        if self._reads_samples:
            return min(MOST_DRAWN_ROWS, MOST_SAMPLES // rows.n_features + 1)
        return min(MOST_DRAWN_ROWS, MOST_VALUES // rows.collect(self.features, np.arange(1)).size)

    def _batches(self, n_rows: int, count: int) -> Iterator[np.ndarray]:
        while True:
            yield from np.array_split(self.random.permutation(n_rows), count)

    def _progress(self, taken: Any) -> Any:
        return np.minimum(taken / self.schedule.steps, 1.0) if self.schedule else 1.0

    def _rate(self, taken: Any) -> Any:
        if self.schedule is None:
            return 1.0
        progress = self._progress(taken)
        decay = np.maximum((1 + np.cos(np.pi * progress)) / 2, LAST_RATE)
        return self.schedule.rate * np.minimum(progress / WARM_UP, 1.0) * decay
