import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso

from jointfit import GaugeRegressor
from jointfit.gauges import L1, Gauge, RowGroups, TraceNorm


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 6))
    return X, X @ rng.normal(size=(6, 3)) + rng.normal(size=(50, 3))


@pytest.mark.parametrize("shape", [(4, 7), (1, 5)])
@pytest.mark.parametrize(
    ("gauge", "dual_norm"),
    [
        (TraceNorm(), lambda G: np.linalg.norm(G, 2)),
        (RowGroups(), lambda G: np.linalg.norm(G, axis=0).max()),
        (L1(), lambda G: np.abs(G).max()),
    ],
)
def test_the_best_atom_attains_the_dual_norm(gauge, dual_norm, shape):
    for direction in np.random.default_rng(0).normal(size=shape), np.zeros(shape):
        assert_allclose((gauge.atoms(direction) @ direction.ravel()).max(), dual_norm(direction))


def test_the_gauge_in_the_manual_gives_the_positive_lasso(data):
    manual = (Path(__file__).parents[1] / "docs" / "own-stage.md").read_text(encoding="utf-8")
    names = dict(zip("Xy", data, strict=True))  # as the page has them by then
    exec(
        next(
            code for code in re.findall(r"```python\n(.*?)```", manual, re.S) if "(Gauge)" in code
        ),
        names,
    )
    model = GaugeRegressor(names["NonNegativeL1"](), 0.1, tol=1e-10).fit(*data)
    assert_allclose(model.coef_, Lasso(0.1, positive=True, tol=1e-12).fit(*data).coef_, atol=1e-6)


def test_atoms_alone_reach_the_optimum_of_the_factored_trace_norm(data):
    class OneAtATime(Gauge):
        def atoms(self, direction):
            return TraceNorm().atoms(direction)

    slow = GaugeRegressor(OneAtATime(), alpha_ratio=0.5).fit(*data)
    fast = GaugeRegressor(TraceNorm(), alpha_ratio=0.5, tol=1e-9).fit(*data)
    assert -1e-8 <= slow.objective_ - fast.objective_ <= slow.dual_gap_


@pytest.mark.parametrize(
    ("atoms", "message"),
    [(np.sign, r"shape \(n_atoms, 18\)"), (lambda G: np.full((1, G.size), np.nan), "NaN")],
)
def test_a_faulty_gauge_is_named(data, atoms, message):
    faulty = type("Faulty", (Gauge,), {"atoms": staticmethod(atoms)})
    with pytest.raises(ValueError, match=f"Faulty.atoms.*{message}"):
        GaugeRegressor(faulty(), 0.1).fit(*data)
