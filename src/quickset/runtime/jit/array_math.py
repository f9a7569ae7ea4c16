"""`vector_math` over arrays of any length. NumPy's last bit depends on the processor."""

import numpy as np

from quickset.runtime.jit.intrinsics import copy_items, stack_array
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s
from quickset.runtime.jit.vector_math import log
from quickset.runtime.jit.vectors import Vector, load, splat, store, where

MATH_LANES = 32
MOST_WRITTEN = 2 * MATH_LANES


def logarithms(values: np.ndarray) -> np.ndarray:
    """Of finite float64s that are not negative."""
    logs = np.empty(len(values))
    _logarithms(np.ascontiguousarray(values), logs)
    return logs


@inline
def read_lanes(values: Float64s, start: int) -> Vector:
    """The next MATH_LANES values, or as many as there are."""
    if start + MATH_LANES <= len(values):
        return load(values, start, MATH_LANES)
    spare = stack_array(MATH_LANES, np.float64)
    store(spare, 0, splat(0.0, MATH_LANES))
    copy_items(spare, values[start:])
    return load(spare, 0, MATH_LANES)


@inline
def write_lanes(values: Float64s, start: int, vector: Vector, lanes: int) -> None:
    if start + lanes <= len(values):
        store(values, start, vector)
    else:
        spare = stack_array(MOST_WRITTEN, np.float64)
        store(spare, 0, vector)
        copy_items(values[start:], spare[: len(values) - start])


@kernel
def _logarithms(values: Float64s, out: Float64s) -> None:
    for start in range(0, len(values), MATH_LANES):
        x = read_lanes(values, start)
        write_lanes(out, start, where(x > 0, log(x), -np.inf), MATH_LANES)
