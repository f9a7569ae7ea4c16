"""exp and log on vectors of float64.

The C library's are scalar and differ between systems in the last bit. These use only IEEE
arithmetic in a fixed order, so that every machine trains the same model.
"""

import math

import numpy as np

from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.target import has_feature
from quickset.runtime.jit.vectors import Vector, convert, reinterpret, where

# Adding this rounds to a whole number, which then stands in the low bits; AVX2 has no
# instruction that converts between int64 and float64.
ROUNDER = 1.5 * 2.0**52
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))
_CAN_CONVERT = has_feature("avx512dq") or has_feature("neon")
LN2_HIGH, LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
LOG2_E = 1.4426950408889634
EXP_LIMIT = 700.0
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
LOG_SERIES = tuple(2 / power for power in range(19, 0, -2))


@inline
def nearest_integer(x: Vector) -> Vector:
    """As int64, for magnitudes under 2**51."""
    return reinterpret(x + ROUNDER, np.int64) - ROUNDER_BITS


@inline
def exact_float(n: Vector) -> Vector:
    """int64 as float64, for magnitudes under 2**51."""
    if _CAN_CONVERT:
        return convert(n, np.float64)
    return reinterpret(n + ROUNDER_BITS, np.float64) - ROUNDER


@inline
def exp(x: Vector) -> Vector:
    """Saturates at exp(-700) and exp(700), so that results are finite and never subnormal."""
    x = min(max(x, -EXP_LIMIT), EXP_LIMIT)
    shifted = x * LOG2_E + ROUNDER
    twos = shifted - ROUNDER
    rest = x - twos * LN2_HIGH - twos * LN2_LOW
    series = rest * 0.0
    for coefficient in EXP_SERIES:
        series = series * rest + coefficient
    return series * reinterpret((reinterpret(shifted, np.int64) + 1023) << 52, np.float64)


@inline
def log(x: Vector) -> Vector:
    """For positive finite x; zero gives about -709."""
    bits = reinterpret(x, np.int64)
    mantissa = reinterpret((bits & (2**52 - 1)) | (1023 << 52), np.float64)
    is_high = mantissa > 1.4142135623730951
    twos = exact_float(bits >> 52) - where(is_high, 1022.0, 1023.0)
    mantissa = where(is_high, mantissa * 0.5, mantissa)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = ratio * 0.0
    for coefficient in LOG_SERIES:
        series = series * (ratio * ratio) + coefficient
    return twos * LN2_HIGH + (twos * LN2_LOW + ratio * series)
