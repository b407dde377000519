"""Writing columns as CSV, TSV or Parquet."""

import csv
import gzip
import io
import re
import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from jointfit.io.table import connect

# A spreadsheet would run such a cell as a formula. A signed number or a lone sign is harmless.
FORMULA = re.compile(r"(?![-+][\d.]+([eE][-+]?\d+)?\Z)[\s\ufeff]*[-=+@].|[\t\r]", re.DOTALL)


def write_table(columns: dict[str, np.ndarray], stream: BinaryIO, name: str = "") -> None:
    """Write in the format that a file's `name` ends with, by default CSV."""
    name = name.lower()
    if name.endswith((".parquet", ".pq")):
        with TemporaryDirectory() as folder, connect() as connection:
            path = Path(folder, "table.parquet")
            connection.from_df(pd.DataFrame(columns)).write_parquet(str(path))
            with path.open("rb") as file:
                shutil.copyfileobj(file, stream)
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


def _inert(cells: Sequence[Any]) -> list[Any]:
    return [f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in cells]
