import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from jointfit import (
    GaugeClassifier,
    JointClassifier,
    JointRegressor,
    TraceNormClassifier,
    TraceNormClassifierCV,
    TraceNormRegressor,
    gauges,
)
from jointfit.solvers import design
from jointfit.stages import RBF, LowRank


@parametrize_with_checks([LowRank(), LowRank(alpha=0.01)])
def test_low_rank_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture
def rank_three():
    random = np.random.default_rng(0)
    X = random.standard_normal((400, 15)) @ (np.eye(15) + 0.3) + 2
    y = X @ random.standard_normal((15, 3)) @ random.standard_normal((3, 8))
    return X, y + random.standard_normal(y.shape) + 5


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("most_factored", [0, 100])
def test_a_numeric_alpha_is_trace_norm_regression(
    rank_three, container, most_factored, monkeypatch
):
    monkeypatch.setattr(design, "MOST_FACTORED", most_factored)
    X, y = rank_three
    weight = np.linspace(0.5, 2, len(y))
    stage = LowRank(alpha=1.0).fit(container(X), y, weight)
    # Proximal gradient steps, with a full decomposition in each.
    share = weight / weight.sum()
    A, T, W = X - share @ X, y - share @ y, np.zeros((15, 8))
    rate = 1 / np.linalg.norm(A.T * share @ A, 2)
    for _ in range(1500):
        U, values, Vt = np.linalg.svd(W - rate * (A.T * share) @ (A @ W - T), full_matrices=False)
        W = U * np.maximum(values - rate, 0) @ Vt
    assert stage.rank_ == np.linalg.matrix_rank(W) == 3
    assert_allclose(stage.predict(X), A @ W + share @ y, atol=1e-2)


@pytest.mark.parametrize("units", [1, np.geomspace(1e-3, 1e3, 15)])
def test_the_automatic_alpha_finds_the_rank_in_any_units(rank_three, units):
    X, y = rank_three
    stage = LowRank().fit(X * units, y)
    Z = stage.transform(X * units)
    assert stage.rank_ == Z.shape[1] == len(stage.get_feature_names_out()) == 3
    assert_allclose(Z, X * units @ stage.coef_.T + stage.intercept_, atol=1e-8)
    assert np.mean((stage.predict(X * units) - y) ** 2) < 1.1


@pytest.mark.parametrize("alpha", ["auto", 1e6])
def test_one_output_is_always_left(rank_three, alpha):
    X, y = rank_three
    assert LowRank(alpha=alpha).fit(X, y[::-1]).rank_ == 1
    assert LowRank(alpha=alpha).fit(X, 0 * y).transform(X).shape == (400, 1)


@pytest.mark.parametrize("alpha", ["auto", 0.0])
def test_max_rank_binds(rank_three, alpha):
    assert LowRank(2, alpha=alpha).fit(*rank_three).rank_ == 2


@pytest.mark.parametrize("alpha", ["auto", 0.03])
def test_a_chain_finds_more_directions_than_there_are_targets(alpha):
    random = np.random.default_rng(0)
    X, true = random.standard_normal((1500, 12)), np.linalg.qr(random.standard_normal((12, 2)))[0]
    a, b = (X @ true).T
    y = np.sin(a) + b**2 / 2 + 0.1 * random.standard_normal(1500)
    steps = [LowRank(6, alpha=alpha), RBF(n_centers=60)]
    model = JointRegressor(steps, max_iter=8, random_state=0).fit(X[:1000], y[:1000])
    stage = model.named_steps_["lowrank"]
    assert stage.rank_ == model.transform(X).shape[1] == 2
    assert linalg.subspace_angles(stage.coef_.T, true).max() < 0.1
    assert model.score(X[1000:], y[1000:]) > 0.9
    assert "2 coordinates" in " ".join(model.explain().split())


@pytest.mark.parametrize("init", ["auto", "random"])
def test_a_classifier_keeps_the_directions_that_separate_its_classes(hidden_classes, init):
    X, y, X_new, y_new = hidden_classes
    steps = [LowRank(), LogisticRegression()]
    model = JointClassifier(
        steps, init=init, validation_fraction=0.1, warm_start=True, random_state=0
    )
    for _ in range(2):
        assert model.fit(X, y).named_steps_["lowrank"].rank_ == 2
        assert model.score(X_new, y_new) > 0.95


@pytest.mark.parametrize(
    "last",
    [
        TraceNormClassifier(),
        TraceNormClassifier(alpha_ratio=0.05, class_weight="balanced"),
        TraceNormClassifierCV(3, cv=2),
        GaugeClassifier(gauges.L1(), 0.01),
    ],
)
def test_a_lifted_classifier_steers_by_newton_steps(hidden_classes, last):
    X, y, X_new, y_new = hidden_classes
    model = JointClassifier([PCA(2), last], max_iter=2, random_state=0).fit(X, y)
    assert model.score(X_new, y_new) > 0.95
    assert ": Newton steps" in " ".join(model.explain().split())


def test_a_trace_norm_regressor_steers_in_closed_form(rank_three):
    X, y = rank_three
    steps = [PCA(3), TraceNormRegressor(0.01)]
    model = JointRegressor(steps, init="random", max_iter=8, random_state=0).fit(X, y)
    assert np.mean((model.predict(X) - y) ** 2) < 1.1
    assert "closed form" in " ".join(model.explain().split())


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (LowRank(0), "max_rank of LowRank must be an integer of at least 1 or None"),
        (LowRank(alpha=None), "alpha of LowRank must be a number of at least 0 or 'auto'"),
    ],
)
def test_bad_parameters_are_named(rank_three, stage, message):
    with pytest.raises(ValueError, match=message):
        stage.fit(*rank_three)
