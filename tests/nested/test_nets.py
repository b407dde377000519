import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.datasets import make_moons
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from jointfit import JointClassifier, JointRegressor
from jointfit.search.chains import training
from jointfit.solvers.readout import Readout
from jointfit.stages import RBF, Dense, Learner, Linear

RIDGE = 0.01


@pytest.fixture(scope="module")
def moons():
    X, y = make_moons(1500, noise=0.12, random_state=0)
    return X[:1200], y[:1200], X[1200:], y[1200:]


@pytest.fixture
def smooth():
    random = np.random.default_rng(0)
    X = random.standard_normal((60, 2))
    return X, np.tanh(X @ [2.0, -1.0]) + 0.1 * random.standard_normal(60)


def to_the_end(X, y, **options):
    """Keep the last iterate of a small net, whatever it scores."""
    ticks = iter(range(10**6))
    return JointRegressor(
        [Dense(1, ridge=RIDGE), Linear(ridge=RIDGE)],
        scoring=lambda *_: next(ticks),
        scale_targets=False,
        validation_fraction=None,
        tol=0,
        random_state=0,
        **options,
    ).fit(X, y)


def nested_gradient(model, X, y):
    def objective(t):
        error = expit(X @ t[:2] + t[2]) * t[3] + t[4] - y
        return np.mean(error**2) / 2 + RIDGE / 2 * np.sum(t[[0, 1, 3]] ** 2)

    steps = model.named_steps_.values()
    theta = np.concatenate([np.r_[step.coef_[0], step.intercept_] for step in steps])
    return np.linalg.norm(optimize.approx_fprime(theta, objective))


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"max_iter": 2, "coordinates": []}, 1e-6),
        ({"max_iter": 30, "method": "lagrangian", "mu": 0.3}, 1e-6),
        ({"max_iter": 80, "mu": np.geomspace(0.05, 5, 80)}, 3e-3),
    ],
    ids=["chain rule", "lagrangian", "penalty"],
)
def test_each_method_ends_at_a_stationary_point_of_the_nested_objective(smooth, options, size):
    assert nested_gradient(to_the_end(*smooth, max_iter=0), *smooth) > 2e-2
    assert nested_gradient(to_the_end(*smooth, **options), *smooth) < size


def test_the_multipliers_are_the_limit_of_minus_mu_times_the_violation(smooth, monkeypatch):
    X, y = smooth
    runs, begin = [], training.begin_runs
    monkeypatch.setattr(
        training, "begin_runs", lambda *args: runs.extend(begin(*args)) or runs[-1:]
    )
    dense, linear = to_the_end(X, y, max_iter=30, method="lagrangian", mu=0.3).named_steps_.values()
    multipliers = runs[0].rows.collect(lambda block: block.state["multiplier", 0])
    A = dense.transform(X)
    slope = (linear.predict(A) - y)[:, None] * linear.coef_ * A * (1 - A)
    assert_allclose(multipliers, slope, atol=1e-6)
    to_the_end(X, y, max_iter=80, mu=np.geomspace(0.05, 5, 80))
    violation = runs[1].rows.collect(lambda block: block.state[0] - block.state["anchor", 0])
    assert np.linalg.norm(-5 * violation - multipliers) < 0.05 * np.linalg.norm(multipliers)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": "random"},
        {"coordinates": ["dense-1"]},
        {"coordinates": ["dense-2"], "batch_size": 100},
        {"coordinates": ["dense-1", "dense-2"]},
    ],
    ids=str,
)
def test_a_net_learns_with_coordinates_anywhere(moons, options):
    steps = [Dense(12), Dense(3, activation="tanh"), LogisticRegression()]
    start = JointClassifier(steps, max_iter=0, random_state=0).fit(*moons[:2])
    model = JointClassifier(steps, max_iter=6, random_state=0, **options).fit(*moons[:2])
    assert start.score(*moons[2:]) < 0.9
    assert model.score(*moons[2:]) > 0.95


@pytest.mark.parametrize(
    "options",
    [{"coordinates": ["dense-1", "dense-2"], "batch_size": 100}, {"method": "lagrangian"}],
    ids=str,
)
def test_multipliers_and_minibatches_train_a_net_with_coordinates_everywhere(
    hidden_classes, options
):
    steps = [Dense(3), Dense(2), LogisticRegression()]
    model = JointClassifier(steps, max_iter=2, random_state=0, **options).fit(*hidden_classes[:2])
    assert model.history_[0]["validation"] < -0.6
    assert model.score(*hidden_classes[2:]) > 0.9


@pytest.mark.parametrize("last", [Dense(), SVC(), DecisionTreeClassifier(max_depth=3), RBF()])
def test_a_net_trains_before_any_last_step(moons, last):
    steps = [Dense(12, activation="relu"), StandardScaler(), Dense(2), last]
    model = JointClassifier(steps, max_iter=3, random_state=0).fit(*moons[:2])
    assert model.score(*moons[2:]) > 0.96


def test_explain_says_where_the_coordinates_are(moons):
    def words(last, **options):
        model = JointClassifier([Dense(4), last], max_iter=1, **options).fit(*moons[:2])
        return " ".join(model.explain().split())

    assert "backpropagation" in words(LogisticRegression())
    assert "minibatches of 108" in words(LogisticRegression())
    assert "4 coordinates before its nonlinearity" in words(LogisticRegression(), mu=1)
    assert "4 coordinates on its output" in words(DecisionTreeClassifier())


