"""Model selection during the fit, against exhaustive grids of joint fits, on one thread.

python -m benchmarks.nested.param_grid DATA_FOLDER [aic] [chain]
"""

import argparse
from itertools import product
from pathlib import Path
from time import process_time

import numpy as np
from scipy.stats import sem
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.nested import coil
from benchmarks.nested.datasets import load
from jointfit import JointClassifier
from jointfit.nested.starts.embedding import tsne_start
from jointfit.stages import RBF, Linear

CHAIN_ROWS, SEEDS = 1000, 30


class Fixed:
    """One embedding for every fit, so that neither its time nor its luck is compared."""

    def __init__(self, Z):
        self.Z = Z

    def fit_transform(self, X):
        return self.Z


def timed(model, *data):
    began = process_time()
    return model.fit(*data), process_time() - began


def aic(folder):
    X, X_held, *_ = coil.split(folder, 0)
    options = {"init": Fixed(tsne_start(X, 0)), "validation_fraction": None, "max_iter": 10}

    def report(label, model):
        model, seconds = timed(model, X)
        steps = model.named_steps_.values()
        # exp(AIC / number of values), in the units of the error.
        value = coil.half_error(model, X) * np.exp(
            2 * sum(step._count_parameters() for step in steps) / X.size
        )
        sizes = [len(step.centers_) for step in steps]
        held = coil.half_error(model, X_held)
        print(f"| {label} | {sizes} | {value:.3f} | {held:.2f} | {seconds:.1f} |", flush=True)

    sizes = np.linspace(150, coil.CENTERS, 50).round().astype(int)
    grid = {"rbf-1__n_centers": sizes, "rbf-2__n_centers": sizes}
    report("chosen", coil.autoencoder(0, param_grid=grid, criterion="aic", **options))
    for pair in product(np.linspace(150, coil.CENTERS, 5).round().astype(int), repeat=2):
        report("fixed", coil.autoencoder(0, pair, **options))


def chain(folder):
    data = load(folder, "pendigits")
    X, y = data.X[:CHAIN_ROWS], data.y[:CHAIN_ROWS]
    steps = [StandardScaler(), Linear(6), RBF(3, n_centers=60), LogisticRegression(max_iter=1000)]
    grid = {
        "linear__ridge": np.logspace(-4, 0, 5),
        "rbf__gamma": np.logspace(-2, 0, 5),
        "logisticregression__C": np.logspace(-2, 2, 5),
    }
    models = (JointClassifier(steps, param_grid=grid, random_state=seed) for seed in range(SEEDS))
    fits = [timed(model, X, y) for model in models]
    ours = np.array([data.error(model) for model, _ in fits])
    print(f"| param_grid | {summary(ours)} | {np.mean([seconds for _, seconds in fits]):.1f} |")
    # The search's own fits are short, to save time. Its winner is then fitted in full.
    brief = JointClassifier(steps, max_iter=10, random_state=0)
    search, seconds = timed(GridSearchCV(brief, grid, cv=3, refit=False), X, y)
    winners = (JointClassifier(steps, random_state=seed) for seed in range(SEEDS))
    theirs = [data.error(clone(w).set_params(**search.best_params_).fit(X, y)) for w in winners]
    print(f"| GridSearchCV | {summary(theirs)} | {seconds:.0f} | {search.best_params_} |")
    print(f"| difference | {summary(ours - theirs)} |")


def summary(errors):
    return f"{np.mean(errors):.2f} ± {sem(errors):.2f} ({min(errors):.1f} to {max(errors):.1f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["aic", "chain"])
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for part in arguments.parts:
            {"aic": aic, "chain": chain}[part](arguments.folder)
