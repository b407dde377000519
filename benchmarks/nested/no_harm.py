"""Is a joint fit ever worse than the user's own pipeline?

Prints one Markdown row for each data set and last step: the mean test error of the pipeline and
its spread over seeds, then the joint fit, the LDA or PLS filter, and the raw features.
"""

import warnings
from pathlib import Path

import click
import numpy as np
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.nested.datasets import load, preparation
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
}


class PLSFilter(PLSRegression):
    """PLS as a step of a pipeline, where `fit_transform` must return the rows' scores alone."""

    def fit_transform(self, X, y):
        return self.fit(X, y).transform(X)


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


def errors(data, name, last, seed):
    """Return the test errors of the pipeline, its joint fit, the filter and the raw features."""
    width = WIDTHS[name]
    own = make_pipeline(*preparation(name), PCA(width, random_state=seed), last)
    if data.classify:
        joint = JointClassifier(own, random_state=seed)
        lda_width = min(width, len(np.unique(data.y)) - 1)
        supervised = LinearDiscriminantAnalysis(n_components=lda_width)
    else:
        joint, supervised = JointRegressor(own, random_state=seed), PLSFilter(width)
    others = [make_pipeline(*preparation(name), *steps, last) for steps in ([supervised], [])]
    return [data.error(clone(model).fit(data.X, data.y)) for model in (own, joint, *others)]


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("names", nargs=-1)
@click.option("--seeds", default=3)
@click.option("--first-seed", default=0)
def main(folder, names, seeds, first_seed):
    warnings.simplefilter("ignore")
    for name in names or WIDTHS:
        found = {}
        for seed in range(first_seed, first_seed + seeds):
            data = load(folder, name, seed)
            for kind, last in last_steps(data.classify, seed).items():
                found.setdefault(kind, []).append(errors(data, name, last, seed))
        for kind, rows in found.items():
            own, joint, filtered, raw = np.mean(rows, axis=0)
            noise = np.std(rows, axis=0, ddof=1)[0]
            flag = " **worse**" if joint > own + noise + 1e-9 else ""
            print(
                f"| {name} | {kind} | {own:.1f} ± {noise:.1f} | {joint:.1f}{flag} "
                f"| {filtered:.1f} | {raw:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
