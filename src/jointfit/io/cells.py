"""A table's cells as numbers, dates or strings. A cell that is none is named by its row."""

import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from jointfit.features.tables.categories import recurring_categories, respelled
from jointfit.features.tables.dates import COUNTS, date_formats, read_dates
from jointfit.features.tables.kinds import FEW_VALUES, Reading, infer
from jointfit.features.tables.numerals import (
    amount,
    may_group_by_points,
    number_notation,
    plain_number,
    read_numbers,
)
from jointfit.features.tables.words import Notation, have_value
from jointfit.io.table import Table, TableError

# The empty cell is always missing. "None" is not listed, because it is a common label.
MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
INDEX_NAME = re.compile(r"(.*[ _])?id|index|row(name|id)?s?|level_\d+|unnamed: 0", re.IGNORECASE)
DATE_NAME = re.compile(r"(?<![a-z])(date|day)(?![a-z])|timestamp|datetime|[ _](at|on)$", re.I)
TOTAL = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)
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

    def without_totals(self) -> Self:
        """Leave out a last row that sums up the table."""
        first, rows = self.table.columns[0], self.table.rows
        if not TOTAL.fullmatch(str(first[-1])) or first[-1] in first[:-1] or len(rows) < 2:
            return self
        warnings.warn(
            f"{self.table.source}: row {rows[-1]} starts with {first[-1]!r}, so it is left out as "
            "a row of totals.",
            stacklevel=1,
        )
        return self.take(rows < rows[-1])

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
        notation = notation or self.notation(name)
        is_open = column.dtype == object and not self.decimal and notation.decimal != "."
        if is_open and may_group_by_points(pd.unique(column), is_likely=notation.decimal == ","):
            remedy = "Pass --decimal ',' if its point groups thousands, or else --decimal '.'"
            has_point = np.array(["." in cell.strip(".") for cell in column])
            raise self._refusal(name, has_point, "a number with one clear reading", remedy)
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
        notation = number_notation(self._words(name), self.decimal or ".")
        return replace(notation, decimal=self.decimal or "")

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

        That is the `known` one or, without those, the commonest, even in another letter case.
        """
        strings = self.strings(name)
        return respelled(strings, known if len(known) else recurring_categories(strings))

    def warn_of_new(self, name: str, categories: np.ndarray, known: Collection[str]) -> None:
        """Warn if some of a column's `categories` are not `known`."""
        if (new := ~pd.Series(categories, dtype=object).isin([*known, ""]).to_numpy()).any():
            warnings.warn(
                f"{self.table.source}: column {name!r} has {new.sum()} cell(s) that training saw "
                f"once or never, first {categories[new][0][:40]!r} in row "
                f"{self.table.rows[new][0]}. They count as none of the known categories.",
                stacklevel=1,
            )

    def reading(self, name: str) -> Reading:
        """Infer how to read a column as a feature. A file, unlike a frame, may number its rows."""
        reading = infer(self._column(name), self.decimal or ".", self.date_formats)
        otherwise = "; if the column holds names, pass it to --categorical"
        if reading.rivals:
            raise TableError(
                f"{self.table.source}: column {name!r} {reading.doubt}. Pass "
                f"{date_flags(reading.rivals)}{otherwise}."
            )
        if reading.kind == "date":
            self.dates(name, reading.notation, otherwise)
        elif reading.kind == "number":
            reading = reading._replace(
                notation=replace(reading.notation, decimal=self.decimal or "")
            )
            numbers = self.numbers(name, reading.notation, otherwise)
            if np.isnan(numbers).all():
                return Reading(None, note="empty")
            if _is_index(numbers, name in self.table.index or bool(INDEX_NAME.fullmatch(name))):
                return Reading(None, note="it numbers the rows")
            if DATE_NAME.search(name) and (form := _counted_dates(numbers)):
                doubt = "may hold dates as counts of days or seconds"
                return reading._replace(doubt=doubt, rivals=(form,))
        return reading

    def is_numeric(self, name: str) -> bool:
        """Whether most cells look like numbers, even if some cannot be read as such."""
        if self.table[name].dtype.kind in "iufm" or not len(words := self._words(name)):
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
        """Return a column as floats (seconds, for durations) if it is typed so, or as strings."""
        if (column := self.table[name]).dtype.kind == "m":
            return column / np.timedelta64(1, "s")
        if column.dtype.kind not in "biuf":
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


def _is_index(numbers: np.ndarray, is_called_so: bool) -> bool:
    if len(numbers) < 10 or not (numbers == numbers.round()).all():
        return False
    counts = numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    return counts or (is_called_so and len(set(numbers)) == len(numbers))
