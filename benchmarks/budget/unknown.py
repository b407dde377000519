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
from jointfit import Budget, JointClassifier, JointOutlierDetector

TABLES = "usps", "letter", "pendigits"
# Their test rows are of new people, or of a new load.
GROUPED = "har_smartphone", "myo_emg", "cwru_bearing"
SIGNALS = *GROUPED, "uwave_gestures", "fsdd_audio"
CHIP, STRETCH = Budget(flash=4096), 10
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


def signals(folder, name):
    """Return the training windows, the test windows, their classes, and the groups of the first."""
    file = np.load(folder / "signals" / f"{name}.npz")
    X, y, is_test = file["X"], file["y"], file["test"]
    groups = file["group"][~is_test] if name in GROUPED else None
    return X[~is_test], X[is_test], y[~is_test], y[is_test], groups


def hand_made(X):
    """For each channel: its moments, its extremes, its mean step, and six bands of its spectrum."""
    X = X.astype(float)
    spectrum = abs(np.fft.rfft(X - X.mean(axis=1, keepdims=True), axis=1))[:, 1:]
    bands = [np.log1p(band.mean(axis=1)) for band in np.array_split(spectrum, 6, axis=1)]
    steps = abs(np.diff(X, axis=1)).mean(axis=1)
    return np.hstack([X.mean(axis=1), X.std(axis=1), X.min(axis=1), X.max(axis=1), steps, *bands])


def faults_found(model, X, seed):
    """White noise fills the sensor's range, or has each channel's own mean and spread."""
    random, shape, low, high = np.random.default_rng(seed), (200, *X.shape[1:]), X.min(), X.max()
    windows = {
        "dead": np.zeros(shape),
        "railed": np.broadcast_to(random.choice([low, high], (shape[0], 1, shape[2])), shape),
        "loud noise": random.uniform(low, high, shape),
        "like noise": random.normal(X.mean(axis=(0, 1)), X.std(axis=(0, 1)), shape),
    }
    return {
        f"{name}, %": 100 * np.mean(model.score_samples(one.round().clip(low, high)) < 0)
        for name, one in windows.items()
    }


def without_groups(model, X, y, X_test, groups):
    """Fit again without every fifth stretch of X. Return false alarms on those, and on X_test."""
    if groups is None:
        return {}
    is_new = np.arange(len(X)) // STRETCH % 5 == 2
    model.fit(X[~is_new], y[~is_new])
    rows = {"like rows, %": X[is_new], "test rows without groups, %": X_test}
    return {title: 100 * np.mean(model.score_samples(one) < 0) for title, one in rows.items()}


def detector_of_signals(folder, name, seed):
    X, X_test, y, y_test, groups = signals(folder, name)
    ordinary, began = drawn(y, N_ORDINARY, seed), time.process_time()
    train, is_ordinary = np.isin(y, ordinary), np.isin(y_test, ordinary)
    model = JointOutlierDetector(budget=CHIP, contamination=SHARE, random_state=seed)
    model.fit(X[train], groups=None if groups is None else groups[train])
    found = figures(model, X_test, is_ordinary, began) | faults_found(model, X, seed)
    forest = IsolationForest(random_state=seed).fit(hand_made(X[train]))
    found["isolation forest"] = roc_auc_score(is_ordinary, forest.score_samples(hand_made(X_test)))
    return found | without_groups(model, X[train], y[train], X_test[is_ordinary], groups)


def reject_of_signals(folder, name, seed):
    X, X_test, y, y_test, groups = signals(folder, name)
    kept_out, began = drawn(y, N_KEPT_OUT, seed), time.process_time()
    train, is_ordinary = ~np.isin(y, kept_out), ~np.isin(y_test, kept_out)
    model = JointClassifier(budget=CHIP, reject=SHARE, random_state=seed)
    model.fit(X[train], y[train], groups=None if groups is None else groups[train])
    found = figures(model, X_test, is_ordinary, began) | faults_found(model, X, seed)
    found["top probability"] = roc_auc_score(is_ordinary, model.predict_proba(X_test).max(axis=1))
    found["error, %"] = 100 - 100 * model.score(X_test[is_ordinary], y_test[is_ordinary])
    return found | without_groups(model, X[train], y[train], X_test[is_ordinary], groups)


WORKS = {
    "signal-detector": (detector_of_signals, SIGNALS),
    "signal-reject": (reject_of_signals, SIGNALS),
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
