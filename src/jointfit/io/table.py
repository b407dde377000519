"""Named columns, whose cells stay as they were written."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, NamedTuple, Self

import duckdb
import numpy as np

ABSENT = np.array(None)
PARQUET = ".parquet", ".pq"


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
    index : tuple
        The names of the columns that pandas has marked as its index.
    """

    source: str
    names: list[str]
    columns: list[np.ndarray]
    rows: np.ndarray
    verbatim: dict[str, Verbatim] = field(default_factory=dict)
    index: tuple[Any, ...] = ()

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
        return bool(count_matches(self.names, [name]))

    def spelling(self, name: str) -> str:
        """Return a column's name as the header has it."""
        return self.names[self.find(name)]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[self.find(name)]

    def take(self, chosen: np.ndarray) -> Self:
        columns = [column[chosen] for column in self.columns]
        return replace(self, columns=columns, rows=self.rows[chosen], verbatim={})


def connect() -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**offline})
    connection.execute("SET enable_progress_bar = false")
    return connection


def with_none(column: Any) -> np.ndarray:
    return np.where(np.ma.getmaskarray(column), ABSENT, column)


def count_matches(row: Sequence[str | None] | np.ndarray, required: Sequence[str]) -> int:
    return len({_loose(cell) for cell in row if cell} & set(map(_loose, required)))


def _loose(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())
