"""Finding every row's leaf once a tree is grown, to add its values to the row's scores.

Where most rows are not drawn, this is quicker than partitioning them along with the others, which
reads a column again for each level. Rows descend some at a time: through the first levels as
vectors of bytes, and then one by one.
"""

from typing import Self

import numpy as np

from quickset.engine.backend import TreeParams
from quickset.engine.leaves.wide import add_to_scores
from quickset.engine.partition import rule_of, threshold_sends_right
from quickset.engine.rows import BlockedRows, Blocks, fetch_ahead
from quickset.engine.table import Features, KernelTable
from quickset.engine.tree import Split, Tree
from quickset.runtime.jit.intrinsics import (
    array_at,
    clear,
    optimization_barrier,
    prefetch_far,
    stack_array,
)
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Bytes, Float64s, Int64s, Struct
from quickset.runtime.jit.steps import Step, step
from quickset.runtime.jit.vectors import convert, load, splat, store, where
from quickset.runtime.team import Task, share

MOST_DRAWN = 0.6  # of all rows
MOST_LEVELS = 16  # every row takes as many steps as the deepest
VECTOR_LEVELS = 6  # each costs twice the last
ROWS_TOGETHER = 1024
# A turn is a node as rows meet it: its column's address, its left child's turn, its rule, its place
# in the tree, and a bit for each code that goes right. A leaf's leads back to itself.
COLUMN, LEFT, RULE, NODE, RIGHT_CODES, TURN_SIZE = 0, 1, 2, 3, 4, 8


class Descent(Struct):
    blocks: Blocks
    tree: Tree
    features: Features
    scores: Float64s
    turns: Int64s  # breadth first
    n_vector_turns: int
    n_scalar_levels: int
    columns: Int64s  # the addresses of those that the scalar levels read
    n_columns: int
    is_listed: Bytes  # for each feature
    descend_block: Task[Self]


def descent_pays(rows: BlockedRows, table: KernelTable, params: TreeParams) -> bool:
    is_level = params.max_leaves is None and 0 < (params.max_depth or 0) <= MOST_LEVELS
    has_bytes = len(table.features) > 0 and bool((table.features["code_stride"] == 1).all())
    n_drawn = params.subsample * rows.n_training
    return is_level and has_bytes and n_drawn <= MOST_DRAWN * rows.total_rows


def descent_step(rows: BlockedRows, table: KernelTable, tree: Tree, scores: np.ndarray) -> Step:
    stage = Descent(
        blocks=rows.blocks,
        tree=tree,
        features=table.features,
        scores=scores,
        turns=np.zeros((len(tree.nodes), TURN_SIZE), np.int64),
        columns=np.zeros(len(table.features), np.int64),
        is_listed=np.zeros(len(table.features), np.uint8),
        descend_block=_descend_block,
    )
    return step(_descend, stage)


@inline
def _mark_right_codes(tree: Tree, split: Split, is_category: int, bits: Int64s) -> None:
    for word in range(4):
        n_left = max(0, split.cut + 1 - 64 * word)
        bits[word] = split.missing_left - 1 if is_category else -1 << n_left if n_left < 64 else 0
    bits[0] |= 1 - split.missing_left
    for i in range(split.levels_start, split.levels_stop):
        bits[tree.levels[i] >> 6] ^= 1 << (tree.levels[i] & 63)


@kernel
def _descend(stage: Descent) -> None:
    tree, turns, n_queued, depth, vector_levels = stage.tree, stage.turns, 1, 0, VECTOR_LEVELS
    stage.n_columns = 0
    clear(stage.is_listed)
    for at in range(tree.n_nodes):
        turn = turns[TURN_SIZE * at :]
        node, split = tree.nodes[turn[NODE]], tree.splits[turn[NODE]]
        if (node.depth > depth and node.depth <= vector_levels) or not at:
            stage.n_vector_turns = at
        depth, turn[COLUMN], turn[LEFT] = node.depth, stage.features[0].code_address, at
        store(turn, RIGHT_CODES, splat(0, 4))
        if node.left:
            feature = stage.features[split.feature]
            turn[COLUMN], turn[LEFT], turn[RULE] = feature.code_address, n_queued, rule_of(split)
            _mark_right_codes(tree, split, feature.is_category, turn[RIGHT_CODES:])
            turns[TURN_SIZE * n_queued + NODE] = node.left
            turns[TURN_SIZE * (n_queued + 1) + NODE] = node.left + 1
            n_queued += 2
            vector_levels = min(vector_levels, depth) if feature.is_category else vector_levels
            if depth >= vector_levels and not stage.is_listed[split.feature]:
                stage.columns[stage.n_columns], stage.is_listed[split.feature] = turn[COLUMN], 1
                stage.n_columns += 1
    stage.n_scalar_levels = max(0, depth - vector_levels)
    share(stage.blocks.board, stage.descend_block, stage, stage.blocks.count)


@inline
def _next(turns: Int64s, place: int, row: int) -> int:
    turn = turns[place:]
    code = np.int64(array_at(turn[COLUMN] + row, 1, np.uint8)[0])
    return (turn[LEFT] + (turn[RIGHT_CODES + (code >> 6)] >> (code & 63) & 1)) * TURN_SIZE


@kernel
def _descend_block(stage: Descent, block: int, thread: int) -> None:
    blocks, turns, tree, width = stage.blocks, stage.turns, stage.tree, stage.tree.leaf_width
    tops, places = stack_array(ROWS_TOGETHER, np.uint8), stack_array(ROWS_TOGETHER, np.int32)
    end = min((block + 1) * blocks.size, blocks.n_rows)
    for start in range(block * blocks.size, end, ROWS_TOGETHER):
        count = min(ROWS_TOGETHER, end - start)
        for i in range(0, count, 64):
            store(tops, i, splat(np.uint8(0), 64))
        for at in range(stage.n_vector_turns):
            turn = turns[TURN_SIZE * at :]
            codes, rule = array_at(turn[COLUMN] + start, count + 64, np.uint8), turn[RULE]
            left = splat(np.uint8(turn[LEFT]), 64)
            for i in range(0, count if turn[LEFT] != at else 0, 64):
                fetch_ahead(codes, i)
                child = where(threshold_sends_right(load(codes, i, 64), rule), left + 1, left)
                store(tops, i, where(load(tops, i, 64) == at, child, load(tops, i, 64)))
        for i in range(0, count, 16):
            store(places, i, convert(load(tops, i, 16), np.int32) * TURN_SIZE)
        columns, line = stage.columns[: stage.n_columns], 0
        for _ in range(stage.n_scalar_levels):
            for i in range(0, count, 4):
                optimization_barrier()
                if line >> 4 < len(columns):  # the next rows take 16 cache lines of each
                    prefetch_far(columns[line >> 4] + start + ROWS_TOGETHER + 64 * (line & 15))
                    line += 1
                a, b = (
                    _next(turns, places[i], start + i),
                    _next(turns, places[i + 1], start + i + 1),
                )
                c = _next(turns, places[i + 2], start + i + 2)
                d = _next(turns, places[i + 3], start + i + 3)
                places[i], places[i + 1], places[i + 2], places[i + 3] = a, b, c, d
        scores, values = stage.scores[tree.output * blocks.stride + start :], tree.values
        for i in range((count + 3) & -4):
            optimization_barrier()
            if width == 1:
                scores[i] += values[turns[places[i] + NODE]]
            else:
                places[i] = turns[places[i] + NODE] * width
        if width > 1:
            add_to_scores(tree, places[: (count + 3) & -4], scores, blocks.stride)
