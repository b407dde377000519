"""What a fitted model offers, warm starts, the path and the choice of alpha."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold

from jointfit import (
    TraceNormClassifier,
    TraceNormClassifierCV,
    TraceNormRegressorCV,
    trace_norm_path,
)
from jointfit.gauges import L1, RowGroups


def test_the_factors_are_the_singular_value_decomposition_of_coef(case):
    model = case.model(alpha_ratio=0.3).fit(case.X, case.y)
    embedding = getattr(model, "class_embedding_", getattr(model, "target_embedding_", None))
    scores = getattr(model, "decision_function", model.predict)(case.X)

    assert 0 < model.rank_ == np.linalg.matrix_rank(model.coef_) < case.outputs
    assert_allclose(model.singular_values_, np.linalg.svdvals(model.coef_)[: model.rank_])
    assert_allclose(model.components_ @ model.components_.T, np.eye(model.rank_), atol=1e-8)
    assert_allclose(model.transform(case.X) @ embedding.T + model.intercept_, scores)
    assert_allclose(case.X @ model.coef_.T + model.intercept_, scores)
    assert_allclose(clone(model).fit_transform(case.X, case.y)[:1], model.transform(case.X[:1]))
    assert len(model.history_) == model.n_iter_
    assert model.history_[-1]["objective"] == model.objective_


def test_top_k_lists_the_most_probable_classes_in_order(make_case):
    case = make_case("softmax")
    model = case.model(alpha_ratio=0.1).fit(case.X, case.y + 100)
    order = np.argsort(-model.predict_proba(case.X), axis=1)

    assert_array_equal(model.predict_top_k(case.X, 3), 100 + order[:, :3])
    with pytest.raises(ValueError, match="k == 6, must be <= 5"):
        model.predict_top_k(case.X, 6)


def test_the_score_leaves_out_missing_targets(make_case):
    case = make_case("missing")
    model = case.model(alpha_ratio=0.1).fit(case.X, case.y)
    columns = zip(case.y.T, model.predict(case.X).T, ~np.isnan(case.y.T), strict=True)
    expected = np.mean([r2_score(truth[seen], guess[seen]) for truth, guess, seen in columns])
    assert_allclose(model.score(case.X, case.y), expected)


def test_the_seed_fixes_the_model_for_any_number_of_threads(make_case, kind):
    case = make_case(kind, rows=4200)
    one, two = (case.model(alpha_ratio=0.1, n_jobs=n).fit(case.X, case.y) for n in (None, 2))
    assert_allclose(one.coef_, two.coef_, atol=1e-10)


@pytest.mark.parametrize("gauge", [None, RowGroups(), L1()], ids=repr)
def test_a_warm_start_resumes_where_the_last_fit_ended(case, gauge):
    model = case.model(gauge, alpha_ratio=0.05, warm_start=True, tol=1e-6).fit(case.X, case.y)
    cold, objective = model.n_iter_, model.objective_
    model.fit(case.X, case.y)

    assert model.n_iter_ < cold / 2
    assert_allclose(model.objective_, objective, rtol=1e-6)


def test_a_warm_start_does_not_reuse_the_atoms_of_another_gauge(make_case):
    case = make_case("squared")
    model = case.model(RowGroups(), alpha=0.1, warm_start=True).fit(case.X, case.y)
    model.set_params(gauge=L1()).fit(case.X, case.y)
    assert_allclose(model.coef_, case.model(L1(), alpha=0.1).fit(case.X, case.y).coef_)


def test_a_warm_start_on_other_features_or_outputs_is_refused(case):
    model = case.model(alpha_ratio=0.1, warm_start=True).fit(case.X, case.y)
    with pytest.raises(ValueError, match="features"):
        model.fit(case.X[:, 1:], case.y)
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(case.X, case.y + 1 if case.y.ndim == 1 else case.y[:, 1:])


@pytest.mark.parametrize("gauge", [None, L1()], ids=repr)
def test_the_path_gives_the_models_of_separate_fits(case, gauge):
    alphas = [0.05, 100, 0.02, 0.2, 0.1]
    template = case.model(gauge, tol=1e-7)
    models = trace_norm_path(template, case.X, case.y, alphas=alphas)

    assert [model.alpha for model in models] == alphas
    assert not hasattr(template, "coef_")
    for model in models:
        assert_allclose(model.coef_, clone(model).fit(case.X, case.y).coef_, atol=2e-3)


def test_a_count_of_alphas_spans_the_path_from_rank_zero(make_case):
    case = make_case("squared")
    models = trace_norm_path(case.model(), case.X, case.y, 4)
    assert [model.rank_ for model in models][::3] == [0, 5]
    assert_allclose(models[-1].alpha_, models[0].alpha_ / 1000)
    with pytest.raises(ValueError, match="alphas"):
        trace_norm_path(case.model(), case.X, case.y, [1, -1])


def test_cross_validation_agrees_with_a_grid_search(case):
    alphas, options = [0.3, 0.1, 0.02], {"cv": KFold(3)}
    if case.kind in ("softmax", "logistic"):
        options["scoring"] = "neg_log_loss" if case.kind == "softmax" else "average_precision"
        model = TraceNormClassifierCV(alphas, tol=1e-8, **options)
        case.y[-5:] = case.y[15:20] = case.y[:5]
    else:
        model = TraceNormRegressorCV(alphas, tol=1e-8, allow_missing=True, **options)
    model.fit(case.X, case.y)
    grid = GridSearchCV(case.model(tol=1e-8), {"alpha": alphas}, **options).fit(case.X, case.y)

    assert_allclose(model.cv_scores_.mean(axis=1), grid.cv_results_["mean_test_score"], atol=1e-4)
    assert model.alpha_ == grid.best_params_["alpha"]
    assert_allclose(model.coef_, grid.best_estimator_.coef_, atol=1e-3)


def test_cross_validation_takes_groups_that_each_lack_a_class(make_case):
    case = make_case("softmax")
    model = TraceNormClassifierCV(3, cv=GroupKFold(2)).fit(case.X, case.y, groups=case.y == 0)
    assert model.cv_scores_.shape == (3, 2)
    assert model.predict_proba(case.X).shape == (40, 5)


def test_the_automatic_alpha_is_about_as_good_as_the_best(make_case, kind):
    case = make_case(kind, rows=3300, features=30, outputs=8)
    train, test = (case.X[:300], case.y[:300]), (case.X[300:], case.y[300:])
    best = max(model.score(*test) for model in trace_norm_path(case.model(), *train, 15))
    assert case.model().fit(*train).score(*test) >= best - 0.01


def test_memory_follows_the_rank_and_not_the_size_of_coef():
    rng = np.random.default_rng(0)
    rows, features, classes = 4002, 12_000, 2000
    y = np.arange(rows) % classes
    words = np.column_stack([y % 3, rng.integers(3, features, size=(rows, 4))])
    X = sparse.csr_array((np.ones(words.size, "f"), words.ravel(), 5 * np.arange(rows + 1)))
    TraceNormClassifier(alpha_ratio=0.5).fit(X[:9, :9], y[:9] % 2)
    tracemalloc.start()
    model = TraceNormClassifier(alpha_ratio=0.6, max_rank=2, random_state=0).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert model.rank_ == 2
    assert peak < features * classes * 4 * 0.7


def test_verbose_shows_a_progress_bar(make_case, capsys):
    case = make_case("squared")
    case.model(alpha_ratio=0.1, verbose=1).fit(case.X, case.y)
    assert "steps" in capsys.readouterr().err
