import sys

import cloudpickle
import dask.array as da
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from jointfit import JointClassifier, TraceNormClassifier
from jointfit.nested.method.run import Run
from jointfit.rows import Cached, Rows, cluster, fetched
from jointfit.rows.courier import Courier
from jointfit.stages import Linear

pytestmark = pytest.mark.usefixtures("short_races")


def low_rank(**parameters):
    return TraceNormClassifier(alpha_ratio=0.3, random_state=0, **parameters)


def chain(max_iter):
    return JointClassifier(
        [Linear(2), LogisticRegression()], mu=1, max_iter=max_iter, random_state=0
    )


def test_chunks_may_be_misaligned_unknown_empty_or_short_of_classes(blobs, client):
    order = np.argsort(blobs[1])
    X, y = blobs[0][order], blobs[1][order]
    kept = (np.arange(len(y)) // 1000) != 2
    lazy_X = da.from_array(X, chunks=(1000, 5))[da.from_array(kept, chunks=1000)]
    lazy_y = da.from_array(y, chunks=333)[da.from_array(kept, chunks=333)]
    assert np.isnan(lazy_X.shape[0])
    for model in (low_rank(), chain(0)):
        expected = model.fit(X[kept], y[kept]).predict_proba(X[kept])
        assert_allclose(model.fit(lazy_X, lazy_y).predict_proba(lazy_X), expected, atol=1e-6)


def test_sparse_chunks_give_the_sparse_model(blobs, client):
    X, y = np.maximum(blobs[0] - 2, 0), blobs[1]
    lazy = da.from_array(X, chunks=(900, -1)).map_blocks(sparse.csr_array)
    expected = low_rank().fit(sparse.csr_array(X), y).predict_proba(X)
    assert_allclose(fetched(low_rank().fit(lazy, y).predict_proba(lazy)), expected, atol=1e-8)


def test_without_a_client_a_dask_array_is_fitted_in_memory(blobs):
    X, y = blobs
    assert_array_equal(low_rank().fit(da.from_array(X, 700), y).coef_, low_rank().fit(X, y).coef_)


def test_a_cached_column_outlives_a_pass_on_the_workers_but_not_its_owner(blobs, client):
    rows = Rows(da.from_array(blobs[0]))
    column = Cached(lambda block: np.random.default_rng().random(len(block)))

    def read(column):
        return rows.collect(lambda block: block.cached(column))

    assert_array_equal(read(column), read(column))
    del column
    assert rows.map_sum(lambda block: len(block.cache)) == 0


def test_a_large_parameter_is_sent_again_only_if_it_changes(blobs, client, monkeypatch):
    rows, parameter = Rows(da.from_array(blobs[0])), np.ones(100_000)
    sent = count_bytes(monkeypatch, client)
    totals = [rows.map_sum(lambda _, values: values[0], parameter) for _ in range(3)]
    assert parameter.nbytes < sum(sent) < 1.1 * parameter.nbytes
    parameter *= 2
    assert rows.map_sum(lambda _, values: values[0], parameter) == 2 * totals[0]


def test_many_shards_add_up_on_the_workers(blobs, client, monkeypatch):
    addresses = 3 * sorted(client.nthreads())
    info = {"nthreads": 1, "memory_limit": 0}
    workers = {f"{address}/{number}": info for number, address in enumerate(addresses)}
    monkeypatch.setattr(client, "scheduler_info", lambda **_: {"workers": workers})
    monkeypatch.setattr(cluster, "FAN_IN", 2)
    rows = Rows(da.from_array(blobs[0]), block_rows=500)
    assert_allclose(rows.map_sum(lambda block: block.weight @ block.X), blobs[0].mean(axis=0))
    assert_array_equal(rows.collect(lambda block: block.X), blobs[0])


def count_bytes(monkeypatch, client):
    """Return a list that grows by the size of every task and of every result."""
    sizes, submit, gather, run = [], Courier.submit, client.gather, client.run

    def counted(value):
        sizes.append(len(cloudpickle.dumps(value)))
        return value

    monkeypatch.setattr(Courier, "submit", lambda self, *a, **k: submit(self, *counted(a), **k))
    monkeypatch.setattr(client, "gather", lambda *a, **k: counted(gather(*a, **k)))
    monkeypatch.setattr(client, "run", lambda *a, **k: counted(run(*counted(a), **k)))
    return sizes


def test_an_iteration_sends_no_more_for_ten_times_the_rows(blobs, client, monkeypatch):
    sent, marks, objective = count_bytes(monkeypatch, client), [], Run.objective
    monkeypatch.setattr(Run, "objective", lambda *a: marks.append(sum(sent)) or objective(*a))
    for copies in (1, 10):
        X, y = np.tile(blobs[0], (copies, 1)), np.tile(blobs[1], copies)
        chain(1).set_params(validation_fraction=0.1).fit(da.from_array(X), y)
    few, many = np.diff(marks)[::2]
    assert many < 1.3 * few


def test_a_worker_that_dies_mid_fit_changes_nothing(blobs, client, monkeypatch):
    X, y, model = da.from_array(blobs[0], 700), blobs[1], chain(1)
    expected, steps, z_step = model.fit(X, y).history_[-1], [], Run.z_step
    coef = model.named_steps_["linear"].coef_

    def kill_and_go_on(run, mu):
        steps.append(mu)
        if len(steps) == 2:
            psutil.Process(next(iter(client.cluster.workers.values())).pid).kill()
        z_step(run, mu)

    before = set(client.nthreads())
    monkeypatch.setattr(Run, "z_step", kill_and_go_on)
    assert model.fit(X, y).history_[-1]["objective"] == expected["objective"]
    assert_array_equal(model.named_steps_["linear"].coef_, coef)
    assert not before <= set(client.nthreads())
    client.wait_for_workers(2)


def test_rows_that_the_workers_cannot_hold_are_refused(client):
    X = da.zeros((10_000, 10**8), chunks=(1000, -1))
    with pytest.raises(MemoryError, match=r"4,000.0 GB .* Add workers"):
        chain(1).fit(X, np.arange(10_000) % 2)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "jointfit.rows.cluster")
    with pytest.raises(ImportError, match=r"pip install 'jointfit\[dask\]'"):
        low_rank().fit(da.ones((4, 2)), [0, 1, 0, 1])
