"""Little evidence: few rows, few groups, copies and rare classes."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import subspace_angles
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from jointfit import JointAutoencoder, JointClassifier, JointRegressor
from jointfit.nested.method.run import Run
from jointfit.nested.starts import supervised
from jointfit.nested.starts.shrunk import ShrunkStarts
from jointfit.rows import Rows, features_of
from jointfit.solvers import design
from jointfit.stages import RBF, Dense, Linear
from jointfit.tasks import Classification


def wide(n_rows, n_columns=120, seed=0):
    """Three classes in ten quiet columns, under two loud directions that all columns share."""
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % 3
    X = random.standard_normal((n_rows, n_columns))
    X += 2 * random.standard_normal((n_rows, 2)) @ random.standard_normal((2, n_columns))
    X[:, :10] += 1.5 * np.eye(3)[y][:, np.arange(10) % 3]
    return X, y


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [12, 120])
def test_a_shrunk_start_spans_the_regularised_discriminants(n_columns, container):
    (X, y), weight = wide(45, n_columns), 1 + np.arange(45) % 4
    task = Classification.of(y, weight, None)
    starts = ShrunkStarts(Rows(container(X), y, weight), task)
    covariance = np.cov(X.T, aweights=weight, bias=True)
    means = [np.average(X[y == k], 0, weight[y == k]) - np.average(X, 0, weight) for k in range(3)]
    ridge = 0.3 * np.trace(covariance) / min(n_columns, 44)
    expected = np.linalg.solve(covariance + ridge * np.eye(n_columns), np.transpose(means)[:, :2])
    W = starts.map(0.3, 3).weight
    assert subspace_angles(W[:, :2], expected).max() < 1e-6
    gram = W.T @ covariance @ W
    assert_allclose(gram, np.diag(gram.diagonal()), atol=1e-8)


@pytest.mark.parametrize("first", [PCA(2), PLSRegression(2), Linear(2)], ids=repr)
def test_steps_that_ask_for_the_same_map_end_alike_on_fifty_rows(first):
    X, y = wide(1000)
    model = JointClassifier([first, SVC()], max_iter=1, random_state=0).fit(X[:50], y[:50])
    assert model.score(X[50:], y[50:]) > 0.7  # PCA alone is at chance
    assert "cross-validated" in model.explain()


def test_a_regressor_gets_a_shrunk_start_that_is_fitted_to_all_rows():
    X, y = wide(1000)
    model = JointRegressor([PCA(2), Ridge()], max_iter=1, random_state=0)
    assert model.fit(X[:60], np.eye(3)[y[:60]]).score(X[60:], np.eye(3)[y[60:]]) > 0.4
    assert (model.best_iteration_, model.history_[1]["start"]) == (1, "shrunk")
    assert_allclose(model.transform(X[:60]).mean(axis=0), 0, atol=1e-9)
    assert model.get_feature_names_out().tolist() == ["pca0", "pca1"]


def test_a_number_for_the_validation_fraction_means_one_split():
    model = JointClassifier([PCA(2), SVC()], validation_fraction=0.2, max_iter=1, random_state=0)
    assert "fold" not in model.fit(*wide(60)).explain()


def test_a_gain_too_small_for_one_fold_is_confirmed_on_the_others():
    X = np.random.default_rng(0).standard_normal((1090, 3))
    y = (X[:, 0] + X[:, 1]) ** 2
    model = JointRegressor([Linear(1), RBF(n_centers=8)], max_iter=4, random_state=0)
    assert model.fit(X[:120], y[:120]).score(X[120:], y[120:]) > 0.5  # the start has none
    folds = " ".join(model.explain().split()).partition("gain held over ")[2]
    assert int(folds[0]) > 1


def memorable(n_units, seed=0):
    """Rows in which PCA finds all that there is to find."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=n_units + 2000)
    X = random.standard_normal((len(y), 30)) * np.r_[2, 2, np.ones(28)]
    X[:, 0] += 3 * y
    return X, y


@pytest.mark.parametrize("noise", [0.0, 0.2], ids=["copies", "groups"])
def test_memorising_copies_or_groups_is_no_gain(noise):
    (X, y), rows = memorable(36), np.arange(36).repeat(12)
    X_fit = X[rows] + noise * np.random.default_rng(0).standard_normal((len(rows), 30))
    pipeline = make_pipeline(PCA(2), LogisticRegression())
    model = JointClassifier(pipeline, max_iter=3, random_state=0)
    model.fit(X_fit, y[rows], groups=rows if noise else None)
    assert model.score(X[36:], y[36:]) > pipeline.fit(X_fit, y[rows]).score(X[36:], y[36:]) - 0.02


