from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from jointfit import JointClassifier, JointRegressor
from jointfit.export import data_bytes
from jointfit.solvers.constraints import Projector, WeightLimits
from jointfit.stages import RBF, Codebook, Constrained, Dense, Linear, Pooled, Prototypes
from jointfit.stages.constrained import fit


@pytest.fixture(autouse=True)
def short_schedules(monkeypatch):
    monkeypatch.setattr(fit, "LEAST_STEPS", 150)


def standardised(X, y, X_new, y_new):
    return X / X.std(axis=0), y, X_new / X.std(axis=0), y_new


def most_levels(rows):
    return max(len(np.unique(row.round(12))) for row in rows)


@parametrize_with_checks([Constrained(Linear(), bits=8, max_inputs=3)])
def test_it_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("bits", [2, 3, 5, 8])
@pytest.mark.parametrize("other", [{}, {"nonnegative": True}, {"max_inputs": 9}, {"step_axis": 1}])
def test_a_projection_keeps_its_codes(bits, other):
    limits, random = WeightLimits(bits, **other), np.random.default_rng(bits)
    weights = random.standard_t(3, (40, 12)) * random.lognormal(size=12)
    found = Projector(limits).final(weights)
    assert (found.bits, found.scale.bits, found.codes.dtype) == (bits, 8, np.uint8)
    steps = np.asarray(found.scale)
    inside = (found.codes > 0) & (found.codes < found.codes.max()) & (np.asarray(found) != 0)
    assert (abs(np.asarray(found) - weights) <= 0.5001 * steps)[inside].all()


def test_a_fitted_stage_holds_the_codes_of_its_weights():
    X = np.random.default_rng(0).standard_normal((200, 6))
    stage = Constrained(Linear(), bits=3).fit(X, X[:, :2] @ [[1, 2], [3, 40]])
    assert_allclose(np.asarray(stage._codes["weights"]), stage.coef_.T)
    assert data_bytes(stage, X[:1]) < 32  # of which floats would take 48 for the weights alone


def test_training_under_few_bits_beats_rounding_afterwards():
    random = np.random.default_rng(0)
    X = random.standard_normal((600, 4)) @ random.standard_normal((4, 24))
    X += 0.1 * random.standard_normal(X.shape)
    y = X @ random.standard_normal((24, 6))
    trained, floats = Constrained(Linear(), bits=2).fit(X, y), Linear().fit(X, y)
    rounded = (X - X.mean(axis=0)) @ WeightLimits(2).project(floats.coef_.T) + y.mean(axis=0)
    assert most_levels(trained.coef_) <= 4
    assert np.mean((trained.predict(X) - y) ** 2) < 0.6 * np.mean((rounded - y) ** 2)


def test_few_inputs_are_the_best_subset():
    random = np.random.default_rng(1)
    X = random.standard_normal((200, 7)) @ (np.eye(7) + 0.5 * random.standard_normal((7, 7)))
    y = X[:, [1, 4]] @ [2, -1] + 0.5 * random.standard_normal(200)
    X, y = X - X.mean(axis=0), y - y.mean()
    best = min(combinations(range(7), 2), key=lambda J: np.linalg.lstsq(X[:, J], y)[1][0])
    model = Constrained(Linear(ridge=0), max_inputs=2).fit(X, y)
    assert_allclose(model.coef_[0, best], np.linalg.lstsq(X[:, best], y)[0])
    assert np.count_nonzero(model.coef_) == 2


def test_no_negative_weight_is_non_negative_least_squares():
    random = np.random.default_rng(0)
    X = random.standard_normal((400, 6)) + random.standard_normal((400, 1))
    y = X @ [1, -1, 2, 0.5, -0.3, 0]
    model = Constrained(Linear(ridge=0), nonnegative=True).fit(X, y)
    assert_allclose(model.coef_[0], optimize.nnls(X - X.mean(axis=0), y - y.mean())[0], atol=0.03)


@pytest.mark.parametrize("sign", [1, -1])
def test_iterates_with_no_negative_weight_keep_the_columns_that_matter(hidden_classes, sign):
    X, y, *_ = standardised(*hidden_classes)
    steps = [Constrained(Linear(2), max_inputs=2, nonnegative=True), SVC()]
    model = JointClassifier(steps, max_iter=3, scoring="accuracy", random_state=0).fit(sign * X, y)
    assert min(entry["validation"] for entry in model.history_) > 0.9


