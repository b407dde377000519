"""The groups of options that several commands share, each handed over as one value."""

import codecs
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from decimal import Decimal
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from jointfit.io.cells import Cells

Command = Callable[..., None]

EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
WRITABLE = click.Path(dir_okay=False, readable=False, writable=True, path_type=Path)
FORCE = click.option(
    "--force", is_flag=True, help="Replace the output even if jointfit did not write it."
)
BYTE_UNITS = {"": 1, "b": 1, "kb": 1000, "kib": 1024, "mb": 1000**2, "mib": 1024**2}


@dataclass(frozen=True)
class Dialect:
    """How a table is written."""

    separator: str | None
    decimal: str | None
    encoding: str
    missing: tuple[str, ...]
    not_missing: tuple[str, ...]
    date_format: tuple[str, ...]

    def read(
        self,
        path: Path,
        required: Sequence[str],
        missing: Sequence[str] | None = None,
        verbatim: Sequence[str] = (),
    ) -> "Cells":
        """Read a table. `missing` is how missing cells are spelt, before the options change it."""
        from jointfit.io.cells import MISSING, Cells
        from jointfit.io.read_table import read_table

        marks = dict.fromkeys([*(MISSING if missing is None else missing), *self.missing])
        table = read_table(path, required, self.separator, self.encoding, verbatim)
        missing = tuple(mark for mark in marks if mark not in self.not_missing)
        return Cells(table, self.decimal, missing, self.date_format)


@dataclass(frozen=True)
class ModelSource:
    """A model file, and how far it is trusted."""

    path: Path
    trust: tuple[str, ...]
    max_bytes: int | None

    def load(self) -> Any:
        from jointfit.io.model_file import MAX_BYTES, load

        return load(self.path, self.trust, max_bytes=self.max_bytes or MAX_BYTES)


def byte_count(context: click.Context, option: click.Parameter, value: str | None) -> int | None:
    if value is None:
        return None
    parts = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([a-z]*)", value.strip().lower())
    if parts is None or (count := int(Decimal(parts[1]) * BYTE_UNITS.get(parts[2], 0))) < 1:
        raise click.BadParameter(f"Write {value!r} in bytes, as 2048, or as 2KiB, 2kB or 1MiB.")
    return count


def _separator(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    value = "\t" if value in ("tab", "\\t") else value
    if value is not None and (len(value) != 1 or value in '"\r\n'):
        raise click.BadParameter("Give one character, such as ';', or 'tab'.")
    return value


def _encoding(context: click.Context, option: click.Parameter, value: str) -> str:
    try:
        codecs.lookup(value)
    except LookupError:
        raise click.BadParameter(f"{value!r} is unknown. Try cp1252 or utf-16.") from None
    return value


def _date_formats(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> tuple[str, ...]:
    for value in values:
        fields = re.findall("%(.?)", value.replace("%%", ""))
        is_known = fields and set(fields) <= set("aAbBdfGHIjmMpSuUVwWyYzZ")
        if value not in ("%s", "serial") and not (is_known and len(set(fields)) == len(fields)):
            raise click.BadParameter(f"Write {value!r} as for strptime, such as %d/%m/%Y.")
    return values


def _gathered(name: str, kind: type, *options: Callable[[Command], Command]) -> Any:
    """Return a decorator that adds the options, and passes their values on as one `kind`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(**values: Any) -> None:
            group = kind(*(values.pop(field.name) for field in fields(kind)))
            command(**values, **{name: group})

        for option in reversed(options):
            option(gather)
        return gather

    return decorate


dialect_options = _gathered(
    "dialect",
    Dialect,
    click.option(
        "--separator", "--sep", callback=_separator, help="Default: found among , ; | and tab."
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark. The other one then groups thousands.",
    ),
    click.option("--encoding", default="utf-8", callback=_encoding, help="Default: utf-8."),
    click.option("--missing", multiple=True, help="One more spelling of a missing cell, as -999."),
    click.option("--not-missing", multiple=True, help="A spelling that is a real value, as NA."),
    click.option(
        "--date-format",
        multiple=True,
        callback=_date_formats,
        metavar="FORMAT",
        help="How dates are written, as %d/%m/%Y. Needed only if they are ambiguous.",
    ),
)

model_options = _gathered(
    "model",
    ModelSource,
    click.argument("path", type=EXISTING, metavar="MODEL"),
    click.option("--trust", multiple=True, metavar="TYPE", help="A type that MODEL may hold."),
    click.option("--max-bytes", type=click.IntRange(1), help="MODEL's size limit. Default: 2 GiB."),
)
