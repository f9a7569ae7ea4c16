"""Where to cut one column into bins."""

import numpy as np

from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Float64s, Int64s

FEWEST_LIGHT_BINS = 32


@kernel
def _count_runs(ordered: Float64s, values: Float64s, counts: Int64s) -> int:
    last, previous = -1, np.nan
    for i in range(len(ordered)):
        last += ordered[i] != previous
        previous = ordered[i]
        values[last] = previous + 0.0  # -0.0 and 0.0 are one value
        counts[last] += 1
    return last + 1


@kernel
def _choose_cuts(counts: Int64s, n_rows: int, max_bins: int, min_size: int, cuts: Int64s) -> int:
    """Equal-frequency bins, in which a value common enough to fill a bin gets its own.

    Writes the index of each bin's last value, except the last bin's, and returns how many.
    """
    common = 1 if len(counts) <= max_bins else (n_rows + max_bins - 1) // max_bins
    light_rows, light_bins = n_rows, max_bins
    for i in range(len(counts)):
        if counts[i] >= common:
            light_rows -= counts[i]
            light_bins -= 1
    if common > 1:  # a column that is mostly one value needs fewer bins, and each slows the search
        light_bins = min(light_bins, max(FEWEST_LIGHT_BINS, 4 * max_bins * light_rows // n_rows))
    n_cuts, filled, light_filled, remaining = 0, 0, 0, n_rows
    for i in range(len(counts) - 1):
        filled += counts[i]
        remaining -= counts[i]
        is_common = counts[i] >= common
        light_filled += 0 if is_common else counts[i]
        is_full = light_filled * light_bins >= light_rows and light_bins > 1
        ends_early = counts[i + 1] >= common and 2 * light_filled * light_bins >= light_rows
        if (is_common or is_full or ends_early) and filled >= min_size and remaining >= min_size:
            cuts[n_cuts] = i
            n_cuts += 1
            if n_cuts == max_bins - 1:
                break
            light_rows -= light_filled
            light_bins -= 0 if is_common else 1
            filled, light_filled = 0, 0
    return n_cuts


def distinct_values(values: np.ndarray, n_zeros: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The ascending values other than NaN, with their counts; sparse columns add `n_zeros`."""
    ordered = np.sort(np.append(values, 0.0) if n_zeros else values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)].astype(np.float64, copy=False)
    distinct, counts = np.empty(len(ordered)), np.zeros(len(ordered), np.int64)
    size = _count_runs(ordered, distinct, counts)
    if n_zeros:
        counts[np.searchsorted(distinct[:size], 0.0)] += n_zeros - 1
    return distinct[:size], counts[:size]


def bin_edges(
    values: np.ndarray, counts: np.ndarray, max_bins: int, min_size: int, midway: bool
) -> np.ndarray:
    """Each edge is at least the last value of its bin and below the first of the next."""
    cuts = np.empty(min(max_bins, len(values)), np.int64)
    cuts = cuts[: _choose_cuts(counts, counts.sum(), max_bins, min_size, cuts)]
    below, above = values[cuts], values[cuts + 1]
    if not midway:
        return below
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)
