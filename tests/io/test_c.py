import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import jointfit
from jointfit.export import data_bytes
from jointfit.export.c import harness, operations
from jointfit.features.hashed_terms import HashedTerms

pytestmark = pytest.mark.usefixtures("compiler")


def build(folder, exports, main, *flags, language="c"):
    """Compile and run a program, and return what it prints."""
    (folder / "main.c").write_text(f"#include <stdio.h>\n{main}\n")
    command = [*harness.compiler(), "-std=c99"] if language == "c" else ["c++", "-x", "c++"]
    if not shutil.which(command[0]):
        pytest.skip("no C++ compiler")
    subprocess.run([*command, *exports.WARNINGS, "main.c", *flags, "-lm"], cwd=folder, check=True)
    return subprocess.check_output(folder / "a.out")


def test_every_kind_of_model_is_reproduced_with_all_its_methods(case, models, exports):
    if case.name == "custom":
        with pytest.raises(ValueError, match="Sines cannot be exported"):
            jointfit.to_c(case.model, case.X)
        return
    source = exports.source_of(case.model, case.X)
    found = harness.run(source, [source.program.sample], exports.WARNINGS)[0]
    if hasattr(case.model, "is_known"):
        is_known = case.model.is_known(case.X)
        assert_array_equal(found["predict"][:, 0] != -2, is_known)
        found["predict"][~is_known, 0] = case.model.predict_proba(case.X).argmax(axis=1)[~is_known]
    exports.assert_agrees(found, case.model, source.program.sample, 1e-3)
    outputs = models.outputs(case.model, case.X)
    assert [*found] == [method for method, values in outputs.items() if values.size]


def test_the_steps_of_scikit_learn_are_reproduced(models, exports, tmp_path):
    """All in one program, which is quicker, and shows that models can share one."""
    steps = [step for step in exports.STEPS if "KNeighbors" not in str(step)]
    fitted = [model for step in steps for model in exports.fits(step, models)]
    X, calls, expected = (1.2 * models.X[50:70]).astype("f").astype(float), [], []
    for at, model in enumerate(fitted):
        source = exports.source_of(model, X, f"m{at}")
        (tmp_path / f"m{at}.h").write_text(source.single_header())
        for method, values in exports.check.answers(source.program, X).items():
            call = f"m{at}_{method}(X[i]"
            call = f"y[0] = (float){call})" if source.program.gives_index(method) else f"{call}, y)"
            calls.append(f"for (int i = 0; i < 20; i++) {{ {call}; put(y, {values.shape[1]}); }}")
            expected.append((f"{model} {method}", values.ravel()))
    rows = ", ".join("{" + ", ".join(f"{value}f" for value in row) + "}" for row in X)
    main = "".join(f'#include "m{at}.h"\n' for at in range(len(fitted)))
    main += f"""static const float X[20][5] = {{{rows}}};
        static void put(const float *y, size_t n) {{ fwrite(y, sizeof *y, n, stdout); }}
        int main(void) {{ float y[99]; {" ".join(calls)} return 0; }}"""
    found = np.frombuffer(build(tmp_path, exports, main), np.float32)
    for label, values in expected:
        assert_allclose(found[: len(values)], values, 1e-3, 1e-3, err_msg=label)
        found = found[len(values) :]


@pytest.mark.parametrize("language", ["c", "c++"])
def test_hostile_names_stay_text_beside_another_model(language, models, exports, tmp_path):
    names = ["*/ int x; /*", 'a"b\\', "??/", "日本語\n#error", "jf_data %s\x017"]
    X = pd.DataFrame(models.X, columns=names).assign(**{names[0]: np.resize(names, 90)})
    encoder = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeClassifier()).fit(X, np.resize(names[::-1], 90))
    (tmp_path / "one.h").write_text(header := exports.source_of(model, X, "one").single_header())
    other = exports.source_of(models.fitted("table-dates"), models.DATED, "Two")
    (tmp_path / "two.h").write_text(other.single_header())
    main = """#include "one.h"\n#include "two.h"\n#include "one.h"
        int main(void) {
            const float x[ONE_N_FEATURES] = {2.0f, 0, 0, 0, 0}, row[TWO_N_FEATURES] = {0};
            const char *texts[] = {NULL};
            const int64_t dates[] = {INT64_MIN};
            for (int k = 0; k < ONE_N_CLASSES; k++)
                printf("%s|%s|", one_classes[k], one_categories_0[k]);
            printf("%s", one_classes[one_predict(x)]);
            return Two_predict(row, texts, dates) < 0;
        }"""
    printed = build(tmp_path, exports, main, "-O2", language=language).decode().split("|")
    assert header.isascii()
    assert printed[:-1:2] == printed[1::2] == sorted(names)
    assert printed[-1] == model.predict(
        pd.DataFrame([[sorted(names)[2], 0, 0, 0, 0]], columns=names)
    )


