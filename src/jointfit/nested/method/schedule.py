"""The penalty parameter over time, and when to stop."""

from dataclasses import dataclass

import numpy as np

from jointfit.nested.plan.pacing import Pace

# What mu is multiplied by over a whole run of stalls.
GROWTH = 16.0


@dataclass
class PenaltySchedule:
    """Gives `values` one an iteration. From the last on, each stall multiplies mu by `growth`.

    A stall is an iteration that does not beat the best score by `tol` times its size. A schedule
    of Adam steps ends after its `iterations` instead, since its scores mean little until then.
    """

    values: list[float]
    growth: float
    patience: int
    tol: float
    iterations: int | None = None
    most_mu: float = np.inf
    best: float = -np.inf
    stalls: int = 0
    count: int = 0

    @property
    def mu(self) -> float:
        return self.values[0]

    @property
    def finished(self) -> bool:
        if self.iterations:
            return self.count >= self.iterations
        return self.stalls >= self.patience or self.mu > self.most_mu

    def restart(self) -> None:
        """Forget the scores so far, which were those of another architecture."""
        self.best, self.stalls, self.count = -np.inf, 0, 0

    def advance(self, score: float, size: float) -> None:
        progress = score - self.tol * size > self.best
        self.best, self.count = max(self.best, score), self.count + 1
        if len(self.values) > 1:
            del self.values[0]
        elif progress or self.iterations:
            self.stalls = 0
        else:
            self.stalls += 1
            self.values[0] *= self.growth


def make_schedule(mu: object, pace: Pace, tol: float) -> PenaltySchedule:
    if isinstance(mu, str):
        growth, most = GROWTH ** (1 / pace.patience), pace.most_growth * pace.mu
        return PenaltySchedule([pace.mu], growth, pace.patience, tol, pace.iterations, most)
    values = np.asarray(mu, float).ravel().tolist()
    return PenaltySchedule(values, 1.0, pace.patience, tol, pace.iterations)
