import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import (
    GammaRegressor,
    HuberRegressor,
    LinearRegression,
    PoissonRegressor,
    QuantileRegressor,
    RANSACRegressor,
    Ridge,
    SGDRegressor,
    TweedieRegressor,
)
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR, LinearSVR
from sklearn.tree import DecisionTreeRegressor

from jointfit import JointRegressor
from jointfit.losses import CustomLoss, Huber, Poisson, Quantile
from jointfit.losses.huber import ScaledHuber
from jointfit.losses.kinked import EpsilonInsensitive
from jointfit.losses.regression import RegressionLoss
from jointfit.losses.tweedie import Tweedie
from jointfit.nested.own_losses import own_loss
from jointfit.stages import RBF, Dense, Learner, Linear, LowRank, Select

random = np.random.default_rng(0)
X = random.standard_normal((1200, 4))
CLEAN = X @ [3, 2, 1, 0] + 10
CORRUPT = (CLEAN + 0.1 * random.standard_normal(1200)) * np.where(
    random.random(1200) < 0.03, 100, 1
)
# The mean is zero everywhere, and only the spread depends on a column.
FAN = np.exp(X[:, 1] / 2) * random.standard_normal(1200)
COUNTS = random.poisson(np.exp(X[:, 0] - X[:, 2] / 2))


class Expectile(CustomLoss):
    def __init__(self, over=0.2):
        self.over = over

    def value(self, y_true, y_pred):
        return (y_pred - y_true) * self.gradient(y_true, y_pred) / 2

    def gradient(self, y_true, y_pred):
        return np.where(y_pred > y_true, self.over, 1) * (y_pred - y_true)


def joint(*steps, **options):
    return JointRegressor([*steps], **{"max_iter": 3, "random_state": 0} | options)


@pytest.mark.parametrize(
    "own", [Huber(0.7), Quantile(0.8), EpsilonInsensitive(0.3), Poisson(), Tweedie(1.5), Tweedie(2)]
)
def test_the_solvers_derivatives_match_differences(own):
    offset = np.zeros(2) if own._log_link else np.array([5.0, -1.0])
    loss = RegressionLoss(own, offset, np.array([2.0, 0.5]), np.ones(2), np.array([3.0, 1.0]))
    scores, y, step = X[:50, :2], abs(X[:50, 2:]), np.array([1e-6, 0])
    slope, (bend, _) = loss.derivatives(scores, y)
    rise = loss.values(scores + step, y) - loss.values(scores - step, y)
    assert_allclose(slope[:, 0], rise / 2e-6, rtol=1e-5, atol=1e-6)
    rise = loss.derivatives(scores + step, y)[0] - loss.derivatives(scores - step, y)[0]
    assert_allclose(bend[:, 0], rise[:, 0] / 2e-6, rtol=1e-5, atol=1e-6)
    weight = abs(X[50:100, 0])
    value, residual = loss.residuals(scores, y, weight)
    assert value == pytest.approx(weight @ loss.values(scores, y))
    assert_allclose(residual, weight[:, None] * slope)


@pytest.mark.parametrize("power", [1, 1.5, 2, 3])
def test_the_deviances_are_half_of_scikit_learns(power):
    y, mean = abs(X[:, :2].T)
    expected = mean_tweedie_deviance(y, mean, power=power)
    assert 2 * Tweedie(power).value(y, mean).mean() == pytest.approx(expected)


class LGBMRegressor(BaseEstimator):
    __module__ = "lightgbm.sklearn"

    def __init__(self, objective=None, **others):
        self.objective, self.others = objective, others

    def get_params(self, deep=True):
        return {"objective": self.objective, **self.others}


