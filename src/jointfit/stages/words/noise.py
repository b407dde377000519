"""The noise on the inputs that keeps words from learning single rows."""

from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from jointfit.rows import Array, Column, Rows, cast
from jointfit.stages.fit import Context

SAMPLE_ROWS, SAMPLE_VALUES, ANCHORS = 1000, 2**22, 32
# Noise averages out over the values of a row, so it may grow with the root of their number. Both
# are in units of a column's spread among nearby rows.
PER_VALUE, MOST = 0.04, 0.7
# A class stays the same near a row, where a number does not.
FOR_NUMBERS = 0.3


def choose_noise(rows: Rows, inputs: Column, context: Context) -> np.ndarray | None:
    """Return the noise's standard deviation in each column. Sparse rows get none."""
    first = rows.collect(inputs, np.arange(1))
    if not isinstance(first, np.ndarray) or rows.n_rows < 2:
        return None
    size = min(SAMPLE_ROWS, SAMPLE_VALUES // first.size + 2)
    X = rows.collect(inputs, rows.sample(size, context.seed)).astype(np.float64)
    X = np.random.default_rng(context.seed).permutation(X - X[0])
    anchors, others = np.split(X, [min(ANCHORS, len(X) // 2)])
    gaps = others - anchors[pairwise_distances_argmin(others, anchors)]
    share = min(PER_VALUE * np.sqrt(first.size * context.n_pooled), MOST)
    return share * (1.0 if context.classes else FOR_NUMBERS) * np.sqrt(np.mean(gaps**2, axis=0) / 2)


def with_noise(X: Array, deviation: np.ndarray, random: Any) -> Array:
    """Add uniform noise, which is far quicker to draw than Gaussian, and sums to the same."""
    size = X.shape[0] * X.shape[1]
    draws = random.bit_generator.random_raw(-(-size // 8)).view(np.int8)[:size]
    noise = cast(draws.reshape(X.shape), X) * cast(deviation * np.sqrt(12) / 256, X)
    noise += X
    return noise