def test_the_chain_rule_reaches_through_reducers_and_basis_functions(hidden_curve):
    X, y, X_new, y_new = hidden_curve
    steps = [PCA(3), RBF(3, n_centers=30), Ridge(1e-3)]
    model = JointRegressor(steps, coordinates=[], max_iter=4, random_state=0).fit(X, y)
    assert model.history_[0]["validation"] < -0.8
    assert model.score(X_new, y_new) > 0.9


@pytest.mark.parametrize("coordinates", [[], ["dense"]])
def test_a_mask_holds_through_training_and_sparse_input_is_the_same(hidden_classes, coordinates):
    X, y, *_ = hidden_classes
    mask = np.random.default_rng(0).random((5, 8)) < 0.6
    model = JointClassifier(
        [Dense(5, mask=mask), LogisticRegression()],
        coordinates=coordinates,
        max_iter=1,
        random_state=0,
    )
    expected = model.fit(X, y).predict_proba(X)
    assert model.best_iteration_ > 0
    assert_array_equal(model.named_steps_["dense"].coef_ != 0, mask)
    assert_allclose(model.fit(sparse.csr_array(X), y).predict_proba(X), expected, atol=1e-3)


def test_a_warm_start_may_move_the_coordinates(moons):
    steps = [Dense(8), Dense(3), LogisticRegression()]
    model = JointClassifier(steps, max_iter=1, warm_start=True, random_state=0).fit(*moons[:2])
    for coordinates in (["dense-2"], ["dense-1", "dense-2"], []):
        before = model.history_[model.best_iteration_]["validation"]
        model.set_params(coordinates=coordinates).fit(*moons[:2])
        assert model.history_[0]["validation"] == pytest.approx(before, rel=0.05)
        assert model.history_[1]["validation"] > before - 0.02


def test_only_an_automatic_ridge_brings_noise_to_a_classifiers_first_layer(moons, monkeypatch):
    noises, forward = [], Readout.forward

    def watched(unit, parameters, X, random=None):
        visit = forward(unit, parameters, X, random)
        if random is not None and X.shape[1] == 2:
            noises.append(np.std(visit.features - X))
        return visit

    monkeypatch.setattr(Readout, "forward", watched)
    for ridge in (1e-4, "auto"):
        noises.clear()
        JointClassifier([Dense(5, ridge=ridge), LogisticRegression()], max_iter=1).fit(*moons[:2])
        # The moons are about 0.45 apart.
        assert np.mean(noises) == pytest.approx(0.03 if ridge == "auto" else 0, abs=0.01)


def test_minibatches_train_a_shallow_chain(hidden_classes):
    X, y, X_new, y_new = hidden_classes
    model = JointClassifier([PCA(2), LogisticRegression()], batch_size=50, random_state=0)
    assert model.fit(X, y).score(X_new, y_new) > 0.93


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        ([Dense(3, mask=np.ones((8, 3))), Ridge()], {}, r"'dense'.*shape of coef_, \(3, 8\)"),
        ([Dense(3, mask=np.full((3, 8), 0.5)), Ridge()], {}, "'dense'.*booleans"),
        ([Dense(3, activation="gelu"), Ridge()], {}, "'dense'.*activation must be"),
        ([Dense(3), Dense()], {}, r"'dense-2' ends in a sigmoid.*Linear\(\)"),
        ([Dense(3), Dense(activation="relu")], {}, "'dense-2' ends in a relu"),
        (
            [Dense(3), Learner(Ridge(), 2), Ridge()],
            {"coordinates": ["learner"]},
            "'learner'.*Add 'dense'",
        ),
        ([Learner(Ridge(), 2), Ridge()], {"coordinates": []}, "'learner'.*Add 'learner'"),
        (
            [Dense(3), Learner(Ridge())],
            {"coordinates": [], "max_iter": 0},
            "'learner'.*Add 'dense'",
        ),
        ([Dense(3), Ridge()], {"coordinates": ["ridge"]}, r"'ridge'.*Choose from \['dense'\]"),
        ([Dense(3), Ridge()], {"coordinates": "dense"}, "list of step names"),
        ([Dense(3), Ridge()], {"method": "admm"}, "'penalty' or 'lagrangian'"),
        ([Dense(3), Ridge()], {"batch_size": 0}, "batch_size"),
        ([Dense(3), Ridge()], {"init": "pca"}, "init must be"),
        ([Dense(3), Ridge()], {"init": PCA(2)}, "'dense'.*same n_components"),
    ],
)
def test_bad_input_names_the_step_and_the_remedy(hidden_curve, steps, options, message):
    with pytest.raises(ValueError, match=message):
        JointRegressor(steps, **options).fit(*hidden_curve[:2])


@pytest.mark.parametrize("budget", [None, 4000])
def test_a_net_learns_a_target_that_its_untrained_units_do_not_predict(budget):
    X = np.random.default_rng(8).normal(size=(1000, 3))
    y = np.sin(X @ [1.5, -1.0, 2.0])
    model = JointRegressor([Dense(12, activation="relu"), Linear()], budget=budget, random_state=0)
    assert model.fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.5
