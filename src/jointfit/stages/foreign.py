"""Handling of other libraries' estimators that are fitted many times."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter


def quiet_clone(estimator: Any) -> Any:
    """Return an unfitted copy. LightGBM's is silenced: by default it logs every fit."""
    twin = clone(estimator)
    is_lightgbm = type(twin).__module__.startswith("lightgbm")
    if is_lightgbm and not {"verbose", "verbosity"} & twin.get_params().keys():
        twin.set_params(verbose=-1)
    return twin


def check_takes_weights(estimator: Any) -> None:
    """Raise if an estimator, or the regressor or stage that it wraps, would ignore weights."""
    for wrapped in ("stage", "regressor"):
        if type(estimator).__module__.startswith("jointfit."):
            estimator = getattr(estimator, wrapped, estimator)
    if not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(
            f"{type(estimator).__name__} takes no sample_weight. Fit without weights, or use an "
            "estimator that takes them."
        )


def weight_argument(estimator: Any, weight: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return the keyword that hands `weight` to an estimator's fit, if it takes weights."""
    if weight is None or not has_fit_parameter(estimator, "sample_weight"):
        return {}
    return {"sample_weight": weight}
