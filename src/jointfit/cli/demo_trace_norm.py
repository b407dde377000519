"""The trace-norm part of the demo."""

import time

import click
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from jointfit.lifted import TraceNormClassifier

CLASSES, FEATURES, DIRECTIONS, TRAINING_ROWS = 40, 100, 5, 400


def run() -> None:
    """Fit many classes that differ along a few directions, and print what the model found."""
    rng = np.random.default_rng(0)
    directions = np.linalg.qr(rng.normal(size=(FEATURES, DIRECTIONS)))[0]
    means = 2 * rng.normal(size=(CLASSES, DIRECTIONS)) @ directions.T
    y = np.arange(6 * TRAINING_ROWS) % CLASSES
    X = (means[y] + rng.normal(size=(len(y), FEATURES))).astype(np.float32)
    train, test = (X[:TRAINING_ROWS], y[:TRAINING_ROWS]), (X[TRAINING_ROWS:], y[TRAINING_ROWS:])
    click.echo(
        f"Many classes: {CLASSES} synthetic classes with {TRAINING_ROWS // CLASSES} rows each, "
        f"which differ along {DIRECTIONS} of {FEATURES} directions."
    )
    model = TraceNormClassifier(random_state=0)
    # The penalty is C in scikit-learn 1.9 and its inverse, alpha, later. This grid suits both.
    penalty = "alpha" if "alpha" in LogisticRegression().get_params() else "C"
    peer = GridSearchCV(LogisticRegression(max_iter=500), {penalty: np.logspace(-2, 2, 5)}, cv=3)
    for name, estimator in ("tuned logistic model", peer), ("TraceNormClassifier()", model):
        start = time.perf_counter()
        estimator.fit(*train)
        seconds = time.perf_counter() - start
        click.echo(f"  {name:<24}test accuracy {estimator.score(*test):.1%} in {seconds:.1f} s")
    click.echo(
        f"  It chose rank {model.rank_}, and proved its objective to be within "
        f"{model.dual_gap_ / model.objective_:.2%} of the optimum."
    )
