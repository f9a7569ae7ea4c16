from types import SimpleNamespace

import pytest

from quickset.model.predict import scorer

MILLISECOND = 10**6


@pytest.fixture
def threads_for(monkeypatch):
    """Runs a job by a made-up clock, and gives the threads that it got."""
    clock, sharing = SimpleNamespace(now=1), scorer.Sharing()
    clock.perf_counter_ns, clock.thread_time_ns = lambda: clock.now, lambda: 0
    monkeypatch.setattr(scorer, "time", clock)
    monkeypatch.setattr(scorer, "thread_count", lambda n_jobs: n_jobs)

    def run(expected, taken):
        given = []

        def work(n_threads):
            given.append(n_threads)
            clock.now += int(taken * MILLISECOND)

        sharing.run(work, expected * MILLISECOND, 2)
        return given[0]

    return run


def test_jobs_are_shared_while_helpers_keep_up(threads_for):
    assert [threads_for(1, 0.6) for _ in range(3)] == [2, 2, 2]
    assert threads_for(0.01, 0.01) == 1


def test_short_jobs_go_alone_for_a_while_after_a_hold_up(threads_for):
    assert threads_for(1, 6) == 2
    assert threads_for(1, 1) == 1
    assert threads_for(100, 500) == 2
    assert threads_for(1, 0.6) == 2
