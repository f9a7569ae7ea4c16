"""Trying every distinct value of a feature that has too many for a histogram.

One walk along the feature's presorted rows serves a whole batch of nodes.
"""

from functools import cache

from quickset.engine.splits.numbers import Score, can_split, found_at, is_allowed
from quickset.engine.splits.scores import (
    as_floats,
    count_of,
    leaves_enough_rows,
    left_is_heavier,
    rounded,
)
from quickset.engine.state import NONE, WORD_COUNT_BITS, Engine, Search
from quickset.engine.sums import part_of, rows_of
from quickset.runtime.jit.intrinsics import clear, prefetch
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.memory import Int64s
from quickset.runtime.jit.vectors import load, splat, store

AHEAD = 32
# A tagged row is (g, hc, w, position + 1). A walker is a node's sums so far, the sums of its
# missing rows, the last bin that it met, and its node.
TAG_SIZE, WALKER_SIZE = 4, 16
MISSING, LAST_BIN, NODE = 4, 8, 9


@inline
def node_at(search: Search, position: int) -> int:
    job = search.jobs[position >> 1]
    return job.derived if position & 1 else job.built


@kernel
def tag_rows(engine: Engine, block: int, thread: int) -> None:
    """Put each row's sums beside its node, so that the walk fetches one cache line a row."""
    search, rows, units = engine.search, engine.rows, engine.units
    first = block * rows.block_size
    tagged = search.tagged[TAG_SIZE * first : TAG_SIZE * (first + rows.block_size)]
    words, g_shift = rows.words[first:], units.g_shift
    clear(tagged)
    for position in range(2 * search.n_jobs):
        node = node_at(search, position)
        if node == NONE or not can_split(engine, engine.tree.nodes[node]):
            continue
        members = rows_of(engine, 2 * block, node)
        for i in range(len(members)):
            row = members[i] + 0
            tag = tagged[TAG_SIZE * row :]
            h = 1 if units.h_is_count else words[rows.stride + row] >> WORD_COUNT_BITS
            tag[0], tag[1], tag[3] = (
                words[row] >> g_shift,
                (h << units.count_bits) + 1,
                position + 1,
            )
            if search.n_planes == 3:
                tag[2] = words[(units.n_passes - 1) * rows.stride + row]


@cache
def exact_scanner(score_of: Score) -> Kernel:
    @kernel
    def scan_exactly(engine: Engine, task: int, thread: int) -> None:
        search, units, nodes = engine.search, engine.units, engine.tree.nodes
        index, place = search.presorted[task], len(search.panels) + task
        feature, tagged, n_positions = search.features[index], search.tagged, 2 * search.n_jobs
        by_value, sign = feature.by_value, splat(float(feature.direction), 1)
        walkers: Int64s = part_of(search.walkers, thread, engine.board.n_threads)
        clear(walkers[: WALKER_SIZE * n_positions])
        for position in range(n_positions):
            found_at(search, position, place).score = 0.0
            is_wanted = is_allowed(search, position, index)
            walkers[WALKER_SIZE * position + NODE] = (
                node_at(search, position) if is_wanted else NONE
            )
        n_rows = len(by_value) >> 1
        # After the rows comes one more step for each node, to split off its missing rows alone.
        for i in range(n_rows + n_positions):
            position, level, sums = i - n_rows, feature.n_bins, splat(0, 4)
            if i < n_rows:
                prefetch(tagged, TAG_SIZE * by_value[2 * min(i + AHEAD, n_rows - 1)])
                sums, level = load(tagged, TAG_SIZE * by_value[2 * i], 4), by_value[2 * i + 1] + 0
                position = sums[3] - 1
            if position < 0 or walkers[WALKER_SIZE * position + NODE] == NONE:
                continue
            walker = walkers[WALKER_SIZE * position :]
            if level == 0:
                store(walker, MISSING, load(walker, MISSING, 4) + sums)
                continue
            before, last_bin, node = load(walker, 0, 4), walker[LAST_BIN], nodes[walker[NODE]]
            store(walker, 0, before + sums)
            walker[LAST_BIN] = level
            if level == last_bin or last_bin == 0:
                continue
            best, has_missing = found_at(search, position, place), walker[MISSING + 1] != 0
            for missing_left in range(1 + has_missing):
                left = before + load(walker, MISSING, 4) if missing_left else before
                g, h, w = as_floats(units, splat(left[0], 1), splat(left[1], 1), splat(left[2], 1))
                gain = score_of(units, node, g, h, w, sign)[0]
                count = count_of(units, left[1])
                if rounded(gain) > best.score and leaves_enough_rows(engine, node, count):
                    best.score, best.gain, best.feature = rounded(gain), gain, index
                    best.g, best.hc, best.w = left[0], left[1], left[2]
                    is_heavier = left_is_heavier(engine, node, left[1])
                    best.missing_left = missing_left if has_missing else is_heavier
                    best.cut = (last_bin + level - 1) >> 1 if engine.rules.midway else last_bin
                    if i >= n_rows:
                        best.cut = level - 1

    return scan_exactly
