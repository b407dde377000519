from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from jointfit import JointAutoencoder, JointClassifier, JointRegressor
from jointfit.rows import Place, fetched, place_of, table
from jointfit.stages import RBF, Dense, Learner, Linear, Prototypes
from jointfit.stages.prototypes import stage as prototypes

pytestmark = pytest.mark.usefixtures("short_races")

# A number for mu keeps the coordinates in float64, so that rounding hides no mistake.
QUICK = {"mu": 1.0, "max_iter": 1, "random_state": 0}
LOGISTIC = LogisticRegression(tol=1e-8, max_iter=1000)
MODELS = {
    "reducer": JointClassifier([StandardScaler(), PCA(2), LOGISTIC], **QUICK),
    "rbf": JointClassifier([RBF(2, n_centers=40), Normalizer(), Linear()], **QUICK),
    "ridge": JointRegressor([MinMaxScaler(), Linear(1), RBF(2, n_centers=20), Ridge()], **QUICK),
    "net": JointClassifier([Dense(12), Dense(3), LOGISTIC], coordinates=["dense-2"], **QUICK),
    "automatic": JointClassifier([RBF(3, n_centers=150), LOGISTIC], max_iter=2, random_state=0),
    "lagrangian": JointRegressor([Dense(12), LinearRegression()], method="lagrangian", **QUICK),
    "autoencoder": JointAutoencoder([StandardScaler(), Linear(3), Linear()], **QUICK),
    "grid": JointClassifier(
        [Linear(2), LOGISTIC], param_grid={"linear__ridge": [0.01, 9.0]}, criterion="aic", **QUICK
    ),
}


def outcome(model, X, y):
    predict = getattr(model, "decision_function", model.predict)
    history = [(entry["objective"], entry["validation"]) for entry in model.history_]
    return history, fetched(predict(X)), fetched(model.transform(X)), model.score(X, y)


def assert_alike(model, X, y, moved, tolerance=1e-6, **options):
    expected = outcome(clone(model).fit(X, y, **options), X, y)
    model = clone(model).fit(moved, y, **options)
    for found, wanted in zip(outcome(model, moved, y), expected, strict=True):
        assert_allclose(found, wanted, atol=tolerance * np.abs(wanted).max())
    return model


@pytest.mark.parametrize(
    ("place", "name"),
    [
        *product(["disk", "device"], MODELS),
        *product(["torch"], ["reducer", "rbf", "net"]),
        *product(["cluster"], ["rbf", "autoencoder"]),
    ],
)
def test_every_place_gives_the_model_in_memory(blobs, put, place, name):
    X, y = blobs
    if isinstance(MODELS[name], JointRegressor):
        y = np.column_stack([np.sin(X[:, 0]) + y, 100 + X[:, 1] * X[:, 2]])
    weight = np.arange(len(X)) % 3 if name in ("reducer", "ridge", "autoencoder") else None
    # float32 sums in another library round differently, and a tiny ridge amplifies that.
    tolerance = 5e-2 if name == "automatic" and place != "disk" else 1e-5
    model = assert_alike(MODELS[name], X, y, put(X, place), tolerance, sample_weight=weight)
    assert "sums" not in model.explain()


@pytest.mark.parametrize("place", ["device", "torch"])
def test_minibatches_train_as_well_on_a_device(blobs, put, place):
    # Minibatch steps amplify a change in the last digit, so only the quality can be compared.
    X, y = blobs
    model = JointClassifier([Dense(12), LOGISTIC], max_iter=1, random_state=0)
    expected = model.fit(X, y).history_[-1]["validation"]
    found = model.fit(put(X, place), y).history_[-1]["validation"]
    assert found == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("place", "is_last"), [("disk", False), ("device", False), ("torch", True), ("cluster", True)]
)
def test_prototypes_train_as_well_in_every_place(blobs, put, place, is_last, monkeypatch):
    steps = [Prototypes(n_prototypes=12)] if is_last else [Prototypes(2, n_prototypes=12), LOGISTIC]
    monkeypatch.setattr(prototypes, "PASSES", 1)
    monkeypatch.setattr(prototypes, "LEAST_STEPS", 100)
    X, y = blobs[0][:1500], blobs[1][:1500]
    model, moved = JointClassifier(steps, max_iter=1, random_state=0), put(X, place)
    expected = model.fit(X, y).predict_proba(X)
    assert abs(fetched(model.fit(moved, y).predict_proba(moved)) - expected).mean() < 0.02


