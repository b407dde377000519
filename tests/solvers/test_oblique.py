import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import entropy

from jointfit.solvers.oblique import RESOLUTION, TOP, kernels, tree
from jointfit.solvers.oblique.tree import Grower


def rows_of(seed, n_rows=300, n_columns=9):
    random = np.random.default_rng(seed)
    mixing = np.eye(n_columns) + 0.3 * random.normal(size=(n_columns, n_columns))
    return (random.normal(size=(n_rows, n_columns)) @ mixing).astype(np.float32), random


@pytest.mark.parametrize("seed", range(5))
def test_one_newton_step_is_forward_selection_and_the_threshold_is_the_purest(seed):
    X, random = rows_of(seed)
    preference, ridge = X @ random.normal(size=9) + random.normal(size=300), 3.0
    labels, weight = random.integers(2, size=300) + 2 * (preference > 0), random.uniform(1, 3, 300)
    rows = np.arange(300)
    gain, axis, threshold = kernels.fit_split(X, rows, preference, labels, weight, 4, ridge, 1)

    def regression(columns):
        root = np.sqrt(abs(preference) / abs(preference).mean() / 4)[:, None]
        A = root * np.column_stack([X[:, columns], np.ones(300)])
        A = np.vstack([A, ridge**0.5 * np.eye(len(columns), len(columns) + 1)])
        b = np.append(2 * np.sign(preference) * root[:, 0], np.zeros(len(columns)))
        solution, loss, *_ = np.linalg.lstsq(A, b)
        return loss[0], solution[:-1]

    chosen, wanted = [], np.zeros(9)
    for _ in range(4):
        chosen.append(min({*range(9)} - {*chosen}, key=lambda j: regression([*chosen, j])[0]))
    wanted[chosen] = regression(chosen)[1]
    assert_array_equal(axis, np.rint(TOP * wanted / abs(wanted).max()))

    def impurity(*sides):
        return sum(
            weight[one].sum() * entropy(np.bincount(labels[one], weight[one])) for one in sides
        )

    levels = np.ceil(RESOLUTION * X.astype(float) @ axis)
    least = min(impurity(levels <= cut, levels > cut) for cut in np.unique(levels)[:-1])
    assert impurity(levels <= threshold, levels > threshold) == pytest.approx(least)
    assert gain == pytest.approx(impurity(rows) - least)


def test_refitting_the_splits_lowers_the_error_on_new_rows(monkeypatch):
    def error(seed):
        X, random = rows_of(seed, 3000)
        y = (X @ random.normal(size=(9, 6))).argmax(axis=1)
        grower = Grower(X[:1500], y[:1500], np.ones(1500), 6, 5, 1.0)
        grown = grower.grow(12, 4)
        assert np.count_nonzero(grown.axes, axis=1).max() == 5
        assert np.sum(grown.left < 0) == 12
        leaves = kernels.descend(X, np.arange(1500, 3000), 0, *grown)
        return np.mean(grower.leaves(grown)[0].argmax(axis=1)[leaves] != y[1500:])

    refitted = np.mean([*map(error, range(4))])
    monkeypatch.setattr(tree, "N_PASSES", 0)
    assert refitted < 0.95 * np.mean([*map(error, range(4))])


def test_rows_that_do_not_differ_make_a_lone_leaf():
    grower = Grower(np.ones((20, 3), np.float32), np.arange(20) % 3, np.ones(20), 3, 2, 1.0)
    assert grower.grow(8, 3).left.tolist() == [-1]
