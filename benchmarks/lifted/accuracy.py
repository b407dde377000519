"""Accuracy, size and prediction time of the default estimators against tuned peers.

    python -m benchmarks.lifted.accuracy DATA_FOLDER [SET ...] [--cache FOLDER]

A peer's one hyperparameter is tuned on validation rows, then it is refitted to all training rows.
The line "best alpha" picks alpha on the test rows. It is a ceiling for the automatic choice, and
no competitor.
"""

import argparse
import timeit
import warnings
from functools import partial

import numpy as np
from joblib import Memory
from scipy.sparse.linalg import svds
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.cross_decomposition import PLSRegression
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, MultiTaskLasso, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier

from benchmarks.lifted import data
from jointfit import GaugeRegressor, TraceNormClassifier, TraceNormRegressor, trace_norm_path
from jointfit.gauges import RowGroups


class PerTask(BaseEstimator):
    """Ridge on each target's observed rows: one for each target, or pooled with own intercepts."""

    def __init__(self, alpha, pooled):
        self.alpha, self.pooled = alpha, pooled

    def fit(self, X, y):
        seen = ~np.isnan(y)
        if self.pooled:
            ridge = Ridge(self.alpha).fit(np.hstack([X, seen]), np.nansum(y, axis=1))
            self.coef_, offsets = np.split(ridge.coef_, [X.shape[1]])
            self.intercept_ = ridge.intercept_ + offsets
        else:
            fits = [Ridge(self.alpha).fit(X[rows], y[rows, j]) for j, rows in enumerate(seen.T)]
            self.coef_ = np.array([fit.coef_ for fit in fits])
            self.intercept_ = np.array([fit.intercept_ for fit in fits])
        return self

    def predict(self, X):
        return X @ np.atleast_2d(self.coef_).T + self.intercept_


class GramPLS(BaseEstimator):
    """`PLSRegression(scale=False)` from Gram matrices, which is far quicker for many labels."""

    def __init__(self, n_components):
        self.n_components = n_components

    def fit(self, X, y):
        means = X.mean(axis=0, dtype=float), y.mean(axis=0)
        A = X - means[0]
        gram, cross = A.T @ A, A.T @ (y - means[1])
        R = P = np.zeros((X.shape[1], 0))
        self.coef_ = np.zeros(cross.T.shape)
        for _ in range(min(self.n_components, X.shape[1])):
            w = svds(cross, 1, random_state=0)[0][:, 0]
            r = w - R @ (P.T @ w)
            energy = r @ gram @ r
            p, q = gram @ r / energy, r @ cross / energy
            R, P = np.column_stack([R, r]), np.column_stack([P, p])
            cross -= energy * np.outer(p, q)
            self.coef_ += np.outer(q, r)
        self.intercept_ = means[1] - self.coef_ @ means[0]
        return self

    def predict(self, X):
        return X @ self.coef_.T + self.intercept_


# Each peer: its maker, a first value of its hyperparameter, and the factor between two tries.
LOGISTIC = {
    "one-vs-rest logistic": (lambda C: OneVsRestClassifier(LogisticRegression(C=C)), 30, 3),
    "multinomial logistic": (lambda C: LogisticRegression(C=C, max_iter=300), 10, 3),
}
LINEAR = {
    "ridge": (Ridge, 100, 2),
    "PLS": (lambda n: PLSRegression(max(round(n), 1), scale=False, tol=1e-4), 16, 1.5),
    "MultiTaskLasso": (lambda alpha: MultiTaskLasso(alpha, tol=1e-3), 0.01, 2),
}
# The same three models. scikit-learn's own solvers for the last two would take hours here.
LABELS = {
    "ridge": LINEAR["ridge"],
    "PLS": (lambda n: GramPLS(max(round(n), 1)), 36, 1.5),
    "RowGroups": (partial(GaugeRegressor, RowGroups()), 0.005, 2),
}
TASKS = {
    "ridge for each task": (partial(PerTask, pooled=False), 30, 2),
    "pooled ridge": (partial(PerTask, pooled=True), 30, 2),
    "RowGroups": (partial(GaugeRegressor, RowGroups(), allow_missing=True), 0.05, 2),
}


