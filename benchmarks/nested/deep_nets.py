"""Deep sigmoid nets on USPS, on one thread: an autoencoder against its peers, and a classifier.

python -m benchmarks.nested.deep_nets DATA_FOLDER [race] [talk] [depth] [--plot FILE]
"""

import argparse
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.nested import backprop
from benchmarks.nested.datasets import load
from jointfit import JointAutoencoder, JointClassifier
from jointfit.stages import Dense, Linear

HIDDEN = (300, 100, 20, 100, 300)
ROWS, SECONDS, TUNING_SECONDS = 5000, 60, 8
TALK_ITERATIONS = 2


def half_error(model, X):
    return float(np.sum((model.predict(X) - X) ** 2) / (2 * len(X)))


def autoencoder(**options):
    return JointAutoencoder(
        [*(Dense(width) for width in HIDDEN), Linear()], random_state=0, **options
    )


def peer_curve(name, start, X, X_test, step_size, seconds):
    """Return rows of seconds, training error and test error. Measuring them is off the clock."""
    X, X_test, curve = torch.tensor(X), torch.tensor(X_test), []
    began = perf_counter()

    def spent():
        return (perf_counter() - began) / seconds

    for parameters in backprop.train(name, start, X, step_size, spent):
        now = perf_counter() - began
        if now >= min((len(curve) + 1) * seconds / 30, seconds):
            with torch.no_grad():
                curve.append([now, *(float(backprop.error(parameters, A)) for A in (X, X_test))])
            began = perf_counter() - now
        if now >= seconds:
            return np.nan_to_num(curve, nan=np.inf)


def own_curve(X, X_test, **options):
    """The same for jointfit, trained on all of X. Its clock includes the start and the scoring."""
    errors, stops = [], [0.0]

    def scorer(model, X, y):
        train, began = half_error(model, X), perf_counter()
        errors.append([train, half_error(model, X_test)])
        stops.append(stops[-1] + perf_counter() - began)
        return -train

    model = autoencoder(scoring=scorer, validation_fraction=None, **options).fit(X)
    return np.column_stack(
        [[entry["seconds"] for entry in model.history_] - np.array(stops[1:]), errors]
    )


def race(data, plot):
    X, X_test = data.X[np.random.default_rng(0).permutation(len(data.X))[:ROWS]], data.X_test
    fitted = autoencoder(max_iter=0).fit(X).named_steps_.values()
    starts = {
        "random": backprop.random_start([X.shape[1], *HIDDEN, X.shape[1]], 0),
        "jointfit's": [part for step in fitted for part in (step.coef_.T, step.intercept_)],
    }
    curves = {}
    for name, sizes in backprop.STEP_SIZES.items():
        for origin, start in starts.items():
            size = sizes[0]
            if len(sizes) > 1:
                tried = [
                    peer_curve(name, start, X, X_test, s, TUNING_SECONDS)[-1, 1] for s in sizes
                ]
                size = sizes[np.argmin(tried)]
            label = f"{name}, {origin} start"
            curves[label] = curve = peer_curve(name, start, X, X_test, size, SECONDS)
            train, test = curve[-1, 1:]
            print(
                f"| {label} | {size} | {train:.2f} | {test:.2f} | {curve[:, 2].min():.2f} |",
                flush=True,
            )
    target = min(curve[-1, 1] for curve in curves.values())
    everywhere = [f"dense-{index + 1}" for index in range(len(HIDDEN))]
    for label, options in {
        "jointfit": {},
        "jointfit, coordinates at every layer": {"coordinates": everywhere},
    }.items():
        curves[label] = curve = own_curve(X, X_test, max_time=SECONDS / 2, **options)
        reached = min(curve[curve[:, 1] <= target, 0], default=np.inf)
        print(
            f"{label}: {target:.2f} at {reached:.1f} s; seconds, train, test {curve[-1].round(2)}"
        )
    began, model = perf_counter(), autoencoder().fit(X)
    seconds = perf_counter() - began
    print(
        f"defaults: {half_error(model, X):.2f} / {half_error(model, X_test):.2f}, {seconds:.1f} s"
    )
    if plot:
        draw(curves).savefig(plot, dpi=80)


def talk(data):
    """The method as its authors ran it: a random start, and coordinates at every layer."""
    X = data.X[np.random.default_rng(0).permutation(len(data.X))[:ROWS]]
    everywhere = [f"dense-{index + 1}" for index in range(len(HIDDEN))]
    began = process_time()
    options = {"init": "random", "coordinates": everywhere, "validation_fraction": None}
    model = autoencoder(max_iter=TALK_ITERATIONS, **options).fit(X)
    seconds, pca = process_time() - began, PCA(min(HIDDEN)).fit(X)
    print(
        f"talk: {half_error(model, X):.2f} / {half_error(model, data.X_test):.2f}, {seconds:.1f} s"
    )
    errors = [
        np.sum((pca.inverse_transform(pca.transform(A)) - A) ** 2) / (2 * len(A))
        for A in (X, data.X_test)
    ]
    print(f"PCA: {errors[0]:.2f} / {errors[1]:.2f}")


def draw(curves):
    figure = Figure(figsize=(11, 4), layout="constrained")
    for column, axes in enumerate(figure.subplots(1, 2, sharey=True), 1):
        for label, curve in curves.items():
            axes.plot(
                curve[:, 0], curve[:, column], label=label, lw=3 if label == "jointfit" else 1.2
            )
        axes.set(xlabel="seconds", ylim=(1, 5), title=["training error", "test error"][column - 1])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure


def depth(data):
    for seed in range(3):
        steps = [*(Dense(128) for _ in range(10)), LogisticRegression(max_iter=1000)]
        began, model = perf_counter(), JointClassifier(steps, random_state=seed).fit(data.X, data.y)
        seconds = perf_counter() - began
        start = clone(model).set_params(max_iter=0).fit(data.X, data.y)
        print(
            f"depth 10: {data.error(model):.2f}% in {seconds:.1f} s, from {data.error(start):.2f}%"
        )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["race", "talk", "depth"])
    parser.add_argument("--plot")
    arguments = parser.parse_args()
    data = load(arguments.folder, "usps")
    torch.set_num_threads(1)
    with threadpool_limits(1):
        if "race" in arguments.parts:
            race(data, arguments.plot)
        if "talk" in arguments.parts:
            talk(data)
        if "depth" in arguments.parts:
            depth(data)


if __name__ == "__main__":
    main()
