"""Adding listed rows' words to a panel's cells, which is most of a large fit's time.

A core stores to one cache line a cycle, so each cell costs that at best; the loops keep
everything else out of its way. `rows` runs on for LOOK_AHEAD items, which are only prefetched.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Self, TypeVar

import numpy as np

from quickset.data.binning.panels import MOST_PADDED, TILE_LANES, BinnedPanel
from quickset.runtime.jit.intrinsics import (
    clear,
    optimization_barrier,
    prefetch,
    prefetch_far,
    stack_array,
    start_of,
    view,
)
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.lookups import shuffled
from quickset.runtime.jit.memory import Bytes, Int64s, Struct, UInt32s
from quickset.runtime.jit.vectors import Vector, load, reinterpret, splat, store, where

LEAD = 32  # rows between a prefetch and its use, in a full panel
LOOK_AHEAD = 2 * LEAD
CACHED_CELLS = 2**12  # that fit the L1 cache
COPIED_ROWS = 1024
COPY_WORDS = 5  # a row's word, and 32 codes
COPIES_SIZE = COPIED_ROWS * COPY_WORDS + 8


Owner = TypeVar("Owner")
Accumulate = Callable[[Owner, UInt32s, Int64s, Int64s], None]


class Panel(Struct):
    """A `BinnedPanel`, and its place in a histogram."""

    first_cell: int
    n_cells: int
    tile_starts: Int64s
    features: Int64s  # by lane
    has_categories: int
    can_narrow: int
    codes: Bytes
    n_codes: int  # in a dense row
    width: int  # the same, with padding
    lanes: Bytes  # where a row has each lane's code; empty unless the panel is narrowed
    code_starts: Int64s  # each bundle's cells: its one tile's, or else past the panel's own
    bundle_starts: Int64s  # each bundle's tiles
    row_starts: Int64s  # empty unless sparse and not padded
    common_cells: Int64s  # by lane, if sparse
    accumulate: Accumulate[Self]
    finish: Callable[[Self, Int64s], None] | None  # completes the tiles' cells after that


def panel_kernels(panel: BinnedPanel) -> tuple[Kernel, Kernel | None]:
    """`Panel.accumulate` and `Panel.finish`."""
    if panel.is_sparse:
        return accumulate_sparse if len(panel.row_starts) else accumulate_padded, fill_common_bins
    has_bundles = len(panel.bundles) < len(panel.heights)
    overflows = len(panel.bundles) > 2 and panel.tile_starts[-1] > CACHED_CELLS
    accumulate = accumulate_by_tiles if overflows else dense_accumulator(panel.codes.itemsize)
    return accumulate, unbundle if has_bundles else None


@inline
def _add_tile(tile: Int64s, codes: Any, n_lanes: int, word: int) -> bool:
    """Says whether more lanes follow this tile's."""
    for lane in range(TILE_LANES):
        tile[np.int64(codes[lane]) * TILE_LANES + lane] += word
        if n_lanes == lane + 1:
            return False
    return True


@cache
def dense_accumulator(code_size: int) -> Kernel:
    code_type = {1: np.uint8, 2: np.uint16, 4: np.uint32}[code_size]

    @kernel
    def accumulate(panel: Panel, rows: UInt32s, words: Int64s, cells: Int64s) -> None:
        codes, width, n_lanes = view(panel.codes, code_type), panel.width, panel.n_codes
        starts, last = panel.code_starts, len(panel.code_starts) - 1
        first, second = cells[starts[0] :], cells[starts[min(1, last)] :]
        third, fourth = cells[starts[min(2, last)] :], cells[starts[last] :]
        lead = LEAD if last > 1 else 2 * LEAD
        for i in range(min(lead, len(rows) - LOOK_AHEAD)):
            optimization_barrier()
            prefetch(codes, rows[i] * width)
            prefetch(words, rows[i])
        while len(rows) > LOOK_AHEAD:
            prefetch(codes, rows[lead] * width)
            prefetch(words, rows[lead])
            word, row, rows = words[rows[0]], codes[rows[0] * width :], rows[1:]
            if (
                _add_tile(first, row, n_lanes, word)
                and _add_tile(second, row[TILE_LANES:], n_lanes - TILE_LANES, word)
                and _add_tile(third, row[2 * TILE_LANES :], n_lanes - 2 * TILE_LANES, word)
            ):
                _add_tile(fourth, row[3 * TILE_LANES :], n_lanes - 3 * TILE_LANES, word)

    return accumulate


