"""Reading a table in the format that its name ends with."""

from collections.abc import Sequence
from pathlib import Path

from jointfit.io.read_csv import read_csv
from jointfit.io.table import PARQUET, Table, TableError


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
    if suffix in PARQUET:
        from jointfit.io.read_parquet import read_parquet

        table = read_parquet(path, verbatim)
    else:
        table = read_csv(path, required, separator, encoding, verbatim)
    for name in required:
        table.find(name)
    if not len(table.rows):
        raise TableError(f"{path}: the table has a header but no rows. Export it again with them.")
    return table
