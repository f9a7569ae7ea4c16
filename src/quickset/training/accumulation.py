"""Adding listed rows' words to a panel's cells, which is most of a large fit's time.

A core stores to one cache line a cycle, so each cell costs that at best; the loops keep
everything else out of its way. `rows` runs on for LOOK_AHEAD items, which are only prefetched.
"""

from functools import cache
from typing import Any

import numpy as np

from quickset.data.panels import LANES
from quickset.runtime.intrinsics import as_written, prefetch, view
from quickset.runtime.kernels import Kernel, inline, kernel
from quickset.runtime.memory import Int64s, UInt32s
from quickset.training.state import Panel

LEAD = 32  # rows between a prefetch and its use, in a full panel
LOOK_AHEAD = 2 * LEAD


@inline
def _add_tile(tile: Int64s, codes: Any, n_lanes: int, word: int) -> bool:
    """Says whether more lanes follow this tile's."""
    for lane in range(LANES):
        tile[np.int64(codes[lane]) * LANES + lane] += word
        if n_lanes == lane + 1:
            return False
    return True


@cache
def dense_accumulator(code_size: int) -> Kernel:
    code_type = {1: np.uint8, 2: np.uint16, 4: np.uint32}[code_size]

    @kernel
    def accumulate(panel: Panel, rows: UInt32s, words: Int64s, cells: Int64s) -> None:
        codes, width, n_lanes = view(panel.codes, code_type), panel.width, len(panel.features)
        starts, last = panel.tile_starts, len(panel.tile_starts) - 1
        second, third = cells[starts[1] :], cells[starts[min(2, last)] :]
        fourth, lead = cells[starts[min(3, last)] :], LEAD if last > 2 else 2 * LEAD
        for i in range(min(lead, len(rows) - LOOK_AHEAD)):
            as_written()
            prefetch(codes, rows[i] * width)
            prefetch(words, rows[i])
        while len(rows) > LOOK_AHEAD:
            prefetch(codes, rows[lead] * width)
            prefetch(words, rows[lead])
            word, row, rows = words[rows[0]], codes[rows[0] * width :], rows[1:]
            if (
                _add_tile(cells, row, n_lanes, word)
                and _add_tile(second, row[LANES:], n_lanes - LANES, word)
                and _add_tile(third, row[2 * LANES :], n_lanes - 2 * LANES, word)
            ):
                _add_tile(fourth, row[3 * LANES :], n_lanes - 3 * LANES, word)

    return accumulate


@kernel
def accumulate_sparse(panel: Panel, rows: UInt32s, words: Int64s, cells: Int64s) -> None:
    """Leaves out each feature's common bin, and adds every word to the cell after the panel's."""
    starts, entries, whole = panel.row_starts, view(panel.codes, np.uint32), 0
    for i in range(len(rows) - LOOK_AHEAD):
        prefetch(starts, rows[i + 2 * LEAD])
        prefetch(words, rows[i + LEAD])
        prefetch(entries, starts[rows[i + LEAD]])
        word, row = words[rows[i]], np.int64(rows[i])
        whole += word
        for entry in range(starts[row], starts[row + 1]):
            as_written()
            cells[entries[entry]] += word
    cells[panel.n_cells] = whole
