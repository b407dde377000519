"""Adam steps, for spans whose units need not be affine."""

from dataclasses import dataclass, field

import numpy as np

from jointfit.rows import Array, to_host
from jointfit.solvers.span import Span

DECAYS = 0.9, 0.99
# A W step returns a running average of the parameters, which keeps this share in each step.
AVERAGING = 0.9


@dataclass
class Adam:
    """Moves each parameter by about its unit's scale for it, times the rate.

    The rate rises to `peak`. Units with a schedule of their own rise to the rate of that instead.
    """

    span: Span
    peak: float
    count: int = 0
    scales: np.ndarray = field(init=False)
    moments: np.ndarray = field(init=False)

    def refresh(
        self,
        theta: np.ndarray,
        sample: tuple[Array, Array, np.ndarray],
        random: np.random.Generator,
    ) -> None:
        """Before the first step, measure the scales on a sample's features, targets and weights."""
        if self.count:
            return
        features, _, weight = map(to_host, sample)
        pairs = zip(self.span.units, self.span.forward(theta, features), strict=True)
        scales = [unit.scales(visit, weight / weight.sum()) for unit, (visit, _) in pairs]
        rates = [
            dict.fromkeys(unit.parameters(), unit.schedule.rate / self.peak)
            if unit.schedule
            else {}
            for unit in self.span.units
        ]
        self.scales = (self.span.join(scales, 1.0) * self.span.join(rates, 1.0)).astype(theta.dtype)
        self.moments = np.zeros((2, len(theta)), theta.dtype)

    def move(self, theta: np.ndarray, value: float, gradient: np.ndarray, rate: float) -> None:
        """Take one step, in place."""
        from jointfit.solvers.kernels import adam_step

        (length,) = self.corrected(np.array([rate]))
        adam_step(theta, gradient, self.scales, *self.moments, *DECAYS, length)

    def corrected(self, rates: np.ndarray) -> np.ndarray:
        """Count steps at these rates, and correct them for the moments' start from zero."""
        counts, (first, second) = self.count + 1 + np.arange(len(rates)), DECAYS
        self.count += len(rates)
        return rates * np.sqrt(1 - second**counts) / (1 - first**counts)
