"""Awkward and bad input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jointfit import GaugeRegressor, TraceNormClassifier, TraceNormRegressor
from jointfit.gauges import L1, RowGroups

gauges = pytest.mark.parametrize("gauge", [None, RowGroups()], ids=["trace", "groups"])
TIGHT = {"alpha_ratio": 0.1, "tol": 1e-9}


def assert_same_model(first, second, atol=1e-4):
    assert_allclose(first.alpha_, second.alpha_, rtol=1e-6)
    assert_allclose(first.coef_, second.coef_, atol=atol)
    assert_allclose(first.intercept_, second.intercept_, atol=atol)


@gauges
def test_integer_weights_equal_repeated_rows(case, gauge):
    counts = np.random.default_rng(0).integers(4, size=len(case.X))
    counts[: case.outputs] = 1
    weighted = case.model(gauge, **TIGHT).fit(case.X, case.y, counts)
    repeated = case.model(gauge, **TIGHT).fit(case.X.repeat(counts, 0), case.y.repeat(counts, 0))
    assert_same_model(weighted, repeated)


def test_rows_of_zero_weight_play_no_part_in_choosing_alpha(make_case):
    case = make_case("squared")
    weight = np.arange(40) % 4 > 0
    case.y[~weight] = 1e3
    dropped = case.model().fit(case.X[weight], case.y[weight])
    assert_same_model(case.model().fit(case.X, case.y, weight), dropped, atol=1e-2)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0, 2: 0.5}])
def test_class_weights_multiply_the_sample_weights(make_case, class_weight):
    case = make_case("softmax")
    weight = np.linspace(1, 2, 40)
    factors = 1 / np.bincount(case.y, weight) if class_weight == "balanced" else [3, 1, 0.5, 1, 1]
    assert_same_model(
        case.model(class_weight=class_weight, **TIGHT).fit(case.X, case.y, weight),
        case.model(**TIGHT).fit(case.X, case.y, weight * np.take(factors, case.y)),
    )


@pytest.mark.parametrize("names", [list("abcde"), range(100, 105), [False, True, True, True, True]])
def test_labels_come_back_as_they_were_given(make_case, names):
    case = make_case("softmax")
    y = np.array(names)[case.y]
    model = case.model(alpha_ratio=0.01).fit(case.X, y)
    assert model.predict(case.X).dtype == y.dtype
    assert model.score(case.X, y) > 0.7


def test_a_class_of_one_row_survives_the_choice_of_alpha(make_case):
    case = make_case("softmax")
    case.y[-1] = 9
    model = case.model().fit(case.X, case.y)
    assert_allclose(model.predict_proba(case.X)[:, -1].sum(), 1, rtol=1e-2)


@gauges
def test_labels_that_are_never_or_always_set_are_predicted_so(make_case, gauge):
    case = make_case("logistic")
    case.y[:, 0], case.y[:, 1] = 0, 1
    probability = case.model(gauge, alpha_ratio=0.1).fit(case.X, case.y).predict_proba(case.X)
    assert_allclose(probability[:, :2], case.y[:, :2], atol=1e-6)


@gauges
def test_constant_and_duplicate_columns_and_rows_do_no_harm(case, gauge):
    plain = case.model(gauge, **TIGHT).fit(case.X, case.y)
    X = np.column_stack([case.X, np.full(40, 7.0), np.zeros(40)])
    padded = case.model(gauge, **TIGHT).fit(X.repeat(2, 0), case.y.repeat(2, 0))
    assert_allclose(padded.coef_, np.pad(plain.coef_, ((0, 0), (0, 2))), atol=1e-4)

    twice = case.model(gauge, **TIGHT).fit(np.hstack([case.X, case.X]), case.y)
    assert_allclose(twice.objective_, plain.objective_, rtol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("penalty", [{}, {"alpha_ratio": 0.1}, {"alpha": 0.1}], ids=str)
@gauges
def test_data_with_nothing_to_learn_gives_no_coefficients_and_no_warning(
    make_case, gauge, penalty, dtype
):
    regression, classification = make_case("squared"), make_case("softmax")
    X = regression.X.astype(dtype)
    for case, features, y in (
        (regression, X, np.zeros((40, 3))),
        (regression, X, np.full((40, 3), 0.1)),
        (regression, 0 * X, regression.y),
        (regression, X[:1], regression.y[:1]),
        (classification, 0 * X, classification.y),
        (classification, 0 * X + 0.1, classification.y),
    ):
        assert not case.model(gauge, **penalty).fit(features, y).coef_.any()


def test_more_features_outputs_and_rank_than_rows(make_case, kind):
    case = make_case(kind, rows=20, features=30, outputs=10)
    model = case.model(alpha_ratio=0.01, max_rank=100).fit(case.X, case.y)
    assert 0 < model.rank_ <= 10
    assert model.dual_gap_ <= 1e-3 * model.objective_


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_float32_features_with_a_large_offset_lose_nothing(case, container):
    shifted = (case.X + 1e4).astype(np.float32)
    model = case.model(alpha_ratio=0.1).fit(container(shifted), case.y)
    exact = case.model(**TIGHT).fit(shifted.astype(float) - 1e4, case.y)
    assert -1e-6 <= model.objective_ - exact.objective_ <= model.dual_gap_
    assert_allclose(model.coef_, exact.coef_, atol=0.03)


def test_float32_targets_with_a_large_offset_lose_nothing(make_case):
    case = make_case("missing")
    y = (case.y + 1e5).astype(np.float32)
    model = case.model(alpha_ratio=0.1).fit(case.X.astype(np.float32), y)
    exact = case.model(**TIGHT).fit(case.X, y.astype(float) - 1e5)
    assert -1e-6 <= model.objective_ - exact.objective_ <= model.dual_gap_


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_columns_whose_scales_differ_by_a_million_are_all_used(case, dtype):
    case.X[:, :2] *= 1e6
    X = case.X.astype(dtype)
    model = case.model(alpha=0.03).fit(X, case.y)
    assert model.dual_gap_ <= 1e-3 * model.objective_
    assert np.abs(model.coef_[:, 2:]).max() > 0.1


def test_the_choice_of_alpha_looks_past_a_huge_useless_column(make_case):
    case = make_case("squared", rows=100, features=4, outputs=2)
    X = np.column_stack([case.X, 1e3 * np.random.default_rng(5).normal(size=100)])
    plain = case.model().fit(case.X, case.y).score(case.X, case.y)
    assert case.model().fit(X, case.y).score(X, case.y) > plain - 0.02


@gauges
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, "int64 indices"])
def test_sparse_input_gives_the_dense_result(case, gauge, container):
    dense = case.X * (abs(case.X) > 1)
    if container == "int64 indices":
        X = sparse.csr_array(dense)
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    else:
        X = container(dense)
    model = case.model(gauge, **TIGHT).fit(X, case.y)
    assert_same_model(model, case.model(gauge, **TIGHT).fit(dense, case.y))
    assert_allclose(model.predict(X), model.predict(dense), atol=1e-12)


def test_sparse_labels_give_the_dense_result(make_case):
    case = make_case("logistic")
    assert_same_model(*(case.model().fit(case.X, y) for y in (case.y, sparse.csr_array(case.y))))


def test_read_only_inputs_and_narrow_dtypes_work(case):
    X, y, weight = (case.X * 20).astype(np.int8), case.y, np.ones(40)
    for array in X, y, weight:
        array.setflags(write=False)
    assert_same_model(
        case.model(**TIGHT).fit(X, y, weight), case.model(**TIGHT).fit(X.astype(float), y)
    )


def test_data_frames_keep_their_names(make_case):
    case = make_case("squared")
    frame = pd.DataFrame(case.X, columns=list("abcdefgh"))
    model = case.model(alpha_ratio=0.3).set_output(transform="pandas")
    model.fit(frame, pd.DataFrame(case.y))
    assert_array_equal(model.feature_names_in_, frame.columns)
    assert model.transform(frame).columns[0] == "tracenormregressor0"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alpha": -1}, "alpha == -1, must be >= 0"),
        ({"alpha": np.nan}, "alpha is nan"),
        ({"alpha_ratio": -0.1}, "alpha_ratio"),
        ({"alpha": 1, "alpha_ratio": 0.1}, "alpha and alpha_ratio"),
        ({"ridge": -1}, "ridge"),
        ({"max_rank": 0}, "max_rank"),
        ({"max_iter": 0}, "max_iter"),
        ({"class_weight": "even"}, "class_weight"),
    ],
)
def test_bad_parameters_are_named(make_case, parameters, message):
    case = make_case("softmax")
    with pytest.raises(ValueError, match=message):
        TraceNormClassifier(**parameters).fit(case.X, case.y)


def test_bad_data_is_named(make_case):
    case = make_case("missing")
    X, y, labels = case.X, case.y, np.arange(40) % 3
    for model, arguments, message in (
        (TraceNormRegressor(), (X, y), "y contains NaN. Set allow_missing"),
        (case.model(), (X * np.nan, y), "X contains NaN"),
        (case.model(), (X, y + np.inf), "y contains infinity"),
        (case.model(), (X, y * [1, np.nan, 1, 1, 1]), "Column 1 of y"),
        (case.model(), (X, y, -np.ones(40)), "sample_weight has negative"),
        (TraceNormClassifier(), (X, y[:, 0]), "y contains NaN"),
        (TraceNormClassifier(), (X, 0 * labels), "one class"),
        (TraceNormClassifier(), (X, np.c_[labels, labels]), "0/1 matrix"),
        (TraceNormClassifier(class_weight="balanced"), (X, y > 0), "class_weight"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    with pytest.raises(TypeError, match="instance of jointfit"):
        GaugeRegressor(L1).fit(X, X)


def test_a_failed_fit_leaves_the_last_model_in_place(make_case):
    case = make_case("missing")
    model = TraceNormRegressor(0.1).fit(case.X, case.X)
    before = model.predict(case.X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(case.X[:, :3], case.y)
    assert_array_equal(model.predict(case.X), before)
