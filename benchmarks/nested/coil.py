"""The 1024-1368-2-1368-1024 RBF autoencoder on COIL-20, on one thread.

python -m benchmarks.nested.coil DATA_FOLDER [--splits N] [--plot FILE]
"""

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from jointfit import JointAutoencoder
from jointfit.stages import RBF

CENTERS, HELD_OUT = 1368, 72


def split(folder, seed):
    """Return the training views, the held-out views, and the objects in both."""
    file = np.load(folder / "coil20.npz")
    held = np.random.default_rng(seed).permutation(len(file["X"])) < HELD_OUT
    return file["X"][~held], file["X"][held], file["y"][~held], file["y"][held]


def autoencoder(seed, sizes=(CENTERS, CENTERS), **options):
    steps = [RBF(2, n_centers=sizes[0]), RBF(n_centers=sizes[1])]
    return JointAutoencoder(steps, random_state=seed, **options)


def half_error(model, X):
    return float(np.sum((model.predict(X) - X) ** 2) / (2 * len(X)))


def draw(model, X, X_held, y, y_held):
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    grid = figure.subplot_mosaic("mmii;mmcc", height_ratios=(1, 1.3))
    colours = {"cmap": "tab20", "vmin": 1, "vmax": 20}
    grid["m"].scatter(*model.embedding_.T, c=y, s=4, **colours)
    grid["m"].scatter(*model.transform(X_held).T, c=y_held, s=30, edgecolors="k", **colours)
    grid["m"].set_title("coordinates, and held-out views (ringed)")
    views = X_held[:: len(X_held) // 8][:8]
    strips = [np.hstack(A.reshape(-1, 32, 32).mT) for A in (views, model.predict(views))]
    grid["i"].imshow(np.vstack(strips), cmap="gray", vmin=0, vmax=1)
    grid["i"].set(title="held-out views, and their reconstructions", xticks=[], yticks=[])
    grid["c"].plot([-h["validation"] * X.shape[1] / 2 for h in model.history_], marker="o")
    grid["c"].set(xlabel="iteration", ylabel="validation error")
    return figure


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--plot")
    arguments = parser.parse_args()
    init = TSNE(perplexity=12, max_iter=500)
    fits = {
        "sequential, from PCA": {"max_iter": 0},
        "sequential, from t-SNE": {"max_iter": 0, "init": init},
        "joint, from t-SNE": {"init": init, "validation_fraction": None, "max_iter": 4},
        "joint, defaults": {},
    }
    for seed in range(arguments.splits):
        X, X_held, *objects = split(arguments.folder, seed)
        for label, options in fits.items():
            began, model = perf_counter(), autoencoder(seed, **options).fit(X)
            errors = f"{half_error(model, X):.2f} | {half_error(model, X_held):.2f}"
            print(f"| {seed} | {label} | {errors} | {perf_counter() - began:.0f} |", flush=True)
        if arguments.plot and seed == 0:
            draw(model, X, X_held, *objects).savefig(arguments.plot, dpi=75)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
