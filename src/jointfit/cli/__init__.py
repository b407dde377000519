"""The command line. Commands import what they need when they run, so that --help is quick."""

from pathlib import Path
from typing import Any

import click

from jointfit import __version__
from jointfit.cli.failures import Commands, require
from jointfit.cli.options import (
    EXISTING,
    FORCE,
    WRITABLE,
    Dialect,
    ModelSource,
    byte_count,
    dialect_options,
    model_options,
)
from jointfit.cli.outputs import check_output
from jointfit.integer.budget import CHIPS


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="jointfit")
def main() -> None:
    """Fit jointly what is usually fitted separately."""


@main.command()
@click.argument("table", type=EXISTING)
@click.option(
    "-t", "--target", multiple=True, metavar="COLUMN", help="What to predict. Repeat for several."
)
@click.option("-o", "--output", type=WRITABLE, required=True, help="Where the model goes.")
@click.option("--steps", help='The chain, as in Python: "RBF(2), LogisticRegression()".')
@click.option(
    "--estimator",
    help='As in Python: "TraceNormClassifier(max_rank=20)". Default: a joint classifier or '
    "regressor.",
)
@click.option(
    "--budget",
    callback=byte_count,
    metavar="BYTES",
    help="The most constant data in the model's C, as 2048, 2KiB or 2kB.",
)
@click.option(
    "--flash", callback=byte_count, metavar="BYTES", help="The most flash: data and code."
)
@click.option("--ram", callback=byte_count, metavar="BYTES", help="The most stack.")
@click.option("--instructions", type=click.IntRange(1), help="The most for one prediction.")
@click.option(
    "--chip", type=click.Choice(CHIPS), help="What those limits are for. Default: cortex-m0."
)
@click.option(
    "--task",
    type=click.Choice(["classification", "regression", "outliers"]),
    help="Default: inferred from the steps and the target. outliers needs no target.",
)
@click.option(
    "--reject",
    type=click.FloatRange(0, 0.5, min_open=True),
    metavar="SHARE",
    help="The share of ordinary rows that may be called unknown, or outliers, as 0.02.",
)
@click.option("--drop", multiple=True, metavar="COLUMN", help="Leave a column out.")
@click.option("--numeric", multiple=True, metavar="COLUMN", help="Read a column as numbers.")
@click.option("--date", multiple=True, metavar="COLUMN", help="Read it as dates or times.")
@click.option("--categorical", multiple=True, metavar="COLUMN", help="Read it as categories.")
@click.option("--text", multiple=True, metavar="COLUMN", help="Read it as running text.")
@click.option(
    "--window",
    type=click.IntRange(2),
    metavar="ROWS",
    help="The rows are samples in order of time. Learn from windows of so many.",
)
@click.option(
    "--hop",
    type=click.IntRange(1),
    metavar="ROWS",
    help="From one window's start to the next. Default: a whole window.",
)
@click.option("--scale/--no-scale", default=None, help="Standardise numbers, or leave their units.")
@click.option("--metric", metavar="NAME", help="A scikit-learn scorer to aim for, as roc_auc.")
@click.option("--order-by", metavar="COLUMN", help="Hold out the last rows by this date or number.")
@click.option("--group", metavar="COLUMN", help="Hold out whole groups. It is no feature.")
@click.option("--shuffle", is_flag=True, help="Hold out random rows, even if a date sorts them.")
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, max_open=True),
    help="The share of rows that is scored and not trained on; 0 trains on all. Default: 0.2, up "
    "to 2,000 rows.",
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Default: 0.")
@click.option("--progress/--no-progress", default=None, help="Show a bar. Default: on a terminal.")
@FORCE
@dialect_options
def fit(table: Path, output: Path, force: bool, dialect: Dialect, **choices: Any) -> None:
    """Train a model on a CSV, TSV or Parquet TABLE."""
    require("duckdb", "pandas")
    check_output(output, "model", force, table)
    from jointfit.cli.examples import Choices
    from jointfit.cli.training import run

    run(table, output, dialect, Choices(**choices))


