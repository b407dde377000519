"""Ways to choose 20 USPS pixels for an SVC. Times are CPU seconds, one thread."""

import warnings
from pathlib import Path
from time import process_time

import click
import numpy as np
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.nested.datasets import load
from jointfit import JointClassifier
from jointfit.stages import Select

K = 20


def eliminating(ranker):
    return make_pipeline(RFE(ranker, n_features_to_select=K, step=4), SVC())


def models(seeds):
    steps = [Select(K), SVC()]
    return {
        "SelectKBest": [make_pipeline(SelectKBest(k=K), SVC())],
        "elimination, logistic": [eliminating(LogisticRegression(max_iter=300))],
        "elimination, linear SVC": [eliminating(SVC(kernel="linear"))],
        "greedy forward selection": [JointClassifier(steps, max_iter=0)],
        "Select": [JointClassifier(steps, random_state=seed) for seed in range(seeds)],
    }


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--seeds", default=3)
def main(folder, seeds):
    warnings.simplefilter("ignore")
    data = load(folder, "usps")
    for name, group in models(seeds).items():
        began = process_time()
        with threadpool_limits(1):
            fitted = [model.fit(data.X, data.y) for model in group]
        seconds = (process_time() - began) / len(group)
        errors = [data.error(model) for model in fitted]
        print(
            f"{name:<26} {np.mean(errors):.2f}% {np.round(errors, 2)} in {seconds:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
