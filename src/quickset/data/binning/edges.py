"""Where to cut columns into bins. The kernels take many columns at once, as a table may be wide."""

from collections.abc import Sequence

import numpy as np

from quickset.runtime.jit.intrinsics import view
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s, Int64s, Struct

FEWEST_LIGHT_BINS = 32


class Tallies(Struct):
    """Several columns' ascending distinct values other than NaN, end to end, and their counts."""

    values: Float64s
    counts: Int64s
    starts: Int64s  # of each column, then the end


class Cuts(Struct):
    """Each edge is at least the last value of its bin and below the first of the next."""

    edges: Float64s
    starts: Int64s
    # For each column:
    n_present: Int64s  # rows that have a value
    commonest: Int64s  # the place in the tallies of the first value that most rows have
    edges_below: Int64s  # that value


def tally(columns: Sequence[np.ndarray], n_rows: int) -> Tallies:
    """A column of fewer than `n_rows` values is sparse, and the rest are zeros."""
    n_zeros = np.array([n_rows - len(column) for column in columns], np.int64)
    ordered = [np.sort(c if len(c) == n_rows else np.append(c, 0.0)) for c in columns]
    values = np.concatenate(ordered, dtype=np.float64)
    starts = np.cumsum([0, *map(len, ordered)], dtype=np.int64)
    tallies = Tallies(values=values, counts=np.zeros(len(values), np.int64), starts=starts)
    _count_runs(tallies, n_zeros)
    return tallies


def one_tally(values: np.ndarray, counts: np.ndarray) -> Tallies:
    return Tallies(values=values, counts=counts, starts=np.array([0, len(values)], np.int64))


def cut(tallies: Tallies, max_bins: int, min_size: int, midway: bool) -> Cuts:
    n_columns = len(tallies.starts) - 1
    n_present, commonest, edges_below = np.zeros((3, n_columns), np.int64)
    cuts = Cuts(
        edges=np.empty(min(max_bins * n_columns, tallies.starts[-1])),
        starts=np.zeros(n_columns + 1, np.int64),
        n_present=n_present,
        commonest=commonest,
        edges_below=edges_below,
    )
    _cut_columns(tallies, max_bins, min_size, midway, cuts)
    cuts.edges = cuts.edges[: cuts.starts[-1]].copy()
    return cuts


def bin_edges(
    values: np.ndarray, counts: np.ndarray, max_bins: int, min_size: int, midway: bool
) -> np.ndarray:
    """Of one column, from its ascending distinct values and their counts."""
    return cut(one_tally(values, counts), max_bins, min_size, midway).edges


@kernel
def _count_runs(tallies: Tallies, n_zeros: Int64s) -> None:
    """In place, from sorted columns in which one zero stands for `n_zeros`."""
    values, counts, starts, last, start = tallies.values, tallies.counts, tallies.starts, -1, 0
    for column in range(len(n_zeros)):
        previous, stop, more_zeros = np.nan, starts[column + 1], max(0, n_zeros[column] - 1)
        for i in range(start, stop):
            value = values[i]
            if value != value:
                break
            last += value != previous
            counts[last] += 1 + (more_zeros if value == 0 and previous != 0 else 0)
            values[last] = previous = value + 0.0  # -0.0 and 0.0 are one value
        start, starts[column + 1] = stop, last + 1


@inline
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


@kernel
def _cut_columns(tallies: Tallies, max_bins: int, min_size: int, midway: int, cuts: Cuts) -> None:
    for column in range(len(cuts.n_present)):
        start, stop = tallies.starts[column], tallies.starts[column + 1]
        values, counts = tallies.values[start:stop], tallies.counts[start:stop]
        n_rows = commonest = most = 0
        for i in range(len(counts)):
            n_rows += counts[i]
            if counts[i] > most:
                commonest, most = i, counts[i]
        edges = cuts.edges[cuts.starts[column] :]
        places = view(edges, np.int64)  # each is replaced by its edge
        n_cuts = _choose_cuts(counts, n_rows, max_bins, min_size, places)
        for i in range(n_cuts):
            below, above = values[places[i]], values[places[i] + 1]
            cuts.edges_below[column] += places[i] < commonest
            middle = below / 2 + above / 2
            edges[i] = middle if midway and below <= middle and middle < above else below
        cuts.starts[column + 1] = cuts.starts[column] + n_cuts
        cuts.n_present[column], cuts.commonest[column] = n_rows, start + commonest
