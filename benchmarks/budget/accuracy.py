"""Test error within a budget of bytes, beside emlearn, an int8 net and fastText.

Sizes are read from objects compiled for a Cortex-M0, with the tools that `benchmarks.io.cortex_m0`
needs. Times are CPU seconds. A seed also draws the split of a set that has none of its own.
Results are kept in the file `--results`, and not computed again.
"""

import json
import warnings
from functools import partial
from pathlib import Path

import click
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import jointfit
from benchmarks.budget import peers
from benchmarks.nested.datasets import Split, load, preparation
from jointfit.search.account import describe
from jointfit.stages import Codebook, Pooled

CASES = [
    *(f"{name}:{size}" for name in ("letter", "usps", "pendigits") for size in (512, 2048, 8192)),
    *(f"{name}:2048" for name in ("sarcos", "credit", "penguins", "leaves", "spoken_digits")),
    "clinc150:32768",
    "clinc150:65536",
]
PEERS = {
    "emlearn forest": peers.forests,
    "emlearn net": peers.float_nets,
    "int8 net": peers.int8_nets,
}
TEXT_PEERS = {"fastText": peers.fasttexts}


def read(folder, name, seed):
    if name != "spoken_digits":
        return load(folder, name, seed)
    file = np.load(folder / "spoken_digits.npz")
    X, y, is_test = file["X"].astype(np.float32), file["y"], file["take"] < 10
    return Split(X[~is_test], X[is_test], y[~is_test], y[is_test])


def ours(name, split, budget, seed):
    steps = None
    if name == "spoken_digits":
        steps = [Pooled(Codebook(32), shape=(48, 13), window=3), LogisticRegression()]
    kind = jointfit.JointClassifier if split.classify else jointfit.JointRegressor
    model = kind(steps, budget=budget, random_state=seed)
    seconds = peers.timed_fit(model, split.X, split.y)
    call = "model_predict((const char *)x)" if name == "clinc150" else None
    width = int(np.prod(split.X.shape[1:]))
    sizes = peers.jointfit_sizes(model, split.X_test, width, call)
    return peers.Result(describe(model._steps), split.error(model), *sizes, seconds)


def best_of(candidates, budget):
    fitting = [result for result in candidates if result.data <= budget]
    return min(fitting, key=lambda result: result.error, default=None)


def peer(title, name, split, budget, seed):
    if name != "clinc150":
        steps = make_pipeline(*preparation(name), "passthrough").fit(split.X)
        split = split._replace(X=steps.transform(split.X), X_test=steps.transform(split.X_test))
    return best_of((PEERS | TEXT_PEERS)[title](split, budget, seed), budget)


def contenders(name):
    titles = {"clinc150": TEXT_PEERS, "spoken_digits": {}}.get(name, PEERS)
    return {"jointfit": ours} | {title: partial(peer, title) for title in titles}


def line(case, title, results):
    if not all(results):
        return f"| {case} | {title} | none fits | | | | |"
    models, errors, data, flash, seconds = zip(*results, strict=True)
    sizes = f"{max(data):,} | {f'{max(flash):,}' if all(flash) else ''}"
    figures = f"{np.mean(errors):.2f} | {sizes} | {np.mean(seconds):.1f}"
    return f"| {case} | {title} | {figures} | {models[0]} |"


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("cases", nargs=-1, metavar="[DATA:BYTES]...")
@click.option("--seeds", default=3, show_default=True)
@click.option("--peer-seeds", default=3, show_default=True)
@click.option("--results", type=click.Path(path_type=Path), default="budget-results.jsonl")
def main(folder, cases, seeds, peer_seeds, results):
    warnings.simplefilter("ignore")
    np.seterr(all="warn")  # importing emlearn makes them errors
    jointfit.JointClassifier(budget=99).fit(np.eye(6), [0, 1, 2] * 2)  # compiles the kernels
    results.touch()
    known = {tuple(key): value for *key, value in map(json.loads, results.read_text().splitlines())}
    click.echo(
        "| case | contender | error, % | data | flash | CPU s | model |\n" + "|---" * 7 + "|"
    )
    for case in cases or CASES:
        name, budget = case.split(":")
        for title, run in contenders(name).items():
            keys = [(case, title, seed) for seed in range(seeds if run is ours else peer_seeds)]
            for seed, key in enumerate(keys):
                if key not in known:
                    known[key] = run(name, read(folder, name, seed), int(budget), seed)
                    with results.open("a") as file:
                        print(json.dumps([*key, known[key]]), file=file)
            if keys:
                click.echo(line(case, title, [known[key] for key in keys]))


if __name__ == "__main__":
    main()
