"""Summing nodes' rows into histograms.

A task takes one job, one panel and a run of blocks. It adds packed words in the thread's own
cells, which stay in cache, and flushes them into wide cumulative planes before a field can
overflow. Whoever completes a panel's histogram scans it at once.
"""

import numpy as np

from quickset.data.panels import LANES
from quickset.runtime.intrinsics import atomic_add, atomic_read, call, copy_items, view
from quickset.runtime.kernels import inline, kernel
from quickset.runtime.memory import Int64s, UInt32s
from quickset.runtime.team import wait_a_moment
from quickset.runtime.vectors import load, splat, store
from quickset.training.accumulation import LOOK_AHEAD
from quickset.training.state import WORD_COUNT_BITS, WORD_ROWS, Engine, Panel, Search
from quickset.training.sums import part_of, rows_of

LISTED_ROWS = WORD_ROWS + 1 + LOOK_AHEAD


@inline
def _fill_common_bins(panel: Panel, cells: Int64s, tile: int) -> None:
    """In a sparse panel, each feature's common bin holds what its other bins do not."""
    rest = splat(cells[panel.n_cells], 8)
    for i in range(panel.tile_starts[tile], panel.tile_starts[tile + 1], LANES):
        rest -= load(cells, i, 8)
    for lane in range(LANES):
        cells[panel.common_cells[tile * LANES + lane]] += rest[lane]


@inline
def _flush(engine: Engine, panel: Panel, cells: Int64s, out: Int64s, step: int, adds: int) -> None:
    """Unpack pass number `step` into the planes of `out`, leaving the cells zero."""
    units, n_cells = engine.units, panel.n_cells
    count_bits, h_per_row = units.count_bits, -units.h_is_count
    is_weight = engine.search.n_planes == 3 and step == units.n_passes - 1
    g_shift = units.g_shift if step == 0 else 0 if is_weight else 63
    high, low = out[2 * n_cells if is_weight else 0 :], out[n_cells:]
    has_high, has_low, low_mask = g_shift < 63, g_shift > 0, ~(-1 << g_shift)
    for tile in range(len(panel.tile_starts) - 1):
        if len(panel.row_starts):
            _fill_common_bins(panel, cells, tile)
        running = splat(0, 8)
        for i in range(panel.tile_starts[tile], panel.tile_starts[tile + 1], LANES):
            running += load(cells, i, 8)
            store(cells, i, splat(0, 8))
            if has_high:
                g = running >> g_shift
                store(high, i, g + load(high, i, 8) if adds else g)
            if has_low:
                n = running & WORD_ROWS
                h = ((running & low_mask) >> WORD_COUNT_BITS) + (n & h_per_row)
                hc = (h << count_bits) + n
                store(low, i, hc + load(low, i, 8) if adds else hc)
    cells[n_cells] = 0


@kernel
def sum_rows(
    engine: Engine, panel: Panel, listed: UInt32s, out: Int64s, adds: int, thread: int
) -> None:
    """Write, or add to `out`, the histogram of up to WORD_ROWS rows."""
    rows, cells = engine.rows, part_of(engine.search.packed, thread, engine.board.n_threads)
    for step in range(engine.units.n_passes):
        call(panel.accumulate, panel, listed, rows.words[step * rows.stride :], cells)
        _flush(engine, panel, cells, out, step, adds)


@inline
def histogram_of(search: Search, slot: int, panel: Panel) -> Int64s:
    start = (slot * search.n_cells + panel.first_cell) * search.n_planes
    return search.slots[start : start + panel.n_cells * search.n_planes]


@inline
def own_histogram(engine: Engine, thread: int, panel: Panel) -> Int64s:
    mine = part_of(engine.search.merging, thread, engine.board.n_threads)
    return mine[: panel.n_cells * engine.search.n_planes]


@kernel
def build(engine: Engine, task: int, thread: int) -> None:
    search, rows, n_threads = engine.search, engine.rows, engine.board.n_threads
    piece, panel_index = task // len(search.panels), task % len(search.panels)
    job_index, part = search.tasks[2 * piece], search.tasks[2 * piece + 1]
    job, panel = search.jobs[job_index], search.panels[panel_index]
    histogram = histogram_of(search, engine.tree.nodes[job.built].slot, panel)
    out = own_histogram(engine, thread, panel) if job.n_parts > 1 or job.is_fleeting else histogram
    listed = view(part_of(search.listed_rows, thread, n_threads), np.uint32)
    n_listed = n_sums = 0
    for block in range(
        part * rows.n_blocks // job.n_parts, (part + 1) * rows.n_blocks // job.n_parts
    ):
        waiting = rows_of(engine, 2 * block, job.built)
        while len(waiting):
            if n_listed == WORD_ROWS:
                call(
                    engine.steps.sum_rows,
                    engine,
                    panel,
                    listed[: n_listed + LOOK_AHEAD],
                    out,
                    n_sums,
                    thread,
                )
                n_listed, n_sums = 0, 1
            taken = min(WORD_ROWS - n_listed, len(waiting))
            for i in range(taken):
                listed[n_listed + i] = block * rows.block_size + waiting[i]
            n_listed, waiting = n_listed + taken, waiting[taken:]
    call(engine.steps.sum_rows, engine, panel, listed[: n_listed + LOOK_AHEAD], out, n_sums, thread)

    pair, turn = job_index * len(search.panels) + panel_index, 1
    if job.n_parts > 1:
        turn, spins = atomic_add(search.gates, 2 * pair, 1), 0
        while atomic_read(search.gates, 2 * pair + 1) < turn - 1:
            spins = wait_a_moment(engine.board, spins)
        if turn == 1:
            copy_items(histogram, out)
        else:
            for i in range(0, len(out), 8):
                store(histogram, i, load(histogram, i, 8) + load(out, i, 8))
        atomic_add(search.gates, 2 * pair + 1, 1)
        if turn == job.n_parts:
            search.gates[2 * pair] = search.gates[2 * pair + 1] = 0
    if turn == job.n_parts and not engine.steps.exchange:
        call(engine.steps.scan, engine, pair, thread)
