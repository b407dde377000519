"""Reading a CSV, TSV or Parquet file into named columns, whose cells stay as they were written."""

import csv
import glob
import gzip
import re
import unicodedata
import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import duckdb
import numpy as np

SEPARATORS = ",;\t|"
# The separator and the header are looked for within this many lines.
HEAD_LINES = 100
# Ends every file as a row of its own. At an unclosed quote, DuckDB silently drops the rest.
LAST_ROW = "\x02"
TOTAL = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)
ABSENT = np.array(None)
# Stands in an empty line, which DuckDB would skip, so that row numbers would slip.
FILLER = "\x03"
AS_WRITTEN = f"replace(COLUMNS(*), '{FILLER}', '')"
TIDIED = f"nfc_normalize(trim({AS_WRITTEN}, ' \t\n\xa0\ufeff'))"
# Without hive_partitioning = false, a folder named like a=b would add a column or replace one.
FROM_CSV = """
    FROM read_csv(
        $path, columns = $columns, delim = $separator, quote = $quote, escape = $quote,
        header = false, auto_detect = false, null_padding = true, nullstr = '\x01',
        parallel = false, max_line_size = $size, buffer_size = $size, hive_partitioning = false
    )
"""
# Floats hold every whole number up to this one.
LARGEST_EXACT = 2**53


class TableError(ValueError):
    """A table cannot be used. The message names the file, the place and the remedy."""


class Verbatim(NamedTuple):
    """A column's cells as exact strings, with None for a null, and its type in DuckDB."""

    cells: np.ndarray
    kind: str = "VARCHAR"

    def tolist(self) -> list[str | None]:
        return self.cells.tolist()


@dataclass(frozen=True)
class Table:
    """Columns of strings or, from a typed source, of numbers.

    Attributes
    ----------
    source : str
        The file's name, for messages.
    rows : ndarray of int
        Each row's number, as a spreadsheet shows it.
    verbatim : dict
        The columns that were asked for unchanged, by name. `take` drops them.
    """

    source: str
    names: list[str]
    columns: list[np.ndarray]
    rows: np.ndarray
    verbatim: dict[str, Verbatim] = field(default_factory=dict)

    def find(self, name: str) -> int:
        """Return a column's position. Letter case and spacing count only to break a tie."""
        found = [at for at, other in enumerate(self.names) if other == name] or [
            at for at, other in enumerate(self.names) if _loose(other) == _loose(name)
        ]
        if len(found) == 1:
            return found[0]
        if found:
            raise TableError(f"{self.source}: {len(found)} columns are named {name!r}. Rename one.")
        names = {_loose(other): other for other in self.names}
        near = get_close_matches(_loose(name), names, 1)
        listed = ", ".join(map(repr, self.names[:8])) + (", ..." if len(self.names) > 8 else "")
        raise TableError(
            f"{self.source}: there is no column {name!r}. "
            + (f"Did you mean {names[near[0]]!r}? " if near else "")
            + f"The header has {listed}. Add or rename the column, or check --separator."
        )

    def has(self, name: str) -> bool:
        return bool(_matches(self.names, [name]))

    def spelling(self, name: str) -> str:
        """Return a column's name as the header has it."""
        return self.names[self.find(name)]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[self.find(name)]

    def take(self, chosen: np.ndarray) -> Self:
        columns = [column[chosen] for column in self.columns]
        return type(self)(self.source, self.names, columns, self.rows[chosen])


def read_table(
    path: Path,
    required: Sequence[str] = (),
    separator: str | None = None,
    encoding: str = "utf-8",
    verbatim: Sequence[str] = (),
) -> Table:
    """Read a table. Its header is the first row that names the `required` columns."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsx", ".ods"):
        raise TableError(f"{path}: workbooks cannot be read. Save the sheet as CSV.")
    if suffix in (".parquet", ".pq"):
        table = _read_parquet(path, verbatim)
    else:
        forms = [TIDIED, AS_WRITTEN] if verbatim else [TIDIED]
        cells, *written = _read_cells(path, required, separator, encoding, forms)
        table = _below_header(path, cells, required)
        places = map(table.find, verbatim)
        kept = {table.names[at]: Verbatim(written[0][table.rows - 1, at]) for at in places}
        table = replace(table, verbatim=kept)
    for name in required:
        table.find(name)
    if not len(table.rows):
        raise TableError(f"{path}: the table has a header but no rows. Export it again with them.")
    return table


def connect() -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**offline})
    connection.execute("SET enable_progress_bar = false")
    return connection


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
                table.verbatim[names[at]] = Verbatim(_with_none(strings), str(file.types[at]))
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


def _with_none(column: Any) -> np.ndarray:
    return np.where(np.ma.getmaskarray(column), ABSENT, column)


def _read_cells(
    path: Path, required: Sequence[str], separator: str | None, encoding: str, forms: list[str]
) -> list[np.ndarray]:
    """Return every row's cells in each of the `forms`, with None past the end of a row."""
    with TemporaryDirectory() as folder, connect() as connection:
        plain = Path(folder, "table.csv")
        head = _transcode(path, plain, encoding)
        separator = separator or max(SEPARATORS, key=lambda mark: _promise(head, mark, required))
        # Tab-separated text is often written with no quoting, and with quotes in its cells.
        quote = "" if separator == "\t" and _has_stray_quote(plain) else '"'
        width = max(map(len, _split(head, separator)), default=0) + 1
        options = {
            "path": glob.escape(str(plain)),
            "columns": {f"c{at}": "VARCHAR" for at in range(width)},
            "separator": separator,
            "quote": quote,
            "size": max(plain.stat().st_size + 1, 2**21),  # one cell may fill the file
        }
        try:
            found = [
                connection.execute(f"SELECT {form} {FROM_CSV}", options).fetchnumpy()
                for form in forms
            ]
        except duckdb.Error as error:
            line = re.search(r"Line: (\d+)", str(error))
            if line and "Number of Columns" in str(error):
                raise _too_many_cells(path, int(line[1])) from None
            if line and "quote" in str(error):
                raise _stray_quote(path, int(line[1])) from None
            reason = str(error).splitlines()[0]
            raise TableError(f"{path}: it is no CSV file ({reason}). Export it again.") from None
    tables = [np.column_stack([*map(_with_none, columns.values())]) for columns in found]
    if not len(cells := tables[0]) or cells[-1, 0] != LAST_ROW:
        raise _stray_quote(path, len(cells))
    return [cells[:-1] for cells in tables]


