from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from jointfit import JointAutoencoder, JointClassifier, JointRegressor
from jointfit.losses import Poisson, Quantile, Softmax, Squared
from jointfit.maps import Affine, ClassScores
from jointfit.solvers.readout import Readout
from jointfit.solvers.span import Span
from jointfit.stages import Dense, Learner, Linear, Prototypes, sample
from jointfit.stages.prototypes import noise
from jointfit.stages.prototypes import stage as module
from jointfit.stages.prototypes.unit import PrototypeUnit

DRAWN = "Minibatches of weighted rows are not those of repeated rows."


@pytest.fixture(scope="module")
def moons():
    """Two moons in other units, beside columns of noise."""
    X, y = make_moons(700, noise=0.1, random_state=0)
    X = 50 * np.column_stack([X, 0.4 * np.random.default_rng(0).standard_normal((700, 3))]) + 1e3
    y = np.array(["up", "down"])[y]
    return X[:500], y[:500], X[500:], y[500:]


@pytest.fixture(scope="module")
def waves():
    X = np.random.default_rng(0).uniform(-2, 2, (800, 4))
    y = np.column_stack([100 * np.sin(X[:, 0] + X[:, 1]) + 500, X[:, 2] ** 2])
    return X[:600], y[:600], X[600:], y[600:]


@parametrize_with_checks(
    [Prototypes()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": DRAWN for kind in ("dense", "sparse")
    },
)
def test_prototypes_pass_the_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(module, "LEAST_STEPS", 60)
    monkeypatch.setattr(noise, "PILOT", noise.PILOT._replace(steps=5))
    check(estimator)


def small_unit(random, **options):
    arrays = [random.standard_normal(shape) for shape in [4, (4, 2), (6, 2)]]
    return PrototypeUnit(*arrays, gamma=0.4, noise=0.5, spread=1.0, **options)


@pytest.mark.parametrize("form", ["values", "classes", "sparse", "second"])
def test_the_gradient_matches_finite_differences(form):
    random = np.random.default_rng(0)
    X, weight = random.standard_normal((20, 4)), np.full(20, 0.05)
    units = [small_unit(random, values=random.standard_normal((6, 3)))]
    loss, y = Squared(), random.standard_normal((20, 3))
    if form == "classes":
        units = [small_unit(random, scores=ClassScores(np.array([0, 0, 0, 1, 2, 2]), 3))]
        loss, y = Softmax(), random.integers(3, size=20)
    if form == "second":
        units.insert(0, Readout(None, Affine(np.eye(4), np.ones(4), np.zeros(4)), np.zeros(4)))
    span, rows = Span(tuple(units), loss), sparse.csr_array(X) if form == "sparse" else X
    value, gradient = span.sums(span.theta(), rows, y, weight)
    assert value == pytest.approx(loss.values(units[-1].model(X + (form == "second")), y).mean())
    numeric = optimize.approx_fprime(span.theta(), lambda t: span.sums(t, rows, y, weight)[0])
    assert_allclose(gradient, numeric, atol=1e-5)


def test_noise_on_the_axes_has_the_mean_loss_and_gradient_of_noise_on_the_inputs():
    random, copies = np.random.default_rng(0), 40_000
    unit = small_unit(random, values=random.standard_normal((6, 1)))
    X = np.repeat(unit.origin + 0.3 * random.standard_normal((1, 4)), copies, axis=0)
    span, rest = Span((unit,), Squared()), (np.ones((copies, 1)), np.full(copies, 1 / copies))
    found = np.r_[*span.sums(span.theta(), X, *rest, random)]
    noisy = np.r_[*span.sums(span.theta(), X + 0.5 * random.standard_normal(X.shape), *rest)]
    clean = np.r_[*span.sums(span.theta(), X, *rest)]
    assert np.linalg.norm(found - noisy) < 0.05 * np.linalg.norm(clean - noisy)
    quiet = Span((replace(unit, noise=0.0),), Squared())
    assert_allclose(np.r_[*quiet.sums(span.theta(), X, *rest, random)], clean)


