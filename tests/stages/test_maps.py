import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize

from jointfit.maps import Affine, Composed, GaussianBasis, GaussianNetwork, Normalize
from jointfit.solvers.conjugate import conjugate_gradients

random = np.random.default_rng(0)
X = random.standard_normal((6, 3))
CENTERS = random.standard_normal((7, 3)) + 1
AFFINE = Affine(random.standard_normal((3, 4)), random.standard_normal(4), np.ones(3))
NETWORK = GaussianNetwork(
    GaussianBasis.around(CENTERS, 0.4),
    Affine(random.standard_normal((7, 2)), random.standard_normal(2), np.full(7, 0.3)),
)
MAPS = [AFFINE, NETWORK, *map(Normalize, ["l1", "l2", "max"]), Composed((Normalize("l2"), NETWORK))]


@pytest.mark.parametrize("function", MAPS)
def test_derivatives_match_finite_differences(function):
    local = function.linearize(X)
    slopes = np.stack([(function(X + h) - function(X - h)) / 2e-6 for h in 1e-6 * np.eye(3)], 1)
    V, R = np.cos(X), np.sin(local.output)
    assert_allclose(local.output, function(X))
    assert_allclose(np.broadcast_to(local.jacobian(), slopes.shape), slopes, atol=1e-7)
    assert_allclose(local.pushforward(V), np.einsum("nio,ni->no", slopes, V), atol=1e-7)
    assert_allclose(local.pullback(R), np.einsum("nio,no->ni", slopes, R), atol=1e-7)


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_normalize_is_scikit_learns_even_for_a_zero_row(norm):
    rows = np.vstack([X, np.zeros(3)])
    assert_allclose(Normalize(norm)(rows), normalize(rows, norm=norm))


@pytest.mark.parametrize("rows", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("centers", [np.asarray, sparse.csr_array])
def test_the_basis_is_the_gaussian_kernel(rows, centers):
    basis = GaussianBasis.around(centers(CENTERS), 0.4)
    assert_allclose(basis(rows(X)), rbf_kernel(X, CENTERS, gamma=0.4))


def test_conjugate_gradients_solves_each_rows_own_system():
    roots = np.random.default_rng(1).standard_normal((6, 3, 3))
    matrices = roots @ roots.mT + np.eye(3)
    right = np.vstack([X[:5], np.zeros(3)])
    found = conjugate_gradients(
        lambda V: np.einsum("nij,nj->ni", matrices, V), right, steps=9, tolerance=1e-12
    )
    assert_allclose(found, np.linalg.solve(matrices, right[..., None])[..., 0], atol=1e-9)
