"""Prototypes of a faulty sensor's windows, for a guard that reads pooled units.

Units that were trained to tell classes apart may put a dead sensor between two of them, no further
out than some ordinary rows lie.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import Any

import numpy as np

from jointfit.features.signals import Transposed
from jointfit.integer.unknown import Distance
from jointfit.stages.nearest import in_blocks

N_NOISY, MOST_RAILED, MOST_FAULTS = 32, 8, 6
# A fault gets no prototype if that would take more than this share of the training rows.
MOST_TAKEN = 0.001


def faulty_windows(X: Any, first_step: Any, seed: int) -> Iterator[np.ndarray]:
    """Yield flat windows of each fault: dead, white noise of two strengths, and railed."""
    X, random = np.asarray(X, float), np.random.default_rng(seed)
    if isinstance(first_step, Transposed):
        channel = np.arange(X.shape[1]) // first_step.shape[1]
    else:
        channel = np.arange(X.shape[1]) % first_step._model.shape[-1]
    parts = [X[:, channel == at] for at in range(channel.max() + 1)]
    mean, spread = (np.array([*map(moment, parts)])[channel] for moment in (np.nanmean, np.nanstd))
    rails, shape = (np.nanmin(X), np.nanmax(X)), (N_NOISY, len(channel))
    yield np.zeros((1, len(channel)))
    yield random.uniform(*rails, shape)
    yield random.normal(mean, spread, shape).clip(*rails)
    for levels in islice(product(rails, repeat=len(parts)), MOST_RAILED):
        yield np.array(levels)[None, channel]


def with_faults(
    layer: Distance, faults: Sequence[np.ndarray], ordinary: np.ndarray, harmless: float
) -> Distance:
    """Add a prototype for each fault of which some vector scores above `harmless`."""
    for vectors in faults if len(layer.codes) else ():
        if layer.n_faults == MOST_FAULTS or in_blocks(layer, vectors).max() < harmless:
            continue
        centre = vectors.mean(axis=0) * layer.gain * 0.5 ** (layer.before + layer.after)
        code = np.rint((centre - layer.mean) / layer.step / 2**layer.step_shift)
        codes = np.vstack([layer.codes, code.clip(0, 2**layer.bits - 1).astype(np.uint8)])
        more = replace(layer, codes=codes, n_faults=layer.n_faults + 1)
        if np.mean(in_blocks(more, ordinary) != in_blocks(layer, ordinary)) <= MOST_TAKEN:
            layer = more
    return layer
