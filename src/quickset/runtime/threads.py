"""How many threads to use, and the helper threads that calls borrow."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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


# Each executor has one thread. A shared executor would not do: it starts a thread whenever none
# is idle yet, as after a cancelled task, and never ends one. Executors that fall off the far end
# are collected, which ends their threads.
_idle: deque[ThreadPoolExecutor] = deque(maxlen=2 * (os.cpu_count() or 1))

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _borrowed() -> ThreadPoolExecutor:
    try:
        return _idle.pop()
    except IndexError:
        return ThreadPoolExecutor(1, "quickset")


class Helpers:
    """Threads that run `work(1)` to `work(count)`. None is shared, so callers never queue."""

    def __init__(self, work: Callable[[int], None], count: int) -> None:
        self._executors = [_borrowed() for _ in range(count)]
        self._futures = [each.submit(work, n) for n, each in enumerate(self._executors, 1)]

    def dismiss(self) -> None:
        """Wait for those that have begun, and raise the first one's error."""
        errors = [future.exception() for future in self._futures if not future.cancel()]
        _idle.extend(self._executors)
        for error in errors:
            if error is not None:
                raise error


def map_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> list[Result]:
    """`map` on up to `n_threads` threads, this one included, for work that releases the GIL."""
    waiting = list(enumerate(items))[::-1]
    results: dict[int, Result] = {}

    def work(_: int) -> None:
        try:
            while True:
                try:
                    index, item = waiting.pop()
                except IndexError:
                    return
                results[index] = function(item)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop at their next item

    others = Helpers(work, min(n_threads, len(waiting)) - 1)
    try:
        work(0)
    finally:
        others.dismiss()
    return [results[index] for index in range(len(results))]
