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


def error_predictor(
    rows: Rows, design: Design, moments: Moments, count: int
) -> Callable[[np.ndarray], float]:
    """Return the GCV estimate of a penalty's squared error, over the targets' variance."""
    n_features = len(design.variance)
    random = np.random.default_rng(0)
    if is_exact := n_features <= MOST_EXACT:
        probes = np.eye(n_features)
    else:
        probes = random.choice([-1.0, 1.0], (n_features, PROBES)) / np.sqrt(PROBES)
    varying = np.flatnonzero(moments.variance > 0)
    if len(varying) > MOST_SCORED_TARGETS:
        varying = random.choice(varying, MOST_SCORED_TARGETS, replace=False)
    cross = moments.cross[:, varying] / np.sqrt(moments.variance[varying])
    covariance = design.times(rows, probes) if is_exact else None

    def error(penalty: np.ndarray) -> float:
        # The degrees of freedom are trace((C + penalty)^-1 C), probed in units of each feature.
        unit = design.probe_units(penalty)
        images = covariance * (1 / unit.T) if is_exact else design.times(rows, probes / unit)
        solved = design.solve(rows, np.concatenate([cross, images], axis=1), penalty)
        W, echoes = solved[:, : len(varying)], solved[:, len(varying) :]
        spare = 1 - (1 + (probes * unit * echoes).sum()) / count
        if not spare > LEAST_SPARE:
            return np.inf
        explained = (W * (2 * cross - design.times(rows, W))).sum() / max(len(varying), 1)
        return max(1 - explained, 1e-12) / spare**2

    return error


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
    errors, predicted = {}, error_predictor(rows, design, moments, count)

    def error(rung: int) -> float:
        errors[rung] = predicted(first * RUNG**rung)
        return errors[rung]

    rung = descend(error, lowest, 12, gain=1e-4)
    return Smoothing(errors[rung], first * RUNG**rung)
