"""How a fit with `early_stopping=True` grows with sparse rows in 1,000 classes, and with threads.

python -m benchmarks.scale.million [ROWS[xTHREADS] ...]

Each fit has a process of its own. Its memory is the rise of the peak over that before the data was
made, and so includes X.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from jointfit import TraceNormClassifier

CLASSES, WORDS, TOPICS, TOPIC_WORDS, LENGTH, TEST_ROWS = 1000, 30_000, 16, 100, 20, 10_000


def documents(n_rows, seed):
    """Each class mixes 3 topics. Nine of a row's 20 words are of those, and the rest are noise."""
    topics = np.random.default_rng(0).integers(TOPICS, size=(CLASSES, 3), dtype=np.int32)
    random = np.random.default_rng(seed)
    y = random.integers(CLASSES, size=n_rows)
    draws = random.random((n_rows, LENGTH), np.float32)
    words = (WORDS * draws**2).astype(np.int32)
    words[:, :9] = (topics[y].repeat(3, axis=1) + draws[:, :9] ** 2) * TOPIC_WORDS
    starts = np.arange(n_rows + 1, dtype=np.int32) * LENGTH
    parts = np.full(words.size, LENGTH**-0.5, np.float32), words.ravel(), starts
    X = sparse.csr_array(parts, shape=(n_rows, WORDS))
    X.sum_duplicates()
    return X, y


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


@threadpool_limits.wrap(limits=1)
def measure(n_rows, threads=1):
    model = TraceNormClassifier(early_stopping=True, n_jobs=threads, random_state=0)
    X, y = documents(3000, seed=1)
    model.fit(X[:, :2000], y % 3)  # Loads the compiled kernels.
    before = peak()
    X, y = documents(n_rows, seed=2)
    start = time.perf_counter(), time.process_time()
    model.fit(X, y)
    wall, cpu = time.perf_counter() - start[0], time.process_time() - start[1]
    return (
        f"| {n_rows:,} | {threads} | {wall:.0f} | {cpu:.0f} | {(peak() - before) / 1e6:.0f} "
        f"| {model.rank_} | {100 * model.score(*documents(TEST_ROWS, seed=3)):.1f} |"
    )


if __name__ == "__main__":
    print("| rows | threads | seconds | CPU seconds | MB | rank | accuracy, % |")
    for job in sys.argv[1:] or ["100000", "1000000", "1000000x2"]:
        with ProcessPoolExecutor(1) as pool:
            print(pool.submit(measure, *map(int, job.split("x"))).result(), flush=True)