@pytest.mark.parametrize(
    ("step", "loss"),
    [
        (Ridge(), None),
        (KNeighborsRegressor(), None),
        (TweedieRegressor(), None),
        (TweedieRegressor(power=1.3), Tweedie(1.3)),
        (GammaRegressor(), Tweedie(2)),
        (SVR(epsilon=0.3), EpsilonInsensitive(0.3)),
        (LinearSVR(), EpsilonInsensitive()),
        (SGDRegressor(loss="huber", epsilon=2), Huber(2)),
        (MultiOutputRegressor(HuberRegressor(epsilon=2)), ScaledHuber(2)),
        (GradientBoostingRegressor(), None),
        (GradientBoostingRegressor(loss="quantile", alpha=0.2), Quantile(0.2)),
        (HistGradientBoostingRegressor(loss="quantile", quantile=0.2), Quantile(0.2)),
        (HistGradientBoostingRegressor(loss="poisson"), Poisson()),
        (DecisionTreeRegressor(criterion="absolute_error"), EpsilonInsensitive()),
        (LGBMRegressor(), None),
        (LGBMRegressor("huber", alpha=3), Huber(3)),
        (LGBMRegressor("quantile"), Quantile(0.9)),
        (LGBMRegressor("tweedie", tweedie_variance_power=1.2), Tweedie(1.2)),
        (LGBMRegressor(application="quantile"), Quantile(0.9)),
        (LGBMRegressor("l2", objective_type="Poisson"), Poisson()),
        (GridSearchCV(QuantileRegressor(), {"quantile": [0.9], "alpha": [0, 1]}), Quantile(0.9)),
    ],
)
def test_a_steps_own_loss_is_read_from_its_parameters(step, loss):
    assert own_loss(step) == (loss, True)


def test_a_search_over_losses_has_no_loss_of_its_own():
    assert not own_loss(GridSearchCV(QuantileRegressor(), {"quantile": [0.5, 0.9]})).recognised


@pytest.mark.parametrize(
    "steps",
    [
        [Linear(1), HuberRegressor()],
        [PCA(1), QuantileRegressor(alpha=0)],
        [PCA(1), SVR(kernel="linear")],
        [
            PCA(1),
            HistGradientBoostingRegressor(loss="absolute_error", max_iter=25, learning_rate=0.3),
        ],
    ],
    ids=["huber", "median", "svr", "boosting"],
)
@pytest.mark.usefixtures("short_races")
def test_outliers_do_not_steer_a_robust_last_step(steps):
    Z = joint(*steps, max_iter=2).fit(X, CORRUPT).transform(X)
    assert abs(np.corrcoef(Z[:, 0], CLEAN)[0, 1]) > 0.999


def test_the_iterations_follow_the_loss_from_a_start_that_knows_nothing():
    last = QuantileRegressor(quantile=0.9, alpha=0)
    model = joint(Linear(1), last, init="random", max_iter=12)
    model.fit(X[:600], FAN[:600], X_val=X[600:], y_val=FAN[600:])
    axis = model.named_steps_["linear"].coef_[0]
    assert abs(axis[1]) > 0.93 * np.linalg.norm(axis)
    loss = mean_pinball_loss(FAN[600:], model.predict(X[600:]), alpha=0.9)
    assert model.history_[model.best_iteration_]["validation"] == pytest.approx(-loss)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_poisson_is_the_generalised_linear_model(container):
    weight = 1 + X[:, 3] ** 2
    model = joint(Linear(1, ridge=0), Linear(ridge=0), loss=Poisson(), validation_fraction=None)
    peer = PoissonRegressor(alpha=0, tol=1e-9).fit(X, COUNTS, weight)
    assert_allclose(model.fit(container(X), COUNTS, weight).predict(X), peer.predict(X), rtol=0.02)


@pytest.mark.parametrize("loss", [Huber(30.0), Expectile(), Quantile(0.9)], ids=repr)
def test_a_last_stage_minimises_the_loss_in_the_targets_units(loss):
    y, A = 100 * FAN + 1e4, np.column_stack([X, np.ones(len(X))])

    def value(theta):
        return loss.value(y, 1e4 + 100 * A @ theta).mean()

    with pytest.warns(UserWarning, match="Nothing can be trained jointly"):
        model = joint(Linear(ridge=0), loss=loss).fit(X, y)
    least = minimize(value, np.zeros(5), method="Powell").fun
    assert loss.value(y, model.predict(X)).mean() < 1.002 * least


