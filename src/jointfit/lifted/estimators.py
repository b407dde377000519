"""The trace-norm classifier and regressor."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from jointfit.lifted.base import LiftedModel
from jointfit.lifted.classification import LiftedClassifier
from jointfit.lifted.docstrings import document
from jointfit.lifted.fitted import times
from jointfit.lifted.regression import LiftedRegressor


class SubspaceTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LiftedModel):
    """`transform`, for the models that are of low rank."""

    def transform(self, X: Any) -> np.ndarray:
        """Return ``X @ components_.T``: the rows in the subspace that all outputs share."""
        check_is_fitted(self)
        return self._map_features(X, partial(times, factor=self.components_.T))

    @property
    def _n_features_out(self) -> int:
        return self.rank_


@document
class TraceNormClassifier(LiftedClassifier, SubspaceTransformer):
    """A low-rank linear classifier for many classes or labels.

    It minimises ``mean loss + alpha * ||W||_trace + ridge / 2 * ||W||_F^2`` with an unpenalised
    intercept. A row's loss is the softmax cross-entropy, or the sum of logistic losses if `y` is a
    0/1 matrix.

    Parameters
    ----------
    {penalty}
    {solver}
    {max_rank}
    {class_weight}
    {warm_start}
    {running}
    {early_stopping}
    {threshold}
    {sparse_alpha}

    Attributes
    ----------
    {classes}
    {chosen_threshold}
    {class_embedding}
    {low_rank}
    {sparse_part}
    {fitted}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from jointfit import TraceNormClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> TraceNormClassifier(alpha_ratio=0.5).fit(X, y).transform(X).shape
    (1797, 5)
    """

    def __init__(
        self,
        alpha: float | None = None,
        *,
        alpha_ratio: float | None = None,
        ridge: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-3,
        max_rank: int | None = None,
        max_iter: int = 5000,
        max_time: float | None = None,
        class_weight: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
        early_stopping: bool = False,
        threshold: float | str = 0.5,
        sparse_alpha: float | str | None = None,
    ) -> None:
        self._keep(locals())


@document
class TraceNormRegressor(LiftedRegressor, SubspaceTransformer):
    """A low-rank linear regressor for many targets or tasks.

    It minimises ``mean loss + alpha * ||W||_trace + ridge / 2 * ||W||_F^2`` with an unpenalised
    intercept. A row's loss is ``||y - prediction||^2 / 2``, or the sum of `loss` over its targets.

    Parameters
    ----------
    {penalty}
    {solver}
    {max_rank}
    {allow_missing}
    {warm_start}
    {running}
    {early_stopping}
    {loss}
    {sparse_alpha}

    Attributes
    ----------
    {target_embedding}
    {target_scale}
    {low_rank}
    {sparse_part}
    {fitted}
    """

    def __init__(
        self,
        alpha: float | None = None,
        *,
        alpha_ratio: float | None = None,
        ridge: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-3,
        max_rank: int | None = None,
        max_iter: int = 5000,
        max_time: float | None = None,
        allow_missing: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
        early_stopping: bool = False,
        loss: Any = "auto",
        sparse_alpha: float | str | None = None,
    ) -> None:
        self._keep(locals())
