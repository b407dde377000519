"""The start of an integer model of one text: its terms, and the sums of their weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jointfit.graph.quantized import Quantized
from jointfit.integer.cost import WORD, Usage
from jointfit.integer.inputs import Origins, ReaderUsage
from jointfit.integer.model import Coordinates
from jointfit.integer.packing import padded_bytes
from jointfit.integer.rounding import Branch, NotIntegerError
from jointfit.maps import Affine
from jointfit.text import packed
from jointfit.text.trie import Trie, TrieSize
from jointfit.text.vocabulary import MOST_MATCHES

# An input has this many bits after the point, which leaves room for 2**20 terms of 8 bits.
GAIN_BITS = 13
# A budget's text has so many bytes. If each is a symbol, a space stands before and after each.
TEXT_BYTES = 100
N_STEPS = 2 * TEXT_BYTES + 1


@dataclass(frozen=True, eq=False)
class TextReader:
    """An input is 0, or ``floor(2**GAIN_BITS / sqrt(n))`` for each of the n terms of a text."""

    trie: Trie

    takes_integers, fills_gaps, checks_all = False, False, True

    @property
    def width(self) -> int:
        return self.trie.n_terms

    def forward(self, ops: Any, X: Any) -> Any:
        """X is the output of `Terms`."""
        return ops.whole_unit_rows(X, GAIN_BITS)

    def usage(self, origins: Origins | None = None, as_integers: bool = False) -> ReaderUsage:
        return reader_usage(self.trie.size, self.trie.most_matches())


def reader_usage(size: TrieSize, most_matches: int = MOST_MATCHES) -> ReaderUsage:
    """Return what it takes to flag the terms of a text. So many matches may be open at a time."""
    layouts, n_matches = packed.layouts(size), N_STEPS * most_matches
    searches = sum(layouts[name].length.bit_length() + 1 for name in ("codes", "other_codes"))
    # An accent has two bytes or more, and is tried on each letter that it may join.
    joins = np.unique(size.alphabet.spellings[:, 0], return_counts=True)[1].max(initial=0)
    n_probes = TEXT_BYTES * (searches + joins) + n_matches * layouts["labels"].bits
    n_flags = -(-size.n_terms // 8)
    usage = Usage(packed.n_bytes(size), -(-n_flags // WORD) * WORD + 2 * WORD * most_matches)
    usage += Usage.of("text", text=1, probe=n_probes + n_flags, match=n_matches)
    return ReaderUsage(Usage.of("entry", entry=1), Usage(), usage, True, False)


@dataclass(frozen=True, eq=False)
class TermSums:
    """``x @ (2 * codes - zero)``, for which C adds up the codes of a text's terms."""

    codes: np.ndarray
    bits: int
    zero: int

    @property
    def width(self) -> int:
        return int(self.codes.shape[1])

    def forward(self, ops: Any, x: Any) -> Any:
        return ops.product(x, 2.0 * self.codes - self.zero)

    def usage(self, is_first: bool) -> Usage:
        return term_sums_usage(len(self.codes), self.width, self.bits)


def term_sums_usage(n_terms: int, width: int, bits: int) -> Usage:
    """Its code is priced with the reader's. To finish a sum costs less than to begin a term."""
    n_found = min(n_terms, N_STEPS * MOST_MATCHES)
    usage = Usage(padded_bytes(n_terms * width, bits), WORD * width)
    return usage + Usage.of(term=n_found + width, term_code=n_found * width)


class TextBranch(Branch):
    """Until it has a layer, `whole` and `real` are sparse."""

    def coordinates(self) -> Coordinates:
        return super().coordinates() if self.layers else Coordinates(0, self.unit, 0 * self.unit)

    def _product(self, affine: Affine, is_narrow: bool = False) -> None:
        if self.layers:
            super()._product(affine, is_narrow)
            return
        weight: Any = affine.weight
        if not isinstance(weight, Quantized) or weight.scales_rows:
            raise NotIntegerError("the weights of its terms share no grid")
        self.real = (
            self.real @ np.asarray(weight) + affine.bias - affine.origin @ np.asarray(weight)
        )
        layer = TermSums(weight.codes, weight.bits, round(2 * weight.zero))
        unit = np.maximum(np.ravel(np.asarray(weight.scale, float)) * self.unit[0] / 2, 1e-300)
        # The inputs are at most of unit length.
        bound = 2**GAIN_BITS * np.linalg.norm(2.0 * weight.codes - layer.zero, axis=0)
        self._add(layer, unit, bound, is_sum=True)
