"""`jointfit demo`: raw samples, a budget, text and a map, each beside its usual alternative."""

from pathlib import Path

import click
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from jointfit.cli import demo_budget, demo_map, demo_signals, demo_text
from jointfit.cli.outputs import PICTURE_TITLE
from jointfit.rows.threads import serial_blas


def run(picture: Path, motor_header: Path, header: Path) -> None:
    """Draw all four into `picture`, and write the C of the motor and of the digits."""
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    train, test = (X, y), (X_test, y_test)
    figure = Figure(figsize=(13, 6.4), layout="constrained")
    axes = figure.subplot_mosaic("aaa;bcd;ecd", width_ratios=(3, 4, 4))
    motor, digits, *maps, text = axes.values()
    click.echo("On a first run, the times include compiling a few kernels.\n")
    with serial_blas():  # on problems this small, threads only wait for each other
        demo_signals.run(motor_header, motor)
        click.echo()
        demo_budget.run(train, test, header, digits)
        click.echo()
        demo_text.run(text)
        click.echo()
        demo_map.run(train, test, maps)
    figure.savefig(picture, dpi=100, metadata={"Title": PICTURE_TITLE})
    click.echo(f"\nThe picture is in {picture}")
