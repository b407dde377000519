"""A column's cells as strings, and the notation that its numbers or dates are written in."""

import re
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

# scikit-learn's own pattern skips words of one character, which may be all there is.
WORD = r"\w+"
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
    decimal : str
        The decimal mark, if the user had to name it.
    """

    unit: str = ""
    grouped: bool = False
    date_format: str = ""
    decimal: str = ""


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


def words_recur(texts: Any) -> bool:
    """Whether any word is in two of the texts. A model knows no other words."""
    seen: set[str] = set()
    for text in np.asarray(texts, dtype=object):
        if not seen.isdisjoint(words := re.findall(WORD, spelling(text).lower())):
            return True
        seen.update(words)
    return False


def check_words_recur(*columns: Any) -> None:
    if not any(map(words_recur, columns)):
        raise ValueError(
            "No word occurs in two texts, so there is nothing to learn from. Add rows, put spaces "
            "between the words, or begin the steps with TfidfVectorizer(analyzer='char')."
        )


def have_value(words: np.ndarray) -> np.ndarray:
    return np.array([word.casefold() not in NO_VALUE for word in words], bool)
