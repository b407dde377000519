"""Python, C and ONNX give one answer, which is near that of the same weights in floats."""

import subprocess
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import jointfit
from benchmarks.budget import corpus
from jointfit.export import c, program_of
from jointfit.export.c import harness
from jointfit.export.check import answers
from jointfit.graph.quantized import Grid
from jointfit.integer import arrays, functions
from jointfit.integer.packing import Packed
from jointfit.integer.rounding import Branch
from jointfit.maps import Affine, ClassScores, SoftAssignment

STRICT = (
    "-O1 -Wall -Wextra -Wconversion -Wshadow -Werror -pedantic "
    "-fsanitize=address,undefined -fno-sanitize-recover=all"
)
# Each kind of input meets two kinds of target.
KINDS = [*zip(corpus.INPUTS * 2, corpus.TARGETS * 3, strict=False)]


def test_the_fixed_point_functions_are_near_the_real_ones():
    x = np.arange(-20_000.0, 20_000)[None]
    assert_allclose(functions.tanh(arrays, x) / 4096, np.tanh(x / 4096), atol=2e-3)
    x = np.arange(2000.0)[None]
    assert_allclose(functions.decay(arrays, x, 20), 2 ** (20 - x / 256), rtol=4e-3)
    assert not functions.decay(arrays, x + 21 * 256, 20).any()
    x = np.unique(np.geomspace(1, 2**30, 3000).round())[None]
    assert_allclose(functions.log2(arrays, x) / 1024, np.log2(x) - 0.043, atol=0.045)
    assert_array_equal(functions.log2(arrays, 2.0 ** np.arange(31)), 1024 * np.arange(31))


@pytest.mark.parametrize(
    ("values", "bits"), [([7, 7, 7], 0), ([4, 5, 6], 0), ([-64, 0, 128], 2), ([0, 1, 2, 4, 5], 1)]
)
def test_a_vector_takes_the_bits_in_which_its_entries_differ(values, bits):
    packed = Packed.of(np.array(values))
    assert packed.bits == bits
    positions = np.arange(len(values))
    assert_array_equal(
        packed.least + (packed.codes << packed.shift) + packed.slope * positions, values
    )


def assert_all_agree(model, X, is_exact=True):
    assert "computes in integers" in model.explain().replace("\n", " ")
    source, hard = (
        c.Source(program_of(model, X), "model"),
        corpus.hard_rows(X, np.random.default_rng(0)),
    )
    assert source.n_bytes == model.n_bytes_
    for rows, found in zip((X, hard), harness.run(source, [X, hard], STRICT.split()), strict=True):
        wanted = answers(source.program, rows)
        if is_exact:
            assert_array_equal(found["predict"], wanted["predict"].astype(np.float32))
        for method, values in wanted.items():
            assert_allclose(*(one.clip(-1e38, 1e38) for one in (found[method], values)), 1e-4, 1e-5)
    jointfit.to_onnx(model, hard)
    return source


@pytest.mark.parametrize(
    ("seed", "parts"),
    [
        (0, {"axes", "buffer"}),
        (8, {"axes", "lazy_trees", "plain_input"}),
        (11, {"narrow"}),
        (12, {"logarithm"}),
    ],
)
def test_c_and_onnx_equal_python_for_the_rarer_layers(seed, parts, compiler):
    assert parts <= {*assert_all_agree(*corpus.rare_model(seed)).usage("predict").parts}


@pytest.mark.parametrize(("seed", "kinds"), [*enumerate(KINDS)])
def test_c_and_onnx_equal_python_on_ordinary_and_extreme_rows(seed, kinds, compiler):
    model, X = corpus.integer_model(seed, *kinds)
    assert_all_agree(model, X, is_exact=kinds[1] != "rate")  # whose exponential is in floats

    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    ours, floats = (getattr(one, method)(X) for one in (model, model.to_pipeline()))
    assert (
        np.median(abs(ours - floats), axis=0)
        <= 0.02 * floats.std(axis=0) + 1e-3 * (method != "predict")
    ).all()


def run(tmp_path, header, main):
    (tmp_path / "model.h").write_text(header)
    (tmp_path / "main.c").write_text(
        f'#include <stdio.h>\n#include "model.h"\nint main(void) {{ {main} }}\n'
    )
    subprocess.run(
        [*harness.compiler(), *STRICT.split(), "main.c", "-lm"], cwd=tmp_path, check=True
    )
    return np.array(subprocess.check_output([tmp_path / "a.out"]).split(), float)


