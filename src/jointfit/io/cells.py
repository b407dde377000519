"""What a table's cells mean: numbers, categories or text."""

import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from jointfit.io.table import Table, TableError

Kind = Literal["number", "category", "text"]

# The empty cell is always missing. "None" is not listed, because it is a common label.
MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
# Among numbers, these can mean nothing else.
NO_NUMBER = frozenset({"", "-", "--", ".", "?", "#n/a", "<na>", "n/a", "na", "nan", "none", "null"})
# A number as people write it: with any marks, a sign of currency or a unit. Dates do not match.
NUMBER_LIKE = re.compile(
    r"(?!\d+\.\d+\.(\d\d|\d{4})$)(?:[^\w\s]|[A-Z]{3} )*\s?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?"
    r"([^\w\s]*|\s[^\d\s]{1,3})"
)
INDEX_NAME = re.compile(r"(.*[ _])?id|index|row(name|id)?s?|unnamed: 0", re.IGNORECASE)
SWAP_MARKS = str.maketrans(",.", ".,")
GROUPED = re.compile(r"0|-?[1-9]\d{0,2}(\.\d{3})?")
PADDED = re.compile(r"0\d+")
# A numeric target with more values than this is no set of classes.
MOST_CLASSES = 20
# Inference looks at this many cells of a column.
SAMPLE = 2000


