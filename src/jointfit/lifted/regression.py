"""Targets in, and predictions out, for the lifted regressors."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from jointfit.lifted.base import EncodedData, LiftedModel
from jointfit.lifted.fitted import X_CHECKS
from jointfit.lifted.units import RescaledLoss, target_scales
from jointfit.losses import DualLoss, ObservedSquared, Squared
from jointfit.losses.dual import ElementwiseDual
from jointfit.losses.elementwise import check_loss
from jointfit.rows import check_weights, fetched, stand_in

Y_CHECKS = {"ensure_2d": False, "dtype": (np.float64, np.float32), "ensure_all_finite": "allow-nan"}


class LiftedRegressor(RegressorMixin, LiftedModel):
    """Least squares, or another loss, over the observed targets."""

    _embedding_name = "target_embedding_"

    allow_missing: bool
    _is_vector: bool
    loss: Any = "auto"
    target_scale_: np.ndarray | float = 1.0

    def predict(self, X: Any) -> np.ndarray:
        """Return the predictions, with as many dimensions as `y` had in `fit`."""
        check_is_fitted(self)
        is_vector = self._is_vector
        return self._map_scores(X, lambda scores: scores[:, 0] if is_vector else scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean R^2 of the targets.

        With `allow_missing`, each target is scored on the rows where it is observed, and targets
        with fewer than two such rows are left out.
        """
        predictions, y, sample_weight = map(fetched, (self._map_scores(X), y, sample_weight))
        if not self.allow_missing:
            return float(r2_score(y, predictions, sample_weight=sample_weight))
        y = check_array(y, input_name="y", **Y_CHECKS)
        y = y.reshape(len(y), -1)
        if y.shape != predictions.shape:
            raise ValueError(f"y has shape {y.shape}, but the predictions {predictions.shape}.")
        weight = check_weights(1.0 if sample_weight is None else sample_weight, len(y))
        assert weight is not None
        scores = [
            r2_score(truth[seen], guess[seen], sample_weight=weight[seen])
            for truth, guess in zip(y.T, predictions.T, strict=True)
            if (seen := ~np.isnan(truth) & (weight > 0)).sum() >= 2
        ]
        if not scores:
            raise ValueError("No target in y has the two observed values that R^2 needs.")
        return float(np.mean(scores))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _task(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> EncodedData:
        X, y = self._validated(X, y, reset, validate_separately=(X_CHECKS, Y_CHECKS))
        check_consistent_length(stand_in(X), y)
        self._is_vector, y = y.ndim == 1, y.reshape(len(y), -1)
        if not reset and y.shape[1] != len(self.intercept_):
            raise ValueError(
                f"y has {y.shape[1]} targets and the last fit had {len(self.intercept_)}, so "
                "warm_start cannot continue from it. Set warm_start=False."
            )
        missing = np.isnan(y)
        if missing.any() and not self.allow_missing:
            raise ValueError(
                "Input y contains NaN. Set allow_missing=True to treat NaN as an unobserved target."
            )
        if len(unseen := np.flatnonzero(missing.all(axis=0))):
            raise ValueError(f"Column {unseen[0]} of y is NaN in every row. Drop that target.")
        check_loss(self.loss)
        loss: DualLoss = ObservedSquared() if missing.any() else Squared()
        if not isinstance(self.loss, str):
            loss = ElementwiseDual(self.loss, y)
        weight = check_weights(sample_weight, len(y))
        scale = target_scales(loss, y, weight) if self._chooses_alpha() else None
        self.target_scale_ = np.ones(y.shape[1]) if scale is None else scale
        if scale is not None:
            y = y / scale
            if not isinstance(self.loss, str):
                loss = ElementwiseDual(RescaledLoss(self.loss, scale), y)
        return EncodedData(X, y, weight, loss, y.shape[1], weight)

    def _in_given_units(self, solution: Any) -> Any:
        scale = np.asarray(self.target_scale_)
        return solution if (scale == 1).all() else solution.scaled(scale)
