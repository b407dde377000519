"""The optimum and the certificate, against CVXPY and scikit-learn."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression, MultiTaskLasso, Ridge

from jointfit.gauges import L1, RowGroups, TraceNorm

PENALTIES = {
    TraceNorm(): cp.normNuc,
    RowGroups(): lambda W: cp.sum(cp.norm(W, axis=0)),
    L1(): lambda W: cp.sum(cp.abs(W)),
}
gauges = pytest.mark.parametrize("gauge", PENALTIES, ids=repr)


def objective(case, model, gauge, weight=None):
    coef = model.coef_.astype(float)
    loss = np.average(case.losses(case.X @ coef.T + model.intercept_), weights=weight)
    S = model.sparse_coef_.toarray() if model.sparse_alpha_ else 0 * coef
    penalty = model.alpha_ * PENALTIES[gauge](coef - S).value
    penalty += (model.sparse_alpha_ or 0) * abs(S).sum()
    return loss + penalty + model.ridge / 2 * np.sum(coef**2)


def optimum(case, model, gauge, weight=None):
    X, y = case.X, case.y
    share = np.full(len(X), 1 / len(X)) if weight is None else weight / weight.sum()
    W, b = cp.Variable((case.outputs, X.shape[1])), cp.Variable((1, case.outputs))
    scores = X @ W.T + np.full((len(X), 1), float(model.fit_intercept)) @ b
    if case.kind == "softmax":
        own = cp.sum(cp.multiply(np.eye(case.outputs)[y], scores), axis=1)
        losses = cp.log_sum_exp(scores, axis=1) - own
    elif case.kind == "logistic":
        losses = cp.sum(cp.logistic(scores) - cp.multiply(y, scores), axis=1)
    else:
        losses = cp.sum(cp.multiply(~np.isnan(y), scores - np.nan_to_num(y)) ** 2, axis=1) / 2
    penalty = model.alpha_ * PENALTIES[gauge](W)
    if model.sparse_alpha_:
        S = cp.Variable(W.shape)
        penalty = model.alpha_ * PENALTIES[gauge](W - S) + model.sparse_alpha_ * cp.sum(cp.abs(S))
    total = share @ losses + penalty + model.ridge / 2 * cp.sum(W**2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL)


@gauges
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("weighted", "ridge"), [(False, 0.05), (True, 0)])
def test_the_optimum_agrees_with_cvxpy(case, gauge, fit_intercept, weighted, ridge):
    weight = np.random.default_rng(1).uniform(0.1, 3, len(case.X)) if weighted else None
    model = case.model(gauge, alpha_ratio=0.1, fit_intercept=fit_intercept, ridge=ridge, tol=1e-7)
    model.fit(case.X, case.y, weight)

    assert_allclose(model.objective_, objective(case, model, gauge, weight), rtol=1e-9)
    assert_allclose(model.objective_, optimum(case, model, gauge, weight), rtol=1e-6)
    assert model.dual_gap_ <= 1.01e-7 * model.objective_


@gauges
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ridge", [0, 0.01])
def test_the_gap_covers_the_true_error_of_a_fit_that_stops_early(case, gauge, ridge, dtype):
    case.X = case.X.astype(dtype)
    best = None
    for steps in (1, 2, 4):
        model = case.model(gauge, alpha_ratio=0.02, ridge=ridge, max_iter=steps, tol=2e-4)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(case.X, case.y)
        best = best or optimum(case, model, gauge)

        assert model.n_iter_ <= steps
        assert objective(case, model, gauge) - best <= model.dual_gap_ + 1e-7
        assert len(caught) == (model.dual_gap_ > model.tol * model.objective_)


@pytest.mark.parametrize(("limit", "value"), [("max_iter", 1), ("max_time", 0)])
def test_an_early_stop_warns_and_names_the_limit(case, limit, value):
    with pytest.warns(ConvergenceWarning, match=f"duality gap.*{limit}"):
        case.model(alpha_ratio=0.01, tol=1e-9, **{limit: value}).fit(case.X, case.y)


@pytest.mark.parametrize("rows", [6, 60])
@pytest.mark.parametrize(("gauge", "peer"), [(RowGroups(), MultiTaskLasso), (L1(), Lasso)])
def test_sparse_gauges_agree_with_the_lassos(make_case, gauge, peer, rows):
    case = make_case("squared", rows=rows, features=12)
    model = case.model(gauge, alpha_ratio=0.2, tol=1e-10).fit(case.X, case.y)
    lasso = peer(model.alpha_, tol=1e-13, max_iter=100_000).fit(case.X, case.y)

    assert_allclose(model.coef_, lasso.coef_, atol=1e-6)
    assert_allclose(model.intercept_, lasso.intercept_, atol=1e-6)
    assert np.array_equal(model.coef_ == 0, lasso.coef_ == 0)
    assert (model.coef_ == 0).any()


def test_without_the_trace_norm_the_ridge_gives_scikit_learns_models(make_case):
    for kind, peer in ("squared", Ridge(0.1 * 40)), ("softmax", LogisticRegression(C=1 / 4, tol=0)):
        case = make_case(kind)
        model = case.model(alpha=0, ridge=0.1, tol=1e-10).fit(case.X, case.y)
        assert_allclose(model.coef_, peer.fit(case.X, case.y).coef_, atol=1e-4)


def test_white_features_give_the_thresholded_least_squares_solution(make_case):
    case = make_case("squared", rows=300, features=60, outputs=50)
    X = np.linalg.qr(case.X - case.X.mean(axis=0))[0] * 300**0.5
    left, values, right = np.linalg.svd(case.y.T @ X / 300, full_matrices=False)
    model = case.model(alpha=values[40], tol=1e-9).fit(X, case.y)

    assert_allclose(model.coef_, left * np.maximum(values - values[40], 0) @ right, atol=1e-7)


@pytest.mark.parametrize(
    ("shape", "correlation", "ratio"),
    [((300, 40, 50), 0, 0.05), ((60, 200, 150), 0.9, 0.2), ((200, 700, 900), 0.9, 0.5)],
    ids=["high rank", "wide", "large"],
)
def test_larger_fits_meet_the_optimality_conditions(make_case, shape, correlation, ratio):
    case = make_case("logistic", *shape, correlation=correlation)
    model = case.model(alpha_ratio=ratio, tol=1e-6).fit(case.X, case.y)
    residual = (model.predict_proba(case.X) - case.y) / len(case.X)
    gradient = residual.T @ case.X

    assert_allclose(residual.sum(axis=0), 0, atol=1e-6)
    assert np.linalg.norm(gradient, 2) <= model.alpha_ * (1 + 1e-4)
    norm = np.linalg.norm(model.coef_, "nuc")
    assert_allclose(np.vdot(gradient, model.coef_), -model.alpha_ * norm, rtol=1e-4)


def test_a_binding_max_rank_stops_quietly_at_a_stationary_point(case):
    model = case.model(alpha_ratio=0.02, max_rank=2, tol=1e-8).fit(case.X, case.y)
    error = model.objective_ - optimum(case, model, TraceNorm())

    assert model.rank_ == 2
    assert 1e-4 < error <= model.dual_gap_
    # No change of the outputs' factor alone does better: that problem is convex.
    inner = case.model(alpha=model.alpha_, tol=1e-8).fit(model.transform(case.X), case.y)
    assert_allclose(inner.objective_, model.objective_, rtol=1e-7)


@gauges
@pytest.mark.parametrize("ratio", [1, 2])
def test_the_largest_alpha_gives_a_model_of_the_intercept_alone(case, gauge, ratio):
    model = case.model(gauge, alpha_ratio=ratio).fit(case.X, case.y)
    below = case.model(gauge, alpha_ratio=0.99).fit(case.X, case.y)
    if case.kind in ("softmax", "logistic"):
        targets = np.eye(case.outputs)[case.y] if case.kind == "softmax" else case.y
        assert_allclose(model.predict_proba(case.X[:1])[0], targets.mean(axis=0))
    else:
        assert_allclose(model.predict(case.X[:1])[0], np.nanmean(case.y, axis=0))

    assert getattr(model, "rank_", 0) == 0
    assert not model.coef_.any()
    assert below.coef_.any()


@pytest.mark.parametrize(
    ("container", "ridge", "fit_intercept", "ratio"),
    [(np.asarray, 0.05, True, 0.2), (sparse.csr_array, 0, True, 0.2), (np.asarray, 0, False, 2)],
)
def test_low_rank_plus_sparse_agrees_with_cvxpy(case, container, ridge, fit_intercept, ratio):
    weight = np.random.default_rng(1).uniform(0.1, 3, len(case.X))
    model = case.model(alpha_ratio=0.2, ridge=ridge, fit_intercept=fit_intercept, tol=1e-6)
    sparse_alpha = model.fit(case.X, case.y, weight).alpha_ * 0.4
    model.set_params(alpha_ratio=ratio, sparse_alpha=sparse_alpha)
    model.fit(container(case.X), case.y, weight)
    best = optimum(case, model, TraceNorm(), weight)

    assert model.sparse_coef_.nnz
    assert (model.rank_ > 0) == (ratio < 1)
    assert_allclose(model.objective_, objective(case, model, TraceNorm(), weight), rtol=1e-9)
    assert_allclose(model.objective_, best, rtol=2e-6)
    assert model.dual_gap_ <= 1.01e-6 * model.objective_

    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.set_params(max_iter=1).fit(container(case.X), case.y, weight)
    assert_allclose(model.objective_, objective(case, model, TraceNorm(), weight), rtol=1e-9)
    assert model.objective_ - model.dual_gap_ <= best * (1 + 1e-7)
