"""Test error of text models, beside quantised fastText with subwords and an SVM on characters.

A case is a set and its bytes, of which 0 is no limit. Times are CPU seconds. The peers have one
seed, and their best settings on the test rows. Every model's C is built with the sanitisers and
run on all test rows.
"""

import warnings
from pathlib import Path

import click
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import jointfit
from benchmarks.budget import peers
from benchmarks.nested.datasets import TEXTS, load
from jointfit.export.c import Source, harness
from jointfit.export.program import program_of

CASES = [
    *(f"{name}:16384" for name in ("languages", "thai", "brands")),
    "clinc150:32768",
    "clinc150:65536",
    *(f"{name}:0" for name in TEXTS),
]
TEACHER_CASES = "clinc150:8192", "languages:4096", "thai:4096", "brands:4096"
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


def taught(split, budget, seed):
    """Return the errors of a teacher and a small model of a fifth of the rows, and of its student."""
    X, unlabelled, y, _ = train_test_split(
        np.array(split.X, object), split.y, train_size=0.2, stratify=split.y, random_state=seed
    )
    teacher, alone, student = (
        jointfit.JointClassifier(budget=one, random_state=seed) for one in (None, budget, budget)
    )
    student.fit([*X, *unlabelled], [*y, *teacher.fit(X, y).predict(unlabelled)])
    return [split.error(model) for model in (teacher, alone.fit(X, y), student)]


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("cases", nargs=-1, metavar="[DATA:BYTES]...")
@click.option("--seeds", default=3, show_default=True)
@click.option("--teacher", is_flag=True, help="Learn from a larger model's labels instead.")
def main(folder, cases, seeds, teacher):
    warnings.simplefilter("ignore")
    np.seterr(all="warn")  # importing emlearn makes them errors
    jointfit.JointClassifier(budget=999).fit([*"abc"] * 9, [0, 1, 2] * 9)  # compiles the kernels
    if teacher:
        click.echo("| case | teacher | alone | student |\n" + "|---" * 4 + "|")
        for name, budget in (case.split(":") for case in cases or TEACHER_CASES):
            errors = [taught(load(folder, name), int(budget), seed) for seed in range(seeds)]
            figures = " | ".join(f"{error:.1f}" for error in np.mean(errors, axis=0))
            click.echo(f"| {name}:{budget} | {figures} |")
        return
    click.echo(
        "| case | error, % | with a typo | s | C differs | peer | error | s |\n" + "|---" * 8 + "|"
    )
    for case in cases or CASES:
        name, budget = case.split(":")
        split, budget = load(folder, name), int(budget) or None
        results = np.array([ours(split, budget, seed) for seed in range(seeds)])
        (error, typo, seconds, _), n_different = results.mean(axis=0), results[:, -1].sum()
        others = peers.fasttexts(split, budget, 0, subwords=True) if budget else svms(split)
        best = min(others, key=lambda result: result.error)
        peer = f"{'fastText' if budget else 'SVM'}, {best.model}"
        click.echo(
            f"| {case} | {error:.2f} | {typo:.2f} | {seconds:.1f} | {n_different:.0f} | "
            f"{peer} | {best.error:.2f} | {best.seconds:.1f} |"
        )


if __name__ == "__main__":
    main()
