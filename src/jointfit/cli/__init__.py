"""The command line. Commands import what they need when they run, so that --help is quick."""

from importlib.util import find_spec
from pathlib import Path

import click

from jointfit import __version__


@click.group()
@click.version_option(__version__, prog_name="jointfit")
def main() -> None:
    """Fit jointly what is usually fitted separately."""


@main.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="jointfit-demo.png",
    show_default=True,
    help="Where the picture goes.",
)
def demo(output: Path) -> None:
    """Compare joint with separate fits on bundled data."""
    if find_spec("matplotlib") is None:
        raise click.ClickException("The demo draws a picture. Run: pip install matplotlib")
    if not output.parent.is_dir():
        raise click.BadParameter(f"There is no folder '{output.parent}'.", param_hint="--output")
    if output.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise click.BadParameter("End the name with .png, .pdf or .svg.", param_hint="--output")
    from jointfit.cli import demo_chain, demo_trace_norm
    from jointfit.rows.threads import serial_blas

    with serial_blas():  # on problems this small, threads only wait for each other
        demo_chain.run(output)
        click.echo()
        demo_trace_norm.run()
