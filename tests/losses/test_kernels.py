import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit.losses import Logistic, Loss, Softmax


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spread", [0.1, 5, 1e4])
@pytest.mark.parametrize("outputs", [2, 37, 1500])
@pytest.mark.parametrize("loss", [Softmax(), Logistic()], ids=["softmax", "logistic"])
def test_fused_residuals_match_the_array_form(loss, outputs, spread, dtype):
    rng = np.random.default_rng(0)
    scores = (spread * rng.normal(size=(20, outputs))).astype(dtype)
    weight = rng.random(20).astype(dtype)
    if isinstance(loss, Softmax):
        y = rng.integers(outputs, size=20)
    else:
        y = (rng.random(scores.shape) < 0.3).astype(np.uint8)
    expected = Loss.residuals(loss, scores.astype(float), y, weight.astype(float))

    value, residual = loss.residuals(scores, y, weight)

    rounding = 20 * np.finfo(dtype).eps
    assert residual.dtype == dtype
    assert_allclose(value, expected[0], rtol=rounding)
    assert_allclose(residual, expected[1], atol=rounding)
