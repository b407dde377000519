"""Models of every family and kind of input, with random shapes, fitted to made-up rows."""

from contextlib import suppress
from itertools import count
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from jointfit import Budget, JointClassifier, JointRegressor, losses
from jointfit.families import Boosting, Centres, ObliqueVotes, PlainLinear, SingleTree, Votes
from jointfit.features.scaler import CoarseScaler
from jointfit.search import lineups, models
from jointfit.stages import RBF, Codebook, Constrained, Dense, Filters, Linear, Pooled, Prototypes

INPUTS = "floats", "pixels", "integers", "counts", "gaps", "table", "dates", "sparse"
TARGETS = "classes", "classes", "two classes", "labels", "number", "numbers", "rate"
RARE = "axes", "nearest", "own trees", "axes", "plain reader"


def rows_of(random, inputs, targets):
    """Return X of one of the `INPUTS` or of "fractions", and y of one of the `TARGETS`."""
    n_rows, width = (
        round(150 * 12 ** random.random() ** 2),
        round(2 ** random.uniform(1, 5 + 2.5 * (inputs in ("pixels", "fractions")))),
    )
    Z = random.standard_normal((n_rows, width + 110 * (inputs == "sparse")))
    n_outputs = {"classes": random.integers(3, 20), "labels": 4, "numbers": random.integers(2, 8)}
    y = np.sin(Z[:, :6] @ random.standard_normal((min(Z.shape[1], 6), n_outputs.get(targets, 1))))
    units, offsets = 2 ** random.uniform(-1, 9, Z.shape[1]), random.normal(0, 4, Z.shape[1])
    X = {
        "pixels": lambda: (Z * 40 + 100).clip(0, 255).round() / random.choice([1, 255]),
        "fractions": lambda: (Z * 40 + 100).clip(0, 255) / 255,
        "integers": lambda: ((Z + offsets) * units).round(),
        "counts": lambda: np.where(offsets > 0, (np.exp(Z) * units).round(), Z > 0),
        "gaps": lambda: np.where(random.random(Z.shape) < 0.1 * (offsets > -2), np.nan, Z * units),
        "sparse": lambda: sparse.csr_array(np.where(Z > 1, Z, 0)),
    }.get(inputs, lambda: (Z + offsets) * units / 30)()
    if inputs in ("table", "dates"):
        X = pd.DataFrame(X).add_prefix("x").assign(x0=np.exp(Z[:, 0]))
        for at in range(random.integers(1, 4)):
            X[f"c{at}"] = [f"k{k}" if k else None for k in (Z[:, at % width] * 2).astype(int)]
        for at in range(random.integers(1, 3) * (inputs == "dates")):
            X[f"d{at}"] = (1.7e9 + 3e7 * Z[:, at]).astype("datetime64[s]")
    if targets == "classes":
        return X, np.where(
            np.arange(n_rows) < 3 * y.shape[1], np.arange(n_rows) % y.shape[1], y.argmax(axis=1)
        )
    if targets in ("two classes", "labels"):
        return X, 1 * (y > 0).squeeze()
    y = (
        np.exp(y)
        if targets == "rate"
        else (y + random.normal(0, 3)) * 10 ** random.uniform(-3, 4, y.shape[1])
    )
    return X, y.squeeze()


