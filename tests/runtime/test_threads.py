"""How many threads a call takes."""

import os
import subprocess
import sys
import threading
import time

import joblib
import pytest

from quickset.runtime import threads
from quickset.runtime.team import Team
from quickset.runtime.threads import map_threads, thread_count


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(threads, "available_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def test_counts_follow_scikit_learn(eight_cores):
    assert [thread_count(n) for n in (None, -1, -2, -99, 3, 99)] == [8, 8, 7, 1, 3, 8]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_affinity_is_obeyed_even_when_it_changes():
    cores, before = os.sched_getaffinity(0), thread_count(None)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert thread_count(None) == thread_count(8) == 1
    finally:
        os.sched_setaffinity(0, cores)
    assert thread_count(None) == before


def test_a_container_quota_is_obeyed(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib folds this in with cgroup quotas
    threads._quota.cache_clear()
    try:
        assert thread_count(None) == 1
    finally:
        threads._quota.cache_clear()


def test_joblib_processes_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = joblib.Parallel(2)(joblib.delayed(thread_count)(None) for _ in range(2))
    assert max(counts) <= max(1, threads.available_cores() // 2)


def test_an_error_in_any_thread_reaches_the_caller():
    assert map_threads(abs, range(0, -50, -1), 4) == list(range(50))
    with pytest.raises(ZeroDivisionError):
        map_threads(lambda number: 1 / (number - 20), range(50), 4)


def test_a_fit_starts_no_numba_thread_pool():
    script = (
        "import numba, numpy, quickset; X = numpy.random.rand(30000, 3)\n"
        "quickset.QuicksetRegressor(n_estimators=2).fit(X, X[:, 0]).predict(X)\n"
        "print(numba.np.ufunc.parallel._is_initialized)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_short_calls_reuse_their_threads():
    before = threading.active_count()
    for _ in range(2000):
        map_threads(abs, range(3), 3)
        with Team(2):
            pass
    assert threading.active_count() <= before + 2


def test_a_burst_runs_at_once_and_its_threads_then_end():
    size, before = 2 * os.cpu_count() + 20, set(threading.enumerate())
    meeting = threading.Barrier(size, timeout=30)
    map_threads(lambda _: meeting.wait(), range(size), size)
    deadline = time.monotonic() + 30
    while len(set(threading.enumerate()) - before) > 2 * os.cpu_count():
        assert time.monotonic() < deadline
        time.sleep(0.01)
