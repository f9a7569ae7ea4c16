"""Summing nodes' rows into histograms.

A task takes one job, one panel and a run of blocks. It adds packed words in the thread's own
cells, which stay in cache, and flushes them into wide cumulative planes before a field can
overflow. Whoever completes a panel's histogram scans it at once.
"""

from functools import cache
from typing import Any

import numpy as np

from quickset.data.panels import LANES, PANEL_FEATURES
from quickset.runtime.intrinsics import atomic_add, atomic_read, call, copy_items, prefetch, view
from quickset.runtime.kernels import Kernel, inline, kernel
from quickset.runtime.memory import Int64s, UInt16s
from quickset.runtime.team import wait_a_moment
from quickset.runtime.vectors import load, splat, store
from quickset.training.state import WORD_COUNT_BITS, WORD_ROWS, Engine, Panel, Search
from quickset.training.sums import part_of, rows_of

AHEAD = 32  # rows between a prefetch and its use, in a full panel


@inline
def _fetch(codes: Any, width: int, words: Int64s, row: int) -> None:
    prefetch(codes, row * width)
    prefetch(codes, row * width + width - 1)
    prefetch(words, row)


@cache
def dense_accumulator(code_size: int) -> Kernel:
    code_type = {1: np.uint8, 2: np.uint16, 4: np.uint32}[code_size]

    @kernel
    def accumulate(panel: Panel, first: int, rows: UInt16s, words: Int64s, cells: Int64s) -> None:
        tile_starts = panel.tile_starts
        width = (len(tile_starts) - 1) * LANES
        codes = view(panel.codes, code_type)[first * width :]
        n_full, n_rest = len(panel.features) >> 3, len(panel.features) & 7
        last_tile, last = cells[tile_starts[n_full] :], len(rows) - 1
        lead = AHEAD * PANEL_FEATURES // width
        for i in range(min(lead, len(rows))):
            _fetch(codes, width, words, rows[i])
        for i in range(len(rows)):
            _fetch(codes, width, words, rows[min(i + lead, last)])
            word, at = words[rows[i]], np.int64(rows[i]) * width
            for tile in range(n_full):
                start = tile_starts[tile]
                for lane in range(LANES):
                    cells[start + np.int64(codes[at + lane]) * LANES + lane] += word
                at += LANES
            for lane in range(LANES - 1):
                if lane == n_rest:
                    break
                last_tile[np.int64(codes[at + lane]) * LANES + lane] += word

    return accumulate


@kernel
def accumulate_sparse(
    panel: Panel, first: int, rows: UInt16s, words: Int64s, cells: Int64s
) -> None:
    starts, entries, last = panel.row_starts[first:], view(panel.codes, np.uint32), len(rows) - 1
    for i in range(len(rows)):
        prefetch(starts, rows[min(i + AHEAD, last)])
        prefetch(words, rows[min(i + AHEAD, last)])
        prefetch(entries, starts[rows[min(i + AHEAD // 2, last)]])
        word, row = words[rows[i]], np.int64(rows[i])
        for entry in range(starts[row], starts[row + 1]):
            cells[entries[entry]] += word


@kernel
def flush(engine: Engine, panel: Panel, cells: Int64s, out: Int64s, step: int, adds: int) -> None:
    """Unpack pass number `step` into the planes of `out`, leaving the cells zero."""
    units, n_cells = engine.units, panel.n_cells
    count_bits, h_per_row = units.count_bits, -units.h_is_count
    is_weight = engine.search.n_planes == 3 and step == units.n_passes - 1
    g_shift = units.g_shift if step == 0 else 0 if is_weight else 63
    high, low = out[2 * n_cells if is_weight else 0 :], out[n_cells:]
    has_high, has_low, low_mask = g_shift < 63, g_shift > 0, ~(-1 << g_shift)
    for tile in range(len(panel.tile_starts) - 1):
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
    cells, out = part_of(search.packed, thread, n_threads), histogram
    if job.n_parts > 1 or job.is_fleeting:
        out = own_histogram(engine, thread, panel)
    first_block = part * rows.n_blocks // job.n_parts
    for step in range(engine.units.n_passes):
        room, n_flushes = WORD_ROWS, 0
        for block in range(first_block, (part + 1) * rows.n_blocks // job.n_parts):
            first, waiting = block * rows.block_size, rows_of(engine, 2 * block, job.built)
            words = rows.words[step * rows.stride + first :]
            while len(waiting):
                if room == 0:
                    call(engine.steps.flush, engine, panel, cells, out, step, n_flushes)
                    room, n_flushes = WORD_ROWS, 1
                taken = min(room, len(waiting))
                call(panel.accumulate, panel, first, waiting[:taken], words, cells)
                room, waiting = room - taken, waiting[taken:]
        call(engine.steps.flush, engine, panel, cells, out, step, n_flushes)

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
