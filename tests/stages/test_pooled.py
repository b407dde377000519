import tracemalloc
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from jointfit import JointClassifier
from jointfit.maps import pooling
from jointfit.rows import Rows, features_of
from jointfit.stages import Codebook, Dense, Linear, Pooled
from jointfit.stages.fit import Context

random = np.random.default_rng(0)
IMAGES = random.standard_normal((12, 7, 6, 2)) * [1, 30] + [0, 500]
IMAGES[1, 5:] = IMAGES[2, :, 4:] = IMAGES[3, 2:] = IMAGES[3, :, 3:] = np.nan
SEQUENCES = IMAGES[:, :, 0]
STAGES = {
    "soft": Pooled(Codebook(3, random_state=0), (7, 2), 3, regions=2),
    "image": Pooled(Codebook(3, random_state=0), (7, 6, 2), (3, 2), stride=(1, 2), regions=(2, 3)),
    "dense": Pooled(Dense(3, activation="tanh"), (7, 6, 2), 2, regions=2, pooling="max"),
    "sparse": Pooled(Codebook(3, coding="sparse", random_state=0), (7, 2), 2, stride=2),
}


def by_loops(stage, row):
    """The outputs for one row, from the definition."""
    n_axes = row.ndim - 1
    window, stride, regions = (
        np.broadcast_to(value, n_axes) for value in (stage.window, stage.stride, stage.regions)
    )
    extents = np.argwhere(~np.isnan(row)).max(axis=0)[:-1] + 1
    counts = np.maximum((extents - window) // stride + 1, 1)
    row, cells = np.nan_to_num((row - stage.mean_) / stage.scale_), {}
    for place in product(*map(range, counts)):
        cut = row[*map(slice, place * stride, place * stride + window)]
        codes = stage.stage_.transform(cut.reshape(1, -1))[0]
        cells.setdefault(tuple(place * regions // counts), []).append(codes)
    pool = getattr(np, stage.pooling)
    values = [pool(cells.get(cell, [np.zeros(3)]), axis=0) for cell in np.ndindex(*regions)]
    return np.ravel(values) ** (0.5 if getattr(stage.stage, "coding", "") == "soft" else 1)


@pytest.fixture(params=STAGES)
def case(request):
    stage = clone(STAGES[request.param])
    return stage, IMAGES if len(stage.shape) == 3 else SEQUENCES


@pytest.fixture(params=["whole", "in pieces"])
def pieces(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(pooling, "PIECE_ENTRIES", 200)


def test_outputs_follow_the_definition(case, pieces):
    stage, X = case
    found = stage.fit(X).transform(X)
    assert_allclose(found, [by_loops(stage, row) for row in X], atol=1e-9)
    assert_array_equal(stage.transform(X.reshape(len(X), -1)), found)
    assert_allclose(stage.mean_, np.nanmean(X.reshape(-1, 2), axis=0))
    assert_allclose(stage.scale_, np.nanstd(X.reshape(-1, 2), axis=0))


def test_derivatives_match_finite_differences(case, pieces):
    stage, X = case
    X, random = X.reshape(len(X), -1), np.random.default_rng(1)
    fit = stage._prepare(Rows(X), features_of, features_of, Context()).start(None, 0, Context())
    unit = fit.unit()
    here = unit.parameters()

    def forward(parameters, X):
        return unit.forward(parameters, X, np.random.default_rng(2))

    visit = forward(here, X)
    pull, V = random.standard_normal(visit.output.shape), random.standard_normal(X.shape)
    gradients, onward = visit.backward(pull.copy())

    def change(outputs):
        return (outputs(1e-6) - outputs(-1e-6)) / 2e-6

    for name, values in here.items():
        D = random.standard_normal(np.shape(values))
        moved = change(lambda h: forward(here | {name: values + h * D}, X).output)  # noqa: B023
        assert np.sum(gradients[name] * D) == pytest.approx(np.sum(pull * moved), 1e-5)
    V[np.isnan(X)] = 0
    moved = change(lambda h: forward(here, X + h * V).output)
    assert np.sum(onward() * V) == pytest.approx(np.sum(pull * moved), 1e-5)
    moved, local = change(lambda h: fit.model(X + h * V)), fit.model.linearize(X)
    assert_allclose(local.pushforward(V), moved, atol=1e-6)
    assert np.sum(local.pullback(pull) * V) == pytest.approx(np.sum(pull * moved), 1e-5)


@pytest.mark.parametrize(
    "stage", [*(Codebook(4, coding=c) for c in ("soft", "hard", "sparse")), Dense(2)], ids=repr
)
def test_the_stage_inside_learns_from_the_classes(quiet_motifs, stage):
    X, y, X_new, y_new = quiet_motifs
    model = JointClassifier([Pooled(stage, (12, 4), 2), LogisticRegression()], random_state=0)
    assert model.fit(X, y).score(X_new, y_new) > 0.85
    assert model.set_params(max_iter=0).fit(X, y).score(X_new, y_new) < 0.75


def test_shaped_and_flat_rows_give_one_model(quiet_motifs):
    X, y, X_new, y_new = quiet_motifs
    steps = [Pooled(Codebook(4), (12, 4), 2), Linear(2), LogisticRegression()]
    model = JointClassifier(steps, max_iter=1, random_state=0)
    shaped = clone(model).fit(X, y, X_val=X_new, y_val=y_new)
    flat = model.fit(X.reshape(300, -1), y, X_val=X_new.reshape(200, -1), y_val=y_new)
    assert shaped.transform(X).shape == (300, 2)
    assert_array_equal(shaped.predict_proba(X.reshape(300, -1)), flat.predict_proba(list(X)))


def test_other_stages_point_to_pooled_for_rows_that_are_not_flat():
    with pytest.raises(ValueError, match=r"Leave out the steps.*begin them with Filters or Pooled"):
        JointClassifier([Codebook(2), LogisticRegression()]).fit(SEQUENCES, np.arange(12) % 2)


def test_the_windows_of_all_rows_are_never_held():
    X = np.random.default_rng(0).random((1500, 20, 20), np.float32)
    stage = Pooled(Codebook(4), (20, 20, 1), 10).fit(X[:2])
    tracemalloc.start()
    stage.transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.25 * len(X) * 11**2 * 10**2 * X.itemsize


def with_gap(*place, value=np.nan):
    X = SEQUENCES.copy()
    X[place] = value
    return X


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (with_gap(0, 2), "NaN that is not padding"),
        (with_gap(0, 6, 1), "NaN that is not padding"),
        (with_gap(0, 0), "NaN that is not padding"),
        (with_gap(4), "a row that is all NaN"),
        (with_gap(0, 0, value=np.inf), "infinity"),
        (
            SEQUENCES.transpose(0, 2, 1),
            r"shape \(2, 7\), but (Pooled|the model) has shape=\(7, 2\)",
        ),
        (np.ones((12, 15)), "or of 14 columns"),
        (sparse.csr_array(np.ones((12, 14))), "takes no sparse rows"),
        ([row[: 3 + at % 2] for at, row in enumerate(SEQUENCES)], "Pad the shorter ones"),
    ],
)
def test_rows_that_do_not_fit_the_shape_are_refused(X, message):
    model = JointClassifier([STAGES["soft"], LogisticRegression()], max_iter=0)
    with pytest.raises((TypeError, ValueError), match=message):
        clone(model).fit(X, np.arange(12) % 2)
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(SEQUENCES, np.arange(12) % 2).predict(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (14,)}, r"shape must be \(frames, channels\)"),
        ({"window": 8}, "does not fit in shape"),
        ({"window": (2, 2)}, "window must be a positive integer, or 1 of them"),
        ({"stride": 0}, "stride must be a positive integer"),
        ({"regions": 6}, "Use fewer regions"),
        ({"pooling": "sum"}, "pooling must be"),
        ({"stage": Linear(2)}, "takes a Codebook or a Dense"),
        ({"stage": Dense()}, "needs a width"),
    ],
)
def test_parameters_that_make_no_windows_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        clone(STAGES["soft"]).set_params(**options).fit(SEQUENCES)
