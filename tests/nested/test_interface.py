import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from jointfit import JointClassifier, JointRegressor
from jointfit.stages import RBF, Linear

RANDOM_SPLIT = "the validation rows are drawn at random, so repeated rows split differently"


@pytest.mark.usefixtures("short_races")
@parametrize_with_checks(
    [
        JointClassifier(max_iter=1),
        JointRegressor(max_iter=1),
        JointClassifier(make_pipeline(StandardScaler(), PCA(), SVC()), max_iter=1),
        JointRegressor([Linear(1), Ridge()], max_iter=1),
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": RANDOM_SPLIT,
        "check_sample_weight_equivalence_on_sparse_data": RANDOM_SPLIT,
    },
    xfail_strict=False,
)
def test_the_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.fixture
def model(hidden_classes):
    steps = [StandardScaler(), PCA(4), RBF(2, n_centers=30), LogisticRegression()]
    return JointClassifier(steps, max_iter=2, random_state=0).fit(*hidden_classes[:2])


def test_the_users_steps_are_not_changed(model):
    assert not any(hasattr(step, "n_features_in_") for step in model.steps)
    assert model.steps[2].random_state is None


def test_to_pipeline_predicts_the_same_and_refits_only_the_last_step(model, hidden_classes):
    _, _, X, y = hidden_classes
    pipeline, before = model.to_pipeline(), model.predict_proba(X)
    assert all(isinstance(step, FrozenEstimator) for _, step in pipeline.steps[:-1])
    assert_array_equal(pipeline.predict_proba(X), before)
    assert_array_equal(pipeline.fit(X, y)[:-1].transform(X), model.transform(X))
    assert_array_equal(model.predict_proba(X), before)


def test_a_pickle_predicts_the_same_and_holds_no_rows(model, hidden_classes):
    X = hidden_classes[0]
    saved = pickle.dumps(model)
    assert_array_equal(pickle.loads(saved).predict_proba(X), model.predict_proba(X))
    assert len(saved) < X.nbytes / 2


def test_transform_gives_the_narrowest_layer_or_the_chosen_step(model, hidden_classes):
    X = hidden_classes[2]
    assert model.transform(X).shape[1] == 2
    assert list(model.get_feature_names_out()) == ["rbf0", "rbf1"]
    assert model.set_params(output_step="pca").transform(X).shape[1] == 4


def test_explain_names_each_step_and_the_gain(model):
    text = " ".join(model.explain().split())
    assert all(f"{name}:" in text for name in model.named_steps_)
    assert "for the sequential fit, a gain of" in text


def test_explain_admits_a_stand_in(hidden_classes):
    model = JointClassifier([PCA(2), SVC()], max_iter=1).fit(*hidden_classes[:2])
    assert "no guarantee of convergence" in " ".join(model.explain().split())


def test_methods_follow_the_last_step():
    assert not hasattr(JointClassifier([PCA(2), SVC()]), "predict_proba")
    assert not hasattr(JointClassifier([PCA(2), DecisionTreeClassifier()]), "decision_function")
    assert hasattr(JointClassifier([PCA(2), RBF()]), "decision_function")


@pytest.mark.parametrize(
    "wrap",
    [list, lambda steps: make_pipeline(*steps), lambda steps: make_pipeline(*steps).steps],
    ids=["list", "pipeline", "pairs"],
)
def test_steps_and_their_parameters_are_set_by_name(hidden_classes, wrap):
    model = JointClassifier(wrap([RBF(2), LogisticRegression()]), max_iter=1)
    model.set_params(rbf__n_centers=9, logisticregression=SVC(), logisticregression__C=3)
    fitted = clone(model).fit(*hidden_classes[:2]).named_steps_
    assert model.get_params()["rbf__n_centers"] == len(fitted["rbf"].centers_) == 9
    assert (type(fitted["logisticregression"]), fitted["logisticregression"].C) == (SVC, 3)


def test_model_selection_tools_work(hidden_classes):
    X, y, *_ = hidden_classes
    model = JointClassifier([PCA(2), LogisticRegression()], max_iter=1, random_state=0)
    search = GridSearchCV(model, {"pca__n_components": [1, 2]}, cv=2).fit(X, y)
    assert search.best_params_ == {"pca__n_components": 2}
    assert cross_val_score(model, X, y, cv=2).min() > 0.9


def test_nested_pipelines_and_passthrough_are_opened(hidden_classes):
    inner = make_pipeline(StandardScaler(), PCA(2))
    steps = Pipeline([("skip", "passthrough"), ("reduce", inner), ("svc", SVC())])
    model = JointClassifier(steps, max_iter=1, random_state=0).fit(*hidden_classes[:2])
    assert isinstance(model.named_steps_["reduce.pca"], Linear)


def test_loadings_use_the_names_of_the_users_columns(hidden_classes):
    X, y = pd.DataFrame(hidden_classes[0], columns=list("abcdefgh")), hidden_classes[1]
    steps = [StandardScaler(), Linear(2, l1=0.1), DecisionTreeClassifier(max_leaf_nodes=4)]
    loadings = JointClassifier(steps, random_state=0).fit(X, y).named_steps_["linear"].loadings()
    assert set().union(*loadings) == {"a", "b"}


def test_pandas_output_changes_only_the_container(hidden_classes):
    X, y = pd.DataFrame(hidden_classes[0], columns=list("abcdefgh")), hidden_classes[1]
    steps = [StandardScaler(), PCA(2), StandardScaler(), LogisticRegression()]
    model = JointClassifier(steps, max_iter=1, random_state=0)
    plain = clone(model).fit_transform(X, y)
    assert_allclose(clone(model).set_output(transform="pandas").fit_transform(X, y), plain)
    with config_context(transform_output="pandas"):
        assert list(model.fit_transform(X, y).columns) == ["pca0", "pca1"]
        assert model.score(X, y) > 0.9


def test_verbose_shows_progress(hidden_classes, capsys):
    JointClassifier([PCA(2), SVC()], max_iter=2, verbose=1).fit(*hidden_classes[:2])
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize("first", [PCA(2, svd_solver="randomized"), RBF(2, n_centers=40)])
def test_the_seed_fixes_the_model_for_any_number_of_threads(hidden_classes, first):
    X, y = np.tile(hidden_classes[0], (9, 1)), np.tile(hidden_classes[1], 9)
    one, two = (
        JointClassifier([first, LogisticRegression()], max_iter=1, n_jobs=n, random_state=0)
        .fit(X, y)
        .predict_proba(X)
        for n in (1, 2)
    )
    assert_allclose(one, two, atol=1e-4)
