"""A table's cells as numbers, dates or strings. A cell that is none is named by its row."""

import re
import unicodedata
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from jointfit.features.tables.dates import COUNTS, date_formats, read_dates
from jointfit.features.tables.kinds import FEW_VALUES, Reading, infer
from jointfit.features.tables.numerals import amount, number_notation, plain_number, read_numbers
from jointfit.features.tables.words import NO_VALUE, Notation, have_value
from jointfit.io.table import Table, TableError

# The empty cell is always missing. "None" is not listed, because it is a common label.
MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
INDEX_NAME = re.compile(r"(.*[ _])?id|index|row(name|id)?s?|unnamed: 0", re.IGNORECASE)
DATE_NAME = re.compile(r"(?<![a-z])(date|day)(?![a-z])|timestamp|datetime|[ _](at|on)$", re.I)
GROUPED = re.compile(r"0|-?[1-9]\d{0,2}(\.\d{3})?")
CORRECT = "Correct the cell, or pass --missing with it if it marks a missing value"


@dataclass(frozen=True)
class Cells:
    """A table, with what the user has said of its spellings.

    Attributes
    ----------
    decimal : str or None
        None means a point, and that a comma may or may not group thousands.
    """

    table: Table
    decimal: str | None = None
    missing: Collection[str] = MISSING
    date_formats: Sequence[str] = ()
    _strings: dict[str, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def take(self, chosen: np.ndarray) -> Self:
        return replace(self, table=self.table.take(chosen))

    def strings(self, name: str) -> np.ndarray:
        """Return a column as strings, with "" for a missing cell."""
        if name not in self._strings:
            codes, values = pd.factorize(self.table[name])
            words = [value.strip() if type(value) is str else _spelled(value) for value in values]
            missing = set(self.missing)
            words = ["" if word in missing else word for word in words]
            self._strings[name] = np.array([*words, ""], object)[codes]
        return self._strings[name]

    def numbers(
        self, name: str, notation: Notation | None = None, otherwise: str = ""
    ) -> np.ndarray:
        """Return a column as floats, with NaN for a missing cell.

        Without a `notation`, the column shows its own. `otherwise` adds a remedy to an error.
        """
        column, decimal = self._column(name), self.decimal or "."
        if column.dtype == object and decimal == "." and _are_grouped(column):
            warnings.warn(
                f"{self.table.source}: column {name!r} may use points to group thousands, and they "
                "are read as decimal marks. If they group thousands, pass --decimal ','.",
                stacklevel=1,
            )
        notation = notation or self.notation(name)
        notation = replace(notation, grouped=notation.grouped or bool(self.decimal))
        values, wrong = read_numbers(column, notation, decimal)
        if not wrong.any():
            return values
        found, mark = amount(str(column[wrong][0])), "," if decimal == "." else "."
        what, remedy = "a finite number", CORRECT
        if found and mark in found.digits and found.unit in ("", notation.unit):
            remedy = f"Pass --decimal '{mark}' if that is the decimal mark, or "
            remedy += "remove it" if notation.grouped else "--decimal '.' if it groups thousands"
        elif found and found.unit != notation.unit:
            what = f"a number in {notation.unit}" if notation.unit else "a plain number"
            remedy = "Write the whole column in one unit"
        raise self._refusal(name, wrong, what, remedy + otherwise)

    def notation(self, name: str) -> Notation:
        """Return the notation of a column of numbers."""
        if self.table[name].dtype != object:
            return Notation()
        return number_notation(self._words(name), self.decimal or ".")

    def date_notation(self, name: str) -> Notation:
        """Return the notation of a column of dates, which has no format if they are ambiguous."""
        found, *rivals = date_formats(self._words(name), self.date_formats)
        return Notation(date_format="" if rivals else found)

    def dates(self, name: str, notation: Notation, otherwise: str = "") -> np.ndarray:
        """Return a column as datetime64[s], with NaT for a missing cell."""
        column = self.table[name] if self.table[name].dtype.kind == "M" else self.strings(name)
        form = notation.date_format
        if self.date_formats and len(words := self._words(name)):
            found, *_ = date_formats(words, self.date_formats)
            form = found if found in self.date_formats else form
        dates, wrong = read_dates(column, form)
        if not wrong.any():
            return dates
        what, remedy = f"a date like {form}" if form else "a date", CORRECT
        found, *rivals = date_formats(self._words(name))
        if rivals or found != form:
            what = what if form else "a date that can be read in one way only"
            remedy = f"Pass {date_flags([found, *rivals])}"
        raise self._refusal(name, wrong, what, remedy + otherwise)

    def categories(self, name: str, known: Collection[str] = ()) -> np.ndarray:
        """Return a column as strings, with one spelling for values that look the same.

        That is the `known` one, even in another letter case, or else the column's commonest.
        """
        strings, exact = self.strings(name), {*known, ""}
        codes, values = pd.factorize(strings)
        if exact.issuperset(values):
            return strings
        by_count = values[np.argsort(np.bincount(codes), kind="stable")]
        commonest = {_appearance(value): value for value in by_count}
        alike = {_appearance(value): value for value in known}
        folded = {_appearance(value).casefold(): value for value in known}

        def respelled(value: str) -> str:
            look = _appearance(value)
            return alike.get(look) or folded.get(look.casefold()) or commonest[look]

        return np.array([v if v in exact else respelled(v) for v in values], object)[codes]

    def warn_of_new(self, name: str, categories: np.ndarray, known: Collection[str]) -> None:
        """Warn if some of a column's `categories` are not `known`."""
        if (new := ~pd.Series(categories, dtype=object).isin([*known, ""]).to_numpy()).any():
            warnings.warn(
                f"{self.table.source}: column {name!r} has {new.sum()} cell(s) that training never "
                f"saw, first {categories[new][0][:40]!r} in row {self.table.rows[new][0]}. They "
                "count as none of the known categories.",
                stacklevel=1,
            )

    def reading(self, name: str) -> Reading:
        """Infer how to read a column as a feature. A file, unlike a frame, may number its rows."""
        reading = infer(self._column(name), self.decimal or ".", self.date_formats)
        otherwise = "; if the column holds names, pass it to --categorical"
        if reading.kind == "date":
            self.dates(name, reading.notation, otherwise)
        elif reading.kind == "number":
            numbers = self.numbers(name, reading.notation, otherwise)
            if np.isnan(numbers).all():
                return Reading(None, note="empty")
            if _is_index(name, numbers):
                return Reading(None, note="it numbers the rows")
            if DATE_NAME.search(name) and (form := _counted_dates(numbers)):
                doubt = "may hold dates as counts of days or seconds"
                return reading._replace(doubt=doubt, rivals=(form,))
        return reading

    def is_numeric(self, name: str) -> bool:
        """Whether most cells look like numbers, even if some cannot be read as such."""
        if self.table[name].dtype.kind in "iuf" or not len(words := self._words(name)):
            return True
        kind = infer(self.strings(name), self.decimal or ".").kind
        return kind == "number" or (kind == "date" and all(map(str.isdigit, words)))

    def are_labels(self, name: str) -> bool:
        """Whether a target column holds classes rather than quantities."""
        if not self.is_numeric(name):
            return True
        words = self._words(name)
        if len(words) > min(FEW_VALUES, max(np.count_nonzero(self.strings(name)) / 3, 2)):
            return False
        has_unit = any(found and found.unit and not found.is_money for found in map(amount, words))
        numbers, wrong = read_numbers(words, self.notation(name), self.decimal or ".")
        return has_unit or not all(map(amount, words)) or not (wrong.any() or (numbers % 1).any())

    def _column(self, name: str) -> np.ndarray:
        """Return a column as floats if it is typed so, and else as strings."""
        if (column := self.table[name]).dtype.kind not in "biuf":
            return self.strings(name)
        marks = [plain_number(mark, self.decimal or ".") for mark in self.missing]
        return np.where(np.isin(column, marks), np.nan, column.astype(float))

    def _words(self, name: str) -> np.ndarray:
        """Return a column's different values."""
        words = pd.unique(self.strings(name))
        return words[have_value(words)]

    def _refusal(self, name: str, wrong: np.ndarray, what: str, remedy: str) -> TableError:
        at = int(wrong.argmax())
        return TableError(
            f"{self.table.source}: row {self.table.rows[at]} of column {name!r} holds "
            f"{str(self.table[name][at])[:40]!r}, which is not {what}. {remedy}."
        )


def date_flags(formats: Sequence[str]) -> str:
    return " or ".join(f"--date-format {form or '%Y-%m-%d'}" for form in formats)


def _appearance(word: str) -> str:
    """Return a word with plain spaces and composed accents, as it looks in a spreadsheet."""
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", word))


def _spelled(value: object) -> str:
    # A gap turns a typed column of whole numbers into floats.
    is_whole = isinstance(value, float | np.floating) and value.is_integer()
    return f"{value:.0f}" if is_whole else str(value).strip()


def _counted_dates(numbers: np.ndarray) -> str:
    """Return the format, if any, in which the numbers all are dates of the decades around now."""
    for form in COUNTS:
        ends = read_dates(np.array([np.nanmin(numbers), np.nanmax(numbers)]), form)[0]
        if np.datetime64("1975") < ends[0] <= ends[1] < np.datetime64("2070"):
            return form
    return ""


def _is_index(name: str, numbers: np.ndarray) -> bool:
    if len(numbers) < 10 or not (numbers == numbers.round()).all():
        return False
    counts = numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    return counts or (bool(INDEX_NAME.fullmatch(name)) and len(set(numbers)) == len(numbers))


def _are_grouped(words: np.ndarray) -> bool:
    """Whether 800 stands beside 3.000, as no program that writes decimals would have it."""
    return (
        all(GROUPED.fullmatch(word) or word.casefold() in NO_VALUE for word in words)
        and any("." in word and word.endswith("0") for word in words)
        and any("." not in word and word.strip("0-").isdigit() for word in words)
    )
