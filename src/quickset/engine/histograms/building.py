"""Summing nodes' rows into histograms.

A task takes one job, one panel and every so many blocks. It adds packed words in the thread's own
cells, which stay in cache, and flushes them into cumulative planes before a field can
overflow.
"""

from collections.abc import Callable
from typing import Self

import numpy as np

from quickset.data.binning.bundles import MOST_CODES
from quickset.data.binning.panels import TILE_LANES
from quickset.engine.batch import Batch, Job
from quickset.engine.histograms.layout import Histograms, histogram_of, own_histogram, panel_of
from quickset.engine.panels import LOOK_AHEAD, Panel
from quickset.engine.quantization import WORD_COUNT_BITS, WORD_ROWS, Quantization
from quickset.engine.rows import FETCH_BYTES, BlockedRows, Blocks, claim_ahead, fetch_ahead, part_of
from quickset.engine.tree import NONE, NodeRows, Tree, range_index, rows_of
from quickset.runtime.jit.intrinsics import (
    atomic_add,
    atomic_read,
    copy_items,
    optimization_barrier,
    prefetch,
    view,
)
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Int64s, Struct, UInt32s
from quickset.runtime.jit.vectors import convert, load, splat, store
from quickset.runtime.team import wait_a_moment

LISTED_ROWS = WORD_ROWS + 1 + LOOK_AHEAD
BUNDLE_CELLS = 2 * MOST_CODES * TILE_LANES  # a panel has room for two bundles of several tiles
ROWS_PER_PART = 1500  # with fewer, handing work to another thread costs more than it saves
PARTS_PER_THREAD = 4
ROWS_TO_BALANCE = 50_000
# A tall, narrow table is bound by memory, since nodes share cache lines but read them in turn.
# Its blocks are therefore taken in waves, a few for each thread, and all jobs read one wave first.
WAVE_BLOCKS, MOST_WAVE_CELLS = 4, 2**12


class HistogramBuilder(Struct):
    blocks: Blocks
    tree: Tree
    node_rows: NodeRows
    units: Quantization
    batch: Batch
    histograms: Histograms  # the result
    may_skip_store: int
    n_waves: int
    parts: Int64s  # pairs of job and part
    gates: Int64s  # (jobs, panels, 2): parts that have arrived, and been merged
    listed_rows: Int64s  # for each thread, like the next
    cells: Int64s
    build: Callable[[Self, int, int], int]
    sum_rows: Callable[[Self, Panel, UInt32s, Int64s, int, int], None]


