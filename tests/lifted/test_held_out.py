"""What held-out rows decide, and the limit on time."""

import itertools
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score

from jointfit import TraceNormClassifier, TraceNormClassifierCV, TraceNormRegressor, trace_norm_path
from jointfit.lifted.factored import FactoredSearch
from jointfit.lifted.loop import Limits
from jointfit.lifted.problem import Problem
from jointfit.lifted.selection import Folds, random_splits
from jointfit.losses import Squared
from jointfit.rows import Rows


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("ratio", [None, 0.02])
def test_early_stopping_scores_as_the_optimum_and_bounds_its_error(
    make_case, kind, container, ratio
):
    case = make_case(kind, rows=5000 + 3000, features=20, outputs=8)
    X, y, test = container(case.X[:5000]), case.y[:5000], (case.X[5000:], case.y[5000:])
    quick = case.model(alpha_ratio=ratio, early_stopping=True, tol=1e-9).fit(X, y)
    exact = case.model(alpha=quick.alpha_, tol=1e-9).fit(case.X[:5000], y)
    losses = case.losses(case.X @ quick.coef_.T + quick.intercept_)[:5000]
    objective = losses.mean() + quick.alpha_ * np.linalg.norm(quick.coef_, "nuc")

    assert quick.score(*test) > exact.score(*test) - 0.01
    assert_allclose(quick.objective_, objective)
    assert objective - exact.objective_ <= quick.dual_gap_ + 1e-9 < objective
    assert quick.n_iter_ < exact.n_iter_ or kind == "squared"


@pytest.mark.parametrize("signal", [0, 1])
def test_a_fold_grows_its_rank_only_while_held_out_rows_do_not_lose(signal):
    random = np.random.default_rng(0)
    X = sparse.random_array((5000, 300), density=0.05, format="csr", rng=random)
    y = signal * X @ random.normal(size=(300, 300)) + random.normal(size=(5000, 300))
    problem = Problem(Rows(X, y), Squared(), 300, fit_intercept=True)

    def search(rows):
        return FactoredSearch(Problem(rows, Squared(), 300, fit_intercept=True), stochastic=True)

    splits = random_splits(np.arange(5000), None, None, 0)
    folds = Folds(problem, splits, search, Limits(1e-3, 100))
    folds.train(0.05 * folds.searches[0].largest_alpha)
    assert folds.best[0].rank > 200 if signal else folds.best[0].rank < 100


def test_early_stopping_does_not_warn_of_max_iter(case):
    assert case.model(alpha_ratio=0.01, early_stopping=True, max_iter=1).fit(case.X, case.y).rank_


def test_cross_validation_may_stop_early_too(make_case):
    case = make_case("softmax", rows=300)
    quick, exact = (
        TraceNormClassifierCV(6, cv=3, tol=1e-9, early_stopping=early).fit(case.X, case.y)
        for early in (True, False)
    )
    assert_allclose(quick.cv_scores_.mean(axis=1), exact.cv_scores_.mean(axis=1), atol=0.02)
    assert quick.dual_gap_ > 10 * exact.dual_gap_


def rare_labels(columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 5))
    y = (X @ rng.normal(size=(5, columns)) / 2 - 3 > rng.logistic(size=(4000, columns))).astype(int)
    return X, y.squeeze()


@pytest.mark.parametrize("columns", [1, 6])
@pytest.mark.parametrize(
    "model",
    [
        TraceNormClassifier(),
        TraceNormClassifier(alpha_ratio=0.05),
        TraceNormClassifierCV(4, cv=2, scoring="f1_macro"),
    ],
    ids=["walk", "given", "cv"],
)
def test_the_automatic_threshold_has_about_the_best_f1(model, columns):
    X, y = rare_labels(columns)
    model.set_params(threshold="auto", random_state=0).fit(X[:2500], y[:2500])
    probability = model.predict_proba(X[2500:])[:, -columns:].squeeze()

    def f1(threshold):
        average = "binary" if columns == 1 else "micro"
        return f1_score(y[2500:], probability > threshold, average=average)

    assert_array_equal(model.predict(X[2500:]), probability > model.threshold_)
    assert f1(model.threshold_) > max(map(f1, np.linspace(0.05, 0.5, 10))) - 0.05 > f1(0.5)


def test_a_threshold_decides_between_two_classes_and_no_more():
    X, y = rare_labels(1)
    names = np.array(["no", "yes"])
    model = trace_norm_path(TraceNormClassifier(threshold=0.1), X, names[y], [0.01])[0]
    assert_array_equal(model.predict(X), names[(model.predict_proba(X)[:, 1] > 0.1) * 1])
    with pytest.raises(ValueError, match="3 classes"):
        model.fit(X, np.arange(4000) % 3)


@pytest.fixture
def ticks(monkeypatch):
    """A clock that advances by a second whenever it is read."""
    clock = itertools.count()
    monkeypatch.setattr(time, "perf_counter", lambda: float(next(clock)))
    return clock


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("estimator", [TraceNormClassifier, TraceNormClassifierCV])
def test_max_time_holds_and_warns_when_it_cuts_the_choice_of_alpha(
    make_case, ticks, estimator, early_stopping
):
    case = make_case("softmax", rows=200)
    model = estimator(max_time=40, early_stopping=early_stopping)
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(case.X, case.y)
    assert "while " + estimator.__name__ + " was choosing alpha" in str(caught[0].message)
    assert next(ticks) < 70
    assert model.rank_ > 0


def test_a_path_takes_no_steps_once_time_has_run_out(make_case, ticks):
    case = make_case("softmax")
    with pytest.warns(ConvergenceWarning, match="max_time"):
        models = trace_norm_path(case.model(max_time=10), case.X, case.y, 20)
    assert_allclose(models[-1].coef_, models[-10].coef_)
    assert models[-1].dual_gap_ == models[-1].objective_


@pytest.mark.parametrize("told", [False, True], ids=["copies", "groups"])
def test_rows_that_belong_together_are_held_out_together(told):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2100, 80))
    y = X[:, :2] @ rng.normal(size=(2, 10)) + 2 * rng.normal(size=(2100, 10))
    rows = np.arange(100).repeat(3)
    near = X[rows] + told * 0.01 * rng.normal(size=(300, 80))
    model = TraceNormRegressor(random_state=0)
    alpha = model.fit(X[:100], y[:100]).alpha_
    assert 0.7 < model.fit(near, y[rows], groups=rows if told else None).alpha_ / alpha < 1.4


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("estimator", [TraceNormClassifier, TraceNormClassifierCV])
def test_no_alpha_is_chosen_for_an_identifier(estimator):
    with pytest.raises(ValueError, match="identifier"):
        estimator().fit(np.ones((20_000, 2)), np.arange(20_000))


def test_a_fold_that_ends_on_projected_features_is_scored_on_all_of_them():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 5
    X = (rng.normal(size=(200, 10)) + np.eye(10)[y]) @ rng.normal(size=(10, 520))
    assert TraceNormClassifierCV([0.1], cv=2, early_stopping=True, max_iter=1).fit(X, y).rank_
