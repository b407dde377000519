"""The penalty parameter over time, and when to stop."""

from dataclasses import dataclass

import numpy as np

from jointfit.nested.plan.pacing import Pace

# What mu is multiplied by over a whole run of stalls.
GROWTH = 16.0


@dataclass
class Schedule:
    """Gives `values` one an iteration. From the last on, each stall multiplies mu by `growth`.

    A stall is an iteration that does not beat the best score by the fraction `tol`.
    """

    values: list[float]
    growth: float
    patience: int
    tol: float
    best: float = -np.inf
    stalls: int = 0

    @property
    def mu(self) -> float:
        return self.values[0]

    @property
    def finished(self) -> bool:
        return self.stalls >= self.patience

    def restart(self) -> None:
        """Forget the scores so far, which were those of another architecture."""
        self.best, self.stalls = -np.inf, 0

    def advance(self, score: float) -> None:
        progress = score - self.tol * abs(score) > self.best
        self.best = max(self.best, score)
        if len(self.values) > 1:
            del self.values[0]
        elif progress:
            self.stalls = 0
        else:
            self.stalls += 1
            self.values[0] *= self.growth


def make_schedule(mu: object, pace: Pace, tol: float) -> Schedule:
    if isinstance(mu, str):
        return Schedule([pace.mu], GROWTH ** (1 / pace.patience), pace.patience, tol)
    return Schedule(np.asarray(mu, float).ravel().tolist(), 1.0, pace.patience, tol)
