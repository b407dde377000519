import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from jointfit.solvers import design
from jointfit.stages import RBF, Learner, Linear

STAGES = [Linear(), Linear(l1=0.01), RBF(random_state=0), Learner(Ridge())]


@parametrize_with_checks(STAGES)
def test_stages_pass_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(params=["factored", "matrix-free"])
def solver(request, monkeypatch):
    if request.param == "matrix-free":
        monkeypatch.setattr(design, "MOST_FACTORED", 0)
        monkeypatch.setattr(design, "CG_TOLERANCE", 1e-10)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_linear_is_ridge_regression(hidden_curve, solver, container):
    X, y, *_ = hidden_curve
    weight = np.linspace(0.5, 2, len(y))
    stage = Linear(ridge=0.3).fit(container(X), y, weight)
    peer = Ridge(0.3 * weight.sum()).fit(X, y, weight)
    assert_allclose(stage.coef_, peer.coef_, atol=1e-8)
    assert_allclose(stage.intercept_, peer.intercept_, atol=1e-8)


def test_linear_with_l1_is_the_elastic_net(hidden_curve, solver):
    X, y, *_ = hidden_curve
    stage = Linear(ridge=0.1, l1=0.3).fit(X, y)
    peer = ElasticNet(0.4, l1_ratio=0.75, tol=1e-10).fit(X, y)
    assert_allclose(stage.coef_, peer.coef_, atol=1e-5)
    assert_allclose(stage.predict(X), peer.predict(X), atol=1e-4)


def test_loadings_name_the_columns_that_are_read():
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((200, 4)), columns=list("abcd"))
    loadings = Linear(l1=0.2).fit(X, np.column_stack([X.b - 2 * X.d, X.a])).loadings()
    assert [list(output) for output in loadings] == [["d", "b"], ["a"]]


def test_the_automatic_ridge_is_near_the_best_on_wide_data(solver):
    random = np.random.default_rng(0)
    X = random.standard_normal((1200, 300))
    y = X @ random.standard_normal((300, 3)) + 15 * random.standard_normal((1200, 3))

    def score(model):
        return model.fit(X[:200], y[:200]).score(X[200:], y[200:])

    assert score(Linear()) > max(score(Ridge(alpha)) for alpha in np.logspace(0, 4, 9)) - 0.03


def test_collinear_columns_need_no_ridge(hidden_curve):
    X, y, *_ = hidden_curve
    X = np.column_stack([X, X[:, 0], np.full(len(X), 0.1)])
    assert_allclose(
        Linear(ridge=0).fit(X, y).predict(X), LinearRegression().fit(X, y).predict(X), atol=1e-6
    )


def test_linear_reads_columns_a_million_times_smaller_than_others(hidden_curve):
    X, y, *_ = hidden_curve
    skewed = X * [1e-3, 1e-3, 1e3, 1e3, 1e3, 1e3, 1e3, 1e3]
    assert Linear().fit(skewed, y).score(skewed, y) > Linear().fit(X, y).score(X, y) - 0.01


def test_rbf_is_ridge_regression_on_its_basis(hidden_curve):
    X, y, X_new, _ = hidden_curve
    stage = RBF(n_centers=40, gamma=0.02, ridge=1e-3, random_state=0).fit(X, y)
    basis, new = (rbf_kernel(rows, stage.centers_, gamma=0.02) for rows in (X, X_new))
    assert_allclose(stage.predict(X_new), Ridge(1e-3 * len(X)).fit(basis, y).predict(new))


@pytest.mark.parametrize("frequency", [1, 12])
def test_rbf_suits_its_width_to_the_target(frequency):
    x = np.random.default_rng(0).uniform(-2, 2, (900, 1))
    y = np.sin(frequency * x[:, 0])
    assert RBF(random_state=0).fit(x[:600], y[:600]).score(x[600:], y[600:]) > 0.99


def test_rbf_has_at_most_one_centre_for_each_distinct_row(hidden_curve):
    X, y, *_ = hidden_curve
    stage = RBF(n_centers=100).fit(np.tile(X[:12], (3, 1)), np.tile(y[:12], (3, 1)))
    assert len(stage.centers_) == 12


@pytest.mark.parametrize("stage", STAGES[:3])
def test_float32_with_a_large_offset_loses_nothing(hidden_curve, stage):
    X, y, *_ = hidden_curve
    shifted = (X + 1e4).astype(np.float32)
    found = clone(stage).fit(shifted, y).predict(shifted)
    assert found.dtype == np.float32
    assert np.std(found - clone(stage).fit(X, y).predict(X)) < 0.02


@pytest.mark.parametrize("stage", STAGES[:3])
def test_sparse_input_gives_the_dense_result(stage):
    random = np.random.default_rng(0)
    X = (random.random((600, 12)) < 0.3).astype(float)
    y = X[:, 0] * X[:, 1] + X[:, 2] + 0.1 * random.standard_normal(600)
    wide = sparse.csc_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    found = clone(stage).fit(wide, y).predict(wide)
    assert_allclose(found, clone(stage).fit(X, y).predict(X), atol=1e-4)


@pytest.mark.parametrize("regressor", [SVR(), DecisionTreeRegressor(max_depth=3)])
def test_learner_is_its_regressor(hidden_curve, regressor):
    X, y, X_new, _ = hidden_curve
    expected = clone(regressor).fit(X, y[:, 1]).predict(X_new)
    assert_allclose(Learner(regressor).fit(X, y[:, 1]).predict(X_new), expected, atol=1e-2)
    assert Learner(regressor).fit(X, y).transform(X_new).shape == (len(X_new), 2)


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (Linear(0), "n_components of Linear must be an integer of at least 1"),
        (Linear(3), "leave n_components unset"),
        (Linear(ridge=-1), "ridge of Linear"),
        (Linear(l1="auto"), "l1 of Linear"),
        (RBF(gamma=0), "gamma of RBF must be a number above 0 or 'auto'"),
        (RBF(n_centers=2.5), "n_centers of RBF"),
        (Learner(SVC()), "needs an instance of a scikit-learn regressor"),
        (Learner(SVR), "needs an instance of a scikit-learn regressor"),
        (Learner(KNeighborsRegressor()), "takes no sample_weight"),
    ],
)
def test_bad_parameters_are_named(hidden_curve, stage, message):
    X, y, *_ = hidden_curve
    with pytest.raises((ValueError, TypeError), match=message):
        stage.fit(X, y, np.ones(len(y)))
