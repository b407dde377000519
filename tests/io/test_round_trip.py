import json
import pickle
import subprocess
import sys
from copy import deepcopy
from inspect import isabstract
from zipfile import ZipFile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

import jointfit
from jointfit import gauges, stages
from jointfit.io.foreign import _parts
from jointfit.io.stored_types import TYPES, stored_name

older_library = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def assert_same(a, b, where="model"):
    """Compare every attribute at every depth, with its type."""
    assert type(a) is type(b), where
    if isinstance(a, dict):
        assert a.keys() == b.keys(), where
        for key in a:
            assert_same(a[key], b[key], f"{where}.{key}")
    elif isinstance(a, list | tuple):
        assert_same(dict(enumerate(a)), dict(enumerate(b)), where)
    elif sparse.issparse(a):
        assert_array_equal(a.toarray(), b.toarray(), where, strict=True)
    elif hasattr(a, "__dict__") and not isinstance(a, type):
        assert_same(vars(a), vars(b), where)
    else:
        assert_array_equal(a, b, where, strict=True)


def reloaded(model, folder, trusted=()):
    jointfit.save(model, folder / "model")
    return jointfit.load(folder / "model", trusted)


def test_a_loaded_model_has_every_attribute_and_predicts_the_same_bits(case, models, tmp_path):
    loaded = reloaded(case.model, tmp_path, models.TRUSTED)
    assert_same(loaded, case.model)
    expected = models.outputs(case.model, case.X)
    assert_same(models.outputs(loaded, case.X), expected)
    assert_same(models.outputs(pickle.loads(pickle.dumps(loaded)), case.X), expected)


@pytest.mark.parametrize("name", ["pca-svc", "trace-norm-classifier", "l1"])
def test_a_warm_start_goes_on_from_a_loaded_model_as_from_the_original(name, models, tmp_path):
    _, X, y = models.RECIPES[name]
    pair = deepcopy(models.fitted(name)), reloaded(models.fitted(name), tmp_path)
    first, second = (model.set_params(warm_start=True).fit(X[9:], y[9:]) for model in pair)
    assert_same(models.outputs(first, X), models.outputs(second, X))


def test_every_public_and_every_stored_type_has_a_recipe(models):
    parts = [part for name in models.RECIPES for part in _parts(models.fitted(name))]
    assert {stored_name(type(part)) for part in parts} - {None} == TYPES.keys()
    public = [getattr(home, name) for home in (jointfit, stages, gauges) for name in home.__all__]
    concrete = {kind for kind in public if isinstance(kind, type) and not isabstract(kind)}
    assert concrete <= {type(part) for part in parts}


@older_library
def test_a_file_of_format_1_opens_whole(case, models):
    path = models.FOLDER / f"{case.name}.jointfit"
    loaded = jointfit.load(path, models.TRUSTED)
    found = models.outputs(loaded, case.X[:10])
    with np.load(path.with_suffix(".npz")) as saved:
        for method, expected in saved.items():
            if expected.dtype.kind == "f":
                assert_allclose(found[method], expected, 1e-5, 1e-5)
            else:
                assert_array_equal(found[method], expected)
    assert clone(loaded).get_params(deep=False).keys() == case.model.get_params(deep=False).keys()
    # An attribute that today's fits have and the file lacks needs a default: see stored_types.
    old = {type(part): part for part in _parts(loaded) if stored_name(type(part))}
    for part in _parts(case.model):
        if type(part) in old and hasattr(part, "__dict__"):
            twins = [twin for twin in _parts(loaded) if type(twin) is type(part)]
            lacking = [{name for name in vars(part) if not hasattr(twin, name)} for twin in twins]
            assert not min(lacking, key=len), type(part)


def test_a_file_names_no_module_of_jointfit_and_holds_no_pickle(models, tmp_path):
    search = GridSearchCV(models.RECIPES["pipeline"][0], {"gaugeclassifier__alpha": [0.1]}, cv=2)
    chain = models.fitted("rbf-logistic").to_pipeline()
    for model, X in (search.fit(models.X, models.codes), models.X), (chain, models.FRAME):
        jointfit.save(model, path := tmp_path / "model")
        with ZipFile(path) as archive:
            assert json.loads(archive.read("model.json"))["format"] == 1
            content = b"".join(map(archive.read, archive.namelist()))
        assert b"jointfit.stages" not in content
        assert b"jointfit.lifted" not in content
        loaded = jointfit.load(path)
        assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.usefixtures("short_races")
def test_the_usual_parts_of_a_pipeline_load_without_being_named(models, tmp_path):
    X, numbers = models.MIXED, make_column_selector("b|c", dtype_include=np.number)
    columns = make_column_transformer(
        (SelectKBest(k=1), numbers), (OneHotEncoder(), X.columns[3:4])
    )
    grid, scorer = {"rbf__n_centers": range(4, 6)}, make_scorer(f1_score, average="macro")
    model = models.classifier(columns, models.rbf(2), SVC(), param_grid=grid, scoring=scorer)
    loaded = reloaded(model.fit(X, models.codes), tmp_path)
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert loaded.steps[0].transformers[1][2].equals(X.columns[3:4])


def test_sound_trees_load_without_being_named(models, tmp_path):
    boosted = stages.Learner(HistGradientBoostingRegressor(max_iter=3), 2)
    model = models.classifier(boosted, RandomForestClassifier(3)).fit(models.X, models.codes)
    loaded = reloaded(model, tmp_path)
    assert_array_equal(loaded.predict_proba(models.X), model.predict_proba(models.X))
    assert loaded.explain() == model.explain()


def test_a_vocabulary_is_stored_as_json_rather_than_a_member_a_word(models, tmp_path):
    texts = [" ".join(f"w{word}" for word in range(row, 900, 30)) for row in range(30)]
    words = TfidfVectorizer(max_features=800)
    model = make_pipeline(words, models.lifted("TraceNormClassifier", alpha_ratio=0.5))
    loaded = reloaded(model.fit(texts, np.arange(30) % 3), tmp_path)
    assert_same(loaded[0].vocabulary_, words.vocabulary_)
    assert ZipFile(tmp_path / "model").getinfo("foreign.skops").file_size < 50_000


def test_a_low_rank_model_loads_without_skops_or_the_table_libraries(models):
    code = (
        "import sys, jointfit; jointfit.load(sys.argv[1]);"
        "print(sorted({'skops', 'duckdb', 'onnx', 'matplotlib'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", code, models.FOLDER / "trace-norm-regressor.jointfit"]
    assert subprocess.check_output(command, text=True).strip() == "[]"


def test_an_svm_on_sparse_rows_loads_without_being_trusted(models, tmp_path):
    model = SVC().fit(sparse.csr_matrix(models.SPARSE), models.codes)
    loaded = reloaded(model, tmp_path)
    assert_same(models.outputs(loaded, models.SPARSE), models.outputs(model, models.SPARSE))
