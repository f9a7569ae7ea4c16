"""Moving the rows of split nodes into their children."""

import numpy as np

from quickset.runtime.intrinsics import array_at, call, copy_items
from quickset.runtime.kernels import inline, kernel
from quickset.runtime.memory import Bytes, Int32s, UInt16s
from quickset.runtime.vectors import convert, lane_numbers, splat, store
from quickset.training.state import Engine, Feature, Split
from quickset.training.sums import range_index, rows_of

TABLE_SIZE = 256


@inline
def _split_range(rows: UInt16s, codes: Bytes, goes_right: Bytes, spare: UInt16s) -> int:
    """Reorder `rows`, left ones first and each side in order, with no branch on the data."""
    n_right = 0
    for i in range(len(rows)):
        row = rows[i]
        side = np.int64(goes_right[codes[row]])
        rows[i - n_right] = row
        spare[n_right] = row
        n_right += side
    copy_items(rows[len(rows) - n_right :], spare[:n_right])
    return len(rows) - n_right


@kernel
def split_range(rows: UInt16s, codes: Bytes, goes_right: Bytes, spare: UInt16s) -> None:
    _split_range(rows, codes, goes_right, spare)


@inline
def _first_not_below(values: Int32s, wanted: int) -> int:
    low, size = 0, len(values)
    while size:
        half = size >> 1
        is_below = values[low + half] < wanted
        low, size = (low + half + 1, size - half - 1) if is_below else (low, half)
    return low


@kernel
def flag_rows(engine: Engine, split: Split, first: int, rows: UInt16s, flags: Bytes) -> None:
    """Which way rows go, for a feature that has no column of byte codes."""
    feature: Feature = engine.search.features[split.feature]
    levels = engine.tree.levels[split.levels_start : split.levels_stop]
    entry_rows, size, missing_right = feature.entry_rows, feature.code_size, 1 - split.missing_left
    entry = _first_not_below(entry_rows, first)
    for i in range(len(rows)):
        row = first + rows[i]
        address = feature.code_address + row * feature.code_stride
        if size == 0:
            while entry < len(entry_rows) and entry_rows[entry] < row:
                entry += 1
            is_listed = entry < len(entry_rows) and entry_rows[entry] == row
            code = np.int64(feature.entry_bins[entry]) if is_listed else feature.common_bin
        elif size == 1:
            code = np.int64(array_at(address, 1, np.uint8)[0])
        elif size == 2:
            code = np.int64(array_at(address, 1, np.uint16)[0])
        else:
            code = np.int64(array_at(address, 1, np.uint32)[0])
        if feature.is_category:
            place = _first_not_below(levels, code)
            flags[rows[i]] = missing_right ^ (place < len(levels) and levels[place] == code)
        else:
            flags[rows[i]] = (code > split.cut) | ((code == 0) & missing_right)


@kernel
def partition(engine: Engine, task: int, thread: int) -> None:
    """Apply the batch's splits to every `n_batch_tasks`-th block."""
    tree, rows, ranges = engine.tree, engine.rows, engine.rows.ranges
    table = engine.flags[thread * (rows.block_size + TABLE_SIZE) :]
    spare = engine.spare[thread * rows.block_size :]
    for block in range(task, rows.n_blocks, tree.n_batch_tasks):
        first = block * rows.block_size
        for member in range(tree.n_batch):
            node = tree.batch[member]
            split, left = tree.splits[node], tree.nodes[node].left
            feature, missing_right = engine.search.features[split.feature], 1 - split.missing_left
            has_bytes, codes = feature.code_stride == 1, table[TABLE_SIZE:]
            if not has_bytes:
                table[0], table[1] = 0, 1
            elif feature.is_category:
                for i in range(0, TABLE_SIZE, 64):
                    store(table, i, splat(np.uint8(missing_right), 64))
                for i in range(split.levels_start, split.levels_stop):
                    table[tree.levels[i]] = split.missing_left
            else:
                for i in range(0, TABLE_SIZE, 64):
                    bins = convert(lane_numbers(64), np.uint8) + i
                    store(table, i, convert(bins > split.cut, np.uint8))
                table[0] = missing_right
            if has_bytes:
                codes = array_at(feature.code_address + first, rows.count - first, np.uint8)
            for segment in range(2 * block, 2 * block + 2):
                members, at = rows_of(engine, segment, node), range_index(engine, segment, node)
                if not has_bytes and len(members):
                    call(engine.steps.flag_rows, engine, split, first, members, codes)
                middle = ranges[at] + _split_range(members, codes, table, spare)
                children = ranges[range_index(engine, segment, left) :]
                children[0], children[1] = ranges[at], middle
                children[2], children[3] = middle, ranges[at + 1]
