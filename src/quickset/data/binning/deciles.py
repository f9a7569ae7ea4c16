"""Filling `ColumnCounts` from tallies of distinct values."""

import math

import numpy as np

from quickset.data.binning.counts import N_BINS, ColumnCounts
from quickset.data.binning.edges import Tallies, tally
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s, Int64s

SCORE_BITS = 20  # below the largest leaf


def fill(counts: ColumnCounts, first: int, found: Tallies) -> None:
    """The tallies are those of the columns from `first` on."""
    _count(found, first, counts.edges, counts.counts, counts.level_starts, counts.level_counts)


def score_counts(sums: np.ndarray, leaves: np.ndarray) -> ColumnCounts:
    """Of sums of trees, (outputs, rows). They are rounded, so that their last bits do not count."""
    largest = max(leaves.max(initial=0), -leaves.min(initial=0)) or 1.0
    unit = math.ldexp(1.0, max(math.frexp(largest)[1] - SCORE_BITS, -1000))
    counts = ColumnCounts.blank(sums.shape[1], [0] * len(sums))
    fill(counts, 0, tally(list(np.rint(sums / unit) * unit), sums.shape[1]))
    return counts


@inline
def _count_deciles(values: Float64s, counts: Int64s, edges: Float64s, sizes: Int64s) -> None:
    """A value belongs to the decile that holds the middle of its rows."""
    total = 0
    for i in range(len(counts)):
        total += counts[i]
    below, counted, n_edges, next_decile = 0, 0, 0, 0
    for i in range(len(counts)):
        middle = N_BINS * (2 * below + counts[i])
        if middle >= next_decile:
            next_decile = (middle // (2 * total) + 1) * 2 * total
            if i:
                edge = values[i - 1] / 2 + values[i] / 2
                edges[n_edges] = edge if values[i - 1] <= edge < values[i] else values[i - 1]
                sizes[n_edges] = below - counted
                counted, n_edges = below, n_edges + 1
        below += counts[i]
    sizes[n_edges] = below - counted


@kernel
def _count(
    found: Tallies, first: int, edges: Float64s, sizes: Int64s, level_starts: Int64s, levels: Int64s
) -> None:
    for place in range(len(found.starts) - 1):
        start, stop, column = found.starts[place], found.starts[place + 1], first + place
        values, counts = found.values[start:stop], found.counts[start:stop]
        own = levels[level_starts[column] : level_starts[column + 1]]
        if len(own):
            for i in range(len(values)):
                if values[i] >= 0 and values[i] < len(own):  # an import's code for unseen is not
                    own[int(values[i])] = counts[i]
        else:
            _count_deciles(values, counts, edges[column * (N_BINS - 1) :], sizes[column * N_BINS :])
