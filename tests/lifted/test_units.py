"""Targets in mixed units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

from jointfit import GaugeRegressor, TraceNormRegressor, TraceNormRegressorCV
from jointfit.gauges import RowGroups
from jointfit.losses import Huber

UNITS = np.array([1e4, 1, 1e-2])


@pytest.fixture
def mixed():
    """A large, noisy target, and two small ones without noise."""
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 10))
    return X, (X @ random.normal(size=(10, 3)) + random.normal(size=(600, 1)) * [2, 0, 0]) * UNITS


@pytest.mark.parametrize(
    "model",
    [
        TraceNormRegressor(),
        TraceNormRegressor(early_stopping=True),
        TraceNormRegressor(loss=Huber(3e4)),
        TraceNormRegressorCV(8, cv=2),
        GaugeRegressor(RowGroups()),
    ],
    ids=repr,
)
def test_each_target_is_fitted_about_as_well_as_ridge_fits_it(mixed, model):
    X, y = mixed
    ours, ridge = (
        r2_score(y[300:], one.fit(X[:300], y[:300]).predict(X[300:]), multioutput="raw_values")
        for one in (model.set_params(random_state=0), RidgeCV(alpha_per_target=True))
    )
    assert (ours > ridge - 0.01).all()


@pytest.mark.parametrize("delta", [None, 1e4])
def test_the_model_is_that_of_the_divided_targets(mixed, delta):
    X, y = mixed
    y[::7, 1] = np.nan
    model = TraceNormRegressor(allow_missing=True, tol=1e-8, random_state=0)
    scale = model.set_params(loss=Huber(delta) if delta else "auto").fit(X, y).target_scale_
    plain = clone(model).set_params(alpha=model.alpha_)
    plain.set_params(loss=Huber(delta / scale) if delta else "auto").fit(X, y / scale)

    assert_allclose(scale[1:], np.nanstd(y, axis=0)[1:])
    assert_allclose(model.objective_, plain.objective_, rtol=1e-7)
    assert_allclose(model.predict(X) / scale, plain.predict(X), atol=1e-3)
    assert_allclose(model.singular_values_, np.linalg.svd(model.coef_)[1], rtol=1e-6)


def test_a_given_alpha_and_like_units_leave_the_targets_alone(mixed):
    X, y = mixed
    alike = np.column_stack([y / UNITS, np.full(600, 0.1)])
    assert_array_equal(TraceNormRegressor(alpha_ratio=0.1).fit(X, y).target_scale_, 1)
    assert_array_equal(TraceNormRegressorCV([1.0], cv=2).fit(X, y).target_scale_, 1)
    assert_array_equal(TraceNormRegressor(random_state=0).fit(X, alike).target_scale_, 1)
