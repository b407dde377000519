"""The stage `Filters`: what it computes, how it trains, and where it can stand."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from jointfit import JointClassifier
from jointfit.losses import Softmax
from jointfit.maps import Affine
from jointfit.rows import Rows, features_of, targets_of
from jointfit.solvers import descent
from jointfit.solvers.jitter import Jitter
from jointfit.solvers.readout import Readout
from jointfit.solvers.span import TrainingSchedule
from jointfit.solvers.trainer import driver
from jointfit.stages import Codebook, Constrained, Dense, Filters, Linear, Pooled
from jointfit.stages.fit import Context


@pytest.mark.parametrize("shared", [False, True])
def test_outputs_are_logarithms_of_mean_magnitudes_and_then_means(shared, tones):
    X = tones(20)[0]
    stage = Filters(3, length=5, frame=16, stride=2, shared=shared).fit(X)
    Z, expected = (X[0] - stage.mean_) / stage.scale_, []
    for frame in Z[70 % 16 :].reshape(4, 16, 2):
        outputs = np.array(
            [
                [
                    np.correlate(frame[:, c], taps[:, 0 if shared else c])[::2]
                    for taps in stage.filters_
                ]
                for c in range(2)
            ]
        )
        sizes = abs(outputs if shared else outputs.sum(axis=0)).mean(axis=-1)
        expected += [*np.log(sizes.ravel() + stage._model.floor), *frame.mean(axis=0)]
    assert_allclose(stage.transform(X)[0], expected)


def test_an_offset_reaches_only_the_means(tones):
    X = tones(20)[0]
    stage = Constrained(Filters(4, frame=10), bits=3).fit(X)
    change = (stage.transform(X + np.array([9000, -700])) - stage.transform(X)).reshape(20, 7, 6)
    assert_allclose(change[:, :, :4], 0, atol=1e-9)
    assert_allclose(change[:, :, 4:] * stage.scale_, np.broadcast_to([9000, -700], (20, 7, 2)))


def test_padding_gives_padding_and_leaves_whole_frames_alone(tones):
    X = tones(20)[0].astype(float)
    stage = Filters(3, frame=10).fit(X)
    cut = X[:2].copy()
    cut[0, 35:], cut[1, 4:] = np.nan, np.nan
    whole, outputs = (stage.transform(one).reshape(2, 7, 5) for one in (X[:2], cut))
    assert_allclose(outputs[0, :3], whole[0, :3])
    assert_array_equal(np.isfinite(outputs).all(axis=2).sum(axis=1), [3, 1])


@pytest.mark.parametrize("shared", [False, True])
def test_derivatives_match_differences(shared, tones, padded):
    X, random = padded(tones(5)[0]).reshape(5, -1), np.random.default_rng(0)
    bank = Filters(3, shape=(70, 2), frame=16, shared=shared).fit(X)._model
    local = bank.filter(X)
    R, V, D = (random.standard_normal(one.shape) for one in (local.output, X, bank.taps))

    def change(moved):
        return np.nansum(R * (moved(1e-7) - moved(-1e-7))) / 2e-7

    in_rows, V = change(lambda h: bank(X + h * V)), V * ~np.isnan(X)
    assert_allclose(
        [np.sum(local.pullback(R) * V), np.sum(R * local.pushforward(V))], in_rows, 1e-4
    )
    in_taps = change(lambda h: replace(bank, taps=bank.taps + h * D)(X))
    assert_allclose(np.sum(local.slope(R) * D), in_taps, 1e-4)


def trained(monkeypatch, stages, X, y, *, compiled, n_steps=12, jitter=None):
    """Return the parameters of the stages and of a linear layer, after steps on all rows."""
    nets, units, shape, Z = [], [], X.shape[1:], (X := X.reshape(len(X), -1))

    def net_of(*arguments):
        nets.append(driver.net_of(*arguments))
        return nets[-1] if compiled else None

    for stage in stages:
        stage, rows = stage._shaped(shape), Rows(Z, np.eye(3)[y])
        fit = stage._prepare(rows, features_of, targets_of, Context()).start(rows, 0, Context())
        unit = fit.unit()
        if hasattr(getattr(unit, "inner", None), "deviation"):
            unit = replace(unit, inner=replace(unit.inner, deviation=None))
        units.append(replace(unit, jitter=Jitter() if units or not jitter else jitter))
        Z, shape = fit.model(Z.astype(float)), stage._output_shape
    W = np.random.default_rng(0).standard_normal((Z.shape[1], 3)) / 5
    units.append(Readout(None, Affine(W, np.zeros(3), Z.mean(axis=0)), np.zeros(len(W))))
    monkeypatch.setattr(descent, "net_of", net_of)
    schedule = TrainingSchedule(n_steps, len(X), 0.01)
    solver = descent.Descent(
        [replace(one, schedule=schedule) for one in units], Softmax(), features_of
    )
    start = solver.span.theta()
    solver.step(Rows(X, y), targets_of)
    assert all(nets)
    return solver.theta - start


def pooled(**options):
    return Pooled(Dense(5, activation="tanh"), **options)


@pytest.mark.parametrize(
    ("stages", "kind"),
    [
        ([Filters(3, frame=16)], "int16"),
        ([Filters(3, frame=16), pooled(window=2, regions=2, pooling="both")], "int16"),
        ([Filters(2, frame=9, shared=True), pooled(window=3, regions=2, pooling="max")], "padded"),
        ([Filters(0, frame=4), pooled(window=3, stride=2)], "int16"),
        ([pooled(window=4, stride=3, regions=3, pooling="both")], "padded"),
        ([pooled(window=(3, 2), stride=(2, 1), regions=2)], "image"),
        ([Pooled(Codebook(4, random_state=0), window=3)], "int16"),
        ([Pooled(Codebook(4, random_state=0), window=3)], "offsets"),
    ],
)
def test_the_compiled_trainer_takes_the_array_forms_steps(stages, kind, tones, padded, monkeypatch):
    X, y = tones(48)
    offsets = np.random.default_rng(3).normal(0, 9000, (48, 1, 2))
    X = {"padded": padded(X), "image": X.reshape(48, 10, 7, 2), "offsets": X + offsets}.get(kind, X)
    arrays, kernels = (trained(monkeypatch, stages, X, y, compiled=how) for how in (False, True))
    assert abs(arrays).max() > 0.01
    assert np.linalg.norm(kernels - arrays) < 0.02 * np.linalg.norm(arrays)


@pytest.mark.parametrize("jitter", [Jitter(9), Jitter(gain=1.0), Jitter(mixing=1.0)])
@pytest.mark.parametrize("shape", [(70, 2), (10, 7, 2)])
def test_both_forms_augment_alike(jitter, shape, tones, monkeypatch):
    """On copies of three rows, a step shows the mean effect of the augmentation."""
    X, y = tones(3)
    X, y = np.tile(X.reshape(3, -1), (3000, 1)).reshape(-1, *shape), np.tile(y, 3000)
    gradients = []
    move = descent.Adam.corrected
    monkeypatch.setattr(descent.Adam, "corrected", lambda *a: gradients.append(a[0]) or move(*a))
    for compiled, own in (False, None), (False, jitter), (True, jitter):
        stages = [pooled(window=3, stride=3, regions=2, pooling="max")]
        trained(monkeypatch, stages, X, y, compiled=compiled, n_steps=1, jitter=own)
    plain, arrays, kernels = (rule.moments[0] for rule in gradients)
    assert np.linalg.norm(kernels - arrays) < 0.5 * np.linalg.norm(plain - arrays)


def test_filters_learn_to_tell_pitches_that_their_start_confuses():
    random = np.random.default_rng(0)
    y, times = np.arange(300) % 2, np.arange(64)[:, None]

    def wave(rate, size):
        return size * np.sin(rate * times + random.uniform(0, 7, (300, 1, 1)))

    X = wave(1.0, 1.0 + y[:, None, None]) + wave(1.5, random.uniform(0, 12, (300, 1, 1)))
    steps = [Filters(1, length=12, frame=32, stride=1), LogisticRegression()]
    fixed, joint = (
        JointClassifier(steps, max_iter=count, random_state=0).fit(X[:200], y[:200])
        for count in (0, 50)
    )
    assert fixed.score(X[200:], y[200:]) < 0.8 < 0.95 < joint.score(X[200:], y[200:])


def test_before_pooled_and_a_tree_with_weights_and_padding(tones, padded):
    (X, y), (X_new, y_new) = tones(), tones(seed=1)
    steps = [Filters(6), Pooled(Dense(6), window=3), DecisionTreeClassifier(max_depth=3)]
    model = JointClassifier(steps, max_iter=2, random_state=0)
    model.fit(padded(X), np.where(y == 2, np.arange(240) % 2, y), sample_weight=1.0 * (y < 2))
    assert model.score(X_new[y_new < 2], y_new[y_new < 2]) > 0.9
    assert steps[1].shape is None


def test_constrained_taps_meet_their_constraints(tones):
    X, y = tones()
    steps = [Constrained(Filters(4, length=8), bits=3, max_inputs=6), Pooled(Dense(6)), Linear()]
    model = JointClassifier(steps, max_iter=1, random_state=0).fit(X, y)
    taps = model.named_steps_["constrained"].filters_.reshape(4, -1)
    assert all(len(np.unique(one)) <= 8 and np.count_nonzero(one) <= 6 for one in taps)
    assert model.score(*tones(seed=1)) > 0.9


def test_param_grid_chooses_the_number_of_filters(tones):
    steps, grid = [Filters(), Pooled(Dense(4)), Linear()], {"filters__n_filters": [0, 4]}
    model = JointClassifier(steps, param_grid=grid, max_iter=3, random_state=0).fit(*tones())
    assert model.best_params_ == {"filters__n_filters": 4}
    assert model.named_steps_["pooled"].shape[1] == 6


def test_offsets_that_say_nothing_do_no_harm_to_pooled_words(tones):
    (X, y), random = tones(400), np.random.default_rng(0)
    X = X + random.normal(0, 5000, (400, 1, 2))
    model = JointClassifier([Pooled(Codebook(16), window=6), LogisticRegression()], random_state=0)
    assert model.fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9


def test_offsets_that_tell_the_class_stay(tones):
    X, y = tones()
    steps = [Pooled(Codebook(4), window=6), LogisticRegression()]
    model = JointClassifier(steps, max_iter=0).fit(X + 5000.0 * y[:, None, None], y)
    assert not model.named_steps_["pooled"]._model.levelling


@pytest.mark.parametrize(
    ("stage", "shape", "message"),
    [
        (Filters(), (140,), "does not know the shape"),
        (Filters(), (10, 7, 2), "For images, use Pooled"),
        (Filters(frame=80), (70, 2), "length <= frame <= the samples"),
        (Filters(-1), (70, 2), "n_filters of Filters must be"),
        (Filters(shape=(2, 70)), (70, 2), "axes are swapped"),
    ],
)
def test_errors_name_the_cause(stage, shape, message, tones):
    X, y = tones(30)
    with pytest.raises(ValueError, match=message):
        JointClassifier([stage, LogisticRegression()]).fit(X.reshape(30, *shape), y)
