import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import Normalizer, OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from jointfit import JointClassifier, JointRegressor
from jointfit.stages import RBF, Learner, Linear

LOGISTIC = [PCA(2), LogisticRegression()]
CLASSIFIERS = [
    LOGISTIC,
    [RBF(2, n_centers=600), SVC()],
    [Linear(2), DecisionTreeClassifier(max_depth=3)],
]


def classifier(steps=LOGISTIC, **parameters):
    return JointClassifier(steps, **{"max_iter": 2, "random_state": 0} | parameters)


@pytest.mark.parametrize("labels", [["a", "b", "c"], [100, 101, 109], [True, False, False]])
def test_labels_come_back_as_given(hidden_classes, labels):
    X, y, X_new, y_new = hidden_classes
    labels = np.array(labels)
    assert classifier().fit(X, pd.Series(labels[y])).score(X_new, labels[y_new]) > 0.9


@pytest.mark.parametrize("steps", CLASSIFIERS)
@pytest.mark.parametrize("cv", [None, [(np.arange(1, 400), np.r_[0, 400:500])]])
def test_a_class_can_have_one_row_even_among_the_validation_rows(hidden_classes, steps, cv):
    X, y, X_new, y_new = hidden_classes
    y[0] = -1
    model = classifier(steps, cv=cv).fit(X, y)
    assert list(model.classes_) == [-1, 0, 1, 2]
    assert model.score(X_new, y_new) > 0.7


@pytest.mark.parametrize("first", [Linear(2), RBF(2, n_centers=200)])
def test_integer_weights_are_repeated_rows(hidden_classes, first):
    X, y, X_new, y_new = (part[:150] for part in hidden_classes)
    weight = np.arange(150) % 4
    model = classifier([StandardScaler(), first, LogisticRegression(tol=1e-9)], scoring=None, mu=1)
    held = {"X_val": X_new, "y_val": y_new}
    weighted = clone(model).fit(X, y, weight, **held)
    repeated = clone(model).fit(X.repeat(weight, axis=0), y.repeat(weight), **held)
    objectives = [[entry["objective"] for entry in fit.history_] for fit in (weighted, repeated)]
    assert_allclose(*objectives, rtol=1e-6)
    assert_allclose(weighted.predict_proba(X_new), repeated.predict_proba(X_new), atol=1e-4)


def test_zero_weight_drops_a_row(hidden_classes):
    X, y, X_new, _ = hidden_classes
    X[400:], y[400:] = 1e6, 7
    weighted = classifier().fit(X, y, np.arange(500) < 400)
    assert_allclose(
        weighted.predict_proba(X_new), classifier().fit(X[:400], y[:400]).predict_proba(X_new)
    )


@pytest.mark.parametrize("steps", CLASSIFIERS)
def test_duplicate_rows_and_constant_columns_do_no_harm(hidden_classes, steps):
    X, y, X_new, y_new = hidden_classes
    X[:, -1] = X_new[:, -1] = 0.1
    model = classifier(steps).fit(np.tile(X[:200], (2, 1)), np.tile(y[:200], 2))
    assert model.score(X_new, y_new) > 0.7


@pytest.mark.parametrize("first", [Linear(2), RBF(1)])
@pytest.mark.parametrize("last", [Ridge(), RBF(), DecisionTreeRegressor(), SVR(epsilon=0)])
@pytest.mark.usefixtures("short_races")
def test_constant_data_predict_the_constant(hidden_curve, first, last):
    X, y, *_ = hidden_curve
    model = JointRegressor([first, last], max_iter=2, random_state=0)
    for level in (0.0, 3.3):
        assert_allclose(model.fit(X, np.full(500, level)).predict(X), level, atol=1e-9)
    assert np.ptp(model.fit(0 * X, y[:, 0]).predict(0 * X)) < 1e-9


def test_a_stage_can_be_wider_than_the_classes(hidden_classes):
    X, y, *_ = hidden_classes
    Z = classifier([Linear(6), LogisticRegression()]).fit_transform(X, y)
    assert np.linalg.matrix_rank(Z - Z.mean(axis=0), tol=1) == 6