def integer_model(seed, inputs=None, targets=None, **given):
    """Return a model with a budget, and its rows. A random candidate of the search wins.

    `given` are parameters of the estimator.
    """
    random = np.random.default_rng(seed)
    inputs, targets = (
        inputs or random.choice([*INPUTS, "pixels", "integers"]),
        targets or random.choice([*TARGETS, "classes", "classes"]),
    )
    X, y = rows_of(random, inputs, targets)
    size = round(2 ** random.uniform(7.5, 13.5))
    limits = [{}, {"flash": size + 1500}, {"instructions": round(2 ** random.uniform(11, 17))}]
    options = {"budget": Budget(size, **random.choice(limits)), "random_state": seed}
    if random.random() < 0.12 and inputs in ("floats", "pixels", "integers"):
        body = [[], [PCA(2)], [Linear(2)], [Dense(6)], [Prototypes(3)]][random.integers(5)]
        options["steps"] = [*[StandardScaler()] * (inputs != "pixels"), *body, Linear()]
    options |= given
    if y.dtype.kind == "f":
        model = JointRegressor(loss=losses.Poisson() if targets == "rate" else "auto", **options)
    else:
        model = JointClassifier(
            threshold=0.3 if targets != "classes" and seed % 2 else 0.5, **options
        )

    def choose(search):
        search._try(models.Blended.pairs(search._leaders()[:2]) if search.blends else ())
        families = {}
        for trial in search.ranked():
            families.setdefault(trial.candidate.family, []).append(trial)
        nearest = [one for one in search.ranked() if getattr(one.candidate, "is_nearest", False)]
        family = [
            *families.values(),
            families.get("prototypes"),
            *[nearest, families.get("voting trees")] * 5,
        ]
        return random.choice(random.choice(np.fromiter(filter(None, family), object)))

    with patch.multiple(models.ModelSearch, choose=choose, try_smaller=lambda *_: None):
        return model.set_params(validation_fraction=0.2).fit(X, y), X


def rare_model(seed):
    """Return the same for one of the `RARE` kinds, which `integer_model` seldom draws."""
    random, kind = np.random.default_rng([seed, 1]), RARE[seed % len(RARE)]
    inputs, targets = random.choice([*INPUTS[:-1], *["pixels"] * 4]), "classes"
    limits = {"flash": 2 ** random.uniform(11, 13.5), "instructions": 2 ** random.uniform(11, 15)}
    families, given = [ObliqueVotes], {}
    if kind == "nearest":
        inputs = random.choice([inputs, "pixels", "fractions"])
        families, limits = [Centres], {"flash": random.uniform(800, 2500), "ram": 999}
    elif kind == "plain reader":
        inputs, targets = "fractions", random.choice(TARGETS)
        families = [PlainLinear, SingleTree, Boosting, Votes]
    elif kind == "own trees":
        inputs, targets = random.choice(INPUTS[:4]), random.choice([*TARGETS[1:3], *TARGETS[4:6]])
        tree, forest = DecisionTreeRegressor, RandomForestRegressor
        if "classes" in targets:
            tree, forest = DecisionTreeClassifier, RandomForestClassifier
        last = tree() if random.random() < 0.35 else forest(random.integers(2, 9))
        last.set_params(max_leaf_nodes=random.choice([6, 40, None]), random_state=seed)
        body = [[], [], [StandardScaler()], [StandardScaler(), Linear(3)]][random.integers(4)]
        limits, given = {"flash": 10**5}, {"steps": [*body, last], "max_iter": 1}
    budget = Budget(**{name: round(limit) for name, limit in limits.items()})
    with patch.object(lineups, "FAMILIES", families):
        return integer_model(seed, inputs, targets, budget=budget, **given)


def integer_models(first_seed=0, model_of=integer_model):
    for seed in count(first_seed):
        with suppress(ValueError):  # the budget is too small
            if (found := model_of(seed))[0]._integer is not None:
                yield found


def float_models(seed):
    """Yield models whose C computes in floats, and their rows."""
    random = np.random.default_rng(seed)
    X, y = rows_of(random, "floats", "classes")
    size, logistic = int(random.integers(4, 24)), LogisticRegression()
    for steps in (
        [logistic],
        [Normalizer(), PCA(2), logistic],
        [Dense(size, activation="tanh"), logistic],
        [RBF(2, n_centers=size), logistic],
        [Prototypes(n_prototypes=20 + size)],
        [SVC()],
        [SVC(kernel="poly")],
        [CoarseScaler(scaling="log", exact_log=False), logistic],
        [RandomForestClassifier(size, max_leaf_nodes=size)],
        [HistGradientBoostingClassifier(max_iter=3, max_leaf_nodes=4, min_samples_leaf=2)],
    ):
        yield JointClassifier([StandardScaler(), *steps], max_iter=0).fit(X[:80], y[:80]), X
    yield make_pipeline(StandardScaler(), Ridge()).fit(X, y), X
    for last in Ridge(), SVR(), RBF(n_centers=size), DecisionTreeRegressor(max_leaf_nodes=size):
        yield last.fit(X[:80], y[:80]), X
    yield HistGradientBoostingRegressor(max_iter=size, max_leaf_nodes=6).fit(X, y), X
    frames = random.standard_normal((len(y), 2 * size))
    for stage in Codebook(6), Dense(5, activation="relu"):
        stage = Pooled(Constrained(stage, bits=4), shape=(size, 2), window=2)
        yield JointClassifier([stage, logistic], max_iter=1).fit(frames, y), frames
    steps = [Filters(3, shape=(size, 2), frame=2), logistic]
    yield JointClassifier(steps, max_iter=1).fit(frames, y), frames
    X, y = rows_of(random, "dates", "number")
    yield JointRegressor(max_time=0).fit(X, y), X
    words = [f"{'word'[: k % 4]}{k}" for k in range(10 * size)]
    texts = [" ".join(random.choice(words, 40))[:100] for _ in y]
    for terms in TfidfVectorizer(), TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3)):
        yield make_pipeline(terms, logistic).fit(texts, y > np.median(y)), texts


