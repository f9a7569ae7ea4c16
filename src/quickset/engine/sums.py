"""Sums over rows that come out the same on any number of threads or workers.

Values are scaled by a power of two and summed as integers, so that their order cannot matter. Each
thread adds to its own partial results, which a `Reducer` then combines.
"""

from collections.abc import Callable
from typing import Self

import numpy as np

from quickset.runtime.communicator import Communicator
from quickset.runtime.jit.kernels import Callback, inline, kernel
from quickset.runtime.jit.memory import CACHE_LINE, Int64s, Struct
from quickset.runtime.jit.vectors import reinterpret

FULL_BITS = 62
SUM, MAX = 0, 1  # MAX also serves non-negative floats, whose bits order as they do


class Reducer(Struct):
    operation: int
    partials: Int64s  # (threads, len(totals)), zero between uses
    totals: Int64s
    combine: Callable[[Self, int], None]  # moves so many partial results into the totals


def make_reducer(operation: int, size: int, n_threads: int, communicator: Communicator) -> Reducer:
    partials = np.zeros((n_threads, size + 2 * CACHE_LINE // 8), np.int64)
    totals, function = np.zeros(partials.shape[1], np.int64), (np.add, np.maximum)[operation]

    def combine_workers(_: int, count: int) -> None:
        totals[:count] = communicator.reduce(function.reduce(partials[:, :count]), function)
        partials[:, :count] = 0

    combine = _combine if communicator.size == 1 else Callback(combine_workers, _combine.signature)
    return Reducer(operation=operation, partials=partials, totals=totals, combine=combine)


@kernel
def _combine(reducer: Reducer, count: int) -> None:
    totals, partials, is_max = reducer.totals, reducer.partials, reducer.operation == MAX
    for i in range(count):
        result = 0
        for at in range(i, len(partials), len(totals)):
            result = max(result, partials[at]) if is_max else result + partials[at]
            partials[at] = 0
        totals[i] = result


@inline
def partials_of(reducer: Reducer, thread: int) -> Int64s:
    size = len(reducer.totals)
    return reducer.partials[thread * size : (thread + 1) * size]


@inline
def bits_for(count: int) -> int:
    """How many bits hold any number up to `count`, which is at least 1."""
    return (reinterpret(float(count), np.int64) >> 52) - 1022


@inline
def scale_for(peak: float, bits: int) -> float:
    """The largest power of two that keeps `peak` within 2**bits."""
    exponent = ((reinterpret(peak, np.int64) - 1) >> 52) - 1022
    return reinterpret((min(bits - exponent, 600) + 1023) << 52, np.float64)
