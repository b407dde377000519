"""The demo of a map: two coordinates, learned for the classifier that reads them."""

from collections.abc import Sequence

import click
from matplotlib.axes import Axes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from jointfit.cli.demo_budget import Labelled
from jointfit.estimators import JointClassifier
from jointfit.plot import decision_map
from jointfit.stages import Prototypes


def run(train: Labelled, test: Labelled, axes: Sequence[Axes]) -> None:
    """Map the digits by LDA and by `Prototypes`, and draw the test rows on each map."""
    click.echo("A map of the digits in two dimensions, read by logistic regression.")
    last = LogisticRegression(max_iter=1000)
    fits = {
        ("sequential", "LDA"): JointClassifier(
            [LinearDiscriminantAnalysis(n_components=2), last], max_iter=0
        ),
        ("joint", "Prototypes"): JointClassifier([Prototypes(2), last], random_state=0),
    }
    for ax, ((how, stage), model) in zip(axes, fits.items(), strict=True):
        error = f"{1 - model.fit(*train).score(*test):.1%}"
        click.echo(f"  {how} test error: {error}, with {stage}")
        decision_map(model, *test, ax=ax)
        ax.set(title=f"{stage}, {how}: {error} wrong", xticks=[], yticks=[], xlabel="", ylabel="")
