"""Following rows from root to leaf: for a few rows, for leaf indices and for very large trees.

Up to WALKERS (row, tree) pairs descend in turn, one level a pass, and those that reach a leaf
drop out. No step waits for the one before it, and none branches on the data.
"""

import numpy as np

from quickset.model.forest import LEAF, Forest
from quickset.model.predict.request import ScoreRequest, read_slot
from quickset.model.predict.slots import Slots
from quickset.runtime.jit.intrinsics import (
    copy_items,
    one_if,
    optimization_barrier,
    prefetch,
    stack_array,
    view,
)
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s, Int32s, Int64s, Struct, data_address

WALKERS = 256
STACK_VALUES, FEWEST_ROWS = 4096, 8  # how much of the input is copied at a time
# A node is six int32s: its threshold takes the first two, and three children follow.
NODE_WORDS, LEFT, RIGHT, MISSING, SLOT = 6, 2, 3, 4, 5


class Paths(Struct):
    """A child or root is a node's number in the whole forest, or its complement for a leaf."""

    slots: Slots
    nodes: Int32s
    roots: Int32s
    tree_starts: Int64s
    tree_output: Int32s
    value: Float64s
    leaf_width: int
    bias: Float64s
    set_starts: Int64s
    set_levels: Int32s


def _paths_of(forest: Forest, slots: Slots, bias: np.ndarray) -> Paths:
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
        roots=name[firsts],
        leaf_width=forest.leaf_width,
        bias=bias,
        **{field: np.ascontiguousarray(getattr(forest, field)) for field in shared},
    )


class Walker:
    def __init__(self, forest: Forest, slots: Slots, bias: np.ndarray) -> None:
        self.paths, self._run = _paths_of(forest, slots, bias), walk.raw
        self._row_size = len(slots.feature) + 1

    def walk(self, request: bytes) -> None:
        if self._row_size <= STACK_VALUES // FEWEST_ROWS:
            self._run(request, self.paths.address, 0, 0)
        else:
            values = np.empty(FEWEST_ROWS * self._row_size)
            self._run(request, self.paths.address, data_address(values), len(values))


@inline
def _is_listed(paths: Paths, node: int, code: float) -> int:
    levels, start = paths.set_levels, paths.set_starts[node]
    count = paths.set_starts[node + 1] - start
    while count > 1:
        optimization_barrier()
        start += (count >> 1) * one_if(levels[start + (count >> 1)] <= code)
        count -= count >> 1
    return one_if(levels[start] == code) if count else 0


@inline
def _descend(paths: Paths, values: Float64s, n_rows: int, walking: Int64s, leaves: Int32s) -> None:
    """A walker's 64 bits hold its node, its row and its place in `leaves`, which gets its leaf."""
    nodes, thresholds = paths.nodes, view(paths.nodes, np.float64)
    first_category, count = paths.slots.first_category, len(walking)
    while count:
        kept = 0
        for index in range(count):
            optimization_barrier()
            walker = walking[index]
            node = walker >> 16
            words = NODE_WORDS * node
            slot = nodes[words + SLOT]
            x = values[slot * n_rows + (walker >> 8 & 255)]
            if slot < first_category:
                side = one_if(x > thresholds[NODE_WORDS // 2 * node]) + 2 * one_if(x != x)
                child = nodes[words + LEFT + side]
            else:
                swap = nodes[words + LEFT] ^ nodes[words + RIGHT]
                child = nodes[words + MISSING] ^ swap * _is_listed(paths, node, x)
            leaves[walker & 255], walking[kept] = ~child, child << 16 | walker & 0xFFFF
            prefetch(nodes, NODE_WORDS * max(child, 0) + SLOT)
            kept += child >= 0
        count = kept


@inline
def _record(paths: Paths, request: ScoreRequest, row: int, first_tree: int, leaves: Int32s) -> None:
    width, scores = paths.leaf_width, request.scores
    for index in range(len(leaves)):
        optimization_barrier()
        tree, leaf = first_tree + index, leaves[index]
        if len(scores):
            place = row * len(paths.bias) + paths.tree_output[tree]
            for output in range(width):
                optimization_barrier()
                scores[place + output] += paths.value[leaf * width + output]
        else:
            place = row * (request.end_tree - request.first_tree) + tree - request.first_tree
            request.leaves[place] = leaf - paths.tree_starts[tree]


@kernel
def walk(request: ScoreRequest, paths: Paths, scratch: Float64s) -> None:
    """`scratch` is empty, or has room for some rows where the stack would hold too few."""
    values = scratch if len(scratch) else stack_array(STACK_VALUES, np.float64)  # (slots, rows)
    walking, leaves = stack_array(WALKERS, np.int64), stack_array(WALKERS, np.int32)
    slots, n_slots, first_row = paths.slots, len(request.columns), 0
    for row in range(request.n_rows * request.from_bias):
        optimization_barrier()
        copy_items(request.scores[row * len(paths.bias) :], paths.bias)
    while first_row < request.n_rows:
        n_rows = min(request.n_rows - first_row, WALKERS, len(values) // (n_slots + 1))
        for slot in range(n_slots):
            column = values[slot * n_rows : (slot + 1) * n_rows]
            read_slot(request, slot, first_row, column)
        if request.derives and slots.derive:
            derived = values[slots.first_derived * n_rows :]
            slots.derive(slots.formulas, request, first_row, n_rows, derived, n_rows)
        tree = request.first_tree
        while tree < request.end_tree:
            n_trees, count = min(WALKERS // n_rows, request.end_tree - tree), 0
            for row in range(n_rows):
                for index in range(n_trees):
                    optimization_barrier()
                    place, root = row * n_trees + index, paths.roots[tree + index]
                    leaves[place], walking[count] = ~root, root << 16 | row << 8 | place
                    count += root >= 0
            _descend(paths, values, n_rows, walking[:count], leaves)
            for row in range(n_rows):
                found = leaves[row * n_trees : (row + 1) * n_trees]
                _record(paths, request, first_row + row, tree, found)
            tree += n_trees
        first_row += n_rows
