import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jointfit.rows import Rows, check_weights

X = np.random.default_rng(0).standard_normal((103, 4))
WEIGHT = np.arange(1.0, 104)


def moments(block):
    return block.weight @ block.X, len(block)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csc_array])
def test_sums_over_blocks_are_weighted_means(container):
    mean, count = Rows(container(X), weight=WEIGHT, block_rows=10).map_sum(moments)
    assert_allclose(mean, np.average(X, axis=0, weights=WEIGHT))
    assert count == len(X)


def test_threads_change_no_bit():
    one, many = (Rows(X, n_jobs=n, block_rows=7).map_sum(moments)[0] for n in (1, 3))
    assert_array_equal(one, many)


@pytest.mark.parametrize(("given", "read"), [("f4", "f4"), ("f8", "f8"), ("u1", "f8")])
def test_blocks_are_read_in_the_working_dtype(given, read):
    assert Rows(abs(X).astype(given)).collect(lambda block: block.X).dtype == read


def test_a_sample_does_not_depend_on_the_blocks():
    for size in (5, 200):
        rows = Rows(X, block_rows=size)
        index = rows.sample(20, seed=3)
        assert_array_equal(index, Rows(X).sample(20, seed=3))
        assert_array_equal(rows.collect(lambda block: block.X, index), X[index])


def test_a_fork_has_its_own_state():
    rows = Rows(X, block_rows=10)
    rows.assign("z", X)
    rows.fork().store("z", lambda block: 2 * block.state["z"])
    assert_array_equal(rows.collect(lambda block: block.state["z"]), X)


def test_the_cache_holds_what_fits_and_frees_it_with_its_column():
    rows, calls = Rows(X[:100], block_rows=10, cache_bytes=X[:60].nbytes), []

    def read_twice():
        def column(block):
            calls.append(block.start)
            return 2 * block.X

        for _ in range(2):
            assert_array_equal(rows.collect(lambda block: block.cached(column)), 2 * X[:100])

    read_twice()
    assert len(calls) == 10 + 4
    gc.collect()
    read_twice()
    assert len(calls) == 2 * (10 + 4)


@pytest.mark.parametrize(
    ("weight", "message"),
    [([1, 2], "one weight for each row"), ([1, -1, 1], "negative"), ([0, 0, 0], "zero")],
)
def test_unusable_weights_are_refused(weight, message):
    with pytest.raises(ValueError, match=message):
        check_weights(weight, 3)


def test_taken_rows_keep_their_targets_and_weights_and_are_numbered_anew():
    index = np.array([2, 3, 50, 51, 52, 102])
    rows = Rows(X, np.arange(103), WEIGHT, block_rows=10).take(index)
    assert_array_equal(rows.collect(lambda block: block.y), index)
    assert_array_equal(rows.collect(lambda block: block.X, np.array([1, 5])), X[[3, 102]])
    assert_allclose(rows.map_sum(moments)[0], np.average(X[index], axis=0, weights=WEIGHT[index]))


def test_transformed_rows_can_serve_as_targets():
    rows = Rows(X, block_rows=10)
    rows = rows.labelled(rows.transformed(np.negative), None).mapped(lambda block: block.X[:, :1])
    assert_array_equal(rows.take(np.arange(5, 30)).collect(lambda block: block.y), -X[5:30])


@pytest.mark.parametrize("size", [3, 10, 200])
def test_a_stride_does_not_depend_on_the_blocks(size):
    chosen = Rows(X, block_rows=size).collect(lambda block: block.X[block.every(7)])
    assert_array_equal(chosen, X[::7])
