"""Peak memory of large fits. Each job should run in a process of its own, on Linux.

python -m benchmarks.scale.memory disk-low-rank|disk-chain FOLDER
python -m benchmarks.scale.memory million|talk

"Own" memory leaves out the pages of mapped files, which the system takes back when it needs them.
"""

import threading
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import psutil
from scipy import sparse

from benchmarks.scale import jobs


@contextmanager
def peak_of_own_memory():
    process, done, sizes = psutil.Process(), threading.Event(), []

    def watch():
        while not done.wait(0.005):
            memory = process.memory_info()
            sizes.append(memory.rss - memory.shared)

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.process_time()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    print(f"peak {max(sizes) / 1e9:.2f} GB, {time.process_time() - start:.0f} s of processor time")


def describe(model, X, y):
    if hasattr(model, "rank_"):
        print(
            f"rank {model.rank_}, relative gap {model.dual_gap_ / model.objective_:.1e}", end=", "
        )
    print(f"{model.n_iter_} iterations, accuracy {model.score(X, y):.3f}")


@click.group(help=__doc__)
def main():
    pass


def from_disk(model, folder, classes):
    n_rows, features = 2_000_000, 1000
    y = jobs.labels(n_rows, classes)
    with TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch) / "X.npy"
        X = np.lib.format.open_memmap(path, "w+", np.float32, (n_rows, features))
        jobs.fill(X, y, classes).flush()
        X = np.load(path, mmap_mode="r")
        print(f"{X.nbytes / 1e9:.1f} GB on disk")
        with peak_of_own_memory():
            describe(model.fit(X, y), X, y)


@main.command()
@click.argument("folder")
def disk_low_rank(folder):
    """A trace-norm fit to an 8 GB memory map, which is written in FOLDER."""
    from_disk(jobs.low_rank(alpha_ratio=0.3), folder, classes=50)


@main.command()
@click.argument("folder")
def disk_chain(folder):
    """[Linear(4), LogisticRegression()] on the same."""
    from_disk(jobs.chain("linear", 1), folder, classes=10)


@main.command()
def million():
    """A million rows of 32 features through [RBF(4), LogisticRegression()]."""
    X, y = jobs.in_memory(1_000_000, 32, 10)
    with peak_of_own_memory():
        describe(jobs.chain("rbf", 1).fit(X, y), X[:50_000], y[:50_000])


@main.command()
def talk():
    """250,000 sparse rows of 65,000 features, with 200 entries each, in 200 classes."""
    n_rows, features, classes, entries = 250_000, 65_000, 200, 200
    random, y = np.random.default_rng(0), jobs.labels(n_rows, classes)
    # A row has one entry in each of 200 bands. In 40 of them, it may be near one of the two topics,
    # out of 24, that its class has.
    band = features // entries
    columns = random.integers(band, size=(n_rows, entries), dtype=np.int32)
    topics = np.repeat(random.integers(24, size=(classes, 2)), 20, axis=1)
    near = 8 * topics[y] + columns[:, :40] % 8
    columns[:, :40] = np.where(random.random((n_rows, 40)) < 0.3, near, columns[:, :40])
    del near
    columns += band * np.arange(entries, dtype=np.int32)
    values = np.full(columns.size, entries**-0.5, np.float32)
    starts = entries * np.arange(n_rows + 1, dtype=np.int32)
    X = sparse.csr_array((values, columns.ravel(), starts), shape=(n_rows, features))
    with peak_of_own_memory():
        describe(jobs.low_rank(alpha_ratio=0.5).fit(X, y), X, y)


if __name__ == "__main__":
    main()
