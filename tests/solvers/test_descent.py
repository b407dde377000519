from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.linear_model import Ridge

from jointfit.losses import Squared
from jointfit.maps import Affine, SoftAssignment
from jointfit.rows import Rows, features_of, targets_of
from jointfit.solvers import descent
from jointfit.solvers.constraints import Projector, WeightLimits
from jointfit.solvers.descent import Descent
from jointfit.solvers.readout import Readout
from jointfit.solvers.span import TrainingSchedule


def trained(X, y, n_jobs=1, **options):
    affine = Affine(np.full((3, 1), 0.3) / X.std(axis=0)[:, None], np.zeros(1), X.mean(axis=0))
    unit = replace(
        Readout(None, affine, np.full(3, 0.1)), schedule=TrainingSchedule(400, 50, 0.1), **options
    )
    rows = Rows(X, y, n_jobs=n_jobs)
    return Descent([unit], Squared(), features_of).step(rows, targets_of)[0].affine


@pytest.fixture
def line():
    random = np.random.default_rng(0)
    X = random.standard_normal((200, 3))
    return X + 5, X @ [[1.0], [-0.5], [0.2]] + 0.1 * random.standard_normal((200, 1))


def test_a_schedule_of_adam_steps_ends_at_the_ridge_solution(line):
    assert_allclose(trained(*line).weight[:, 0], Ridge(20).fit(*line).coef_, atol=5e-3)


def test_the_other_weights_make_up_for_a_constraint(line):
    X, y = line
    X[:, 2] += X[:, 1]
    constraints = {"weights": Projector(WeightLimits(nonnegative=True))}
    X[:, 2] *= -1
    expected = Ridge(20, positive=True).fit(X, y).coef_
    assert abs(np.maximum(Ridge(20).fit(X, y).coef_, 0) - expected).max() > 0.1
    assert_allclose(trained(X, y, constraints=constraints).weight[:, 0], expected, atol=0.02)


def test_shards_give_the_same_steps_on_any_number_of_threads(line, monkeypatch):
    monkeypatch.setattr(descent, "net_of", lambda *_: None)  # the array form
    whole = trained(*line).weight
    monkeypatch.setattr(descent, "SHARD_WORK", 50)
    assert_array_equal(trained(*line).weight, trained(*line, n_jobs=2).weight)
    assert_allclose(trained(*line).weight, whole, atol=1e-8)


def test_soft_assignments_and_their_gradients_match_the_definition():
    random = np.random.default_rng(0)
    X, centers, pull = (random.standard_normal(shape) for shape in [(7, 3), (5, 3), (7, 5)])

    def shares(X, centers, log_gamma):
        return softmax(-np.exp(log_gamma) * cdist(X, centers, "sqeuclidean"), axis=1)

    def total(theta):
        return np.sum(
            pull * shares(theta[:21].reshape(7, 3), theta[21:36].reshape(5, 3), theta[36])
        )

    assign = SoftAssignment(centers, 0.7)
    assert_allclose(assign(X), shares(X, centers, np.log(0.7)), atol=1e-12)
    found = assign.gradients(X, assign(X), pull.copy())
    numeric = optimize.approx_fprime(np.r_[X.ravel(), centers.ravel(), np.log(0.7)], total)
    exact = np.r_[found.inputs().ravel(), found.centers.ravel(), found.log_gamma]
    assert_allclose(exact, numeric, atol=1e-6)
    local = assign.linearize(X)
    assert_allclose(local.pullback(pull), found.inputs())
    assert_allclose(np.einsum("nij,nj->ni", local.jacobian(), pull), found.inputs())
    assert_allclose(np.einsum("nij,ni->nj", local.jacobian(), X), local.pushforward(X))
