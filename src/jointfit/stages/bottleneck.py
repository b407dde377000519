"""Stages whose outputs are not the targets that they were fitted to, but predict them."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from jointfit.maps import Affine
from jointfit.stages.base import Stage


class Bottleneck(Stage):
    """`transform` gives the stage's own outputs, and `predict` an affine map of those."""

    @abstractmethod
    def _decoder_of(self, fit: Any) -> Affine | None:
        """Return the map from the fit's outputs to its latest targets, unless they are the same."""

    def _adopt(self, fit: Any, width: int, offset: np.ndarray, *, flat: bool) -> None:
        if (decoder := self._decoder_of(fit)) is None:
            decoder = Affine(np.eye(width), np.zeros(width), np.zeros(width))
        elif offset.any():
            decoder, offset = replace(decoder, bias=decoder.bias + offset), 0 * offset
        self._decoder, width = decoder, len(decoder.weight)
        super()._adopt(fit, width, offset if offset.any() else np.zeros(width), flat=flat)

    def predict(self, X: Any) -> np.ndarray:
        """Return the least-squares prediction of `y`, in the shape that it had."""
        outputs = self._forward(X)
        return self._as_predictions(self._decoder(outputs))
