"""How time per iteration and peak memory grow with ten times the rows, and with two threads."""

import tracemalloc
import warnings

import click
import numpy as np
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from jointfit import JointClassifier
from jointfit.stages import RBF

CHAINS = {
    "RBF(3) -> logistic": [RBF(3), LogisticRegression()],
    "PCA(3) -> logistic": [PCA(3), LogisticRegression()],
    "PCA(3) -> tree": [PCA(3), DecisionTreeClassifier(max_leaf_nodes=32)],
    "PCA(3) -> SVC": [PCA(3), SVC()],
}
ITERATIONS = 5


def fit(steps, X, y, iterations, n_jobs=1):
    model = JointClassifier(steps, max_iter=iterations, tol=0, n_jobs=n_jobs, random_state=0)
    # With the quick stand-in, an SVC would have no coordinates, and one iteration.
    return model.set_params(coordinates=[type(steps[0]).__name__.lower()]).fit(X, y)


def seconds_per_iteration(steps, X, y, n_jobs=1):
    """The median over the iterations after the race of starts."""
    history = fit(steps, X, y, ITERATIONS, n_jobs).history_
    return np.median(np.diff([entry["seconds"] for entry in history[2:]]))


def peak_megabytes(steps, X, y):
    """What NumPy and Python allocate during a fit, beyond the data."""
    tracemalloc.start()
    fit(steps, X, y, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


@click.command(help=__doc__)
@click.option("--rows", default=5000)
def main(rows):
    warnings.simplefilter("ignore")
    X, y = make_classification(
        10 * rows,
        32,
        n_informative=6,
        n_classes=8,
        n_clusters_per_class=1,
        class_sep=2,
        random_state=0,
    )
    for name, steps in CHAINS.items():
        with threadpool_limits(1):
            small, large = (seconds_per_iteration(steps, X[:n], y[:n]) for n in (rows, len(y)))
            threaded = seconds_per_iteration(steps, X, y, n_jobs=2)
            least, most = (peak_megabytes(steps, X[:n], y[:n]) for n in (rows, len(y)))
        print(
            f"| {name} | {small:.2f} s -> {large:.2f} s | {large / small:.1f} "
            f"| {least:.0f} MB -> {most:.0f} MB | {most / least:.1f} | {large / threaded:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
