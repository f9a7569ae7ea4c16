"""Following each row of a block from its exit of a large tree's crown to its leaf.

All rows take one level before any takes the next, so that no step waits for the one before it.
"""

from collections.abc import Callable
from functools import cache
from typing import Self

import numpy as np

from quickset.data.binning.search import read_value
from quickset.model.forest import Forest, starts_of
from quickset.model.predict.layout import (
    MISSING_RIGHT,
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
)
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.lookups import BYTE_PAGE
from quickset.runtime.jit.memory import (
    CACHE_LINE,
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    UInt16s,
    UInt32s,
)
from quickset.runtime.jit.vectors import convert, load, store

MOST_LEAVES = 2**15  # since a node's number is a uint16
COLUMN, LEAD, NODE_WORDS = range(3)
BUSY_SHARE = 0.5  # of the rows; where fewer reach a level, they are listed first
_LINE_WORDS = CACHE_LINE // 4


class Tails(Struct):
    """A tree's nodes are its crown's exits, and then the two children of each of its tail's splits.

    A node's next is `(lead + byte) >> 8`, for the row's byte in its column. So the lead holds the
    left child above a low byte that carries for the bytes that go right. A leaf leads to itself.
    Where missing values go right, the column is the wrapped one, in which their 0 has become 255.
    """

    starts: Int64s  # each tree's nodes
    last_splits: Int64s  # by tree, like the next two
    busy_levels: Int64s
    has_more_levels: Int64s
    nodes: UInt32s
    members: Int32s  # each node's first and end
    member_column: Int32s
    member_bits: Bytes
    probe_slot: Int32s  # by node, or -1
    probe_threshold: Float64s
    probe_missing_right: Bytes
    follow: Callable[[Self, int, Block, Bytes, UInt16s], None]


_Walk = tuple[Tails, Block, int, UInt32s, Bytes]  # with a tree's first node, its nodes, the columns


def tails_of(
    forest: Forest,
    layout: Layout,
    search: np.ndarray,
    cut: np.ndarray,
    pages: LevelPages,
    is_probed: np.ndarray,
) -> tuple[Tails, np.ndarray]:
    """Also gives the forest's node for each of the tails'. `search` and `cut` are by split."""
    trees, n_splits = np.arange(forest.n_trees), np.diff(layout.split_starts)
    in_tail, n_exits = ~layout.in_crown, np.diff(layout.gate_starts) + 1
    splits, tree = layout.splits[in_tail], np.repeat(trees, n_splits)[in_tail]
    sizes, roots = 2 * (n_splits + 1) - n_exits, forest.tree_starts[tree]
    starts, own = starts_of(sizes), places_in_runs(np.repeat(trees, sizes))
    is_exit, sources = own < np.repeat(n_exits, sizes), np.empty(len(own), np.int64)
    sources[is_exit] = layout.exits
    sources[~is_exit] = (roots[:, None] + layout.children[splits]).ravel()
    place_of = np.zeros(len(forest.feature), np.int64)
    place_of[sources] = np.arange(len(sources))

    nodes, places = np.zeros((len(own), NODE_WORDS), np.uint32), place_of[splits]
    wraps, least_right = np.divmod(cut[in_tail], MISSING_RIGHT)
    left = n_exits[tree] + 2 * places_in_runs(tree)
    nodes[:, LEAD] = own << 8
    nodes[places, LEAD] = (left << 8) + np.where(least_right, 256 + wraps - least_right, 0)
    nodes[places, COLUMN] = (search[in_tail] + wraps * pages.end_column) * BLOCK_ROWS

    levels = np.flatnonzero(changes(tree) | changes(layout.depth[in_tail]))
    reached = np.add.reduceat(forest.cover[splits], levels)
    is_busy = reached > BUSY_SHARE * forest.cover[roots[levels]]
    tails = Tails(
        starts=starts,
        last_splits=np.zeros(len(trees), np.int64),
        nodes=nodes,
        busy_levels=np.bincount(tree[levels[is_busy]], minlength=len(trees)),
        has_more_levels=np.bincount(tree[levels[~is_busy]], minlength=len(trees)),
    )
    np.maximum.at(tails.last_splits, tree, own[places].astype(np.int64))
    owners, columns, bits = pages.members(splits)
    if len(owners):
        _add_members(tails, places[owners], columns, bits)
    if (probed := is_probed[pages.slot[splits]]).any():
        _add_probes(tails, forest, splits[probed], places[probed], pages.slot)
    tails.follow = _follower(len(owners) > 0, bool(probed.any()))
    return tails, sources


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
    tails.probe_missing_right = np.zeros(len(tails.nodes), np.uint8)
    tails.probe_missing_right[nodes] = ~forest.missing_left[splits]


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
def _probed(tails: Tails, node: int, block: Block, row: int) -> int:
    source = block.layout[3 * tails.probe_slot[node] :]
    x = read_value(source[0] + (block.first_row + min(row, block.count - 1)) * source[1], source[2])
    is_missing_right = one_if(x != x) & tails.probe_missing_right[node]
    return one_if(x > tails.probe_threshold[node]) | is_missing_right


@inline
def _is_split(nodes: UInt32s, node: int) -> bool:
    return np.int64(nodes[NODE_WORDS * node + LEAD]) >> 8 != node


@cache
def _follower(has_members: bool, has_probes: bool) -> Kernel:
    @inline
    def step(walk: _Walk, row: int, node: int) -> int:
        tails, block, first, nodes, columns = walk
        byte = columns[row:][nodes[NODE_WORDS * node + COLUMN]]
        child = (np.int64(nodes[NODE_WORDS * node + LEAD]) + byte) >> 8
        if has_members:
            child += _is_listed(tails, first + node, columns[row:])
        if has_probes and tails.probe_slot[first + node] >= 0:
            child += _probed(tails, first + node, block, row)
        return child

    @kernel
    def follow(tails: Tails, tree: int, block: Block, exits: Bytes, leaves: UInt16s) -> None:
        first, count = tails.starts[tree], block.count
        nodes = tails.nodes[NODE_WORDS * first : NODE_WORDS * tails.starts[tree + 1]]
        walk, n_busy = (tails, block, first, nodes, block.columns), tails.busy_levels[tree]
        for word in range(0, NODE_WORDS * min(tails.last_splits[tree], 8 * count), _LINE_WORDS):
            optimization_barrier()
            prefetch(nodes, word)
        for row in range(0, count, 64):
            optimization_barrier()
            store(leaves, row, convert(load(exits, row, 64), np.uint16))
        for _ in range(n_busy):
            for row in range(0, count, 4):
                optimization_barrier()
                for lane in range(4):
                    leaves[row + lane] = step(walk, row + lane, np.int64(leaves[row + lane]))
        rows, kept = stack_array(BLOCK_ROWS, np.uint16), 0
        for row in range(count if tails.has_more_levels[tree] else 0):
            optimization_barrier()
            rows[kept] = row
            kept += _is_split(nodes, leaves[row])
        while kept:
            count, kept = kept, 0
            for index in range(count):
                optimization_barrier()
                rows[kept] = walking = rows[index]
                leaves[walking] = node = step(walk, np.int64(walking), np.int64(leaves[walking]))
                kept += _is_split(nodes, node)

    return follow
