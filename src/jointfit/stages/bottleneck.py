"""Stages whose outputs are not the targets that they were fitted to, but predict them."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from jointfit.stages.base import Stage
from jointfit.stages.maps import Affine


class Bottleneck(Stage):
    """`transform` gives the stage's own outputs, and `predict` an affine map of those."""

    _affine = True

    @abstractmethod
    def _decoder_of(self, fit: Any) -> Affine:
        """Return the map from the fit's outputs to its latest targets."""

    def _adopt(self, fit: Any, width: int, offset: np.ndarray, *, flat: bool) -> None:
        decoder = self._decoder_of(fit)
        # In a chain, `offset` is zero and has the width of the outputs.
        self._decoder = replace(decoder, bias=decoder.bias + offset) if offset.any() else decoder
        width = len(decoder.weight)
        super()._adopt(fit, width, np.zeros(width), flat=flat)

    def predict(self, X: Any) -> np.ndarray:
        """Return the least-squares prediction of `y`, in the shape that it had."""
        outputs = self._forward(X)
        predictions = self._decoder(outputs)
        return predictions[:, 0] if self._flat else predictions
