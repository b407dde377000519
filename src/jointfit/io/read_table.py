"""Reading a table in the format that its name ends with. Parquet is read here."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from jointfit.io.read_csv import read_csv
from jointfit.io.table import Table, TableError, Verbatim, connect, with_none

# Floats hold every whole number up to this one.
LARGEST_EXACT = 2**53


def read_table(
    path: Path,
    required: Sequence[str] = (),
    separator: str | None = None,
    encoding: str = "utf-8",
    verbatim: Sequence[str] = (),
) -> Table:
    """Read a table. Its header is the first row that names the `required` columns.

    The columns named in `verbatim` are also kept unchanged.
    """
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsx", ".ods"):
        raise TableError(f"{path}: workbooks cannot be read. Save the sheet as CSV.")
    if suffix in (".parquet", ".pq"):
        table = _read_parquet(path, verbatim)
    else:
        table = read_csv(path, required, separator, encoding, verbatim)
    for name in required:
        table.find(name)
    if not len(table.rows):
        raise TableError(f"{path}: the table has a header but no rows. Export it again with them.")
    return table


def _read_parquet(path: Path, verbatim: Sequence[str]) -> Table:
    pattern = glob.escape(str(path.resolve()))
    try:
        with connect() as connection:
            file = connection.read_parquet(pattern, hive_partitioning=False)
            cells = [
                f"#{at}" if _is_numeric(str(kind)) else f"nfc_normalize(trim(#{at}::VARCHAR))"
                for at, kind in enumerate(file.types, 1)
            ]
            chosen = ", ".join(f"{cell} AS c{at}" for at, cell in enumerate(cells))
            columns = [*map(_unmasked, file.select(chosen).fetchnumpy().values())]
            names = _parquet_names(connection, pattern)
            table = Table(str(path), names, columns, np.arange(len(columns[0])) + 1)
            for at in map(table.find, verbatim):
                (strings,) = file.select(f"#{at + 1}::VARCHAR").fetchnumpy().values()
                table.verbatim[names[at]] = Verbatim(with_none(strings), str(file.types[at]))
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        raise TableError(
            f"{path}: it is no whole Parquet file ({reason}). Export it again."
        ) from None
    return table


def _parquet_names(connection: duckdb.DuckDBPyConnection, pattern: str) -> list[str]:
    """Return the file's own names. DuckDB renames a column that differs only in letter case."""
    query = "SELECT name, num_children FROM parquet_schema(?)"
    names, nested = [], 0
    for name, n_children in connection.execute(query, [pattern]).fetchall()[1:]:
        if not nested:
            names.append(name)
        nested = max(nested - 1, 0) + (n_children or 0)
    return names


def _is_numeric(kind: str) -> bool:
    return bool(re.fullmatch(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)", kind))


def _unmasked(column: Any) -> np.ndarray:
    if not np.ma.is_masked(column):
        return np.asarray(column)
    if column.dtype.kind in "iu" and abs(column.filled(0).astype(float)).max() >= LARGEST_EXACT:
        column = column.astype(str).astype(object)
    return column.filled("") if column.dtype == object else column.astype(float).filled(np.nan)
