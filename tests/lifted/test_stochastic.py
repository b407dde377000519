"""Stochastic steps on the factors, against the optimum that L-BFGS certifies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jointfit import TraceNormClassifier
from jointfit.lifted import batches, compressed, kernels, products, stochastic
from jointfit.lifted.batches import Batches
from jointfit.rows import Rows


@pytest.fixture
def runs(monkeypatch):
    """The stochastic runs that were made, which are made short."""
    made, descend = [], stochastic.StochasticSteps.descend
    monkeypatch.setattr(stochastic, "LEAST_STEPS", 96)
    monkeypatch.setattr(
        stochastic.StochasticSteps,
        "descend",
        lambda *given: made.append(descend(*given)) or made[-1],
    )
    return made


def thinned(case):
    return sparse.csr_array(case.X * (abs(case.X) > 1.2))


def test_a_sparse_step_is_the_dense_step_on_the_rows_that_the_batch_reaches():
    rng = np.random.default_rng(0)
    X = sparse.random_array((30, 40), density=0.1, format="csr", rng=rng)
    rows, U, pulled = rng.permutation(30)[:9], rng.normal(size=(40, 3)), rng.normal(size=(9, 3))
    squares, penalties, latest = rng.random(40), rng.random(40), np.full(40, -1, np.int32)
    gradient, counts = X[rows].T @ pulled, (X[rows] != 0).sum(axis=0)
    length = 0.2 / np.sqrt(kernels.DECAY * squares + np.sum(gradient**2, axis=1))
    expected = (U - length[:, None] * gradient) / (1 + length * counts * penalties)[:, None]
    projected, spread, parts = np.empty((9, 3)), np.ones((40, 3)), products.csr_parts(X)
    kernels.project(parts, rows, U, projected)
    kernels.spread(parts, 4, pulled, spread)
    assert_allclose(projected, X[rows] @ U)
    assert_allclose(spread, 1 + X[4:13].T @ pulled)

    for columns in (0, 15), (15, 40):
        kernels.sparse_step(parts, rows, pulled, U, squares, 0.2, penalties, latest, columns)
    assert_allclose(U, expected)
    assert (latest == -1).all()


def test_a_pass_deals_each_row_with_weight_once_and_mixes_the_blocks(monkeypatch):
    monkeypatch.setattr(batches, "SAMPLE_ENTRIES", 500)
    y = np.arange(1024)
    rows = Rows(y[:, None] + 0.5, y, (y % 4 > 0) * 1.0, block_rows=100)
    dealer = Batches(rows, np.array([0.5]), 1)
    dealt = dealer.shuffled(np.random.default_rng(0))
    seen = []
    for sample, batch in (next(dealt) for _ in range(12)):
        assert_array_equal(sample.X[batch, 0], sample.y[batch])
        assert len(sample.y) < 250 < np.ptp(sample.y[batch])
        seen.extend(sample.y[batch])
    assert sorted(seen) == list(y[y % 4 > 0])


@pytest.mark.parametrize("dense", [False, True], ids=["sparse", "dense"])
def test_the_runs_come_near_the_optimum_that_the_fit_then_certifies(
    make_case, kind, dense, runs, monkeypatch
):
    monkeypatch.setattr(compressed, "MOST_FEATURES", 0)
    case = make_case(kind, rows=2000, features=20, outputs=8)
    X, weight = 30 * thinned(case), np.random.default_rng(0).integers(4, size=2000)
    model = case.model(alpha_ratio=0.1, ridge=5.0, fit_intercept=not dense)
    exact = model.fit(X.toarray(), case.y, weight).objective_
    assert not runs
    monkeypatch.setattr(stochastic, "LEAST_DENSE_VALUES", 0)
    model.fit(X.toarray() if dense else X, case.y, weight)

    assert min(run.objective for run in runs if run) < 1.01 * exact
    assert_allclose(model.objective_, exact, rtol=1e-3)
    assert model.dual_gap_ <= 1e-3 * model.objective_


def test_the_oracle_sets_the_rank_of_a_fit_that_stops_early(make_case, runs):
    case = make_case("squared", rows=2000, features=75, outputs=70)
    case.y = case.X @ np.random.default_rng(0).normal(size=(75, 70))
    X = sparse.csr_array(case.X * (abs(case.X - case.X.mean(axis=0)) > 0.5))
    for ratio in 0.7, 0.01:
        rank = case.model(alpha_ratio=ratio).fit(X.toarray(), case.y).rank_
        quick = case.model(alpha_ratio=ratio, early_stopping=True).fit(X, case.y)
        assert abs(quick.rank_ - rank) <= 3
    assert runs[-1].point.rank > 64
    assert case.model(alpha_ratio=0.01, early_stopping=True, max_rank=9).fit(X, case.y).rank_ == 9


def test_the_seed_fixes_the_runs_for_any_number_of_threads(make_case, runs, monkeypatch):
    monkeypatch.setattr(stochastic, "PART_ROWS", 32)
    case = make_case("softmax", rows=4200, features=20)
    one, two = (
        case.model(alpha_ratio=0.1, early_stopping=True, n_jobs=n).fit(thinned(case), case.y)
        for n in (None, 2)
    )
    assert runs
    assert_array_equal(one.coef_, two.coef_)


@pytest.mark.parametrize("flaw", ["unlike sizes", "correlated"])
def test_ill_conditioned_columns_are_left_to_lbfgs(make_case, runs, flaw):
    case = make_case("squared", rows=2000)
    X = thinned(case)
    X = sparse.hstack([X] * 20) if flaw == "correlated" else X * np.r_[1e3, np.ones(7)]
    case.model(alpha_ratio=0.1).fit(X, case.y)
    assert not runs


def test_lbfgs_takes_over_when_the_noise_of_the_runs_keeps_offering_atoms(runs):
    rng = np.random.default_rng(0)
    y = rng.integers(60, size=2000)
    words = np.column_stack([y, rng.integers(60, 300, size=(2000, 3))]).ravel()
    X = sparse.csr_array((np.ones(len(words)), words, 4 * np.arange(2001)))
    model = TraceNormClassifier(alpha_ratio=0.05, tol=0.01, random_state=0).fit(X, y)
    assert 0 < len(runs) <= 6
    assert model.dual_gap_ <= 0.01 * model.objective_
