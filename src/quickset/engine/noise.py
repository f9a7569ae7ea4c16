"""A fixed table of roughly normal numbers, which kernels read from a hashed place."""

from functools import cache

import numpy as np

from quickset.runtime.hashing import Purpose, uniform

NOISE_MASK = 2**12 - 1  # the table has room for a start and an index up to this, and a vector


@cache
def noise_table() -> np.ndarray:
    """Sums of three uniforms: the same on every machine, and bounded at three deviations."""
    draws = uniform(0, Purpose.NOISE, np.arange(3 * (2 * NOISE_MASK + 16))).reshape(3, -1)
    return 2 * (draws[0] + draws[1] + draws[2]) - 3
