import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeRegressor

from jointfit.losses import Poisson, Quantile
from jointfit.solvers.trees.boosting import TreeSettings
from jointfit.stages.trees import TreesClassifier, TreesRegressor

random = np.random.default_rng(0)
# So few distinct values that every one has a bin.
X = random.integers(40, size=(600, 5)) / 10 - 2
y = np.sin(2 * X[:, 0]) + X[:, 1] * (X[:, 2] > 0) + 0.3 * random.standard_normal(600)
WEIGHT = random.uniform(0.5, 2, 600)


@pytest.mark.parametrize("targets", [y, np.c_[y, y[::-1]]])
def test_one_tree_is_scikit_learns(targets):
    own = TreesRegressor(TreeSettings(1, 12, least_rows=7, ridge=1e-9)).fit(X, targets, WEIGHT)
    other = DecisionTreeRegressor(max_leaf_nodes=12, min_samples_leaf=7).fit(X, targets, WEIGHT)
    assert_allclose(own.predict(X), other.predict(X), atol=1e-4)
    counts = np.unique(other.apply(X), return_counts=True)[1]
    assert sorted(own.leaf_rows_) == sorted(counts)


def test_boosted_numbers_are_scikit_learns():
    own = TreesRegressor(TreeSettings(15, 5, 0.3, least_rows=10, ridge=1e-9))
    other = GradientBoostingRegressor(
        n_estimators=15, max_leaf_nodes=5, max_depth=None, learning_rate=0.3, min_samples_leaf=10
    )
    assert_allclose(own.fit(X, y, WEIGHT).predict(X), other.fit(X, y, WEIGHT).predict(X), atol=1e-4)


def test_two_classes_take_scikit_learns_newton_steps():
    own = TreesClassifier(TreeSettings(8, 4, 0.3, least_rows=20)).fit(X, y > 0)
    other = HistGradientBoostingClassifier(
        max_iter=8, max_leaf_nodes=4, learning_rate=0.3, l2_regularization=1
    ).fit(X, y > 0)
    assert_allclose(own.decision_function(X), other.decision_function(X), atol=1e-4)


def test_a_single_tree_gives_about_its_leaves_shares_of_the_classes():
    classes = np.digitize(y, [-0.5, 0.5])
    chances = TreesClassifier(TreeSettings(1, 4, ridge=1e-6)).fit(X, classes).predict_proba(X)
    for leaf in np.unique(chances, axis=0):
        inside = classes[(chances == leaf).all(axis=1)]
        assert_allclose(leaf, np.bincount(inside, minlength=3) / len(inside), atol=1 / len(inside))


def test_coded_trees_lie_on_their_grids_and_lose_little():
    settings = TreeSettings(40, 6, 0.3)
    coded = TreesRegressor(settings._replace(threshold_bits=6, leaf_bits=5)).fit(X, y)
    forest = coded.forest_
    assert_array_equal(forest.threshold, forest.threshold.round().clip(-32, 31))
    assert_array_equal(forest.values, forest.values.round().clip(-16, 15))
    assert coded.score(X, y) > TreesRegressor(settings).fit(X, y).score(X, y) - 0.01


def test_the_loss_is_the_one_that_is_given():
    settings = TreeSettings(80, 4, 0.2, least_rows=30)
    upper = TreesRegressor(settings, Quantile(0.85)).fit(X, y).predict(X)
    assert np.mean(y < upper) == pytest.approx(0.85, abs=0.03)
    rate = np.exp(3 + 1.0 * (X[:, 0] > 0) - 2 * (X[:, 1] > 1))
    counts = TreesRegressor(settings._replace(n_rounds=30, n_leaves=2, rate=0.5), Poisson())
    found = counts.fit(X, np.random.default_rng(0).poisson(rate)).predict(X)
    assert abs(np.log(found / rate)).mean() < 0.08


def test_values_that_differ_only_by_rounding_stay_together():
    near = 1 + 1e-7 * (y > 0)[:, None]
    assert np.ptp(TreesRegressor(TreeSettings(1, 2)).fit(near, y).predict(near)) == 0
