"""Numbering the nodes of each tree, and the pages of levels that they list, for a Program.

A tree's *crown* is its top splits, which all rows of a block pass together, as masks. The crown's
*exits* are numbered from left to right. In most trees the crown has every split, and the exits are
the leaves. A level of a larger tree has so many splits that each row had better find its own way,
so the rest of such a tree is a *tail*.
"""

from typing import NamedTuple

import numpy as np

from quickset.model.forest import LEAF, Forest, starts_of
from quickset.model.predict.masks import BLOCK_ROWS
from quickset.runtime.jit.intrinsics import optimization_barrier
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.lookups import BYTE_PAGE, REGISTER_BYTES
from quickset.runtime.jit.memory import Int32s, Int64s, aligned_zeros

BYTE_IDS = 256
MOST_EXITS = 1024  # the most leaves of a tree without a tail
CROWN_LEVELS = 7  # of a balanced tree with one
CROWN_SPLITS = 2**CROWN_LEVELS - 1
GATES_PER_LEVEL = 300 if REGISTER_BYTES == 64 else 150  # that take as long as a level of a tail
OWN, LOW, HIGH, CONDITION, GATE_WORDS = range(5)  # the masks of a gate
MISSING_RIGHT = 256  # added to a cut
PAGE_LEVELS = 8 * BYTE_PAGE  # the levels whose bits make one page


class Layout(NamedTuple):
    children: np.ndarray  # (nodes, 2), counted from the root; -1 for a leaf
    split_starts: np.ndarray
    splits: np.ndarray  # each tree's, level by level
    depth: np.ndarray  # by split
    in_crown: np.ndarray  # by split
    gate_starts: np.ndarray
    gates: np.ndarray  # for the splits of crowns; a condition is still the split's own mask
    exits: np.ndarray  # one more for each tree than it has gates


def crown_sizes(forest: Forest) -> np.ndarray:
    """A tree gets a tail if it must, or if its rows would be quicker to find their own way."""
    n_splits, roots = np.diff(forest.tree_starts) // 2, forest.tree_starts[:-1]
    if n_splits.max(initial=0) <= CROWN_SPLITS + GATES_PER_LEVEL:
        return n_splits
    passing, whole = (
        np.add.reduceat(forest.cover * (forest.feature != LEAF), roots),
        forest.cover[roots],
    )
    depth = np.divide(passing, whole, out=np.full(len(roots), np.inf), where=whole > 0)
    most = CROWN_SPLITS + GATES_PER_LEVEL * np.maximum(depth - CROWN_LEVELS + 0.5, 1)
    return np.where((n_splits >= MOST_EXITS) | (n_splits > most), CROWN_SPLITS, n_splits)


def layout_of(forest: Forest, is_swapped: np.ndarray) -> Layout:
    n_splits, swap = np.diff(forest.tree_starts) // 2, (forest.left ^ forest.right) * is_swapped
    left = np.where(forest.feature == LEAF, -1, forest.left ^ swap)
    children = np.stack([left, forest.right ^ swap], axis=1, dtype=np.int32)
    split_starts, gate_starts = starts_of(n_splits), starts_of(crown_sizes(forest))
    splits, depth = np.empty((2, split_starts[-1]), np.int64)
    gates = np.empty((gate_starts[-1], GATE_WORDS), np.int32)
    exits, spare = np.empty(len(gates) + forest.n_trees, np.int64), np.empty(len(left), np.int64)
    tree_starts = np.ascontiguousarray(forest.tree_starts)
    _lay_out(tree_starts, gate_starts, children, spare, splits, depth, gates, exits)
    crown_ends = split_starts[:-1] + np.diff(gate_starts)
    in_crown = np.arange(len(splits)) < np.repeat(crown_ends, n_splits)
    return Layout(children, split_starts, splits, depth, in_crown, gate_starts, gates, exits)