def test_the_plain_reader_rounds_up_and_saturates_every_kind_of_float(tmp_path, compiler):
    model, X = corpus.rare_model(8)
    reader, powers = model._integer.reader, np.float32(2) ** np.arange(-149, 128, dtype="f")
    sizes = np.concatenate([powers, *(np.nextafter(powers, np.float32(to)) for to in (0, np.inf))])
    x = np.concatenate([sizes, -sizes, X[:, 0], [np.inf, -np.inf, np.nan]], dtype="f")
    main = f"""const uint32_t bits[] = {{{", ".join(map("{}u".format, x.view(np.uint32)))}}};
        for (int k = 0; k < {len(x)}; k++) {{
            float x[MODEL_N_FEATURES] = {{0}};
            jf_model_row row = {{x, 0}};
            memcpy(x + {reader.column[0]}, bits + k, 4);
            const int value = jf_model_read(&row, 0);
            printf("%d %d ", value, row.is_refused);
        }}"""
    header = c.Source(program_of(model, X), "model").single_header()
    values, is_refused = run(tmp_path, header, main).reshape(-1, 2).T
    wanted = np.ceil(np.ldexp(x[:-3].astype(float), reader.exponent[0]))
    assert_array_equal(values[:-3], wanted.clip(reader.low[0], reader.high[0]))
    assert_array_equal(is_refused, ~np.isfinite(x))


@pytest.mark.parametrize("targets", ["classes", "labels", "number"])
def test_rows_of_whole_numbers_get_the_same_answers_without_floats(targets, tmp_path, compiler):
    model, X = corpus.integer_model(1, "counts", targets)
    X = corpus.hard_rows(X, np.random.default_rng(0)).astype(int)
    wanted = model.predict(X)
    rows = ", ".join("{" + ", ".join(map(str, row)) + "}" for row in X)
    unit = "ldexp(1, -MODEL_OUTPUT_SHIFT)" if targets == "number" else "1.0"
    call = f"""int32_t y[MODEL_N_OUTPUTS];
        model_predict_int(x[k], y);
        for (int j = 0; j < MODEL_N_OUTPUTS; j++) printf("%.17g ", y[j] * {unit});"""
    call = 'printf("%d ", model_predict_int(x[k]));' if targets == "classes" else call
    main = f"""const int16_t x[][MODEL_N_FEATURES] = {{{rows}}};
        for (int k = 0; k < {len(X)}; k++) {{ {call} }}"""
    assert_array_equal(run(tmp_path, jointfit.to_c(model, X), main), wanted.ravel())


@pytest.mark.parametrize(("budget", "inputs"), [*product([600, None], ["pixels", "dates"])])
def test_the_self_test_passes_until_a_constant_is_changed(budget, inputs, tmp_path, compiler):
    X, y = corpus.rows_of(np.random.default_rng(0), inputs, "number")
    model = jointfit.JointRegressor(budget=budget, max_time=0, random_state=0).fit(X, y)
    header, main = jointfit.to_c(model, X), 'printf("%d", model_self_test());'
    assert run(tmp_path, header, main) == 0
    start = header.index("*/\n    {", header.index("} model_data")) + len("*/\n    {")
    end = min(header.index(mark, start) for mark in ",}")
    changed = "1e6f" if header[end - 1] == "f" else str(int(header[start:end]) ^ 1)
    assert run(tmp_path, header[:start] + changed + header[end:], main) != 0


def test_the_self_test_shows_no_cell_of_the_sample():
    X = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    header = jointfit.to_c(jointfit.JointRegressor(budget=99, max_time=0).fit(X, X[:, 0]), X[:1])
    assert not any(f"{cell!s}f" in header for cell in X.flat)


def test_distances_keep_their_meaning_at_any_sharpness():
    """The steps between levels are rounded to a byte, in a unit that follows gamma."""
    random = np.random.default_rng(0)
    axes, centres = (
        Grid.symmetric(8).coded(random.normal(size=(n, 6)), np.full((1, 6), 0.02)) for n in (6, 9)
    )
    whole = random.integers(-400, 400, (50, 6)).astype(float)
    for gamma in np.geomspace(1, 2, 300):
        branch = Branch(whole, whole / 256, np.full(6, 1 / 256), np.full(6, 512.0))
        scores = ClassScores(np.arange(9), 9, is_nearest=True)
        branch.extend(
            [Affine(axes, np.zeros(6), np.zeros(6)), SoftAssignment(centres, gamma), scores]
        )
        distances = cdist(whole / 256 @ np.asarray(axes), np.asarray(centres), "sqeuclidean")
        assert_allclose(-branch.whole * branch.unit, gamma * distances, rtol=0.03, atol=0.05)
