import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit.losses import Logistic, ObservedSquared, Softmax, Squared


@pytest.fixture(params=[Softmax, Logistic, Squared, ObservedSquared])
def point(request):
    rng = np.random.default_rng(0)
    scores, y = rng.normal(size=(2, 12, 4))
    if request.param is Softmax:
        y = np.arange(12) % 4
    elif request.param is Logistic:
        y = (y > 0).astype(np.uint8)
    elif request.param is ObservedSquared:
        y[y > 1] = np.nan
    return request.param(), scores, y, rng.random(12) * (np.arange(12) > 0)


def residuals(loss, scores, y, weight):
    return loss.residuals(scores.copy(), y, weight)[1]


def test_the_conjugate_meets_fenchels_equality(point):
    loss, scores, y, weight = point
    residual = residuals(*point)
    total = weight @ loss.values(scores, y) + loss.conjugate(residual, y, weight)
    assert_allclose(total, np.vdot(residual, scores))


def test_curvatures_match_differences_of_residuals(point):
    loss, scores, y, weight = point
    residual, V = residuals(*point), np.random.default_rng(1).normal(size=(4, 2))
    steps = [residuals(loss, scores + 1e-7 * step, y, weight) for step in np.eye(4)]
    hessians = (np.stack(steps, axis=1) - residual[:, None]) / 1e-7
    diagonal = loss.diagonal(residual, y, weight)
    along = loss.along(V, diagonal.sum(axis=0), residual.sum(axis=0), residual @ V, y, weight)

    assert_allclose(diagonal, np.einsum("ijj->ij", hessians), atol=1e-6)
    assert_allclose(along, V.T @ hessians.sum(axis=0) @ V, atol=1e-5)


def test_the_link_of_the_mean_is_the_best_constant(point):
    loss, _, y, weight = point
    constant = loss.link(np.divide(*loss.target_sums(y, weight, 4)))
    assert_allclose(
        residuals(loss, np.tile(constant, (12, 1)), y, weight).sum(axis=0), 0, atol=1e-12
    )
