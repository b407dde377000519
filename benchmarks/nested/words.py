"""Pooled words on spoken digits and USPS, and scikit-learn's k-means and kin trained in place.

    python -m benchmarks.nested.words DATA_FOLDER [spoken] [usps] [steps] [--seeds 3]

Times are CPU seconds, so set OMP_NUM_THREADS=1. MiniRocket is run if aeon is installed.
"""

import argparse
import warnings
from importlib.util import find_spec
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from benchmarks.nested.datasets import Split, load
from jointfit import JointClassifier
from jointfit.stages import Codebook, Dense, Pooled


def spoken_digits(folder: Path) -> Split:
    """Takes below 10 are the test rows."""
    file = np.load(folder / "spoken_digits.npz")
    X, y, test = file["X"].astype(np.float32), file["y"], file["take"] < 10
    return Split(X[~test], X[test], y[~test], y[test])


def measure(title: str, model: Any, data: Split, seeds: int) -> None:
    errors, seconds = [], []
    clone(model).fit(data.X[::19], data.y[::19])  # compiles, so that no timed fit does
    for seed in range(seeds):
        keys = [key for key in model.get_params() if key.endswith("random_state")]
        fitted, began = clone(model).set_params(**dict.fromkeys(keys, seed)), process_time()
        fitted.fit(data.X, data.y)
        seconds.append(process_time() - began)
        errors.append(data.error(fitted))
    each = ", ".join(f"{error:.2f}" for error in errors)
    print(f"{title:52} {np.mean(errors):6.2f}% {np.mean(seconds):6.1f} s   ({each})", flush=True)


def compare(title: str, steps: list[Any], data: Split, seeds: int, *, joint: bool = True) -> None:
    steps = [*steps, LogisticRegression(max_iter=1000)]
    measure(f"{title}, sequential", JointClassifier(steps, max_iter=0), data, seeds)
    if joint:
        measure(f"{title}, joint", JointClassifier(steps), data, seeds)


def stretched(X: np.ndarray) -> np.ndarray:
    """Resample each recording to the full length, with its channels first."""
    times = np.linspace(0, 1, X.shape[1])
    rows = (row[~np.isnan(row[:, 0])] for row in X)
    return np.array([[np.interp(times, np.linspace(0, 1, len(r)), c) for c in r.T] for r in rows])


def minirocket(data: Split, seeds: int) -> None:
    """It needs rows of one length, so both ways to get them are tried."""
    from aeon.transformations.collection.convolution_based import MiniRocket

    mean, scale = np.nanmean(data.X, (0, 1)), np.nanstd(data.X, (0, 1))
    for title, equalise in (
        ("padded", lambda X: np.nan_to_num((X - mean) / scale).transpose(0, 2, 1)),
        ("stretched", lambda X: stretched((X - mean) / scale)),
    ):
        model = make_pipeline(
            FunctionTransformer(equalise),
            MiniRocket(),
            StandardScaler(with_mean=False),
            RidgeClassifierCV(np.logspace(-3, 5, 9)),
        )
        measure(f"MiniRocket, {title}", model, data, seeds)


def spoken(folder: Path, seeds: int) -> None:
    data = spoken_digits(folder)
    for count, coding in (32, "soft"), (16, "hard"), (16, "sparse"), (256, "hard"):
        stage = Pooled(Codebook(count, coding=coding), (48, 13), 3)
        compare(f"spoken digits, {count} {coding} words", [stage], data, seeds, joint=count < 256)
    stage = Pooled(Dense(32, activation="relu"), (48, 13), 3, pooling="max")
    compare("spoken digits, 32 relu units", [stage], data, seeds)
    if find_spec("aeon"):
        minirocket(data, seeds)


def usps(folder: Path, seeds: int) -> None:
    data = load(folder, "usps")
    stage = Pooled(Codebook(32), (16, 16, 1), 6, stride=2, regions=2)
    compare("USPS, 32 soft words", [stage], data, seeds)
    measure("USPS, SVC(C=10)", SVC(C=10), data, 1)


def steps(folder: Path, seeds: int) -> None:
    data = load(folder, "pendigits")
    dictionary = MiniBatchDictionaryLearning(16, max_iter=2, transform_n_nonzero_coefs=4)
    for step in KMeans(16), Nystroem(n_components=16), dictionary:
        compare(f"Pendigits, {type(step).__name__}", [StandardScaler(), step], data, seeds)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (spoken, usps, steps)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=[*parts])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in options.parts:
        parts[name](options.folder, options.seeds)