@inline
def _copy_rows(panel: Panel, rows: UInt32s, words: Int64s, count: int, out: Int64s) -> None:
    """Each row's word, and then its codes: all of them, or just those in `panel.lanes`."""
    codes, width, lanes, out_codes = panel.codes, panel.width, panel.lanes, view(out, np.uint8)
    low_places = high_places = splat(np.uint8(0), 16)
    if len(lanes):
        low_places, high_places = load(lanes, 0, 16), load(lanes, 16, 16)
    for i in range(count):
        optimization_barrier()
        prefetch(codes, rows[i + LEAD] * width)
        prefetch(words, rows[i + LEAD])
        row, at = np.int64(rows[i]), COPY_WORDS * i
        low, high = load(codes, row * width, 16), load(codes, (row + 1) * width - 16, 16)
        if len(lanes):
            low, high = _chosen(low, high, low_places), _chosen(low, high, high_places)
        out[at] = words[row]
        store(out_codes, 8 * at + 8, low)
        store(out_codes, 8 * at + 24, high)


@inline
def _chosen(low: Vector, high: Vector, places: Vector) -> Vector:
    return where(places < 16, shuffled(low, places & 15), shuffled(high, places & 15))


@inline
def _add_packed(tile: Int64s, codes: int, n_lanes: int, word: int) -> None:
    """Shifting the codes out of one word leaves the core's loads to the cells."""
    for lane in range(TILE_LANES):
        tile[(codes >> 8 * lane & 255) * TILE_LANES + lane] += word
        if n_lanes == lane + 1:
            return


@kernel
def accumulate_by_tiles(panel: Panel, rows: UInt32s, words: Int64s, cells: Int64s) -> None:
    """One tile's cells fit the L1 cache, and four do not. So rows are copied, some at a time, and
    added to one tile after another while the next rows are fetched.
    """
    copies, n_tiles = stack_array(COPIES_SIZE, np.int64), len(panel.code_starts)
    all_codes, all_words, width = start_of(panel.codes), start_of(words), panel.width
    for i in range(min(LEAD, len(rows) - LOOK_AHEAD)):
        optimization_barrier()
        prefetch(panel.codes, rows[i] * width)
        prefetch(words, rows[i])
    while n_tiles and len(rows) > LOOK_AHEAD:
        count = min(COPIED_ROWS, len(rows) - LOOK_AHEAD)
        _copy_rows(panel, rows, words, count, copies)
        store(copies, COPY_WORDS * count, splat(0, 8))  # rows are added in pairs
        rows, n_pairs = rows[count:], (count + 1) >> 1
        for index in range(n_tiles):
            tile, n_lanes = cells[panel.code_starts[index] :], panel.n_codes - index * TILE_LANES
            # Each tile fetches the codes, or the words, of half of the next rows.
            ahead = rows[(index & 1) * n_pairs :] if len(rows) > COPIED_ROWS else rows[:0]
            source, size = (all_words, 8) if index > 1 else (all_codes, width)
            codes = copies[1 + index :]
            for pair in range(n_pairs):
                optimization_barrier()
                if len(ahead):
                    prefetch_far(source + ahead[pair] * size)
                first, second = 2 * COPY_WORDS * pair, (2 * pair + 1) * COPY_WORDS
                if n_lanes >= TILE_LANES:
                    _add_packed(tile, codes[first], TILE_LANES, copies[first])
                    _add_packed(tile, codes[second], TILE_LANES, copies[second])
                else:
                    _add_packed(tile, codes[first], n_lanes, copies[first])
                    _add_packed(tile, codes[second], n_lanes, copies[second])


