"""Following rows from root to leaf: for a few rows, for leaf indices and for very large trees.

Up to WALKERS (row, tree) pairs descend in turn, one level a pass, and those that reach a leaf
drop out. No step waits for the one before it, and none branches on the data.
"""

import numpy as np

from quickset.model.forest import LEAF, Forest
from quickset.model.slots import Slots, encoded
from quickset.runtime.kernels import inline, kernel
from quickset.runtime.lookups import span, stack_array
from quickset.runtime.memory import Float64s, Int32s, Int64s, Struct

WALKERS = 256
ROW_VALUES = 2**14  # copied at a time, to stay in cache
# A node is six int32s: its threshold takes the first two, and three children follow.
NODE_WORDS, LEFT, RIGHT, MISSING, SLOT = 6, 2, 3, 4, 5


class Paths(Struct):
    """A child or root is a node's number in the whole forest, or its complement for a leaf."""

    slots: Slots
    nodes: Int32s
    thresholds: Float64s  # the same memory
    roots: Int32s
    tree_starts: Int64s
    tree_output: Int32s
    value: Float64s
    leaf_width: int
    n_outputs: int
    set_starts: Int64s
    set_levels: Int32s


def paths_of(forest: Forest, slots: Slots, n_outputs: int) -> Paths:
    firsts = forest.tree_starts[:-1].astype(np.int32)
    roots = np.repeat(firsts, np.diff(forest.tree_starts))
    name = np.arange(len(roots), dtype=np.int32) ^ -(forest.feature == LEAF).astype(np.int32)
    left, right = name.take(roots + forest.left), name.take(roots + forest.right)
    nodes = np.empty((len(roots), NODE_WORDS), np.int32)
    nodes.view(np.float64)[:, 0] = forest.threshold
    nodes[:, LEFT], nodes[:, RIGHT] = left, right
    nodes[:, MISSING] = right + (left - right) * forest.missing_left
    nodes[:, SLOT] = slots.slot_of_feature.take(forest.feature)
    shared = ("tree_starts", "tree_output", "value", "set_starts", "set_levels")
    return Paths(
        slots=slots,
        nodes=nodes,
        thresholds=nodes.view(np.float64),
        roots=name[firsts],
        leaf_width=forest.leaf_width,
        n_outputs=n_outputs,
        **{field: np.ascontiguousarray(getattr(forest, field)) for field in shared},
    )


def walk_rows(
    paths: Paths,
    X: np.ndarray,
    columns: np.ndarray,
    derives: bool,
    trees: range,
    scores: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Add to `scores` (rows, outputs) or, if that is empty, fill `leaves` (rows, trees).

    Slot s is column columns[s] of X, which is C-ordered float64 and has at least one row. If
    `derives`, an encoding's column holds levels that are still to be looked up.
    """
    values = np.empty(min(len(X), WALKERS, ROW_VALUES // (len(columns) + 1) + 1) * len(columns) + 1)
    _walk.raw(
        paths.address, *span(X), len(X), *span(columns), derives, trees.start, trees.stop,
        *span(values), *span(scores), *span(leaves),
    )  # fmt: skip


@inline
def _is_listed(paths: Paths, node: int, code: float) -> bool:
    levels, start = paths.set_levels, paths.set_starts[node]
    count = paths.set_starts[node + 1] - start
    while count > 1:
        start += (count >> 1) * (levels[start + (count >> 1)] <= code)
        count -= count >> 1
    return count == 1 and levels[start] == code


@inline
def _descend(paths: Paths, values: Float64s, at: Int32s, row_at: Int32s, walking: Int32s) -> None:
    """Move each walker that `walking` lists until `at` holds its leaf."""
    nodes, thresholds = paths.nodes, paths.thresholds
    first_category, count = paths.slots.first_category, len(walking)
    while count:
        kept = 0
        for index in range(count):
            walker = walking[index]
            node = np.int64(at[walker])
            words = NODE_WORDS * node
            slot = nodes[words + SLOT]
            x = values[row_at[walker] + slot]
            if slot < first_category:
                child = nodes[
                    words + LEFT + (x > thresholds[NODE_WORDS // 2 * node]) + 2 * (x != x)
                ]
            else:
                child = nodes[words + MISSING]
                child ^= (nodes[words + LEFT] ^ nodes[words + RIGHT]) * _is_listed(paths, node, x)
            at[walker], walking[kept] = child, walker
            kept += child >= 0
        count = kept


@kernel
def _walk(
    paths: Paths,
    X: Float64s,
    n_rows: int,
    columns: Int64s,
    derives: int,
    first_tree: int,
    end_tree: int,
    values: Float64s,
    scores: Float64s,
    leaves: Int32s,
) -> None:
    """`values` is scratch with room for the slots of at least one row."""
    at, row_at = stack_array(WALKERS, np.int32), stack_array(WALKERS, np.int32)
    walking = stack_array(WALKERS, np.int32)
    slots, n_slots, width = paths.slots, len(columns), paths.leaf_width
    first_row, n_columns = 0, len(X) // n_rows
    while first_row < n_rows:
        rows = min(n_rows - first_row, WALKERS, len(values) // max(n_slots, 1))
        for row in range(rows):
            for slot in range(n_slots):
                x = X[(first_row + row) * n_columns + columns[slot]]
                if derives and slots.first_encoding <= slot < slots.first_category:
                    x = encoded(slots, slot, x)
                values[row * n_slots + slot] = x
        tree = first_tree
        while tree < end_tree:
            n_trees, count = min(WALKERS // rows, end_tree - tree), 0
            for row in range(rows):
                for t in range(n_trees):
                    walker, root = row * n_trees + t, paths.roots[tree + t]
                    at[walker], row_at[walker], walking[count] = root, row * n_slots, walker
                    count += root >= 0
            _descend(paths, values, at, row_at, walking[:count])
            for row in range(rows):
                for t in range(n_trees):
                    leaf = ~np.int64(at[row * n_trees + t])
                    if len(scores):
                        place = (first_row + row) * paths.n_outputs + paths.tree_output[tree + t]
                        for output in range(width):
                            scores[place + output] += paths.value[leaf * width + output]
                    else:
                        place = (first_row + row) * (end_tree - first_tree) + tree + t - first_tree
                        leaves[place] = leaf - paths.tree_starts[tree + t]
            tree += n_trees
        first_row += rows
