"""Small pieces that the boosting kernels share: scaling, blocks, ranges and combining sums."""

from typing import Any

import numpy as np

from quickset.engine.state import MAX, Engine
from quickset.runtime.jit.intrinsics import call, prefetch, view
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Int64s, UInt16s
from quickset.runtime.jit.vectors import reinterpret

FULL_BITS = 62
FETCH_BYTES = 2048


@inline
def bits_for(count: int) -> int:
    """How many bits hold any number up to `count`, which is at least 1."""
    return (reinterpret(float(count), np.int64) >> 52) - 1022


@inline
def scale_for(peak: float, bits: int) -> float:
    """The largest power of two that keeps `peak` within 2**bits."""
    exponent = ((reinterpret(peak, np.int64) - 1) >> 52) - 1022
    return reinterpret((min(bits - exponent, 600) + 1023) << 52, np.float64)


@inline
def fetch_ahead(array: Any, index: int) -> None:
    """For a loop that reads in order, but too briefly for the processor to notice."""
    prefetch(view(array[index:], np.uint8), FETCH_BYTES)


@inline
def part_of(array: Any, index: int, count: int) -> Any:
    """One of `count` equal parts, such as a thread's share of a scratch array."""
    size = len(array) // count
    return array[index * size : (index + 1) * size]


@inline
def range_index(engine: Engine, segment: int, node: int) -> int:
    return 2 * (segment * engine.tree.max_nodes + node)


@inline
def rows_of(engine: Engine, segment: int, node: int) -> UInt16s:
    """A node's rows in one segment, counted from the start of block `segment // 2`."""
    rows, at = engine.rows, range_index(engine, segment, node)
    first = (segment >> 1) * rows.block_size
    return rows.order[first + rows.ranges[at] : first + rows.ranges[at + 1]]


@inline
def partials_of(engine: Engine, thread: int) -> Int64s:
    size = len(engine.totals)
    return engine.partials[thread * size : (thread + 1) * size]


@kernel
def combine(engine: Engine, count: int, operation: int) -> None:
    """Move the threads' and the workers' first `count` partial results into `totals`.

    MAX also serves non-negative floats, whose bits order as they do.
    """
    totals, partials = engine.totals, engine.partials
    for i in range(count):
        result = 0
        for at in range(i, len(partials), len(totals)):
            result = max(result, partials[at]) if operation == MAX else result + partials[at]
            partials[at] = 0
        totals[i] = result
    if engine.steps.exchange:
        call(engine.steps.exchange, operation, count)
