"""Finding the best set of levels for the category features of one panel."""

from functools import cache

import numpy as np

from quickset.data.binning.panels import TILE_LANES
from quickset.engine.backend import TreeParams
from quickset.engine.batch import ABSENT, LEFT, POOLED, RIGHT, is_allowed
from quickset.engine.histograms.layout import as_sums, planes_of
from quickset.engine.panels import Panel
from quickset.engine.rows import BlockedRows, part_of
from quickset.engine.splits.scores import (
    Score,
    SplitRules,
    as_floats,
    beats,
    count_of,
    leaves_enough_rows,
    left_is_heavier,
    rounded,
)
from quickset.engine.table import KernelTable
from quickset.engine.tree import Node, Split
from quickset.runtime.jit.intrinsics import clear, one_if
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.memory import Bytes, Int64s, Struct
from quickset.runtime.jit.vectors import lane_numbers, reinterpret, splat, where

BY_MEAN, BY_CODE, ONE_VS_REST = 0, 1, 2
_MODES = {"by_mean": BY_MEAN, "by_code": BY_CODE, "one_vs_rest": ONE_VS_REST}
INDEX_MASK = 2**24 - 1
SCRATCH_PER_BIN = 6
RUN = 256
# Sorting L levels of pure noise by their means gains about this much of the noise for each level.
SELECTION_BIAS = 0.5


class CategoryScan(Struct):
    rules: SplitRules
    mode: int
    smoothing: float
    sorting: Int64s  # for each thread
    n_threads: int


def make_category_scan(
    rows: BlockedRows, table: KernelTable, rules: SplitRules, params: TreeParams
) -> CategoryScan:
    return CategoryScan(
        rules=rules,
        mode=_MODES[params.category_splits],
        smoothing=params.category_smoothing,
        sorting=rows.per_thread(SCRATCH_PER_BIN * int(table.level_counts.max())),
        n_threads=rows.n_threads,
    )


@inline
def _sort_by_ranks(keys: Int64s, out: Int64s) -> None:
    """Counting the smaller keys is quadratic, but has no branch and takes eight keys at a time."""
    for first in range(0, len(keys), 8):
        last = min(first + 8, len(keys))
        mine = ranks = splat(0, 8)
        for i in range(first, last):
            mine = where(lane_numbers(8) == i - first, keys[i], mine)
        for i in range(len(keys)):
            ranks += where(mine > keys[i], 1, 0)
        for i in range(first, last):
            out[ranks[i - first]] = keys[i]


@inline
def _merge_sort(unsorted: Int64s, room: Int64s) -> Int64s:
    """For distinct keys. Returns whichever of the two arrays ends up sorted."""
    size, width = len(unsorted), RUN
    for start in range(0, size, RUN):
        _sort_by_ranks(unsorted[start : start + RUN], room[start:])
    keys, spare = room[:size], unsorted
    while width < size:
        for start in range(0, size, 2 * width):
            middle, stop = min(size, start + width), min(size, start + 2 * width)
            a, b = start, middle
            for out in range(start, stop):
                first = keys[a] if a < middle else 2**63 - 1
                second = keys[b] if b < stop else 2**63 - 1
                spare[out] = min(first, second)
                a, b = a + (first <= second), b + (first > second)
        keys, spare, width = spare[:size], keys, 2 * width
    return keys


@inline
def _collect(
    scan: CategoryScan, node: Node, cells: Int64s, panel: Panel, sides: Bytes, groups: Int64s
) -> int:
    """List the node's levels as (g, hc, w, bin), thin ones pooled last; return how many."""
    gs, hcs, ws = planes_of(node, panel, cells)
    # Where rows are few, so that every level is thin, the larger ones still stand alone.
    thin = min(scan.smoothing, node.count / 16) if scan.mode == BY_MEAN else 0.0
    n_groups = g_before = hc_before = w_before = pooled_g = pooled_hc = pooled_w = 0
    # Neither loop branches on a level, which the processor could not foresee.
    present, n_present, last = groups[5 * len(sides) :], 0, 0
    for level in range(len(sides)):
        present[n_present] = level
        n_present += one_if(hcs[level * TILE_LANES] != last)
        last = hcs[level * TILE_LANES]
    for index in range(n_present):
        level = present[index]
        at = level * TILE_LANES
        g, hc = as_sums(scan.rules.units, node, gs[at] - g_before, hcs[at] - hc_before)
        w = ws[at] - w_before
        g_before, hc_before, w_before = gs[at], hcs[at], ws[at]
        pools = one_if((level > 0) & (count_of(scan.rules.units, hc) < thin))
        pooled_g, pooled_hc = pooled_g + g * pools, pooled_hc + hc * pools
        pooled_w, sides[level] = pooled_w + w * pools, POOLED * pools
        group = groups[4 * n_groups :]
        group[0], group[1], group[2], group[3] = g, hc, w, level
        n_groups += 1 - pools
    if pooled_hc:
        group = groups[4 * n_groups :]
        group[0], group[1], group[2], group[3] = pooled_g, pooled_hc, pooled_w, -1
        n_groups += 1
    return n_groups


