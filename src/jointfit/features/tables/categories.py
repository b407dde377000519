"""Which categories a model may know, and which spellings count as the same one."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection

import numpy as np

SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))


def appearance(word: str) -> str:
    """Return a word with single plain spaces and composed accents, as a reader sees it."""
    return " ".join(unicodedata.normalize("NFC", word).split())


def letter_forms(word: str) -> list[tuple[str, ...]]:
    """Return, for each letter of a word, the sorted forms that `respelled` takes for it."""

    def forms(letter: str) -> tuple[str, ...]:
        cases = letter, letter.lower(), letter.upper(), letter.casefold()
        found = {unicodedata.normalize(form, case) for case in cases for form in ("NFC", "NFD")}
        same = (one for one in found if appearance(one).casefold() == letter.casefold())
        return tuple(sorted({letter, *same}))

    return [*map(forms, appearance(word))]


def recurring_categories(strings: np.ndarray) -> list[str]:
    """Return, sorted, the commonest spelling of each category that two or more rows have.

    That of a single row teaches a model nothing, and may be someone's name or address. The gap,
    "", is a category however rare it is, and also where there is no other.
    """
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for word, count in Counter(strings.tolist()).items():
        spellings[appearance(word)][word.strip()] += count
    kept = (counts for look, counts in spellings.items() if counts.total() > 1 or not look)
    return sorted(counts.most_common(1)[0][0] for counts in kept) or [""]


def respelled(strings: np.ndarray, known: Collection[str]) -> np.ndarray:
    """Spell each string as the `known` one that looks the same, in any letter case if need be."""
    cells, exact = strings.tolist(), {*known, ""}
    if not (others := set(cells) - exact):
        return strings
    alike = {appearance(word): word for word in ("", *known)}
    folded = {look.casefold(): word for look, word in alike.items()}
    looks = {word: appearance(word) for word in others}
    new = {word: alike.get(look, folded.get(look.casefold(), word)) for word, look in looks.items()}
    return np.array([new.get(cell, cell) for cell in cells], object)
