"""Numbers as people write them: with a currency or a unit, grouped digits, or in brackets."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from jointfit.features.tables.words import NO_VALUE, Notation, distinct_words

CURRENCY = (
    r"[A-Z]{0,3}[$\xa2-\xa5\u20a0-\u20bf]|(?:Rs|Rp|kr)\.?|Fr\.|z\u0142|K\u010d|"
    "AED|ARS|AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KRW|MXN|NGN|NOK|NZD|PHP|"
    "PLN|RMB|RUB|SAR|SEK|SGD|THB|TRY|TWD|USD|ZAR"
)
DIGITS = r"(?:\d(?:[\d.,]|[\s'\u2019](?=\d{3}(?!\d)))*|[.,]\d+)(?:[eE][-+]?\d+)?"
# Up to three short words, with digits only as in m2 and mg/100 ml.
UNIT = r"[^\d\s.,()+'-](?:[^\d\s()]|(?<=/)\d+){0,11}[23]?(?: [^\d\s()]{1,12}){0,2}"
AMOUNT = re.compile(
    r"(?P<sign>[-+(]?)\s*(?P<before>[^\d\s.,()+-]{1,6}\.?)??\s*(?P<inner>[-+(]?)\s*"
    rf"(?P<digits>{DIGITS})\s*(?P<close>\)?)\s*(?P<after>{UNIT})?\s*(?P<last>\)?)"
)
# Thousands, or India's lakhs, once the decimal mark is a point.
GROUPS = re.compile(r"[1-9]\d{0,2}(?:(,)(?:\d{2,3},)*\d{3}|(?:[\s'\u2019]\d{3})+)(\.\d*)?")
POINT_GROUPS = re.compile(r"0|[1-9]\d{0,2}(\.\d{3})?")
LONGEST = 80
SWAP_MARKS = str.maketrans(",.", ".,")


class Amount(NamedTuple):
    """A cell cut into its parts. `before` and `after` stand beside the digits."""

    before: str
    digits: str
    after: str
    is_negative: bool

    @property
    def unit(self) -> str:
        # One euro and two euros have the same unit, but metres and milliseconds do not.
        after = self.after.lower().removesuffix("s") if len(self.after) > 2 else self.after
        return self.before + after

    @property
    def is_money(self) -> bool:
        return bool(re.fullmatch(CURRENCY, self.before or self.after))


def amount(word: str) -> Amount | None:
    """Cut a cell into its parts, if it is written like a number in any country."""
    if len(word) > LONGEST or not (parts := AMOUNT.fullmatch(word.replace("\u2212", "-"))):
        return None
    sign = parts["sign"] + parts["inner"]
    if len(sign) > 1 or (sign == "(") != (parts["close"] + parts["last"] == ")"):
        return None
    return Amount(parts["before"] or "", parts["digits"], parts["after"] or "", sign in ("-", "("))


def plain_number(word: str, decimal: str = ".") -> float:
    """Return a number that has nothing beside its digits, and NaN for anything else."""
    word = word if decimal == "." else word.translate(SWAP_MARKS)
    try:
        return np.nan if "_" in word else float(word.replace("\u2212", "-"))
    except ValueError:
        return np.nan


def number_notation(words: np.ndarray, decimal: str = ".") -> Notation:
    """Find the unit that most of a column's different `words` have, and any proof of grouping."""
    if decimal == "." and _all_plain(words.tolist()) is not None:
        return Notation()
    others = [word for word in words if np.isnan(plain_number(word, decimal))]
    amounts = [found for word in others if (found := amount(word))]
    units = Counter({"": len(words) - len(others)})
    units.update(found.unit for found in amounts)
    return Notation(units.most_common(1)[0][0], any(_proves_grouping(a, decimal) for a in amounts))


def may_group_by_points(words: np.ndarray, *, is_likely: bool = False) -> bool:
    """Whether a column's points may well group thousands, although they read as decimal marks.

    Unless that `is_likely` anyway, it takes 800 beside 3.000, as no program writes decimals.
    """
    pointed, has_whole = [], False
    for word in words:
        if word.casefold() not in NO_VALUE:
            if not (found := amount(word)) or not POINT_GROUPS.fullmatch(found.digits):
                return False
            pointed += [found.digits] * ("." in found.digits)
            has_whole |= "." not in found.digits and found.digits != "0"
    return bool(pointed) and (is_likely or (has_whole and any(one[-1] == "0" for one in pointed)))


def read_numbers(
    column: Any, notation: Notation, decimal: str = "."
) -> tuple[np.ndarray, np.ndarray]:
    """Return a column as floats, and which cells are neither finite numbers nor missing.

    The numbers may all have the unit of `notation`, or all have none. Durations become seconds.
    """
    column = np.asarray(column)
    if column.dtype.kind == "m":
        column = column / np.timedelta64(1, "s")
    if column.dtype.kind in "biuf":
        return column.astype(float), np.isinf(column)
    cells = column.tolist()
    if decimal == "." and (plain := _all_plain(cells)) is not None:
        return plain, np.isinf(plain)
    words, codes = distinct_words([int(c) if isinstance(c, bool | np.bool_) else c for c in cells])
    values = np.fromiter((plain_number(word, decimal) for word in words), float, len(words))
    is_bare = np.isfinite(values)
    others = [at for at in np.flatnonzero(~is_bare) if words[at].casefold() not in NO_VALUE]
    amounts = {at: found for at in others if (found := amount(words[at]))}
    grouped = notation.grouped or any(_proves_grouping(a, decimal) for a in amounts.values())
    for at, found in amounts.items():
        if found.unit in ("", notation.unit):
            values[at], is_bare[at] = _value(found, decimal, grouped), not found.unit
    wrong = np.zeros(len(words), bool)
    wrong[others] = ~np.isfinite(values[others])
    if (np.isfinite(values) & ~is_bare).any():
        wrong |= is_bare & (values != 0)  # beside 12%, 0.3 could be either
    return values[codes], wrong[codes]


def _all_plain(cells: list[Any]) -> np.ndarray | None:
    """Read the usual column quickly: one of strings that Python takes as numbers."""
    try:
        values = np.array([cell or np.nan for cell in cells], float)
        return None if "_" in "".join(cells) else values
    except (TypeError, ValueError):
        return None


def _pointed(found: Amount, decimal: str) -> str:
    return found.digits if decimal == "." else found.digits.translate(SWAP_MARKS)


def _proves_grouping(found: Amount, decimal: str) -> bool:
    """Whether its commas cannot be decimal marks, as that of a lone 1,234 can."""
    groups = GROUPS.fullmatch(digits := _pointed(found, decimal))
    if not groups or not groups[1]:
        return False
    return bool(groups[2]) or digits.count(",") > 1 or found.before in ("$", "\xa3", "\xa5")


def _value(found: Amount, decimal: str, grouped: bool) -> float:
    digits = _pointed(found, decimal)
    if (groups := GROUPS.fullmatch(digits)) and (grouped or not groups[1]):
        digits = re.sub(r"[^\d.]", "", digits)
    return -plain_number(digits) if found.is_negative else plain_number(digits)
