"""The W step of a span: preconditioned steps along the chain rule's gradient."""

from itertools import islice

import numpy as np

from jointfit.losses import Loss
from jointfit.maps import Affine
from jointfit.rows import Array, Block, Column, Rows, as_float, beside, take_rows, to_host
from jointfit.solvers.design import Design
from jointfit.solvers.kronecker import Kronecker
from jointfit.solvers.lbfgs import Sample, lbfgs
from jointfit.solvers.span import Span, Unit

CURVATURE_ROWS = 1000
# A minibatch W step holds this many rows and values at most, whatever the size of the data.
MOST_DRAWN_ROWS = 20_000
MOST_VALUES = 50_000_000
RATE = 0.1
MOMENTUM = 0.9
AVERAGING = 0.9
# The share of the loss that the quadratic model may be trusted with in one minibatch step.
TRUST = 1e-3


class Descent:
    """Trains the readouts of `units`, whose first receives `inputs`.

    Parameters
    ----------
    design : Design or None
        The first unit's features, if its inputs never change.
    batch_size : int or None
        None takes L-BFGS steps on all rows. Minibatch steps have momentum, and their average
        is what a W step returns.
    """

    def __init__(
        self,
        units: list[Unit],
        loss: Loss,
        inputs: Column,
        design: Design | None,
        batch_size: int | None = None,
        seed: int = 0,
    ) -> None:
        basis = units[0].basis
        self.features: Column
        if design is not None:
            self.features, origin = design.shifted.read, design.shifted.origin
        else:
            self.features = inputs if basis is None else lambda block: basis(inputs(block))
            origin = np.zeros(len(units[0].ridge))
        self.span = Span.of(units, loss, origin)
        self.batch_size = batch_size
        self.precondition = Kronecker(self.span, design)
        self.random = np.random.default_rng(seed)
        self.theta = self.average = self.span.theta()
        self.velocity = np.zeros_like(self.theta)

    def use_ridges(self, units: list[Unit]) -> None:
        """Take the ridges of these units from now on."""
        pairs = zip(self.span.units, units, strict=True)
        units = [old._replace(ridge=new.ridge) for old, new in pairs]
        self.span = self.precondition.span = Span.of(units, self.span.loss, self.span.origin)

    def step(
        self, rows: Rows, targets: Column, steps: int, mu: float = 1.0, caution: float = 1.0
    ) -> list[Affine]:
        """Take about `steps` steps on a loss of weight `mu`; `caution` shortens minibatch steps."""
        if self.batch_size is None:
            self._all_rows(rows, targets, steps, mu)
        else:
            self._minibatches(rows, targets, steps, mu, caution, self.batch_size)
        return self.span.readouts(self.average)

    def _sample(self, rows: Rows, targets: Column, size: int) -> tuple[Array, Array, np.ndarray]:
        index = rows.sample(size, int(self.random.integers(2**31)))
        features = as_float(rows.gather(self.features, index), rows.state_dtype)
        return features, rows.gather(targets, index), rows.weights(index)

    def _all_rows(self, rows: Rows, targets: Column, steps: int, mu: float) -> None:
        span, features, ridge = self.span, self.features, self.span.ridge / mu

        def sums(block: Block, theta: np.ndarray) -> tuple[float, Array]:
            return span.sums(theta, features(block), targets(block), block.weight)

        def objective(theta: np.ndarray) -> Sample:
            value, gradient = rows.map_sum(sums, theta)
            return Sample(theta, value + ridge @ theta**2 / 2, gradient + ridge * theta)

        here = objective(self.theta)
        self.precondition.refresh(here.x, self._sample(rows, targets, CURVATURE_ROWS), self.random)
        noise = float(np.finfo(rows.state_dtype).eps * here.value)
        # Each unit alone would close the whole error, so they start by sharing it.
        path = lbfgs(objective, here, self.precondition, noise, 1 / len(span.units))
        for here in islice(path, steps):
            self.theta = self.average = here.x

    def _minibatches(
        self, rows: Rows, targets: Column, steps: int, mu: float, caution: float, size: int
    ) -> None:
        span, dtype = self.span, rows.state_dtype
        theta, velocity, average, ridge = (
            vector.astype(dtype) for vector in (self.theta, self.velocity, self.average, span.ridge)
        )
        ridge /= mu
        most = (
            MOST_DRAWN_ROWS
            if rows.is_sparse
            else min(MOST_DRAWN_ROWS, MOST_VALUES // len(span.origin))
        )
        features, T, weight = self._sample(rows, targets, max(most, size))
        count = -(-len(weight) // size)
        share = beside((count * weight / weight.sum()).astype(dtype), features)
        for step in range(max(steps, count)):
            if step % count == 0:
                order = self.random.permutation(len(weight))
                batches = np.array_split(order, count)
            if step % steps == 0:
                some = self.random.permutation(len(weight))[:CURVATURE_ROWS]
                self.precondition.refresh(
                    theta,
                    (take_rows(features, some), take_rows(T, some), weight[some]),
                    self.random,
                )
            batch = batches[step % count]
            value, gradient = span.sums(theta, *(take_rows(A, batch) for A in (features, T, share)))
            gradient = to_host(gradient) + ridge * theta
            direction = self.precondition(gradient)
            predicted = abs(float(direction @ gradient)) + 1e-30
            velocity *= MOMENTUM
            velocity -= min(RATE, (TRUST * value / predicted) ** 0.5) / caution * direction
            theta += velocity
            average += (1 - AVERAGING) * (theta - average)
        self.theta, self.velocity, self.average = theta, velocity, average
