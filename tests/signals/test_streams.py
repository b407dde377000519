"""The C of models of sequences: a stream agrees with Python on every window, to the bit."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVR

from jointfit import (
    Budget,
    JointClassifier,
    JointOutlierDetector,
    JointRegressor,
    load,
    save,
    to_c,
    to_onnx,
)
from jointfit.export.c import harness
from jointfit.stages import Codebook, Constrained, Dense, Filters, Linear, Pooled

# Pushes all samples, and prints the answer after each.
MAIN = """
#include <stdio.h>
#include "model.h"
int main(void) {
    model_stream s;
    SAMPLE x[MODEL_N_CHANNELS];
    OUTPUT y[1] = {0};
    FILE *samples = fopen("samples", "rb");
    model_reset(&s);
    for (int t = 1; fread(x, sizeof x, 1, samples); t++) {
        const int is_ready = model_push(&s, x), status = CALL;
        printf("%d %d %d %.9g\\n", t, is_ready, status, (double)y[0]);
    }
    return fclose(samples);
}
"""
FLAGS = (
    "-std=c99 -Wall -Wextra -Werror -Wconversion -Wshadow -pedantic -fsanitize=address,undefined"
)


def streamed(model, X, samples, folder):
    """Return, for each sample, whether a window is ready, and the status and the output."""
    header = to_c(model, X)
    is_whole, has_output = "_predict_int" in header, isinstance(model, JointRegressor)
    main = MAIN.replace("CALL", f"model_predict_stream(&s{', y' * has_output})")
    main = main.replace("SAMPLE", "int16_t" if is_whole else "float")
    (folder / "main.c").write_text(main.replace("OUTPUT", "int32_t" if is_whole else "float"))
    (folder / "model.h").write_text(header)
    samples.astype(np.int16 if is_whole else np.float32).tofile(folder / "samples")
    command = [*harness.compiler(), *FLAGS.split(), "-fno-sanitize-recover=all", "main.c", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    lines = subprocess.check_output("./a.out", cwd=folder, text=True).splitlines()
    return np.loadtxt(lines)[:, 1:].T


def pooled(**options):
    return Pooled(Dense(6, activation="relu"), **options)


def fitted(kind, steps, X, y, budget=Budget(3000)):  # noqa: B008
    return kind(steps, budget=budget, max_iter=1, max_time=0, random_state=0).fit(X, y)


CHAINS = {
    "regions": ([Filters(4, frame=16), pooled(window=2, regions=2, pooling="both")], 1),
    "shared": ([Filters(2, frame=9, length=3, stride=4, shared=True), pooled(pooling="max")], 1),
    "means": ([Filters(0, frame=2), Pooled(Dense(5, activation="tanh"), stride=2)], 1),
    "unpooled": ([Filters(3, frame=23)], 1),
    "unlike channels": ([Filters(4, frame=14), pooled()], np.array([30, 1], np.int16)),
    "floats": ([Filters(4, frame=16), pooled()], np.array([0.001, 77.7])),
}


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("name", CHAINS)
def test_a_stream_gives_what_python_does_on_each_window(name, tones, tmp_path):
    (steps, units), (X, y) = CHAINS[name], tones()
    model = fitted(JointRegressor, [*steps, Linear()], X := X * units, 1.0 * y)
    assert "computes in integers" in model.explain()
    assert model.score(X, y) > (0.8 if name != "means" else 0)
    extreme = np.random.default_rng(0).choice([-(2**15), 2**15 - 1], (90, 2))
    samples = np.vstack([*X[:9], extreme, 0 * X[0]])
    is_ready, status, outputs = streamed(model, X, samples, tmp_path)
    ends = np.flatnonzero(is_ready) + 1
    assert_array_equal(ends, np.arange(70, len(samples) + 1, steps[0].frame))
    assert_array_equal(status, np.where(np.arange(len(samples)) < 69, -1, 0))
    expected = model.predict(np.array([samples[end - 70 : end] for end in ends]))
    scale = model._integer.unit if model._integer.takes_integers else 1
    assert_array_equal(np.float32(outputs[ends - 1] * scale), np.float32(expected))
    # Between windows, the answer stays that of the latest.
    assert_array_equal(outputs[ends[:-1]], outputs[ends[:-1] - 1])


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("detects", [True, False])
def test_a_stream_tells_dead_railed_and_noisy_windows_from_new_ordinary_ones(
    detects, tones, tmp_path
):
    options = {"budget": Budget(flash=4096, ram=900), "max_time": 0, "random_state": 0}
    model = (
        JointOutlierDetector(contamination=0.02, **options)
        if detects
        else JointClassifier(reject=0.02, **options)
    )
    (X, y), (new, _) = tones(600), tones(600, seed=1)
    assert model.fit(X, y).cost_.load(model.budget.limits) <= 1
    assert np.mean(model.score_samples(new) < 0) < 0.05
    noise = np.random.default_rng(0).uniform(-800, 800, X[:20].shape).round()
    faults = np.array([0 * X[0], 0 * X[0] + 32767, X[0] * [1, 0], *noise])
    assert (model.score_samples(faults) < 0).all()
    samples = np.vstack([*new[:9], *faults[:4]])
    is_ready, status, _ = streamed(model, X[:20], samples, tmp_path)
    ends = np.flatnonzero(is_ready) + 1
    windows = np.array([samples[end - 70 : end] for end in ends])
    is_known = model.score_samples(windows) > 0
    assert 0 < is_known.mean() < 1
    wanted = is_known if detects else np.where(is_known, model.predict(windows), -2)
    assert_array_equal(status[ends - 1], wanted)


@pytest.mark.usefixtures("compiler")
def test_a_model_in_floats_streams_too(tones, tmp_path):
    X, y = tones()
    model = fitted(JointRegressor, [*CHAINS["regions"][0], Linear()], X, 1.0 * y, None)
    is_ready, _, outputs = streamed(model, X, samples := np.vstack(X[:5]), tmp_path)
    assert_array_equal(ends := np.flatnonzero(is_ready) + 1, np.arange(70, 351, 16))
    expected = model.predict(np.array([samples[end - 70 : end] for end in ends]))
    assert_allclose(outputs[ends - 1], expected, atol=1e-4)


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("body", [[], [pooled()], [Pooled(Codebook(3))]], ids=repr)
def test_filters_stream_in_integers_before_steps_in_floats(body, tones, tmp_path):
    X, y = tones(90)
    model = fitted(JointRegressor, [Filters(4, frame=16), *body, SVR()], X, 1.0 * y, 20_000)
    assert "computes 'filters'" in model.explain().replace("\n", " ")
    is_ready, _, outputs = streamed(model, X, samples := np.vstack(X[:5]), tmp_path)
    assert_array_equal(ends := np.flatnonzero(is_ready) + 1, np.arange(70, 351, 16))
    expected = model.predict(np.array([samples[end - 70 : end] for end in ends]))
    assert_allclose(outputs[ends - 1], expected, atol=1e-4)


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("budget", [None, 3000])
def test_a_sample_that_is_not_finite_starts_the_window_anew(budget, tones, tmp_path):
    X, y = tones()
    steps = [Filters(4, frame=16), pooled(), LogisticRegression()]
    model = fitted(JointClassifier, steps, X := X / 3, y, budget)
    is_ready, labels, _ = streamed(model, X, np.vstack([X[0], [[0, np.nan]], X[1]]), tmp_path)
    assert_array_equal(np.flatnonzero(is_ready), [69, 140])
    first, second = model.predict(X[:2])
    assert_array_equal(labels[[69, 70, 139, 140]], [first, -1, -1, second])


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("budget", [None, 3000])
@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        ([Filters(3, frame=9), pooled(regions=3, pooling="both")], "padded"),
        ([Constrained(Filters(2, shared=True), bits=4), pooled()], "plain"),
        ([pooled(window=(3, 2), stride=(2, 1), regions=2, pooling="both")], "image"),
        ([Pooled(Codebook(4), window=4)], "offsets"),
    ],
)
def test_exports_and_files_agree_with_the_model(steps, kind, budget, tones, padded, tmp_path):
    """Each export checks itself."""
    X, y = tones(90)
    offsets = np.random.default_rng(3).normal(0, 9000, (90, 1, 2))
    X = {"padded": padded(X), "image": X.reshape(90, 10, 7, 2), "offsets": X + offsets}.get(kind, X)
    model = fitted(JointClassifier, [*steps, LogisticRegression()], X, y, budget)
    assert (model._integer is not None) == (bool(budget) and kind != "offsets")
    assert "MODEL_N_CHANNELS 2" in to_c(model, X)
    assert [dim.dim_value for dim in to_onnx(model, X).graph.input[0].type.tensor_type.shape.dim][
        1:
    ] == [*X.shape[1:]]
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("name", CHAINS)
def test_integers_stay_near_the_floats_that_they_were_rounded_from(name, tones):
    (steps, units), (X, y) = CHAINS[name], tones()
    model = fitted(JointRegressor, [*steps, Linear()], X := X * units, 1.0 * y)
    assert_allclose(model.predict(X), model.to_pipeline().predict(X), atol=0.1)


@pytest.mark.usefixtures("compiler")
def test_where_the_last_axis_is_longer_both_readings_race_and_the_winner_streams(tones, tmp_path):
    X, y = tones()
    model = JointClassifier(budget=1000, random_state=0)
    model.fit(rows := X.transpose(0, 2, 1), y)
    assert len({"channels to come first" in one["family"] for one in model.trials_}) == 2
    assert (
        model.score(*(one.transpose(0, 2, 1) if one.ndim > 1 else one for one in tones(seed=1)))
        > 0.97
    )
    assert "2 channels of 70 frames, in the order of x[channel][frame]" in to_c(model, rows)
    labels = streamed(model, rows, np.vstack(X[:6]), tmp_path)[1]
    assert labels[69] == model.predict(rows[:1])[0]
