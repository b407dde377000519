import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, KernelPCA, TruncatedSVD
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.svm import SVC, SVR, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from jointfit import JointClassifier, JointRegressor
from jointfit.stages import RBF, Learner, Linear

LOGISTIC = [PCA(2), LogisticRegression()]


def name(steps):
    return "-".join(type(step).__name__ for step in steps)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "steps",
    [
        LOGISTIC,
        [PCA(2), LogisticRegression(l1_ratio=1, solver="saga", max_iter=5000)],
        [PCA(2), LinearSVC()],
        [PCA(2), SVC(kernel="linear")],
        [PCA(2), RidgeClassifier()],
        [PCA(2), SVC(decision_function_shape="ovo")],
        [PCA(2), MinMaxScaler(), DecisionTreeClassifier(max_leaf_nodes=6)],
        [PCA(2), RandomForestClassifier(10)],
        [GaussianRandomProjection(2), KNeighborsClassifier()],
        [PCA(2), RBF()],
        [TruncatedSVD(2), Normalizer(), LogisticRegression()],
        [PCA(3), StandardScaler(), RBF(2), LogisticRegression()],
        [PCA(3), Learner(KNeighborsRegressor(15), 2), LogisticRegression()],
    ],
    ids=name,
)
def test_a_classifier_finds_what_its_reducer_missed(hidden_classes, steps, n_classes):
    X, y, X_new, y_new = hidden_classes
    y, y_new = y % n_classes, y_new % n_classes
    # A supervised start would solve this alone, so the iterations begin from a random one.
    model = JointClassifier(
        steps, init="random", max_iter=5, validation_fraction=0.1, random_state=0
    )
    sequential = clone(model).set_params(max_iter=0).fit(X, y)
    assert model.fit(X, y).score(X_new, y_new) > max(0.85, sequential.score(X_new, y_new) + 0.1)


@pytest.mark.parametrize(
    ("steps", "least"),
    [
        ([PCA(2), Ridge()], 0.55),
        ([PCA(2), Lasso(0.01)], 0.55),
        ([PCA(2), RBF()], 0.95),
        ([PCA(2), KNeighborsRegressor()], 0.9),
        ([PCA(2), DecisionTreeRegressor(max_leaf_nodes=32)], 0.75),
        ([KernelPCA(2, kernel="rbf"), Ridge()], 0.5),
        ([PCA(3), Learner(SVR(), 2), Linear()], 0.8),
    ],
)
def test_a_regressor_finds_what_its_reducer_missed(hidden_curve, steps, least):
    X, y, X_new, y_new = hidden_curve
    assert JointRegressor(steps, max_iter=4, random_state=0).fit(X, y).score(X_new, y_new) > least


