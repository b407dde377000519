"""Targets in mixed units, restated so that one alpha suits them all.

A target enters the model once its gradient exceeds alpha, and that gradient grows with its unit.
So an alpha that suits a large target leaves a small one at its mean.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jointfit.losses import DualLoss
from jointfit.rows import Block, Rows

# Targets whose scales are within this factor of each other are left as they are.
MOST_RATIO = 3.0


def target_scales(loss: DualLoss, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray | None:
    """Return each target's scale, or None if they are alike.

    It is the root mean square of the loss's gradient at the best constant: for least squares, the
    standard deviation.
    """
    rows = Rows(np.zeros((len(y), 0)), y, weight)
    constant = loss.best_constant(rows, y.shape[1])
    squares, observed = rows.map_sum(_gradient_squares, loss, constant)
    scales = np.sqrt(squares / np.where(observed > 0, observed, 1))
    varies = scales > max(np.finfo(y.dtype).eps, 1e-12) * abs(constant)
    if not varies.any() or scales[varies].max() <= MOST_RATIO * scales[varies].min():
        return None
    return np.where(varies, scales, np.maximum(abs(constant), scales.max()))


def _gradient_squares(
    block: Block, loss: DualLoss, constant: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    gradient, _ = loss.derivatives(np.tile(constant, (len(block), 1)), block.y)
    return block.weight @ gradient**2, block.weight @ ~np.isnan(block.y)


@dataclass(frozen=True)
class RescaledLoss:
    """An elementwise `loss` of targets that were divided by `scale`, over ``scale**2``.

    Its parameters, such as Huber's delta, so keep the targets' own units.
    """

    loss: Any
    scale: np.ndarray

    def value(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        return self.loss.value(y_true * self.scale, y_pred * self.scale) / self.scale**2

    def gradient(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        return self.loss.gradient(y_true * self.scale, y_pred * self.scale) / self.scale

    def conjugate(self, y_true: np.ndarray, dual: np.ndarray) -> np.ndarray:
        return self.loss.conjugate(y_true * self.scale, dual * self.scale) / self.scale**2

    def _check(self, y: np.ndarray) -> None:
        self.loss._check(y * self.scale)
