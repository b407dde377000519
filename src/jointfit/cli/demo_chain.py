"""The demo of a pipeline trained end to end."""

from pathlib import Path

import click
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from jointfit.nested import JointClassifier
from jointfit.plot import decision_map


def run(picture: Path) -> None:
    """Fit ``PCA(2) -> SVC`` to the digits both ways, and draw the two maps of the test rows."""
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    click.echo(f"Handwritten digits, PCA(2) -> SVC: {len(y)} training and {len(y_test)} test rows.")
    click.echo("The first run also compiles a few kernels.")
    pipeline = make_pipeline(PCA(2), SVC())
    fits = {
        "sequential": JointClassifier(pipeline, max_iter=0, random_state=0).fit(X, y),
        "joint": JointClassifier(pipeline, verbose=1, random_state=0).fit(X, y),
    }
    figure = Figure(figsize=(10, 4.8), layout="constrained")
    for ax, (name, model) in zip(figure.subplots(1, 2), fits.items(), strict=True):
        result = f"{name} test error: {1 - model.score(X_test, y_test):.1%}"
        click.echo(f"  {result}")
        decision_map(model, X_test, y_test, ax=ax)
        ax.set(title=result.capitalize(), xticks=[], yticks=[], xlabel="", ylabel="")
    figure.savefig(picture, dpi=100)
    click.echo(f"The two maps of the test rows are in {picture}")