def mixed_model(seed):
    """Return a chain with a budget, only part of which has an integer form, and its rows."""
    random, kind = np.random.default_rng([seed, 2]), seed % 16
    targets = random.choice(["classes", "two classes", "number"])
    is_number, activation = targets == "number", str(random.choice(["relu", "tanh", "sigmoid"]))
    linear, svm = (Ridge(), SVR()) if is_number else (LogisticRegression(), SVC())
    forest = (RandomForestRegressor if is_number else RandomForestClassifier)(4, max_leaf_nodes=12)
    boosting = HistGradientBoostingRegressor if is_number else HistGradientBoostingClassifier
    boosting, scaler = boosting(max_iter=3, max_leaf_nodes=6), StandardScaler()
    wide, narrow = Dense(8, activation=activation), Dense(3, activation=activation)
    pooled, filters = Pooled(Dense(6, activation="relu"), window=2), Filters(4, frame=8)
    steps = [
        [scaler, Linear(2), svm],
        [scaler, wide, boosting],
        [scaler, Normalizer(), wide, linear],
        [scaler, Linear(2), RBF(3, n_centers=10), linear],
        [scaler, Linear(2), Normalizer("l1"), Linear(2), linear],
        [scaler, Normalizer(), Prototypes(n_prototypes=24)],
        [scaler, wide, Normalizer(), narrow, forest],
        [scaler, Prototypes(3, n_prototypes=12), svm],
        [scaler, RBF(6, n_centers=12), narrow, linear],
        [scaler, narrow, wide, svm],
        [SimpleImputer(), scaler, wide, narrow, linear],
        [SimpleImputer(), forest],
        [filters, pooled, boosting],
        [filters, Pooled(Codebook(6), window=2), linear],
        [filters, svm],
        [pooled, Normalizer(), linear],
    ][kind]
    X, y = rows_of(random, "gaps" if kind in (10, 11) else random.choice(INPUTS[:4]), targets)
    X, y = X[:200], y[:200]
    if kind >= 12:
        pitch = 1 + np.unique(y, return_inverse=True)[1] / len(np.unique(y))
        X = np.sin(np.arange(64)[:, None] * pitch[:, None, None]) + random.normal(
            0, 0.4, (len(y), 64, 2)
        )
    kind = JointRegressor if is_number else JointClassifier
    return kind(steps, budget=Budget(flash=10**6), max_iter=1, random_state=seed).fit(X, y), X


def hard_rows(X, random):
    """Return some rows, and as many whose numbers are far out on either side."""
    X = X.toarray() if sparse.issparse(X) else X
    if isinstance(X, list):
        return np.array(X[:6], object)
    frame = pd.DataFrame(X[:24]).copy()
    for name, column in frame.select_dtypes("float").items():
        most = 32767 if not (column % 1).any() else 3e38
        far = random.choice(
            [-most, most, -1, 0, 1, 300 * column.std().round() % 30000, 1e-40 * (most > 1e9)], 10
        )
        frame.loc[12:, name] = [most, -most, *far]
    for name in frame.select_dtypes("datetime"):
        frame.loc[12:, name] = random.integers(-(2**33), 2**33, 12).astype("datetime64[s]")
    return frame if hasattr(X, "columns") else frame.to_numpy()
