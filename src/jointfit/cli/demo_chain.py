"""The demo of a pipeline trained end to end."""

from pathlib import Path

import click
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from jointfit.nested import JointClassifier


def run(picture: Path) -> None:
    """Fit ``PCA(2) -> SVC`` to the digits both ways, and draw the two maps of the test rows."""
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    click.echo(f"Handwritten digits, PCA(2) -> SVC: {len(y)} training and {len(y_test)} test rows.")
    click.echo("The first run also compiles a few kernels.")
    pipeline = make_pipeline(PCA(2), SVC()).fit(X, y)
    joint = JointClassifier(pipeline, verbose=1, random_state=0).fit(X, y)
    figure = Figure(figsize=(10, 4.8), layout="constrained")
    fits = [("sequential", pipeline, pipeline[:-1]), ("joint", joint, joint)]
    for axes, (name, model, reducer) in zip(figure.subplots(1, 2), fits, strict=True):
        result = f"{name} test error: {1 - model.score(X_test, y_test):.1%}"
        click.echo(f"  {result}")
        points = reducer.transform(X_test)
        axes.scatter(*points.T, c=colormaps["tab10"](y_test), s=14, linewidths=0)
        for digit in np.unique(y_test):
            x0, x1 = np.median(points[y_test == digit], axis=0)
            disc = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "alpha": 0.8}
            axes.text(x0, x1, str(digit), ha="center", va="center", weight="bold", bbox=disc)
        axes.set(title=result.capitalize(), xticks=[], yticks=[])
    figure.savefig(picture, dpi=100)
    click.echo(f"The two maps of the test rows are in {picture}")
