"""How many threads to use, and the pool that supplies them."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
MOST_THREADS = 1024


@cache
def _quota(affinity: int) -> int:
    from joblib import cpu_count  # reads container quotas, which is too slow for every call

    return int(cpu_count())


def available_cores() -> int:
    """Cores that affinity and container quotas allow."""
    return _quota(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)


def thread_count(n_jobs: int | None) -> int:
    """Never more than the cores. Without a count, also obey the limit that joblib sets."""
    cores = available_cores()
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, cores)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and int(limit):
        cores = min(cores, int(limit))
    return max(1, cores + 1 + (n_jobs or -1))


@cache
def pool() -> ThreadPoolExecutor:
    """Threads start only when none is idle, so concurrent callers never wait for each other."""
    return ThreadPoolExecutor(MOST_THREADS, "quickset")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)


def map_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> list[Result]:
    """`map` on up to `n_threads` threads, this one included, for work that releases the GIL."""
    waiting = list(enumerate(items))[::-1]
    results: dict[int, Result] = {}

    def work() -> None:
        try:
            while True:
                try:
                    index, item = waiting.pop()
                except IndexError:
                    return
                results[index] = function(item)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop at their next item

    others = [pool().submit(work) for _ in range(min(n_threads, len(waiting)) - 1)]
    try:
        work()
    finally:
        for other in others:
            if not other.cancel():
                other.result()
    return [results[index] for index in range(len(results))]
