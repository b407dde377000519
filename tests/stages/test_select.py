from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from jointfit import JointClassifier, JointRegressor
from jointfit.rows import Rows, features_of, targets_of
from jointfit.solvers import design
from jointfit.stages import RBF, Select
from jointfit.stages.select.subsets import forward_selection


@parametrize_with_checks([Select(1)])
def test_select_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture
def decoyed():
    """Column 0 is the best alone, but 1 and 2 are the best pair."""
    random = np.random.default_rng(0)
    X = random.standard_normal((300, 7))
    y = np.column_stack([X[:, 1] + X[:, 2], X[:, 1] + 2 * X[:, 2] + 0.1 * X[:, 5]]) + 3
    X[:, 0] = X[:, 1] + 1.5 * X[:, 2] + 0.5 * X[:, 0]
    return X, y + 0.1 * random.standard_normal(y.shape)


@pytest.fixture
def crossed():
    """Classes from the product of columns 3 and 11, neither of which tells anything alone."""
    X = np.random.default_rng(0).standard_normal((900, 30))
    y = X[:, 3] * X[:, 11] > 0
    return X[:600], y[:600], X[600:], y[600:]


def error(X, y, columns):
    X = X[:, list(columns)]
    return np.sum((LinearRegression().fit(X, y).predict(X) - y) ** 2)


def test_forward_selection_adds_the_best_column_each_time(decoyed):
    X, y = decoyed
    rows, expected = Rows(X, y), []
    for k in range(1, 6):
        expected.append(min({*range(7)} - {*expected}, key=lambda j: error(X, y, [*expected, j])))
        found = forward_selection(rows, design.make_design(rows, features_of), targets_of, k)
        assert_array_equal(found, sorted(expected))


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("most_factored", [0, 100])
@pytest.mark.parametrize("k", [2, 3])
def test_swaps_reach_the_best_subset(decoyed, k, container, most_factored, monkeypatch):
    monkeypatch.setattr(design, "MOST_FACTORED", most_factored)
    X, y = decoyed
    best = list(min(combinations(range(7), k), key=lambda columns: error(X, y, columns)))
    stage = Select(k).fit(container(X), y)
    assert_array_equal(stage.get_support(indices=True), best)
    assert_array_equal(stage.transform(container(X)), X[:, stage.get_support()])
    expected = LinearRegression().fit(X[:, best], y).predict(X[:, best])
    assert_allclose(stage.predict(X), expected, atol=0.03)
    assert_allclose(Select(k, 2).fit(container(X), y).transform(X), expected, atol=0.03)


def test_copies_and_constant_columns_are_chosen_last(decoyed):
    X, y = decoyed
    X = np.column_stack([np.ones(len(X)), X[:, 1], X[:, 1], X[:, 2]])
    assert_array_equal(Select(2).fit(X, y).get_support()[[0, 3]], [False, True])
    assert Select(4).fit(X, y).get_support().all()


@pytest.mark.parametrize(
    "after",
    [
        [SVC()],
        [StandardScaler(), DecisionTreeClassifier(max_depth=5)],
        [StandardScaler(), RBF(1, n_centers=40), LogisticRegression()],
    ],
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_chain_finds_columns_that_only_help_together(crossed, after, container):
    X, y, X_new, y_new = crossed
    model = JointClassifier([Select(2), *after], max_iter=2, random_state=0).fit(container(X), y)
    assert_array_equal(model.named_steps_["select"].get_support(indices=True), [3, 11])
    assert model.score(container(X_new), y_new) > 0.85


def test_a_map_of_the_columns_reads_no_others(crossed):
    X, _, X_new, _ = crossed
    y, y_new = ((rows[:, 3] - rows[:, 11]) ** 2 + rows[:, 3] for rows in (X, X_new))
    model = JointRegressor([Select(2, 2), RBF(n_centers=40)], max_iter=4, random_state=0).fit(X, y)
    assert model.score(X_new * np.isin(range(30), [3, 11]), y_new) > 0.9


def test_columns_keep_their_names_through_a_chain(crossed):
    X, y, *_ = crossed
    X = pd.DataFrame(X).add_prefix("c")
    model = JointClassifier([StandardScaler(), Select(2), SVC()], max_iter=1, random_state=0)
    model.fit(X, y)
    assert list(model.get_feature_names_out()) == ["c3", "c11"]
    assert list(model.named_steps_["select"].get_feature_names_out()) == ["c3", "c11"]


def test_a_warm_start_keeps_the_columns(crossed):
    X, y, *_ = crossed
    model = JointClassifier([Select(2), SVC()], max_iter=1, warm_start=True, random_state=0)
    first, second = (model.fit(X, y).history_[-1]["validation"] for _ in range(2))
    assert second == first


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (Select(0), "k of Select must be an integer of at least 1"),
        (Select(0.5), "k of Select must be an integer"),
        (Select(31), "'select'.*k=31 is more than the 30 feature"),
        (Select(2, 3), "'select'.*n_components=3 is more than an affine map of k=2"),
    ],
)
def test_bad_sizes_are_named(crossed, stage, message):
    with pytest.raises(ValueError, match=message):
        JointClassifier([stage, SVC()]).fit(*crossed[:2])
