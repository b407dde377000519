"""Low rank plus sparse: the choice of `sparse_alpha`, and the fitted model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from jointfit import TraceNormClassifier, TraceNormRegressor, TraceNormRegressorCV, trace_norm_path
from jointfit.lifted import base


def planted(own, rows=400):
    """Twenty targets share a direction, and each has a feature of its own with this weight."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 40))
    W = np.outer(random.normal(size=40), random.normal(size=20)) / 6 + own * np.eye(40, 20)
    return X, X @ W + random.normal(size=(rows, 20))


@pytest.mark.parametrize(
    "model",
    [TraceNormRegressor(early_stopping=True), TraceNormRegressorCV(8, cv=2)],
    ids=["walk", "cv"],
)
def test_auto_finds_the_entries_that_a_low_rank_cannot_share(model):
    X, y = planted(own=1, rows=1120)
    plain = model.set_params(random_state=0).fit(X[:120], y[:120]).score(X[120:], y[120:])
    model.set_params(sparse_alpha="auto").fit(X[:120], y[:120])
    assert model.score(X[120:], y[120:]) > plain + 0.03
    assert model.sparse_coef_.diagonal().min() > 0.3


def test_auto_adds_no_entries_where_held_out_rows_gain_nothing():
    X, y = planted(own=0)
    model = TraceNormRegressor(sparse_alpha="auto", random_state=0).fit(X, y)
    assert model.sparse_alpha_ is None
    assert model.sparse_coef_.nnz == 0
    assert model.alpha_ == pytest.approx(TraceNormRegressor(random_state=0).fit(X, y).alpha_)


def test_auto_forms_no_gradient_that_is_too_large(monkeypatch):
    monkeypatch.setattr(base, "MOST_AUTO_COEFFICIENTS", 799)
    assert TraceNormRegressor(0.3, sparse_alpha="auto").fit(*planted(own=1)).sparse_coef_ is None


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_predictions_and_coefficients_have_both_parts(container, dtype):
    X, y = planted(own=2)
    X = container((X * (abs(X) > 0.5)).astype(dtype))
    model = TraceNormClassifier(0.1, sparse_alpha=0.03, random_state=0).fit(X, y > 0)
    low_rank = model.class_embedding_ @ model.components_
    assert model.rank_ > 0 < model.sparse_coef_.nnz
    assert_allclose(model.coef_, low_rank + model.sparse_coef_.toarray())
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_, atol=1e-4)


def test_a_path_and_a_warm_start_reach_the_models_of_fresh_fits():
    X, y = planted(own=1)
    options = {"sparse_alpha": 0.1, "tol": 1e-6, "random_state": 0}
    warm = TraceNormRegressor(warm_start=True, **options)
    for model in trace_norm_path(TraceNormRegressor(**options), X, y, [50, 0.5, 0.05]):
        fresh = TraceNormRegressor(model.alpha, **options).fit(X, y).objective_
        assert_allclose(model.objective_, fresh, rtol=2e-6)
        assert_allclose(warm.set_params(alpha=model.alpha).fit(X, y).objective_, fresh, rtol=2e-6)
    assert warm.set_params(sparse_alpha=None).fit(X, y).sparse_coef_ is None


@pytest.mark.parametrize("value", [0, -1, np.inf, np.nan, "best", True, [0.1]])
def test_a_bad_sparse_alpha_is_named(value):
    with pytest.raises(ValueError, match="sparse_alpha is"):
        TraceNormRegressor(sparse_alpha=value).fit(*planted(own=0))
