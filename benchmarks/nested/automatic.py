"""Chains that jointfit picks itself, beside a default SVM and default gradient boosting.

Times are CPU seconds on one thread.
"""

import warnings
from pathlib import Path
from time import process_time

import click
import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

from benchmarks.nested.datasets import load, preparation
from jointfit import JointClassifier, JointRegressor

SMALL = "wine", "breast_cancer", "penguins", "diabetes", "atp1d", "yeast_cellcycle"
LARGE = "digits", "coil20", "credit", "pendigits", "usps", "letter", "clinc150", "sarcos", "school"


def peers(name, data, seed):
    """The SVM gets scaled or encoded columns. Boosting reads categories and gaps itself."""
    if data.classify:
        svm, trees = SVC(), HistGradientBoostingClassifier(random_state=seed)
    else:
        svm, trees = SVR(), HistGradientBoostingRegressor(random_state=seed)
    if data.y.ndim == 2:
        svm, trees = MultiOutputRegressor(svm), MultiOutputRegressor(trees)
    if name == "clinc150":  # boosting takes no sparse matrix
        dense = TruncatedSVD(100, random_state=seed)
        return make_pipeline(TfidfVectorizer(), svm), make_pipeline(TfidfVectorizer(), dense, trees)
    return make_pipeline(*preparation(name), svm), trees


def with_categories(data):
    if not isinstance(data.X, pd.DataFrame):
        return data
    kinds = dict.fromkeys(data.X.select_dtypes(exclude="number"), "category")
    return data._replace(X=data.X.astype(kinds), X_test=data.X_test.astype(kinds))


def measure(model, data):
    began = process_time()
    model.fit(data.X, data.y)
    seconds = process_time() - began
    return data.error(model), seconds


def run(folder, name, seeds):
    results, chosen = [], []
    for seed in seeds:
        data = load(folder, name, seed)
        joint = (JointClassifier if data.classify else JointRegressor)(random_state=seed)
        svm, trees = peers(name, data, seed)
        results.append(
            [measure(joint, data), measure(svm, data), measure(trees, with_categories(data))]
        )
        chosen.append(joint.explain().partition("chose ")[2].partition(":")[0])
    errors, seconds = np.mean(results, axis=0).T
    cells = [f"{error:.1f} | {time:.1f}" for error, time in zip(errors, seconds, strict=True)]
    print(f"| {name} | {' | '.join(cells)} | {', '.join(dict.fromkeys(chosen))} |", flush=True)
    return rankdata(errors.round(6))


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("names", nargs=-1, type=click.Choice([*SMALL, *LARGE]))
def main(folder, names):
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        ranks = [
            run(folder, name, range(3 if name in SMALL else 1)) for name in names or SMALL + LARGE
        ]
    print("mean rank of jointfit, the SVM and boosting:", np.mean(ranks, axis=0).round(2))


if __name__ == "__main__":
    main()
