"""Bytes sent in one iteration on Dask, with few rows on each worker and with ten times as many.

python -m benchmarks.scale.traffic

It counts all bytes on Linux's loopback interface, heartbeats included, so run nothing else on it.
"""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
from distributed import wait
from sklearn.exceptions import ConvergenceWarning

from benchmarks.scale import jobs

JOBS = {
    "low-rank": (jobs.low_rank(max_rank=16, tol=1e-4, max_iter=8), 1000, 50),
    "rbf": (jobs.chain("rbf", 3).set_params(rbf__n_centers=500), 32, 10),
}


def sent():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def bytes_per_iteration(model, X, y):
    """The median over one fit's iterations, which leaves out dealing the rows to the workers."""
    readings, began = [], time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(model.fit, X, y)
        while not fitting.done():
            time.sleep(0.002)
            readings.append((time.perf_counter() - began, sent()))
    ends = [entry["seconds"] for entry in fitting.result().history_]
    return np.median(np.diff(np.interp(ends, *np.transpose(readings))))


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