@main.command()
@model_options
@click.argument("table", type=EXISTING)
@click.option("-o", "--output", type=WRITABLE, help="Default: CSV on standard output.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy a column to the output.")
@click.option("--probabilities", is_flag=True, help="Add each class's probability.")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Predict a label, or the rare or else the second of two classes, if likelier than P.",
)
@click.option("--top-k", type=click.IntRange(1), metavar="K", help="Add the K likeliest classes.")
@click.option("--coordinates", is_flag=True, help="Add the row's place in the learned space.")
@FORCE
@dialect_options
def predict(
    model: ModelSource,
    table: Path,
    output: Path | None,
    force: bool,
    dialect: Dialect,
    **extras: Any,
) -> None:
    """Write a prediction for each row, or each window, of TABLE."""
    require("duckdb", "pandas")
    check_output(output, "table of predictions", force, model.path, table)
    from jointfit.cli.prediction import run

    run(model, table, output, dialect, **extras)


@main.command()
@model_options
@click.argument("table", type=EXISTING)
@click.option("-o", "--output", type=WRITABLE, required=True, help="Where the page goes.")
@click.option(
    "-t", "--target", multiple=True, metavar="COLUMN", help="For a model saved from Python."
)
@FORCE
@dialect_options
def report(
    model: ModelSource,
    table: Path,
    output: Path,
    force: bool,
    target: tuple[str, ...],
    dialect: Dialect,
) -> None:
    """Score and draw a model on TABLE, in one HTML page."""
    require("duckdb", "pandas", "matplotlib")
    check_output(output, "report", force, model.path, table)
    from jointfit.cli.report import run

    run(model, table, output, target, dialect)


@main.command()
@model_options
@click.option(
    "-o",
    "--output",
    type=WRITABLE,
    required=True,
    help="NAME.h for a C header, NAME.c for a C file with its header, NAME.zip for an Arduino "
    "library, or NAME.onnx.",
)
@click.option("--name", default="model", show_default=True, help="What the names in C begin with.")
@click.option(
    "--sample", type=EXISTING, help="A table to check the export on. Default: made-up rows."
)
@FORCE
@dialect_options
def export(
    model: ModelSource, output: Path, force: bool, name: str, sample: Path | None, dialect: Dialect
) -> None:
    """Write a model as C or ONNX, to run it without jointfit."""
    is_c = output.suffix.lower() in (".c", ".h", ".hpp", ".zip")
    if not is_c and output.suffix.lower() != ".onnx":
        raise click.BadParameter(
            "End the name with .h, .hpp or .c for C, with .zip for Arduino, or with .onnx.",
            param_hint="--output",
        )
    require("duckdb", "pandas", *(() if is_c else ("onnx", "onnxruntime")))
    kind = {".onnx": "ONNX file", ".zip": "Arduino library"}.get(output.suffix.lower(), "C file")
    check_output(output, kind, force, model.path, sample)
    if output.suffix.lower() == ".c":
        check_output(output.with_suffix(".h"), "C file", force, model.path, sample)
    from jointfit.cli.exporting import run

    run(model, output, sample, dialect, name if is_c else None)


@main.command()
@click.option(
    "-o",
    "--output",
    type=WRITABLE,
    default="jointfit-demo.png",
    show_default=True,
    help="Where the picture goes. The C goes beside it: NAME-motor.h and NAME-digits.h.",
)
@FORCE
def demo(output: Path, force: bool) -> None:
    """Fit raw samples and digits in a few KiB of C, a small text classifier and a map."""
    require("matplotlib")
    if output.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise click.BadParameter("End the name with .png, .pdf or .svg.", param_hint="--output")
    headers = [output.with_name(f"{output.stem}-{name}.h") for name in ("motor", "digits")]
    check_output(output, "picture", force)
    for header in headers:
        check_output(header, "C file", force)
    from jointfit.cli.demo_tour import run

    run(output, *headers)
