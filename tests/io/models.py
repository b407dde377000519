"""A small model of every kind that jointfit stores and exports.

``python tests/io/models.py`` writes into format_1/ each model that has no file there yet, with its
outputs. The files stand for those of users: once released, they are never written again.
"""

import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

import jointfit
from jointfit import gauges, losses, stages
from jointfit.features.hashed_terms import HashedTerms
from jointfit.features.scaler import CoarseScaler
from jointfit.features.signals import Transposed
from jointfit.features.tables.readers import Categories
from jointfit.features.tables.words import Notation
from jointfit.features.terms import Terms
from jointfit.io.table_model import TableModel
from jointfit.io.window_model import WindowModel
from jointfit.nested.adapters.decisions import Decisions
from jointfit.solvers.trees.boosting import TreeSettings
from jointfit.stages.blend import BlendClassifier, BlendRegressor
from jointfit.stages.trees import TreesClassifier, TreesRegressor

FOLDER = Path(__file__).with_name("format_1")
METHODS = "predict", "predict_proba", "decision_function", "transform", "score_samples"

random = np.random.RandomState(0)  # unlike Generator's, its stream never changes
codes = np.arange(90) % 3
X = random.standard_normal((90, 5)) * [0.3, 0.3, 3, 2, 2]
X[:, :2] += np.array([[0, 1], [1, 0], [-1, 0]])[codes]
LABELS = np.array(["007", "b", "é"])[codes]
TARGETS = np.column_stack([X[:, 0] + np.sin(X[:, 1]), X[:, 1] ** 2, X[:, 0] - X[:, 1]])
FRAME = pd.DataFrame(X, columns=[*"abcde"])
SLANTED = X / X.std(axis=0)
SLANTED_CODES = np.where(SLANTED[:, 2] > SLANTED[:, 3], 2, SLANTED[:, 0] > -SLANTED[:, 4])
SPARSE = sparse.csr_array(np.where(abs(X) > 0.4, X, 0))
MIXED = FRAME.assign(
    a=np.where(np.arange(90) % 11, X[:, 0], np.nan),
    d=np.where(X[:, 3] > 0, "up", "NA"),
    e=[f"the Word{code} of row{row % 7} Été" for row, code in enumerate(codes)],
)
DENSE = (
    stages.Dense(4, mask=1 - np.eye(4, 5)),
    stages.Dense(4, activation="relu"),
    stages.Dense(2, activation="tanh"),
)
DATED = MIXED.assign(
    c=(np.datetime64("2023-12-30T05", "s") + np.arange(90) * 555_000).astype("datetime64[ns]"),
)
DATED.loc[4, "c"] = pd.NaT
# Six frames of two channels, or an image of 4 x 3. Some rows are padded.
FRAMES = np.hstack([X, np.sin(X), TARGETS[:, :2]])
FRAMES[np.arange(12) >= np.resize([12, 6, 6, 12, 6], 90)[:, None]] = np.nan
POOLED = stages.Pooled(stages.Dense(3, activation="relu"), window=2, pooling="both")
KINDS = {"a": "number", "b": "number", "d": "category", "e": "text"}


class Sines(stages.CustomStage):
    __module__ = "users_code"

    def __init__(self, n_components=None, rate=0.5):
        self.n_components, self.rate = n_components, rate

    def solve(self, X, targets, sample_weight, previous):
        return {"weight": np.linalg.lstsq(np.sin(self.rate * X), targets)[0]}

    def forward(self, parameters, X):
        return np.sin(self.rate * X) @ parameters["weight"]


class Lopsided(losses.CustomLoss):
    __module__ = "users_code"

    def __init__(self, over):
        self.over = over

    def value(self, y_true, y_pred):
        return (y_pred - y_true) * self.gradient(y_true, y_pred) / 2

    def gradient(self, y_true, y_pred):
        return np.where(y_pred > y_true, self.over, 1) * (y_pred - y_true)


sys.modules["users_code"] = SimpleNamespace(Sines=Sines, Lopsided=Lopsided)
TRUSTED = ["users_code.Sines", "users_code.Lopsided"]


