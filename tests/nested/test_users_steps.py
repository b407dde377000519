"""Users' steps behave as they do in a Pipeline."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    RANSACRegressor,
    Ridge,
)
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import jointfit
from jointfit import JointAutoencoder, JointClassifier, JointRegressor
from jointfit.stages import RBF, Learner, Linear, LowRank

BRIEF = {"max_iter": 2, "random_state": 0}


@pytest.mark.parametrize(
    "steps",
    [
        lambda copy: [PCA(2, copy=copy, svd_solver="full"), Ridge()],
        lambda copy: [FactorAnalysis(2, copy=copy), Ridge()],
        lambda copy: [StandardScaler(copy=copy), PCA(2), StandardScaler(copy=copy), Ridge()],
        lambda copy: [PCA(2), LinearRegression(copy_X=copy)],
    ],
)
@pytest.mark.usefixtures("short_races")
def test_a_step_that_overwrites_its_input_changes_nothing(hidden_curve, steps):
    X, y, X_new, _ = hidden_curve
    found = [
        JointRegressor(steps(copy), scoring="r2", **BRIEF).fit(X + 20, y).predict(X_new + 20)
        for copy in (True, False)
    ]
    assert_allclose(*found)


def test_pls_in_a_classifier_is_fitted_to_indicators(hidden_classes):
    X, y, *_ = hidden_classes
    model = JointClassifier([PLSRegression(2), LogisticRegression()], max_iter=0)
    expected = PLSRegression(2).fit(X, np.eye(3)[(y + 2) % 3]).transform(X)
    assert_allclose(model.fit(X, np.array([*"cab"])[y]).transform(X), expected)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.usefixtures("short_races")
def test_cross_validated_logistic_regression_can_be_last(hidden_classes):
    X, y, X_new, y_new = hidden_classes
    model = JointClassifier([PCA(2), LogisticRegressionCV(cv=2)], **BRIEF)
    assert model.fit(X, y).score(X_new, y_new) > 0.9


def test_a_criterion_counts_the_model_inside_ransac(hidden_curve):
    X, y, *_ = hidden_curve
    grid = {"ransacregressor__max_trials": [3, 5]}
    model = JointRegressor(
        [Linear(2), RANSACRegressor()], param_grid=grid, criterion="aic", **BRIEF
    )
    assert np.isfinite(model.fit(X, y[:, 0]).history_[0]["criterion"])


@pytest.mark.parametrize("last", [Linear(), LowRank()])
def test_an_autoencoder_decodes_the_output_of_its_last_step(hidden_curve, last):
    X = hidden_curve[0]
    model = JointAutoencoder([("a", Linear(3)), ("b", last)], output_step="b", **BRIEF).fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), model.predict(X))


@pytest.mark.parametrize("max_iter", [0, 2])
@pytest.mark.parametrize(("first", "prefix"), [(PCA(3), "pca"), (Linear(3), "linear")])
def test_names_and_containers_do_not_depend_on_who_won(hidden_curve, first, prefix, max_iter):
    X, y, *_ = hidden_curve
    X = pd.DataFrame(X, columns=[*"abcdefgh"], index=np.arange(len(X)) + 7)
    steps = [clone(first), StandardScaler(), RBF(2, n_centers=30), Ridge()]
    for step in steps[:-1]:
        step.set_output(transform="pandas")
    name = type(first).__name__.lower()
    model = JointRegressor(
        steps, output_step=name, max_iter=max_iter, validation_fraction=None, random_state=0
    ).fit(X, y)
    assert bool(model.best_iteration_) == bool(max_iter)
    names = [f"{prefix}{k}" for k in range(3)]
    assert_array_equal(model.get_feature_names_out(), names)
    assert_array_equal(model.transform(X).columns, names)
    assert_array_equal(model.transform(X).index, X.index)
    assert_array_equal(model.named_steps_["ridge"].feature_names_in_, ["rbf0", "rbf1"])
    assert model.predict(X).shape == y.shape  # with no warning about names


def test_an_inner_stage_draws_from_its_own_random_state(hidden_curve):
    X, y, *_ = hidden_curve

    def centres(own, chains):
        steps = [PCA(2, svd_solver="full"), RBF(2, n_centers=9, random_state=own), Ridge()]
        model = JointRegressor(steps, max_iter=1, validation_fraction=None, random_state=chains)
        assert model.fit(X, y).best_iteration_ == 1
        return model.named_steps_["rbf"].centers_

    assert_allclose(centres(0, 0), centres(0, 1), atol=1e-6)
    assert not np.allclose(centres(0, 0), centres(1, 0), atol=1e-2)


@pytest.mark.parametrize(
    "last",
    [
        VotingRegressor([("a", Ridge()), ("b", LinearRegression())]),
        StackingRegressor([("a", Ridge())], LinearRegression(), cv=2),
        GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2),
    ],
    ids=lambda step: type(step).__name__,
)
@pytest.mark.usefixtures("short_races")
def test_a_wrapper_passes_the_weights_on(hidden_curve, last):
    X, y, weight = hidden_curve[0], hidden_curve[1][:, 0], np.exp(hidden_curve[0][:, 1])
    model = JointRegressor([PCA(2), last], **BRIEF).fit(X, y, weight)
    Z = model.transform(X)
    assert_allclose(model.predict(X), clone(last).fit(Z, y, sample_weight=weight).predict(Z))


def test_a_wrapper_whose_member_takes_no_weights_is_refused(hidden_curve):
    X, y, *_ = hidden_curve
    with pytest.raises(ValueError, match="takes no sample_weight"):
        JointRegressor([PCA(2), VotingRegressor([("a", KNeighborsRegressor())])]).fit(X, y, 1.0)


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("wanted", [True, False])
def test_a_step_gets_weights_unless_it_declines_them(hidden_curve, routing, wanted, tmp_path):
    X, y, weight = *hidden_curve[:2], np.exp(hidden_curve[0][:, 1])
    model = JointRegressor([PCA(2), Ridge().set_fit_request(sample_weight=wanted)], **BRIEF)
    model.set_fit_request(sample_weight=True).fit(X, y, weight)
    Z = model.transform(X)
    assert_allclose(model.predict(X), Ridge().fit(Z, y, weight if wanted else None).predict(Z))
    jointfit.save(model, tmp_path / "model")
    loaded = jointfit.load(tmp_path / "model")
    assert loaded.get_metadata_routing().fit.requests["sample_weight"] is True
    assert_allclose(clone(loaded).fit(X, y, weight).predict(X), model.predict(X))


def test_a_learner_of_one_target_takes_weights_under_routing(hidden_curve, routing):
    X, y, weight = *hidden_curve[:2], np.exp(hidden_curve[0][:, 1])
    found = Learner(SVR()).fit(X, y, weight).predict(X)[:, 0]
    assert_allclose(found, SVR().fit(X, y[:, 0], weight).predict(X), atol=1e-2)
