import re
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import jointfit

QUICK = "--estimator 'TraceNormClassifier(alpha_ratio=0.1)'"


def test_fit_says_what_it_inferred_and_scores_both_fits(shell):
    shell.rows[7][5], shell.rows[8][5] = "", "NA"
    shell.write("t.csv", shell.rows)
    result = shell.run("fit t.csv --target KIND --steps 'PCA(2), SVC(C=2)' -o m --progress")
    for line in (
        "Read 60 rows; dropped 2 with no target",
        "classification of kind, 3 classes",
        "numeric: +Bill length, mass",
        "categorical: +isle",
        "text: +note",
        r"ignored: +row \(",
        r"joint fit +\d+.\d%\n  sequential fit +\d+.\d%",
    ):
        assert re.search(line, result.stdout)
    assert "it/s" in result.stderr or "s/it" in result.stderr
    assert jointfit.load("m").estimator_.named_steps_["svc"].C == 2


def test_flags_override_the_kinds_and_the_missing_cells(shell):
    flags = "--drop note --categorical mass --numeric row --not-missing NA --missing Ness"
    shell.run(f"fit birds.csv -t kind {flags} {QUICK} --holdout 0 -o m")
    model = jointfit.load("m")
    assert model.kinds == {"row": "number", "Bill length": "number"} | dict.fromkeys(
        ["mass", "isle"], "category"
    )
    assert model._categories()["isle"].tolist() == ["", "Bé", "NA"]


