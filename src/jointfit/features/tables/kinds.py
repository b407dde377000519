"""What a column holds: numbers, dates, categories or text."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from jointfit.features.tables.dates import date_formats, looks_like_date, read_dates
from jointfit.features.tables.numerals import Amount, amount, number_notation, plain_number
from jointfit.features.tables.words import (
    Notation,
    count_words,
    distinct_words,
    have_value,
    spelling,
    words_recur,
)

Kind: TypeAlias = Literal["number", "date", "category", "text"]

BAND = re.compile(
    r"(?:[<>\u2264\u2265]=?|(?:over|under|above|below|up to|(?:less|more|fewer) than)\s).*\d.*|"
    r"\D{0,3}\d[\d.,]*\D{0,3}?(?:\+.*|\s?(?:[-\u2013]|to)\s?\D{0,3}\d.*|\s?(?:or|and) \D+)",
    re.IGNORECASE,
)
# The names under which pandas and Dask write a nameless index into a file, or read it back.
ROW_LABELS = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)?")
PADDED = re.compile(r"0\d+")
# With so few different values, a column for each loses nothing.
FEW_VALUES = 20
# A column in which nearly every row has its own word is text from this many rows on.
MANY_NAMES, CODE = 300, re.compile(r"[\d@]")
# The looks of a column are judged by this many of its cells.
SAMPLE = 2000


class Reading(NamedTuple):
    """How to read a column.

    Attributes
    ----------
    kind : str or None
        None if the column is of no use as a feature.
    note : str
        The reason, where a user may wonder.
    doubt : str
        What the user must be told. It continues a sentence that starts with the column's name.
    rivals : tuple of str
        The formats in which it might hold dates. A column of dates that has any cannot be read.
    """

    kind: Kind | None
    notation: Notation = Notation()
    note: str = ""
    doubt: str = ""
    rivals: tuple[str, ...] = ()


def infer(column: Any, decimal: str = ".", formats: Sequence[str] = ()) -> Reading:
    """Infer the kind of an array or a series. `formats` are those that the user gave for dates.

    A column that is mostly numbers or dates is of that kind, even if some cells cannot be read:
    reading it then names those cells.
    """
    if kind := declared_kind(column):
        is_empty = not any(map(spelling, np.asarray(column, dtype=object)))
        return Reading(None, note="empty") if is_empty else Reading(kind)
    words, codes = distinct_words(column)
    counts = np.bincount(codes, minlength=len(words))
    present = have_value(words)
    if not present.any():
        return Reading(None, note="empty")
    sample = words[codes[present[codes]]]
    sample = sample[:: len(sample) // SAMPLE + 1]
    if reading := _as_dates(words[present], sample, formats):
        return reading
    if reading := _as_numbers(words[present], counts[present], sample, decimal):
        return reading
    reading = _as_words(words[words != ""], counts[words != ""].sum())
    if not reading.kind and _are_names(words[present]):
        return Reading("text")
    if reading.kind == "text" and not (words_recur(column) or _are_names(words[present])):
        return Reading(None, note="no word occurs in two rows")
    return reading


def declared_kind(column: Any) -> Kind | None:
    """Return the kind that the types of a column's cells settle, or None if they are strings."""
    dtype = str(column.dtype).lower()
    if dtype.startswith(("categor", "enum")):
        return "category"
    if dtype.startswith(("date", "timestamp")):
        return "date"
    if (values := np.asarray(column)).dtype.kind not in "OUT":
        return "number"
    # Anything else is left for the conversion to numbers, which takes it or says why not.
    is_written = (isinstance(c, str) or hasattr(c, "strftime") for c in values.tolist())
    return None if any(is_written) else "number"


def _as_dates(words: np.ndarray, sample: np.ndarray, given: Sequence[str]) -> Reading | None:
    if not find_spec("pandas"):
        return None
    if all(np.isfinite(plain_number(word)) for word in sample):
        given = ()  # a format such as %s would fit every column of numbers
    if not given and 2 * sum(map(looks_like_date, sample)) <= len(sample):
        return None
    # Eight digits may be any number, 2011-12 a season, and 45:10 a duration.
    is_loose = all(re.fullmatch(r"[\d.]*|\d+[-/:]\d+(:\d+)?", word) for word in sample)
    unread = read_dates(sample, date_formats(np.unique(sample), given)[0])[1]
    if unread.mean() > (0 if is_loose else 0.5):
        return None
    formats = date_formats(words, given)
    if len(formats) > 1:
        doubt = f"holds dates such as {words[0]!r}, which could be {' or '.join(formats)}"
        return Reading("date", doubt=doubt, rivals=tuple(formats))
    return Reading("date", Notation(date_format=formats[0]), formats[0])


