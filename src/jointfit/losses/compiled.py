"""Losses as `kernels.slopes` takes them: a kind, and four constants for each output."""

import numpy as np

from jointfit.losses.base import DEVIANCE, HINGES, HUBER, LOGISTIC, SOFTMAX, Loss
from jointfit.losses.huber import Huber
from jointfit.losses.kinked import SoftHinges
from jointfit.losses.logistic import Logistic
from jointfit.losses.regression import RegressionLoss
from jointfit.losses.softmax import Softmax
from jointfit.losses.squared import Squared
from jointfit.losses.tweedie import Deviance

NEVER_CLIPPED = 1e30


def compiled_form(loss: Loss, width: int) -> tuple[int, np.ndarray] | None:
    """Return None for a loss that only Python can differentiate, such as a user's own."""

    def form(kind: int, *constants: float | np.ndarray) -> tuple[int, np.ndarray]:
        table = np.zeros((width, 4), np.float32)
        for at, constant in enumerate(constants):
            table[:, at] = constant
        return kind, table

    if type(loss) in (Softmax, Logistic):
        return form(SOFTMAX if type(loss) is Softmax else LOGISTIC)
    if type(loss) is Squared:
        return form(HUBER, 1.0, NEVER_CLIPPED)
    if not isinstance(loss, RegressionLoss):
        return None
    own, scale = loss._smooth, loss.scale
    if type(own) is Huber:
        return form(HUBER, loss.factor * scale**2, own.delta / scale)
    if type(own) is SoftHinges:
        over, under = (loss.factor * scale * side for side in (own.over, own.under))
        return form(HINGES, over, under, own.epsilon / scale, scale / own.width)
    if isinstance(own, Deviance):
        return form(DEVIANCE, loss.factor * scale ** (2 - own.power), 1 - own.power)
    return None
