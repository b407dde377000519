from threading import Barrier

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from jointfit.rows.threads import Threads, serial_blas


def test_results_keep_their_order():
    assert list(Threads(3).map(lambda item: 2 * item, range(100))) == list(range(0, 200, 2))


def test_two_threads_work_at_once():
    barrier = Barrier(2, timeout=30)
    assert sorted(Threads(2).map(lambda _: barrier.wait(), range(2))) == [0, 1]


def test_a_worker_thread_may_map_too():
    threads = Threads(2)
    totals = threads.map(lambda count: sum(threads.map(abs, range(count))), range(20))
    assert list(totals) == [sum(range(count)) for count in range(20)]


def test_an_error_stops_the_items_that_have_not_started():
    seen = []
    with pytest.raises(ZeroDivisionError):
        list(Threads(2).map(lambda item: seen.append(1 / (item - 3)), range(1000)))
    assert len(seen) < 20


def test_blas_gets_its_threads_back_when_holders_overlap():
    def threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    with threadpool_limits(2, "blas"):
        before = threads()
        (first := serial_blas()).__enter__()
        (second := serial_blas()).__enter__()
        first.__exit__(None, None, None)
        assert threads() != before
        second.__exit__(None, None, None)
        assert threads() == before
