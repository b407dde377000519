import re
import subprocess
import sys

import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from matplotlib.image import imread
from sklearn.linear_model import LogisticRegression

from jointfit.cli import demo_budget, demo_text, main
from jointfit.cli.outputs import check_output


def test_the_demo_ships_c_classifies_text_and_draws_a_map(tmp_path):
    picture = tmp_path / "maps.png"
    result = CliRunner().invoke(main, ["demo", "-o", str(picture)], catch_exceptions=False)
    rows = re.findall(r" ([\d.]+)% +([\d,]+) +[\d.]+\n", result.output)
    errors, sizes = zip(*[(float(a), int(b.replace(",", ""))) for a, b in rows], strict=True)
    # Each budget's row is followed by a far larger peer's, and by one that is a little larger.
    for row, budget in (0, 2048), (3, 8192):
        assert sizes[row] <= budget < sizes[row + 2] < sizes[row + 1]
        assert errors[row] < errors[row + 2]
    ours, forest = map(float, re.findall(r": ([\d.]+)% wrong", result.output))
    assert ours < 10 < forest
    assert "int motor_push(" in (tmp_path / "maps-motor.h").read_text()
    assert "-> asyncio" in result.output
    assert "int digits_predict(" in (tmp_path / "maps-digits.h").read_text()
    assert "Compiled and run as C" in result.output
    sequential, joint = map(float, re.findall(r"  \w+ test error: ([\d.]+)%", result.output))
    assert joint < sequential - 15
    assert imread(picture).std() > 0
    check_output(picture, "picture", force=False)  # a second run may replace it


def test_without_a_compiler_the_demo_writes_the_c_and_says_that_it_was_not_run(
    tmp_path, monkeypatch, capsys, hidden_classes
):
    X, y, *_ = hidden_classes
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.warns(UserWarning, match="not checked"):
        demo_budget.write_c(LogisticRegression().fit(X, y), X, tmp_path / "digits.h")
    assert "no compiler" in capsys.readouterr().out
    assert "int digits_predict(" in (tmp_path / "digits.h").read_text()


def test_the_demo_leaves_the_text_out_where_python_has_no_sources(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo_text.sysconfig, "get_path", lambda name: str(tmp_path))
    demo_text.run(Figure().subplots())
    assert "left out" in capsys.readouterr().out


def test_the_demo_refuses_a_missing_folder_before_it_trains(tmp_path):
    result = CliRunner().invoke(main, ["demo", "-o", str(tmp_path / "absent" / "maps.png")])
    assert result.exit_code == 2
    assert "no folder" in result.output


def test_the_command_line_starts_without_numerical_libraries():
    code = "import sys, jointfit.cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
