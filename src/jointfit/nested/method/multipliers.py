"""The multipliers of the augmented Lagrangian.

For the constraint ``c = z - layer(input) = 0``, the term ``-lambda'c + mu / 2 * ||c||^2`` is the
penalty on ``c - lambda / mu``, up to a constant. So the Z and W steps stay those of the penalty
method, with shifted targets. At a solution, lambda is the gradient of the loss in z.
"""

from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace

from jointfit.rows import Array, Block, Rows

# A violation this many times the first one means that the multipliers are feeding it.
RUNAWAY = 10.0


@dataclass
class Multipliers:
    """Those of `layers`, held in ``block.state["multiplier", k]``. `rate` damps their updates."""

    layers: list[int]
    rate: float = 1.0
    first_violation: float | None = None

    def clear(self, rows: Rows) -> None:
        for k in self.layers:
            rows.store(("multiplier", k), lambda block, k=k: 0.0 * block.state[k])  # type: ignore[misc]

    def update(self, rows: Rows, mu: float) -> None:
        """Take the ADMM step, or start again more gently if the constraints are coming apart."""
        layers, length = self.layers, float(self.rate * mu)

        def squares(block: Block) -> float:
            xp = array_namespace(block.weight)
            gaps = [_gap(block, k) for k in layers]
            return sum(float(block.weight @ xp.vecdot(gap, gap)) for gap in gaps)

        violation = float(np.sqrt(rows.map_sum(squares)))
        self.first_violation = self.first_violation or violation
        if violation > RUNAWAY * self.first_violation:
            self.rate, self.first_violation = self.rate / 2, violation
            self.clear(rows)
            return
        for k in layers:
            key = ("multiplier", k)
            rows.store(key, lambda b, k=k, key=key: b.state[key] - length * _gap(b, k))  # type: ignore[misc]


def _gap(block: Block, k: int) -> Array:
    return block.state[k] - block.state["anchor", k]


def shifted(values: Array, block: Block, k: int, factor: float) -> Array:
    """Add `factor` times layer k's multipliers, if it has any."""
    multipliers = block.state.get(("multiplier", k))
    return values if multipliers is None else values + float(factor) * multipliers
