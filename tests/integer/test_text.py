"""Models of one text, in integers: on this machine, and on the four chips where their tools are."""

import shutil
import subprocess
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jointfit
from benchmarks.io import boards
from jointfit.export import c, program_of
from jointfit.export.c import harness
from jointfit.integer.budget import CHIPS

RANDOM = np.random.default_rng(0)
WORDS = np.array(
    ["".join(RANDOM.choice([*"abcdeéжз好!"], size)) for size in RANDOM.integers(2, 6, 120)]
)
Y = np.arange(400) % 20
TEXTS = [
    f"{WORDS[k + 20 * RANDOM.integers(2)]} {' '.join(RANDOM.choice(WORDS[40:], 2))}" for k in Y
]
ODD = [
    "",
    "?",
    "E\u0301Ж",
    " ".join(WORDS),
    "!a" * 50,
    " ".join(WORDS).encode()[:100].decode(errors="ignore"),
]
CASES = {
    "classes": (jointfit.JointClassifier, Y),
    "two classes": (jointfit.JointClassifier, Y < 10),
    "labels": (jointfit.JointClassifier, 1 * (Y[:, None] % [2, 3, 5] == 0)),
    "numbers": (jointfit.JointRegressor, 1e3 + 0.1 * Y),
}


@cache
def fitted(case, budget=700):
    kind, y = CASES[case]
    return kind(budget=budget, validation_fraction=0.2, random_state=0).fit(TEXTS, y)


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("case", CASES)
def test_c_and_onnx_give_pythons_integers_which_follow_the_floats(case):
    model, X = fitted(case), np.array([*TEXTS[:40], *ODD], object)
    source = c.Source(program_of(model, X), "model")
    assert source.is_integer
    assert source.n_bytes == model.n_bytes_
    flags = ["-Wall", "-Wextra", "-Wconversion", "-Werror", "-fsanitize=undefined"]
    (found,) = harness.run(source, [X], [*flags, "-fno-sanitize-recover=all"])
    method = "predict" if case == "numbers" else "decision_function"
    ours, floats = (
        getattr(one, method)(X).reshape(len(X), -1) for one in (model, model.to_pipeline())
    )
    assert_allclose(found[method], ours, rtol=2e-7)
    assert_allclose(found["transform"], model.transform(X), rtol=1e-5, atol=1e-6)
    assert_allclose(ours, floats, atol=0.1 * floats.std())
    jointfit.to_onnx(model, X)  # which raises if it differs


@pytest.mark.parametrize("chip", CHIPS)
def test_labels_are_pythons_within_the_cost(chip):
    if not boards.is_installed(chip):
        pytest.skip(f"no tools for {chip}")
    model, X = fitted("classes"), np.array([*TEXTS[:9], *ODD[:3], *ODD[4:]], object)
    source = c.Source(program_of(model, X), "model")
    run, cost = boards.run_source(chip, source, X), source.cost(chip)
    assert_array_equal(run.status, model.predict(X))
    assert 0.85 * cost.flash <= run.flash <= cost.flash
    assert run.stack + run.static <= cost.ram
    assert run.instructions.max() <= cost.instructions


def test_a_label_needs_no_library_routine(tmp_path):
    if not shutil.which("arm-none-eabi-gcc"):
        pytest.skip("no compiler for a Cortex-M0")
    header = c.Source(program_of(fitted("classes"), TEXTS), "model").single_header()
    (tmp_path / "a.c").write_text(header + "int run(const char *x) { return model_predict(x); }")
    build = "arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb -Os -nostdlib -e run a.c"
    assert subprocess.run(build.split(), cwd=tmp_path, check=False).returncode == 0


@pytest.mark.parametrize("limit", [{"flash": 4000}, {"data": 9999, "ram": 440}], ids=str)
def test_the_terms_fill_whichever_limit_binds(limit):
    budget = jointfit.Budget(**limit)
    assert 0.95 < fitted("classes", budget).cost_.load(budget.limits) <= 1


@pytest.mark.usefixtures("compiler")
def test_the_only_text_of_a_table_is_read_in_integers_too():
    frame = pd.DataFrame({"empty": np.nan, "text": TEXTS})
    model = jointfit.JointClassifier(budget=500, validation_fraction=0.2, random_state=0)
    assert "Labels need no floating-point" in jointfit.to_c(model.fit(frame, Y), frame[:20])
