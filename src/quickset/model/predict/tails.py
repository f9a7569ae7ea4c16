"""Following each row of a block from its exit of a large tree's crown to its leaf.

All rows take one level before any takes the next, so that no step waits for the one before it.
"""

from collections.abc import Callable
from functools import cache
from typing import Self

import numpy as np

from quickset.data.binning.search import read_value
from quickset.model.forest import LEAF, Forest, starts_of
from quickset.model.predict.layout import (
    MISSING_RIGHT,
    MOST_EXITS,
    Layout,
    LevelPages,
    changes,
    int32_rows,
    places_in_runs,
)
from quickset.model.predict.masks import BLOCK_ROWS, Block
from quickset.runtime.jit.intrinsics import (
    one_if,
    optimization_barrier,
    prefetch,
    stack_array,
    view,
)
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.lookups import BYTE_PAGE
from quickset.runtime.jit.memory import CACHE_LINE, Bytes, Float64s, Int32s, Int64s, Struct, UInt16s

MOST_LEAVES, MOST_TAIL_COLUMNS = 2**15, 2**16  # since a node is made of uint16s
COLUMN, CUT, LEFT, RIGHT, NODE_WORDS = range(5)
NEVER_RIGHT = 255  # as a cut
BUSY_SHARE = 0.5  # of the rows; where fewer reach a level, they are listed first
_LINE_WORDS = CACHE_LINE // 2


class Tails(Struct):
    """A tree's nodes are its leaves, which lead to themselves, and then its tail's splits."""

    starts: Int64s  # each tree's nodes
    n_leaves: Int64s
    # A missing value's 0 goes right if the cut's high byte is 1: it is taken from the byte tested,
    # and the right is for those that then exceed the low byte.
    nodes: UInt16s
    entry_starts: Int64s
    entries: UInt16s  # the node at each exit
    busy_levels: Int64s  # by tree
    has_more_levels: Int64s
    members: Int32s  # each node's first and end
    member_column: Int32s
    member_bits: Bytes
    probe_slot: Int32s  # by node, or -1
    probe_threshold: Float64s
    follow: Callable[[Self, int, Block, Bytes, UInt16s], None]


