import json
import subprocess
import sys
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestRegressor,
    StackingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import jointfit
from jointfit.cli.literals import parse

METHODS = {
    "probabilities": "predict_proba",
    "scores": "decision_function",
    "coordinates": "transform",
    "score_samples": "score_samples",
}


def run(exported, X):
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    feed = {}
    for entry in session.get_inputs():
        values = X if entry.name == "X" else X[[entry.name]]
        values = values.toarray() if sparse.issparse(values) else np.asarray(values)
        values = values.astype("datetime64[s]") if values.dtype.kind == "M" else values
        dtype = {"float": "f", "double": "d", "string": "O", "int64": "q"}[entry.type[7:-1]]
        feed[entry.name] = values.astype(dtype)
    return dict(zip([o.name for o in session.get_outputs()], session.run(None, feed), strict=True))


def assert_reproduces(model, sample, X):
    """Check the export on rows other than those that `to_onnx` has checked."""
    found = run(jointfit.to_onnx(model, sample), X)
    found.pop("unknown_category", None)  # see test_spellings.py
    if is_classifier(model):
        assert next(iter(found)) == "label"
        assert_array_equal(found.pop("label"), model.predict(X))
    for name, values in found.items():
        expected = getattr(model, METHODS.get(name, "predict"))(X)
        expected = expected.toarray() if sparse.issparse(expected) else expected
        assert values.shape == expected.shape
        assert_allclose(values, expected, atol=1e-4, rtol=0)
    return found


def test_every_kind_of_model_is_reproduced_with_all_its_outputs(case, models):
    if case.name == "custom":
        with pytest.raises(ValueError, match="Sines cannot be exported"):
            jointfit.to_onnx(case.model, case.X)
        return
    found = assert_reproduces(case.model, case.X[:2], case.X)
    outputs = [values for values in models.outputs(case.model, case.X).values() if values.size]
    has_no_layer = getattr(case.model, "_widths", None) == {}  # and so learns no coordinates
    assert len(found) + is_classifier(case.model) == len(outputs) - has_no_layer


def test_the_steps_of_scikit_learn_are_reproduced(step, models, exports):
    for model in exports.fits(step, models):
        assert_reproduces(model, models.X[:2], 1.2 * models.X)


@pytest.mark.parametrize("name", ["HistGradientBoostingRegressor", "DecisionTreeRegressor", "LGBM"])
def test_trees_send_missing_values_the_same_way(name, models):
    if name == "LGBM":
        trees = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=5, min_child_samples=5)
    else:
        (trees,) = parse(name, "name")
    X = np.where(np.arange(450).reshape(90, 5) % 7, models.X, np.nan)
    model = jointfit.stages.Learner(trees).fit(X, models.TARGETS[:, :2])
    assert_reproduces(model, models.X, X)


def test_lightgbm_is_exported_under_an_alias_of_its_objective(models):
    trees = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=3, app="poisson", verbose=-1)
    with warnings.catch_warnings(action="ignore"):
        model = trees.fit(models.X, models.codes)
        assert_reproduces(model, models.X, models.X)


@pytest.mark.parametrize(
    ("classes", "marker"),
    [
        (["a", "b"], ""),
        ([3, 4], -1),
        ([-1, 1], -2),
        (np.uint8([0, 1]), 255),
        ([True, False], -1),
        (["", "b"], "?"),
    ],
)
def test_a_refused_row_has_a_label_of_no_class(classes, marker, models):
    model = LogisticRegression().fit(models.X, np.resize(classes, 90))
    found = run(jointfit.to_onnx(model, models.X), np.full((1, 5), np.nan))
    assert found["label"].tolist() == [marker]
    assert np.isnan(found["probabilities"]).all()


def test_a_difference_that_only_made_up_rows_show_is_refused(models, monkeypatch):
    X = (np.random.default_rng(0).integers(0, 60, (300, 4)) / 10).astype("f")
    steps = parse("StandardScaler(), DecisionTreeClassifier(random_state=0)", "steps")
    model = make_pipeline(*steps).fit(X, np.resize(models.codes, 300))
    monkeypatch.setattr("jointfit.export.lowering.transformers._in_place", lambda x: x)
    with pytest.raises(ValueError, match="made-up rows with values on thresholds"):
        jointfit.to_onnx(model, X)


@pytest.mark.usefixtures("short_races")
def test_a_data_frame_with_strings_has_an_input_for_each_column(models):
    X = models.MIXED.assign(c=models.codes % 2)
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), slice("a", "b")),
        (
            make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(drop="first")),
            ["d"],
        ),
        (OneHotEncoder(handle_unknown="ignore"), [2]),
        (OneHotEncoder(handle_unknown="ignore", max_categories=4), ["e"]),
        (OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=2), ["c", "e"]),
        (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), ["c", "d"]),
        (TfidfVectorizer(token_pattern=r"\w+"), "e"),
        sparse_threshold=0,
    )
    model = models.classifier(columns, PCA(2), LogisticRegression()).fit(X, models.LABELS)
    assert_reproduces(model, X[:3], X.assign(c=7))
    assert_reproduces(model.to_pipeline(), X[:3], X)
    exported = jointfit.to_onnx(model, X)
    assert [entry.name for entry in exported.graph.input] == [*"abcde"]
    notes = {note.key: json.loads(note.value) for note in exported.metadata_props}
    assert notes == {"classes": ["007", "b", "é"], "columns": [*"abcde"]}


