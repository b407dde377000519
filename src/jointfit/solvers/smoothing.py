"""The choice of a ridge from the data, by generalised cross-validation (GCV)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jointfit.rows import Column, Rows
from jointfit.rows.summaries import fingerprints
from jointfit.solvers.design import Design, Moments

# The share of the rows' degrees of freedom that a fit must leave. GCV is unreliable below it,
# and a stage that interpolates learns nothing from a Z step.
LEAST_SPARE = 0.15
MOST_EXACT = 256
PROBES = 8
MOST_SCORED_TARGETS = 32
RUNG = 10**0.5


class Smoothing(NamedTuple):
    """A ridge for each feature, with the error that GCV predicts for it."""

    error: float
    penalty: np.ndarray


def count_distinct(rows: Rows, inputs: Column, surrogate: Column) -> int:
    """Return the sample size for GCV. Counting a row's copies would reward memorising it."""
    keys = rows.collect(
        lambda block: fingerprints(inputs(block)) + np.e * fingerprints(surrogate(block))
    )
    return len(np.unique(keys))


def descend(cost: Callable[[int], float], lowest: int, highest: int, gain: float) -> int:
    """Walk from 0 to a local minimum of `cost`, while each move gains the fraction `gain`."""
    best, least = 0, cost(0)
    for direction in (1, -1):
        while lowest <= best + direction <= highest:
            value = cost(best + direction)
            if not (value < (1 - gain) * least or np.isinf(least)):
                break
            best, least = best + direction, value
        if best != 0:
            break
    return best


def predicted_error(
    rows: Rows, design: Design, moments: Moments, penalty: np.ndarray, count: int
) -> float:
    """Return the GCV estimate of the squared error, as a fraction of the targets' variance."""
    n_features = len(penalty)
    random = np.random.default_rng(0)
    if n_features <= MOST_EXACT:
        probes = np.eye(n_features)
    else:
        probes = random.choice([-1.0, 1.0], (n_features, PROBES)) / np.sqrt(PROBES)
    varying = np.flatnonzero(moments.variance > 0)
    if len(varying) > MOST_SCORED_TARGETS:
        varying = random.choice(varying, MOST_SCORED_TARGETS, replace=False)
    cross = moments.cross[:, varying] / np.sqrt(moments.variance[varying])
    # The degrees of freedom are trace((C + penalty)^-1 C), probed in units of each feature.
    unit = design.probe_units(penalty)
    solved = design.solve(rows, np.hstack([cross, design.times(rows, probes / unit)]), penalty)
    W, echoes = np.hsplit(solved, [len(varying)])
    spare = 1 - (1 + np.sum(probes * unit * echoes)) / count
    explained = np.sum(W * (2 * cross - design.times(rows, W))) / max(len(varying), 1)
    return max(1 - explained, 1e-12) / spare**2 if spare > LEAST_SPARE else np.inf


def choose_ridge(
    rows: Rows,
    design: Design,
    moments: Moments,
    first: np.ndarray,
    count: int,
    *,
    lowest: int = -16,
) -> Smoothing:
    """Search the multiples of the penalty `first`, down to `lowest` rungs below it."""
    errors = {}

    def error(rung: int) -> float:
        errors[rung] = predicted_error(rows, design, moments, first * RUNG**rung, count)
        return errors[rung]

    rung = descend(error, lowest, 12, gain=1e-4)
    return Smoothing(errors[rung], first * RUNG**rung)
