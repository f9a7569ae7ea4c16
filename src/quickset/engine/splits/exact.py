"""Trying every distinct value of a feature that has too many for a histogram.

One walk along the feature's presorted rows serves a whole batch of nodes.
"""

from functools import cache
from typing import Self

import numpy as np

from quickset.engine.batch import found_at, is_allowed, node_at
from quickset.engine.quantization import WORD_COUNT_BITS
from quickset.engine.rows import BlockedRows, Blocks, part_of
from quickset.engine.splits.scores import (
    Score,
    SplitRules,
    as_floats,
    count_of,
    leaves_enough_rows,
    left_is_heavier,
    rounded,
    score_function,
)
from quickset.engine.table import KernelTable
from quickset.engine.tree import NONE, NodeRows, can_split, rows_of
from quickset.runtime.jit.intrinsics import clear, prefetch
from quickset.runtime.jit.kernels import Kernel, kernel
from quickset.runtime.jit.memory import Int64s, Struct
from quickset.runtime.jit.steps import Step, step
from quickset.runtime.jit.vectors import load, splat, store
from quickset.runtime.team import Task, share

AHEAD = 32
# A tagged row is (g, hc, w, position + 1). A walker is a node's sums so far, the sums of its
# missing rows, the last bin that it met, and its node.
TAG_SIZE, WALKER_SIZE = 4, 16
MISSING, LAST_BIN, NODE = 4, 8, 9


class ExactSearch(Struct):
    rules: SplitRules
    blocks: Blocks
    node_rows: NodeRows
    presorted: Int64s  # the features to search, whose places in the batch come last
    tagged: Int64s  # (rows, TAG_SIZE)
    walkers: Int64s  # for each thread
    tag_block: Task[Self]
    walk_feature: Task[Self]


def exact_step(
    rows: BlockedRows, table: KernelTable, rules: SplitRules, node_rows: NodeRows
) -> Step | None:
    if not len(table.presorted):
        return None
    search = ExactSearch(
        rules=rules,
        blocks=rows.blocks,
        node_rows=node_rows,
        presorted=table.presorted,
        tagged=rows.planes(TAG_SIZE, np.int64),
        walkers=rows.per_thread(WALKER_SIZE * 2 * len(rules.batch.jobs)),
        tag_block=_tag_block,
        walk_feature=exact_scanner(score_function(rules)),
    )
    return step(_search_exactly, search)


@kernel
def _search_exactly(search: ExactSearch) -> None:
    share(search.blocks.board, search.tag_block, search, search.blocks.count)
    share(search.blocks.board, search.walk_feature, search, len(search.presorted))


@kernel
def _tag_block(search: ExactSearch, block: int, thread: int) -> None:
    """Put each row's sums beside its node, so that the walk fetches one cache line a row."""
    tree, batch, units = search.rules.tree, search.rules.batch, search.rules.units
    first = block * search.blocks.size
    tagged = search.tagged[TAG_SIZE * first : TAG_SIZE * (first + search.blocks.size)]
    words, g_shift = units.words[first:], units.g_shift
    clear(tagged)
    for position in range(2 * batch.n_jobs):
        node = node_at(batch, position)
        if node == NONE or not can_split(tree, tree.nodes[node]):
            continue
        members = rows_of(search.node_rows, 2 * block, node)
        for i in range(len(members)):
            row = members[i] + 0
            tag = tagged[TAG_SIZE * row :]
            h = 1 if units.h_is_count else words[units.stride + row] >> WORD_COUNT_BITS
            tag[0], tag[1], tag[3] = (
                words[row] >> g_shift,
                (h << units.count_bits) + 1,
                position + 1,
            )
            if units.wide.n_planes == 3:
                tag[2] = words[(units.n_passes - 1) * units.stride + row]


@cache
def exact_scanner(score_of: Score) -> Kernel:
    @kernel
    def scan_exactly(search: ExactSearch, task: int, thread: int) -> None:
        rules, batch = search.rules, search.rules.batch
        units, nodes = rules.units, rules.tree.nodes
        index, place = search.presorted[task], batch.n_places - len(search.presorted) + task
        feature, tagged, n_positions = rules.features[index], search.tagged, 2 * batch.n_jobs
        by_value, sign = feature.by_value, splat(float(rules.directions[index]), 1)
        walkers: Int64s = part_of(search.walkers, thread, search.blocks.board.n_threads)
        clear(walkers[: WALKER_SIZE * n_positions])
        for position in range(n_positions):
            found_at(batch, position, place).score = 0.0
            is_wanted = is_allowed(batch, position, index)
            walkers[WALKER_SIZE * position + NODE] = node_at(batch, position) if is_wanted else NONE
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
            best, has_missing = found_at(batch, position, place), walker[MISSING + 1] != 0
            for missing_left in range(1 + has_missing):
                left = before + load(walker, MISSING, 4) if missing_left else before
                g, h, w = as_floats(units, splat(left[0], 1), splat(left[1], 1), splat(left[2], 1))
                gain = score_of(units, node, g, h, w, sign)[0]
                count = count_of(units, left[1])
                if rounded(gain) > best.score and leaves_enough_rows(rules, node, count):
                    best.score, best.gain, best.feature = rounded(gain), gain, index
                    best.g, best.hc, best.w = left[0], left[1], left[2]
                    is_heavier = left_is_heavier(rules, node, left[1])
                    best.missing_left = missing_left if has_missing else is_heavier
                    best.cut = (last_bin + level - 1) >> 1 if rules.midway else last_bin
                    if i >= n_rows:
                        best.cut = level - 1

    return scan_exactly
