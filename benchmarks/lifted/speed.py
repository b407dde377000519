"""CPU time to a relative objective error of 1e-4, set-up included, against FISTA and SPAMS.

    python -m benchmarks.lifted.speed DATA_FOLDER [PROBLEM ...] [--cache FOLDER] [--plot FILE]

All solvers get the same float32 data and one thread. jointfit and FISTA take turns, and their
median times count. FISTA's step growth is the best of three for each problem; if that
run takes over 3 seconds, it counts alone. SPAMS reports no
history, so it is rerun with ever more iterations; its time is that of the longest run that still
fell short, which is a lower bound. It is left out unless it is installed.
"""

import argparse
import time
from importlib.util import find_spec
from statistics import geometric_mean, median
from unittest.mock import patch

import numpy as np
from joblib import Memory
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from benchmarks.lifted import data
from benchmarks.lifted.fista import fista
from jointfit import TraceNormClassifier

ERROR = 1e-4
# SPAMS is not tried again once a run has taken this many times jointfit's time.
SPAMS_CAP = {"omniglot": 20, "synthetic": 12}
PROBLEMS = [f"omniglot@{ratio}" for ratio in (0.1, 0.03)] + [
    f"{classes}-classes-{correlation}@{ratio}"
    for correlation in (0.9, 0.1)
    for classes in (100, 500)
    for ratio in (0.3, 0.03)
]


def load(folder, name):
    source, ratio = name.split("@")
    if source == "omniglot":
        return *data.omniglot(folder)[:2], float(ratio)
    classes, _, correlation = source.split("-")
    return *data.gaussian_classes(int(classes), float(correlation)), float(ratio)


def reference(folder, name, intercept):
    """Return alpha, the optimum to a certified 1e-5, and its rank."""
    X, y, ratio = load(folder, name)
    model = TraceNormClassifier(alpha_ratio=ratio, fit_intercept=intercept, tol=1e-5)
    model.set_params(random_state=0).fit(X.astype(float), y)
    return model.alpha_, model.objective_, model.rank_


def reached(trace):
    return next((seconds for seconds, error in trace if error <= ERROR), np.inf)


def run_fista(X, y, alpha, optimum, intercept, growth, cap=np.inf):
    trace = []
    for seconds, objective in fista(X, y, alpha, intercept, growth):
        trace.append((seconds, objective / optimum - 1))
        if trace[-1][1] <= ERROR or seconds > cap:
            return trace


def run_spams(X, y, alpha, optimum, cap):
    import spams

    labels, X = np.asfortranarray(y[:, None], X.dtype), np.asfortranarray(X)
    zero = np.zeros((X.shape[1], y.max() + 1), X.dtype, order="F")
    options = {"loss": "multi-logistic", "regul": "trace-norm", "L0": 1e-5, "lambda1": alpha}
    trace, iterations = [], 4
    while not trace or (trace[-1][1] > ERROR and trace[-1][0] < cap):
        start = time.process_time()
        W = spams.fistaFlat(
            labels, X, zero, max_it=iterations, it0=10**6, tol=1e-12, numThreads=1, **options
        ).astype(float)
        seconds = time.process_time() - start
        loss = -log_softmax(X @ W, axis=1)[np.arange(len(y)), y].mean()
        trace.append((seconds, (loss + alpha * np.linalg.norm(W, "nuc")) / optimum - 1))
        iterations = round(iterations * (2 if trace[-1][1] > 30 * ERROR else 1.4))
    return trace


