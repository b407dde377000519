"""Dates and times: from cells to seconds since 1970, and from those to parts of the calendar.

pandas parses the strings. Days are read strictly, in the layouts listed here, because its own
guesses swap day and month from cell to cell. A time with a zone becomes UTC.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jointfit.features.tables.words import distinct_words, have_value

SECONDS = "datetime64[s]"
HOUR, DAY = 3600, 86_400
# A column must span most of a year before its months say anything that its trend does not.
LEAST_DAYS_FOR_MONTHS = 270
# So many different dates usually settle their format.
SAMPLE = 500

MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Such names are ambiguous, so the time is left as it is written.
ZONE_NAME = "utc|[a-z]{2,3}t"
CLOCK = (
    r"\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]\.?m\.?)?|\s?[ap]m)"
    rf"(?:\s?(?:z|{ZONE_NAME})?(?:[-+]\d\d(?::?\d\d)?)?)"
)
CLOCK_FILLER = re.compile(rf"[.,]\d+|[\s.]|{ZONE_NAME}|z(?=[-+])")
CALENDAR_DAY = (
    r"\d{4}[年년] ?\d\d?[月월] ?\d\d?[日일]|"
    r"\d{1,4}[-/.] ?\d\d?[-/.] ?\d{2,4}\.?|\d{4}[-/]\d\d?[-/]\d|(?:19|20)\d\d(?:[-/]\d\d|\d{4})|"
    rf"\d\d[-/](?:19|20)\d\d|(?:\d{{1,4}}(?:st|nd|rd|th)?\W{{0,2}})?{MONTH}\W{{0,2}}"
    r"(?:\d\d?(?:st|nd|rd|th)?\W{1,2})?\d{2,4}"
)
MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+)?"
    rf"(?P<day>{CALENDAR_DAY})?(?:(?:^|t|,?\s+(?:at )?)(?P<clock>{CLOCK}))?"
)
ISO = re.compile(r"\d{4}-\d\d-\d\d")
# Layouts of a day once `_tidy` has been over it. These can be read in one way only.
PLAIN_LAYOUTS = "%Y/%m/%d", "%d/%b/%Y", "%b/%d/%Y", "%Y/%b/%d", "%d/%b/%y", "%b/%d/%y"
MONTH_LAYOUTS = "%Y/%m", "%m/%Y", "%b/%Y"
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "%d/%m/%Y", "%m/%d/%Y", "%y/%m/%d"
# Formats that count from a day, in units of so many seconds: Unix time, and that of spreadsheets.
COUNTS = {"%s": ("1970-01-01", 1), "serial": ("1899-12-30", DAY)}


def looks_like_date(word: str) -> bool:
    return 3 < len(word) < 60 and bool(MOMENT.fullmatch(word.lower()))


def date_formats(words: np.ndarray, given: Sequence[str] = ()) -> list[str]:
    """Return the formats that read most of a column's different `words`.

    That is [""] if the order of day and month does not matter, and several formats if it is
    ambiguous. A `given` format wins wherever it reads as many as any other.
    """
    if len(words) > 2 * SAMPLE:
        formats = date_formats(words[:: len(words) // SAMPLE + 1], given)
        if len(formats) == 1:
            return formats
    readings = {form: _parse(words, form) for form in (*given, "")}
    if np.isnat(readings[""]).any():
        readings |= {form: _parse(words, form) for form in (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)}
    counts = {form: np.count_nonzero(~np.isnat(dates)) for form, dates in readings.items()}
    first, *others = (form for form, count in counts.items() if count == max(counts.values()))
    if first in (*given, ""):
        return [first]
    # Most years can be read as days too, but days that are read as years span three decades.
    if YEAR_FIRST in others and _span(readings[YEAR_FIRST]) >= _span(readings[first]):
        others.remove(YEAR_FIRST)
    differ = [f for f in others if not np.array_equal(readings[f], readings[first], equal_nan=True)]
    return [first, *differ]


def read_dates(column: Any, date_format: str = "") -> tuple[np.ndarray, np.ndarray]:
    """Return a column as datetime64[s], and which cells are neither dates nor missing.

    Without a format, the column must itself show whether day or month comes first.
    """
    if getattr(column.dtype, "kind", "") == "M" or np.asarray(column).dtype.kind == "M":
        return np.asarray(column, dtype=SECONDS), np.zeros(len(column), bool)
    words, codes = distinct_words(column)
    present, dates = have_value(words), np.full(len(words), "NaT", SECONDS)
    if present.any():
        dates[present] = _parse(words[present], date_format)
    if not date_format and np.isnat(dates[present]).any():
        found, *rivals = date_formats(words[present])
        dates[present] = _parse(words[present], "" if rivals else found)
    return dates[codes], (present & np.isnat(dates))[codes]


def calendar_part(dates: np.ndarray, part: str) -> np.ndarray:
    """Return the "trend" in days since 1970, the "month" from 1, the "weekday" or the "hour".

    Monday is 0, and a missing date gives NaN.
    """
    seconds = dates.astype(np.int64)
    values = {
        "trend": lambda: seconds / DAY,
        "month": lambda: dates.astype("datetime64[M]").astype(np.int64) % 12 + 1,
        "weekday": lambda: (seconds // DAY + 3) % 7,
        "hour": lambda: seconds // HOUR % 24,
    }[part]()
    return np.where(np.isnat(dates), np.nan, values)


def cycles_shown(dates: np.ndarray) -> tuple[str, ...]:
    """Return those of month, weekday and hour that a model could learn from these dates."""
    dates = dates[~np.isnat(dates)]
    are_months = (dates == dates.astype("datetime64[M]")).all()
    suits = {
        "month": _span(dates) >= LEAST_DAYS_FOR_MONTHS * DAY,
        "weekday": not are_months,
        "hour": True,
    }
    return tuple(p for p in suits if suits[p] and len(np.unique(calendar_part(dates, p))) > 1)


def _span(dates: np.ndarray) -> int:
    seconds = dates[~np.isnat(dates)].astype(np.int64)
    return int(np.ptp(seconds)) if len(seconds) else 0


def _parse(words: np.ndarray, date_format: str) -> np.ndarray:
    """Read each word by the format, as ISO 8601, or as a day and a time; else it is NaT."""
    dates = np.full(len(words), "NaT", SECONDS)
    if date_format:
        dates = _by_format(words, date_format)
    is_iso = np.isnat(dates) & np.array([bool(ISO.match(word)) for word in words], bool)
    dates[is_iso] = _by_format(words[is_iso], "ISO8601")
    found = {at: MOMENT.fullmatch(words[at].lower()) for at in np.flatnonzero(np.isnat(dates))}
    if moments := {at: match for at, match in found.items() if match}:
        days, which_day = distinct_words([match["day"] for match in moments.values()])
        clocks, which_clock = distinct_words([match["clock"] for match in moments.values()])
        dates[[*moments]] = _days(days, date_format)[which_day] + _times(clocks)[which_clock]
    return dates


def _days(words: np.ndarray, date_format: str) -> np.ndarray:
    """Read days. An empty word, as a time on its own has, is the first day of 1970."""
    order = "".join(re.findall("%([dmy])", date_format.lower()))
    ordered = {
        "dmy": (DAY_FIRST, "%d/%m/%y"),
        "mdy": (MONTH_FIRST, "%m/%d/%y"),
        "ymd": (YEAR_FIRST,),
    }
    words = np.array([_tidy(word or "1970-01-01") for word in words], object)
    days = np.full(len(words), "NaT", SECONDS)
    for layout in (*PLAIN_LAYOUTS, *MONTH_LAYOUTS, *ordered.get(order, ())):
        if (unread := np.isnat(days)).any():
            days[unread] = _by_format(words[unread], layout)
    return days


def _tidy(day: str) -> str:
    """Write a day with slashes between its fields, and three letters for a month's name."""
    day = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1/\2/\3", day)
    return "/".join(number or name for number, name in re.findall(rf"(\d+)|{MONTH}", day))


def _times(clocks: np.ndarray) -> np.ndarray:
    """Return the time from midnight UTC, in whole seconds. An empty word is midnight."""
    words = [f"1970-01-01 {CLOCK_FILLER.sub('', clock or '0:00').upper()}" for clock in clocks]
    return _by_format(np.array(words, object), "mixed") - np.datetime64(0, "s")


def _by_format(words: np.ndarray, date_format: str) -> np.ndarray:
    import pandas as pd

    if date_format in COUNTS:
        origin, unit = COUNTS[date_format]
        seconds = np.round(pd.to_numeric(words, errors="coerce") * unit)
        seconds = np.where(abs(seconds) < 10_000 * 366 * DAY, seconds, np.nan)
        return np.datetime64(origin, "s") + seconds.astype("timedelta64[s]")
    words = np.where(
        (words == "today") | (words == "now"), "", words
    )  # pandas would read the clock
    dates = pd.to_datetime(words, format=date_format, errors="coerce", utc=True)
    return np.array(dates.tz_localize(None), dtype=SECONDS)
