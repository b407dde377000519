"""From code points to letters, by tables that Python, C and ONNX all follow.

A letter is a code point with the accents after it, in lower case and composed. A text is read as
its words with one space before, between and after them, and each symbol is a word. So ``"Hi, Zoë"``
is ``" hi , zoë "``, and a term is any part of such a string.

An alphabet lists the spellings of its own letters only. All others are alike: no term has them.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Self
from unicodedata import is_normalized, normalize

import numpy as np

LETTER, SPACE, SYMBOL, ACCENT = range(4)
# The first and last code points of each kind. All others are letters. The ranges are coarse, so
# that C needs no Unicode table, and saved models rely on them. Accents are the marks that compose
# with what is before them. Other marks, such as most Thai and Hindi vowels, are letters.
_RANGES = {
    SPACE: "0-20 7F-A0 2000-200B 2028-202F 3000 D800-DFFF FE00-FE0F FEFF",
    SYMBOL: "21-2F 3A-40 5B-5E 60 7B-7E A1-BF 60C 61F 964-965 2010-2027 2030-2BFF 3001-3003 "
    "3008-301F FF01-FF0F FF1A-FF20 1F000-1FAFF",
    ACCENT: "300-36F 653-655 93C 9BC-9BE 9D7 A3C B3C-B3E B56-B57 BBE BD7 C56 CC2 CD5-CD6 D3E D57 "
    "DCA-DCF DDF 102E 1161-11C2 1B35 3099-309A",
}
RANGES = {
    kind: [(int(run.split("-")[0], 16), int(run.split("-")[-1], 16)) for run in runs.split()]
    for kind, runs in _RANGES.items()
}
# The numbers of a space, and of any letter that an alphabet lacks.
BOUNDARY, UNKNOWN = 0, -1
CODE_BITS, MOST_ACCENTS = 21, 3
DOT_ABOVE = "\u0307"
# No later code point has a capital, or is a letter with an accent.
LAST_CASED = 0x1F000


def class_of(*kinds: int, escape: str = r"\U{:08x}") -> str:
    """Return what stands between the brackets of a regular expression for these kinds."""
    return "".join("-".join(map(escape.format, run)) for kind in kinds for run in RANGES[kind])


LETTERS = re.compile(f"(?s)[^{class_of(SPACE)}][{class_of(ACCENT)}]*|.")
ACCENTED = re.compile(f"[^{class_of(SPACE)}][{class_of(ACCENT)}]+")
WORDS = re.compile(f"[^{class_of(SPACE, SYMBOL)}]+|[{class_of(SYMBOL)}][{class_of(ACCENT)}]*")


@cache
def kinds() -> np.ndarray:
    """Return the kind of each code point, up to a last that stands for all later ones."""
    table = np.full(max(last for runs in RANGES.values() for _, last in runs) + 2, LETTER, np.uint8)
    for kind, runs in RANGES.items():
        for first, last in runs:
            table[first : last + 1] = kind
    return table


@lru_cache(2**15)
def folded(spelling: str) -> str:
    """Return the letter that a code point and its accents spell."""
    parts = normalize("NFD", spelling)
    base, accents = parts[0], parts[1:]
    base = base.casefold() if len(base.casefold()) == 1 else base.lower()
    letter = normalize("NFC", base + (accents.lstrip(DOT_ABOVE) if base == "i" else accents))
    return letter if LETTERS.fullmatch(letter) else spelling


def words_of(text: str) -> list[str]:
    """Return a text's words and symbols, as a model reads them."""
    return ["".join(map(folded, LETTERS.findall(word))) for word in WORDS.findall(text)]


def letters_of(text: str) -> set[str]:
    """Return the letters and symbols that a text has, as far as an alphabet may know them."""
    found = {*ACCENTED.findall(text), *ACCENTED.sub(" ", text)}
    return {
        folded(one)
        for one in found
        if WORDS.match(one) and len(normalize("NFD", one)) <= 1 + MOST_ACCENTS
    }


@cache
def _other_forms() -> dict[str, list[str]]:
    """Return, by letter, the other code points that spell it. A to Z are lowered beforehand."""
    forms: dict[str, list[str]] = {}
    for start in range(128, LAST_CASED, 128):
        block = "".join(map(chr, range(start, start + 128)))
        if block.casefold() != block or not is_normalized("NFC", block):
            for form in block:
                if (letter := folded(form)) != form:
                    forms.setdefault(letter, []).append(form)
    return forms


@lru_cache(2**15)
def _ways_to(letter: str) -> tuple[tuple[str, str], ...]:
    """Return the pairs of a letter, or "" for none, and a code point that together spell it."""
    parts = normalize("NFD", letter)
    ways = [(folded(parts[:at] + parts[at + 1 :]), parts[at]) for at in range(1, len(parts))]
    ways += [(letter, DOT_ABOVE), *(("", form) for form in _other_forms().get(letter, ()))]
    return tuple({way: None for way in ways if folded("".join(way)) == letter})


@dataclass(frozen=True, eq=False)
class Alphabet:
    """Letters, numbered by their places, and all their spellings.

    Attributes
    ----------
    letters : ndarray of str
        A space, then those of one code point in its order, and then the others.
    spellings : ndarray of shape (n_spellings, 3)
        Sorted rows of a code point, the letter that it is added to or else 0, and the result.
        A letter's own code point is left out.
    """

    letters: np.ndarray
    spellings: np.ndarray

    @classmethod
    def of(cls, letters: Iterable[str]) -> Self:
        """Return the alphabet of these letters, and of those that lead to them accent by accent."""
        known: set[str] = set()
        new = set(letters)
        while new := new - known - {"", " "}:
            known |= new
            new = {before for letter in new for before, _ in _ways_to(letter)}
        ordered = sorted(known, key=lambda letter: (len(letter) > 1, letter))
        number = {letter: at for at, letter in enumerate(["", *ordered])}
        spellings = sorted(
            (ord(code), number[before], number[letter])
            for letter in ordered
            for before, code in _ways_to(letter)
        )
        return cls(np.array([" ", *ordered], object), np.array(spellings, np.int32).reshape(-1, 3))

    @property
    def codes(self) -> np.ndarray:
        """The code points of the letters from 1 on, as far as they have just one."""
        return np.array([ord(one) for one in self.letters[1:] if len(one) == 1], np.int32)

    def all_spellings(self) -> dict[str, int]:
        """Return the number of the letter that each string spells."""
        added: dict[int, dict[str, int]] = {0: {chr(c): k for k, c in enumerate(self.codes, 1)}}
        added[0] |= {one.upper(): k for one, k in added[0].items() if one.isascii()}
        for code, before, letter in self.spellings.tolist():
            added.setdefault(before, {})[chr(code)] = letter
        found = dict(added[0])
        for _ in range(MOST_ACCENTS + 1):
            found |= {
                start + accent: letter
                for start, before in found.items()
                for accent, letter in added.get(before, {}).items()
            }
        return found
