"""Running an export on rows that it has not been checked on, and the steps to try it with."""

import warnings

import numpy as np
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier, is_regressor

from jointfit.cli.literals import parse
from jointfit.export import check, onnx
from jointfit.export.c import Source, harness
from jointfit.export.lowering.registry import LOWERINGS
from jointfit.export.program import program_of

WARNINGS = [
    "-Wall",
    "-Wextra",
    "-pedantic",
    "-Wconversion",
    "-Wshadow",
    "-Wdouble-promotion",
    "-Werror",
]
SANITISERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]

# Settings beside the defaults, which every lowering of scikit-learn's is tested with too.
SETTINGS = """
    PCA(2, whiten=True), KernelPCA(2, kernel="rbf"), KernelPCA(2, kernel="poly"), Normalizer("l1"),
    Normalizer("max"), MinMaxScaler((1, 2), clip=True), StandardScaler(with_mean=False),
    SVC(kernel="poly", break_ties=True), SVC(kernel="sigmoid", decision_function_shape="ovo"),
    SVC(kernel="linear"), SVR(kernel="linear"), SVR(epsilon=99), SGDClassifier("log_loss"),
    SGDClassifier("modified_huber"), HistGradientBoostingRegressor(loss="poisson", max_iter=3),
    DecisionTreeClassifier(min_samples_split=999), GaussianRandomProjection(3), SelectKBest(k=2),
    SparseRandomProjection(3), SelectFromModel(Ridge()), MultiOutputRegressor(SVR()), CCA(1),
    PLSCanonical(1), PLSSVD(1), MultiTaskLasso(0.1), KNeighborsClassifier(weights="distance"),
    BaggingClassifier(LinearSVC(), max_features=3), VotingRegressor([("a", SVR()), ("b", Ridge())]),
    OneVsRestClassifier(LogisticRegression()), MultiTaskElasticNet(0.1),
    StackingClassifier([("a", SVC()), ("b", ExtraTreeClassifier(random_state=0))], cv=2),
    StackingRegressor([("a", SVR())], passthrough=True, cv=2), RFE(LogisticRegression()),
    Nystroem(n_components=9), Nystroem(n_components=9, gamma=0.05),
    VotingClassifier([("a", SVC()), ("b", Perceptron())], weights=[2, 1]),
    VotingClassifier([("a", ExtraTreeClassifier()), ("b", LogisticRegression())], voting="soft")
"""
# These need arguments, or data of another kind.
APART = """
    Pipeline FrozenEstimator ColumnTransformer OneHotEncoder OrdinalEncoder CountVectorizer
    TfidfVectorizer TfidfTransformer GaussianRandomProjection SparseRandomProjection SelectKBest
    CCA SelectFromModel MultiOutputRegressor PLSCanonical PLSSVD MultiTaskLasso GridSearchCV
    RandomizedSearchCV VotingClassifier VotingRegressor FixedThresholdClassifier
    Nystroem TunedThresholdClassifierCV OneVsRestClassifier MultiTaskElasticNet StackingClassifier
    StackingRegressor _ConstantPredictor RFE RFECV SequentialFeatureSelector
"""
_names = [name for home, name in LOWERINGS if home == "sklearn" and name not in APART.split()]
STEPS = [*parse(SETTINGS, "SETTINGS"), *parse(", ".join(_names), "names")]


def fits(step, models):
    """Yield a small fit of the step to each kind of target that it takes."""
    sizes = {"n_estimators": 4, "random_state": 0}
    sizes |= {"max_iter": 4} if "Hist" in str(step) else {}
    step = clone(step).set_params(**{k: v for k, v in sizes.items() if k in step.get_params()})
    if is_regressor(step):
        is_wide = type(step).__name__.startswith(("Multi", "DecisionTree", "KNeighbors", "PLS"))
        targets = [abs(models.TARGETS if is_wide else models.TARGETS[:, 0])]
    else:
        targets = [models.LABELS, models.codes > 0] if is_classifier(step) else [models.codes]
    for y in targets:
        with warnings.catch_warnings(action="ignore"):
            fitted = clone(step).fit(models.X[:60], y[:60])
        yield fitted


def source_of(model, sample, name="model"):
    return Source(program_of(model, sample), name)


def in_c(model, sample, X, flags=()):
    """Return the answers to X, by method: labels are indices, and refused rows NaN."""
    return harness.run(source_of(model, sample), [X], [*WARNINGS, *flags])[0]


def in_onnx(model, sample, X):
    program = onnx.exported_part(program_of(model, sample))
    return onnx.run(onnx.export(program), program, [X])[0]


def assert_agrees(found, model, X, tolerance=1e-4):
    """Compare with the model itself, allowing for no ties."""
    for method, values in found.items():
        expected = check.answers(program_of(model, X).only(method), X)[method]
        assert_allclose(values, expected, tolerance, tolerance, err_msg=method)


def is_refused(found):
    return np.isnan(np.hstack([*found.values()])).all(axis=1).tolist()
