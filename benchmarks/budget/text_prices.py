"""Measures the tokeniser and the sums of terms on each chip, and writes `integer/text_prices.csv`.

As in `prices`, they are the lowest at which no run takes more than its parts add up to. The work
of each text is counted here in Python. Run it after any change to their C.
"""

from collections import Counter
from importlib.resources import files
from itertools import product

import numpy as np
import pandas as pd

import jointfit
from benchmarks.budget.prices import solved
from benchmarks.io.boards import measure
from jointfit.export import c, program_of
from jointfit.integer.budget import CHIPS
from jointfit.integer.text import N_STEPS, TEXT_BYTES, term_sums_usage
from jointfit.text import packed
from jointfit.text.trie import read

SCRIPTS = (
    "ab",
    "etaoinshr",
    "abcdefghijklmnopqrstuvwxyz0123456789",
    "abcdeéèêëẽệfgабвгдёйεζηήθ",  # noqa: RUF001
    "".join(map(chr, range(0x4E00, 0x5200))),
    "".join(map(chr, range(0xAC00, 0xAD00))),
    "!?$%&+<>😀👍❤",
)
SHAPES = (300, 2), (2000, 5), (6000, 30), (16_000, 3), (20_000, 100)
# As a share of all prices. Compilers inline otherwise in a whole model.
MARGINS = {"flash": 0.02, "ram": 0.15, "instructions": 0.1}
CALL = """({{ jf_model_row own; int32_t sums[{}]; jf_model_begin(&own, row);
    jf_model_terms_1(jf_model_read, &own, sums); (int)sums[0]; }})"""


def made_up(letters, n_classes, random):
    """Return texts and their classes. Each class has words of its own."""
    words = ["".join(random.choice([*letters], size)) for size in random.integers(1, 9, 1500)]
    y = np.arange(1500) % n_classes
    own = [words[label::n_classes] for label in range(n_classes)]
    return [" ".join([*random.choice(own[k], 2), *random.choice(words, 3)]) for k in y], y


def work_of(text, net, usage):
    """Return the usage's work, with the matches and terms of this text in place of the most."""
    trie, sums = net.reader.trie, net.branches[0][0]
    n_lookups = n_matches = 0
    nodes = []
    for letter in read(trie.alphabet, [text])[0]:
        nodes = [0, *nodes] * bool(letter >= 0)
        n_lookups += len(nodes)
        children = (range(*trie.first_child[node : node + 2]) for node in nodes)
        nodes = [node for some in children for node in some if trie.labels[node] == letter]
        n_matches += len(nodes)
        nodes = [node for node in nodes if trie.first_child[node] < trie.first_child[node + 1]]
    work, n_found = Counter(dict(usage.work)), trie.find([text]).nnz
    spared = N_STEPS * trie.most_matches() - n_lookups
    work["probe"] -= spared * packed.layouts(trie.size)["labels"].bits
    work["match"] = n_matches
    for part, count in term_sums_usage(n_found, sums.width, sums.bits).work:
        work[part] = count
    return work


def observe(model, texts):
    source, net = c.Source(program_of(model, texts), "model"), model._integer
    usage = net.reader.usage().scan + (sums := net.branches[0][0]).usage(True)
    joined = (" ".join(texts[at : at + 40]) for at in range(0, 200, 40))
    texts = [one.encode()[:TEXT_BYTES].decode(errors="ignore") for one in joined]
    texts += [one.upper()[: len(one) // 2] for one in texts[:2]]
    rows = np.array([text.encode() + b"\0." for text in texts])
    for chip in CHIPS:
        if chip == "avr" and (usage.arrays > 1500 or usage.data > 24_000):
            continue
        run = measure(chip, {"model.h": source.single_header()}, CALL.format(sums.width), rows)
        yield chip, "flash", Counter(usage.parts), run.flash - source.n_bytes, 1
        yield chip, "ram", Counter(usage.parts), run.stack + run.static - usage.arrays, 1
        for text, count in zip(texts, run.instructions, strict=True):
            yield chip, "instructions", work_of(text, net, usage), count, count


def main():
    random, observed = np.random.default_rng(0), []
    for letters, (budget, n_classes) in product(SCRIPTS, SHAPES):
        texts, y = made_up(letters, n_classes, random)
        model = jointfit.JointClassifier(budget=budget, max_time=0, random_state=0)
        observed += observe(model.fit(texts, y), texts)
    table = pd.DataFrame(observed, columns=["chip", "measure", "counts", "figure", "unit"])
    prices = {
        key: solved(rows.counts, rows.figure.values, rows.unit.values, (MARGINS[key[1]], 0), {})
        for key, rows in table.groupby(["chip", "measure"])
    }
    table = pd.concat(prices, names=["chip", "measure", "part"]).unstack("chip")[[*CHIPS]]
    table.to_csv(files("jointfit.integer") / "text_prices.csv", float_format="%g")


if __name__ == "__main__":
    main()