def test_as_a_classifier_its_attributes_give_its_probabilities(moons):
    X, y, X_new, y_new = moons
    model = JointClassifier([Prototypes(n_prototypes=9, n_axes=3)], random_state=0)
    assert hasattr(model, "predict_proba")
    last = model.fit(X, y).named_steps_["prototypes"]
    assert model.score(X_new, y_new) > 0.97
    assert last.prototypes_.shape == (9, 5)
    distances = cdist(X_new @ last.axes_.T, last.prototypes_ @ last.axes_.T, "sqeuclidean")
    shares = softmax(-last.gamma_ * distances, axis=1)
    expected = shares @ (last.prototype_classes_[:, None] == model.classes_)
    assert_allclose(model.predict_proba(X_new), expected, atol=1e-6)
    assert clone(last).fit(X, y).score(X_new, y_new) > 0.97


def test_as_a_regressor_its_attributes_give_its_predictions(waves):
    X, y, X_new, y_new = waves
    model = JointRegressor([Prototypes()], random_state=0).fit(X, y)
    assert model.score(X_new, y_new) > 0.96
    last = model.named_steps_["prototypes"]
    distances = cdist(X_new @ last.axes_.T, last.prototypes_ @ last.axes_.T, "sqeuclidean")
    assert_allclose(model.predict(X_new), softmax(-last.gamma_ * distances, axis=1) @ last.values_)
    alone = Prototypes(random_state=0).fit(X, y[:, 0])
    assert alone.score(X_new, y_new[:, 0]) > 0.97


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([Prototypes(1), LogisticRegression()], {}),
        ([Prototypes(2), StandardScaler(), LogisticRegression()], {"coordinates": ["prototypes"]}),
        ([Prototypes(2), SVC()], {}),
        ([Prototypes(2), DecisionTreeClassifier(max_depth=2)], {}),
        ([Prototypes(2), RandomForestClassifier(5)], {}),
        ([PCA(2), Prototypes()], {}),
        ([StandardScaler(), Dense(6, activation="tanh"), Prototypes()], {}),
        ([Prototypes(2), Learner(SVR(), 1), LogisticRegression()], {"max_iter": 3}),
    ],
    ids=lambda value: "-".join(type(step).__name__ for step in value),
)
def test_they_learn_in_any_chain(moons, steps, options):
    model = JointClassifier(steps, random_state=0, **options).fit(*moons[:2])
    assert model.score(*moons[2:]) > 0.93


def test_training_beats_the_start_and_a_warm_start_goes_on(waves):
    X, y, X_new, y_new = waves
    model = JointRegressor([Prototypes(2), Ridge(1e-3)], max_iter=0, random_state=0)
    assert model.fit(X, y).score(X_new, y_new) < 0.8
    assert model.set_params(max_iter=2).fit(X, y).score(X_new, y_new) > 0.95
    assert "prototypes on 4 axes" in " ".join(model.explain().split())
    before = model.history_[model.best_iteration_]["validation"]
    model.set_params(warm_start=True).fit(X, y)
    assert model.history_[0]["validation"] == pytest.approx(before, rel=0.1)


@pytest.mark.parametrize("encoder", [Prototypes(1), Linear(1)], ids=repr)
def test_they_encode_and_decode_a_curve(encoder):
    t = np.random.default_rng(0).uniform(-1, 1, 500)
    X = np.column_stack([3 * t, np.sin(4 * t), np.cos(4 * t)])
    model = JointAutoencoder([encoder, Prototypes()], init=PCA(1), random_state=0).fit(X)
    assert np.mean((model.inverse_transform(model.transform(X)) - X) ** 2) < 0.02