def embed(texts):
    """Mean-pooled, unit-length all-MiniLM-L6-v2 vectors."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    vectors = np.zeros((len(texts), 384), np.float32)
    for rows in np.array_split(np.argsort([len(text) for text in texts]), 200):
        batch = tokenizer([texts[row] for row in rows], padding=True, return_tensors="pt")
        with torch.no_grad():
            states = model(**batch).last_hidden_state * batch["attention_mask"][..., None]
        vectors[rows] = torch.nn.functional.normalize(states.sum(dim=1)).numpy()
    return vectors


def load(name, folder, memory):
    """Return a set's split and its peers."""
    if name == "omniglot":
        return data.omniglot(folder), LOGISTIC
    if name.startswith("clinc"):
        return data.clinc(folder, memory.cache(embed) if "minilm" in name else None), LOGISTIC
    if name in ("bibtex", "delicious"):
        return data.multi_label(folder, name), LABELS
    if name == "school":
        return data.school(folder), TASKS
    return data.multi_output(folder, name), LINEAR


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def quality(model, X, y):
    """Top-1 and top-5 accuracy in %, precision at 1 and 5 for labels, or the mean R^2."""
    predicted = scores(model, X)
    if y.dtype.kind == "f":
        columns = zip(y.T, predicted.T, ~np.isnan(y.T), strict=True)
        return [np.mean([r2_score(a[seen], b[seen]) for a, b, seen in columns if seen.sum() > 1])]
    top = np.argsort(-predicted, axis=1)[:, :5]
    if y.ndim == 1:
        hits = top == y[:, None]
        return [100 * hits[:, 0].mean(), 100 * hits.any(axis=1).mean()]
    hits = np.take_along_axis(y, top, axis=1)
    return [100 * hits[:, 0].mean(), 100 * hits.mean()]


def size(model):
    """The count of numbers that prediction needs, in the model's most compact form."""
    if hasattr(model, "estimators_"):
        return sum(size(part) for part in model.estimators_)
    coef = model.coef_
    rank = getattr(model, "rank_", getattr(model, "n_components", None))
    stored = np.count_nonzero(coef) if rank is None else rank * sum(coef.shape)
    return stored + np.size(model.intercept_)


def fit(model, X, y):
    if isinstance(model, PLSRegression) and model.n_components > X.shape[1]:
        model.set_params(n_components=X.shape[1])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(X, y)


def tune(make, value, factor, X, y, validation, fit):
    """Step the hyperparameter each way for as long as the validation score rises."""
    if validation is not None:
        folds = [(~validation, validation)]
    else:
        folds = list(KFold(5, shuffle=True, random_state=0).split(X))
        folds = folds[:1] if y.dtype.kind != "f" else folds

    def score(value):
        fits = [(fit(make(value), X[train], y[train]), test) for train, test in folds]
        return np.mean([quality(model, X[test], y[test])[0] for model, test in fits])

    best, first = score(value), value
    for step in (factor, 1 / factor):
        while value == first or (value > first) == (step > 1):
            if (found := score(value * step)) <= best + 1e-5:
                break
            best, value = found, value * step
    return fit(make(value), X, y), value


def report(name, model, X, y):
    seconds = min(timeit.repeat(lambda: scores(model, X), number=1, repeat=5))
    measures = " / ".join(f"{value:.3g}" for value in quality(model, X, y))
    print(f"| {name} | {measures} | {size(model):,} | {1e3 * seconds:.1f} |", flush=True)


def main():
    sets = "omniglot clinc-tfidf clinc-minilm bibtex delicious sarcos yeast_cellcycle atp1d school"
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("sets", nargs="*", default=sets.split())
    parser.add_argument("--cache", help="a folder in which to keep fitted models")
    arguments = parser.parse_args()
    memory = Memory(arguments.cache, verbose=0)
    cached_fit = memory.cache(fit)
    for name in arguments.sets:
        (X, y, X_test, y_test, validation), peers = load(name, arguments.folder, memory)
        print(f"\n{name}\n| model | quality | numbers | prediction, ms |")
        if y.dtype.kind == "f":
            model = TraceNormRegressor(allow_missing=name == "school", random_state=0)
        else:
            model = TraceNormClassifier(random_state=0)
        model = cached_fit(model, X, y)
        report(f"jointfit, rank {model.rank_}", model, X_test, y_test)
        for peer, (make, first, factor) in peers.items():
            dense = peers is LABELS and peer != "RowGroups"
            A = X.toarray() if dense else X
            tuned, value = tune(make, first, factor, A, y, validation, cached_fit)
            report(f"{peer}, {value:.3g}", tuned, X_test, y_test)
        reach = 6 if name in ("sarcos", "yeast_cellcycle", "atp1d") else 2
        alphas = model.alpha_ * 2.0 ** np.arange(-reach, reach + 1)
        path = memory.cache(trace_norm_path)(clone(model).set_params(tol=0.01), X, y, alphas)
        best = max(path, key=lambda other: quality(other, X_test, y_test)[0])
        report(f"best alpha, {best.alpha_ / model.alpha_:g} times that", best, X_test, y_test)


if __name__ == "__main__":
    main()