def test_a_low_rank_model_stays_factored():
    random = np.random.default_rng(0)
    X = random.standard_normal((300, 200), np.float32)
    model = jointfit.TraceNormRegressor(0.1, max_rank=2).fit(X, X[:, :2] @ random.random((2, 150)))
    assert jointfit.to_onnx(model, X).ByteSize() < model.coef_.nbytes / 10


def test_an_export_that_differs_from_the_model_is_refused(models):
    # Python lowers a final sigma in its own way.
    texts = ["ΟΔΟΣ", "other words"] * 3
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, [0, 1] * 3)
    with pytest.raises(ValueError, match=r"differs from the model's in 3 of 6 sample rows"):
        jointfit.to_onnx(model, texts)


def test_a_step_with_no_converter_and_a_bad_sample_are_named(models):
    model = make_pipeline(FunctionTransformer(np.sin), LogisticRegression())
    model.fit(models.X, models.codes)
    with pytest.raises(ValueError, match="FunctionTransformer cannot be exported"):
        jointfit.to_onnx(model, models.X)
    for sample in models.X[:0], models.X[0]:
        with pytest.raises(ValueError, match="X_sample has shape"):
            jointfit.to_onnx(models.fitted("l1"), sample)


def test_other_steps_go_through_skl2onnx_or_say_that_it_is_unusable(models):
    steps = parse("PowerTransformer(), Binarizer(), PolynomialFeatures(), GaussianNB()", "steps")
    model = make_pipeline(*steps).fit(models.X, models.LABELS)
    try:
        with warnings.catch_warnings(action="ignore"):
            import skl2onnx  # noqa: F401
    except ImportError:
        with pytest.raises(ValueError, match=r"GaussianNB.*skl2onnx"):
            jointfit.to_onnx(model, models.X)
    else:
        assert "probabilities" in assert_reproduces(model, models.X, models.X)


def test_an_export_runs_without_jointfit_or_scikit_learn(models, tmp_path):
    model = models.fitted("pca-svc")
    (tmp_path / "m.onnx").write_bytes(jointfit.to_onnx(model, models.X).SerializeToString())
    np.save(tmp_path / "X.npy", models.X)
    code = (
        "import sys; sys.modules.update(jointfit=None, sklearn=None, onnx=None);"
        "import json, numpy, onnxruntime; session = onnxruntime.InferenceSession('m.onnx');"
        "print(json.dumps(session.run(None, {'X': numpy.load('X.npy')})[0].tolist()))"
    )
    labels = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))
    assert labels == model.predict(models.X).tolist()


@pytest.mark.parametrize(
    ("last", "names"),
    [
        (OneVsRestClassifier(LogisticRegression()), ["probabilities", "scores"]),
        (StackingClassifier([("a", LogisticRegression())]), ["probabilities", "scores"]),
        (GridSearchCV(SVC(), {"C": [1]}), ["scores"]),
        (GridSearchCV(SGDClassifier("log_loss"), {"alpha": [0.1]}), ["probabilities", "scores"]),
        (SGDClassifier("log_loss"), ["probabilities", "scores"]),
    ],
)
def test_every_method_of_the_last_step_is_an_output(hidden_classes, last, names):
    X, y, *_ = hidden_classes
    model = jointfit.JointClassifier([PCA(2), last], max_iter=0, random_state=0).fit(X, y)
    outputs = jointfit.to_onnx(model, X[:20]).graph.output
    assert [output.name for output in outputs] == ["label", *names, "coordinates"]


def test_a_tree_of_one_leaf_among_others_is_reproduced():
    X, y = np.arange(8.0)[:, None], np.eye(8)[0]  # many bootstrap samples miss the first row
    forest = RandomForestRegressor(12, random_state=0).fit(X, y)
    assert {tree.get_n_leaves() for tree in forest[:-1]} == {1, 2}
    assert_reproduces(forest, X, X)


@pytest.mark.parametrize("dtype", ["bool", "int16"])
def test_float32_beside_a_narrow_column_is_scaled_in_float32(dtype):
    random, dtypes = np.random.default_rng(2), {"a": "float32", "b": dtype}
    X = pd.DataFrame({"a": random.integers(0, 400, 300), "b": random.integers(0, 2, 300)})
    new = pd.DataFrame({"a": np.tile(np.arange(400), 2), "b": np.repeat([0, 1], 400)})
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier(random_state=0))
    model.fit(X.astype(dtypes), random.integers(0, 2, 300))
    assert_reproduces(model, X.astype(dtypes), new.astype(dtypes))


def test_a_sample_row_on_a_threshold_behind_a_sum_is_no_reason_to_refuse():
    X = np.random.default_rng(0).normal(size=(400, 30))
    pca = PCA(1).fit(X)
    boosting = HistGradientBoostingRegressor(max_iter=3).fit(Z := pca.transform(X), Z[:, 0])
    for (tree,) in boosting._predictors:
        tree.nodes["num_threshold"] = Z[abs(Z - tree.nodes["num_threshold"]).argmin(axis=0), 0]
    model = make_pipeline(pca, boosting)
    found = run(jointfit.to_onnx(model, X), X)["prediction"]
    assert 0.9 < np.mean(np.isclose(found, model.predict(X))) < 1