def test_predictions_live_where_the_rows_do(blobs, put, place):
    X, y = blobs
    model = JointClassifier([PCA(2), LinearDiscriminantAnalysis()], max_iter=0).fit(X, y + 100)
    moved = put(X, place)
    for name in ("predict", "predict_proba", "transform"):
        result = getattr(model, name)(moved)
        assert place_of(result) is (Place.MEMORY if place == "disk" else place_of(moved))
        assert_allclose(fetched(result), getattr(model, name)(X), atol=1e-12)


def test_threads_predict_what_one_thread_does(blobs):
    X, y = blobs
    model = clone(MODELS["reducer"]).fit(X, y)
    expected = model.predict_proba(X)
    assert_allclose(model.set_params(n_jobs=2).predict_proba(X), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"validation_fraction": None},
        {"cv": TimeSeriesSplit(2), "scoring": "neg_log_loss"},
        {"init": PCA(2)},
    ],
)
def test_other_ways_to_start_and_to_judge_work_from_disk(blobs, put, options):
    X, y = blobs[0][:2500, :4], blobs[1][:2500]
    model = JointClassifier([Linear(2), LOGISTIC], **QUICK).set_params(**options)
    assert_alike(model, X, y, put(X, "disk"), 1e-5)


@pytest.mark.parametrize("place", ["disk", "device"])
def test_validation_rows_may_live_elsewhere_too(blobs, put, place):
    X, y = blobs
    model = JointClassifier([Linear(2), LOGISTIC], **QUICK)
    expected = clone(model).fit(X[500:], y[500:], X_val=X[:500], y_val=y[:500]).history_[-1]
    model.fit(put(X[500:], place), y[500:], X_val=put(X[:500], place), y_val=put(y[:500], place))
    assert model.history_[-1]["validation"] == pytest.approx(expected["validation"])


@pytest.mark.parametrize(
    ("place", "steps", "name"),
    [
        ("cluster", [Linear(2), DecisionTreeClassifier(max_depth=4)], "decisiontreeclassifier"),
        ("disk", [Learner(DecisionTreeRegressor(max_depth=6), 2), LOGISTIC], "learner"),
        ("disk", [SimpleImputer(), Linear(2), LOGISTIC], "simpleimputer"),
    ],
)
def test_a_step_without_sums_fits_a_sample_and_says_so(blobs, put, monkeypatch, place, steps, name):
    monkeypatch.setattr(table, "MOST_SAMPLE_ENTRIES", 4000)
    monkeypatch.setattr(table, "MOST_CLUSTER_SAMPLE_ROWS", 1000)
    X, y = blobs
    model = JointClassifier(steps, **QUICK).fit(put(X, place), y)
    assert f"{name} has no sums to add" in " ".join(model.explain().split())
    assert model.score(X, y) > 0.85 * JointClassifier(steps, **QUICK).fit(X, y).score(X, y)
    if place == "cluster":
        assert model.named_steps_[name].tree_.n_node_samples[0] <= 1004


def test_logistic_regression_goes_on_from_its_sample_to_all_rows(blobs, put, monkeypatch):
    monkeypatch.setattr(table, "MOST_SAMPLE_ENTRIES", 400)
    X, y = blobs
    last = clone(LOGISTIC).set_params(class_weight={0: 3})
    for labels in (y, y % 2):
        model = JointClassifier([StandardScaler(), PCA(3), last], max_iter=0)
        expected = clone(model).fit(X, labels).predict_proba(X)
        assert_allclose(model.fit(put(X, "disk"), labels).predict_proba(X), expected, atol=1e-5)


def test_steps_that_cannot_run_on_the_device_are_named_before_training(blobs, put):
    X, y = blobs
    model = JointClassifier([Learner(DecisionTreeRegressor(), 2), Linear(2), SVC()])
    with pytest.raises(TypeError, match="'learner' and step 'svc' cannot run on the device"):
        model.fit(put(X, "device"), y)


def test_a_tensor_on_the_cpu_still_suits_every_step(blobs, put):
    X, y = blobs[0][:300], blobs[1][:300]
    with pytest.warns(UserWarning, match="'svc' cannot run on the device"):
        assert_alike(JointClassifier([PCA(2), SVC()], **QUICK), X, y, put(X, "torch"))


def test_nan_is_found_in_every_place(blobs, put, place):
    X, y = blobs
    X[4000, 3] = np.nan
    with pytest.raises(ValueError, match=r"Step 'linear' .* contains NaN"):
        JointClassifier([StandardScaler(), Linear(2), LOGISTIC]).fit(put(X, place), y)
