"""Codes over a dictionary of words, and the Z step over hard ones."""

import numpy as np

from jointfit.losses import Loss
from jointfit.maps import Smooth
from jointfit.nested.domains.base import Domain
from jointfit.nested.zsteps import ZStep
from jointfit.rows import Array, cast, to_host
from jointfit.stages.base import Stage

# Another word is a whole unit away. At the full mu, no row would leave a word that says little.
LOOSENESS = 0.2


class OneHot(Domain):
    """One word for each row."""

    def z_step(self, step: ZStep, stage: Stage, *, front: bool) -> ZStep:
        return ZStep(best_word, "exact, the best of all words") if step.smooth else step


def best_word(
    model: Smooth, loss: Loss, targets: Array, anchor: Array, start: Array, mu: float
) -> Array:
    """Try every word on every row. The next step sees each word only once."""
    T, near = to_host(targets), to_host(anchor)
    words = np.eye(near.shape[1], dtype=near.dtype)
    losses = [loss.values(np.tile(scores, (len(near), 1)), T) for scores in model(words)]
    return cast(words[np.argmin(np.column_stack(losses) - LOOSENESS * mu * near, axis=1)], anchor)
