"""Bytes sent in one iteration on Dask, with few rows on each worker and with ten times as many.

python -m benchmarks.scale.traffic

It counts all bytes on Linux's loopback interface, heartbeats included, so run nothing else on it.
"""

import time
import warnings

import numpy as np
import psutil
from distributed import wait
from sklearn.exceptions import ConvergenceWarning

from benchmarks.scale import jobs

JOBS = {
    "low-rank": (jobs.low_rank(max_rank=16, tol=1e-4, max_iter=8), 1000, 50),
    "rbf": (jobs.chain("rbf", 2).set_params(rbf__n_centers=500), 32, 10),
}


def sent():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def bytes_per_iteration(model, X, y):
    """The difference between a fit and the same fit cut to half of its iterations."""
    counts, iterations = [], []
    for share in (0.5, 1):
        twin = type(model)(**model.get_params(deep=False))
        twin.set_params(max_iter=int(share * model.max_iter))
        before = sent()
        iterations.append(twin.fit(X, y).n_iter_)
        time.sleep(0.2)
        counts.append(sent() - before)
    return np.diff(counts)[0] / np.diff(iterations)[0]


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    print("| job | 10,000 rows a worker | 100,000 | ratio |")
    with jobs.two_workers():
        for name, (model, *shape) in JOBS.items():
            counts = []
            for n_rows in (20_000, 200_000):
                X, y = jobs.on_workers(n_rows, *shape)
                wait(X := X.persist())
                counts.append(bytes_per_iteration(model, X, y))
            few, many = counts
            print(f"| {name} | {few / 1e6:.2f} MB | {many / 1e6:.2f} MB | {many / few:.2f} |")


if __name__ == "__main__":
    main()
