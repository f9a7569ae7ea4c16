"""Moving the rows of split nodes into their children. Each side keeps its rows in order."""

import numpy as np

from quickset.engine.state import BLOCK_ROWS, Engine, Split
from quickset.engine.sums import fetch_ahead, part_of, range_index, rows_of
from quickset.runtime.jit.intrinsics import array_at, call, copy_items, stack_array, view
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.lookups import (
    CAN_COMPACT,
    compacted,
    count_ones,
    gather,
    join,
    lookup,
    picked,
)
from quickset.runtime.jit.memory import Bytes, Int32s, UInt16s
from quickset.runtime.jit.vectors import Vector, lane_bits, load, splat, store, where

TABLE_SIZE = 256
MARK_WORDS = BLOCK_ROWS // 64 + 16
WINDOW = 1024  # rows whose marks fit two vectors
# Marking reads every code of a block, which pays when a node has this share of its rows.
DENSE_SHARE = 24
BY_TABLE = -1


@inline
def _goes_right(codes: Vector, rule: int, table: Bytes) -> Vector:
    if rule != BY_TABLE:
        return codes - (rule & 1) > (rule >> 1) - (rule & 1)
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
        fetch_ahead(rows, start)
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


@kernel
def split_rows(
    engine: Engine, rows: UInt16s, codes: Bytes, rule: int, thread: int, n_left: UInt16s
) -> None:
    """`rule` is twice the cut, plus 1 if the missing code goes right too, or else BY_TABLE.

    The thread's table then says which codes go right. Nothing branches on a row's side.
    """
    table = part_of(engine.flags, thread, engine.board.n_threads)
    spare, n_done, n_right = part_of(engine.spare, thread, engine.board.n_threads), 0, 0
    if CAN_COMPACT:
        n_done, n_right = _split_by_vectors(rows, codes, rule, table, spare)
    wrap, cut = rule & 1, (rule >> 1) - (rule & 1)
    for i in range(n_done, len(rows)):
        row = rows[i]
        rows[i - n_right] = spare[n_right] = row
        n_right += table[codes[row]] if rule == BY_TABLE else (codes[row] - wrap) & 255 > cut
    copy_items(rows[len(rows) - n_right :], spare[:n_right])
    n_left[0] = len(rows) - n_right


@inline
def split_flagged(engine: Engine, rows: UInt16s, thread: int, n_left: UInt16s) -> None:
    """By the thread's `row_flags`, which are 1 for rows that go right."""
    call(engine.steps.split_rows, engine, rows, row_flags(engine, thread), 0, thread, n_left)


@inline
def row_flags(engine: Engine, thread: int) -> Bytes:
    return part_of(engine.flags, thread, engine.board.n_threads)[TABLE_SIZE:]


@inline
def _first_not_below(values: Int32s, wanted: int) -> int:
    low, size = 0, len(values)
    while size:
        half = size >> 1
        is_below = values[low + half] < wanted
        low, size = (low + half + 1, size - half - 1) if is_below else (low, half)
    return low


@kernel
def flag_rows(engine: Engine, split: Split, first: int, rows: UInt16s, thread: int) -> None:
    """Which way rows go, for a feature that has no column of byte codes."""
    feature, flags = engine.search.features[split.feature], row_flags(engine, thread)
    levels = engine.tree.levels[split.levels_start : split.levels_stop]
    is_listed = part_of(engine.listed, thread, engine.board.n_threads)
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
def _write_table(engine: Engine, split: Split, table: Bytes) -> None:
    store(table, 0, splat(np.uint8(1 - split.missing_left), TABLE_SIZE))
    for i in range(split.levels_start, split.levels_stop):
        table[engine.tree.levels[i]] = split.missing_left


@kernel
def partition(engine: Engine, task: int, thread: int) -> None:
    """Apply the batch's splits to every `n_batch_tasks`-th block."""
    tree, rows, steps, ranges = engine.tree, engine.rows, engine.steps, engine.rows.ranges
    table = part_of(engine.flags, thread, engine.board.n_threads)
    for block in range(task, rows.n_blocks, tree.n_batch_tasks):
        first = block * rows.block_size
        for member in range(tree.n_batch):
            node = tree.batch[member]
            split = tree.splits[node]
            feature = engine.search.features[split.feature]
            # Columns are padded, so that a vector may run past the last row.
            codes = array_at(feature.code_address + first, rows.count - first + 64, np.uint8)
            rule = BY_TABLE if feature.is_category else 2 * split.cut + 1 - split.missing_left
            if feature.is_category and feature.code_stride == 1:
                _write_table(engine, split, table)
            for segment in range(2 * block, 2 * block + 2):
                members, at = rows_of(engine, segment, node), range_index(engine, segment, node)
                children = ranges[range_index(engine, segment, tree.nodes[node].left) :]
                if not len(members):
                    children[0] = 0
                elif feature.code_stride != 1:
                    call(steps.flag_rows, engine, split, first, members, thread)
                    split_flagged(engine, members, thread, children)
                else:
                    call(steps.split_rows, engine, members, codes, rule, thread, children)
                children[1] = children[2] = ranges[at] + children[0]
                children[0], children[3] = ranges[at], ranges[at + 1]
