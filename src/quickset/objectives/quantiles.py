"""Weighted quantiles, which are the leaf values of the absolute and quantile losses.

A quantile is the least value at which the cumulative weight reaches its share, or the midpoint
to the next value where it meets that share exactly. Weights are whole numbers, so the answer is
the same whether one thread selects it or workers narrow it down together.
"""

import numpy as np

from quickset.runtime.communicator import Communicator

WEIGHT_BITS = 52  # whole weights and all their sums are exact in float64
DIGIT_BITS = 8


def whole_weights(weights: np.ndarray, peak: float, count_bits: int) -> np.ndarray:
    return np.ceil(np.ldexp(weights, WEIGHT_BITS - count_bits - exponent_of(peak)))


def exponent_of(peak: float) -> int:
    """The least e with peak <= 2**e."""
    return int(np.frexp(np.nextafter(peak, 0))[1])


def group_quantiles(
    values: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    n_groups: int,
    level: float,
    communicator: Communicator,
) -> np.ndarray:
    """Each group's quantile over all workers' rows, found one byte of its bits at a time."""
    bits = (values + 0.0).view(np.int64)
    keys = (bits ^ ((bits >> 63) | np.int64(-(2**63)))).view(np.uint64)
    wanted = level * communicator.sum(np.bincount(groups, weights, n_groups).astype(np.int64))
    # Both ends of an exact hit are followed at once: `n_groups` lower ones, then the upper.
    keys, weights = np.tile(keys, 2), np.tile(weights, 2)
    groups, wanted = np.concatenate([groups, groups + n_groups]), np.tile(wanted, 2)
    is_upper, everyone = np.arange(2 * n_groups) >= n_groups, np.arange(2 * n_groups)
    found = np.zeros(2 * n_groups, np.uint64)
    for shift in range(64 - DIGIT_BITS, -1, -DIGIT_BITS):
        digits = (keys >> np.uint64(shift)).astype(np.uint8)
        counted = np.bincount((groups << DIGIT_BITS) + digits, weights, 2 * n_groups << DIGIT_BITS)
        cells = communicator.sum(counted.astype(np.int64)).reshape(2 * n_groups, -1)
        through = cells.cumsum(axis=1)
        passed = np.where(is_upper[:, None], through > wanted[:, None], through >= wanted[:, None])
        chosen = passed.argmax(axis=1)
        wanted -= (through - cells)[everyone, chosen]
        found |= chosen.astype(np.uint64) << np.uint64(shift)
        kept = digits == chosen[groups]
        keys, weights, groups = keys[kept], weights[kept], groups[kept]
    signed = found.view(np.int64)
    ends = (signed ^ ((~signed >> 63) | np.int64(-(2**63)))).view(np.float64)
    return np.nan_to_num(0.5 * (ends[:n_groups] + ends[n_groups:]))


def quantile_of(
    values: np.ndarray, weights: np.ndarray | None, level: float, communicator: Communicator
) -> float:
    whole = np.ones(len(values))
    if weights is not None:
        whole = whole_weights(
            weights, communicator.peak(weights), communicator.count(len(values)).bit_length()
        )
    return float(
        group_quantiles(values, whole, np.zeros(len(values), int), 1, level, communicator)[0]
    )
