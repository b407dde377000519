"""The speed-up of a whole fit on two threads or two Dask workers, beside a matrix product's.

python -m benchmarks.scale.speed threads|dask [JOB ...] [--scale FRACTION]

The baseline is the same fit in memory on one thread, with BLAS on one thread too.
"""

import time

import click
import numpy as np
from distributed import wait
from threadpoolctl import threadpool_limits

from benchmarks.scale import jobs
from jointfit.rows import Rows

# A job is a model, and its rows, features and classes.
JOBS = {
    "threads": {
        "low-rank": (jobs.low_rank(), (100_000, 1000, 200)),
        "rbf": (jobs.chain("rbf", 2), (100_000, 32, 10)),
        "linear": (jobs.chain("linear", 2), (200_000, 256, 10)),
    },
    "dask": {
        "low-rank": (jobs.low_rank(), (700_000, 1000, 800)),
        "linear": (jobs.chain("linear", 3), (1_200_000, 256, 10)),
    },
}


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def product_speed_up():
    A = np.random.default_rng(0).standard_normal((2500, 2500), np.float32)
    times = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            times.append(min(seconds(np.matmul, A, A) for _ in range(3)))
    return times[0] / times[1]


def on_threads(model, X, y):
    return seconds(model.set_params(n_jobs=2).fit, X, y)


def on_dask(model, X, y):
    with jobs.two_workers():
        X, y = jobs.on_workers(*X.shape, y.max() + 1)
        wait(X := X.persist())
        warm_up(model, X, y)
        print_latency(Rows(X[:5000]))
        return seconds(model.fit, X, y)


def print_latency(rows):
    def after_update():
        rows.store("weight", lambda block: block.weight)
        rows.map_sum(len)

    plain = np.median([seconds(rows.map_sum, len) for _ in range(15)])
    updated = np.median([seconds(after_update) for _ in range(15)])
    print(f"An empty pass takes {1e3 * plain:.0f} ms, and {1e3 * updated:.0f} ms after an update.")


def warm_up(model, X, y):
    """Import and compile what the fit needs, on every worker."""
    jobs.low_rank(alpha_ratio=0.9).fit(X[:5000, :8], y[:5000] % 4)
    jobs.chain("linear", 1).fit(X[:5000, :8], y[:5000] % 4)


@click.command(help=__doc__)
@click.argument("way", type=click.Choice(list(JOBS)))
@click.argument("names", nargs=-1)
@click.option("--scale", default=1.0, help="Multiplies the number of rows.")
def main(way, names, scale):
    print("| job | rows | iterations | one thread | two | speed-up | matrix product | share |")
    for name in names or JOBS[way]:
        model, (n_rows, *shape) = JOBS[way][name]
        X, y = jobs.in_memory(int(scale * n_rows), *shape)
        with threadpool_limits(1):
            warm_up(model, X, y)
            one = seconds(model.fit, X, y)
        product = product_speed_up()
        two = (on_threads if way == "threads" else on_dask)(model, X, y)
        print(
            f"| {name} | {len(y):,} | {model.n_iter_} | {one:.1f} s | {two:.1f} s "
            f"| {one / two:.2f} | {product:.2f} | {one / two / product:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