@kernel
def accumulate_chosen(panel: Panel, rows: UInt32s, words: Int64s, cells: Int64s) -> None:
    """For a panel that is narrowed to one or two tiles, which need no copying."""
    codes, width, n_lanes, places = (
        panel.codes,
        panel.width,
        panel.n_codes,
        load(panel.lanes, 0, 16),
    )
    second = cells[panel.tile_starts[1] :]
    for i in range(min(LEAD, len(rows) - LOOK_AHEAD)):
        optimization_barrier()
        prefetch(codes, rows[i] * width)
        prefetch(words, rows[i])
    while len(rows) > LOOK_AHEAD:
        prefetch(codes, rows[LEAD] * width)
        prefetch(words, rows[LEAD])
        word, row, rows = words[rows[0]], codes[rows[0] * width :], rows[1:]
        chosen = reinterpret(_chosen(load(row, 0, 16), load(row, width - 16, 16), places), np.int64)
        if n_lanes < TILE_LANES:
            _add_packed(cells, chosen[0], n_lanes, word)
            continue
        _add_packed(cells, chosen[0], TILE_LANES, word)
        if n_lanes > TILE_LANES:
            _add_packed(second, chosen[1], n_lanes - TILE_LANES, word)


@kernel
def unbundle(panel: Panel, cells: Int64s) -> None:
    """Move each bundle's sums to its tiles, by summing out one digit after another."""
    zeros, tile_starts = splat(0, 8), panel.tile_starts
    for bundle in range(len(panel.code_starts)):
        first, end = panel.bundle_starts[bundle], panel.bundle_starts[bundle + 1]
        if end - first == 1:
            continue
        joint, size = cells[panel.code_starts[bundle] :], TILE_LANES
        for tile in range(first, end):
            optimization_barrier()
            size *= (tile_starts[tile + 1] - tile_starts[tile]) // TILE_LANES
        for tile in range(first, end):
            size //= (tile_starts[tile + 1] - tile_starts[tile]) // TILE_LANES
            for digit, cell in enumerate(
                range(tile_starts[tile], tile_starts[tile + 1], TILE_LANES)
            ):
                total, part = zeros, joint[digit * size :]
                for i in range(0, size, TILE_LANES):
                    optimization_barrier()
                    sums = load(part, i, 8)
                    store(part, i, zeros)
                    store(joint, i, load(joint, i, 8) + sums)
                    total += sums
                store(cells, cell, total)
        store(joint, 0, zeros)


@kernel
def accumulate_sparse(panel: Panel, rows: UInt32s, words: Int64s, cells: Int64s) -> None:
    """Leaves out each feature's common bin, and adds every word to the cell after the panel's."""
    starts, entries, whole = panel.row_starts, view(panel.codes, np.uint32), 0
    for i in range(len(rows) - LOOK_AHEAD):
        prefetch(starts, rows[i + 2 * LEAD])
        prefetch(words, rows[i + LEAD])
        prefetch(entries, starts[min(rows[i + LEAD], len(starts) - 1)])  # it may be padding
        word, row = words[rows[i]], np.int64(rows[i])
        whole += word
        for entry in range(starts[row], starts[row + 1]):
            optimization_barrier()
            cells[entries[entry]] += word
    cells[panel.n_cells] = whole


@kernel
def accumulate_padded(panel: Panel, rows: UInt32s, words: Int64s, cells: Int64s) -> None:
    """The same, where every row has as many entries."""
    entries, width, whole = view(panel.codes, np.uint16), panel.width, 0
    for i in range(len(rows) - LOOK_AHEAD):
        prefetch(entries, rows[i + LEAD] * width)
        prefetch(words, rows[i + LEAD])
        word, row = words[rows[i]], entries[rows[i] * width :]
        whole += word
        for entry in range(MOST_PADDED):
            cells[row[entry]] += word
            if width == entry + 1:
                break
    clear(cells[panel.n_cells : panel.n_cells + width + 1])
    cells[panel.n_cells] = whole


@kernel
def fill_common_bins(panel: Panel, cells: Int64s) -> None:
    """In a sparse panel, each feature's common bin holds what its other bins do not."""
    for tile in range(len(panel.tile_starts) - 1):
        rest = splat(cells[panel.n_cells], 8)
        for i in range(panel.tile_starts[tile], panel.tile_starts[tile + 1], TILE_LANES):
            rest -= load(cells, i, 8)
        for lane in range(TILE_LANES):
            cells[panel.common_cells[tile * TILE_LANES + lane]] += rest[lane]
    cells[panel.n_cells] = 0
