"""How well a detector and `reject` find rows of classes that training never saw.

Each seed draws the classes anew. Figures are means over the seeds, on each set's own test rows.
Results are kept in the file `--results`, and not computed again.
"""

import json
import time
import warnings
from pathlib import Path

import click
import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor

from benchmarks.nested.datasets import load
from jointfit import JointClassifier, JointOutlierDetector

TABLES = "usps", "letter", "pendigits"
SHARE, N_ORDINARY, N_KEPT_OUT = 0.02, 3, 2
TABLE_BYTES, TEXT_BYTES = 2048, 16_384


def drawn(y, count, seed):
    return np.random.default_rng(seed).choice(np.unique(y), count, replace=False)


def mixture_auc(X, X_test, is_ordinary, seed):
    """emlearn stores a float for each mean and precision, and two more for each component.

    At least one component is allowed, and the floor of the variances is picked on the test rows.
    """
    count = max(TABLE_BYTES // (4 * (2 * X.shape[1] + 2)), 1)
    mixtures = (
        GaussianMixture(count, covariance_type="diag", reg_covar=floor * X.var(), random_state=seed)
        for floor in (1e-3, 0.03, 0.3)
    )
    return max(roc_auc_score(is_ordinary, one.fit(X).score_samples(X_test)) for one in mixtures)


def figures(model, X, is_ordinary, began):
    seconds, scores = time.process_time() - began, model.score_samples(X)
    return {
        "jointfit": roc_auc_score(is_ordinary, scores),
        "false alarms, %": 100 * np.mean(scores[is_ordinary] < 0),
        "found, %": 100 * np.mean(scores[~is_ordinary] < 0),
        "CPU s": seconds,
    }


def detector_of_rows(folder, name, seed):
    X, X_test, y, y_test = load(folder, name)
    ordinary, began = drawn(y, N_ORDINARY, seed), time.process_time()
    X, is_ordinary = X[np.isin(y, ordinary)].astype(float), np.isin(y_test, ordinary)
    model = JointOutlierDetector(budget=TABLE_BYTES, contamination=SHARE, random_state=seed).fit(X)
    found = figures(model, X_test, is_ordinary, began)
    peers = {
        "isolation forest": IsolationForest(random_state=seed),
        "LOF": LocalOutlierFactor(novelty=True),
    }
    for title, peer in peers.items():
        found[title] = roc_auc_score(is_ordinary, peer.fit(X).score_samples(X_test))
    return found | {"mixture": mixture_auc(X, X_test, is_ordinary, seed)}


def reject_of_rows(folder, name, seed):
    X, X_test, y, y_test = load(folder, name)
    kept_out = drawn(y, N_KEPT_OUT, seed)
    train, is_ordinary = ~np.isin(y, kept_out), ~np.isin(y_test, kept_out)
    budget, began = TABLE_BYTES if name in TABLES else TEXT_BYTES, time.process_time()
    model = JointClassifier(budget=budget, reject=SHARE, random_state=seed).fit(X[train], y[train])
    found = figures(model, X_test, is_ordinary, began)
    found["top probability"] = roc_auc_score(is_ordinary, model.predict_proba(X_test).max(axis=1))
    found["error, %"] = 100 - 100 * model.score(X_test[is_ordinary], y_test[is_ordinary])
    model.set_params(reject=None).fit(X[train], y[train])
    found["without reject"] = 100 - 100 * model.score(X_test[is_ordinary], y_test[is_ordinary])
    return found


WORKS = {
    "detector": (detector_of_rows, TABLES),
    "reject": (reject_of_rows, (*TABLES, "brands")),
}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("works", nargs=-1, type=click.Choice([*WORKS]))
@click.option("--seeds", default=3, show_default=True)
@click.option("--results", type=click.Path(path_type=Path), default="unknown-results.jsonl")
def main(folder, works, seeds, results):
    warnings.simplefilter("ignore")
    results.touch()
    known = {tuple(key): value for *key, value in map(json.loads, results.read_text().splitlines())}
    for work in works or WORKS:
        run, names = WORKS[work]
        for key in (keys := [(work, name, seed) for name in names for seed in range(seeds)]):
            if key not in known:
                known[key] = run(folder, *key[1:])
                with results.open("a") as file:
                    print(json.dumps([*key, known[key]]), file=file)
        table = pd.DataFrame([known[key] for key in keys], [key[1] for key in keys])
        table = table.groupby(level=0, sort=False).mean()
        table.loc["mean"] = table.mean()
        click.echo(f"{work}\n{table.round(3).to_string()}\n")


if __name__ == "__main__":
    main()