def race(folder, name, intercept, alpha, optimum):
    """Return the median traces of jointfit's whole fit and of FISTA."""
    X, y, _ = load(folder, name)
    model = TraceNormClassifier(alpha, fit_intercept=intercept)
    model.fit(X[::5], y[::5])  # Loads the compiled kernels, which FISTA shares.
    best = np.inf
    for candidate in (1.25, 1.1, 1.5):
        tries = range(1 if len(X) > 2000 else 5)
        traces = [run_fista(X, y, alpha, optimum, intercept, candidate, best) for _ in tries]
        if (seconds := min(map(reached, traces))) < best:
            best, growth, theirs = seconds, candidate, [min(traces, key=reached)]
    ours = []
    for seed in range(3 if best > 0.5 else 11):
        with patch("time.perf_counter", time.process_time):  # The clock of `history_`.
            history = model.set_params(random_state=seed).fit(X, y).history_
        ours.append([(entry["seconds"], entry["objective"] / optimum - 1) for entry in history])
        if best <= 3:
            theirs.append(run_fista(X, y, alpha, optimum, intercept, growth))
    whole = median(trace[-1][0] for trace in ours)
    return whole, *(sorted(runs, key=reached)[len(runs) // 2] for runs in (ours, theirs))


def race_spams(folder, name, alpha, optimum, cap):
    return run_spams(*load(folder, name)[:2], alpha, optimum, cap)


def plot(traces, path):
    import matplotlib.pyplot as plt

    columns = -(-len(traces) // 2)
    figure, axes = plt.subplots(
        2, columns, figsize=(2.4 * columns, 4.6), sharey=True, squeeze=False, layout="constrained"
    )
    for axis, (name, curves) in zip(axes.T.ravel(), traces.items(), strict=False):
        for solver, trace in curves.items():
            axis.loglog(*np.maximum(trace, 1e-7).T, label=solver, marker="." * (solver == "SPAMS"))
        axis.axhline(ERROR, color="grey", linewidth=0.6)
        axis.set(ylim=(1e-5, 10), xlim=(0.002, 100))
        axis.set_title(name, fontsize=10)
    axes[0, 0].legend(fontsize=8, loc="lower left")
    figure.supxlabel("seconds")
    figure.supylabel("relative objective error")
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("problems", nargs="*", default=PROBLEMS)
    parser.add_argument("--intercept", action="store_true", help="fit one, and leave SPAMS out")
    parser.add_argument("--cache", help="a folder in which to keep optima and timings")
    parser.add_argument("--plot", help="an image file for error against time")
    arguments = parser.parse_args()
    folder, intercept = arguments.folder, arguments.intercept
    with_spams = not intercept and find_spec("spams") is not None
    cache = Memory(arguments.cache, verbose=0).cache
    print("| problem | rank | jointfit | FISTA | ratio | SPAMS | ratio | whole fit | ratio |")
    traces, ratios = {}, {}
    for name in arguments.problems:
        alpha, optimum, rank = cache(reference)(folder, name, intercept)
        whole, ours, theirs = cache(race)(folder, name, intercept, alpha, optimum)
        traces[name] = {"jointfit": ours, "FISTA": theirs}
        times = [reached(theirs), np.nan]
        if with_spams:
            cap = SPAMS_CAP["omniglot" if "omniglot" in name else "synthetic"] * reached(ours)
            trace = cache(race_spams, ignore=["cap"])(folder, name, alpha, optimum, cap)
            traces[name]["SPAMS"] = trace
            times[1] = max(seconds for seconds, error in trace if error > ERROR)
        ratios[name] = np.divide(times, reached(ours))
        print(
            f"| {name} | {rank} | {reached(ours):.3g} | {times[0]:.3g} | {ratios[name][0]:.1f} "
            f"| > {times[1]:.3g} | > {ratios[name][1]:.0f} | {whole:.3g} "
            f"| {times[0] / whole:.1f} |",
            flush=True,
        )
    for group in ("-0.9@", "-0.1@"):
        if (chosen := [ratio for name, ratio in ratios.items() if group in name]) and with_spams:
            means = [f"{geometric_mean(column):.1f}" for column in np.transpose(chosen)]
            print(
                f"correlation {group[1:-1]}, geometric means: FISTA {means[0]}, SPAMS > {means[1]}"
            )
    if arguments.plot:
        plot(traces, arguments.plot)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
