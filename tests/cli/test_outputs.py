import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from zipfile import ZipFile

import pytest

FIT = "fit birds.csv -t kind --steps RidgeClassifier"
PREDICT = "predict birds.model birds.csv --keep row --probabilities"


@pytest.mark.parametrize(
    ("command", "output", "mine"),
    [
        (FIT, "b.csv", "b.csv"),
        *((PREDICT, name, name) for name in ("b.csv", "b.tsv.gz", "b.parquet")),
        ("report birds.model birds.csv", "index.html", "index.html"),
        ("export birds.model", "m.onnx", "m.onnx"),
        ("export birds.model", "sensor.c", "sensor.h"),
        ("export birds.model", "sensor.c", "sensor.c"),
    ],
)
def test_only_a_file_that_jointfit_wrote_is_replaced_unless_forced(
    shell, command, output, mine, monkeypatch
):
    monkeypatch.setattr(import_module("jointfit.cli.report"), "pictures_for", lambda subject: [])
    monkeypatch.setenv("CC", "no-such-compiler")
    shell.write(mine, "prediction,truth\n1,2\n")
    assert f"'{mine}' exists" in (message := shell.fail(f"{command} -o {output}"))
    assert "--force" in message
    assert Path(mine).read_text() == "prediction,truth\n1,2\n"
    assert {path.name for path in Path().iterdir()} == {"birds.csv", "birds.model", mine}
    shell.run(f"{command} -o {output} --force")
    assert b"truth" not in Path(mine).read_bytes()
    shell.run(f"{command} -o {output}")


def test_a_file_of_another_kind_or_another_programs_archive_is_kept(shell):
    shell.write("other.model", Path("birds.model").read_bytes())
    assert "no table of predictions" in shell.fail(f"{PREDICT} -o other.model")
    with ZipFile("web.zip", "w") as archive:
        archive.writestr("model.json", '{"format": "layers-model"}')
    assert "no model that jointfit wrote" in shell.fail(f"{FIT} -o web.zip")
    shell.write("demo-digits.h", "/* mine */")
    assert "'demo-digits.h' exists" in shell.fail("demo -o demo.png")


def test_an_input_is_kept_even_when_forced(shell):
    Path("link.h").symlink_to("birds.model")
    for line in f"{FIT} -o birds.csv", "export birds.model -o link.c":
        assert "also an input" in shell.fail(f"{line} --force")


@pytest.mark.parametrize("name", ["m.js", "m.cpp", "m"])
def test_an_unknown_ending_is_refused(shell, name):
    assert ".onnx" in shell.fail(f"export birds.model -o {name}")
    assert not Path(name).exists()


@pytest.mark.skipif(sys.platform == "win32", reason="there a terminated process runs no handler")
def test_a_terminated_save_leaves_the_old_file_and_nothing_else(tmp_path):
    code = """if True:
        import signal, sys
        from jointfit.io.atomic import replacing
        with replacing(sys.argv[1]) as stream:
            stream.write(b"new")
            signal.raise_signal(signal.SIGTERM)
    """
    (path := tmp_path / "model").write_text("old")
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -signal.SIGTERM
    assert [(one, one.read_text()) for one in tmp_path.iterdir()] == [(path, "old")]