def _as_numbers(
    words: np.ndarray, counts: np.ndarray, sample: np.ndarray, decimal: str
) -> Reading | None:
    """Return the reading of a column that is, or comes close to being, one of numbers."""
    different = set(sample)
    amounts = {word: found for word in different if (found := amount(word))}
    is_few = len(words) <= FEW_VALUES
    if is_few and any(map(BAND.fullmatch, words)):
        return Reading("category", note="bands") if amounts else None
    units = {found.unit for found in amounts.values() if not found.is_money} - {""}
    numerals = {word for word, found in amounts.items() if _is_quantity(found, len(units), is_few)}
    share = np.mean([word in numerals for word in sample])
    # A word such as "unknown" may fill most cells, among many different numbers.
    if share < 0.5 and len(numerals) <= 0.8 * len(different):
        return None
    # Leading zeros are no slips if they are this common: one US postal code in twelve has them.
    if 20 * sum(bool(PADDED.fullmatch(word)) for word in sample) >= len(sample):
        return _as_words(words, counts.sum(), "codes with leading zeros")
    if is_few and 3 * len(words) <= counts.sum() and (strays := _strays(words, counts)):
        is_slip = 20 * counts[strays].sum() < counts.sum()
        doubt = f"holds numbers and {words[strays[0]][:40]!r}" if is_slip else ""
        return Reading("category", note="numbers and words", doubt=doubt)
    notation = number_notation(words, decimal)
    return Reading("number", notation, notation.unit and f"in {notation.unit}")


def _strays(words: np.ndarray, counts: np.ndarray) -> list[int]:
    """Return the places of words, and of numbers beside other words than most, such as 5more."""
    found = [*map(amount, words)]
    units = np.array([one.unit if one and not one.is_money else "" for one in found], object)
    is_zero = np.array([plain_number(word) == 0 for word in words])  # which needs no unit
    usual = max(units, key=lambda unit: counts[(units == unit) & ~is_zero].sum())
    return np.flatnonzero([not one for one in found] | ((units != usual) & ~is_zero)).tolist()


def _is_quantity(found: Amount, n_units: int, is_few: bool) -> bool:
    """Tell a quantity from a name with digits, given how many units and values its column has."""
    if re.fullmatch(r"\d+\.\d\d?\.[\d.]+", found.digits):  # a version
        return False
    if not found.unit or found.is_money:
        return True
    has_fraction = bool(re.search(r"[.,]\d", found.digits))
    if found.before:  # as in store 12, diagnosis E11.9 and v1.4
        return has_fraction and n_units == 1 and not is_few
    return has_fraction or n_units <= (1 if is_few else 3)  # not seat 12C, or 1st and 2nd


def _are_names(words: np.ndarray) -> bool:
    """Whether these are no codes or addresses, and enough to learn from their parts."""
    sample = words[:: len(words) // SAMPLE + 1]
    return len(words) >= MANY_NAMES and 5 * sum(map(bool, map(CODE.search, sample))) < len(sample)


def _as_words(words: np.ndarray, n_cells: int, note: str = "") -> Reading:
    length = np.mean([*map(count_words, words[:SAMPLE])])
    is_varied = len(words) > min(FEW_VALUES, n_cells / 2)
    seldom_repeats = len(words) > max(n_cells / (2 if length < 3 else 10), 9)
    if is_varied and (length >= 4 or (length >= 2 and seldom_repeats)):
        return Reading("text")
    if len(words) >= max(0.9 * n_cells, FEW_VALUES):
        return Reading(None, note="nearly every row has its own value")
    if len({word.casefold() for word in words}) < len(words):
        note = "some values differ only in letter case"
    return Reading("category", note=note)