def make_builder(
    rows: BlockedRows,
    tree: Tree,
    node_rows: NodeRows,
    units: Quantization,
    batch: Batch,
    histograms: Histograms,
    may_skip_store: bool,
) -> HistogramBuilder:
    """It `may_skip_store` if each histogram is scanned at once, by the thread that completes it."""
    panels, most_jobs = histograms.panels, len(batch.jobs)
    n_waves = rows.blocks.count // (WAVE_BLOCKS * rows.n_threads)
    most_parts = 2 * (most_jobs + PARTS_PER_THREAD * rows.n_threads)
    return HistogramBuilder(
        blocks=rows.blocks,
        tree=tree,
        node_rows=node_rows,
        units=units,
        batch=batch,
        histograms=histograms,
        may_skip_store=may_skip_store,
        parts=np.zeros(2 * (most_parts + rows.total_rows // ROWS_PER_PART), np.int64),
        n_waves=n_waves if n_waves > 1 and histograms.n_cells <= MOST_WAVE_CELLS else 0,
        gates=np.zeros(2 * most_jobs * histograms.n_panels, np.int64),
        listed_rows=rows.per_thread(LISTED_ROWS // 2),
        cells=rows.per_thread(int(panels["n_cells"].max()) + BUNDLE_CELLS),
        build=_build,
        sum_rows=_sum_rows,
    )


@inline
def _list_parts(stage: HistogramBuilder, job: int, first: int, count: int, n_listed: int) -> int:
    """`count` parts from `first`, turned so that each falls to the thread whose blocks it has."""
    for at in range(n_listed, n_listed + count):
        stage.parts[2 * at], stage.parts[2 * at + 1] = job, first + at % count
    return n_listed + count


@inline
def plan_tasks(stage: HistogramBuilder) -> int:
    """Cut large jobs into parts, and list them first, so that threads finish together.

    Returns the number of tasks.
    """
    batch, nodes, n_threads = stage.batch, stage.tree.nodes, stage.blocks.board.n_threads
    n_rows, n_panels, n_parts = 1, stage.histograms.n_panels, 0
    for index in range(batch.n_jobs):
        n_rows += nodes[batch.jobs[index].built].count
        batch.jobs[index].n_parts = 0
    in_waves = stage.n_waves * n_threads
    for wave in range(stage.n_waves if batch.n_jobs > 1 else 0):
        for index in range(batch.n_jobs):
            job = batch.jobs[index]
            if nodes[job.built].count >= in_waves * ROWS_PER_PART:
                job.n_parts, job.skips_store = in_waves, 0
                n_parts = _list_parts(stage, index, wave * n_threads, n_threads, n_parts)
    wanted = n_threads * (PARTS_PER_THREAD if n_rows > ROWS_TO_BALANCE else 1)
    for wants_large in range(1, -1, -1):
        for index in range(batch.n_jobs):
            job = batch.jobs[index]
            node = nodes[job.built]
            if job.n_parts or (wants_large and node.count * batch.n_jobs < n_rows):
                continue
            parts = int(node.count / n_rows * wanted / n_panels + 0.7) if n_threads > 1 else 1
            parts = max(1, min(parts, min(stage.blocks.count, node.count // ROWS_PER_PART)))
            job.n_parts = parts - parts % n_threads if parts > n_threads else parts
            is_last = stage.histograms.by_node != 0 or node.depth + 1 == stage.tree.max_depth
            job.skips_store = is_last and job.n_parts == 1 and stage.may_skip_store != 0
            n_parts = _list_parts(stage, index, 0, job.n_parts, n_parts)
    return n_parts * n_panels


@inline
def _flush_packed(panel: Panel, cells: Int64s, out: Int64s) -> None:
    for tile in range(len(panel.tile_starts) - 1):
        running = splat(0, 8)
        for i in range(panel.tile_starts[tile], panel.tile_starts[tile + 1], TILE_LANES):
            running += load(cells, i, 8)
            store(cells, i, splat(0, 8))
            claim_ahead(out, i)
            store(out, i, running)


@inline
def _flush(
    units: Quantization, panel: Panel, cells: Int64s, out: Int64s, index: int, adds: int
) -> None:
    """Unpack pass number `index` into the planes of `out`, leaving the cells zero."""
    n_cells = panel.n_cells
    count_bits, h_per_row = units.count_bits, -units.h_is_count
    is_weight = units.wide.n_planes == 3 and index == units.n_passes - 1
    g_shift = units.g_shift if index == 0 else 0 if is_weight else 63
    high, low = out[2 * n_cells if is_weight else 0 :], out[n_cells:]
    has_high, has_low, low_mask = g_shift < 63, g_shift > 0, ~(-1 << g_shift)
    for tile in range(len(panel.tile_starts) - 1):
        running = splat(0, 8)
        for i in range(panel.tile_starts[tile], panel.tile_starts[tile + 1], TILE_LANES):
            running += load(cells, i, 8)
            store(cells, i, splat(0, 8))
            if has_high:
                claim_ahead(high, i)
                g = running >> g_shift
                store(high, i, g + load(high, i, 8) if adds else g)
            if has_low:
                claim_ahead(low, i)
                n = running & WORD_ROWS
                h = ((running & low_mask) >> WORD_COUNT_BITS) + (n & h_per_row)
                hc = (h << count_bits) + n
                store(low, i, hc + load(low, i, 8) if adds else hc)


@kernel
def _sum_rows(
    stage: HistogramBuilder, panel: Panel, listed: UInt32s, out: Int64s, adds: int, thread: int
) -> None:
    """Write, or add to `out`, the histogram of up to WORD_ROWS rows."""
    units, cells = stage.units, part_of(stage.cells, thread, stage.blocks.board.n_threads)
    for index in range(units.n_passes):
        panel.accumulate(panel, listed, units.words[index * units.stride :], cells)
        if panel.finish:
            panel.finish(panel, cells)
        if len(out) == panel.n_cells:
            _flush_packed(panel, cells, out)
        else:
            _flush(units, panel, cells, out, index, adds)


@inline
def _sum_part(
    stage: HistogramBuilder, job: Job, part: int, panel: Panel, out: Int64s, thread: int
) -> None:
    """List the part's rows across blocks, so that prefetching never has to start afresh."""
    blocks, rows = stage.blocks, stage.node_rows
    listed = view(part_of(stage.listed_rows, thread, stage.blocks.board.n_threads), np.uint32)
    count, adds = 0, 0
    for block in range(part, blocks.count, job.n_parts):
        at, first = range_index(rows, 2 * block, job.built), block * blocks.size
        start, stop = first + rows.ranges[at], first + rows.ranges[at + 1]
        if block + job.n_parts < blocks.count:
            following = rows_of(rows, 2 * (block + job.n_parts), job.built)
            for i in range(0, min(stop - start, FETCH_BYTES // 2), 32):
                prefetch(following, i)
        while start < stop:
            if count == WORD_ROWS:
                stage.sum_rows(stage, panel, listed[: count + LOOK_AHEAD], out, adds, thread)
                count, adds = 0, 1
            taken = min(WORD_ROWS - count, stop - start)
            for i in range(0, taken, 32):
                optimization_barrier()
                fetch_ahead(rows.order, start + i)
                store(
                    listed, count + i, convert(load(rows.order, start + i, 32), np.uint32) + first
                )
            count, start = count + taken, start + taken
    stage.sum_rows(stage, panel, listed[: count + LOOK_AHEAD], out, adds, thread)


@kernel
def _build(stage: HistogramBuilder, task: int, thread: int) -> int:
    """Returns `job * panels + panel` if that part of a histogram is now complete, or else NONE."""
    histograms = stage.histograms
    piece, panel_index = task // histograms.n_panels, task % histograms.n_panels
    job_index, part = stage.parts[2 * piece], stage.parts[2 * piece + 1]
    job, panel = stage.batch.jobs[job_index], panel_of(histograms, job_index, panel_index)
    node = stage.tree.nodes[job.built]
    histogram = histogram_of(histograms, node, panel)
    out = own_histogram(histograms, thread) if job.n_parts > 1 or job.skips_store else histogram
    out = out[: node.format.n_planes * panel.n_cells]
    if panel.n_cells:
        _sum_part(stage, job, part, panel, out, thread)

    pair, turn = job_index * histograms.n_panels + panel_index, 1
    if job.n_parts > 1:
        turn, spins = atomic_add(stage.gates, 2 * pair, 1), 0
        while atomic_read(stage.gates, 2 * pair + 1) < turn - 1:
            spins = wait_a_moment(stage.blocks.board, spins)
        if turn == 1:
            copy_items(histogram, out)
        else:
            for i in range(0, len(out), 8):
                store(histogram, i, load(histogram, i, 8) + load(out, i, 8))
        atomic_add(stage.gates, 2 * pair + 1, 1)
        if turn == job.n_parts:
            stage.gates[2 * pair] = stage.gates[2 * pair + 1] = 0
    return pair if turn == job.n_parts else NONE
