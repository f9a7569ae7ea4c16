"""Moving the rows of split nodes into their children. Each side keeps its rows in order."""

from collections.abc import Callable
from typing import Self

import numpy as np

from quickset.engine.rows import BLOCK_ROWS, BlockedRows, Blocks, claim_ahead, fetch_ahead, part_of
from quickset.engine.table import Features, KernelTable
from quickset.engine.tree import NodeRows, Split, Tree, make_node_rows, range_index, rows_of
from quickset.runtime.jit.intrinsics import (
    array_at,
    copy_items,
    prefetch,
    prefetch_far,
    stack_array,
    view,
)
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.lookups import (
    CAN_COMPACT,
    compacted,
    count_ones,
    gather,
    join,
    lookup,
    picked,
    shuffled,
)
from quickset.runtime.jit.memory import Bytes, Int32s, Int64s, Struct, UInt16s
from quickset.runtime.jit.vectors import Vector, lane_bits, load, reinterpret, splat, store, where
from quickset.runtime.team import Task

TABLE_SIZE = 256
MARK_WORDS = BLOCK_ROWS // 64 + 16
WINDOW = 1024  # rows whose marks fit two vectors
# Marking reads every code of a block, which pays when a node has this share of its rows.
DENSE_SHARE = 24
FEW_ROWS = 128
BY_TABLE = -1
# For each way to mark eight rows, the places of the marked rows' bytes, and then of the others'.
_MARKED_FIRST = np.argsort(~np.arange(256)[:, None] >> np.arange(16) // 2 & 1, kind="stable")
SHUFFLES = _MARKED_FIRST.astype(np.uint8)


class Partition(Struct):
    blocks: Blocks
    features: Features
    tree: Tree
    node_rows: NodeRows  # the result
    nodes: Int64s  # whose splits are to be applied
    n_nodes: int
    n_tasks: int
    n_segments: int  # 1 leaves the rows that are only scored in the root
    shuffles: Bytes
    # For each thread:
    spare: UInt16s
    flags: Bytes  # a table of codes, then a block's rows
    listed: Bytes  # a wide category's levels, zero between uses
    run_task: Task[Self]
    split_rows: Callable[[Self, UInt16s, Bytes, int, int], int]
    flag_rows: Callable[[Self, Split, int, UInt16s, int], None] | None


def make_partition(
    rows: BlockedRows, table: KernelTable, tree: Tree, n_segments: int = 2
) -> Partition:
    return Partition(
        blocks=rows.blocks,
        features=table.features,
        tree=tree,
        node_rows=make_node_rows(rows, tree),
        nodes=np.zeros(len(tree.nodes), np.int64),
        n_segments=n_segments,
        shuffles=SHUFFLES,
        spare=rows.per_thread(rows.blocks.size, np.uint16),
        flags=rows.per_thread(TABLE_SIZE + rows.blocks.size, np.uint8),
        listed=rows.per_thread(int(table.level_counts.max(initial=0)), np.uint8),
        run_task=_apply_splits,
        split_rows=_split_rows,
        flag_rows=_flag_rows if (table.features["code_stride"] != 1).any() else None,
    )


@inline
def rule_of(split: Split) -> int:
    """For an ordered feature: twice the cut, plus 1 if the missing code goes right too."""
    return 2 * split.cut + 1 - split.missing_left


@inline
def threshold_sends_right(codes: Vector, rule: int) -> Vector:
    return codes - (rule & 1) > (rule >> 1) - (rule & 1)


@inline
def _goes_right(codes: Vector, rule: int, table: Bytes) -> Vector:
    if rule != BY_TABLE:
        return threshold_sends_right(codes, rule)
    low = where(codes & 64 == 0, lookup(table, 0, codes), lookup(table, 64, codes))
    high = where(codes & 64 == 0, lookup(table, 128, codes), lookup(table, 192, codes))
    return where(codes < 128, low, high) != 0


@inline
def _split_by_vectors(
    rows: UInt16s, codes: Bytes, rule: int, table: Bytes, spare: UInt16s
) -> tuple[int, int]:
    """Move rows 32 at a time. Returns how many it moved, and how many of them went right."""
    count, n_right, marks = len(rows) & -32, 0, stack_array(MARK_WORDS, np.int64)
    first_word, end_word = rows[0] >> 6, (rows[len(rows) - 1] >> 6) + 1
    is_dense = count * DENSE_SHARE > (end_word - first_word) << 6
    for word in range(first_word, end_word if is_dense else 0):
        fetch_ahead(codes, word << 6)
        marks[word] = lane_bits(_goes_right(load(codes, word << 6, 64), rule, table))
    short_marks = view(marks, np.uint16)
    for start in range(0, count, 32):
        claim_ahead(rows, start)
        group, first = load(rows, start, 32), np.int64(rows[start]) >> 4
        if is_dense and np.int64(rows[start + 31]) - (first << 4) < WINDOW:
            low, high = load(short_marks, first, 32), load(short_marks, first + 32, 32)
            bits = lane_bits((picked(low, (group >> 4) - first, high) >> (group & 15)) & 1 != 0)
        else:
            found = gather(codes, rows, start, 32)
            bits = lane_bits(_goes_right(join(found, found), rule, table)) & (2**32 - 1)
        store(rows, start - n_right, compacted(group, ~bits))
        store(spare, n_right, compacted(group, bits))
        n_right += count_ones(bits)
    return count, n_right


@inline
def _split_by_shuffles(
    rows: UInt16s, codes: Bytes, rule: int, table: Bytes, spare: UInt16s, shuffles: Bytes
) -> tuple[int, int]:
    """The same where no instruction compacts a vector: a table says how to shuffle eight rows."""
    count, n_right, held = len(rows) & -32, 0, stack_array(32, np.uint8)
    for start in range(0, count, 32):
        claim_ahead(rows, start)
        first = np.int64(rows[start])
        is_unbroken = rows[start + 31] - first == 31
        found = load(codes, first, 32) if is_unbroken else gather(codes, rows, start, 32)
        bits = lane_bits(threshold_sends_right(found, rule))
        if rule == BY_TABLE:
            store(held, 0, found)
            bits = lane_bits(gather(table, held, 0, 32) != 0)
        for part in range(4):
            at, marks = start + 8 * part, bits >> 8 * part & 255
            group = reinterpret(load(rows, at, 8), np.uint8)
            left = shuffled(group, load(shuffles, 16 * (255 - marks), 16))
            right = shuffled(group, load(shuffles, 16 * marks, 16))
            store(rows, at - n_right, reinterpret(left, np.uint16))
            store(spare, n_right, reinterpret(right, np.uint16))
            n_right += count_ones(marks)
    return count, n_right


@kernel
def _split_rows(stage: Partition, rows: UInt16s, codes: Bytes, rule: int, thread: int) -> int:
    """Put the rows that go left before the others, and return their number.

    `rule` is as `rule_of` gives it, or else BY_TABLE.
    The thread's table then says which codes go right. Nothing branches on a row's side.
    """
    table = part_of(stage.flags, thread, stage.blocks.board.n_threads)
    spare, n_done, n_right = part_of(stage.spare, thread, stage.blocks.board.n_threads), 0, 0
    if CAN_COMPACT:
        n_done, n_right = _split_by_vectors(rows, codes, rule, table, spare)
    else:
        n_done, n_right = _split_by_shuffles(rows, codes, rule, table, spare, stage.shuffles)
    wrap, cut = rule & 1, (rule >> 1) - (rule & 1)
    for i in range(n_done, len(rows)):
        row = rows[i]
        rows[i - n_right] = spare[n_right] = row
        n_right += table[codes[row]] if rule == BY_TABLE else (codes[row] - wrap) & 255 > cut
    copy_items(rows[len(rows) - n_right :], spare[:n_right])
    return len(rows) - n_right


@inline
def row_flags(stage: Partition, thread: int) -> Bytes:
    """For a block's rows: 1 for those that go right. As codes, they are split by rule 0."""
    return part_of(stage.flags, thread, stage.blocks.board.n_threads)[TABLE_SIZE:]


@inline
def fill_root(stage: Partition, block: int, n_drawn: int, thread: int) -> None:
    """Of a block whose rows are listed in order, and flagged if they are only to be scored."""
    node_rows, first = stage.node_rows, block * stage.blocks.size
    n_rows = max(0, min(stage.blocks.size, stage.blocks.n_rows - first))
    learning, scored = (
        range_index(node_rows, 2 * block, 0),
        range_index(node_rows, 2 * block + 1, 0),
    )
    node_rows.ranges[learning + 1] = node_rows.ranges[scored] = n_drawn
    node_rows.ranges[scored + 1] = n_rows
    if n_drawn < n_rows:
        rows = node_rows.order[first : first + n_rows]
        stage.split_rows(stage, rows, row_flags(stage, thread), 0, thread)


@inline
def _first_not_below(values: Int32s, wanted: int) -> int:
    low, size = 0, len(values)
    while size:
        half = size >> 1
        is_below = values[low + half] < wanted
        low, size = (low + half + 1, size - half - 1) if is_below else (low, half)
    return low


@kernel
def _flag_rows(stage: Partition, split: Split, first: int, rows: UInt16s, thread: int) -> None:
    """Which way rows go, for a feature that has no column of byte codes."""
    feature, flags = stage.features[split.feature], row_flags(stage, thread)
    levels = stage.tree.levels[split.levels_start : split.levels_stop]
    is_listed = part_of(stage.listed, thread, stage.blocks.board.n_threads)
    entry_rows, entry_bins, common_bin = feature.entry_rows, feature.entry_bins, feature.common_bin
    size, stride, is_category = feature.code_size, feature.code_stride, feature.is_category
    start, cut, missing_right = feature.code_address, split.cut, 1 - split.missing_left
    entry = _first_not_below(entry_rows, first)
    for i in range(len(levels)):
        is_listed[levels[i]] = 1
    for i in range(len(rows)):
        row = first + rows[i]
        if size == 0:
            while entry < len(entry_rows) and entry_rows[entry] < row:
                entry += 1
            has_entry = entry < len(entry_rows) and entry_rows[entry] == row
            code = np.int64(entry_bins[entry]) if has_entry else common_bin
        elif size == 1:
            code = np.int64(array_at(start + row * stride, 1, np.uint8)[0])
        elif size == 2:
            code = np.int64(array_at(start + row * stride, 1, np.uint16)[0])
        else:
            code = np.int64(array_at(start + row * stride, 1, np.uint32)[0])
        if is_category:
            flags[rows[i]] = missing_right ^ is_listed[code]
        else:
            flags[rows[i]] = (code > cut) | ((code == 0) & missing_right)
    for i in range(len(levels)):
        is_listed[levels[i]] = 0


@inline
def _write_table(tree: Tree, split: Split, table: Bytes) -> None:
    store(table, 0, splat(np.uint8(1 - split.missing_left), TABLE_SIZE))
    for i in range(split.levels_start, split.levels_stop):
        table[tree.levels[i]] = split.missing_left


@inline
def _fetch_few_rows(stage: Partition, block: int, node: int) -> None:
    """A small node's rows and codes are scattered, and would each be waited for in turn.

    This fetches its codes in one block, and its list of rows in the next.
    """
    feature, blocks = stage.features[stage.tree.splits[node].feature], stage.blocks
    members = rows_of(stage.node_rows, 2 * block, node)
    if len(members) <= FEW_ROWS and feature.code_stride == 1:
        for i in range(len(members)):
            prefetch_far(feature.code_address + block * blocks.size + members[i])
    if block + stage.n_tasks < blocks.count:
        prefetch(rows_of(stage.node_rows, 2 * (block + stage.n_tasks), node), 0)


@kernel
def _apply_splits(stage: Partition, task: int, thread: int) -> None:
    """To every `n_tasks`-th block."""
    tree, blocks, node_rows, ranges = (
        stage.tree,
        stage.blocks,
        stage.node_rows,
        stage.node_rows.ranges,
    )
    table = part_of(stage.flags, thread, blocks.board.n_threads)
    for block in range(task, blocks.count, stage.n_tasks):
        first = block * blocks.size
        for member in range(stage.n_nodes):
            if member + 2 < stage.n_nodes:
                _fetch_few_rows(stage, block, stage.nodes[member + 2])
            node = stage.nodes[member]
            split = tree.splits[node]
            feature = stage.features[split.feature]
            # Columns are padded, so that a vector may run past the last row.
            codes = array_at(feature.code_address + first, blocks.n_rows - first + 64, np.uint8)
            rule = BY_TABLE if feature.is_category else rule_of(split)
            if feature.code_stride != 1:
                codes, rule = table[TABLE_SIZE:], 0
            elif feature.is_category:
                _write_table(tree, split, table)
            for segment in range(2 * block, 2 * block + stage.n_segments):
                members, n_left = rows_of(node_rows, segment, node), 0
                if len(members):
                    if stage.flag_rows and feature.code_stride != 1:
                        stage.flag_rows(stage, split, first, members, thread)
                    n_left = stage.split_rows(stage, members, codes, rule, thread)
                at = range_index(node_rows, segment, node)
                children = ranges[range_index(node_rows, segment, tree.nodes[node].left) :]
                children[1] = children[2] = ranges[at] + n_left
                children[0], children[3] = ranges[at], ranges[at + 1]
