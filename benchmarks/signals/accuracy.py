"""Test error from raw samples in 4 KiB of flash and 1 KiB of RAM, beside two peers.

The forest is emlearn's, on hand-made integer features. It is the best on the test rows of eight
that fit, and the features' own code is not counted. MiniRocket, which needs aeon, has no limit.
Flash, RAM and instructions are measured on a Cortex-M0 under QEMU.
"""

import time
import warnings
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeClassifierCV
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from benchmarks.io import boards
from benchmarks.nested.datasets import Split
from benchmarks.signals.prices import figures, run_stream
from jointfit import Budget, JointClassifier
from jointfit.export import c, program_of
from jointfit.families import signal_nets

SETS = "har_smartphone", "uwave_gestures", "cwru_bearing", "myo_emg", "fsdd_audio"
BUDGET = Budget(flash=4096, ram=1024)
N_BANDS, CHIP_ROWS = 8, 20


def load(folder, name):
    """Return the split, and the training rows' groups. "unseen_speakers" holds out two of six."""
    data = np.load(folder / f"{'fsdd_audio' if name == 'unseen_speakers' else name}.npz")
    test = data["group"] >= 4 if name == "unseen_speakers" else data["test"]
    X, y, groups = data["X"], data["y"], data["group"][~test] if "group" in data else None
    return Split(X[~test], X[test], y[~test], y[test]), groups


def hand_made(X):
    """Return each channel's moments, extremes, roughness, crossings and band energies."""
    centred = X - X.mean(axis=1, keepdims=True)
    power = abs(np.fft.rfft(centred, axis=1)[:, 1:]) ** 2
    bands = [np.log1p(band.sum(axis=1)) for band in np.array_split(power, N_BANDS, axis=1)]
    steps = np.diff(centred, axis=1)
    sizes = [centred.std(axis=1), abs(centred).mean(axis=1), abs(steps).mean(axis=1)]
    crossings = np.diff(centred > 0, axis=1).sum(axis=1)
    return np.hstack([X.mean(axis=1), X.min(axis=1), X.max(axis=1), *sizes, crossings, *bands])


def forest(split, seed):
    from benchmarks.budget.chips import forests

    scaler = MinMaxScaler(clip=True).fit(hand_made(split.X))
    X, X_test = (scaler.transform(hand_made(part)) for part in split[:2])
    error, flash, *_ = min(filter(None, forests(split._replace(X=X, X_test=X_test), BUDGET, seed)))
    return {"error": error, "flash": flash}


def minirocket(split, seed):
    from aeon.transformations.collection.convolution_based import MiniRocket

    X, X_test = (part.transpose(0, 2, 1).astype(np.float32) for part in split[:2])
    MiniRocket(84).fit_transform(X[:5])  # compiles
    began, rocket = time.process_time(), MiniRocket(2520, random_state=seed)
    scaler = StandardScaler(with_mean=False)
    ridge = RidgeClassifierCV(np.logspace(-3, 3, 10))
    ridge.fit(scaler.fit_transform(rocket.fit_transform(X)), split.y)
    seconds = time.process_time() - began
    error = 1 - ridge.score(scaler.transform(rocket.transform(X_test)), split.y_test)
    return {"error": 100 * error, "seconds": seconds}


def joint(split, groups, seed, chip=None):
    began, model = time.process_time(), JointClassifier(budget=BUDGET, random_state=seed)
    model.fit(split.X, split.y, groups=groups)
    found = {"seconds": time.process_time() - began, "error": split.error(model)}
    if chip is None:
        return found
    click.echo(next(one["chain"] for one in model.trials_ if one["chosen"]), err=True)
    source, X = c.Source(program_of(model, split.X_test[:2]), "model"), split.X_test
    X = X[:: len(X) // CHIP_ROWS]
    if "push" in source.methods:
        run = run_stream(chip, source, X)
    else:
        run = boards.run_source(chip, source, X.reshape(len(X), -1))
    assert np.array_equal(model.classes_[run.status], model.predict(X))
    return found | figures(run) | {"bound": model.cost_.instructions}


def fixed_filters(split, groups, seed):
    with patch.object(signal_nets, "FILTER_RATE", 1e-12):
        return joint(split, groups, seed)


METHODS = {
    "jointfit": lambda split, groups, seed: joint(split, groups, seed, "cortex-m0"),
    "fixed": fixed_filters,
    "forest": lambda split, groups, seed: forest(split, seed),
    "minirocket": lambda split, groups, seed: minirocket(split, seed),
}


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--set", "names", multiple=True, default=(*SETS, "unseen_speakers"))
@click.option("--method", "methods", multiple=True, default=[*METHODS])
@click.option("--seeds", default=3)
def main(folder, names, methods, seeds):
    warnings.simplefilter("ignore")
    few, _ = load(folder, "uwave_gestures")
    JointClassifier(budget=500).fit(few.X[:60, :30], few.y[:60])  # loads the kernels
    for name in names:
        split, groups = load(folder, name)
        for method in methods:
            table = pd.DataFrame([METHODS[method](split, groups, seed) for seed in range(seeds)])
            summary = table.mean().round(2).to_dict()
            print(name, method, summary, table.error.round(2).tolist(), flush=True)


if __name__ == "__main__":
    main()