def test_the_folds_of_a_users_splitter_together_prove_what_four_groups_cannot(hidden_classes):
    X, y, X_new, y_new = hidden_classes
    model = JointClassifier(
        [PCA(2), LogisticRegression()], cv=GroupKFold(5), max_iter=2, random_state=0
    )
    assert model.fit(X, y, groups=np.arange(500) % 20).score(X_new, y_new) > 0.9


@pytest.mark.parametrize("scarce", ["groups", "class"])
def test_with_too_little_evidence_the_pipeline_comes_back_and_says_why(hidden_classes, scarce):
    X, y, *_ = hidden_classes
    groups = np.arange(500) % 6 if scarce == "groups" else None
    y = y if scarce == "groups" else 1 * (np.arange(500) < 3)
    last = DecisionTreeClassifier(max_depth=2, class_weight="balanced", random_state=0)
    model = JointClassifier([PCA(2), last], random_state=0).fit(X, y, groups=groups)
    assert_allclose(model.predict(X), make_pipeline(PCA(2), last).fit(X, y).predict(X))
    assert "too few to tell a gain from noise" in " ".join(model.explain().split())


@pytest.mark.parametrize("n_rows", [12, 100])
def test_an_untrained_start_is_never_returned(n_rows):
    random = np.random.default_rng(0)
    X, y = random.standard_normal((n_rows, 20)), random.standard_normal(n_rows)
    model = JointRegressor([Dense(8), Linear()], max_iter=2, random_state=0).fit(X, y)
    assert model.best_iteration_ > 0


def test_many_rows_of_a_few_discrete_columns_still_gain():
    X = np.random.default_rng(0).integers([6, 2, 2], size=(2500, 3))
    y = X[:, 1] & X[:, 2]
    model = JointClassifier([PCA(1), LogisticRegression()], max_iter=1, random_state=0)
    assert model.fit(X, y).score(X, y) == 1


def test_a_numerical_failure_returns_the_best_chain_so_far(hidden_curve, monkeypatch):
    X, y, X_new, y_new = hidden_curve
    steps, w_step = [], Run.w_step

    def failing(run, mu):
        steps.append(mu)
        if len(steps) > 32:
            raise np.linalg.LinAlgError("Internal Error.")
        w_step(run, mu)

    monkeypatch.setattr(Run, "w_step", failing)
    model = JointRegressor([PCA(2), RBF(n_centers=40)], validation_fraction=0.2, random_state=0)
    with pytest.warns(ConvergenceWarning, match="Internal Error"):
        model.fit(X, y)
    assert model.best_iteration_ > 0
    assert model.score(X_new, y_new) > 0.9


@pytest.mark.parametrize("scaled", [False, True])
def test_least_squares_in_the_rows_span_is_exact(monkeypatch, scaled):
    monkeypatch.setattr(design, "MOST_FACTORED", 0)
    (X, y), weight = wide(30), 1.0 + np.arange(30) % 4
    rows, penalty = Rows(X, 1.0 * y[:, None], weight), 0.1 * (1 + scaled * np.arange(120))
    dual = design.make_design(rows, features_of)
    cross = dual.moments(rows, lambda block: block.y).cross
    expected = np.linalg.solve(np.cov(X.T, aweights=weight, bias=True) + np.diag(penalty), cross)
    assert_allclose(dual.solve(rows, cross, penalty), expected, atol=1e-10)


def test_a_wide_autoencoder_forms_no_matrix_of_columns_by_columns(monkeypatch):
    monkeypatch.setattr(supervised, "MOST_COVARIANCES", 10**6)
    X = wide(40, 3000)[0]
    tracemalloc.start()
    model = JointAutoencoder([Linear(2), Linear()], max_iter=1, random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 2
    assert model.score(X) == pytest.approx(PCA(2).fit(X).explained_variance_ratio_.sum(), abs=0.01)


def test_a_width_that_cannot_fit_in_memory_is_refused_by_name():
    with pytest.raises(MemoryError, match=r"1,000,000 outputs of step 'dense'.*n_components"):
        JointClassifier([Dense(10**6), LogisticRegression()]).fit(*wide(20))


def test_an_identifier_as_the_target_is_refused_when_a_chain_must_be_chosen():
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(ValueError, match="looks like an identifier"),
    ):
        JointClassifier().fit(np.arange(1500.0)[:, None], np.arange(1500))
