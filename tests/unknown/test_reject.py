import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from benchmarks.budget.text_prices import made_up
from jointfit import Budget, JointClassifier, to_c
from jointfit.estimators import rejecting
from jointfit.estimators.faults import faulty_windows, with_faults
from jointfit.integer import arrays
from jointfit.integer.unknown import OCTAVE, Shape, lead
from jointfit.stages.nearest import fit_distance, in_blocks


def blobs(n_rows, seed=0, shares=None):
    random = np.random.default_rng(seed)
    y = random.choice(3, n_rows, p=shares)
    return 5 * np.eye(3, 6)[y] + random.standard_normal((n_rows, 6)), y


def classifier(X, y, **options):
    return JointClassifier(reject=0.02, random_state=0, **options).fit(X, y)


@pytest.mark.parametrize("budget", [None, 60, Budget(flash=1800, ram=300)])
def test_ordinary_rows_are_known_and_others_are_not(budget):
    model, (X, y) = classifier(*blobs(1500), budget=budget, max_time=0), blobs(4000, 1)
    assert 0.01 < np.mean(~model.is_known(X)) < 0.04
    assert model.score(X, y) > 0.95
    # Further along its own column, a row is ever surer of its class.
    railed = X + 1e6 * np.eye(3, 6)[y]
    assert np.mean(model.predict(railed) == y) > 0.95
    assert not model.is_known(railed).any()
    if budget == 60:
        assert model.n_bytes_ <= 60
    elif budget:
        assert model.cost_.load(budget.limits) <= 1


@pytest.mark.parametrize("budget", [None, 600])
def test_a_row_counts_as_far_beyond_where_the_model_saturates(budget):
    X = np.random.default_rng(0).uniform(-1, 1, (900, 2))
    model = classifier(X, X[:, 0] * X[:, 1] > 0, budget=budget, validation_fraction=0.3)
    near, far = [[1.3, 0.8]], [[30, 0.8]]
    assert_array_equal(model.predict_proba(near), model.predict_proba(far))
    assert model.score_samples(far) < min(model.score_samples(near) - 1, 0)
    assert model.score_samples([[0, 0.5]]) < model.score_samples([[0.5, 0.5]])  # no class leads


def test_a_rare_class_is_not_the_one_rejected():
    shares = [0.49, 0.49, 0.02]
    (X, y), (X_new, y_new) = blobs(3000, 0, shares), blobs(6000, 1, shares)
    model = classifier(X, y, budget=30, max_time=0)
    assert np.mean(model.is_known(X_new[y_new == 2])) > 0.8


@pytest.mark.parametrize("budget", [None, 1500])
def test_a_text_in_another_script_is_unknown(budget, compiler):
    texts, y = made_up("etaoinshr", 4, np.random.default_rng(0))
    model = classifier(texts[:1000], y[:1000], budget=budget, max_time=0, validation_fraction=0.4)
    assert np.mean(~model.is_known(texts[1000:])) < 0.05
    assert not model.is_known(["สวัสดี ครับ", "", "добрый день"]).any()
    assert "MODEL_UNKNOWN" in to_c(model, [*texts[1000:1100], "สวัสดี"])


def test_a_wild_number_beside_a_text_is_unknown_and_a_later_date_is_not():
    texts, y = made_up("etaoinshr", 2, np.random.default_rng(0))
    random = np.random.default_rng(0)
    when = np.datetime64("2020-01-01", "s") + random.integers(2000, size=300) * 86_400
    table = pd.DataFrame({"note": texts[:300], "load": random.normal(y[:300]), "when": when})
    later = table.assign(when=table.when + pd.Timedelta(days=28 * 365.25))
    for columns in table.columns, ["load", "when"]:
        model = classifier(table[columns], y[:300], max_time=0, validation_fraction=0.4)
        assert not model.is_known(table.assign(load=1e4)[columns]).any()
        assert np.mean(model.is_known(later[columns])) > 0.9


def test_a_fault_between_the_classes_is_far_once_it_has_a_prototype():
    X = np.random.default_rng(0).normal(0, 0.1, (400, 2)) + np.resize([[-1, -1], [1, 1]], (400, 2))
    layer, between, wild = fit_distance(X, Shape(count=2, mean_bits=6), 0), [[0.1, 0]], [[1e9, 1e9]]
    far, near = in_blocks(layer, np.array([*wild, *between]))
    # The second fault would take ordinary rows, and the third is far already.
    faults = np.zeros((1, 2)), np.array([[0.9, 0.9]]), np.array(wild)
    guarded = with_faults(layer, faults, X, harmless=near - OCTAVE)
    assert guarded.n_faults == 1
    assert in_blocks(guarded, np.array(between)) <= far < near
    assert_array_equal(in_blocks(guarded, X), in_blocks(layer, X))


def test_the_prototypes_of_faults_reach_c(compiler, monkeypatch):
    """No fault is taken for harmless here, so that the guard gets some."""
    monkeypatch.setattr(rejecting, "with_faults", lambda *given: with_faults(*given[:3], -np.inf))
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(200 * y[:, None, None] - 100, 5, (200, 16, 2)).round()
    model = classifier(X, y, budget=Budget(flash=4096), max_time=0, validation_fraction=0.3)
    faults = np.vstack([*faulty_windows(X.reshape(200, -1), model.named_steps_["filters"], 1)])
    assert "a sensor's fault" in to_c(model, np.vstack([X[:20], faults.reshape(-1, 16, 2)]))


def test_the_lead_is_that_over_the_second_highest_score():
    scores = np.random.default_rng(0).integers(-3, 3, (200, 4)).astype(float)
    margin, is_best = lead(arrays, scores)
    assert_array_equal(margin[:, 0], np.diff(np.sort(scores))[:, -1])
    assert_array_equal(is_best, np.eye(4)[scores.argmax(axis=1)] * (margin > 0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": [PCA(2), LogisticRegression()]}, "own steps, which end in 'logisticregression'"),
        ({"validation_fraction": None}, "held-out rows set its threshold"),
        ({"reject": 2}, "reject must be a share"),
    ],
)
def test_what_reject_cannot_serve_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        JointClassifier(**{"reject": 0.02} | options).fit(*blobs(60))


def test_a_refit_without_reject_has_no_guard():
    model = classifier(*blobs(60), max_time=0)
    assert hasattr(model, "is_known")
    assert not hasattr(model.set_params(reject=None).fit(*blobs(60)), "is_known")
