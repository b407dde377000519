"""A category is the same in any letter case and with any spaces, wherever the model runs."""

import subprocess
import unicodedata

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import jointfit
from jointfit.export.c import harness
from jointfit.export.c.source import quoted
from jointfit.features.tables.columns import read_columns
from jointfit.features.tables.encoder import table_encoder
from jointfit.io.table_model import TableModel

CITIES = ["São Paulo", "New York", "Straße", "a.c|*/", "M", "m", ""]
X = pd.DataFrame({"city": CITIES * 3})
SPELLINGS = {
    **{city: city for city in CITIES},
    **dict.fromkeys(["New\xa0York", " new  york\t", "nEw YoRk"], "New York"),
    **dict.fromkeys([unicodedata.normalize("NFD", "SÃO PAULO"), "são paulo"], "São Paulo"),
    "STRASSE": "Straße",
    "A.C|*/": "a.c|*/",
    " ": "",
    **dict.fromkeys(["NewYork", "New York 2", "New", "abc|*/", "Oslo"], "Atlantis"),
}
WRITTEN, MEANT = (pd.DataFrame({"city": [*cells]}) for cells in (SPELLINGS, SPELLINGS.values()))


@pytest.fixture(scope="module", params=["Python", "command line"])
def model(request):
    encoded = make_pipeline(table_encoder(X, read_columns(X)[0]), Ridge(0.1))
    chosen = encoded if request.param == "Python" else TableModel(Ridge(0.1), {"city": "category"})
    return chosen.fit(X, 2.0 ** np.resize(range(len(CITIES)), len(X)))


pytestmark = pytest.mark.filterwarnings("ignore:.*saw once or never")


def test_python_matches_spellings(model):
    assert_allclose(model.predict(WRITTEN), model.predict(MEANT))
    assert len(set(model.predict(MEANT).round(3))) == len(CITIES) + 1


def test_onnx_matches_spellings_and_marks_the_rows_that_it_cannot(model):
    session = onnxruntime.InferenceSession(jointfit.to_onnx(model, X).SerializeToString())
    found, unknown = session.run(["prediction", "unknown_category"], {"city": WRITTEN.to_numpy()})
    assert_allclose(found, model.predict(MEANT))
    assert unknown.tolist() == (MEANT["city"] == "Atlantis").tolist()


def test_onnx_matches_hundreds_of_long_names_without_complaint(capfd):
    many = pd.DataFrame({"city": [f"Saint Étienne de Kask {at}" for at in range(300)] * 2})
    model = TableModel(Ridge(), {"city": "category"}).fit(many, np.arange(600) % 300)
    session = onnxruntime.InferenceSession(jointfit.to_onnx(model, many[:2]).SerializeToString())
    found, _ = session.run(None, {"city": many.map(str.upper).to_numpy()})
    assert_allclose(found, model.predict(many))
    assert not capfd.readouterr().err


def test_c_matches_spellings(model, exports, compiler, tmp_path):
    calls = "".join(
        f'x = model_category_0({quoted(cell)}); model_predict(&x, &y); printf("%f ", (double)y);'
        for cell in SPELLINGS
    )
    main = f"#include <stdio.h>\nint main(void) {{ float x, y; {calls} }}\n"
    (tmp_path / "m.c").write_text(exports.source_of(model, X).single_header() + main)
    subprocess.run([*harness.compiler(), *exports.WARNINGS, "m.c", "-lm"], cwd=tmp_path, check=True)
    found = np.array(subprocess.check_output(tmp_path / "a.out").split(), float)
    assert_allclose(found, model.predict(MEANT), 1e-4)
