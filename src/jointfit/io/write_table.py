"""Writing columns as CSV, TSV or Parquet."""

import csv
import gzip
import io
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, TypeAlias

import duckdb
import numpy as np
import pandas as pd

from jointfit.io.table import PARQUET, Verbatim, connect

Columns: TypeAlias = Mapping[str, np.ndarray | Verbatim]

# A spreadsheet would run such a cell as a formula. A signed number or a lone sign is harmless.
FORMULA = re.compile(r"(?![-+][\d.]+([eE][-+]?\d+)?\Z)[\s\ufeff]*[-=+@].|[\t\r]", re.DOTALL)


def write_table(columns: Columns, stream: BinaryIO, name: str = "") -> None:
    """Write in the format that a file's `name` ends with, by default CSV."""
    name = name.lower()
    if name.endswith(PARQUET):
        _write_parquet(columns, stream)
        return
    with gzip.open(stream, "wb") if name.endswith(".gz") else nullcontext(stream) as sink:
        text = io.TextIOWrapper(sink, encoding="utf-8", newline="")
        separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
        writer = csv.writer(text, delimiter=separator, lineterminator="\n")
        writer.writerow(_inert([*columns]))
        writer.writerows(
            zip(*(_inert(column.tolist()) for column in columns.values()), strict=True)
        )
        text.detach()  # flushes, and leaves the stream open


def _write_parquet(columns: Columns, stream: BinaryIO) -> None:
    folded: dict[str, str] = {}
    for name in columns:
        if (twin := folded.setdefault(name.lower(), name)) != name:
            raise ValueError(
                f"The columns {twin!r} and {name!r} differ only in letter case, and cannot both be "
                "written as Parquet. Write CSV."
            )
    frame, selection = {}, []
    for at, (name, column) in enumerate(columns.items()):
        cells = duckdb.ColumnExpression(key := f"c{at}")
        if isinstance(column, Verbatim):
            frame[key] = pd.array(column.cells, "string")
            cells = cells.cast(duckdb.sqltype(column.kind))
        else:
            frame[key] = column
        selection.append(cells.alias(name))
    with TemporaryDirectory() as folder, connect() as connection:
        path = Path(folder, "table.parquet")
        connection.from_df(pd.DataFrame(frame)).select(*selection).write_parquet(str(path))
        with path.open("rb") as file:
            shutil.copyfileobj(file, stream)


def _inert(cells: Sequence[Any]) -> list[Any]:
    return [f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in cells]
