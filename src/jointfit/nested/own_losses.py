"""The loss that another library's regressor is fitted for."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from scipy.special import ndtri
from sklearn.base import clone
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import (
    GammaRegressor,
    HuberRegressor,
    PoissonRegressor,
    QuantileRegressor,
    RANSACRegressor,
    TheilSenRegressor,
    TweedieRegressor,
)
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.svm import SVR, NuSVR

from jointfit.losses import Huber, Poisson, Quantile
from jointfit.losses.elementwise import ElementwiseLoss
from jointfit.losses.huber import ScaledHuber
from jointfit.losses.kinked import EpsilonInsensitive
from jointfit.losses.tweedie import Tweedie
from jointfit.stages import Learner

# The median absolute value of a standard normal variable.
NORMAL_MEDIAN = 0.6745


class OwnLoss(NamedTuple):
    """None is the squared error. Unless the step's loss is `recognised`, this one stands in."""

    loss: ElementwiseLoss | None
    recognised: bool = True


def tweedie(power: float) -> ElementwiseLoss:
    return Poisson() if power == 1 else Tweedie(power)


def _huber(parameters: dict[str, Any]) -> ElementwiseLoss:
    if "objective" in parameters:  # LightGBM
        return Huber(parameters.get("alpha", 0.9))
    if "epsilon" in parameters:  # SGDRegressor
        return Huber(parameters["epsilon"])
    # Gradient boosting bends at a quantile of the residuals' sizes.
    return ScaledHuber(ndtri((1 + parameters["alpha"]) / 2) / NORMAL_MEDIAN)


def _generalised_linear(parameters: dict[str, Any]) -> ElementwiseLoss | None:
    is_squared = parameters["power"] == 0 and parameters["link"] != "log"
    return None if is_squared else tweedie(parameters["power"])


def _quantile(parameters: dict[str, Any]) -> ElementwiseLoss:
    return Quantile(parameters.get("quantile", parameters.get("alpha", 0.9)))


# From a step's parameters to its loss. The keys are classes, or the names by which a `loss`,
# `objective` or `criterion` parameter asks for a loss.
LOSSES: dict[Any, Callable[[dict[str, Any]], ElementwiseLoss | None]] = {
    HuberRegressor: lambda given: ScaledHuber(given["epsilon"]),
    QuantileRegressor: _quantile,
    PoissonRegressor: lambda _: Poisson(),
    GammaRegressor: lambda _: Tweedie(2),
    TweedieRegressor: _generalised_linear,
    SVR: lambda given: EpsilonInsensitive(given["epsilon"]),
    NuSVR: lambda _: EpsilonInsensitive(),
    "huber": _huber,
    "quantile": _quantile,
    "poisson": lambda _: Poisson(),
    "gamma": lambda _: Tweedie(2),
    "tweedie": lambda given: tweedie(given.get("tweedie_variance_power", 1.5)),
    "epsilon_insensitive": lambda given: EpsilonInsensitive(given["epsilon"]),
    **dict.fromkeys(
        ["absolute_error", "l1", "mae", "mean_absolute_error", "regression_l1"],
        lambda _: EpsilonInsensitive(),
    ),
    **dict.fromkeys(
        [
            *("squared_error", "friedman_mse", "regression", "regression_l2", "l2", "l2_root"),
            *("mse", "rmse", "mean_squared_error", "root_mean_squared_error", "reg:squarederror"),
        ],
        lambda _: None,
    ),
}
# Each of these overrides `objective`.
LIGHTGBM_ALIASES = "objective_type", "app", "application", "loss"
# Those of their regressors that name no loss predict a mean.
MEAN_MODULES = tuple(
    f"sklearn.{name}"
    for name in (
        "cross_dec",
        "gaussian_process",
        "isotonic",
        "kernel_ridge",
        "linear_model",
        "neigh",
    )
)


def own_loss(estimator: Any) -> OwnLoss:
    """Return the loss that a regressor minimises, or the nearest that is known."""
    if isinstance(estimator, RANSACRegressor | TheilSenRegressor):
        return OwnLoss(ScaledHuber(), recognised=False)
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):
        first, *others = map(own_loss, _candidates(estimator))
        return OwnLoss(first.loss, first.recognised and all(other == first for other in others))
    if isinstance(estimator, MultiOutputRegressor | BaggingRegressor):
        return OwnLoss(None) if estimator.estimator is None else own_loss(estimator.estimator)
    if isinstance(estimator, Pipeline):
        return own_loss(estimator[-1])
    given, module = estimator.get_params(deep=False), type(estimator).__module__
    if isinstance(estimator, Learner):
        return own_loss(estimator.regressor)
    if isinstance(given.get("loss"), ElementwiseLoss):
        return OwnLoss(given["loss"])
    if module.startswith("lightgbm"):
        chosen = {given.get(alias) for alias in LIGHTGBM_ALIASES} - {None} or {given["objective"]}
        if len(chosen) > 1:  # LightGBM takes any one of them
            return OwnLoss(None, recognised=False)
        name = chosen.pop()
        given = {key: value for key, value in given.items() if key not in LIGHTGBM_ALIASES}
        given["objective"] = name.lower() if isinstance(name, str) else name
    kinds = [kind for kind in type(estimator).__mro__ if kind in LOSSES]
    names = [given[key] for key in ("loss", "objective", "criterion") if key in given]
    key = next(iter([*kinds, *names]), None)
    if isinstance(key, str | type) and key in LOSSES:
        return OwnLoss(LOSSES[key](given))
    is_plain = key in (None, "auto", "aic", "bic")
    return OwnLoss(None, is_plain and module.startswith((*MEAN_MODULES, "jointfit.", "lightgbm")))


def _candidates(search: Any) -> Iterator[Any]:
    """Yield enough of a search's estimators to show every value that it gives a parameter."""
    grids = search.param_grid if isinstance(search, GridSearchCV) else search.param_distributions
    for grid in [grids] if isinstance(grids, Mapping) else grids:
        columns = [v.rvs(2, random_state=0) if hasattr(v, "rvs") else v for v in grid.values()]
        for at in range(max(map(len, columns), default=1)):
            chosen = dict(zip(grid, (values[at % len(values)] for values in columns), strict=True))
            yield clone(search.estimator).set_params(**clone(chosen, safe=False))
