"""What one training row alone has must not reach the files that people pass on."""

import warnings
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import jointfit
from jointfit.cli import main
from jointfit.features.terms import Terms
from jointfit.stages import RBF

Y = np.arange(60) % 2
PEOPLE = pd.DataFrame(
    {
        "note": [f"please {('thank', 'refund')[y]} card secret{at}" for at, y in enumerate(Y)],
        "email": [f"secret{at}@a.org" if at < 20 else f"office{at % 3}@a.org" for at in range(60)],
        "name": [f"secret{at}a secret{at}b" for at in range(60)],
    }
)


def unpacked(content):
    if not is_zipfile(BytesIO(content)):
        return content
    with ZipFile(BytesIO(content)) as archive:
        return b"".join(unpacked(archive.read(name)) for name in archive.namelist())


def assert_discreet(content):
    assert b"secret" not in unpacked(content)
    assert b"refund" in unpacked(content) or b"office1" in content


@pytest.mark.parametrize("X", [PEOPLE, PEOPLE["note"].tolist()], ids=["table", "texts"])
def test_a_model_from_python_holds_no_word_or_category_of_a_single_row(X, tmp_path):
    model = jointfit.JointClassifier(max_iter=0, max_time=0, random_state=0).fit(X, Y)
    jointfit.save(model, tmp_path / "model")
    assert_discreet((tmp_path / "model").read_bytes())


@pytest.mark.parametrize("options", ["--steps LogisticRegression --text name", "--budget 1KiB"])
def test_nor_do_the_files_of_the_command_line(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", "no-such-compiler")
    PEOPLE.assign(y=Y).to_csv("t.csv", index=False)
    fit = f"fit t.csv -t y {options} -o m"
    for line in fit, "export m -o m.h", "export m -o m.onnx":
        result = CliRunner().invoke(main, line.split())
        assert result.exit_code == 0, result.stderr
        assert_discreet(Path(line.split()[-1]).read_bytes())


def test_terms_are_those_of_two_or_more_texts():
    parts = {"a", " a", "a ", "b", " b", "b "}
    assert {*Terms().fit(["a b c c", "a b d", ""]).terms_} == {" a ", " b ", " a b ", *parts}
    with pytest.raises(ValueError, match="No word occurs in two texts"):
        Terms().fit(["a a", "b"])


@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ([TfidfVectorizer(min_df=2), SVC()], "SVC"),
        ([TfidfVectorizer(min_df=2), KNeighborsClassifier(1)], "KNeighborsClassifier"),
        ([TfidfVectorizer(min_df=2), RBF(random_state=0)], "RBF"),
        ([TfidfVectorizer(), LogisticRegression()], "TfidfVectorizer"),
        ([TfidfVectorizer(min_df=2), SVC(kernel="linear")], None),
    ],
)
def test_an_export_says_which_of_the_users_steps_holds_training_data(steps, name):
    texts = [f"{('thank', 'refund')[y]} you" for y in Y]
    model = make_pipeline(*steps).fit(texts, Y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        jointfit.to_onnx(model, texts)
    said = [str(one.message).partition(" keeps")[0] for one in caught]
    assert said == ([f"The export holds training data: its {name}"] if name else [])
