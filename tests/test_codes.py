import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.preprocessing import Binarizer, StandardScaler

from jointfit.codes import neighbor_precision, pack_bits


def test_packed_codes_keep_their_hamming_distances():
    codes = np.random.default_rng(0).integers(2, size=(6, 11)).astype(np.float32)
    packed = pack_bits(np.asfortranarray(codes))
    assert (packed.shape, packed.dtype, packed.flags.c_contiguous) == ((6, 2), np.uint8, True)
    distances = np.bitwise_count(packed[:, None] ^ packed).sum(axis=2)
    assert_array_equal(distances, cdist(codes, codes, "cityblock"))
    assert_array_equal(pack_bits([[1, 0, 0, 0, 0, 0, 0, 0, 0, 1]]), [[1, 2]])


@pytest.mark.parametrize("among_queries", [True, False])
def test_precision_is_the_mean_over_ways_of_breaking_ties(among_queries):
    random = np.random.default_rng(0)
    X, others = random.standard_normal((2, 60, 4))
    searched = X if among_queries else others
    own = 1e9 * np.eye(60) * among_queries
    true = (cdist(X, searched) + own).argsort().argsort() < 7
    hamming = cdist(X > 0, searched > 0, "hamming") + own + 0.1 * random.random((400, 60, 60))
    expected = np.sum(true & (hamming.argsort().argsort() < 7)) / (400 * 60 * 7)
    database = None if among_queries else others
    found = neighbor_precision(Binarizer().fit(X), X, n_neighbors=7, database=database)
    assert found == pytest.approx(expected, abs=3e-3)


def test_bad_codes_and_counts_are_named():
    X = np.random.default_rng(0).standard_normal((20, 3))
    with pytest.raises(ValueError, match="zeros and ones"):
        neighbor_precision(StandardScaler().fit(X), X)
    with pytest.raises(ValueError, match="n_neighbors == 20, must be <= 19"):
        neighbor_precision(Binarizer().fit(X), X, n_neighbors=20)
