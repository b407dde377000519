from multiprocessing import forkserver

import array_api_strict
import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

# Importing these takes longer than the tests do, so workers fork from a process that has them.
PRELOADED = ["dask.array", "distributed", "numba", "sklearn.ensemble", "sklearn.linear_model"]
CONFIG = {
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}


@pytest.fixture(scope="package")
def cluster_client():
    forkserver.set_forkserver_preload(PRELOADED)
    forkserver.ensure_running()
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    # With no dashboard there is still a health page, by default on a fixed port.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(CONFIG),
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    with cluster_client.as_current():
        yield cluster_client


@pytest.fixture
def put(request, tmp_path):
    """Return a function that moves an array to the place with a given name."""

    def put(X, place):
        if place == "disk":
            path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
            np.save(path, X)
            return np.load(path, mmap_mode="r")
        if place == "cluster":
            request.getfixturevalue("client")
            return da.from_array(X, chunks=(700, *X.shape[1:]))
        if place == "torch":
            return pytest.importorskip("torch").asarray(X)
        # Its arrays on this device refuse to meet NumPy's, or to become them.
        return array_api_strict.asarray(X, device=array_api_strict.Device("device1"))

    return put


@pytest.fixture(params=["disk", "cluster", "device", "torch"])
def place(request):
    return request.param


@pytest.fixture
def blobs():
    """5,000 rows, so three blocks, of four classes in three of twelve directions."""
    random = np.random.default_rng(0)
    y = random.integers(4, size=5000)
    X = random.standard_normal((5000, 12))
    X[:, :3] += 1.5 * random.standard_normal((4, 3))[y]
    X[:, 6:] *= 3
    return X + 1, y
