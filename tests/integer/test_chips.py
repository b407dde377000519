"""The C on the four chips, under emulators. Each test is skipped without its tools."""

import re
import shutil
import subprocess
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import jointfit
from benchmarks.budget import corpus, unknown_prices
from benchmarks.io import boards
from jointfit.cli import main
from jointfit.export import c, program_of
from jointfit.export.check import answers
from jointfit.integer.budget import CHIPS
from jointfit.stages import RBF, Dense, Linear, Pooled

GUIDE = (Path(__file__).parents[2] / "docs" / "firmware.md").read_text()
KINDS = [("pixels", "classes"), ("dates", "two classes"), ("counts", "numbers"), ("gaps", "labels")]
integer_model = cache(corpus.integer_model)
rare_model = cache(corpus.rare_model)
mixed_model = cache(corpus.mixed_model)
model_of = cache(unknown_prices.model_of)


@pytest.fixture(params=CHIPS)
def chip(request):
    if not boards.is_installed(request.param):
        pytest.skip(f"no tools for {request.param}")
    return request.param


def assert_within(run, cost):
    assert run.flash <= cost.flash
    assert run.stack + run.static <= cost.ram
    assert run.instructions.max() <= cost.instructions


@pytest.mark.parametrize("seed", range(len(KINDS) + 2))
def test_an_integer_model_answers_as_in_python_within_its_cost(seed, chip):
    is_rare = seed >= len(KINDS)  # trees on axes, and then sums of 16 bits
    model, X = rare_model(4996 + seed) if is_rare else integer_model(5000 + seed, *KINDS[seed])
    source, X = (
        c.Source(program_of(model, X), "model"),
        corpus.hard_rows(X, np.random.default_rng(0)),
    )
    run, wanted = (
        boards.run_source(chip, source, X, as_pair=seed == 3),
        answers(source.program, X)["predict"],
    )
    if source.program.gives_index("predict"):
        assert_array_equal(run.status, wanted[:, 0])
    elif source.bound_method == "predict_int":
        assert_array_equal(run.outputs * model._integer.unit, wanted)
    else:
        assert_array_equal(run.outputs, wanted.astype(np.float32))
    assert_within(run, cost := source.cost(chip))
    if chip == "cortex-m0":
        assert cost == model.cost_
        assert cost.flash - run.flash <= max(100, run.flash / 10)


@pytest.mark.parametrize("seed", [5001, 5002])
def test_a_detector_and_a_guard_answer_as_in_python_within_their_cost(seed, chip):
    model, X = model_of(seed)
    source = c.Source(program_of(model, X), "model")
    run = boards.run_source(chip, source, X := corpus.hard_rows(X, np.random.default_rng(0)))
    assert_array_equal(run.status, answers(source.program, X)["predict"][:, 0])
    assert (run.status == (0 if seed % 2 else -2)).any()
    assert_within(run, source.cost(chip))


def test_a_model_in_floats_answers_within_its_cost_and_keeps_its_data_out_of_ram(chip):
    X, y = load_wine(return_X_y=True)
    steps = [StandardScaler(), RBF(2, n_centers=9), LogisticRegression()]
    model = jointfit.JointClassifier(steps, max_iter=0, random_state=0).fit(X, y)
    source = c.Source(program_of(model, X), "model")
    run = boards.run_source(chip, source, X[::30], "predict_proba")
    assert_allclose(run.outputs, model.predict_proba(X[::30]), atol=1e-3)
    assert run.static < source.n_bytes / 4
    assert_within(boards.run_source(chip, source, X[::30]), source.cost(chip))


@pytest.mark.parametrize("seed", [3, 12])
def test_a_model_in_both_integers_and_floats_answers_within_its_cost(seed, chip):
    model, X = mixed_model(seed)
    source = c.Source(program_of(model, X), "model")
    run = boards.run_source(chip, source, X := source.program.sample[:4])
    found = run.status[:, None] if source.program.has_labels else run.outputs
    assert_allclose(found, answers(source.program, X)["predict"], rtol=2e-3)
    assert_within(run, source.cost(chip))