@pytest.mark.parametrize("steps", CLASSIFIERS)
def test_float32_stays_float32_and_survives_an_offset(hidden_classes, steps):
    X, y, X_new, y_new = hidden_classes
    expected = classifier(steps).fit(X, y).score(X_new, y_new)
    X, X_new = (np.float32(rows + 1e4) for rows in (X, X_new))
    model = classifier([clone(step) for step in steps]).fit(X, y)
    assert model.transform(X_new).dtype == np.float32
    assert model.score(X_new, y_new) > expected - 0.03


def test_columns_may_differ_in_scale_by_a_million(hidden_classes):
    X, y, X_new, y_new = hidden_classes
    scales = [1e-3, 1e-3, 1e3, 1e3, 1e3, 1, 1, 1]
    steps = [PCA(2), StandardScaler(), LogisticRegression()]
    assert classifier(steps).fit(X * scales, y).score(X_new * scales, y_new) > 0.9


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize("first", [TruncatedSVD(2), RBF(2, n_centers=40)])
@pytest.mark.usefixtures("short_races")
def test_sparse_input_gives_the_dense_result(hidden_classes, container, first):
    X, y, *_ = hidden_classes
    X[abs(X) < 0.4] = 0
    model = classifier([first, LogisticRegression()])
    expected = clone(model).fit(X, y).predict_proba(X)
    assert_allclose(model.fit(container(X), y).predict_proba(container(X)), expected, atol=1e-3)


def test_sparse_input_too_large_to_be_dense_trains():
    random = np.random.default_rng(0)
    y = random.integers(2, size=20_000)
    columns = np.column_stack([y, random.integers(2, 80_000, (20_000, 2))]).ravel()
    X = sparse.csr_array((np.ones(60_000), columns, np.arange(0, 60_001, 3)), (20_000, 80_000))
    assert classifier([Linear(1), LogisticRegression()], max_iter=1).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("steps", CLASSIFIERS)
@pytest.mark.usefixtures("short_races")
def test_inputs_may_be_read_only_and_rows_are_independent(hidden_classes, steps):
    X, y, *_ = hidden_classes
    weight = np.linspace(1, 2, len(y))
    X.flags.writeable = y.flags.writeable = weight.flags.writeable = False
    model = classifier(steps)
    assert_allclose(model.fit_transform(X, y, sample_weight=weight)[:3], model.transform(X[:3]))
    assert_array_equal(model.predict(X)[:1], model.predict(X[:1]))


def test_frames_with_gaps_and_rare_categories_pass_as_in_a_pipeline(hidden_classes):
    X, y, *_ = hidden_classes
    frame = pd.DataFrame(X, columns=list("abcdefgh")).assign(
        tag=[f"t{i % 300}" for i in range(500)]
    )
    frame.loc[::9, "h"] = np.nan
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["tag"]), remainder=SimpleImputer()
    )
    model = classifier([encoder, *LOGISTIC]).fit(frame, y)
    assert list(model.feature_names_in_) == list(frame)
    assert model.score(frame, y) > 0.9


