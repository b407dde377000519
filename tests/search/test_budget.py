import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_moons
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import jointfit.plot
from jointfit import JointClassifier, JointRegressor
from jointfit.export import data_bytes
from jointfit.features.scaler import CoarseScaler
from jointfit.losses import Quantile
from jointfit.stages import Codebook, Constrained, Linear, Pooled, Prototypes

pytestmark = pytest.mark.filterwarnings("ignore:The C was not checked")


def fitted(kind, budget, X, y, **options):
    """Fit on one split, and check the bytes against those that the header declares."""
    options = {"validation_fraction": 0.25, "random_state": 0} | options
    model = kind(budget=budget, **options).fit(X, y)
    declared = re.search(r"Flash: (\d+) bytes", jointfit.to_c(model, X))
    assert int(declared[1]) == model.n_bytes_ <= budget
    assert all(trial["bytes"] <= budget for trial in model.trials_)
    assert sum(trial["chosen"] for trial in model.trials_) == 1
    return model


def smallest(model, X, y):
    with pytest.raises(ValueError, match="too small") as refusal:
        model.fit(X, y)
    return int(re.search(r"would do is (\d+) bytes", str(refusal.value))[1])


def test_a_chequerboard_is_learnt_from_few_rows():
    random = np.random.default_rng(0)
    X = random.uniform(0, 3, (900, 2))
    y = np.floor(X).sum(axis=1) % 2
    model = fitted(JointClassifier, 512, X[:500], y[:500], validation_fraction="auto")
    assert model.score(X[500:], y[500:]) > 0.85


def test_a_curved_boundary_in_far_units_fits_in_few_bytes():
    X, y = make_moons(900, noise=0.1, random_state=0)
    X = X * [1e4, 1e-3] + [1e6, 0.5]
    model = fitted(JointClassifier, 101, X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.97
    assert len({trial["family"] for trial in model.trials_}) >= 4
    assert f"{model.n_bytes_} bytes" in model.explain().replace("\n", " ")


def test_the_stated_smallest_budget_is_the_smallest(hidden_classes):
    X, y = hidden_classes[:2]
    least = smallest(JointClassifier(budget=3), X, y)
    assert smallest(JointClassifier(budget=least - 1), X, y) == least
    fitted(JointClassifier, least, X, y)


def test_targets_keep_their_units(hidden_curve):
    X, y, X_new, y_new = hidden_curve
    units = [1e-4, 1e5]
    model = fitted(JointRegressor, 300, X, (y + 9) * units)
    assert model.score(X_new, (y_new + 9) * units) > 0.85


def test_a_loss_is_trained_for(hidden_curve):
    X, y = hidden_curve[0][:, :2], hidden_curve[0][:, 0] + hidden_curve[0][:, 2]
    model = fitted(JointRegressor, 40, X, y, loss=Quantile(0.9))
    assert np.mean(y < model.predict(X)) == pytest.approx(0.9, abs=0.04)


def test_labels_and_their_threshold_count(hidden_classes):
    X = hidden_classes[0]
    Y = 1 * (X[:, 2:5] > 3)
    # Four in ten are left unmarked, so the best threshold is low.
    marked = Y * (np.random.default_rng(0).random(Y.shape) < 0.6)
    model = fitted(JointClassifier, 64, X, marked, threshold="auto")
    assert model.threshold_ < 0.45
    assert np.mean(model.predict(X) == Y) > 0.95


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_useful_columns_are_picked_from_many(container):
    random = np.random.default_rng(0)
    X = random.random((700, 300)) * (random.random((700, 300)) < 0.5)
    y = X[:, 17] + X[:, 250] > 0.5
    model = fitted(JointClassifier, 80, container(X[:500]), y[:500])
    assert model.score(container(X[500:]), y[500:]) > 0.88


def test_a_table_pays_for_its_encoder(hidden_classes):
    X, y = hidden_classes[:2]
    frame = pd.DataFrame({"size": 1e3 * X[:, 0] + 7e3, "side": np.where(X[:, 1] > 0.5, "up", "no")})
    frame.loc[::20, "size"] = np.nan
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(500), "D")
    model = fitted(JointClassifier, 160, frame, y)
    assert model.score(frame, y) > 0.88
    assert data_bytes(model.named_steps_["encoder"], frame[:1]) > 0


def test_text_keeps_the_terms_that_tell():
    random = np.random.default_rng(0)
    y = random.integers(4, size=700)
    noise = [" ".join(f"w{k}" for k in random.integers(150, size=6)) for _ in y]
    texts = [
        f"{words} Clé{label}x{random.integers(3)}" for words, label in zip(noise, y, strict=True)
    ]
    model = fitted(JointClassifier, 200, texts[:500], y[:500])
    terms = model.named_steps_["hashedterms"].terms_
    for label in range(4):
        assert sum(f"é{label}" in term or f"{label}x" in term for term in terms) >= 3
    assert model.score(texts[500:], y[500:]) > 0.9


