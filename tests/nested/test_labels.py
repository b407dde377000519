import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from jointfit import JointClassifier, TraceNormClassifier
from jointfit.stages import Linear

random = np.random.default_rng(0)
X = random.standard_normal((1400, 6))
SCORES = X[:, :2] @ [[1, 0, 1, -1], [0, 1, 1, 1]]
Y = 1 * (SCORES + 0.2 * random.standard_normal(SCORES.shape) > 0.3)
RARE = 1 * (random.random(SCORES.shape) < 0.4 * (SCORES > 0.8))
X[:, 2:] *= 3
LOGISTIC = OneVsRestClassifier(LogisticRegression())


def joint(*steps, **options):
    return JointClassifier([*steps], **{"max_iter": 2, "random_state": 0} | options)


@pytest.mark.parametrize(
    "last",
    [
        LOGISTIC,
        OneVsRestClassifier(LinearSVC()),
        MultiOutputClassifier(LogisticRegression()),
        RidgeClassifier(),
        TraceNormClassifier(0.001),
        DecisionTreeClassifier(max_leaf_nodes=24),
        RandomForestClassifier(10),
        KNeighborsClassifier(),
        Linear(),
    ],
    ids=repr,
)
@pytest.mark.usefixtures("short_races")
def test_any_last_step_that_takes_labels_trains(last):
    model = joint(PCA(2), last).fit(X[:700], Y[:700])
    assert np.mean(model.predict(X[700:]) == Y[700:]) > 0.88
    assert_array_equal(model.classes_, range(4))
    if hasattr(model, "predict_proba"):
        assert np.mean((model.predict_proba(X[700:]) > 0.5) == Y[700:]) > 0.88


def test_the_iterations_lower_the_labels_loss_as_the_real_step_scores_it():
    model = joint(Linear(2), LOGISTIC, init="random", max_iter=4)
    model.fit(X[:700], sparse.csr_array(Y[:700]), X_val=X[700:], y_val=Y[700:])
    brier = np.sum((model.predict_proba(X[700:]) - Y[700:]) ** 2, axis=1).mean()
    assert model.history_[model.best_iteration_]["validation"] == pytest.approx(-brier, rel=0.02)
    assert brier < -model.history_[0]["validation"] / 3


@pytest.mark.parametrize("max_iter", [0, 2])
@pytest.mark.parametrize(("last", "y"), [(LOGISTIC, RARE), (LogisticRegression(), RARE[:, 0])])
def test_the_automatic_threshold_raises_f1(last, y, max_iter):
    average = "micro" if y.ndim == 2 else "binary"
    tuned, plain = (
        joint(Linear(2), last, threshold=threshold, max_iter=max_iter).fit(X[:1000], y[:1000])
        for threshold in ("auto", 0.5)
    )
    f1 = [f1_score(y[1000:], one.predict(X[1000:]), average=average) for one in (tuned, plain)]
    assert f1[0] > f1[1] + 0.1
    chances = tuned.predict_proba(X) if y.ndim == 2 else tuned.predict_proba(X)[:, 1]
    assert_array_equal(tuned.predict(X), chances > tuned.threshold_)
    assert_array_equal(tuned.to_pipeline().predict(X), tuned.predict(X))


def test_without_probabilities_the_threshold_is_on_the_sigmoid_of_the_scores():
    y = np.array(["no", "yes"])[Y[:300, 0]]
    model = joint(Linear(2), SVC(), threshold=0.7, max_iter=0).fit(X[:300], y)
    assert_allclose(model.predict(X) == "yes", model.decision_function(X) > np.log(7 / 3))


@pytest.mark.parametrize(
    ("last", "y", "options", "message"),
    [
        (LogisticRegression(), Y.sum(axis=1), {"threshold": 0.3}, "needs two classes"),
        (LogisticRegression(), Y, {}, "OneVsRestClassifier can wrap it"),
        (LOGISTIC, 2 * Y, {}, "matrix of 0 and 1"),
    ],
)
def test_bad_labels_and_thresholds_are_refused(last, y, options, message):
    with pytest.raises(ValueError, match=message):
        joint(PCA(2), last, **options).fit(X, y)


def test_more_labels_than_their_dtype_can_count_keep_their_columns():
    many = np.tile(Y[:60, :3], 44).astype(np.int8)
    model = joint(Linear(2), OneVsRestClassifier(RidgeClassifier()), max_iter=0).fit(X[:60], many)
    assert np.mean(model.predict(X[:60]) == many, axis=0).min() > 0.8
