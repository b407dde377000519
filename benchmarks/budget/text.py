"""Test error of text models, beside quantised fastText with subwords and an SVM on characters.

A case is a set and its bytes, of which 0 is no limit. Times are CPU seconds. The peers have one
seed, and their best settings on the test rows. Every model's C is built with the sanitisers and
run on all test rows.
"""

import warnings
from pathlib import Path

import click
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import jointfit
from benchmarks.budget import peers
from benchmarks.io import boards
from benchmarks.nested.datasets import TEXTS, load
from jointfit.export.c import Source, harness
from jointfit.export.program import program_of

CASES = [
    *(f"{name}:16384" for name in ("languages", "thai", "brands")),
    "clinc150:32768",
    "clinc150:65536",
    *(f"{name}:0" for name in TEXTS),
]
SANITISERS = "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"


def with_a_typo(text, random):
    """Drop, double or replace one letter, or swap it with the next."""
    places = [at for at, letter in enumerate(text) if letter.isalpha()]
    if not places:
        return text
    at = random.choice(places)
    start, letter, end = text[:at], text[at], text[at + 1 :]
    ends = end, 2 * letter + end, text[random.choice(places)] + end, end[:1] + letter + end[1:]
    return start + ends[random.integers(len(ends))]


def differences_in_c(model, X):
    X = np.array(X, object)
    (found,) = harness.run(Source(program_of(model, X).only("predict"), "model"), [X], SANITISERS)
    return np.sum(model.classes_[found["predict"].ravel().astype(int)] != model.predict(X))


def ours(split, budget, seed):
    model, random = (
        jointfit.JointClassifier(budget=budget, random_state=seed),
        np.random.default_rng(0),
    )
    seconds = peers.timed_fit(model, split.X, split.y)
    typos = split._replace(X_test=[with_a_typo(text, random) for text in split.X_test])
    return split.error(model), typos.error(model), seconds, differences_in_c(model, split.X_test)


def svms(split):
    for C in 0.1, 0.3, 1.0:
        terms = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 5), sublinear_tf=True)
        model = make_pipeline(terms, LinearSVC(C=C, random_state=0))
        seconds = peers.timed_fit(model, split.X, split.y)
        yield peers.Result(f"C = {C}", split.error(model), 0, None, seconds)


def accuracy(split, budget, seeds):
    results = np.array([ours(split, budget, seed) for seed in seeds])
    others = peers.fasttexts(split, budget, 0, subwords=True) if budget else svms(split)
    best = min(others, key=lambda result: result.error)
    yield dict(zip(("error", "with a typo", "s"), results.mean(axis=0), strict=False)) | {
        "labels that differ in C": results[:, -1].sum(),
        "peer": f"{'fastText' if budget else 'SVM'}, {best.model}",
        "its error": best.error,
        "its s": best.seconds,
    }


def teacher(split, budget, seeds):
    """A fifth of the rows keep their labels. A model without a budget labels the others."""
    errors = []
    for seed in seeds:
        X, unlabelled, y, _ = train_test_split(
            np.array(split.X, object), split.y, train_size=0.2, stratify=split.y, random_state=seed
        )
        large, alone, student = (
            jointfit.JointClassifier(budget=one, random_state=seed)
            for one in (None, budget, budget)
        )
        student.fit([*X, *unlabelled], [*y, *large.fit(X, y).predict(unlabelled)])
        errors.append([split.error(model) for model in (large, alone.fit(X, y), student)])
    yield dict(zip(("teacher", "alone", "student"), np.mean(errors, axis=0), strict=True))


def chips(split, budget, seeds):
    """The first seed's model runs on the first 200 test texts of at most 100 bytes."""
    model = jointfit.JointClassifier(budget=budget, random_state=seeds[0]).fit(split.X, split.y)
    X = np.array([text for text in split.X_test if len(text.encode()) <= 100][:200], object)
    source = Source(program_of(model, X), "model")
    for chip in boards.BOARDS:
        run, cost = boards.run_source(chip, source, X), source.cost(chip)
        yield {
            "chip": chip,
            "labels that differ": np.sum(model.classes_[run.status] != model.predict(X)),
            "flash": f"{run.flash} ({cost.flash})",
            "RAM": f"{run.stack + run.static} ({cost.ram})",
            "mean instructions": round(run.instructions.mean()),
            "most": f"{run.instructions.max():.0f} ({cost.instructions})",
        }


TABLES = {
    "accuracy": (accuracy, CASES),
    "teacher": (teacher, ["clinc150:8192", "languages:4096", "thai:4096", "brands:4096"]),
    "chips": (chips, ["languages:16384", "thai:16384", "brands:16384", "clinc150:16384"]),
}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("cases", nargs=-1, metavar="[DATA:BYTES]...")
@click.option("--table", type=click.Choice(TABLES), default="accuracy", show_default=True)
@click.option("--seeds", default=3, show_default=True)
def main(folder, cases, table, seeds):
    warnings.simplefilter("ignore")
    np.seterr(all="warn")  # importing emlearn makes them errors
    jointfit.JointClassifier(budget=999).fit([*"abc"] * 9, [0, 1, 2] * 9)  # compiles the kernels
    (rows_of, usual), rows = TABLES[table], []
    for case in cases or usual:
        name, budget = case.split(":")
        found = rows_of(load(folder, name), int(budget) or None, range(seeds))
        rows += [{"case": case} | row for row in found]
    click.echo(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