@pytest.mark.parametrize("name", ["grid", "binary", "hashed-terms", "table-dates"])
def test_the_bytes_of_data_are_those_of_the_compiled_object(name, models, exports, tmp_path):
    model, X = models.fitted(name), models.RECIPES[name][1]
    header = exports.source_of(model, X).single_header()
    # Clang drops data that nothing refers to.
    (tmp_path / "model.c").write_text(header + "const void *used(void) { return &model_data; }\n")
    subprocess.run([*harness.compiler(), "-c", "model.c"], cwd=tmp_path, check=True)
    if not shutil.which("nm"):
        pytest.skip("no nm")
    symbols = subprocess.check_output(["nm", "-S", "model.o"], cwd=tmp_path, text=True)
    sizes = {name: int(size, 16) for size, name in re.findall(r" (\w+) [rRdDbB] (\w+)", symbols)}
    sizes = {name: size for name, size in sizes.items() if not re.search("_classes|_categ", name)}
    assert sizes == {"model_data": data_bytes(model, X[:1])}
    assert f"Flash: {sizes['model_data']} bytes" in header


def test_malformed_text_is_refused_without_a_stray_read(models, exports, tmp_path):
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(["οδος été", "ab"], [0, 1])
    (tmp_path / "model.h").write_text(exports.source_of(model, ["ab"]).single_header())
    random = np.random.default_rng(0)
    edges = [0x20, 0x61, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xA3, 0xBF, 0xC1, 0xC2, 0xCE, 0xE0, 0xED]
    edges += [0xF0, 0xF4, 0xF5]
    texts = [bytes(random.choice(edges, size).tolist()) for size in random.integers(0, 5, 20_000)]
    texts += ["\U0010ffff\ud7ff\u0800\U00010000".encode(), "aΣ".encode() + b"\xce"]
    (tmp_path / "texts").write_bytes(b"".join(bytes([len(text)]) + text for text in texts))
    main = f"""#include <stdlib.h>\n#include "model.h"
        int main(void) {{
            FILE *file = fopen("{tmp_path / "texts"}", "rb");
            for (int size; (size = fgetc(file)) != EOF;) {{
                char *text = (char *)calloc((size_t)size + 1, 1);
                if (fread(text, 1, (size_t)size, file) != (size_t)size) return 1;
                putchar(model_predict(text) < 0);
                free(text);
            }}
            return fclose(file);
        }}"""
    refused = build(tmp_path, exports, main, *exports.SANITISERS)
    assert [*refused] == [text.decode(errors="ignore").encode() != text for text in texts]


def test_wild_rows_are_clean_under_the_sanitisers(models, exports, monkeypatch):
    model, encoded = models.fitted("table-dates"), harness._encoded
    source = exports.source_of(model, models.DATED)
    wild = [
        np.full(5, value, np.float32).tobytes() + np.int64(date).tobytes() + b"\1\0\0\0\0"
        for value in (np.inf, -np.inf, np.nan, 3e38, -3e38, -1, 0.5, 99)
        for date in (-(2**63), 1 - 2**63, -1, 2**63 - 1)
    ]
    X = source.program.sample[: len(wild) + 9]
    monkeypatch.setattr(harness, "_encoded", lambda *_: b"".join(wild) + encoded(source, X[-9:]))
    (found,) = harness.run(source, [X], exports.SANITISERS)
    assert exports.is_refused(found)[:12] == [True] * 8 + [False] * 4
    exports.assert_agrees({name: rows[-9:] for name, rows in found.items()}, model, X[-9:], 1e-3)


def test_without_a_compiler_a_warning_says_that_nothing_was_checked(models, monkeypatch):
    model = models.fitted("l1")
    checked = jointfit.to_c(model, models.X)
    for command in "no-such-compiler", "false":
        monkeypatch.setenv("CC", command)
        with pytest.warns(UserWarning, match="not checked"):
            assert jointfit.to_c(model, models.X) == checked


def test_c_that_differs_from_the_model_is_refused(models, monkeypatch):
    monkeypatch.setitem(operations.FORMULAS, "is_nan", "(0.0f * {})")
    model = make_pipeline(SimpleImputer(add_indicator=True), Ridge())
    model.fit(models.MIXED[["a", "b"]], models.codes)
    with pytest.raises(ValueError, match=r"differs from the model's in .* made-up rows with gaps"):
        jointfit.to_c(model, models.FRAME[["a", "b"]])


