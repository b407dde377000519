"""Preconditioned L-BFGS, one step at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

MEMORY = 8
BACKTRACKS = 20


class Sample(NamedTuple):
    """A function's value and gradient at `x`."""

    x: np.ndarray
    value: float
    gradient: np.ndarray


def lbfgs(
    function: Callable[[np.ndarray], Sample],
    start: Sample,
    precondition: Callable[[np.ndarray], np.ndarray],
    noise: float,
    scale: float = 1.0,
) -> Iterator[Sample]:
    """Yield the iterates that follow `start`, until no step makes progress.

    `scale` times `precondition` is the first guess of the inverse Hessian. Values that differ by
    less than `noise` are told apart by their slopes, so the gradient keeps falling after the
    value has stopped changing in floating point.
    """
    pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=MEMORY)
    here = start
    while True:
        direction = -here.gradient
        weights = []
        for step, change, product in reversed(pairs):
            weights.append(float(step @ direction) / product)
            direction -= weights[-1] * change
        direction = scale * precondition(direction)
        for (step, change, product), weight in zip(pairs, reversed(weights), strict=True):
            direction += (weight - float(change @ direction) / product) * step
        slope = float(here.gradient @ direction)
        length, there = _line_search(function, here, direction, slope, noise)
        if there is None:
            return
        yield there
        change = there.gradient - here.gradient
        direction *= length
        product = float(direction @ change)
        if product > 0:
            pairs.append((direction, change, product))
            # The ratio of the curvature that the step assumed to the curvature that it met.
            scale *= min(max(-slope * length**2 / product, 0.1), 3.0)
        here = there


def _line_search(
    function: Callable[[np.ndarray], Sample],
    here: Sample,
    direction: np.ndarray,
    slope: float,
    noise: float,
) -> tuple[float, Sample | None]:
    if not slope < 0:
        return 0.0, None
    length = 1.0
    for _ in range(BACKTRACKS):
        there = function(here.x + length * direction)
        rise = there.value - here.value
        if rise <= 1e-4 * length * slope - noise:
            return length, there
        if rise <= noise:
            end_slope = float(there.gradient @ direction)
            if end_slope <= -0.9 * slope:
                return length, there
            rise = length * (slope + end_slope) / 2
        # The minimum of the parabola through what is known, within safe bounds.
        length *= min(0.5, max(0.1, length * slope / (2 * (length * slope - rise))))
    return 0.0, None