@pytest.mark.parametrize("kind", ["no division", "many windows"])
def test_the_cost_of_floats_counts_what_a_routine_brings_and_every_window(kind):
    if not boards.is_installed("cortex-m0"):
        pytest.skip("no tools for a Cortex-M0")
    X = np.random.default_rng(0).normal(size=(30, 2 if kind == "no division" else 300))
    stage = RBF(1, n_centers=3) if kind == "no division" else Pooled(Dense(8), shape=(300, 1))
    model = jointfit.JointRegressor([stage, Linear()], max_iter=0, random_state=0).fit(X, X[:, 0])
    source = c.Source(program_of(model, X), "model")
    assert_within(boards.run_source("cortex-m0", source, X[:2]), source.cost("cortex-m0"))


def test_names_are_found_and_read_in_program_memory(chip):
    table = pd.DataFrame({"season": ["Été", "hiver"] * 20})
    model = jointfit.JointClassifier(budget=99, random_state=0).fit(table, ["warm", "cold"] * 20)
    label = "model_predict((float[]){model_category_0((const char *)row)})"
    call = f"model_self_test() + JOINTFIT_UINT8(*JOINTFIT_STRING(model_classes[{label}]))"
    rows = np.array([" éTÉ ".encode(), b"HIVER"], "S12")
    run = boards.measure(chip, {"model.h": jointfit.to_c(model, table)}, call, rows)
    assert (bytes(run.status.tolist()), run.static) == (b"wc", 4 * (chip == "avr"))


def test_a_label_needs_no_library_routine(tmp_path):
    if not shutil.which("arm-none-eabi-gcc"):
        pytest.skip("no compiler for a Cortex-M0")
    model, X = integer_model(5000, *KINDS[0])
    call = "int run(const float *x) { return model_predict(x); }"
    (tmp_path / "a.c").write_text(jointfit.to_c(model, X) + call)
    build = "arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb -Os -nostdlib -e run a.c"
    assert subprocess.run(build.split(), cwd=tmp_path, check=False).returncode == 0


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """A folder with what the guide's jointfit commands write, and with its listings."""
    folder = tmp_path_factory.mktemp("guide")
    load_wine(as_frame=True).frame.to_csv(folder / "wine.csv", index=False)
    for text, name in re.findall(r"```\w+\n(/\* (\S+) \*/.*?)```", GUIDE, re.DOTALL):
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for line in re.findall(r"^jointfit (.*)", GUIDE, re.MULTILINE):
            assert CliRunner().invoke(main, line.split()).exit_code == 0
    return folder


def printed_by(tool, folder, *more):
    if not all(map(shutil.which, (tool, *more))):
        pytest.skip(f"no {tool}")
    (commands,) = re.findall(rf"```console\n({tool} .*?)```", GUIDE, re.DOTALL)
    return subprocess.check_output(["sh", "-ec", commands], cwd=folder, text=True).split()


def test_the_guide_builds_for_an_uno_with_nothing_in_ram(guide):
    assert printed_by("avr-gcc", guide)[7:9] == ["0", "0"]


def test_the_guide_builds_for_a_cortex_m0_within_the_budget(guide):
    assert 0 < int(printed_by("arm-none-eabi-gcc", guide)[6]) <= 1536


def test_the_guide_runs_in_webassembly(guide):
    assert printed_by("clang", guide, "wasm-ld", "node") == ["0"]


def test_the_arduino_library_has_the_layout_that_the_ide_installs_and_its_sketch_builds(guide):
    with ZipFile(guide / "Wine.zip") as archive:
        archive.extractall(guide / "libraries")
        names = "library.properties", "src/Wine.h", "src/Wine.c", "examples/Predict/Predict.ino"
        assert archive.namelist() == [f"Wine/{name}" for name in names]
    if not shutil.which("arduino-builder"):
        pytest.skip("no arduino-builder")
    build = (
        "arduino-builder -hardware /usr/share/arduino/hardware "
        "-hardware /usr/share/arduino-builder -tools /usr/bin "
        "-libraries libraries -fqbn arduino:avr:uno "
        "-prefs compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__ "
        f"libraries/Wine/{names[-1]}"
    )
    assert "Sketch uses" in subprocess.check_output(build.split(), cwd=guide, text=True)