def test_a_chain_gets_the_most_bits_that_fit(quiet_motifs):
    X, y, X_new, y_new = quiet_motifs
    steps = [Pooled(Codebook(8), (12, 4), 2), LogisticRegression()]
    model = fitted(JointClassifier, 130, X, y, steps=steps)
    bits = model.named_steps_["pooled"].stage.bits
    assert 2 < bits < 8
    assert model.named_steps_["logisticregression"].coef_.shape == (3, 8)
    assert model.score(X_new, y_new) > 0.85
    least = smallest(JointClassifier(steps, budget=20, random_state=0), X, y)
    assert fitted(JointClassifier, least, X, y, steps=steps).named_steps_["pooled"].stage.bits == 2


def test_auto_sizes_fill_the_budget_and_given_ones_stay(hidden_classes):
    X, y, X_new, y_new = hidden_classes
    steps = [StandardScaler(), Prototypes(n_axes=3)]
    model = fitted(JointClassifier, 150, X, y, steps=steps)
    assert model.named_steps_["prototypes"].axes_.shape == (3, 8)
    assert max(trial["bytes"] for trial in model.trials_) > 140
    assert model.score(X_new, y_new) > 0.9


def test_a_last_step_without_bits_counts_as_it_is(hidden_classes):
    X, y, X_new, y_new = hidden_classes
    steps = [PCA(2), DecisionTreeClassifier(max_leaf_nodes=3)]
    model = fitted(JointClassifier, 120, X, y, steps=steps, max_iter=2)
    assert model.score(X_new, y_new) > 0.9
    assert model.transform(X_new).shape == (400, 2)


def test_bits_that_the_user_gave_stay(hidden_classes):
    steps = [("a", Constrained(Linear(2), bits=3)), ("b", Linear())]
    model = fitted(JointClassifier, 500, *hidden_classes[:2], steps=steps)
    assert (model.named_steps_["a"].bits, model.named_steps_["b"].stage.bits) == (3, 8)


def test_the_rows_and_the_score_that_judge_are_the_users(hidden_classes):
    X, y, X_new, y_new = hidden_classes
    options = {"steps": [Linear()], "budget": 99, "scoring": lambda model, X, y: len(y)}
    assert JointClassifier(**options).fit(X, y, X_val=X_new, y_val=y_new).trials_[0]["score"] == 400
    assert JointClassifier(**options, cv=TimeSeriesSplit(4)).fit(X, y).trials_[0]["score"] == 100


def test_a_refit_repeats_and_without_a_budget_leaves_no_trials(hidden_classes):
    X, y = hidden_classes[:2]
    model = JointClassifier([Linear(2), LogisticRegression()], budget=64, random_state=0)
    assert_array_equal(model.fit(X, y).predict_proba(X), model.fit(X, y).predict_proba(X))
    assert not hasattr(model.set_params(budget=None, max_iter=0).fit(X, y), "trials_")


@pytest.mark.parametrize(
    "options", [{"budget": 0}, {"budget": "2KiB"}, {"budget": 99, "warm_start": True}]
)
def test_bad_budgets_are_named(options, hidden_classes):
    with pytest.raises(ValueError, match="budget"):
        JointClassifier(**options).fit(*hidden_classes[:2])


def test_the_coarse_scaler_standardises_roughly_in_few_bytes():
    random = np.random.default_rng(0)
    X = (random.standard_normal((300, 40)) + random.uniform(-5, 5, 40)) * 10 ** random.uniform(
        -3, 3, 40
    )
    X[0, 0] = np.nan
    Z = (scaler := CoarseScaler()).fit_transform(X)
    assert np.isnan(Z[0, 0])
    assert abs(np.nanmean(Z, axis=0)).max() <= 0.125
    assert abs(np.log2(np.nanstd(Z, axis=0))).max() <= 0.5
    assert data_bytes(scaler, X[:1]) <= 64


def test_the_size_curve_shows_every_trial(hidden_classes):
    model = fitted(JointClassifier, 200, *hidden_classes[:2], steps=[Linear()])
    ax = jointfit.plot.size_curve(model, ax=Figure().subplots())
    marks = {line.get_label(): line.get_xydata().tolist() for line in ax.lines}
    shown = marks["the given chain"] + marks["the given chain in floats"]
    assert sorted(shown) == sorted([one["bytes"], one["score"]] for one in model.trials_)
    assert marks["budget"][0][0] == 200