def rbf(*width):
    return stages.RBF(*width, n_centers=8)


def prototypes(*width):
    return stages.Prototypes(*width, n_prototypes=7, n_axes=2)


def classifier(*steps, **options):
    return jointfit.JointClassifier([*steps], max_iter=3, random_state=0, **options)


def regressor(*steps, **options):
    return jointfit.JointRegressor([*steps], max_iter=3, random_state=0, **options)


def hurried(**limits):
    return jointfit.JointClassifier(budget=jointfit.Budget(**limits), random_state=0)


def budgeted(last):
    budget = jointfit.Budget(400, ram=900)
    return jointfit.JointClassifier([StandardScaler(), last], budget=budget, random_state=0)


def rejecting(**options):
    return jointfit.JointClassifier(reject=0.1, validation_fraction=0.4, random_state=0, **options)


def lifted(name, *arguments, **options):
    return getattr(jointfit, name)(*arguments, tol=0.02, random_state=0, **options)


RECIPES = {
    "pca-svc": (classifier(PCA(2), SVC(), validation_fraction=None), X, LABELS),
    "rbf-logistic": (classifier(rbf(2), Normalizer(), LogisticRegression()), FRAME, codes),
    "linear-rbf": (classifier(stages.Linear(2), rbf(), cv=KFold(3)), X.astype("f"), codes > 0),
    "sparse-rbf-ridge": (regressor(rbf(2), Ridge(), mu=[1.0, 2.0]), SPARSE, TARGETS),
    "learner-linear": (regressor(stages.Learner(SVR(), 2), stages.Linear()), X, TARGETS[:, 0]),
    "select-map": (regressor(stages.Select(3, 2), rbf()), FRAME, TARGETS),
    "dense": (classifier(*DENSE, LogisticRegression(), coordinates=[]), X, codes),
    "prototypes": (classifier(prototypes(2), prototypes()), FRAME, LABELS),
    "prototype-values": (regressor(prototypes(2), prototypes()), SPARSE, TARGETS),
    "autoencoder": (
        jointfit.JointAutoencoder([rbf(2), rbf()], init=PCA(2), max_iter=2, random_state=0),
        FRAME,
        None,
    ),
    "low-rank": (regressor(stages.LowRank(2), stages.LowRank()), X, TARGETS),
    "grid": (classifier(rbf(2), SVC(), param_grid={"rbf__n_centers": [4, 8]}), X, codes),
    "binary": (classifier(stages.Binary(3), LogisticRegression()), X, codes),
    "votes": (stages.Binary(2, classifier=SVC()), X, np.column_stack([codes > 0, codes > 9])),
    "pooled": (
        classifier(stages.Pooled(stages.Codebook(3), (6, 2), 2, regions=2), LogisticRegression()),
        FRAMES,
        LABELS,
    ),
    "pooled-sparse": (
        stages.Pooled(
            stages.Codebook(3, coding="sparse", random_state=0), (4, 3, 1), (3, 2), pooling="max"
        ),
        FRAMES,
        None,
    ),
    "filters": (
        classifier(stages.Filters(2, shape=(6, 2), frame=3), POOLED, LogisticRegression()),
        FRAMES,
        LABELS,
    ),
    "filters-in-integers": (
        regressor(stages.Filters(2, shape=(6, 2), frame=2), POOLED, stages.Linear(), budget=300),
        FRAMES,
        TARGETS,
    ),
    "transposed": (make_pipeline(Transposed((2, 6)), Ridge()), np.nan_to_num(FRAMES), TARGETS),
    "hard-words": (stages.Codebook(3, coding="hard", random_state=0), SPARSE, None),
    "custom": (classifier(Sines(2), LogisticRegression()), X, codes),
    "huber": (regressor(stages.Linear(2), stages.Linear(), loss=losses.Huber(0.5)), X, TARGETS),
    "quantile": (regressor(PCA(2), rbf(), loss=losses.Quantile(0.8)), X, TARGETS[:, 0]),
    "poisson": (regressor(PCA(2), stages.Linear(), loss=losses.Poisson()), X, TARGETS[:, 1]),
    "custom-loss": (regressor(PCA(2), stages.Linear(), loss=Lopsided(0.3)), X, TARGETS),
    "labels": (
        classifier(PCA(2), OneVsRestClassifier(LogisticRegression())),
        X,
        1 * (TARGETS > 0.5),
    ),
    "labels-stage": (classifier(PCA(2), stages.Linear(), threshold=0.4), X, 1 * (TARGETS > 0.5)),
    "threshold": (classifier(PCA(2), LogisticRegression(), threshold=0.3), X, codes > 0),
    "decisions": (
        make_pipeline(StandardScaler(), Decisions(LogisticRegression(), 0.3, None)),
        X,
        codes > 0,
    ),
    "constrained": (
        regressor(
            stages.Constrained(stages.Dense(6, activation="relu"), bits=3, max_inputs=2),
            stages.Constrained(stages.Linear(), bits=5),
        ),
        X,
        TARGETS * [1, 1e3, 1e-3],
    ),
    "constrained-prototypes": (
        classifier(stages.Constrained(stages.Prototypes(), bits={"axes": 6, "prototypes": 3})),
        FRAME,
        LABELS,
    ),
    "budget": (jointfit.JointClassifier(budget=60, random_state=0), FRAME * 30 + 1e3, LABELS),
    "trees": (TreesClassifier(TreeSettings(5, 4, 0.5, 3, 1.0, 6, 6), random_state=0), X, LABELS),
    "tree-labels": (TreesClassifier(TreeSettings(1, 6), random_state=0), X, 1 * (TARGETS > 0.5)),
    "trees-counts": (
        TreesRegressor(TreeSettings(4, 3, 0.5), losses.Poisson(), 0),
        X,
        TARGETS[:, 1],
    ),
    "blend": (
        BlendClassifier([[LogisticRegression()], [TreesClassifier(TreeSettings(1, 4), None, 0)]]),
        X,
        LABELS,
    ),
    "blend-values": (
        BlendRegressor([[Ridge()], [TreesRegressor(TreeSettings(3, 4), None, 0)]]),
        X,
        TARGETS,
    ),
    "scaler": (
        make_pipeline(
            CoarseScaler([0, 1, 3, 4, 5], scaling="log", clip=True, gaps="fill"), Ridge()
        ),
        np.column_stack([MIXED["a"], np.exp(X[:, 2]), X[:, 1], X[:, 3], codes == 1]),
        TARGETS,
    ),
    "select": (stages.Select(2), X, TARGETS),
    "linear": (stages.Linear(l1=0.01), FRAME, TARGETS[:, 0]),
    "trace-norm-classifier": (lifted("TraceNormClassifier", 0.05), FRAME, LABELS),
    "trace-norm-labels": (lifted("TraceNormClassifier", 0.05), SPARSE, 1 * (TARGETS > 0.5)),
    "trace-norm-regressor": (lifted("TraceNormRegressor", 0.05), X.astype("f"), TARGETS),
    "low-rank-plus-sparse": (lifted("TraceNormRegressor", 0.3, sparse_alpha=0.1), X, TARGETS),
    "sparse-part-of-labels": (
        lifted("TraceNormClassifier", 0.05, sparse_alpha=0.015),
        SPARSE,
        1 * (TARGETS > 0.5),
    ),
    "mixed-units": (
        lifted("TraceNormRegressor"),
        X,
        TARGETS * 100.0 ** np.arange(TARGETS.shape[1]),
    ),
    "rank-0": (lifted("TraceNormRegressor", alpha_ratio=2), X, TARGETS[:, 0]),
    "classifier-cv": (lifted("TraceNormClassifierCV", [0.1, 0.03], cv=2), X, codes > 0),
    "regressor-cv": (lifted("TraceNormRegressorCV", 3, cv=2), X, TARGETS),
    "row-groups": (lifted("GaugeClassifier", gauges.RowGroups(), 0.05), X, codes),
    "l1": (lifted("GaugeRegressor", gauges.L1(), 0.05), X, TARGETS),
    "pipeline": (
        make_pipeline(StandardScaler(), lifted("GaugeClassifier", gauges.TraceNorm(), 0.05)),
        X,
        codes,
    ),
    "chosen": (jointfit.JointClassifier(max_iter=0, random_state=0), MIXED[:24], LABELS[:24]),
    # Between them, these have every kind of integer layer.
    "integer-prototypes": (budgeted(stages.Prototypes(n_prototypes=6)), X, codes > 0),
    "integer-trees": (budgeted(TreesClassifier(TreeSettings(3, 4, 1.0, 5, 1.0, 6, 6))), X, LABELS),
    "integer-axes": (hurried(instructions=700), SLANTED, SLANTED_CODES),
    "integer-nearest": (hurried(flash=1000, ram=104), SLANTED, codes),
    "integer-runs": (
        classifier(stages.Dense(3), Normalizer(), LogisticRegression(), budget=400),
        SLANTED,
        LABELS,
    ),
    "integer-text": (
        jointfit.JointClassifier(budget=150, validation_fraction=None, random_state=0),
        MIXED["e"].to_numpy(object),
        LABELS,
    ),
    "detector": (jointfit.JointOutlierDetector(random_state=0), FRAME, None),
    "integer-detector": (
        jointfit.JointOutlierDetector(budget=130, contamination=0.1, random_state=0),
        np.hstack([X, X @ np.cos(np.arange(75)).reshape(5, 15)]),
        None,
    ),
    "signal-detector": (
        jointfit.JointOutlierDetector(budget=200, random_state=0),
        np.sin(X[:, :1, None] * np.arange(16)[:, None]),
        None,
    ),
    "reject": (rejecting(max_time=0), FRAME, LABELS),
    "integer-reject": (rejecting(budget=100), X, codes > 0),
    "text-reject": (rejecting(budget=150), MIXED["e"].to_numpy(object), LABELS),
    "table": (TableModel(classifier(rbf(2), LogisticRegression()), KINDS, ("y",)), MIXED, LABELS),
    "hashed-terms": (
        make_pipeline(HashedTerms(["word0", "word1 of", "été", "row3"]), LogisticRegression()),
        MIXED["e"].to_numpy(object),
        LABELS,
    ),
    "terms": (
        make_pipeline(Terms(max_terms=60), LogisticRegression()),
        MIXED["e"].to_numpy(object),
        LABELS,
    ),
    "categories": (
        make_pipeline(
            Categories((("UP", "na"),)),
            OneHotEncoder(handle_unknown="ignore"),
            LogisticRegression(),
        ),
        MIXED[["d"]],
        LABELS,
    ),
    "dates": (
        jointfit.JointClassifier(max_iter=0, random_state=0),
        DATED[:24],
        LABELS[:24],
    ),
    "windows": (
        WindowModel(
            classifier(stages.Pooled(stages.Dense(3), (6, 2), 2), LogisticRegression()),
            {"x": "number", "y": "number"},
            ("state",),
            length=6,
            hop=3,
            group="person",
            time="time",
        ),
        FRAMES.reshape(-1, 6, 2),
        LABELS,
    ),
    "table-dates": (
        TableModel(
            classifier(rbf(2), LogisticRegression()),
            KINDS | {"c": "date"},
            ("y",),
            notations={"b": Notation("kg")},
        ),
        DATED,
        LABELS,
    ),
}


def fitted(name):
    model, X, y = RECIPES[name]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return clone(model).fit(X, y)


def outputs(model, X):
    found = {name: np.asarray(getattr(model, name)(X)) for name in METHODS if hasattr(model, name)}
    return {name: a.astype(str) if a.dtype == object else a for name, a in found.items()}


if __name__ == "__main__":
    for name, (_, rows, _) in RECIPES.items():
        if not (path := FOLDER / f"{name}.jointfit").exists():
            jointfit.save(model := fitted(name), path)
            np.savez_compressed(path.with_suffix(".npz"), **outputs(model, rows[:10]))
