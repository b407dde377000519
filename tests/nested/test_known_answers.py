import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import LinearSVC

from jointfit import JointClassifier, JointRegressor
from jointfit.losses import Softmax
from jointfit.rows import Rows, features_of, targets_of
from jointfit.solvers.whitening import whitener
from jointfit.stages import RBF, Linear, convex
from jointfit.stages.fit import Context

EXACT = {"validation_fraction": None, "tol": 0, "random_state": 0}


@pytest.mark.parametrize(
    ("first", "mu"), [(Linear(2, ridge=0), "auto"), (PCA(2), "auto"), (PCA(2), 10)]
)
def test_two_affine_steps_are_reduced_rank_regression(first, mu):
    random = np.random.default_rng(0)
    X = random.standard_normal((400, 6))
    y = X @ (random.standard_normal((6, 4)) * [3, 2, 0.5, 0.2]) + random.standard_normal((400, 4))
    full = LinearRegression().fit(X, y).predict(X)
    reducer = PCA(2).fit(full)
    model = JointRegressor([first, LinearRegression()], mu=mu, scale_targets=False, **EXACT)
    expected = reducer.inverse_transform(reducer.transform(full))
    error = np.mean((model.fit(X, y).predict(X) - y) ** 2)
    assert error == pytest.approx(np.mean((expected - y) ** 2), rel=1e-3)


def test_the_start_of_a_linear_stage_is_lda(hidden_classes):
    X, y, *_ = hidden_classes
    model = JointClassifier([Linear(1, ridge=0), LogisticRegression()], max_iter=0).fit(X, y)
    axis = LinearDiscriminantAnalysis().fit(X, y).scalings_[:, :1]
    assert subspace_angles(model.named_steps_["linear"].coef_.T, axis).max() < 1e-6


@pytest.mark.parametrize(
    ("Joint", "steps"),
    [
        (JointRegressor, [PCA(2), Ridge()]),
        (JointRegressor, [Linear(3, l1=0.01), RBF(2, n_centers=20), RBF(n_centers=20)]),
        (JointClassifier, [PCA(2), Normalizer(), LogisticRegression()]),
        (JointClassifier, [PCA(4), StandardScaler(), RBF(2, n_centers=30), LinearSVC()]),
    ],
)
def test_at_fixed_mu_the_objective_never_rises(hidden_curve, hidden_classes, Joint, steps):
    X, y, *_ = hidden_curve if Joint is JointRegressor else hidden_classes
    history = Joint(steps, mu=1.5, max_iter=6, **EXACT).fit(X, y).history_
    objective = np.array([entry["objective"] for entry in history])
    assert {entry["mu"] for entry in history} == {1.5}
    assert np.all(np.diff(objective) <= 1e-9)
    assert objective[-1] < objective[0] - 1e-3


def test_as_mu_grows_the_nested_gradient_vanishes(hidden_classes):
    X, y, *_ = hidden_classes
    steps = [Linear(1, ridge=0.05), LogisticRegression(C=0.05, tol=1e-10, max_iter=1000)]

    def gradient(mu):
        model = JointClassifier(steps, mu=mu, max_iter=len(mu), scoring=latest, **EXACT).fit(X, y)
        stage, last = model.named_steps_.values()
        residual = (model.predict_proba(X) - np.eye(3)[y]) @ last.coef_
        return np.linalg.norm(X.T @ residual / len(y) + 0.05 * stage.coef_.T)

    def latest(estimator, X, y, ticks=iter(range(10**6))):  # noqa: B008
        return next(ticks)

    sizes = [gradient(np.geomspace(0.1, top, 60)) for top in (0.1, 1, 30)]
    assert sizes[0] > 3 * sizes[1] > 9 * sizes[2]


@pytest.mark.parametrize("most_exact", [0, 300], ids=["kronecker", "hessian"])
def test_the_convex_w_step_is_logistic_regression(hidden_classes, monkeypatch, most_exact):
    X, y, *_ = hidden_classes
    monkeypatch.setattr(convex, "MOST_EXACT", most_exact)
    monkeypatch.setattr(convex, "SETTLED", 1e-12)
    weight = np.linspace(1, 3, len(y))
    rows = Rows(X, y, weight, block_rows=128)
    plain = Linear(ridge=1 / (0.1 * weight.sum()))._prepare(
        rows, features_of, targets_of, Context()
    )
    fit = convex.ConvexFit.like(plain, Softmax(), 3)
    peer = LogisticRegression(C=0.1, tol=1e-10, max_iter=1000).fit(X, y, weight)
    assert_allclose(fit.step(rows, targets_of).readout.weight.T, peer.coef_, atol=1e-4)


def test_whitening_is_symmetric_and_skips_dead_directions():
    Z = np.random.default_rng(0).standard_normal((200, 2)) @ [[2, 1, 0], [0, 1, 0]] + 5
    whiten = whitener(Rows(Z, block_rows=64), features_of)
    assert_allclose(np.cov(whiten(Z).T, bias=True), np.diag([1, 1, 0]), atol=1e-9)
    assert_allclose(whiten.weight, whiten.weight.T, atol=1e-12)
