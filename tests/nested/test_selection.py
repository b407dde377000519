import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from jointfit import JointClassifier, JointRegressor
from jointfit.nested.grid_walk import search
from jointfit.stages import RBF, Dense, Learner, Linear, rbf

BRIEF = {"max_iter": 3, "random_state": 0}


def test_each_step_leaves_a_bad_value_for_a_good_one(hidden_curve):
    X, y, X_new, y_new = hidden_curve
    grid = {"linear__ridge": [1e-4, 1e4], "rbf__n_centers": [2, 40]}
    steps = [Linear(2, ridge=1e4), RBF(n_centers=2)]
    model = JointRegressor(steps, param_grid=grid, **BRIEF).fit(X, y)
    assert model.best_params_ == {"linear__ridge": 1e-4, "rbf__n_centers": 40}
    assert model.named_steps_["linear"].ridge_ == 1e-4
    assert len(model.named_steps_["rbf"].centers_) == 40
    assert model.history_[0]["params"]["linear__ridge"] == 1e4
    assert model.score(X_new, y_new) > 0.9
    assert "rbf__n_centers=40" in " ".join(model.explain().split())
    assert steps[0].ridge == 1e4


@pytest.mark.parametrize(
    ("last", "key", "bad", "good"),
    [
        (DecisionTreeClassifier(), "decisiontreeclassifier__max_depth", 1, 3),
        (LogisticRegression(), "logisticregression__C", 1e-5, 1.0),
        (SVC(), "svc__gamma", 1e4, "scale"),
        (RBF(), "rbf__n_centers", 1, 10),
    ],
)
@pytest.mark.parametrize("max_iter", [0, 2])
def test_a_last_step_chooses_on_the_forward_pass(hidden_classes, last, key, bad, good, max_iter):
    grid = {key: [good, bad]}
    model = JointClassifier([Linear(2), last], param_grid=grid, max_iter=max_iter, random_state=0)
    assert model.fit(*hidden_classes[:2]).best_params_ == {key: good}
    assert model.score(*hidden_classes[2:]) > 0.9


def test_a_value_is_judged_after_the_other_steps_have_adapted():
    # One centre can pull the axis nowhere, so a candidate that inherits its axis gains nothing.
    X = np.random.default_rng(0).standard_normal((1000, 3))
    y = (X[:, 0] + X[:, 1]) ** 2
    steps = [PCA(1), RBF(n_centers=1)]
    model = JointRegressor(steps, param_grid={"rbf__n_centers": [1, 12]}, **BRIEF)
    assert model.fit(X[:500], y[:500]).best_params_ == {"rbf__n_centers": 12}
    assert model.score(X[500:], y[500:]) > 0.9


def test_a_learner_and_a_dense_layer_choose_too(hidden_classes):
    X, y, *_ = hidden_classes
    steps = [Learner(DecisionTreeRegressor(max_depth=1), 2), LogisticRegression()]
    grid = {"learner__regressor__max_depth": [1, 3]}
    model = JointClassifier(steps, param_grid=grid, **BRIEF).fit(X, y)
    assert model.named_steps_["learner"].estimators_[0].max_depth == 3
    steps = [make_pipeline(StandardScaler(), Dense(6, ridge=100)), Dense(4), LogisticRegression()]
    grid = {"pipeline__dense__ridge": [1e-4, 100]}
    model = JointClassifier(steps, param_grid=grid, **BRIEF).fit(X, y)
    assert model.best_params_ == {"pipeline__dense__ridge": 1e-4}


@pytest.mark.parametrize(
    ("criterion", "price"), [("aic", 2), ("bic", np.log(600)), ("mdl", np.log(600))]
)
def test_a_criterion_finds_the_true_tree_and_matches_its_formula(criterion, price):
    random = np.random.default_rng(0)
    X = random.standard_normal((600, 1))
    y = np.where(X[:, 0] > 0, 3.0, 0.0) + 0.3 * random.standard_normal(600)
    model = JointRegressor(
        [Linear(1), DecisionTreeRegressor(min_samples_leaf=40)],
        param_grid={"decisiontreeregressor__max_depth": [1, 6]},
        criterion=criterion,
        validation_fraction=None,
        scale_targets=False,
        max_iter=0,
    ).fit(X, y)
    assert model.best_params_ == {"decisiontreeregressor__max_depth": 1}
    expected = 600 * np.log(np.mean((model.predict(X) - y) ** 2)) + price * 4
    assert 600 * model.history_[0]["criterion"] == pytest.approx(expected)


