"""Finding each value's place among ascending edges."""

from collections.abc import Sequence

import numpy as np

from quickset.data.matrix import Matrix
from quickset.runtime.threads import map_threads


def bin_columns(
    matrix: Matrix,
    columns: Sequence[int] | np.ndarray,
    edges: Sequence[np.ndarray],
    out: np.ndarray,
    first_row: int,
    n_threads: int,
) -> None:
    """out[k, first_row + i] = 0 for NaN, else 1 + the number of edges[k] below the value."""

    def one(k: int) -> None:
        values = matrix.column(int(columns[k])).astype(np.float64)
        bins = np.searchsorted(edges[k], values) + 1
        out[k, first_row : first_row + len(matrix)] = np.where(np.isnan(values), 0, bins)

    map_threads(one, range(len(columns)), n_threads)
