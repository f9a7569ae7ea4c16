"""Moving the rows of split nodes into their children. Each side keeps its rows in order."""

import numpy as np

from quickset.runtime.intrinsics import array_at, call, copy_items, stack_array, view
from quickset.runtime.kernels import inline, kernel
from quickset.runtime.lookups import compacted, count_ones, picked
from quickset.runtime.memory import Bytes, Int32s, UInt16s
from quickset.runtime.vectors import convert, lane_bits, lane_numbers, load, splat, store
from quickset.training.state import BLOCK_ROWS, Engine, Split
from quickset.training.sums import part_of, range_index, rows_of

TABLE_SIZE = 256
MARK_WORDS = BLOCK_ROWS // 64 + 16
WINDOW = 1024  # rows whose marks fit two vectors
# Marking reads every code of a block, which pays when a node has this share of its rows.
DENSE_SHARE = 48


@kernel
def split_range(engine: Engine, rows: UInt16s, codes: Bytes, thread: int, n_left: UInt16s) -> None:
    """By the thread's table of which codes go right, with no branch on the data."""
    goes_right = part_of(engine.flags, thread, engine.board.n_threads)
    spare, n_right = part_of(engine.spare, thread, engine.board.n_threads), 0
    for i in range(len(rows)):
        row = rows[i]
        rows[i - n_right] = spare[n_right] = row
        n_right += goes_right[codes[row]]
    copy_items(rows[len(rows) - n_right :], spare[:n_right])
    n_left[0] = len(rows) - n_right


@kernel
def split_densely(
    engine: Engine, rows: UInt16s, codes: Bytes, thread: int, n_left: UInt16s, rule: int
) -> None:
    """By marking the rows that go right with a bit, and then moving 32 at a time.

    `rule` is twice the cut, plus 1 if the missing code goes right too.
    """
    spare, n_right = part_of(engine.spare, thread, engine.board.n_threads), 0
    marks, wrap = stack_array(MARK_WORDS, np.int64), rule & 1
    for word in range(rows[0] >> 6, (rows[len(rows) - 1] >> 6) + 1):
        marks[word] = lane_bits(load(codes, word << 6, 64) - wrap > (rule >> 1) - wrap)
    short_marks = view(marks, np.uint16)
    for start in range(0, len(rows), 32):
        first = np.int64(rows[start]) >> 4
        if start + 32 <= len(rows) and np.int64(rows[start + 31]) - (first << 4) < WINDOW:
            group = load(rows, start, 32)
            low, high = load(short_marks, first, 32), load(short_marks, first + 32, 32)
            is_right = (picked(low, (group >> 4) - first, high) >> (group & 15)) & 1 != 0
            store(rows, start - n_right, compacted(group, ~is_right))
            store(spare, n_right, compacted(group, is_right))
            n_right += count_ones(lane_bits(is_right))
            continue
        for i in range(start, min(start + 32, len(rows))):
            row = np.int64(rows[i])
            rows[i - n_right] = spare[n_right] = row
            n_right += (marks[row >> 6] >> (row & 63)) & 1
    copy_items(rows[len(rows) - n_right :], spare[:n_right])
    n_left[0] = len(rows) - n_right


@inline
def split_flagged(engine: Engine, rows: UInt16s, thread: int, n_left: UInt16s) -> None:
    """By the thread's `row_flags`, which are 1 for rows that go right."""
    if engine.steps.split_densely and len(rows) * DENSE_SHARE > engine.rows.block_size:
        call(engine.steps.split_densely, engine, rows, row_flags(engine, thread), thread, n_left, 0)
    else:
        table = part_of(engine.flags, thread, engine.board.n_threads)
        table[0], table[1] = 0, 1
        call(engine.steps.split_range, engine, rows, row_flags(engine, thread), thread, n_left)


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
def _write_table(engine: Engine, split: Split, is_category: int, table: Bytes) -> None:
    missing_right = 1 - split.missing_left
    for i in range(0, TABLE_SIZE, 64):
        is_above = convert(convert(lane_numbers(64), np.uint8) + i > split.cut, np.uint8)
        store(table, i, splat(np.uint8(missing_right), 64) if is_category else is_above)
    table[0] = missing_right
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
            can_mark = steps.split_densely and not feature.is_category
            for segment in range(2 * block, 2 * block + 2):
                members, at = rows_of(engine, segment, node), range_index(engine, segment, node)
                children = ranges[range_index(engine, segment, tree.nodes[node].left) :]
                if not len(members):
                    children[0] = 0
                elif feature.code_stride != 1:
                    call(steps.flag_rows, engine, split, first, members, thread)
                    split_flagged(engine, members, thread, children)
                elif can_mark and len(members) * DENSE_SHARE > rows.block_size:
                    rule = 2 * split.cut + 1 - split.missing_left
                    call(steps.split_densely, engine, members, codes, thread, children, rule)
                else:
                    _write_table(engine, split, feature.is_category, table)
                    call(steps.split_range, engine, members, codes, thread, children)
                children[1] = children[2] = ranges[at] + children[0]
                children[0], children[3] = ranges[at], ranges[at + 1]
