"""Inputs on which a search could end far behind a plain model that fits the budget."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from jointfit import JointAutoencoder, JointClassifier, JointRegressor


def classifier(budget, **options):
    return JointClassifier(budget=budget, random_state=0, **options)


def held_score(model, X, y, n_train=1000):
    return model.fit(X[:n_train], y[:n_train]).score(X[n_train:], y[n_train:])


def chosen(model):
    return next(trial for trial in model.trials_ if trial["chosen"])


@pytest.fixture(scope="module")
def clusters():
    """X, y, and the accuracy that a budget reaches on them."""
    X, y = make_classification(
        3000, 8, n_informative=6, n_redundant=0, n_classes=3, class_sep=1.5, random_state=1
    )
    return X, y, held_score(classifier(1024), X, y)


@pytest.mark.parametrize("steps", [None, [StandardScaler(), LinearRegression()]])
def test_the_difference_of_two_correlated_columns_is_found(steps):
    random = np.random.default_rng(0)
    before, trip = random.uniform(0, 2e5, 2000), random.uniform(0, 800, 2000)
    X, y = np.c_[before, before + trip], 0.07 * trip + random.standard_normal(2000)
    model = JointRegressor(steps, budget=2048, random_state=0)
    assert held_score(model, X, y) > held_score(LinearRegression(), X, y) - 0.002


def test_skewed_columns_do_as_well_as_their_logarithms(clusters):
    X, y, clean = clusters
    assert held_score(classifier(1024), np.exp(1.5 * X), y) > clean - 0.02 > 0.9


def test_a_glitch_in_one_training_row_does_no_harm(clusters):
    X, y, clean = clusters
    glitched = np.where(np.arange(len(X))[:, None] == 5, 32767, X)
    assert held_score(classifier(1024), glitched, y) > clean - 0.02


@pytest.mark.parametrize("budget", [1024, None])
def test_a_column_that_was_constant_in_training_sways_nothing(budget, clusters):
    X, y = np.c_[clusters[0][:300], np.zeros(300)], clusters[1][:300]
    model = classifier(budget).fit(X, y)
    assert_array_equal(model.predict_proba(X + 100 * np.eye(9)[8]), model.predict_proba(X))


def test_a_column_that_matters_only_in_a_band_is_kept():
    X = np.random.default_rng(0).standard_normal((2000, 300))
    assert held_score(classifier(256), X, abs(X[:, 7]) > 0.7) > 0.98


def test_many_columns_that_each_add_a_little_are_kept():
    X = np.random.default_rng(0).standard_normal((2000, 300))
    assert held_score(JointRegressor(budget=200, random_state=0), X, X[:, ::10].sum(axis=1)) > 0.95


def test_a_curved_model_stays_in_range_on_outlying_rows(hidden_curve):
    X, y = hidden_curve[0], hidden_curve[1][:, 1]
    model = JointRegressor(budget=1024, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.95
    assert abs(model.predict(50 * X)).max() < 2 * abs(y).max()


def test_a_linear_trend_goes_on_beyond_the_training_range():
    random = np.random.default_rng(0)
    X = random.random((600, 3))
    model = JointRegressor(random_state=0).fit(X, X @ [1, 2, 3] + random.normal(0, 0.1, 600))
    assert model.predict([[5, 0, 0]]) == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize("budget", [512, None])
def test_later_dates_keep_their_hours_and_weekdays(budget):
    minutes = np.sort(np.random.default_rng(1).integers(450 * 1440, size=2000))
    when = pd.Timestamp("2022-03-01") + pd.to_timedelta(minutes, "m")
    is_open = (when.day_of_week < 5) & (when.hour >= 8) & (when.hour < 18)
    assert held_score(classifier(budget), pd.DataFrame({"when": when}), is_open, 1400) > 0.97


def test_the_one_trial_that_time_allows_reads_every_column():
    random = np.random.default_rng(0)
    y = np.tile(np.arange(300), 5)
    X = random.standard_normal((300, 16))[y] + 0.3 * random.standard_normal((1500, 16))
    assert held_score(classifier(8192, max_time=0), X, y, 1200) > 0.95


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_a_gap_in_the_first_row(dtype):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.standard_normal(200), "kind": random.choice([*"abc"], 200)})
    y = X.x + (X.kind == "a")
    X = X.assign(kind=X.kind.mask(X.index == 0).astype(dtype))
    assert JointRegressor(budget=128, random_state=0).fit(X, y).score(X, y) > 0.98


def test_hundreds_of_labels_of_which_many_have_one_row():
    pairs = np.random.default_rng(0).integers(300, size=(400, 2))
    Y = np.zeros((400, 300), int)
    np.put_along_axis(Y, pairs, 1, axis=1)
    texts = [f"w{first} w{second}" for first, second in pairs]
    model = classifier(8192, validation_fraction=0.2).fit(texts, Y)
    assert chosen(model)["measure"] == "average precision"
    assert roc_auc_score(Y.ravel(), model.predict_proba(texts).ravel()) > 0.8


def test_a_rare_class_is_learnt_by_stumps_and_reported_by_its_ranking():
    random = np.random.default_rng(0)
    X = random.standard_normal((26_000, 20))
    logit = 1.3 * (X[:, 0] > 1) + 1.3 * (abs(X[:, 1]) > 1.2) + 0.5 * X[:, 2] - 5.6
    y = random.random(26_000) < 1 / (1 + np.exp(-logit))
    model = classifier(1024).fit(X[:6000], y[:6000])
    assert chosen(model)["measure"] == "ROC AUC"
    assert roc_auc_score(y[6000:], model.predict_proba(X[6000:])[:, 1]) > 0.66


@pytest.mark.parametrize(
    "model",
    [JointClassifier(output_step=name, random_state=0) for name in ("rbf", None)]
    + [JointAutoencoder(max_iter=1, random_state=0)],
)
def test_no_model_holds_a_training_row(model):
    X = np.random.default_rng(0).standard_normal((90, 4))
    model.fit(X, np.linalg.norm(X, axis=1) > 1.8)
    reached = [X]
    for step in model.named_steps_.values():
        if hasattr(step, "centers_"):
            assert cdist(step.centers_, reached[-1]).min() > 1e-3
        reached.append(step.transform(reached[-1]) if hasattr(step, "transform") else None)
    assert any(hasattr(step, "centers_") for step in model.named_steps_.values())
