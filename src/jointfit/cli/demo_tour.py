"""`jointfit demo`: a budget, a text classifier and a map, each beside its usual alternative."""

from pathlib import Path

import click
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from jointfit.cli import demo_budget, demo_map, demo_text
from jointfit.cli.outputs import PICTURE_TITLE
from jointfit.rows.threads import serial_blas


def run(picture: Path, header: Path) -> None:
    """Draw all three into `picture`, and write the digits' C to `header`."""
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    train, test = (X, y), (X_test, y_test)
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    digits, *maps, text = figure.subplot_mosaic("abc;dbc", width_ratios=(3, 4, 4)).values()
    click.echo("On a first run, the times include compiling a few kernels.\n")
    with serial_blas():  # on problems this small, threads only wait for each other
        demo_budget.run(train, test, header, digits)
        click.echo()
        demo_text.run(text)
        click.echo()
        demo_map.run(train, test, maps)
    figure.savefig(picture, dpi=100, metadata={"Title": PICTURE_TITLE})
    click.echo(f"\nThe picture is in {picture}")
