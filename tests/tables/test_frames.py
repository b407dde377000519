import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from jointfit import JointRegressor, to_onnx
from jointfit.io.table_model import TableModel
from jointfit.stages import Linear

random = np.random.default_rng(0)
Y, DAYS = random.normal(size=40), [None, *random.integers(19_000, 20_000, 39).tolist()]
TABLE = pa.table(
    {
        "day": pa.array(DAYS, pa.date32()),
        "when": pa.array([day and day * 86_401_000 for day in DAYS], pa.timestamp("ms", "+02:00")),
        "wait": pa.array(DAYS, pa.duration("ms")),
        "count": DAYS,
        "flag": [day and day % 2 > 0 for day in DAYS],
        "kind": [day and "xyz"[day % 3] for day in DAYS],
        "zone": pa.array([day and f"{day % 3}.5" for day in DAYS]).dictionary_encode(),
    }
)
PLAIN = TABLE.to_pandas(date_as_object=False)
KINDS = {"day": "date", "wait": "number", "count": "number", "kind": "category"}
FRAMES = {
    "arrow": TABLE,
    "polars": pl.from_arrow(TABLE),
    "arrow-backed": TABLE.to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("name", FRAMES)
@pytest.mark.usefixtures("short_races")
def test_another_kind_of_frame_gives_the_same_model_and_export(name):
    X, chosen = FRAMES[name], JointRegressor(max_iter=0, max_time=0, random_state=0)
    for model in TableModel(Ridge(), KINDS), chosen:
        expected = model.fit(PLAIN, Y).predict(PLAIN)
        assert_allclose(model.fit(X, Y).predict(X), expected)
    assert to_onnx(chosen, X) == to_onnx(chosen, PLAIN)


def test_an_arrow_table_reaches_the_users_own_steps():
    model, X = JointRegressor([Linear(1), Ridge()], max_iter=1), pa.table({"a": Y, "b": Y**2})
    assert model.fit(X, Y).score(X, Y) > 0.9
