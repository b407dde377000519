import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from jointfit.losses import Softmax
from jointfit.maps import Activation, Affine, Composed, GaussianBasis, Normalize
from jointfit.rows import Rows, features_of, targets_of
from jointfit.solvers.centers import lloyd_step
from jointfit.solvers.readout import Readout
from jointfit.solvers.span import Span
from jointfit.stages import Dense
from jointfit.stages.fit import Context

FUNCTIONS = {"sigmoid": expit, "tanh": np.tanh, "relu": lambda Z: np.maximum(Z, 0)}


@parametrize_with_checks([Dense(), Dense(activation="relu")])
def test_dense_passes_the_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr("jointfit.stages.dense.FIRST_STEPS", 15)
    check(estimator)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
def test_alone_it_reaches_the_minimum_of_its_stated_objective(name, container):
    random, f = np.random.default_rng(0), FUNCTIONS[name]
    X, weight = random.standard_normal((200, 3)) + 1, random.uniform(1, 2, 200)
    y = f(X @ random.standard_normal((3, 2)) + 0.3 * random.standard_normal((200, 2)))
    mask = np.array([[1, 0, 1], [1, 1, 1]])

    def objective(theta):
        W = theta[:6].reshape(2, 3) * mask
        errors = np.sum((y - f(X @ W.T + theta[6:])) ** 2, axis=1)
        return np.average(errors, weights=weight) / 2 + 0.01 / 2 * np.sum(W**2)

    stage = Dense(activation=name, ridge=0.01, mask=mask).fit(container(X), y, weight)
    found = optimize.minimize(objective, np.zeros(8), tol=1e-10).x
    assert_allclose(stage.coef_, found[:6].reshape(2, 3) * mask, atol=1e-5)
    assert stage.coef_[0, 1] == 0
    assert_allclose(stage.predict(X), f(X @ stage.coef_.T + stage.intercept_))


def test_before_its_activation_a_masked_step_is_ridge_on_each_units_columns(hidden_curve):
    X, y, *_ = hidden_curve
    mask, rows = np.random.default_rng(0).random((2, 8)) < 0.6, Rows(X, y)
    fit = Dense(ridge=0.1, mask=mask)._prepare(rows, features_of, targets_of, Context())
    W = fit.with_activation(False).step(rows, targets_of).readout.weight.T
    assert_array_equal(W != 0, mask)
    for j in range(2):
        assert_allclose(W[j, mask[j]], Ridge(50).fit(X[:, mask[j]], y[:, j]).coef_, atol=1e-5)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_chain_rule_matches_finite_differences(name):
    random = np.random.default_rng(0)
    X, y = random.standard_normal((30, 4)), random.integers(3, size=30)

    def unit(inputs, outputs, basis=None, *after):
        W, bias = random.standard_normal((inputs, outputs)), random.standard_normal(outputs)
        readout = Affine(W, bias, random.standard_normal(inputs))
        return Readout(basis, readout, np.zeros(inputs), after=Composed(after))

    basis = GaussianBasis.around(random.standard_normal((6, 20)) / 4, 0.7)
    units = [unit(4, 20, None, Activation(name), Normalize("l2")), unit(6, 5, basis), unit(5, 3)]
    span, weight = Span(tuple(units), Softmax()), np.full(30, 1 / 30)
    value, gradient = span.sums(span.theta(), X, y, weight)
    whole = Composed((units[0].affine, units[0].after, basis, units[1].affine, units[2].affine))
    assert value == pytest.approx(Softmax().values(whole(X), y).mean())
    numeric = optimize.approx_fprime(span.theta(), lambda t: span.sums(t, X, y, weight)[0])
    assert_allclose(gradient, numeric, atol=1e-5)
    wide = Composed(whole.maps[:2])
    expected = [optimize.approx_fprime(x, lambda x: wide(x[None])[0]).T for x in X]
    assert_allclose(wide.linearize(X).jacobian(), expected, atol=1e-5)


def test_a_lloyd_step_moves_centres_to_their_rows_means_and_leaves_idle_ones():
    X = np.array([[0.0], [1], [10], [14]]) + 1e4
    rows, centers = Rows(X, None, np.array([1.0, 3, 1, 1]), block_rows=3), X[[0, 2]]
    moved = lloyd_step(rows, features_of, np.vstack([centers, [[0]]]))
    assert_allclose(moved, [[10000.75], [10012], [0]], atol=1e-8)
