"""Is a joint fit ever worse than the user's own pipeline?

Prints one Markdown row for each data set and last step: the mean test error of the pipeline, of its
joint fit, and with an LDA and a PLS filter in PCA's place (for numbers, both are PLS). Then the
joint fit's processor seconds.
"""

import warnings
from pathlib import Path
from time import process_time

import click
import numpy as np
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from benchmarks.nested.datasets import Split, load, preparation
from jointfit import JointClassifier, JointRegressor

WIDTHS = {
    "wine": 2,
    "breast_cancer": 5,
    "rare_digit": 5,
    "credit": 5,
    "digits": 16,
    "coil20": 10,
    "pendigits": 8,
    "diabetes": 4,
    "atp1d": 5,
    "yeast_cellcycle": 4,
    "sarcos": 5,
    "tox171": 3,
}
AWKWARD = ("rare", "groups", "oversampled", "repeated")


class PLSFilter(PLSRegression):
    """PLS as a step of a pipeline, where `fit_transform` must return the rows' scores alone."""

    def fit_transform(self, X, y):
        targets = y if y.dtype.kind == "f" else 1.0 * (y[:, None] == np.unique(y))
        return self.fit(X, targets).transform(X)


def last_steps(classify, seed):
    if classify:
        return {
            "logistic": LogisticRegression(max_iter=1000),
            "SVC": SVC(),
            "tree": DecisionTreeClassifier(max_leaf_nodes=32, random_state=seed),
            "forest": RandomForestClassifier(random_state=seed),
        }
    return {
        "ridge": Ridge(),
        "neighbours": KNeighborsRegressor(),
        "tree": DecisionTreeRegressor(max_leaf_nodes=32, random_state=seed),
        "forest": RandomForestRegressor(random_state=seed),
    }


def awkward(name, seed):
    """Return rows that are worth less than their number, with their groups and test rows.

    The classes differ along the direction that PCA finds anyway, so there is nothing to gain.
    """
    random, n_rows = np.random.default_rng(seed), {"rare": 3000, "groups": 40, "repeated": 100}
    is_rare = name in ("rare", "oversampled")
    n_rows = n_rows.get(name, 3000)
    y = 1 * (random.random(n_rows + 20_000) < (1 / 200 if is_rare else 1 / 2))
    X = random.standard_normal((len(y), 30)) * np.r_[2, 2, np.ones(28)]
    X[:, 0] += (5 if is_rare else 3) * y
    rows = np.arange(n_rows).repeat({"groups": 25, "repeated": 3}.get(name, 1))
    if name == "oversampled":
        rows = np.r_[rows, random.choice(np.flatnonzero(y[:n_rows]), 1000)]
    noise = 0.2 * random.standard_normal((len(rows), 30)) * (name == "groups")
    data = Split(X[rows] + noise, X[n_rows:], y[rows], y[n_rows:])
    return data, rows if name == "groups" else None


def discrete(seed):
    """Return many rows of a few discrete columns, in which PCA misses the classes."""
    random = np.random.default_rng(seed)
    X = random.integers([6, 6, 2, 2], size=(8000, 4)).astype(float)
    y = 1 * (X[:, 2] + X[:, 3] + 0.3 * random.standard_normal(len(X)) > 1.5)
    return Split(X[:4000], X[4000:], y[:4000], y[4000:])


def results(folder, name, seed, kinds):
    """Yield each last step's errors: pipeline, joint fit, LDA, PLS. Then the joint fit's time."""
    groups, width = None, WIDTHS.get(name, 2)
    if name in AWKWARD:
        data, groups = awkward(name, seed)
    else:
        data = discrete(seed) if name == "discrete" else load(folder, name, seed)
    steps = preparation(name) if name in WIDTHS else []
    for kind, last in last_steps(data.classify, seed).items():
        if kinds and kind not in kinds:
            continue
        if name == "rare":
            last.set_params(class_weight="balanced")
        own = make_pipeline(*steps, PCA(width, random_state=seed), last)
        joint = (JointClassifier if data.classify else JointRegressor)(own, random_state=seed)
        began = process_time()
        joint.fit(data.X, data.y, groups=groups)
        seconds, filters = process_time() - began, [PLSFilter(width)] * 2
        if data.classify:
            lda_width = min(width, len(np.unique(data.y)) - 1)
            filters[0] = LinearDiscriminantAnalysis(n_components=lda_width)
        peers = [own, *(make_pipeline(*steps, one, last) for one in filters)]
        own, *filtered = (clone(peer).fit(data.X, data.y) for peer in peers)
        error = balanced_error if name in ("rare", "oversampled") else Split.error
        yield kind, [*(error(data, model) for model in (own, joint, *filtered)), seconds]


def balanced_error(data, model):
    return 100 * (1 - balanced_accuracy_score(data.y_test, model.predict(data.X_test)))


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("names", nargs=-1)
@click.option("--seeds", default=10)
@click.option("--first-seed", default=0)
@click.option("--last", "kinds", multiple=True, help="Only these last steps.")
def main(folder, names, seeds, first_seed, kinds):
    warnings.simplefilter("ignore")
    means = []
    for name in names or [*WIDTHS, *AWKWARD, "discrete"]:
        found = {}
        for seed in range(first_seed, first_seed + seeds):
            with threadpool_limits(1):
                for kind, row in results(folder, name, seed, kinds):
                    found.setdefault(kind, []).append(row)
        for kind, rows in found.items():
            means.append(np.mean(rows, axis=0))
            report(f"{name} | {kind}", means[-1])
    report("mean |", np.mean(means, axis=0))


def report(label, row):
    cells = [f"{value:.1f}" for value in row]
    cells[1] += " **worse**" * bool(row[1] > row[0] + 1)
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
