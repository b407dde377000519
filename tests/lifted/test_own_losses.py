"""`TraceNormRegressor(loss=)`, against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import xlogy

from jointfit import TraceNormRegressor, TraceNormRegressorCV
from jointfit.losses import CustomLoss, Huber, Poisson, Quantile


class Exponential(CustomLoss):
    """Its least value is -1, and it has no hessian."""

    def value(self, y_true, y_pred):
        return np.exp((y_pred - y_true) / 2) - (y_pred - y_true) / 2 - 2

    def gradient(self, y_true, y_pred):
        return np.expm1((y_pred - y_true) / 2) / 2

    def conjugate(self, y_true, dual):
        return dual * y_true + xlogy(1 + 2 * dual, 1 + 2 * dual) - 2 * dual + 1


@pytest.mark.parametrize("kind", ["squared", "missing"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("loss", "stated"),
    [
        (Huber(0.3), lambda error: cp.huber(error, 0.3) / 2),
        (Exponential(), lambda error: cp.exp(error / 2) - error / 2 - 1),
    ],
    ids=["huber", "custom"],
)
def test_the_optimum_and_the_gap_agree_with_cvxpy(make_case, kind, fit_intercept, loss, stated):
    case, weight = make_case(kind), np.arange(40) % 3 / 39
    model = case.model(alpha_ratio=0.1, loss=loss, fit_intercept=fit_intercept, tol=1e-7)
    model.fit(case.X, case.y, weight)
    W, b = cp.Variable((8, 5)), cp.Variable((1, 5))
    errors = case.X @ W + np.full((40, 1), float(fit_intercept)) @ b - np.nan_to_num(case.y)
    mean = cp.sum(cp.multiply(~np.isnan(case.y) * weight[:, None], stated(errors)))
    optimum = cp.Problem(cp.Minimize(mean + model.alpha_ * cp.normNuc(W))).solve(cp.CLARABEL)

    assert_allclose(model.objective_, optimum, rtol=1e-6)
    assert_allclose(model.coef_, W.value.T, atol=2e-3)
    model.set_params(tol=0.05).fit(case.X.astype(np.float32), case.y, weight)
    assert 0 < model.objective_ - optimum <= model.dual_gap_ <= 0.05 * model.objective_


@pytest.mark.parametrize(
    ("model", "container"),
    [
        (TraceNormRegressor(), np.asarray),
        (TraceNormRegressor(early_stopping=True), sparse.csr_array),
        (TraceNormRegressorCV(6, cv=2, scoring="neg_mean_absolute_error"), np.asarray),
    ],
)
def test_huber_s_loss_ignores_outliers(make_case, model, container):
    case = make_case("squared", rows=3000)
    y = case.y + 1000 * (np.random.default_rng(0).random(case.y.shape) < 0.03)
    clean = case.model().fit(case.X, case.y).score(case.X, case.y)
    model.set_params(loss=Huber(), random_state=0).fit(container(case.X), y)
    assert model.score(case.X, case.y) > clean - 0.02


def test_a_loss_that_cannot_be_certified_is_refused(make_case):
    class Wrong(Exponential):
        def conjugate(self, y_true, dual):
            return super().conjugate(y_true, dual) - dual**2

    case = make_case("squared")
    for loss, message in (
        (Quantile(), "no conjugate"),
        (Poisson(), "no conjugate"),
        (Wrong(), "Wrong.conjugate does not match"),
        ("huber", "loss must be"),
    ):
        with pytest.raises(ValueError, match=message):
            case.model(loss=loss).fit(case.X, case.y)
