import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from jointfit.holdout import (
    Gain,
    count_evidence,
    enough_splits,
    find_units,
    random_folds,
    random_split,
)
from jointfit.rows import Rows

random = np.random.default_rng(0)
X = random.standard_normal((200, 6))
X[::9, 2] = np.nan
REPEATS = np.r_[np.arange(200), random.integers(8, size=300)]


@pytest.mark.parametrize(
    "container",
    [
        np.asarray,
        sparse.coo_matrix,
        Rows,
        lambda X: X.tolist(),
        lambda X: X.reshape(-1, 3, 2),
        lambda X: [f"row {row[0]}" for row in X],
        lambda X: pd.DataFrame(X).assign(word=np.where(X[:, 0] > 0, "up", None)),
    ],
)
def test_copies_of_a_row_are_one_unit(container):
    units = find_units(container(X[REPEATS]), np.zeros(500))
    assert_array_equal(units[:, None] == units, REPEATS[:, None] == REPEATS)


def test_equal_features_with_other_targets_are_no_copies():
    assert len(set(find_units(X[REPEATS], np.arange(500.0)))) == 500


@pytest.mark.parametrize("skew", [0.5, 0.2])
@pytest.mark.parametrize("width", [1, 3, 8, 12])
def test_chance_explains_equal_rows_of_a_few_discrete_columns(width, skew):
    bits = np.random.default_rng(width).random((5000, width)) < skew
    assert_array_equal(find_units(bits, bits[:, 0]), np.arange(5000))


def test_chance_does_not_explain_repeats_among_many_discrete_columns():
    bits = np.random.default_rng(0).random((1000, 40)) < 0.5
    assert len(set(find_units(bits.repeat(3, axis=0), None))) == 1000


def test_evidence_counts_units_weights_and_the_rare_class():
    rows, rare = np.arange(1000), np.arange(1000) < 5
    assert count_evidence(rows, rows % 2) == 1000
    assert count_evidence(rows // 25, rows % 2) == 40
    assert count_evidence(rows, rare) == 20
    assert count_evidence(rows, None, np.where(rare, 199.0, 1.0)) == pytest.approx(20, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_folds_keep_units_whole_and_share_out_a_rare_class(seed):
    units = np.random.default_rng(seed).integers(60, size=600)
    y = 1 * (units < 10)
    folds = random_folds(units, y, 5, seed)
    assert_array_equal(np.sort(np.concatenate([test for _, test in folds])), np.arange(600))
    for train, test in [*folds, random_split(units, y, 0.2, seed)]:
        assert not set(units[train]) & set(units[test])
        assert (len(set(units[test])), len(set(units[test][y[test] == 1]))) == (12, 2)
    assert len(enough_splits(folds, 15, units, y)) == 2


@pytest.mark.parametrize("strata", [np.minimum(np.arange(40), 20), np.eye(40)[:, :20]])
def test_no_class_or_label_is_held_out_whole(strata):
    for train, _ in random_folds(np.arange(40), strata, 4, 0):
        assert set(range(20)) <= set(train)


def test_a_gain_on_four_groups_is_never_clear():
    differences, weight = np.ones(100), np.ones(100)
    assert Gain.of(differences, np.arange(100), weight).is_clear(2)
    assert not Gain.of(differences, np.arange(100) // 25, weight).is_clear(2)


def test_a_gain_on_the_common_class_is_not_clear_while_the_rare_one_is_barely_seen():
    is_rare = np.arange(600) < 3
    differences = 0.01 * ~is_rare + (np.arange(600) == 9)
    assert Gain.of(differences, np.arange(600), np.ones(600)).is_clear(2)
    assert not Gain.of(differences, np.arange(600), np.where(is_rare, 199.0, 1.0)).is_clear(1)