def test_text_passes_as_in_a_pipeline():
    random = np.random.default_rng(0)
    y = random.integers(4, size=400)
    topics = random.integers(3, size=400)
    texts = [f"word{label} " + f"loud{topic} " * 6 for label, topic in zip(y, topics, strict=True)]
    steps = [TfidfVectorizer(), TruncatedSVD(2), Normalizer(), LogisticRegression(C=30)]
    assert classifier(steps).fit(texts, y).score(texts, y) > 0.95


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([PCA(2), PolynomialFeatures(), SVC()], "'polynomialfeatures' blocks.*'pca'"),
        ([StandardScaler(), SVC()], "Nothing can be trained jointly.*'standardscaler'"),
        ([SVC()], "Nothing can be trained jointly"),
    ],
)
def test_a_step_that_blocks_training_is_named(hidden_classes, steps, message):
    X, y, *_ = hidden_classes
    with pytest.warns(UserWarning, match=message):
        model = classifier(steps).fit(X, y)
    assert model.n_iter_ == 0
    assert len(model.predict(X)) == len(model.transform(X)) == len(y)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"steps": []}, "non-empty list"),
        ({"steps": [PCA, SVC()]}, "Pass an instance"),
        ({"steps": [("a", PCA(2)), SVC()]}, "Name all of them"),
        ({"steps": [("a", PCA(2)), ("a", SVC())]}, "used twice"),
        ({"steps": [SVR(), SVC()]}, "'svr' has no transform.*Learner"),
        ({"steps": [PCA(2), Ridge()]}, "'ridge' is not a classifier.*JointRegressor"),
        ({"steps": [RBF(2), PCA(1)]}, "'pca' is not a classifier"),
        ({"steps": [Linear(9), SVC()]}, "'linear'.*at most 8"),
        ({"steps": [PCA(9), SVC()]}, "'pca'.*n_components=9"),
        ({"steps": [RBF(9, n_centers=5), SVC()]}, "'rbf'.*at most 5"),
        ({"steps": [PCA(2), RBF(2)]}, "'rbf' is last.*unset"),
        ({"steps": [RBF(2, gamma=-1), SVC()]}, "'rbf'.*gamma"),
        ({"mu": 0}, "mu must be"),
        ({"mu": "fast"}, "mu must be"),
        ({"max_iter": -1}, "max_iter"),
        ({"validation_fraction": 1.0}, "validation_fraction"),
        ({"output_step": "svc"}, r"Choose from \['pca'\]"),
    ],
)
def test_a_bad_chain_or_parameter_is_named(hidden_classes, parameters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        classifier(**parameters).fit(*hidden_classes[:2])


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("steps", CLASSIFIERS)
def test_values_that_no_step_takes_are_refused(hidden_classes, steps, value):
    X, y, *_ = hidden_classes
    X[3, 3] = value
    with pytest.raises(ValueError, match=r"Step '(pca|rbf|linear)'.*(NaN|infinity)"):
        classifier(steps).fit(X, y)


def test_bad_targets_and_lengths_are_refused(hidden_classes):
    X, y, *_ = hidden_classes
    for arguments, message in [
        ({"y": y[1:]}, "one target for each row"),
        ({"y": 0 * y}, "only one class"),
        ({"y": y, "sample_weight": y == 1}, "only one class"),
        ({"y": y, "groups": y[1:]}, "groups has 499"),
        ({"y": y, "X_val": X}, "y_val"),
        ({"y": y, "y_val": y}, "without X_val"),
        ({"y": y, "X_val": X, "y_val": y + 10}, "none of the classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            classifier().fit(X, **arguments)
    with pytest.raises(ValueError, match=r"'svr'.*MultiOutputRegressor"):
        JointRegressor([PCA(2), SVR()]).fit(X, X[:, :2])


@pytest.mark.parametrize(
    "steps", [[PCA(2), KNeighborsClassifier()], [Learner(KNeighborsRegressor(), 2), SVC()]]
)
def test_weights_that_would_be_ignored_are_refused(hidden_classes, steps):
    X, y, *_ = hidden_classes
    with pytest.raises(ValueError, match=r"Step '\w+'.*takes no sample_weight"):
        classifier(steps).fit(X, y, np.ones(len(y)))


def test_a_step_that_fails_mid_fit_is_named_and_the_fitted_model_stays(hidden_classes):
    X, y, *_ = hidden_classes
    fits = []

    class Fragile(Ridge):
        def fit(self, X, y):
            fits.append(len(y))
            if len(fits) == 2:
                raise OSError("out of luck")
            return super().fit(X, y)

    model = classifier().fit(X, y)
    with pytest.raises(RuntimeError, match="Step 'learner' failed: out of luck"):
        model.set_params(steps=[Learner(Fragile(), 2), SVC()]).fit(X, y)
    assert model.score(X, y) > 0.9


def test_a_warm_start_on_changed_data_is_refused(hidden_classes):
    X, y, *_ = hidden_classes
    model = classifier([Linear(2), LogisticRegression()], warm_start=True).fit(X, y)
    for data in [(X[:, 1:], y), (X, y % 2), (X, y + 1)]:
        with pytest.raises(ValueError, match="warm_start=False"):
            model.fit(*data)
    with pytest.raises(ValueError, match="width of step 'linear'"):
        model.set_params(linear__n_components=1).fit(X, y)
