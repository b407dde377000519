"""Models of sequences on the four chips, under emulators. A test is skipped without its tools."""

import re
import subprocess
from functools import cache
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pytest
from numpy.testing import assert_array_equal

from benchmarks.io import boards
from benchmarks.signals import prices
from jointfit.export import c, program_of
from jointfit.export.c import arduino, harness
from jointfit.integer.budget import CHIPS

made_up = cache(prices.made_up)
# Stands in for the Arduino core.
CORE = """#define F(text) text
struct __FlashStringHelper;
struct { void begin(int) {} template <class T> void println(T) {} } Serial;
"""


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("seed", [5001, 5002])
def test_every_way_to_call_a_model_answers_as_in_python_within_its_cost(seed, chip):
    if not boards.is_installed(chip):
        pytest.skip(f"no tools for {chip}")
    model, X = made_up(seed)
    runs = [*prices.runs(model, X, [chip])]
    assert len(runs) > 1
    for _, usage, run in runs:
        assert_array_equal(run.status, model.predict(X[:2]))
        assert all(
            value <= getattr(usage.on(chip), name) for name, value in prices.figures(run).items()
        )


@pytest.mark.usefixtures("compiler")
def test_the_arduino_example_streams(tmp_path):
    model, X = made_up(5001)
    library = arduino.library(c.Source(program_of(model, X), "motion"), "Motion")
    ZipFile(BytesIO(library)).extractall(tmp_path)
    sketch = (tmp_path / "Motion/examples/Predict/Predict.ino").read_text()
    assert "motion_predict_stream(&stream)" in sketch
    (tmp_path / "sketch.cpp").write_text(CORE + sketch)
    command = [*harness.compiler(), "-IMotion/src", "-c", "sketch.cpp", "Motion/src/Motion.c"]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_the_guides_interrupt_builds_for_an_uno_within_its_budget(tmp_path, monkeypatch):
    if not boards.is_installed("avr"):
        pytest.skip("no tools for avr")
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "signals.md").read_text()
    python, main, commands = (
        re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1]
        for kind in ("python", "c", "console")
    )
    exec(python, {})
    Path("motion.c").write_text(main)
    sizes = subprocess.check_output(["sh", "-ec", commands], text=True).split()[6:9]
    text, data, bss = map(int, sizes)
    assert text < 4096 + 300  # the vectors, the handler and main
    assert data == 0 < bss < 512
