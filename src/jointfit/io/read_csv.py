"""Reading CSV and TSV as people save them: finding the separator, the header and the slips."""

import csv
import glob
import gzip
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

from jointfit.io.atomic import cleaning_up
from jointfit.io.table import ABSENT, Table, TableError, Verbatim, connect, count_matches, with_none

SEPARATORS = ",;\t|"
# The separator and the header are looked for within this many lines.
HEAD_LINES = 100
# Ends every file as a row of its own. At an unclosed quote, DuckDB silently drops the rest.
LAST_ROW = "\x02"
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


def read_csv(
    path: Path,
    required: Sequence[str],
    separator: str | None,
    encoding: str,
    verbatim: Sequence[str],
) -> Table:
    forms = [TIDIED, AS_WRITTEN] if verbatim else [TIDIED]
    cells, *written = _read_cells(path, required, separator, encoding, forms)
    table = _below_header(path, cells, required)
    places = map(table.find, verbatim)
    kept = {table.names[at]: Verbatim(written[0][table.rows - 1, at]) for at in places}
    return replace(table, verbatim=kept)


def _read_cells(
    path: Path, required: Sequence[str], separator: str | None, encoding: str, forms: list[str]
) -> list[np.ndarray]:
    """Return every row's cells in each of the `forms`, with None past the end of a row."""
    with cleaning_up(), TemporaryDirectory() as folder, connect() as connection:
        plain = Path(folder, "table.csv")
        head = _transcode(path, plain, encoding)
        separator = separator or max(
            SEPARATORS, key=lambda mark: _separator_score(head, mark, required)
        )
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
    tables = [np.column_stack([*map(with_none, columns.values())]) for columns in found]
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


def _separator_score(
    head: list[str], separator: str, required: Sequence[str]
) -> tuple[int, bool, int]:
    """Rank a separator by the names that it finds, then by how evenly it cuts the rows.

    DuckDB's own guess takes the decimal commas of a file with semicolons for its separators.
    """
    rows = [row for row in _split(head, separator) if any(cell.strip() for cell in row)]
    if not rows:
        return 0, False, 0
    width, count = Counter(map(len, rows)).most_common(1)[0]
    return max(count_matches(row, required) for row in rows), width > 1, count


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
    found = np.array([count_matches(row, required) for row in cells[:HEAD_LINES]])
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
    return Table(str(path), names, [*np.where(absent, "", cells[:, :width]).T], numbers)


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
