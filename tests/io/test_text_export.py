"""jointfit's tokeniser and scikit-learn's n-grams of characters, in C and in ONNX."""

import subprocess
from unicodedata import normalize

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import jointfit
from jointfit.export import data_bytes
from jointfit.export.c import harness
from jointfit.features.terms import Terms
from jointfit.text import packed

SCRIPTS = """the cat İzmir ISPARTA ΚΑΛΟΣ καλός Straße Việt TIẾNG naïve Ångström ёжик ЙОД दिन ज़रा
    কোথায় ดี ที่นี่ 好吃 がっこう 한국어 أحمد 𐐀𐐨 😀 👍🏻 ❤️ ≠ ? , ' $5 aaaa"""
WORDS = SCRIPTS.split()
GAPS = ["", " ", " ", " ", "  ", "\t", "\n \n", "\u00a0", "\u200b", "\u3000"]
STRAYS = ["\u0301", "\u0323\u0302", "\u0307", "ǎ", "a\u030c", "ж", "\u11a8", "\U0010ffff", "\x01"]


def made_up(n_texts, pieces, seed=0):
    random = np.random.default_rng(seed)
    return [
        "".join(random.choice(pieces) + random.choice(GAPS) for _ in range(size))
        for size in random.integers(1, 12, n_texts)
    ]


def odd_texts():
    texts = made_up(40, WORDS + STRAYS, seed=1)
    texts += [*(normalize("NFD", one) for one in texts), *(one.upper() for one in texts)]
    return np.array([*texts, "", " ", "\u0301", " ".join(WORDS) * 20], object)


@pytest.mark.parametrize("max_terms", [1, 40, 3000])
def test_exports_find_the_terms_that_python_does(max_terms, answers, exports):
    model, X = Terms(max_terms=max_terms).fit(made_up(100, WORDS)), odd_texts()
    exports.assert_agrees(answers(model, X[:1], X), model, X)
    assert data_bytes(model, X[:1]) <= packed.n_bytes(model.trie_.size)


@pytest.mark.usefixtures("compiler")
def test_malformed_text_is_refused_without_a_stray_read(exports, tmp_path):
    # The longest run of one letter keeps the most matches open.
    model = Terms([*Terms().fit(made_up(50, WORDS)).terms_, "a" * 12]).fit()
    (tmp_path / "model.h").write_text(exports.source_of(model, ["a"]).single_header())
    random = np.random.default_rng(0)
    texts = [bytearray(text.encode()) for text in made_up(2000, [*WORDS, *STRAYS, "a" * 30])]
    for text in texts[::2]:
        text[random.integers(len(text))] = random.integers(1, 256)
    texts = [bytes(text[: random.integers(1, 200)]) for text in texts]
    (tmp_path / "main.c").write_text("""#include <stdio.h>\n#include <stdlib.h>\n#include "model.h"
        int main(void) {
            static float y[MODEL_N_COORDINATES];
            for (int size; (size = getchar()) != EOF;) {
                char *text = (char *)calloc((size_t)size + 1, 1);
                if (fread(text, 1, (size_t)size, stdin) != (size_t)size) return 1;
                putchar(model_transform(text, y) < 0);
                free(text);
            }
            return model_transform(NULL, y);
        }""")
    build = [*harness.compiler(), *exports.SANITISERS, "main.c", "-o", "main", "-lm"]
    subprocess.run(build, cwd=tmp_path, check=True)
    given = b"".join(bytes([len(text)]) + text for text in texts)
    refused = subprocess.check_output([tmp_path / "main"], input=given)
    assert [*refused] == [text.decode(errors="ignore").encode() != text for text in texts]


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize(
    "model",
    [
        TfidfVectorizer(analyzer="char", ngram_range=(1, 3), sublinear_tf=True),
        CountVectorizer(analyzer="char_wb", ngram_range=(4, 5)),
        CountVectorizer(analyzer="char_wb", lowercase=False),
    ],
    ids=["char", "char_wb", "cased"],
)
def test_a_users_ngrams_of_characters_go_to_c_and_are_refused_by_onnx(model, exports):
    model, X = model.fit(made_up(60, WORDS)), odd_texts()
    exports.assert_agrees(exports.in_c(model, X[:1], X), model, X)
    with pytest.raises(ValueError, match=f"analyzer='{model.analyzer}' cannot be exported to ONNX"):
        jointfit.to_onnx(model, X)
