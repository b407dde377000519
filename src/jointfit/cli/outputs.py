"""Which files a command may replace: only those of the same kind that jointfit wrote."""

import csv
import gzip
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import click

PICTURE_TITLE = "Drawn by jointfit demo"
# Every mark lies within this many bytes of the start of its file.
HEAD_BYTES = 2**22
OUTPUT_COLUMN = re.compile(r"prediction(_.+)?|probability_.+|(top|coordinate)_\d+", re.DOTALL)


def _starts_like(pattern: str) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern.encode(), file.read(HEAD_BYTES), re.DOTALL))

    return matches


def _is_model(path: Path) -> bool:
    with ZipFile(path) as archive, archive.open("model.json") as manifest:
        return bool(re.match(rb'\{"format": \d+, "jointfit": ', manifest.read(100)))


def _is_library(path: Path) -> bool:
    with ZipFile(path) as archive:
        return archive.comment.startswith(b"An Arduino library that jointfit")


def _are_predictions(path: Path) -> bool:
    """Whether a table has the columns that `predict` writes, after any that it kept."""
    from jointfit.io.table import PARQUET

    name = path.name.lower()
    if name.endswith(PARQUET):
        from jointfit.io.read_parquet import parquet_schema

        header = parquet_schema(path).names
    else:
        with (gzip.open if name.endswith(".gz") else open)(path, "rt", encoding="utf-8") as file:
            separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            header = next(csv.reader(file, delimiter=separator), [])
    own = [column for column in header if OUTPUT_COLUMN.fullmatch(column)]
    return bool(own) and own[0].startswith(("pre", "coo")) and header[-len(own) :] == own


KINDS: dict[str, Callable[[Path], bool]] = {
    "model": _is_model,
    "table of predictions": _are_predictions,
    "report": _starts_like(r"<!doctype html>.*?\. By jointfit \d"),
    "C file": _starts_like(r"/\* (A|The) model that jointfit "),
    "Arduino library": _is_library,
    # The fields ir_version and producer_name.
    "ONNX file": _starts_like(r"\x08.\x12\x08jointfit"),
    "picture": _starts_like(f".*?{PICTURE_TITLE}"),
}


def check_output(output: Path | None, kind: str, force: bool, *inputs: Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy a file."""
    if output is None:
        return
    if not output.parent.is_dir():
        raise _refusal(f"There is no folder '{output.parent}'. Create it first.")
    if output.is_dir():
        raise _refusal(f"'{output}' is a folder. Choose another name.")
    if not output.is_file():
        return
    if any(path and output.samefile(path) for path in inputs):
        raise _refusal(f"'{output}' is also an input. Choose another name.")
    if not force and output.stat().st_size and not _is_own(output, kind):
        raise _refusal(
            f"'{output}' exists, and is no {kind} that jointfit wrote. Choose another name, or "
            "pass --force to replace it."
        )


def _is_own(path: Path, kind: str) -> bool:
    try:
        return KINDS[kind](path)
    except (BadZipFile, EOFError, KeyError, OSError, ValueError, csv.Error, zlib.error):
        return False


def _refusal(message: str) -> click.BadParameter:
    return click.BadParameter(message, param_hint="--output")
