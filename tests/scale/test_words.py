import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

from jointfit import JointClassifier, windows
from jointfit.estimators.inputs import check_input
from jointfit.rows import fetched
from jointfit.solvers import descent
from jointfit.stages import Codebook, Dense, Filters, Pooled
from jointfit.stages.words import units

pytestmark = pytest.mark.usefixtures("short_races")


@pytest.fixture(autouse=True)
def short_schedule(monkeypatch):
    monkeypatch.setattr(units, "MOST_STEPS", 40)


@pytest.mark.parametrize(
    ("place", "coding", "pooling"),
    [
        ("disk", "soft", "mean"),
        ("cluster", "soft", "mean"),
        ("device", "soft", "max"),
        ("device", "hard", "mean"),
        ("device", "sparse", "mean"),
        ("torch", "soft", "mean"),
    ],
)
def test_sequences_give_the_same_model_in_every_place(
    quiet_motifs, put, place, coding, pooling, monkeypatch
):
    if place in ("device", "torch"):  # the compiled trainer draws other batches and noise
        monkeypatch.setattr(descent, "net_of", lambda *_: None)
    X, y, *_ = quiet_motifs
    stage = Pooled(Codebook(4, coding=coding), (12, 4), 2, pooling=pooling)
    model = JointClassifier([stage, LogisticRegression(tol=1e-8)], max_iter=1, random_state=0)
    expected, moved = clone(model).fit(X, y).predict_proba(X), put(X, place)
    assert model.fit(moved, y).best_iteration_ == 1
    assert_allclose(fetched(model.predict_proba(moved)), expected, atol=1e-4)


def test_windows_that_overlap_are_found_in_every_place(put, place):
    X = windows(np.random.default_rng(0).random((2000, 2)), length=16, hop=4)[0]
    model = JointClassifier([Pooled(Codebook(4), (16, 2), 2), LogisticRegression()])
    rows = check_input(model, put(X, place), np.arange(len(X)) // 250)
    assert np.array_equal(rows.given.starts, np.arange(len(X)) / 4)


@pytest.mark.parametrize("place", ["disk", "cluster"])
def test_k_means_trains_where_the_rows_live(faint_classes, put, place):
    X, y, *_ = faint_classes
    model = JointClassifier(
        [KMeans(4), LogisticRegression(max_iter=999)], max_iter=1, random_state=0
    )
    step = model.fit(put(X, place), y).named_steps_["kmeans"]
    assert model.best_iteration_ > 0
    assert np.array_equal(step.labels_, step.predict(X))


@pytest.mark.parametrize("place", ["disk", "cluster", "device"])
def test_filters_give_the_same_model_in_every_place(quiet_motifs, put, place, monkeypatch):
    if place == "device":
        monkeypatch.setattr(descent, "net_of", lambda *_: None)
    X, y, *_ = quiet_motifs
    steps = [
        Filters(2, frame=4),
        Pooled(Dense(4, activation="tanh"), window=2),
        LogisticRegression(tol=1e-8),
    ]
    model = JointClassifier(steps, max_iter=1, random_state=0)
    expected, moved = clone(model).fit(X, y).predict_proba(X), put(X, place)
    assert model.fit(moved, y).best_iteration_ == 1
    assert_allclose(fetched(model.predict_proba(moved)), expected, atol=1e-4)


@pytest.mark.parametrize("budget", [None, 500])
def test_sequences_need_no_steps_in_any_place(quiet_motifs, put, place, budget):
    X, y, X_new, y_new = quiet_motifs
    model = JointClassifier(budget=budget, max_time=0, random_state=0).fit(put(X, place), y)
    assert "filters" in model.named_steps_
    assert model.score(put(X_new, place), y_new) > 0.75