@inline
def _order(scan: CategoryScan, node: Node, groups: Int64s, keys: Int64s, spare: Int64s) -> Int64s:
    """Keys whose low bits number the groups, in the order in which to cut them."""
    node_h = (node.hc >> scan.rules.units.count_bits) + scan.rules.units.l2
    doubt = scan.smoothing * node_h / node.count + 2.0**-40
    for i in range(len(keys)):
        h = groups[4 * i + 1] >> scan.rules.units.count_bits
        bits = reinterpret((groups[4 * i] - node.g / node_h * h) / (h + doubt), np.int64)
        keys[i] = (bits ^ ((bits >> 63) & (2**63 - 1))) & ~INDEX_MASK | i
    return _merge_sort(keys, spare) if scan.mode == BY_MEAN else keys


@inline
def _mark_sides(sides: Bytes, groups: Int64s, keys: Int64s, first: int, last: int) -> None:
    """Groups `first` to `last` go left, and the missing bin joins them if it is marked to."""
    pooled_side = RIGHT
    for i in range(len(keys)):
        level, side = groups[4 * (keys[i] & INDEX_MASK) + 3], LEFT if first <= i <= last else RIGHT
        if level < 0:
            pooled_side = side
        else:
            sides[level] = side
    for level in range(len(sides)):
        sides[level] = pooled_side if sides[level] == POOLED else sides[level]


@cache
def category_scanner(score_of: Score) -> Kernel:
    @kernel
    def scan_categories(
        scan: CategoryScan,
        panel: Panel,
        node: Node,
        histogram: Int64s,
        position: int,
        best: Split,
        thread: int,
    ) -> None:
        rules, batch, units, mode = scan.rules, scan.rules.batch, scan.rules.units, scan.mode
        groups = part_of(scan.sorting, thread, scan.n_threads)
        for lane in range(len(panel.features)):
            index = panel.features[lane]
            feature = rules.features[index]
            if not (feature.is_category and is_allowed(batch, position, index)):
                continue
            sides = batch.sides[position * batch.n_sides + feature.first_side :][: feature.n_bins]
            clear(sides)
            cells = histogram[panel.tile_starts[lane >> 3] + (lane & 7) :]
            size = _collect(scan, node, cells, panel, sides, groups)
            keys = _order(scan, node, groups, groups[4 * size : 5 * size], groups[5 * size :])
            penalty = 0.0
            if mode == BY_MEAN and scan.smoothing > 0:
                penalty = SELECTION_BIAS * max(0, size - 8) * units.noise_gain / node.curvature
            # Runs of groups from the first, then from the second if the first is the missing
            # bin, then single groups.
            left_first = left_last = -1
            for sweep in range(2 if mode == ONE_VS_REST else 0, 1 if mode == BY_MEAN else 3):
                if sweep == 1 and groups[3] != 0:
                    continue
                g = hc = w = 0
                for i in range(sweep & 1, size):
                    group, kept = groups[4 * (keys[i] & INDEX_MASK) :], sweep < 2
                    g, hc, w = g * kept + group[0], hc * kept + group[1], w * kept + group[2]
                    sums = as_floats(units, splat(g, 1), splat(hc, 1), splat(w, 1))
                    score = score_of(units, node, sums[0], sums[1], sums[2], splat(0.0, 1))[0]
                    gain, score = score, rounded(score - penalty)
                    if leaves_enough_rows(rules, node, count_of(units, hc)) and beats(
                        score, index, best
                    ):
                        best.score, best.feature, best.g, best.hc, best.w = score, index, g, hc, w
                        best.gain, left_first, left_last = gain, sweep if kept else i, i
            if left_last >= 0:
                _mark_sides(sides, groups, keys, left_first, left_last)
                is_heavier = left_is_heavier(rules, node, best.hc)
                best.missing_left = is_heavier if sides[0] == ABSENT else sides[0] == LEFT

    return scan_categories