def test_they_predict_under_the_loss_that_is_asked_for(waves):
    X, random = waves[0][:, :2], np.random.default_rng(0)
    rate = np.exp(2 + np.sin(2 * X[:, 0]))
    counts = random.poisson(rate)
    model = JointRegressor([Prototypes()], loss=Poisson(), random_state=0).fit(X, counts)
    assert np.mean(abs(np.log(model.predict(X) / rate))) < 0.15
    upper = JointRegressor([Linear(2), Prototypes()], loss=Quantile(0.9), random_state=0)
    assert np.mean(upper.fit(X, counts).predict(X) > counts) == pytest.approx(0.9, abs=0.04)


def test_labels_get_probabilities_of_their_own(waves):
    X, _, X_new, _ = waves
    Y, Y_new = (1 * (abs(rows[:, :3]) > 1) for rows in (X, X_new))
    model = JointClassifier([Prototypes(n_prototypes=40)], random_state=0).fit(X, Y)
    assert np.mean(model.predict(X_new) == Y_new) > 0.9
    assert np.mean((model.predict_proba(X_new) - Y_new) ** 2) < 0.08


def test_labels_that_are_mostly_noise_get_more_noise_and_are_not_learnt_by_heart():
    random = np.random.default_rng(0)
    X = random.standard_normal((400, 8))
    clean, noisy = X[:, 0] > 0, X[:, 0] > 2 * random.standard_normal(400)
    X[:, 0] += clean
    first, second = (
        JointClassifier([Prototypes()], random_state=0).fit(X, y) for y in (clean, noisy)
    )
    assert second.named_steps_["prototypes"].noise_ > 2 * first.named_steps_["prototypes"].noise_
    assert second.score(X, noisy) < 0.8


def test_weights_decide_between_rows_that_disagree(moons):
    X, y, X_new, y_new = moons
    flipped = np.where(y == "up", "down", "up")
    model = JointClassifier([Prototypes()], random_state=0)
    model.fit(np.vstack([X, X]), np.r_[y, flipped], sample_weight=np.repeat([1, 9], len(y)))
    assert model.score(X_new, y_new) < 0.05


def test_wide_sparse_rows_are_learnt_without_being_made_dense():
    random = np.random.default_rng(0)
    y = random.integers(3, size=400)
    X = sparse.random_array((400, 600), density=0.02, rng=random, format="lil")
    X[np.arange(400), 5 * y + random.integers(5, size=400)] = 1
    model = JointClassifier([Prototypes(2, n_axes=5), LogisticRegression()], random_state=0)
    X = X.tocsr()
    assert model.fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95
    assert_allclose(model.transform(X), model.transform(X.toarray()), atol=1e-8)


def test_a_class_of_two_rows_among_many_gets_a_prototype(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 50)
    X, y = np.random.default_rng(0).standard_normal((600, 2)), np.arange(600) % 2
    X[:2], y[:2] = 6, 2
    model = JointClassifier([Prototypes()], random_state=0).fit(X, y)
    assert_array_equal(model.predict(X[:2]), 2)


def test_param_grid_chooses_their_number(moons):
    grid = {"prototypes__n_prototypes": [2, 12]}
    model = JointClassifier([Prototypes(1), LogisticRegression()], param_grid=grid, max_iter=2)
    assert model.set_params(random_state=0).fit(*moons[:2]).score(*moons[2:]) > 0.96
    assert model.best_params_ == {"prototypes__n_prototypes": 12}


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (Prototypes(n_prototypes=1), "'prototypes'.*the total.*at least 2"),
        (Prototypes(n_prototypes=0), "n_prototypes of Prototypes must be an integer"),
        (Prototypes(n_axes=6), "n_axes=6.*at most 5"),
        (Prototypes(3), "Leave its n_components unset"),
    ],
)
def test_bad_sizes_name_the_remedy(moons, stage, message):
    with pytest.raises(ValueError, match=message):
        JointClassifier([stage]).fit(*moons[:2])
