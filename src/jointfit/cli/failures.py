"""How commands fail: one line on standard error, and no file harmed."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click


class Commands(click.Group):
    """Reports any error as one line. Warnings wait until the command has succeeded."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a column's letters
            sys.stdout.reconfigure(errors="backslashreplace")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            # What one library tells another is nothing that a user could act on.
            warnings.simplefilter("ignore", DeprecationWarning)
            try:
                result = super().invoke(ctx)
            except (click.exceptions.Exit, click.Abort, BrokenPipeError):
                raise
            except Exception as error:
                if os.environ.get("JOINTFIT_TRACEBACK"):
                    raise
                failure = click.ClickException(printable(_message(error)))
                if isinstance(error, click.UsageError):
                    raise click.UsageError(failure.message, None) from None
                raise failure from error
        for message in dict.fromkeys(str(warning.message) for warning in caught):
            click.echo(f"Warning: {printable(message)}", err=True)
        return result


def _message(error: Exception) -> str:
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, ModuleNotFoundError):
        return f"This needs more. Run: pip install {error.name}"
    if isinstance(error, MemoryError):
        return f"There is not enough memory. {error}"
    return str(error) if isinstance(error, ValueError | TypeError | OSError) else repr(error)


def printable(text: str) -> str:
    """Return text as one line, without the control codes that a terminal would obey."""
    line = " ".join(text.split())
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


@contextmanager
def blaming(path: Path, doing: str) -> Iterator[None]:
    """Name a file in the errors that do not name it yet."""
    try:
        yield
    except (ValueError, TypeError, RuntimeError) as error:
        if str(error).startswith(f"{path}:"):
            raise
        raise ValueError(f"{path}: {doing}. {error}") from error


def require(*modules: str) -> None:
    if absent := [name for name in modules if find_spec(name) is None]:
        raise click.ClickException(f"This command needs more. Run: pip install {' '.join(absent)}")
