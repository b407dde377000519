"""The solver's parts, against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from scipy.special import softmax

from jointfit import TraceNormClassifier
from jointfit.lifted import factored, oracle
from jointfit.lifted.gradient import gradient
from jointfit.lifted.low_rank import diagonalize
from jointfit.lifted.problem import Problem
from jointfit.losses import Softmax
from jointfit.rows import Rows


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("rank", [0, 2])
def test_the_gradient_is_the_same_as_a_matrix_and_as_an_operator(
    make_case, rank, fit_intercept, container
):
    case, rng = make_case("softmax"), np.random.default_rng(0)
    rows = Rows(container(case.X), case.y, block_rows=15)
    problem = Problem(rows, Softmax(), 5, fit_intercept=fit_intercept, ridge=0.3)
    U, V = rng.normal(size=(8, rank)), rng.normal(size=(5, rank))
    point, _ = diagonalize(U, V, problem.null_intercept)
    X = case.X - fit_intercept * case.X.mean(axis=0)
    residual = softmax(X @ U @ V.T + point.intercept, axis=1) - np.eye(5)[case.y]
    expected = X.T @ residual / 40 + 0.3 * U @ V.T
    operator = gradient(problem, point, dense=False)

    assert_allclose(gradient(problem, point, dense=True), expected, atol=1e-10)
    assert_allclose(operator @ np.eye(5), expected, atol=1e-10)
    assert_allclose(operator.T @ np.eye(8), expected.T, atol=1e-10)


@pytest.mark.parametrize("seed", range(10))
def test_lanczos_finds_a_value_just_above_the_cluster_that_it_starts_from(seed):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.normal(size=(size, 150)))[0] for size in (200, 150))
    values = np.r_[np.ones(10), 1.003, rng.uniform(0, 0.99, 139)]
    start = np.hstack([right[:, :10], rng.normal(size=(150, 8))])
    below, above, _ = oracle.lanczos(aslinearoperator(left * values @ right.T), start, 11, 1e-4)
    assert below - 1e-12 <= 1.003 <= above <= 1.003 * (1 + 1e-4)


@pytest.mark.parametrize("ridge", [0, 0.01])
def test_a_fit_that_never_forms_the_gradient_reaches_the_same_optimum(
    make_case, kind, ridge, monkeypatch
):
    case = make_case(kind, rows=130, features=70, outputs=60)
    model = case.model(alpha_ratio=0.2, tol=1e-5, ridge=ridge)
    formed = model.fit(case.X, case.y).objective_
    monkeypatch.setattr(oracle, "is_cheap", lambda *arguments, **options: False)
    assert_allclose(model.fit(case.X, case.y).objective_, formed, rtol=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("opening", ["coarse", "proximal"])
def test_the_openings_lead_to_the_optimum_that_factors_alone_reach(
    opening, fit_intercept, monkeypatch
):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 40)), np.arange(400) % 50
    X += rng.normal(size=(50, 40))[y] / 2
    if opening == "coarse":
        X = X @ rng.normal(size=(40, 520)) + rng.normal(size=(400, 520)) / 2
    module, name = (
        (factored, "coarsen") if opening == "coarse" else (factored.proximal, "is_worthwhile")
    )
    real, answers = getattr(module, name), []
    monkeypatch.setattr(module, name, lambda *given: answers.append(real(*given)) or answers[-1])
    model = TraceNormClassifier(alpha_ratio=0.2, fit_intercept=fit_intercept, random_state=0)
    opened, gap = model.fit(X.astype(np.float32), y).objective_, model.dual_gap_
    monkeypatch.setattr(module, name, lambda *given: None)

    assert answers[0]
    assert -1e-6 <= opened - model.set_params(tol=1e-7).fit(X, y).objective_ <= gap


def test_margins_certify_a_point_that_rescaling_alone_cannot(make_case, monkeypatch):
    case = make_case("softmax", rows=600, features=60, outputs=60, correlation=0.9)
    model = case.model(alpha_ratio=0.05)
    optimum = model.set_params(tol=1e-8).fit(case.X, case.y).objective_
    used, margins = [], factored.margins
    monkeypatch.setattr(
        factored, "margins", lambda *given: used.append(margins(*given)) or used[-1]
    )
    steps = model.set_params(tol=1e-3).fit(case.X, case.y).n_iter_
    assert used[-1] is not None
    assert 0 <= model.objective_ - optimum <= model.dual_gap_ <= 1e-3 * model.objective_

    monkeypatch.setattr(factored, "margins", lambda *given: None)
    assert model.fit(case.X, case.y).n_iter_ > steps
