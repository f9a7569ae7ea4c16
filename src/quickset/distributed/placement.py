"""A placement puts what a job needs on its workers: consecutive parts, a run for each."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from quickset.runtime.communicator import Communicator

Share = Callable[[Any], Any]  # given a worker's communicator, it returns what was placed there
Threads = Mapping[str, int]  # of each worker, by address, in the order of their rows


class Placement:
    """The first of a job's placements chooses its workers."""

    n_parts = 1

    def choose(self, client: Any, threads: Threads) -> dict[str, int]:
        return dict(list(threads.items())[: self.n_parts])

    def place(self, client: Any, threads: Threads) -> tuple[list[Share], list[Any]]:
        """Each worker's share, and the futures that must be ready, and kept, while it is read."""
        raise NotImplementedError

    def forget(self) -> None:
        """Let go of whatever workers keep from one job to the next."""


def threads_used(n_jobs: int | None, most: int) -> int:
    """A worker uses the threads that Dask gave it, or fewer if asked."""
    n_jobs = n_jobs or -1
    return min(n_jobs, most) if n_jobs > 0 else max(1, most + 1 + n_jobs)


def runs(sizes: Sequence[float], threads: Threads) -> list[slice]:
    """For each worker, consecutive parts in proportion to its threads."""
    ends, capacity = np.cumsum(sizes), np.cumsum(list(threads.values()))
    cuts = np.searchsorted(ends - np.asarray(sizes) / 2, capacity[:-1] / capacity[-1] * ends[-1])
    bounds = [0, *cuts.tolist(), len(sizes)]
    return [slice(*bounds[rank : rank + 2]) for rank in range(len(threads))]


class WorkerPayload:
    """What the client sent a worker, and what the worker made of it, which spilling drops."""

    def __init__(self, contents: Any) -> None:
        self.contents, self._made, self._lock = contents, None, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerPayload, (self.contents,)

    def made(self, communicator: Communicator, make: Callable[[], Any]) -> Any:
        """Making may involve every worker, so all make it again if any must."""
        with self._lock:
            if not all(communicator.gather(self._made is not None)):
                self._made = make()
            return self._made


class Payloads(Placement):
    """`pack` gives each worker's contents, which stay there for later jobs on those workers."""

    def __init__(self, pack: Callable[[Threads], list[Any]], n_parts: int = 1) -> None:
        self._pack, self.n_parts = pack, n_parts
        self._sent: dict[tuple[str, ...], list[Any]] = {}
        self._sending = threading.Lock()

    def place(self, client: Any, threads: Threads) -> tuple[list[Share], list[Any]]:
        with self._sending:
            futures = self._sent.get(tuple(threads), [])
            if {future.status for future in futures} != {"finished"}:
                pairs = zip(threads, self._pack(threads), strict=True)
                futures = [_scattered(client, *pair) for pair in pairs]
                others = {k: v for k, v in self._sent.items() if threads.keys().isdisjoint(k)}
                self._sent = others | {tuple(threads): futures}
        return [partial(_held, future.key) for future in futures], futures

    def forget(self) -> None:
        self._sent = {}


def _scattered(client: Any, address: str, contents: Any) -> Any:
    return client.scatter(WorkerPayload(contents), workers=[address], hash=False, timeout=1)


def _held(key: str, communicator: Any) -> WorkerPayload:
    return communicator.held(key)
