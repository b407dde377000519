import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit import JointRegressor, TraceNormRegressor
from jointfit.stages import RBF, Binary, Linear, LowRank, Select

pytestmark = pytest.mark.usefixtures("short_races")


@pytest.mark.parametrize(
    "steps",
    [
        [Select(2), RBF(n_centers=9, gamma=0.1, ridge=0.01)],
        [LowRank(), TraceNormRegressor(0.01)],
        [Binary(3), Linear()],
    ],
)
def test_a_cluster_trains_what_memory_does(client, hidden_curve, steps):
    X, y, *_ = hidden_curve
    model = JointRegressor(steps, max_iter=1, random_state=0)
    found, expected = (
        [entry["validation"] for entry in model.fit(rows, y).history_]
        for rows in (da.from_array(X, chunks=(250, -1)), X)
    )
    assert_allclose(found, expected, rtol=0.05)
    assert np.isfinite(found).all()