def test_training_finds_a_direction_that_no_linear_start_sees():
    X = np.random.default_rng(0).standard_normal((1500, 6))
    y = X[:, 0] + 2 * X[:, 1] * X[:, 2]
    model = JointRegressor([PLSRegression(3), RBF()], random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.9


def test_a_boosted_stage_adds_trees_and_takes_nan(hidden_classes):
    X, y, X_new, y_new = hidden_classes
    X[::7, 3] = np.nan
    stage = Learner(HistGradientBoostingRegressor(max_iter=6), 2)
    model = JointClassifier([stage, LogisticRegression()], max_iter=3, validation_fraction=None)
    model.fit(X, y)
    assert len(model.named_steps_["learner"].estimators_) == model.best_iteration_ + 1 > 1
    assert model.score(X_new, y_new) > 0.9


def test_with_nothing_to_gain_the_users_own_fit_comes_back(hidden_classes):
    X, y, X_new, _ = hidden_classes
    y = np.random.default_rng(0).permutation(y)
    pipeline = make_pipeline(StandardScaler(), PCA(2), LogisticRegression())
    expected = clone(pipeline).fit(X, y).predict_proba(X_new)
    for max_iter in (0, 5):
        model = JointClassifier(pipeline, max_iter=max_iter, random_state=0).fit(X, y)
        assert model.best_iteration_ == 0
        assert "sequen" in model.explain()
        assert_allclose(model.predict_proba(X_new), expected)


def test_the_last_step_is_refitted_to_every_row(hidden_classes):
    X, y, *_ = hidden_classes
    model = JointClassifier([PCA(2), SVC()], max_iter=2, random_state=0).fit(X, y)
    Z = model.transform(X)
    assert_allclose(model.decision_function(X), SVC().fit(Z, y).decision_function(Z), atol=1e-6)


def test_the_history_holds_the_real_score_of_each_iterate(hidden_classes):
    X, y, X_new, y_new = hidden_classes
    model = JointClassifier(LOGISTIC, random_state=0).fit(X, y, X_val=X_new, y_val=y_new)
    scores = [entry["validation"] for entry in model.history_]
    assert len(scores) == model.n_iter_ + 1
    assert model.best_iteration_ == np.argmax(scores)
    assert max(scores) == pytest.approx(-brier_score_loss(y_new, model.predict_proba(X_new)), 0.02)
    assert model.history_[-1]["mu"] > model.history_[0]["mu"]


def test_a_sequence_gives_one_mu_an_iteration(hidden_classes):
    model = JointClassifier(LOGISTIC, mu=[1, 2, 4], max_iter=4).fit(*hidden_classes[:2])
    assert [entry["mu"] for entry in model.history_[1:]] == [1, 2, 4, 4]


def test_no_iteration_begins_after_max_time(hidden_classes):
    model = JointClassifier(LOGISTIC, max_time=0).fit(*hidden_classes[:2])
    assert model.n_iter_ == 0
    assert "max_time" in model.explain()


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", "roc_auc_ovr"])
@pytest.mark.usefixtures("short_races")
def test_a_scorer_picks_the_iterate(hidden_classes, scoring):
    X, y, X_new, y_new = hidden_classes
    model = JointClassifier(LOGISTIC, scoring=scoring, max_iter=2, random_state=0)
    assert model.fit(X, y, np.ones(len(y))).score(X_new, y_new) > 0.9


class RowSpy(TransformerMixin, BaseEstimator):
    """Remembers the row numbers in the last column of what it is fitted to, and drops them."""

    def fit(self, X, y):
        self.seen_ = X[:, -1].astype(int)
        return self

    def transform(self, X):
        return X[:, :-1]


def rows_seen(hidden_classes, groups=None, **parameters):
    X, y, *_ = hidden_classes
    model = JointClassifier([RowSpy(), *LOGISTIC], max_iter=1, random_state=0, **parameters)
    model.fit(np.column_stack([X, np.arange(len(y))]), y, groups=groups)
    return model.named_steps_["rowspy"].seen_


def test_a_step_that_may_use_y_never_sees_the_validation_rows(hidden_classes):
    assert len(rows_seen(hidden_classes, validation_fraction=0.2)) == pytest.approx(400, abs=3)


@pytest.mark.parametrize("supervised", [SelectKBest(f_regression, k=4), PLSRegression(4)])
def test_scikit_learn_steps_that_use_y_do_not_judge_themselves(supervised):
    random = np.random.default_rng(0)
    X, y = random.standard_normal((60, 2000)), random.standard_normal(60)
    model = JointRegressor([supervised, PCA(2), Ridge()], max_iter=1, cv=2, random_state=0)
    assert model.fit(X, y).history_[0]["validation"] < -0.8


def test_time_ordered_rows_validate_on_the_last(hidden_classes):
    assert_array_equal(rows_seen(hidden_classes, cv=TimeSeriesSplit(4)), np.arange(400))


@pytest.mark.parametrize("cv", [None, GroupKFold(5)])
def test_groups_are_held_out_whole(hidden_classes, cv):
    groups = np.arange(500) // 2
    seen = rows_seen(hidden_classes, groups, cv=cv, validation_fraction=0.2)
    assert set(np.bincount(groups[seen])) == {0, 2}


def test_class_weights_steer_the_stage():
    random = np.random.default_rng(0)
    y = random.choice(3, 1500, p=[0.48, 0.48, 0.04])
    X = random.standard_normal((1500, 2)) + np.array([[-1, 0], [1, 0], [0, 5]])[y]
    last = LogisticRegression(class_weight={0: 1, 1: 1, 2: 50})
    axis = JointClassifier([Linear(1), last], random_state=0).fit(X, y).named_steps_["linear"].coef_
    assert abs(axis[0, 1]) > abs(axis[0, 0])


def test_targets_count_equally_whatever_their_unit(hidden_curve):
    X, y, X_new, _ = hidden_curve
    model = JointRegressor([PCA(1), Ridge()], max_iter=3, random_state=0)
    expected = clone(model).fit(X, y).predict(X_new) * [1, 1e4] + 7
    assert_allclose(model.fit(X, y * [1, 1e4] + 7).predict(X_new), expected, rtol=1e-5)


def test_a_warm_start_goes_on_from_the_fitted_chain(hidden_classes):
    X, y, X_new, y_new = hidden_classes
    model = JointClassifier(LOGISTIC, max_iter=1, warm_start=True, random_state=0).fit(X, y)
    reached = model.history_[1]["validation"]
    assert model.fit(X, y).history_[0]["validation"] == pytest.approx(reached, abs=5e-3)
    assert model.score(X_new, y_new) > 0.9


def test_ctrl_c_raises_and_leaves_the_best_chain_so_far(hidden_classes):
    X, y, X_new, y_new = hidden_classes
    fits = []

    class Impatient(SVC):
        def fit(self, X, y):
            fits.append(len(y))
            if len(fits) == 5:
                raise KeyboardInterrupt
            return super().fit(X, y)

    model = JointClassifier([PCA(2), Impatient()], validation_fraction=0.1, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.best_iteration_ == 1
    assert model.score(X_new, y_new) > 0.9
    assert "interrupted" in model.explain()