def test_a_criterion_shrinks_a_stage_that_is_too_large():
    random = np.random.default_rng(0)
    X = random.standard_normal((300, 2))
    y = np.tanh(X[:, 0]) + 0.3 * random.standard_normal(300)
    steps, grid = [RBF(1, n_centers=150), LinearRegression()], {"rbf__n_centers": [1, 8, 150]}
    model = JointRegressor(steps, param_grid=grid, criterion="bic", **BRIEF).fit(X, y)
    assert [entry["params"]["rbf__n_centers"] for entry in model.history_[:2]] == [150, 8]
    assert len(model.named_steps_["rbf"].centers_) == 8


@pytest.mark.parametrize("criterion", ["aic", "cv"])
@pytest.mark.usefixtures("short_races")
def test_threads_change_nothing_and_shallow_fits_share_a_gram(
    hidden_classes, monkeypatch, criterion
):
    X, y, *_ = hidden_classes
    steps = [RBF(2, n_centers=30, gamma=0.01), LogisticRegression()]
    grid = {"rbf__ridge": np.logspace(-8, -1, 6), "logisticregression__C": [0.01, 1, 100]}
    built, build = [], rbf._design
    monkeypatch.setattr(rbf, "_design", lambda *args: built.append(1) or build(*args))
    model = JointClassifier(steps, param_grid=grid, criterion=criterion, **BRIEF)
    one = clone(model).fit(X, y)
    assert len(built) <= 3 or criterion == "cv"
    two = model.set_params(n_jobs=2).fit(X, y)
    assert one.best_params_ == two.best_params_
    assert_allclose(one.predict_proba(X), two.predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_the_walk_finds_the_minimum_of_a_bowl_in_few_tries(seed):
    bottom, tried = np.random.default_rng(seed).integers(50, size=2), []

    def costs(choices):
        tried.extend(choices)
        return [np.sum((choice - bottom) ** 2) for choice in choices]

    assert search([list(range(50))] * 2, (25, 25), costs, 0.25) == tuple(bottom)
    assert len(set(tried)) == len(tried) < 50


@pytest.mark.parametrize(
    ("steps", "key", "values"),
    [
        ([Linear(2), SVC()], "svc__C", [1.0, -1.0]),
        ([Linear(2), SVC()], "linear__ridge", [-1.0, 1.0]),
        ([Learner(Ridge(-1.0), 2), LogisticRegression()], "learner__regressor__alpha", [-1.0, 1.0]),
    ],
)
def test_a_failing_candidate_is_skipped_with_one_warning(hidden_classes, steps, key, values):
    with pytest.warns(FitFailedWarning, match=key) as caught:
        model = JointClassifier(steps, param_grid={key: values}, **BRIEF).fit(*hidden_classes[:2])
    assert len(caught) == 1
    assert model.best_params_ == {key: 1.0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param_grid": {"rbf__centers": [1]}}, "'rbf__centers'.*nearest.*rbf__n_centers"),
        ({"param_grid": {"rbf__gamma": []}}, "rbf__gamma.*at least one value"),
        ({"param_grid": {"rbf__gamma": 0.1}}, "rbf__gamma.*list"),
        ({"param_grid": [{"rbf__gamma": [1]}, {"rbf__ridge": [1]}]}, "one dict"),
        ({"param_grid": {"rbf__n_components": [1, 2]}}, "rbf__n_components.*LowRank"),
        ({"param_grid": {"pca__n_components": [3, 4]}}, "LowRank"),
        ({"param_grid": {"pca__whiten": [True]}}, "only gives the start"),
        ({"param_grid": {"standardscaler__with_std": [True]}}, "GridSearchCV"),
        ({"param_grid": {"kneighborsclassifier__p": [-1, -2]}}, "Every candidate"),
        ({"param_grid": {"kneighborsclassifier__p": [1]}, "criterion": "aic"}, "kneighbors.*'cv'"),
        ({"param_grid": {"rbf__gamma": [1]}, "validation_fraction": None}, "validation rows"),
        (
            {"param_grid": {"rbf__gamma": [1]}, "coordinates": ["rbf"], "criterion": "aic"},
            "Add 'pca'",
        ),
        ({"criterion": "gini"}, "criterion must be"),
    ],
)
def test_a_bad_grid_is_refused_with_its_remedy(hidden_classes, options, message):
    steps = [StandardScaler(), PCA(4), RBF(2, n_centers=9), KNeighborsClassifier()]
    with pytest.raises((ValueError, TypeError), match=message):
        JointClassifier(steps, **options).fit(*hidden_classes[:2])


def test_a_warm_start_goes_on_from_the_chosen_values(hidden_curve):
    grid, steps = {"linear__ridge": [1e-4, 1e4]}, [Linear(2, ridge=1e4), RBF(n_centers=20)]
    model = JointRegressor(steps, param_grid=grid, warm_start=True, **BRIEF).fit(*hidden_curve[:2])
    assert model.fit(*hidden_curve[:2]).history_[0]["params"] == {"linear__ridge": 1e-4}
