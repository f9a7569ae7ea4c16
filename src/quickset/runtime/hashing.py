"""Randomness as a pure function of its coordinates, so that no thread or worker holds state."""

from enum import IntEnum
from typing import Any

import numpy as np

from quickset.runtime.jit.kernels import inline

GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_MULTIPLIERS = (0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64)
UNIT = 2.0**-32


class Purpose(IntEnum):
    """Each use of randomness has a stream of its own."""

    BIN_SAMPLE = 1
    ROWS = 2
    DITHER = 3
    TREES = 4
    FOLDS = 5
    BALANCING = 6
    ENCODING = 7
    MEMBERS = 8
    NOISE = 9
    COPIES = 20
    SHUFFLES = 21
    PROJECTIONS = 22
    REGIONS = 23


@inline
def mix(key: Any, index: Any) -> Any:
    """64 well-mixed bits from two int64s, scalars or vectors (SplitMix64's finaliser)."""
    bits = key + (index + 1) * GOLDEN
    bits = (bits ^ ((bits >> 30) & (2**34 - 1))) * _MULTIPLIERS[0]
    bits = (bits ^ ((bits >> 27) & (2**37 - 1))) * _MULTIPLIERS[1]
    return bits ^ ((bits >> 31) & (2**33 - 1))


def hashed(seed: int, purpose: int, indices: Any) -> np.ndarray:
    """`mix` outside kernels: a non-negative int64 for each index."""
    key = mix(np.array([seed], np.int64), np.array([purpose], np.int64))
    return mix(key, np.asarray(indices, np.int64)) & (2**63 - 1)


def uniform(seed: int, purpose: int, indices: Any) -> np.ndarray:
    return (hashed(seed, purpose, indices) >> 31) * UNIT
