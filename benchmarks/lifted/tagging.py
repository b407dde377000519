"""Low rank, and low rank plus sparse, beside napkinXC's label trees, on TF-IDF of two tagging sets.

    python -m benchmarks.lifted.tagging DATA_FOLDER [SET ...] [--seeds N]

The choice of the penalties is on the clock. napkinXC runs with its defaults, and with the best of
three costs on a fifth of the training rows; the latter also on the given 0/1 features. Macro-F1 is
the mean over labels of the F1 of each row's five best labels. All figures are means over the seeds.
"""

import argparse
from tempfile import TemporaryDirectory

import numpy as np
from napkinxc.models import PLT
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks.lifted.data import multi_label
from benchmarks.lifted.defaults import timed
from jointfit import TraceNormClassifier


def quality(best, y):
    hits, chosen = np.take_along_axis(y, best, axis=1), np.zeros_like(y)
    np.put_along_axis(chosen, best, 1, axis=1)
    macro = f1_score(y, chosen, average="macro", zero_division=0)
    return 100 * np.array([hits[:, 0].mean(), hits.mean(), macro])


def napkin(X, y, X_test, y_test, seed, cost=10.0):
    with TemporaryDirectory() as folder:
        model = PLT(folder, threads=1, seed=seed, liblinear_c=cost)
        labels = [np.flatnonzero(row).tolist() for row in y]
        seconds = timed(model.fit, sparse.csr_matrix(X), labels)[1]
        best = np.array(model.predict(sparse.csr_matrix(X_test), top_k=5))
    return seconds, *quality(best, y_test), np.nan, np.nan


def tuned_napkin(X, y, X_test, y_test, seed):
    A, B, a, b = train_test_split(X, y, test_size=0.2, random_state=seed)
    trials = {cost: napkin(A, a, B, b, seed, cost) for cost in (1.0, 3.0, 10.0)}
    cost = max(trials, key=lambda cost: trials[cost][1])
    seconds, *rest = napkin(X, y, X_test, y_test, seed, cost)
    return seconds + sum(trial[0] for trial in trials.values()), *rest


def ours(X, y, X_test, y_test, seed, **options):
    model = TraceNormClassifier(early_stopping=True, random_state=seed, **options)
    seconds = timed(model.fit, X, y)[1]
    entries = 0 if model.sparse_coef_ is None else model.sparse_coef_.nnz
    return seconds, *quality(model.predict_top_k(X_test, 5), y_test), model.rank_, entries


MODELS = {
    "low rank": ours,
    'sparse_alpha="auto"': lambda *given: ours(*given, sparse_alpha="auto"),
    "napkinXC": napkin,
    "napkinXC, tuned": tuned_napkin,
    "napkinXC, tuned, on 0/1 features": tuned_napkin,
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("sets", nargs="*", default=["bibtex", "delicious"])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.sets:
        given = X, y, X_test, y_test = multi_label(arguments.folder, name)[:4]
        weights = TfidfTransformer().fit(X)
        X, X_test = weights.transform(X), weights.transform(X_test)
        # Loads the compiled kernels.
        TraceNormClassifier(alpha_ratio=0.1, sparse_alpha=1e-4, tol=0.5).fit(X, y[:, :20])
        print(f"\n{name}\n| model | CPU seconds | P@1, % | P@5, % | macro-F1, % | rank | entries |")
        for label, run in MODELS.items():
            split = given if "0/1" in label else (X, y, X_test, y_test)
            found = [run(*split, seed + 1) for seed in range(arguments.seeds)]
            cells = (f"{value:.1f}" for value in np.mean(found, axis=0))
            print(f"| {label} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
