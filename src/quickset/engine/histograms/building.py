"""Summing nodes' rows into histograms.

A task takes one job, one panel and a run of blocks. It adds packed words in the thread's own
cells, which stay in cache, and flushes them into cumulative planes before a field can
overflow. Whoever completes a panel's histogram scans it at once.
"""

import numpy as np

from quickset.data.binning.panels import TILE_LANES
from quickset.engine.histograms.accumulation import LOOK_AHEAD
from quickset.engine.histograms.layout import histogram_of, own_histogram
from quickset.engine.state import WORD_COUNT_BITS, WORD_ROWS, Engine, Job, Panel
from quickset.engine.sums import FETCH_BYTES, fetch_ahead, part_of, range_index, rows_of
from quickset.runtime.jit.intrinsics import (
    atomic_add,
    atomic_read,
    call,
    copy_items,
    optimization_barrier,
    prefetch,
    view,
)
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Int64s, UInt32s
from quickset.runtime.jit.vectors import convert, load, splat, store
from quickset.runtime.team import wait_a_moment

LISTED_ROWS = WORD_ROWS + 1 + LOOK_AHEAD


@inline
def _flush_packed(panel: Panel, cells: Int64s, out: Int64s) -> None:
    for tile in range(len(panel.tile_starts) - 1):
        running = splat(0, 8)
        for i in range(panel.tile_starts[tile], panel.tile_starts[tile + 1], TILE_LANES):
            running += load(cells, i, 8)
            store(cells, i, splat(0, 8))
            store(out, i, running)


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
        running = splat(0, 8)
        for i in range(panel.tile_starts[tile], panel.tile_starts[tile + 1], TILE_LANES):
            running += load(cells, i, 8)
            store(cells, i, splat(0, 8))
            if has_high:
                fetch_ahead(high, i)
                g = running >> g_shift
                store(high, i, g + load(high, i, 8) if adds else g)
            if has_low:
                fetch_ahead(low, i)
                n = running & WORD_ROWS
                h = ((running & low_mask) >> WORD_COUNT_BITS) + (n & h_per_row)
                hc = (h << count_bits) + n
                store(low, i, hc + load(low, i, 8) if adds else hc)


@kernel
def sum_rows(
    engine: Engine, panel: Panel, listed: UInt32s, out: Int64s, adds: int, thread: int
) -> None:
    """Write, or add to `out`, the histogram of up to WORD_ROWS rows."""
    rows, cells = engine.rows, part_of(engine.search.packed, thread, engine.board.n_threads)
    for step in range(engine.units.n_passes):
        call(panel.accumulate, panel, listed, rows.words[step * rows.stride :], cells)
        if panel.finish:
            call(panel.finish, panel, cells)
        if len(out) == panel.n_cells:
            _flush_packed(panel, cells, out)
        else:
            _flush(engine, panel, cells, out, step, adds)


@inline
def _sum_part(engine: Engine, job: Job, part: int, panel: Panel, out: Int64s, thread: int) -> None:
    """List the part's rows across blocks, so that prefetching never has to start afresh."""
    rows, sum_rows = engine.rows, engine.steps.sum_rows
    listed = view(part_of(engine.search.listed_rows, thread, engine.board.n_threads), np.uint32)
    first_block, count, adds = part * rows.n_blocks // job.n_parts, 0, 0
    for block in range(first_block, (part + 1) * rows.n_blocks // job.n_parts):
        at, first = range_index(engine, 2 * block, job.built), block * rows.block_size
        start, stop = first + rows.ranges[at], first + rows.ranges[at + 1]
        if block + 1 < rows.n_blocks:
            following = rows_of(engine, 2 * block + 2, job.built)
            for i in range(0, min(stop - start, FETCH_BYTES // 2), 32):
                prefetch(following, i)
        while start < stop:
            if count == WORD_ROWS:
                call(sum_rows, engine, panel, listed[: count + LOOK_AHEAD], out, adds, thread)
                count, adds = 0, 1
            taken = min(WORD_ROWS - count, stop - start)
            for i in range(0, taken, 32):
                optimization_barrier()
                fetch_ahead(rows.order, start + i)
                store(
                    listed, count + i, convert(load(rows.order, start + i, 32), np.uint32) + first
                )
            count, start = count + taken, start + taken
    call(sum_rows, engine, panel, listed[: count + LOOK_AHEAD], out, adds, thread)


@kernel
def build(engine: Engine, task: int, thread: int) -> None:
    search = engine.search
    piece, panel_index = task // len(search.panels), task % len(search.panels)
    job_index, part = search.tasks[2 * piece], search.tasks[2 * piece + 1]
    job, panel = search.jobs[job_index], search.panels[panel_index]
    node = engine.tree.nodes[job.built]
    histogram = histogram_of(search, node, panel)
    out = own_histogram(engine, thread) if job.n_parts > 1 or job.skips_store else histogram
    out = out[: node.format.n_planes * panel.n_cells]
    _sum_part(engine, job, part, panel, out, thread)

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