def _transcode(path: Path, plain: Path, encoding: str) -> list[str]:
    """Copy a file as UTF-8 with plain line ends, and return its first lines."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as source, plain.open("wb") as copy:
            head = list(islice(source, HEAD_LINES))
            head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
            for lines in head, source:
                copy.writelines(
                    (FILLER + line if line == "\n" else line).encode() for line in lines
                )
            copy.write(f"\n{LAST_ROW}\n".encode())
    except UnicodeError:
        raise TableError(
            f"{path}: the file is not {encoding} text. Name its encoding, as in --encoding cp1252 "
            "or --encoding utf-16, or save it as UTF-8."
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise TableError(f"{path}: it is no whole gzip file ({error}). Copy it again.") from None
    return head


def _split(lines: list[str], separator: str) -> list[list[str]]:
    """Split lines roughly, to judge a separator by."""
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _promise(head: list[str], separator: str, required: Sequence[str]) -> tuple[int, bool, int]:
    """Rank a separator by the names that it finds, then by how evenly it cuts the rows."""
    rows = [row for row in _split(head, separator) if any(cell.strip() for cell in row)]
    if not rows:
        return 0, False, 0
    width, count = Counter(map(len, rows)).most_common(1)[0]
    return max(_matches(row, required) for row in rows), width > 1, count


def _has_stray_quote(plain: Path) -> bool:
    csv.field_size_limit(max(csv.field_size_limit(), plain.stat().st_size))
    with plain.open(encoding="utf-8", newline="") as stream:
        try:
            for _ in csv.reader(stream, delimiter="\t", strict=True):
                pass
        except csv.Error:
            return True
    return False


def _below_header(path: Path, cells: np.ndarray, required: Sequence[str]) -> Table:
    filled = cells.astype(bool)
    numbers = np.flatnonzero(filled.any(axis=1)) + 1
    if not len(numbers):
        raise TableError(f"{path}: the file is empty. Export the table again, with its header.")
    cells, filled = cells[numbers - 1], filled[numbers - 1]
    counts = filled[:HEAD_LINES].sum(axis=1)
    found = np.array([_matches(row, required) for row in cells[:HEAD_LINES]])
    # A title may name a column too, but it is narrow.
    top = int(np.argmax(2 * found + (counts > np.median(counts) / 2)))
    width = np.flatnonzero(filled[top])[-1] + 1
    names = [name or "" for name in cells[top, :width]]
    counting = [str(at) for at in range(width + 1)]  # as pandas and R name plain columns
    is_data = all(re.fullmatch(r"[-+\d.,eE]*", name) for name in names)
    if is_data and not found[top] and names not in (counting[1:], counting[:-1]):
        raise TableError(
            f"{path}: row {numbers[top]} holds numbers, not column names. Add a header above it."
        )
    cells, filled, numbers = cells[top + 1 :], filled[top + 1 :], numbers[top + 1 :]
    if (beyond := filled[:, width:].any(axis=1)).any():
        for name in required:  # with a misspelt name, the header is only a guess
            Table(str(path), names, [], numbers).find(name)
        raise _too_many_cells(path, numbers[beyond][0])
    absent = np.equal(cells[:, :width], ABSENT)
    lengths = width - absent.sum(axis=1)
    if len(stubs := np.flatnonzero(2 * lengths < width)):
        raise TableError(
            f"{path}: row {numbers[stubs[0]]} has {lengths[stubs[0]]} of the header's {width} "
            f"cells, and starts with {cells[stubs[0], 0][:40]!r}. Complete the row, or delete it."
        )
    if len(short := numbers[lengths < width]):
        warnings.warn(
            f"{path}: {len(short)} row(s), first row {short[0]}, have fewer cells than the header. "
            "Their last cells count as missing.",
            stacklevel=1,
        )
    if len(cells) and TOTAL.fullmatch(cells[-1, 0] or "") and cells[-1, 0] not in cells[:-1, 0]:
        warnings.warn(
            f"{path}: row {numbers[-1]} starts with {cells[-1, 0]!r}, and is read as data like any "
            "other. Delete it if it sums up the table.",
            stacklevel=1,
        )
    return Table(str(path), names, [*np.where(absent, "", cells[:, :width]).T], numbers)


def _matches(row: Sequence[str | None] | np.ndarray, required: Sequence[str]) -> int:
    return len({_loose(cell) for cell in row if cell} & set(map(_loose, required)))


def _loose(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _too_many_cells(path: Path, row: int) -> TableError:
    return TableError(
        f"{path}: row {row} has more cells than the header. Put quotes around cells that hold the "
        "separator, or name the right one with --separator."
    )


def _stray_quote(path: Path, row: int) -> TableError:
    return TableError(
        f"{path}: row {row} has a quote that is not closed. Close it, and double any quote "
        "inside a cell."
    )
