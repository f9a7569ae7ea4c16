"""Rows that a cluster can train on: consecutive parts, of which each worker gets a run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

# Called on a worker with its Peers, it returns a function that reads that worker's pieces.
Share = Callable[[Any], Callable[[], Any]]


class Source:
    """`threads` maps workers' addresses to their threads, in the order of their rows."""

    n_parts: int

    def choose(self, client: Any, threads: Mapping[str, int]) -> dict[str, int]:
        """The workers to use, in order."""
        return dict(list(threads.items())[: self.n_parts])

    def place(self, client: Any, threads: Mapping[str, int]) -> tuple[list[Share], list[Any]]:
        """Each worker's share, and the futures that must be ready, and kept, while it is read."""
        raise NotImplementedError


def runs(sizes: Sequence[float], threads: Mapping[str, int]) -> list[slice]:
    """For each worker, consecutive parts in proportion to its threads."""
    ends, capacity = np.cumsum(sizes), np.cumsum(list(threads.values()))
    cuts = np.searchsorted(ends - np.asarray(sizes) / 2, capacity[:-1] / capacity[-1] * ends[-1])
    bounds = [0, *cuts.tolist(), len(sizes)]
    return [slice(*bounds[rank : rank + 2]) for rank in range(len(threads))]