@kernel
def _lay_out(
    tree_starts: Int64s,
    gate_starts: Int64s,
    children: Int32s,
    sizes: Int64s,
    splits: Int64s,
    depth: Int64s,
    gates: Int32s,
    exits: Int64s,
) -> None:
    """Write the last four. `sizes` is spare."""
    end = 0
    for tree in range(len(tree_starts) - 1):
        root, first, first_gate = tree_starts[tree], end, gate_starts[tree]
        exits[first_gate + tree] = root
        if children[2 * root] < 0:
            continue
        splits[first], depth[first], end = root, 0, first + 1
        for index in range(first, first + ((tree_starts[tree + 1] - root) >> 1)):
            for side in range(2):
                optimization_barrier()
                child = root + children[2 * splits[index] + side]
                sizes[child] = 1
                if children[2 * child] >= 0:
                    splits[end], depth[end], end = child, depth[index] + 1, end + 1
        crown = splits[first : first + gate_starts[tree + 1] - first_gate]
        for index in range(len(crown) - 1, -1, -1):
            optimization_barrier()
            node = crown[index]
            sizes[node] = sizes[root + children[2 * node]] + sizes[root + children[2 * node + 1]]
        # Once a node's count of exits has been used, the number of its first takes its place.
        sizes[root] = 0
        for index in range(len(crown)):
            optimization_barrier()
            node, gate = crown[index], gates[GATE_WORDS * (first_gate + index) :]
            left, right = root + children[2 * node], root + children[2 * node + 1]
            low, middle = sizes[node], sizes[node] + sizes[left]
            gate[LOW], gate[HIGH] = low, middle + sizes[right]
            gate[OWN] = gate[CONDITION] = middle
            sizes[left], sizes[right] = low, middle
            exits[first_gate + tree + low], exits[first_gate + tree + middle] = left, right


class LevelPages:
    """The pages in which any split lists a level. Each takes two byte columns of a block."""

    def __init__(self, forest: Forest, slot: np.ndarray, first_column: int) -> None:
        self._forest, self.slot, self.first_column = forest, slot, first_column
        keys = _page_keys(np.repeat(slot, np.diff(forest.set_starts)), forest.set_levels)
        self.keys = np.unique(keys[changes(keys)])
        self.end_column = first_column + 2 * len(self.keys)

    def members(self, splits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each member's place in `splits`, where its page's byte columns begin, and its bits."""
        starts = self._forest.set_starts
        owner = np.repeat(np.arange(len(splits)), starts[splits + 1] - starts[splits])
        levels = self._forest.set_levels[starts[splits[owner]] + places_in_runs(owner)]
        is_new = changes(owner) | changes(levels // PAGE_LEVELS)
        owners = owner[is_new]
        bits = aligned_zeros(len(owners) * BYTE_PAGE, np.uint8)
        bit_places = (np.cumsum(is_new) - 1) * PAGE_LEVELS + levels % PAGE_LEVELS
        np.add.at(bits, bit_places >> 3, (1 << (bit_places & 7)).astype(np.uint8))
        page = np.searchsorted(self.keys, _page_keys(self.slot[splits[owners]], levels[is_new]))
        return owners, (self.first_column + 2 * page) * BLOCK_ROWS, bits


def _page_keys(slot: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return (slot.astype(np.int64) << 32) + (levels & -PAGE_LEVELS)


def int32_rows(*columns: np.ndarray) -> np.ndarray:
    return np.stack(columns, axis=1, dtype=np.int32)


def stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of integers; sorting them with their places attached is much quicker."""
    bits = len(keys).bit_length()
    if int(np.abs(keys).max(initial=0)) >> (62 - bits):
        return np.argsort(keys, kind="stable")
    return np.sort((keys.astype(np.int64) << bits) + np.arange(len(keys))) & ((1 << bits) - 1)


def changes(values: np.ndarray) -> np.ndarray:
    """Whether each item begins a run of equal ones."""
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes


def places_in_runs(values: np.ndarray) -> np.ndarray:
    places = np.arange(len(values), dtype=np.int32)
    return places - np.maximum.accumulate(places * changes(values))