@pytest.mark.parametrize("max_iter", [0, 4])
@pytest.mark.parametrize(
    ("stage", "weights", "last"),
    [
        (Linear(2), "coef_", DecisionTreeClassifier(max_leaf_nodes=4)),
        (Linear(2), "coef_", SVC()),
        (Dense(6, activation="relu"), "coef_", LogisticRegression()),
        (Prototypes(2, n_axes=3), "axes_", LogisticRegression()),
        (Codebook(6), "words_", LogisticRegression()),
    ],
)
def test_every_chain_meets_its_constraints(stage, weights, last, max_iter, hidden_classes):
    X, y, X_new, y_new = standardised(*hidden_classes)
    limited = Constrained(stage, bits=3, max_inputs=2, nonnegative=True)
    model = JointClassifier([("a", limited), ("b", last)], max_iter=max_iter, random_state=0)
    rows = getattr(model.fit(X, y).named_steps_["a"], weights)
    assert rows.min() >= 0
    assert np.count_nonzero(rows, axis=1).max() <= 2
    # Each row is made of the multiples 0 to 7 of one step.
    steps = rows / rows.max(axis=1, keepdims=True).clip(1e-30) * np.arange(1, 8)[:, None, None]
    assert (abs(steps - steps.round()) < 1e-6).all(axis=2).any(axis=0).all()
    if max_iter and weights != "words_":
        assert model.score(X_new, y_new) > 0.85


def test_prototypes_take_bits_for_each_array(hidden_classes):
    X, y, X_new, y_new = standardised(*hidden_classes)
    stage = Prototypes(n_prototypes=30, n_axes=4)
    model = JointClassifier([("p", Constrained(stage, bits={"axes": 6, "prototypes": 2}))])
    model.set_params(random_state=0).fit(X, y)
    assert most_levels(model.named_steps_["p"].stage_._model.maps[1].centers.T) <= 4
    assert model.predict_proba(X_new).shape == (400, 3)
    assert model.score(X_new, y_new) > 0.9
    assert data_bytes(model, X[:1]) <= (8 * 4 * 6 + 30 * 4 * 2) // 8 + 34


def test_pooled_words_take_few_bits(quiet_motifs):
    X, y, X_new, y_new = quiet_motifs
    pooled = Pooled(Constrained(Codebook(6), bits=3), (12, 4), 2)
    model = JointClassifier([pooled, LogisticRegression()], random_state=0).fit(X, y)
    assert most_levels(model.named_steps_["pooled"].stage_.words_) <= 8
    assert model.score(X_new, y_new) > 0.85


def test_words_need_no_targets_alone(hidden_classes):
    words = Constrained(Codebook(4, random_state=0), bits=2).fit(hidden_classes[0])
    assert most_levels(words.words_) <= 4
    assert not hasattr(words, "predict")


def test_targets_and_columns_keep_their_digits(hidden_curve):
    X, y = hidden_curve[0] + 1e6, hidden_curve[0][:, :2] * [1e-5, 1e5]
    model = JointRegressor([Constrained(Linear(), bits=8)], random_state=0).fit(X, y)
    assert model.score(X, y) > 0.99


def test_sparse_inputs_have_a_step_for_each_column():
    random = np.random.default_rng(0)
    X = sparse.random_array((400, 20), density=0.3, rng=random, format="csr")
    y = X @ (random.standard_normal((20, 12)) * random.lognormal(size=(20, 1)))
    model = Constrained(Linear(), bits=3).fit(X, y)
    assert most_levels(model.coef_.T) <= 8
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(
    ("stage", "error", "message"),
    [
        (Constrained(Linear(), bits=1), ValueError, "from 2 to 8"),
        (Constrained(Linear(), bits={"axes": 4}), ValueError, "has only"),
        (Constrained(Linear(), max_inputs=0), ValueError, "max_inputs"),
        (Constrained(Linear(l1=0.1), bits=4), ValueError, "no l1"),
        (Constrained(RBF(), bits=4), TypeError, "takes a Linear"),
    ],
)
def test_bad_parameters_are_named(stage, error, message, hidden_curve):
    with pytest.raises(error, match=message):
        stage.fit(*hidden_curve[:2])
