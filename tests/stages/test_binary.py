import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, SVR, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from jointfit import JointAutoencoder, JointClassifier, JointRegressor
from jointfit.codes import neighbor_precision
from jointfit.stages import Binary, Linear, binary


@parametrize_with_checks([Binary(None), Binary(None, classifier=LogisticRegression(tol=1e-10))])
def test_binary_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture
def bits(hidden_curve):
    X, y, *_ = hidden_curve
    return X, np.column_stack([y > 0.3, np.zeros(len(y))])


@pytest.fixture
def blobs():
    random = np.random.default_rng(0)
    X = random.standard_normal((20, 12))[random.integers(20, size=1000)]
    X = (X + 0.5 * random.standard_normal(X.shape)) * np.linspace(2, 0.5, 12)
    return X[:600], X[600:]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_default_classifier_is_a_linear_svm(bits, container):
    X, y = bits
    stage = Binary(3).fit(container(X), y)
    for bit in range(2):
        peer = LinearSVC(
            C=binary.stage.SVM_C / X.var(axis=0).sum(), intercept_scaling=100, tol=1e-9
        )
        peer.fit(X, y[:, bit])
        assert_allclose(stage.coef_[bit], peer.coef_[0], atol=2e-3)
        assert_allclose(stage.intercept_[bit], peer.intercept_[0], atol=2e-3)
    assert_array_equal(stage.transform(container(X)), X @ stage.coef_.T + stage.intercept_ > 0)


def test_a_given_classifier_is_fitted_to_each_bit_even_a_constant_one(bits):
    X, y = bits
    found = Binary(3, classifier=SVC()).fit(X, y).transform(X)
    assert_array_equal(found[:, 1], SVC().fit(X, y[:, 1]).predict(X))
    assert not found[:, 2].any()


def test_an_autoencoder_beats_the_signs_of_principal_components(blobs):
    X, X_new = blobs
    model = JointAutoencoder([Binary(8), Linear()], max_iter=2, random_state=0).fit(X)
    codes, pca = model.transform(X_new), PCA(8).fit(X)
    assert set(np.unique(codes)) == set(np.unique(model.embedding_)) == {0, 1}
    assert_allclose(model.inverse_transform(codes), model.predict(X_new))
    decoded = LinearRegression().fit(pca.transform(X) > 0, X).predict(pca.transform(X_new) > 0)
    assert np.mean((model.predict(X_new) - X_new) ** 2) < 0.9 * np.mean((decoded - X_new) ** 2)


def test_neighbour_precision_can_pick_the_iterate(blobs):
    X, X_new = blobs
    model = JointAutoencoder([Binary(8), Linear()], scoring=neighbor_precision, max_iter=2)
    model.set_params(random_state=0).fit(X, X_val=X_new)
    best = model.history_[model.best_iteration_]["validation"]
    assert best == pytest.approx(neighbor_precision(model, X_new), abs=0.02)
    assert best > 0.5


def test_iterations_improve_a_short_code_for_many_classes():
    random = np.random.default_rng(1)
    y = random.integers(8, size=1500)
    X = 1.5 * random.standard_normal((8, 20))[y] + random.standard_normal((1500, 20))
    model = JointClassifier([Binary(3), LogisticRegression()], init="random", random_state=0)
    model.fit(X[:1000], y[:1000])
    assert model.history_[model.best_iteration_]["validation"] > model.history_[0]["validation"]
    assert model.score(X[1000:], y[1000:]) > 0.7
    assert "exact, the best of all codes" in " ".join(model.explain().split())


@pytest.mark.parametrize("classifier", [None, DecisionTreeClassifier(max_depth=4)])
def test_many_bits_of_one_target_differ_in_their_thresholds(hidden_curve, classifier):
    X, _, X_new, _ = hidden_curve
    model = JointRegressor([Binary(12, classifier=classifier), Linear()], max_iter=2)
    assert model.set_params(random_state=0).fit(X, X[:, 0]).score(X_new, X_new[:, 0]) > 0.93


def test_transform_gives_the_code_though_another_layer_is_narrower(hidden_classes):
    X, y, *_ = hidden_classes
    model = JointClassifier([Binary(6), Linear(2), SVC()], max_iter=1, random_state=0).fit(X, y)
    assert model.transform(X).shape == (len(X), 6)


def test_a_warm_start_refuses_another_length(hidden_classes):
    model = JointClassifier([Binary(2), SVC()], max_iter=1, warm_start=True, random_state=0)
    model.fit(*hidden_classes[:2]).fit(*hidden_classes[:2])
    with pytest.raises(ValueError, match="width of step 'binary' has changed"):
        model.set_params(binary__n_bits=3).fit(*hidden_classes[:2])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([Binary(0), SVC()], "n_bits of Binary must be an integer of at least 1"),
        ([Binary(129), SVC()], "n_bits of Binary must be at most 128"),
        ([Binary(2, classifier=SVR()), SVC()], "needs an instance of a scikit-learn classifier"),
        ([Binary(2, classifier=KNeighborsClassifier()), SVC()], "takes no sample_weight"),
        ([Linear(2), Binary(3)], "'binary' gives bits, so it cannot be the last step"),
    ],
)
def test_bad_chains_are_named(hidden_classes, steps, message):
    X, y, *_ = hidden_classes
    with pytest.raises((ValueError, TypeError), match=message):
        JointClassifier(steps).fit(X, y, np.ones(len(y)))
