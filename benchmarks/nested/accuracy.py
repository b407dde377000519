"""Test error and fit time of joint fits with default settings, beside their peers."""

import warnings
from pathlib import Path
from time import process_time

import click
import numpy as np
from lightgbm import LGBMRegressor
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from benchmarks.nested.bottleneck_net import tuned_nets
from benchmarks.nested.datasets import load
from jointfit import JointClassifier, JointRegressor
from jointfit.stages import RBF, Dense, Learner, Linear, Prototypes

TASKS = {
    "usps-rbf": [RBF(2), LogisticRegression()],
    "letter-rbf": [RBF(3), LogisticRegression()],
    "usps-prototypes": [Prototypes(2), LogisticRegression()],
    "letter-prototypes": [Prototypes(3), LogisticRegression()],
    "letter-dense": [
        StandardScaler(),
        Dense(256, activation="relu"),
        Linear(3),
        LogisticRegression(),
    ],
    "usps-svc": [PCA(2), SVC()],
    "letter-svc": [StandardScaler(), PCA(4), SVC()],
    "pendigits-tree": [PCA(4), DecisionTreeClassifier(max_leaf_nodes=32)],
    "letter-boosting": [Learner(LGBMRegressor(), 6), LogisticRegression()],
    "clinc150-logistic": [
        TfidfVectorizer(),
        TruncatedSVD(32),
        Normalizer(),
        LogisticRegression(C=30),
    ],
    "sarcos-rbf": [StandardScaler(), PCA(3), RBF()],
    # Each has 5,300 parameters, to within 1%.
    "sarcos-prototypes": [StandardScaler(), Prototypes(n_prototypes=174)],
    "sarcos-centres": [StandardScaler(), RBF(n_centers=189)],
}


def measure(label, models, splits):
    """Print the models' mean test error and fit time. Return that time."""
    errors, seconds = [], []
    for model, data in zip(models, splits, strict=True):
        began = process_time()
        model.fit(data.X, data.y)
        seconds.append(process_time() - began)
        errors.append(data.error(model))
    report(label, errors, np.mean(seconds))
    return np.mean(seconds)


def report(label, errors, seconds):
    each = ", ".join(f"{error:.2f}" for error in errors)
    print(f"  {label:<24} {np.mean(errors):6.2f}% ({each}) in {seconds:.1f} s", flush=True)


def report_nets(data, widths, seconds, seeds):
    nets = tuned_nets(data, widths, seconds, seeds)
    report(f"net, step size {nets[0].step_size}", list(map(data.error, nets)), seconds)


def run(folder, task, seeds, peers):
    print(task)
    name, steps = task.partition("-")[0], TASKS[task]
    splits = [load(folder, name, seed) for seed in range(seeds)]
    data = splits[0]
    Joint = JointClassifier if data.classify else JointRegressor
    # Compiling the kernels happens once for each installation, so it is not timed.
    Joint(steps, max_iter=1, random_state=0).fit(data.X[::5], data.y[::5])
    measure("sequential", [Joint(steps, max_iter=0, random_state=s) for s in range(seeds)], splits)
    seconds = measure("joint", [Joint(steps, random_state=s) for s in range(seeds)], splits)
    if peers and isinstance(steps[0], RBF):
        report_nets(data, (800, steps[0].n_components), 3 * seconds, seeds)
    if peers and task == "letter-dense":
        scaler = StandardScaler().fit(data.X)
        scaled = data._replace(X=scaler.transform(data.X), X_test=scaler.transform(data.X_test))
        report_nets(scaled, (256, 3), seconds, seeds)
    if peers and task == "usps-svc":
        nca = make_pipeline(NeighborhoodComponentsAnalysis(2, random_state=0), SVC())
        ratio = seconds / measure("NCA(2) -> SVC", [nca], [data])
        print(f"  the joint fit takes {ratio:.2f} of NCA's time")


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("tasks", nargs=-1, type=click.Choice(list(TASKS)))
@click.option("--seeds", default=3)
@click.option("--peers/--no-peers", default=True)
def main(folder, tasks, seeds, peers):
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for task in tasks or TASKS:
            run(folder, task, seeds, peers)


if __name__ == "__main__":
    main()