@dataclass(frozen=True)
class Cells:
    """A table, with the spellings that its numbers and missing cells have."""

    table: Table
    decimal: str = "."
    missing: Collection[str] = MISSING

    def take(self, chosen: np.ndarray) -> Self:
        return replace(self, table=self.table.take(chosen))

    def strings(self, name: str) -> np.ndarray:
        """Return a column as strings, with "" for a missing cell."""
        column = self.table[name]
        codes, values = pd.factorize(column)
        words = [_spelled(value) for value in values]
        return np.array([*("" if w in self.missing else w for w in words), ""], object)[codes]

    def numbers(self, name: str, otherwise: str = "") -> np.ndarray:
        """Return a column as floats, with NaN for a missing cell. `otherwise` adds a remedy."""
        values, wrong = self._parse(name)
        if not wrong.any():
            return values
        at = int(wrong.argmax())
        cell, mark = str(self.table[name][at]), "," if self.decimal == "." else "."
        remedy = "Correct the cell, or pass --missing with it if it marks a missing value"
        if mark in cell and NUMBER_LIKE.fullmatch(cell):
            remedy = f"Pass --decimal '{mark}' if that is the decimal mark, or remove it"
        raise TableError(
            f"{self.table.source}: row {self.table.rows[at]} of column {name!r} holds "
            f"{cell[:40]!r}, which is not a finite number. {remedy}{otherwise}."
        )

    def categories(self, name: str, known: Collection[str]) -> np.ndarray:
        """Return a column as strings, in the letter case of the `known` ones; warn of new ones."""
        codes, values = pd.factorize(self.strings(name))
        exact, folded = set(known), {value.casefold(): value for value in known}
        values = np.array(
            [v if v in exact else folded.get(v.casefold(), v) for v in values], object
        )
        new = np.array([bool(value) and value not in exact for value in values], bool)[codes]
        if new.any():
            warnings.warn(
                f"{self.table.source}: column {name!r} has {new.sum()} cell(s) that training never "
                f"saw, first {values[codes][new][0][:40]!r} in row {self.table.rows[new][0]}. They "
                "count as none of the known categories.",
                stacklevel=1,
            )
        return values[codes]

    def kind(self, name: str) -> tuple[Kind | None, str]:
        """Infer a column's kind, or None if it is of no use as a feature, with any reason."""
        strings = None if self.table[name].dtype.kind in "iuf" else self.strings(name)
        if strings is None or self.is_numeric(name):
            numbers = self.numbers(name, "; if the column is not numeric, name it in --categorical")
            if np.isnan(numbers).all():
                return None, "empty"
            return (None, "it numbers the rows") if _is_index(name, numbers) else ("number", "")
        present = strings[strings != ""]
        values = pd.unique(present)
        words = np.mean([len(value.split()) for value in values[:SAMPLE]])
        if words >= 4 or (words >= 2 and len(values) > max(len(present) / 2, 9)):
            return "text", ""
        if len(values) > max(0.9 * len(present), 19):
            return None, "nearly every row has its own value"
        if len({value.casefold() for value in values}) < len(values):
            return "category", "some values differ only in letter case"
        return "category", "codes with leading zeros" if _are_codes(_sample(present)) else ""

    def is_numeric(self, name: str) -> bool:
        """Whether most cells look like numbers, even if some cannot be read as such."""
        column = self.table[name]
        if column.dtype.kind in "iuf":
            return True
        strings = self.strings(name)
        cells = _sample(strings[strings != ""])
        cells = cells[[cell.casefold() not in NO_NUMBER for cell in cells]]
        alike = {cell for cell in set(cells) if NUMBER_LIKE.fullmatch(cell)}
        # A word such as "unknown" may fill most cells, among many different numbers.
        mostly = 2 * sum(cell in alike for cell in cells) >= len(cells)
        return (mostly or len(alike) > 0.8 * len(set(cells))) and not _are_codes(cells)

    def are_labels(self, name: str) -> bool:
        """Whether a target column holds classes rather than quantities."""
        if not self.is_numeric(name):
            return True
        strings = self.strings(name)
        words = {word for word in set(strings) if word.casefold() not in NO_NUMBER}
        if len(words) > min(MOST_CLASSES, max(np.count_nonzero(strings) / 3, 2)):
            return False
        has_word = not all(map(NUMBER_LIKE.fullmatch, words))
        return has_word or not any(self._number(word) % 1 for word in words)

    def _number(self, word: str) -> float:
        """Return NaN for anything that is no number."""
        plain = word if self.decimal == "." else word.translate(SWAP_MARKS)
        try:
            return np.nan if "_" in plain else float(plain.replace("\u2212", "-"))
        except ValueError:
            return np.nan

    def _parse(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a column as floats, and which cells are neither finite numbers nor missing."""
        column = self.table[name]
        if column.dtype.kind in "biuf":
            values = column.astype(float)
            values[np.isin(values, [self._number(mark) for mark in self.missing])] = np.nan
            return values, np.isinf(values)
        codes, words = pd.factorize(self.strings(name))
        values = np.fromiter(map(self._number, words), float, len(words))
        if self.decimal == "." and _are_grouped(words[np.isfinite(values)]):
            warnings.warn(
                f"{self.table.source}: column {name!r} may use points to group thousands, and they "
                "are read as decimal marks. If they group thousands, remove them.",
                stacklevel=1,
            )
        wrong = ~np.isfinite(values)
        wrong[wrong] = [word.casefold() not in NO_NUMBER for word in words[wrong]]
        return values[codes], wrong[codes]


def _spelled(value: object) -> str:
    # A gap turns a typed column of whole numbers into floats.
    is_whole = isinstance(value, float | np.floating) and value.is_integer()
    return f"{value:.0f}" if is_whole else str(value).strip()


def _is_index(name: str, numbers: np.ndarray) -> bool:
    if len(numbers) < 10 or not (numbers == numbers.round()).all():
        return False
    counts = numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    return counts or (bool(INDEX_NAME.fullmatch(name)) and len(set(numbers)) == len(numbers))


def _are_codes(cells: np.ndarray) -> bool:
    """Whether leading zeros are too common to be slips. One US postal code in twelve has them."""
    return 20 * sum(bool(PADDED.fullmatch(cell)) for cell in cells) >= max(len(cells), 1)


def _are_grouped(words: np.ndarray) -> bool:
    """Whether 800 stands beside 3.000, as no program that writes decimals would have it."""
    return (
        all(map(GROUPED.fullmatch, words))
        and any("." in word and word.endswith("0") for word in words)
        and any("." not in word and word != "0" for word in words)
    )


def _sample(strings: np.ndarray) -> np.ndarray:
    return strings[:: len(strings) // SAMPLE + 1]
