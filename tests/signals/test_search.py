"""Sequences and images with no steps."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits

from jointfit import Budget, JointClassifier, JointRegressor


@pytest.fixture(scope="module")
def model(tones):
    return JointClassifier(budget=Budget(flash=3000, ram=600), random_state=0).fit(*tones())


def test_a_budget_alone_finds_a_model_of_sequences(model, tones):
    assert model.score(*tones(seed=1)) > 0.97
    assert model.cost_.flash <= 3000
    assert model.cost_.ram <= 600
    assert "computes in integers" in model.explain()
    families = {trial["family"] for trial in model.trials_}
    assert {"a filter bank", "a pooled net", "a net on whole rows"} < families


def test_rows_may_come_flat_or_as_lists(model, tones):
    X = tones(9, seed=1)[0]
    for same in (X.reshape(9, -1), X.tolist(), [*X], X.astype(np.float32)):
        assert_array_equal(model.predict_proba(same), model.predict_proba(X))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X[:, :60], r"shape \(60, 2\), but the model has shape=\(70, 2\)"),
        (lambda X: X.transpose(0, 2, 1), "axes are swapped"),
        (lambda X: X[0], "one such row"),
        (lambda X: np.where(np.arange(70)[:, None] == 5, np.nan, X), "NaN that"),
    ],
)
def test_wrong_rows_get_their_cause(change, message, model, tones):
    with pytest.raises(ValueError, match=message):
        model.predict(change(tones(9)[0]))


@pytest.mark.parametrize("factor", [1 / 500, 9.81])
def test_other_units_are_named(factor, model, tones):
    with pytest.warns(UserWarning, match="other units than in training"):
        model.predict(tones(9)[0] * factor)


def test_a_regressor_without_a_budget_on_padded_rows_with_gravity(tones, padded):
    (X, y), random = tones(400, n_classes=8), np.random.default_rng(0)
    X = X + random.normal(0, 5000, (400, 1, 2))
    model = JointRegressor(random_state=0).fit(padded(X[:300]), y[:300])
    assert model.score(X[300:], y[300:]) > 0.9


def test_a_glitch_in_training_does_not_cost_the_other_samples_their_digits(tones):
    X, y = tones()
    X = (X + 1000.5) * (1 + y[:, None, None])
    clean = X.copy()
    X[3, 5] = 1e12
    model = JointRegressor(budget=1000, max_time=0, random_state=0).fit(X, y)
    assert "computes in integers" in model.explain()
    assert model.score(clean, y) > 0.95


def test_where_held_out_rows_are_easy_the_plainest_filter_bank_wins(model):
    assert min(model.trials_, key=lambda trial: not trial["chosen"])["chain"].count("windows of 1")
    assert sum(trial["score"] == 1 for trial in model.trials_) > 2


def test_rows_of_too_many_dimensions_are_refused():
    with pytest.raises(ValueError, match="X has 5 dimensions"):
        JointClassifier().fit(np.zeros((8, 2, 2, 2, 2)), np.arange(8) % 2)


def test_images_that_are_shifted_get_a_pooled_model():
    (X, y), random = load_digits(n_class=4, return_X_y=True), np.random.default_rng(0)
    images = np.zeros((len(X), 14, 14, 1), np.uint8)
    for image, digit, (top, left) in zip(
        images, X, random.integers(7, size=(len(X), 2)), strict=True
    ):
        image[top : top + 8, left : left + 8, 0] = digit.reshape(8, 8)
    model = JointClassifier(budget=1000, random_state=0).fit(images[::2], y[::2])
    assert "pooled" in model.named_steps_
    assert model.score(images[1::2], y[1::2]) > 0.9


def test_integer_samples_are_not_copied_whole_into_floats(model, tones):
    X, y = tones(3000, (2048, 2))
    tracemalloc.start()
    try:
        JointClassifier(budget=1000, max_time=0, random_state=0).fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * X.size + X.nbytes / 2
