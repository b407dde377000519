import re
import subprocess
import sys

from click.testing import CliRunner
from matplotlib.image import imread

from jointfit.cli import main


def test_the_demo_beats_the_sequential_fit_and_draws_both_maps(tmp_path):
    picture = tmp_path / "maps.png"
    result = CliRunner().invoke(main, ["demo", "-o", str(picture)], catch_exceptions=False)
    sequential, joint = map(float, re.findall(r"  \w+ test error: ([\d.]+)%", result.output)[:2])
    assert joint < sequential - 5
    assert imread(picture).std() > 0


def test_the_demo_refuses_a_missing_folder_before_it_trains(tmp_path):
    result = CliRunner().invoke(main, ["demo", "-o", str(tmp_path / "absent" / "maps.png")])
    assert result.exit_code == 2
    assert "no folder" in result.output


def test_the_command_line_starts_without_numerical_libraries():
    code = "import sys, jointfit.cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
