"""How the values of some columns are spread: counts by decile, or for a category by level."""

from dataclasses import dataclass

import numpy as np

N_BINS = 10


@dataclass(frozen=True, eq=False)
class ColumnCounts:
    """Bin b ends at edges[b], inclusive. Ties make fewer than ten bins, and the rest are empty.

    The rows that no bin or level counts were missing.
    """

    n_rows: int
    edges: np.ndarray  # float64 (columns, 9), padded with infinity
    counts: np.ndarray  # int64 (columns, 10); zeros for a category
    level_starts: np.ndarray  # int64 (columns + 1): each column's part of `level_counts`
    level_counts: np.ndarray  # int64

    @classmethod
    def blank(cls, n_rows: int, n_levels: list[int]) -> "ColumnCounts":
        """For columns with so many levels; a column that is no category has none."""
        starts = np.add.accumulate([0, *n_levels], dtype=np.int64)
        edges = np.full((len(n_levels), N_BINS - 1), np.inf)
        counts = np.zeros((len(n_levels), N_BINS), np.int64)
        return cls(n_rows, edges, counts, starts, np.zeros(starts[-1], np.int64))

    def of_levels(self, column: int) -> np.ndarray:
        return self.level_counts[self.level_starts[column] : self.level_starts[column + 1]]

    def missing_counts(self) -> np.ndarray:
        at_levels = np.diff(np.append(0, self.level_counts.cumsum())[self.level_starts])
        return self.n_rows - at_levels - self.counts.sum(axis=1)
