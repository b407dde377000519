"""How a text is cut into terms, against plain Python and Unicode's own tables."""

import sys
from collections import Counter
from itertools import pairwise
from unicodedata import decomposition, normalize

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from jointfit.features.terms import Terms
from jointfit.text import vocabulary
from jointfit.text.trie import Trie


def terms_in(text, model=None):
    model = model or Terms().fit([text, text])
    return {*model.terms_[model.transform([text]).indices]}


def plain_terms(text):
    words = text.split()
    padded = [f" {word} " for word in words]
    parts = {word[at : at + n] for word in padded for n in range(1, 5) for at in range(len(word))}
    return {*padded, *(f" {a} {b} " for a, b in pairwise(words)), *parts} - {" "}


def random_texts(n_texts, most_words=6, seed=0):
    random = np.random.default_rng(seed)
    words = ["".join(random.choice([*"abcdeжз好"], size)) for size in random.integers(1, 8, 90)]
    return [
        " ".join(random.choice(words, size)) for size in random.integers(0, most_words, n_texts)
    ]


def test_the_terms_are_the_words_pairs_and_parts_that_two_texts_have():
    texts = random_texts(80)
    counts = Counter(term for text in texts for term in plain_terms(text))
    model = Terms().fit(texts)
    assert sorted(model.terms_) == sorted(term for term, count in counts.items() if count > 1)
    new = random_texts(120)[80:]
    found = np.array([np.isin(model.terms_, [*plain_terms(text), ""]) for text in new])
    expected = found / np.sqrt(found.sum(axis=1, keepdims=True).clip(1))
    assert_allclose(model.transform(new).toarray(), expected, 1e-6)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("दिन दान", ["दिन", "दान"]),
        ("ที่นี่ ดู", ["ที่นี่", "ดู"]),
        ("İZMİR, ΚΑΛΟΣ καλος", ["izmir", ",", "καλοσ"]),
        ("ok👍👍 ❤️$5\u00a0x_y", ["ok", "👍", "❤", "$", "5", "x_y"]),
        ("E\u0301TE\u0301\0STRAẞE", ["été", "straße"]),
    ],
)
def test_marks_stay_in_their_words_symbols_count_and_case_is_folded(text, words):
    whole = {term.strip() for term in terms_in(text) if term == f" {term.split()[0]} "}
    assert whole == {*words}


def test_every_composed_letter_reads_as_its_parts_whether_the_model_knows_it_or_not():
    letters = [chr(code) for code in range(0xC0, 0x3100) if decomposition(chr(code))[:1] != "<"]
    letters = [
        one for one in [*letters, *"가각힣"] if normalize("NFD", one) != normalize("NFC", one)
    ]
    letters = [f"x{normalize('NFC', one)}y" for one in letters if one.isalpha()]
    parts = [normalize("NFD", one) for one in letters]
    for known in letters, [*letters[::7], *(one[:2] for one in parts)]:
        model = Terms().fit(2 * known)
        assert (model.transform(letters) != model.transform(parts)).nnz == 0


def test_every_capital_reads_as_its_small_letter():
    pairs = [(one, one.lower()) for one in map(chr, range(sys.maxunicode // 8)) if one.isupper()]
    capitals, small = zip(*((a, b) for a, b in pairs if a != b), strict=True)
    model = Terms().fit(2 * small)
    assert (model.transform(capitals) != model.transform(small)).nnz == 0
    assert model.transform(capitals).sum(axis=1).all()


def test_fewer_terms_are_the_same_columns_and_their_size_is_known_beforehand():
    texts = [f"{text} Việt Ёж" for text in random_texts(60)]
    whole = Terms().fit(texts).trie_
    order = np.random.default_rng(0).permutation(whole.n_terms)
    for count in 1, 9, 200:
        kept = np.sort(order[:count])
        trie, size = whole.keeping(kept), whole.sizes(order)(count)
        assert_array_equal(trie.find(texts).toarray(), whole.find(texts).toarray()[:, kept])
        assert size[1:] == trie.size[1:]
        assert_array_equal(size.alphabet.spellings, trie.alphabet.spellings)
        assert_array_equal(clone(Terms.holding(trie)).fit().terms_, whole.terms()[kept])


def test_the_most_open_matches_are_those_of_the_worst_text():
    terms = Terms().fit(random_texts(60)).terms_
    starts = {term[:size] for term in terms for size in range(len(term))}
    worst = max(sum(text[at:] in starts for at in range(len(text) + 1)) for text in starts)
    assert Trie.of_terms(terms).most_matches() == worst


def test_long_texts_keep_their_words_and_lose_the_parts_that_all_have(monkeypatch):
    texts = random_texts(30, most_words=200)
    every = Terms().fit(texts).terms_
    monkeypatch.setattr(vocabulary, "MOST_PARTS", 50)
    model = Terms().fit(texts)
    is_part = np.array([term[0] + term[-1] != "  " for term in model.terms_])
    assert 25 < model.transform(texts)[:, is_part].nnz / len(texts) <= 50
    assert sum(~is_part) == sum(term[0] + term[-1] == "  " for term in every)


@pytest.mark.parametrize("X", ["one text", [["a"], ["b"]], np.array([["a"]]), [None]])
def test_what_is_no_list_of_texts_is_refused(X):
    with pytest.raises(ValueError, match=r"Pass (a list of )?strings"):
        Terms(["a"]).fit().transform(X)
