"""A column's cells as strings, and the notation that its numbers or dates are written in."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from jointfit.text.alphabet import letters_of

# Scripts that are written without spaces, and about how many letters their words have: Chinese and
# Japanese, and then Thai, Lao, Tibetan, Burmese and Khmer.
UNSPACED = (
    (re.compile("[\u3040-\u30ff\u3400-\u9fff]+"), 2),
    (re.compile("[\u0e00-\u109f\u1780-\u17ff]+"), 4),
)
WORD = re.compile("|".join([*(script.pattern[:-1] for script, _ in UNSPACED), r"\w+"]))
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


def count_words(text: str) -> float:
    """Count the words between spaces, and guess at those of scripts that have none."""
    return len(text.split()) + sum(
        max(len(run) / length - 1, 0) for script, length in UNSPACED for run in script.findall(text)
    )


def words_recur(texts: Any) -> bool:
    """Whether any word is in two of the texts. In scripts without spaces, a letter will do."""
    return _recur(texts, lambda text: WORD.findall(text.casefold()))


def terms_recur(texts: Any) -> bool:
    """Whether any letter or symbol is in two of the texts. If not, a model can know no term."""
    return _recur(texts, letters_of)


def _recur(texts: Any, parts_of: Callable[[str], Collection[str]]) -> bool:
    seen: set[str] = set()
    for text in np.asarray(texts, dtype=object):
        if not seen.isdisjoint(parts := parts_of(spelling(text))):
            return True
        seen.update(parts)
    return False


def have_value(words: np.ndarray) -> np.ndarray:
    return np.array([word.casefold() not in NO_VALUE for word in words], bool)
