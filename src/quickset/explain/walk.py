"""Visiting every node of a tree with 64 rows at once, one bit for each row.

An explanation asks, at each node and for each column apart, which rows pass all the tests on
that column between the root and the node. A walk keeps that as a stack of `Step`s. To a walk,
every one of the `players` is a column.
"""

from typing import Annotated, Any

import numpy as np

from quickset.explain.players import Players
from quickset.model.forest import LEAF
from quickset.model.model import Model
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.memory import Bytes, Float64s, Int32s, Int64s, Struct, aligned_zeros
from quickset.runtime.jit.vectors import lane_bits, lane_numbers, load, splat

BLOCK = 64
LANES = 16
ALL_ROWS = -1
LONGEST_SCANNED_SET = 64  # beyond this, a binary search for each row is quicker


class Trees(Struct):
    """A forest and, per feature, its player and whether it is a category."""

    tree_starts: Int64s
    tree_output: Int32s
    feature: Int32s
    threshold: Float64s
    missing_left: Bytes
    left: Int32s
    right: Int32s
    value: Float64s
    set_starts: Int64s
    set_levels: Int32s
    leaf_width: int
    n_players: int
    player_of_feature: Int32s
    is_category: Bytes


class Step(Struct):
    """A node on the current path, and the edge that leads to it."""

    node: int
    children_seen: int
    column: int
    earlier: int  # the depth of the previous step on the same column; 0 if there is none
    passing: int  # the rows that pass this test and the earlier ones on its column
    going_left: int  # the rows that this node's own split sends left


Steps = Annotated[np.ndarray, Step]


def trees_of(model: Model) -> Trees:
    forest, players = model.forest, Players.of(model)
    arrays = {name: array for name, array in forest.arrays().items() if name in Trees.annotations}
    return Trees(
        **arrays | {"missing_left": forest.missing_left.view(np.uint8)},
        leaf_width=forest.leaf_width,
        n_players=players.count,
        player_of_feature=players.of_feature,
        is_category=model.is_category.view(np.uint8),
    )


def in_blocks(features: np.ndarray) -> np.ndarray:
    """From (rows, features) to (blocks, features, BLOCK), padded with zeros."""
    n_blocks, n_features = -(-len(features) // BLOCK), features.shape[1]
    padded = np.zeros((n_blocks * BLOCK, n_features))
    padded[: len(features)] = features
    blocks = aligned_zeros(padded.size, np.float64).reshape(n_blocks, n_features, BLOCK)
    blocks[:] = padded.reshape(n_blocks, BLOCK, n_features).transpose(0, 2, 1)
    return blocks


@inline
def lanes_of(rows: int, first: int) -> Any:
    """The bits from `first` on, as a mask of lanes."""
    return (splat(rows >> first, LANES) & (1 << lane_numbers(LANES))) != 0


@inline
def _is_in_set(levels: Any, code: float) -> bool:
    low, size = 0, len(levels)
    while size > 1:
        half = size >> 1
        low += half * (levels[low + half] <= code)
        size -= half
    return size > 0 and levels[low] == code


@inline
def goes_left(trees: Any, node: int, row: Any) -> bool:
    feature, missing_left = trees.feature[node], trees.missing_left[node] != 0
    x = row[feature]
    if trees.is_category[feature]:
        levels = trees.set_levels[trees.set_starts[node] : trees.set_starts[node + 1]]
        return _is_in_set(levels, x) != missing_left
    return (x <= trees.threshold[node]) | ((x != x) & missing_left)


@inline
def _rows_in_set(levels: Any, values: Any) -> int:
    rows = 0
    if len(levels) <= LONGEST_SCANNED_SET:
        codes = load(values, 0, BLOCK)
        for i in range(len(levels)):
            rows |= lane_bits(codes == levels[i])
        return rows
    for row in range(BLOCK):
        rows |= int(_is_in_set(levels, values[row])) << row
    return rows


@inline
def _rows_going_left(trees: Any, node: int, block: Any) -> int:
    feature = trees.feature[node]
    values = block[feature * BLOCK : (feature + 1) * BLOCK]
    if trees.is_category[feature]:
        levels = trees.set_levels[trees.set_starts[node] : trees.set_starts[node + 1]]
        listed = _rows_in_set(levels, values)
        return ~listed if trees.missing_left[node] else listed
    if trees.missing_left[node]:
        return ~lane_bits(load(values, 0, BLOCK) > trees.threshold[node])
    return lane_bits(load(values, 0, BLOCK) <= trees.threshold[node])


@inline
def start_walk(trees: Any, tree: int, steps: Any) -> None:
    root = steps[0]
    root.node = trees.tree_starts[tree]
    root.children_seen = 0
    root.passing = ALL_ROWS


@inline
def has_unseen_child(trees: Any, step: Any) -> bool:
    return trees.feature[step.node] != LEAF and step.children_seen < 2


@inline
def step_down(trees: Any, steps: Any, depth: int, latest: Any, block: Any) -> None:
    """Fill in steps[depth] as its parent's next child. `latest` is each column's deepest step."""
    parent, step = steps[depth - 1], steps[depth]
    is_left = parent.children_seen == 0
    parent.children_seen += 1
    if is_left:
        parent.going_left = _rows_going_left(trees, parent.node, block)
    step.node = steps[0].node + (trees.left if is_left else trees.right)[parent.node]
    step.children_seen = 0
    step.column = trees.player_of_feature[trees.feature[parent.node]]
    step.earlier = latest[step.column]
    arriving = parent.going_left if is_left else ~parent.going_left
    step.passing = steps[step.earlier].passing & arriving
    latest[step.column] = depth


@inline
def step_up(step: Any, latest: Any) -> None:
    latest[step.column] = step.earlier
