"""A planted rank of 30 in 200 classes, on dense, wide rows that stay on disk.

    python -m benchmarks.lifted.planted SCRATCH_FOLDER [--rows N] [--features N] [--dtype int8]
                                        [--certified] [--threads N]

The size of the published experiment is ``--rows 250000 --features 65000 --dtype int8``, which
writes 16 GB into the folder. A pass is counted for every X's worth of values that the fit reads.
Its own memory is the peak of what the process holds, without the pages of the file.
"""

import argparse
import threading
import time
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from jointfit import TraceNormClassifier
from jointfit.rows import Block

CLASSES, RANK, SEPARATION, TEST_ROWS, CHUNK = 200, 30, 0.9, 4000, 500


def chunks(n_rows, features, dtype, seed):
    """Yield rows of unit noise around class means that span `RANK` directions, with classes."""
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed)
    axes = np.linalg.qr(fixed.normal(size=(features, RANK)))[0]
    means = (SEPARATION * fixed.normal(size=(CLASSES, RANK)) @ axes.T).astype(np.float32)
    for start in range(0, n_rows, CHUNK):
        y = random.integers(CLASSES, size=min(CHUNK, n_rows - start))
        X = random.standard_normal((len(y), features), np.float32) + means[y]
        yield (np.rint(16 * X) if dtype == "int8" else X).astype(dtype), y


def on_disk(folder, n_rows, features, dtype, seed):
    """Return X as a memory map and y, which are written once."""
    path = Path(folder) / f"planted-{n_rows}-{features}-{dtype}-{seed}.npy"
    labels = path.with_suffix(".y.npy")
    if not labels.exists():
        X, y = np.lib.format.open_memmap(path, "w+", dtype, (n_rows, features)), []
        for index, (rows, classes) in enumerate(chunks(n_rows, features, dtype, seed)):
            X[index * CHUNK : (index + 1) * CHUNK] = rows
            y.extend(classes)
        np.save(labels, y)
    return np.load(path, mmap_mode="r"), np.load(labels)


class Meter:
    """Counts the values that blocks of `features` columns hand out, and watches the memory."""

    def __init__(self, features):
        self.reads, self.peak, raw = [], 0, Block.raw.fget

        def counted(block):
            values = raw(block)
            self.reads.append(len(block) * features * (values.shape[1] == features))
            return values

        Block.raw = property(counted)
        threading.Thread(target=self.watch, daemon=True).start()

    def watch(self):
        while True:
            memory = psutil.Process().memory_info()
            self.peak = max(self.peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.05)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("--rows", type=int, default=25_000)
    parser.add_argument("--features", type=int, default=16_000)
    parser.add_argument("--dtype", choices=["float16", "int8"], default="float16")
    parser.add_argument("--certified", action="store_true")
    parser.add_argument("--threads", type=int, default=1)
    given = parser.parse_args()
    X, y = on_disk(given.folder, given.rows, given.features, given.dtype, 1)
    test = on_disk(given.folder, TEST_ROWS, given.features, given.dtype, 2)
    model = TraceNormClassifier(early_stopping=not given.certified, n_jobs=given.threads)
    meter, start = Meter(given.features), (time.perf_counter(), time.process_time())
    model.set_params(random_state=0).fit(X, y)
    wall, cpu = time.perf_counter() - start[0], time.process_time() - start[1]
    print("| seconds | CPU seconds | passes | own memory, MB | rank | gap | accuracy, % |")
    print(
        f"| {wall:.0f} | {cpu:.0f} | {sum(meter.reads) / X.size:.1f} | {meter.peak / 1e6:.0f} "
        f"| {model.rank_} | {model.dual_gap_ / model.objective_:.1g} "
        f"| {100 * model.score(*test):.1f} |"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