@pytest.mark.parametrize(
    "last",
    [RBF(n_centers=20), Linear(l1=1e-4), LowRank(), Select(2), Learner(Ridge())],
    ids=lambda stage: type(stage).__name__,
)
@pytest.mark.usefixtures("short_races")
def test_every_kind_of_last_stage_gives_the_quantile(last):
    model = joint(Linear(2), last, loss=Quantile(0.9), max_iter=1).fit(X, FAN)
    assert np.mean(model.predict(X) > FAN) == pytest.approx(0.9, abs=0.025)
    assert np.corrcoef(model.predict(X), X[:, 1])[0, 1] > 0.8


def test_a_net_follows_the_loss():
    model = joint(Dense(6, activation="tanh"), Linear(), loss=Huber(), max_iter=8).fit(X, CORRUPT)
    assert np.mean(abs(model.predict(X) - CLEAN)) < 0.3


@pytest.mark.usefixtures("short_races")
def test_each_of_several_targets_has_its_own_scale():
    Y = np.column_stack([CORRUPT, 1e4 * FAN])
    covered = joint(PCA(2), Linear(), loss=Quantile(0.8)).fit(X, Y).predict(X) > Y
    assert_allclose(covered.mean(axis=0), 0.8, atol=0.03)


def test_swaps_choose_the_column_that_the_quantile_depends_on():
    y = 0.3 * X[:, 0] + 2 * FAN
    model = joint(Select(1), QuantileRegressor(quantile=0.9, alpha=0)).fit(X, y)
    assert model.named_steps_["select"].get_support(indices=True) == [1]
    plain = joint(Select(1), LinearRegression()).fit(X, y)
    assert plain.named_steps_["select"].get_support(indices=True) == [0]


class Unknown(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.line_ = LinearRegression().fit(X, y)
        return self

    def predict(self, X):
        return self.line_.predict(X)


@pytest.mark.parametrize(
    ("last", "text"),
    [
        (Unknown(), "not recognised, so the squared error stood in"),
        (RANSACRegressor(), "not recognised, so the Huber loss stood in"),
        (PoissonRegressor(), "trained for the Poisson deviance"),
    ],
)
def test_explain_names_the_loss(last, text):
    model = joint(PCA(1), last, max_iter=1).fit(X[:300], COUNTS[:300])
    assert text in " ".join(model.explain().split())


class WrongSign(Expectile):
    def gradient(self, y_true, y_pred):
        return y_true - y_pred

    def value(self, y_true, y_pred):
        return (y_true - y_pred) ** 2 / 2


class Summed(Expectile):
    def value(self, y_true, y_pred):
        return super().value(y_true, y_pred).sum()


@pytest.mark.parametrize(
    ("last", "loss", "message"),
    [
        (Linear(), WrongSign(), "gradient does not match its value"),
        (Linear(), Summed(), "neither a sum nor a mean"),
        (Linear(), "huber", "instance from jointfit.losses"),
        (Linear(), Poisson(), "at least zero"),
        (Ridge(), Huber(), "not what the last step 'ridge' is fitted for"),
        (QuantileRegressor(), Quantile(0.9), r"which is Quantile\(quantile=0.5\)"),
    ],
)
def test_a_loss_that_cannot_be_trained_for_is_refused_before_training(last, loss, message):
    with pytest.raises(ValueError, match=message):
        joint(PCA(1), last, loss=loss).fit(np.nan * X, FAN)  # any training would fail on these


@pytest.mark.parametrize("make", [lambda: Huber(0), lambda: Huber("1"), lambda: Quantile(1)])
def test_a_losss_parameters_are_checked(make):
    with pytest.raises(ValueError, match="must be"):
        make()


@pytest.mark.parametrize("loss", [Huber(2.0), Quantile(0.1), Poisson(), Expectile(0.3)], ids=repr)
def test_losses_clone_and_compare(loss):
    assert clone(joint(Linear(), loss=loss)).loss == clone(loss) == loss
    assert loss not in (Huber(), Quantile(), Expectile())
