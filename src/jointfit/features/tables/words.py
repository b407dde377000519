"""A column's cells as strings, and the notation that its numbers or dates are written in."""

from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

# Among numbers or dates, these can only mean that there is none.
NO_VALUE = frozenset(
    {"", "-", "--", "\u2013", "\u2014", ".", "?", "#n/a", "<na>", "n/a", "na", "nan", "nat"}
    | {"none", "null"}
)


@dataclass(frozen=True)
class Notation:
    """What the training rows have shown of a column, and a single new row may not.

    Attributes
    ----------
    unit : str
        The currency or unit beside its numbers.
    grouped : bool
        Whether the mark that is not the decimal one is known to group thousands.
    date_format : str
        As for `strptime`. It also settles the order of day and month in other layouts.
    """

    unit: str = ""
    grouped: bool = False
    date_format: str = ""


def spelling(cell: Any) -> str:
    """Return a cell as a string, which is empty if the cell is missing."""
    if isinstance(cell, str):
        return cell
    if cell is None or str(cell) in ("nan", "<NA>", "NaT"):
        return ""
    # A column of whole numbers becomes one of floats as soon as a cell is missing.
    return str(cell).removesuffix(".0") if isinstance(cell, Number) else str(cell)


def distinct_words(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the column's different values as trimmed strings, and each cell's place among them."""
    cells = np.asarray(column, dtype=object).tolist()
    words: dict[str, int] = {}
    places = {
        cell: words.setdefault(spelling(cell).strip(), len(words)) for cell in dict.fromkeys(cells)
    }
    return np.array([*words], object), np.fromiter(map(places.__getitem__, cells), int, len(cells))


def have_value(words: np.ndarray) -> np.ndarray:
    return np.array([word.casefold() not in NO_VALUE for word in words], bool)