def test_a_column_with_too_many_digits_for_a_float_is_refused_if_it_matters(models):
    X = models.FRAME.assign(b=models.X[:, 1] + 1e7)
    model = make_pipeline(StandardScaler(), Ridge()).fit(X, models.codes)
    with pytest.raises(ValueError, match="too few digits for column 'b'"):
        jointfit.to_c(model, X)
    model[-1].coef_[1] = 0
    jointfit.to_c(model, X)


@pytest.mark.parametrize(
    "step", [KNeighborsClassifier(), GaussianNB(), FunctionTransformer(np.sin)]
)
def test_a_step_with_no_c_is_refused_by_name(step, models):
    model = make_pipeline(StandardScaler(), clone(step)).fit(models.X, models.codes)
    with pytest.raises(ValueError, match=f"The step {type(step).__name__} cannot be exported"):
        jointfit.to_c(model, models.X)


@pytest.mark.parametrize("name", ["", "2fast", "my model", "é", "int", "a\n", None])
def test_the_name_must_be_an_identifier(name, models):
    with pytest.raises(ValueError, match="not a C identifier"):
        jointfit.to_c(models.fitted("l1"), models.X, name)


def test_a_tree_stores_no_scaler_and_few_bytes_a_split():
    random = np.random.default_rng(0)
    X, y = random.standard_normal((900, 16)), random.integers(4, size=900)
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier(random_state=0)).fit(X, y)
    assert data_bytes(model, X) == data_bytes(model[-1], X) < 6.5 * model[-1].get_n_leaves()


def test_the_arrays_of_a_model_in_floats_are_named_after_what_they_hold():
    X = np.random.default_rng(0).standard_normal((60, 4))
    model = make_pipeline(PCA(2), DecisionTreeClassifier(max_depth=3)).fit(X, X[:, 0] > 0)
    names = re.findall(r"^    \w+ (\w+)_\d+\[\d+\];", jointfit.to_c(model, X), re.MULTILINE)
    assert {"weights", "thresholds", "split_columns", "leaves"} <= {*names}


def test_zero_weights_and_the_letters_of_terms_take_no_room(exports):
    X = np.random.default_rng(0).standard_normal((50, 400))
    lasso = Lasso(0.5).fit(X, 3 * X[:, 7] - 2 * X[:, 300])
    assert data_bytes(lasso, X) <= 20
    exports.assert_agrees(exports.in_c(lasso, X, X), lasso, X)
    terms = HashedTerms([f"quite_a_long_word{at} and_another" for at in range(500)]).fit()
    assert data_bytes(terms, ["text"]) < 3 * 500 + 10


def test_a_wide_layer_needs_no_array_on_the_stack(models, exports):
    model = jointfit.stages.RBF(n_centers=80).fit(models.X, models.TARGETS)
    assert exports.source_of(model, models.X).code.functions["predict"].stack == 4 * (5 + 3)


@pytest.mark.parametrize(
    ("kind", "settings", "is_exported"),
    [
        ("Regressor", {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}, True),
        ("Regressor", {"reg_sqrt": True}, True),
        ("Regressor", {"objective": "Poisson"}, True),
        ("Classifier", {"sigmoid": 2.5}, True),
        ("Regressor", {"linear_tree": True}, False),
        ("Classifier", {"objective": "cross_entropy_lambda"}, False),
    ],
)
def test_lightgbm_is_right_or_refused_before_any_check(kind, settings, is_exported, compiler):
    lightgbm, X = pytest.importorskip("lightgbm"), np.random.default_rng(0).normal(size=(200, 1))
    y = 1 * (X[:, 0] > 0) if kind == "Classifier" else np.exp(X[:, 0]) + 5
    model = getattr(lightgbm, f"LGBM{kind}")(n_estimators=5, verbose=-1, n_jobs=1, **settings)
    model.fit(X, y)
    if is_exported:
        jointfit.to_c(model, X)
        return
    with pytest.raises(ValueError, match="cannot be exported"):
        data_bytes(model, X)


def test_numeric_categories_that_share_a_float_are_refused_whatever_the_sample():
    X = np.repeat([3, 20240000, 20240001], 4)[:, None]
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, X[:, 0] % 2)
    with pytest.raises(ValueError, match="cannot tell the categories near 20240000 apart"):
        jointfit.to_c(model, X[:1])
