"""The synthetic data, the models and the cluster that the scale benchmarks share."""

from contextlib import contextmanager

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from sklearn.linear_model import LogisticRegression

from jointfit import JointClassifier, TraceNormClassifier
from jointfit.stages import RBF, Linear

CHUNK_ROWS = 10_000


def labels(n_rows, classes):
    return np.random.default_rng(0).integers(classes, size=n_rows)


def chunk(y, first_row, features, classes):
    """float32 rows whose classes differ in 16 directions, under noise of unlike sizes."""
    shared = np.random.default_rng(1)
    means = shared.standard_normal((classes, 16)) @ shared.standard_normal((16, features))
    means = (means / np.sqrt(features)).astype(np.float32)
    spreads = np.geomspace(2, 0.5, features, dtype=np.float32)
    noise = np.random.default_rng([2, first_row]).standard_normal((len(y), features), np.float32)
    return means[y] + spreads * noise


def fill(X, y, classes, convert=lambda rows: rows):
    for start in range(0, len(y), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        X[rows] = convert(chunk(y[rows], start, X.shape[1], classes))
    return X


def in_memory(n_rows, features, classes):
    y = labels(n_rows, classes)
    return fill(np.empty((n_rows, features), np.float32), y, classes), y


def on_workers(n_rows, features, classes):
    """The same rows as `in_memory`, as a Dask array that the workers generate."""
    y = labels(n_rows, classes)

    def generate(part, block_id=None):
        return chunk(part, block_id[0] * CHUNK_ROWS, features, classes)

    parts = da.from_array(y, chunks=CHUNK_ROWS)
    chunks = (parts.chunks[0], features)
    meta = np.empty((0, 0), np.float32)
    return parts.map_blocks(generate, new_axis=1, chunks=chunks, meta=meta), y


def low_rank(**parameters):
    return TraceNormClassifier(**{"alpha_ratio": 0.3, "random_state": 0} | parameters)


def chain(stage, iterations, **parameters):
    """A chain that runs exactly `iterations` iterations."""
    steps = [{"rbf": RBF, "linear": Linear}[stage](4), LogisticRegression()]
    return JointClassifier(steps, max_iter=iterations, tol=0, random_state=0, **parameters)


@contextmanager
def two_workers():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    # With no dashboard there is still a health page, by default on a fixed port.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        # Dask's default hands every freed temporary array back to the system.
        dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client
