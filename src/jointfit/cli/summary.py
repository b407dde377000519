"""What ``jointfit fit`` prints."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from jointfit.cli.failures import printable
from jointfit.cli.scores import MEASURES, decimals, formatted
from jointfit.cli.targets import Task
from jointfit.features.tables.kinds import Reading

TITLES = {
    "number": "numeric",
    "date": "dates",
    "category": "categorical",
    "text": "text",
    None: "ignored",
}


def describe_table(
    n_read: int,
    n_rows: int,
    task: Task,
    targets: Sequence[str],
    y: Any,
    readings: Mapping[str, Reading],
    numbers: str = TITLES["number"],
) -> None:
    dropped = f"; dropped {n_read - n_rows} with no target" if n_read > n_rows else ""
    click.echo(f"Read {n_read} rows{dropped}.")
    what = f" of {_listed(targets)}" if targets else ""
    classes = f", {len(set(y))} classes" if task == "classification" else ""
    click.echo(f"Task: {task}{what}{classes}")
    for kind, title in (TITLES | {"number": numbers}).items():
        names = [
            f"{name} ({reading.note})" if reading.note else name
            for name, reading in readings.items()
            if reading.kind == kind
        ]
        if names:
            click.echo(f"  {title + ':':<13}{_listed(names)}")


def _listed(names: Sequence[str], most: int = 40) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return printable(", ".join(names[:most]) + rest)


def describe_scores(model: Any, task: Task, about: str) -> None:
    """Print the scores of a model's `_held_out`. `about` says which class they concern."""
    held = model._held_out
    rows, others = f"on {len(held['rows'])} {model._examples}", held["others"]
    if measures := [*next(iter(others.values()))]:
        click.echo(printable(f"Held-out scores {rows}{about}:"))
        width = max(map(len, measures))
        click.echo(f"  {'':<{width}}" + "".join(f"{name:>16}" for name in others))
        for measure in measures:
            values = "".join(f"{decimals(scores[measure]):>16}" for scores in others.values())
            click.echo(f"  {measure:<{width}}{values}")
    click.echo(f"Held-out {MEASURES[task]} {rows}:")
    for name, value in held["scores"].items():
        click.echo(f"  {name:<17}{formatted(value, task)}")
