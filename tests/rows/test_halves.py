import numpy as np
from numpy.testing import assert_array_equal

from jointfit.rows import arrays, as_float


def test_every_float16_is_widened_as_numpy_widens_it(monkeypatch):
    monkeypatch.setattr(arrays, "LEAST_COMPILED", 0)
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(256, 256)
    for array in halves, halves.T:
        found, expected = as_float(array, np.float32), array.astype(np.float32)
        assert_array_equal(found, expected)
        assert_array_equal(np.signbit(found), np.signbit(expected))
