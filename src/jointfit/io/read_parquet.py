"""Reading Parquet: DuckDB gives the cells, and Arrow's schema the names and units."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from jointfit.io.table import Table, TableError, Verbatim, connect, with_none

# Floats hold every whole number up to this one.
LARGEST_EXACT = 2**53


def read_parquet(path: Path, verbatim: Sequence[str]) -> Table:
    pattern = glob.escape(str(path.resolve()))
    try:
        with connect() as connection:
            file = connection.read_parquet(pattern, hive_partitioning=False)
            cells = [
                f"#{at}" if _is_numeric(str(kind)) else f"nfc_normalize(trim(#{at}::VARCHAR))"
                for at, kind in enumerate(file.types, 1)
            ]
            chosen = ", ".join(f"{cell} AS c{at}" for at, cell in enumerate(cells))
            found = file.select(chosen).fetchnumpy().values()
            # DuckDB renames a column that differs only in letter case, and drops a duration's unit.
            names = (schema := parquet_schema(path)).names
            columns = [*map(_unmasked, found, schema.types)]
            index = tuple((schema.pandas_metadata or {}).get("index_columns", ()))
            table = Table(str(path), names, columns, np.arange(len(columns[0])) + 1, index=index)
            for at in map(table.find, verbatim):
                (strings,) = file.select(f"#{at + 1}::VARCHAR").fetchnumpy().values()
                table.verbatim[names[at]] = Verbatim(with_none(strings), str(file.types[at]))
    except (duckdb.Error, pa.ArrowException) as error:
        reason = str(error).splitlines()[0]
        raise TableError(
            f"{path}: it is no whole Parquet file ({reason}). Export it again."
        ) from None
    return table


def parquet_schema(path: Path) -> pa.Schema:
    with path.open("rb") as file:  # pyarrow would take some names for addresses
        return parquet.read_schema(file)


def _is_numeric(kind: str) -> bool:
    return bool(re.fullmatch(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)", kind))


def _unmasked(column: Any, kind: pa.DataType) -> np.ndarray:
    if pa.types.is_duration(kind):
        return np.ma.filled(column.astype(f"timedelta64[{kind.unit}]"), np.timedelta64("NaT", "s"))
    if not np.ma.is_masked(column):
        return np.asarray(column)
    if column.dtype.kind in "iu" and abs(column.filled(0).astype(float)).max() >= LARGEST_EXACT:
        column = column.astype(str).astype(object)
    return column.filled("") if column.dtype == object else column.astype(float).filled(np.nan)