def tails_of(
    forest: Forest,
    layout: Layout,
    search: np.ndarray,
    cut: np.ndarray,
    pages: LevelPages,
    is_probed: np.ndarray,
) -> tuple[Tails, np.ndarray]:
    """Also gives all leaves, in the order of their numbers. `search` and `cut` are by split."""
    trees, n_splits = np.arange(forest.n_trees), np.diff(layout.split_starts)
    in_tail, has_tail = ~layout.in_crown, n_splits >= MOST_EXITS
    splits, tree = layout.splits[in_tail], np.repeat(trees, n_splits)[in_tail]
    n_leaves, n_exits = n_splits + 1, np.diff(layout.gate_starts) + 1
    leaves, is_entry = np.flatnonzero(forest.feature == LEAF), np.repeat(has_tail, n_exits)
    is_node, leaf_tree = np.repeat(has_tail, n_leaves), np.repeat(trees, n_leaves * has_tail)
    leaves[~is_node] = layout.exits[~is_entry]
    number = np.zeros(len(forest.feature), np.int32)
    number[leaves[is_node]] = own = places_in_runs(leaf_tree)
    number[splits] = n_leaves[tree] + places_in_runs(tree)

    starts = starts_of(has_tail * (2 * n_leaves - n_exits))
    nodes = np.empty((starts[-1], NODE_WORDS), np.uint16)
    nodes[:, COLUMN], nodes[:, CUT] = 0, NEVER_RIGHT
    nodes[starts[leaf_tree] + own, LEFT:] = own[:, None]
    places, roots, cut = starts[tree] + number[splits], forest.tree_starts[tree], cut[in_tail]
    nodes[places, COLUMN] = search[in_tail]
    nodes[places, CUT] = np.where(cut, cut - 1 - cut // MISSING_RIGHT, NEVER_RIGHT)
    nodes[places, LEFT:] = number[roots[:, None] + layout.children[splits]]

    levels = np.flatnonzero(changes(tree) | changes(layout.depth[in_tail]))
    reached = np.add.reduceat(forest.cover[splits], levels)
    is_busy = reached > BUSY_SHARE * forest.cover[roots[levels]]
    tails = Tails(
        starts=starts,
        n_leaves=n_leaves,
        nodes=nodes,
        entry_starts=starts_of(n_exits * has_tail),
        entries=number[layout.exits[is_entry]].astype(np.uint16),
        busy_levels=np.bincount(tree[levels[is_busy]], minlength=len(trees)),
        has_more_levels=np.bincount(tree[levels[~is_busy]], minlength=len(trees)),
    )
    owners, columns, bits = pages.members(splits)
    if len(owners):
        _add_members(tails, places[owners], columns, bits)
    if (probed := is_probed[pages.slot[splits]]).any():
        _add_probes(tails, forest, splits[probed], places[probed], pages.slot)
    tails.follow = _follower(len(owners) > 0, bool(probed.any()))
    return tails, leaves


def _add_members(tails: Tails, nodes: np.ndarray, columns: np.ndarray, bits: np.ndarray) -> None:
    # One more member is empty, whichever byte is looked up in it.
    tails.member_bits = np.append(bits, np.zeros(256, np.uint8))
    tails.member_column = np.append(columns, 0).astype(np.int32)
    tails.members = np.full((len(tails.nodes), 2), len(nodes), np.int32)
    firsts = np.flatnonzero(changes(nodes))
    tails.members[nodes[firsts]] = int32_rows(firsts, np.append(firsts[1:], len(nodes)))


def _add_probes(
    tails: Tails, forest: Forest, splits: np.ndarray, nodes: np.ndarray, slot: np.ndarray
) -> None:
    tails.probe_slot = np.full(len(tails.nodes), -1, np.int32)
    tails.probe_threshold = np.zeros(len(tails.nodes))
    tails.probe_slot[nodes], tails.probe_threshold[nodes] = slot[splits], forest.threshold[splits]
    tails.nodes[nodes, CUT] = MISSING_RIGHT * ~forest.missing_left[splits]


@inline
def _passes_cut(nodes: UInt16s, node: int, columns: Bytes) -> int:
    tested, cut = columns[nodes[NODE_WORDS * node + COLUMN] * BLOCK_ROWS], view(nodes, np.uint8)
    at = 2 * (NODE_WORDS * node + CUT)
    return one_if(np.uint8(tested - cut[at + 1]) > cut[at])


@inline
def _is_listed(tails: Tails, node: int, columns: Bytes) -> int:
    """Every node reads one member, if only an empty one, so that most need no branch."""
    member, end, found = tails.members[2 * node], tails.members[2 * node + 1], 0
    while True:
        optimization_barrier()
        column = columns[tails.member_column[member] :]
        found |= tails.member_bits[member * BYTE_PAGE + column[0]] & column[BLOCK_ROWS]
        member += 1
        if member >= end:
            return one_if(found != 0)


@inline
def _probed(tails: Tails, node: int, block: Block, row: int, missing_right: int) -> int:
    source = block.layout[3 * tails.probe_slot[node] :]
    x = read_value(source[0] + (block.first_row + row) * source[1], source[2])
    return one_if(x > tails.probe_threshold[node]) | one_if(x != x) & missing_right


@cache
def _follower(has_members: bool, has_probes: bool) -> Kernel:
    @inline
    def step(
        tails: Tails,
        first: int,
        nodes: UInt16s,
        block: Block,
        columns: Bytes,
        row: int,
        leaves: UInt16s,
    ) -> None:
        node = leaves[row]
        side = _passes_cut(nodes, node, columns[row:])
        if has_members:
            side |= _is_listed(tails, first + node, columns[row:])
        if has_probes and tails.probe_slot[first + node] >= 0:
            side = _probed(tails, first + node, block, row, nodes[NODE_WORDS * node + CUT] >> 8)
        leaves[row] = nodes[NODE_WORDS * node + LEFT + side]

    @kernel
    def follow(tails: Tails, tree: int, block: Block, exits: Bytes, leaves: UInt16s) -> None:
        columns, count, n_leaves = block.columns, block.count, tails.n_leaves[tree]
        first, entries = tails.starts[tree], tails.entries[tails.entry_starts[tree] :]
        nodes = tails.nodes[NODE_WORDS * first : NODE_WORDS * tails.starts[tree + 1]]
        for word in range(NODE_WORDS * n_leaves, min(len(nodes), 32 * count), _LINE_WORDS):
            optimization_barrier()
            prefetch(nodes, word)
        for row in range(count):
            optimization_barrier()
            leaves[row] = entries[exits[row]]

        for _ in range(tails.busy_levels[tree]):
            for row in range(0, count & -2, 2):
                optimization_barrier()
                step(tails, first, nodes, block, columns, row, leaves)
                step(tails, first, nodes, block, columns, row + 1, leaves)
            if count & 1:
                step(tails, first, nodes, block, columns, count - 1, leaves)
        if not tails.has_more_levels[tree]:
            return
        rows, kept = stack_array(BLOCK_ROWS, np.uint16), 0
        for row in range(count):
            optimization_barrier()
            rows[kept] = row
            kept += leaves[row] >= n_leaves
        while kept:
            count, kept = kept, 0
            for index in range(count):
                optimization_barrier()
                rows[kept] = walking = rows[index]
                step(tails, first, nodes, block, columns, walking, leaves)
                kept += leaves[walking] >= n_leaves

    return follow