@pytest.mark.parametrize(
    ("options", "header", "pictures"),
    [
        (
            "-t mass --drop note",
            ["prediction"],
            ["Predicted against true values", "Columns that the model relies on"],
        ),
        (
            "-t isle --steps 'TraceNormClassifierCV(3, cv=2)'",
            ["prediction"],
            ["Regularisation path"],
        ),
        (f"-t kind {QUICK}", ["prediction"], ["Map", "Class embedding", "Spectrum"]),
        ("-t kind --estimator 'GaugeClassifier(L1(), 0.01)'", ["prediction"], ["Learning curve"]),
        ("-t kind --drop note --steps 'Prototypes(2), Prototypes()'", ["prediction"], ["Map"]),
        ("-t kind --steps 'CountVectorizer(), TruncatedSVD(2), SVC'", ["prediction"], ["Map"]),
        (
            "-t mass -t 'bill length' --estimator 'TraceNormRegressor(allow_missing=True)'",
            ["prediction_mass", "prediction_Bill length"],
            ["Target embedding"],
        ),
        (
            "--drop note --estimator JointAutoencoder --steps 'Linear(2), Linear()'",
            ["coordinate_1", "coordinate_2"],
            ["Map", "Reconstructions"],
        ),
    ],
)
def test_each_estimator_is_fitted_used_reported_and_exported(shell, options, header, pictures):
    shell.run(f"fit birds.csv {options} -o m")
    table = shell.table("predict m birds.csv")
    assert (table[0], len(table)) == (header, 61)
    shell.run("report m birds.csv -o page.html")
    page = shell.page("page.html")
    assert set(pictures) <= set(page.titles)
    assert "that were held out" in page.text
    shell.run("export m -o m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    frame = pd.read_csv("birds.csv", dtype=str, keep_default_na=False)
    feed = {
        entry.name: frame[[entry.name]].to_numpy(object)
        if entry.type == "tensor(string)"
        else frame[[entry.name]].replace("NA", "nan").to_numpy(float)
        for entry in session.get_inputs()
    }
    found = session.run(None, feed)[0].reshape(60, -1)
    if found.dtype == object:
        assert found.tolist() == table[1:]
    else:
        np.testing.assert_allclose(found, np.array(table[1:], float), atol=1e-4)


def test_several_columns_of_zeros_and_ones_are_labels(shell):
    rows = [[*row[1:3], int(row[5] == "no"), int(row[5] != "007")] for row in shell.rows[1:]]
    shell.write("t.csv", [["bill", "mass", "a", "b"], *rows])
    assert "multi-label" in shell.run("fit t.csv -t a -t b -o m").stdout
    header, *predicted = shell.table("predict m t.csv --probabilities")
    assert header == ["prediction_a", "prediction_b", "probability_a", "probability_b"]
    assert [int(row[0]) for row in predicted] == [row[2] for row in rows]
    shell.run("report m t.csv -o page.html")
    assert "Each target" in shell.page("page.html").text


def test_a_model_from_the_command_line_takes_a_data_frame_in_python(shell):
    frame = pd.read_csv("birds.csv", dtype={"kind": str})
    model = jointfit.load("birds.model")
    assert model.predict(frame).tolist() == frame["kind"].tolist()
    assert "linear" in model.explain()


def test_models_saved_from_python_are_matched_by_name_or_by_position(shell):
    frame = pd.read_csv("birds.csv", dtype={"kind": str}).dropna(subset="Bill length")
    frame["kind"] = frame["kind"].factorize()[0]
    numbers = frame[["Bill length", "row"]]
    model = jointfit.TraceNormClassifier(alpha_ratio=0.1)
    for estimator, X, columns in (
        (model, numbers, ["row", "isle", "Bill length", "kind"]),
        (model, numbers.to_numpy(), ["Bill length", "kind", "row"]),
        (make_pipeline(TfidfVectorizer(), model), frame["note"], ["kind", "note"]),
    ):
        jointfit.save(estimator.fit(X, frame["kind"]), "m")
        frame[columns].to_csv("t.csv", index=False)
        predicted = [int(row[1]) for row in shell.table("predict m t.csv --keep kind")[1:]]
        assert predicted == estimator.predict(X).tolist()
        shell.run("report m t.csv -t kind -o page.html")
        assert f"{estimator.score(X, frame['kind']):.1%}" in shell.page("page.html").text
        assert "label: int64" in shell.run("export m -o m.onnx").stdout
    assert "takes 1 by position" in shell.fail("predict m t.csv")


def test_labels_and_names_stay_text_in_the_page_the_plots_and_a_spreadsheet(shell):
    names = {"007": "=1+1", "no": "<script>x()</script>", "1.50": r"$\bad{$ 辰", "kind": "<b>&amp;"}
    shell.rows[0][2] = "$a^$"
    shell.write("t.csv", [[*row[:5], names[row[5]]] for row in shell.rows])
    shell.run(f"fit t.csv -t '<b>&amp;' {QUICK} -o m")
    assert not shell.run("report m t.csv -o page.html").stderr
    page = shell.page("page.html")
    assert not page.tags & {"script", "b", "link"}
    assert "<b>&amp;" in page.text
    assert {"=1+1", "<script>x()</script>", r"$\bad{$ 辰", "$a^$"} <= set(page.drawn)
    shell.rows[0][0], shell.rows[1][0], shell.rows[2][0] = "@id", "-2+3", "-1.5"
    shell.write("t.csv", shell.rows)
    table = shell.table("predict m t.csv --keep @id")
    assert [row[0] for row in table[:3]] == ["'@id", "'-2+3", "-1.5"]
    assert {row[1] for row in table[1:]} == {"'=1+1", "<script>x()</script>", r"$\bad{$ 辰"}


@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        ("fit birds.csv -t knd -o m", "birds.csv: .*'knd'. Did you mean 'kind'"),
        ("fit birds.csv -t kind --drop isel -o m", "Did you mean 'isle'"),
        ("fit birds.csv -o m", "--target"),
        ("fit absent.csv -t kind -o m", "absent.csv"),
        ("fit birds.csv -t kind -o absent/m", "no folder 'absent'"),
        ("fit birds.csv -t kind -o birds.csv", "also an input"),
        ("fit birds.csv -t kind -t isle -o m", "'kind' is not numeric"),
        ("fit birds.csv -t isle --task regression -o m", "column 'isle'.*--task"),
        ("fit birds.csv -t kind --steps 'PCA(2), Ridge()' --task classification -o m", "--task"),
        ("fit birds.csv -t kind --steps 'Linear(999), SVC()' -o m", "birds.csv: .*n_components"),
        ("fit birds.csv -t kind --steps 'RFB(2), SVC()' -o m", "--steps: RFB is no estimator"),
        ("fit birds.csv -t kind --steps 'PCA(2), svc()' -o m", "Did you mean SVC"),
        ("fit birds.csv -t kind --steps 'PCA(2' -o m", "cannot be read"),
        ("fit birds.csv -t kind --steps 'PCA(size=2), SVC()' -o m", "--steps: .*size"),
        ("fit birds.csv -t kind --estimator SVC -o m", "--steps"),
        ("fit birds.csv -t kind --encoding klingon -o m", "--encoding"),
        ("predict birds.model few.csv", "few.csv: there is no column 'mass'"),
        ("predict birds.csv birds.csv", "birds.csv: this is no jointfit model"),
        ("predict cut.model birds.csv", "cut.model: .*truncated"),
        ("export birds.model --max-bytes 99 -o m.h", "birds.model: .*size limit.*--max-bytes"),
        ("report birds.model few.csv -o m", "no column 'mass'"),
    ],
)
def test_a_mistake_gets_one_line_with_the_remedy(shell, line, pattern):
    shell.write("few.csv", [[*row[:2], *row[3:]] for row in shell.rows])
    shell.write("cut.model", Path("birds.model").read_bytes()[:999])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.search(pattern, shell.fail(line))
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "code",
    [
        "open('made', 'w')",
        "PCA(open('made', 'w'))",
        "__import__('os').mkdir('made')",
        "PCA([open('made', 'w') for x in [1]])",
        "PCA(**{'a': open('made', 'w')})",
        "FunctionTransformer(lambda X: open('made', 'w')), SVC()",
        "save(PCA(), 'made')",
    ],
)
def test_steps_never_run_code(shell, code):
    assert "--steps" in shell.fail(f'fit birds.csv -t kind -o m --steps "{code}"')
    assert not Path("made").exists()


def test_a_type_that_is_not_trusted_is_named_with_its_flag(shell):
    shell.run("fit birds.csv -t kind --drop note --steps 'PCA(2), KNeighborsClassifier()' -o m")
    flags = re.search(r"\((--trust .*) on the command", shell.fail("predict m birds.csv"))[1]
    assert len(shell.table(f"predict m birds.csv {flags}")) == 61
