"""Bounding and shrinking a tree's leaf values, and adding them to the scores of their rows."""

from typing import Self

import numpy as np

from quickset.engine.backend import TreeParams
from quickset.engine.leaves.values import cached_block
from quickset.engine.leaves.wide import FEWEST_WIDE, add_to_scores, mark_leaves
from quickset.engine.rows import BlockedRows, Blocks, part_of
from quickset.engine.tree import NodeRows, Tree, rows_of
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Float64s, Int32s, Struct
from quickset.runtime.jit.steps import Step, step
from quickset.runtime.team import Task, share


class ScoreUpdate(Struct):
    blocks: Blocks
    tree: Tree
    node_rows: NodeRows
    max_step: float
    learning_rate: float
    scores: Float64s
    places: Int32s  # for each thread, if leaves are wide
    add_block: Task[Self] | None


def update_step(
    rows: BlockedRows,
    params: TreeParams,
    tree: Tree,
    node_rows: NodeRows | None,
    scores: np.ndarray,
) -> Step:
    """Without `node_rows`, adding is left to a later step."""
    is_wide = tree.leaf_width >= FEWEST_WIDE
    update = ScoreUpdate(
        blocks=rows.blocks,
        tree=tree,
        node_rows=node_rows,
        max_step=params.max_leaf_step or np.inf,
        learning_rate=params.learning_rate,
        scores=scores,
        places=rows.per_thread(rows.blocks.size * is_wide, np.int32),
        add_block=(_add_wide_block if is_wide else _add_block) if node_rows else None,
    )
    return step(_add_leaves, update)


@kernel
def _add_leaves(update: ScoreUpdate) -> None:
    tree, values, width = update.tree, update.tree.values, update.tree.leaf_width
    for i in range(tree.n_nodes * width):
        bounded = min(max(values[i], -update.max_step), update.max_step)
        values[i] = 0.0 if tree.nodes[i // width].left else bounded * update.learning_rate
    if update.add_block:
        share(update.blocks.board, update.add_block, update, update.blocks.count)


@kernel
def _add_block(update: ScoreUpdate, block: int, thread: int) -> None:
    blocks, tree = update.blocks, update.tree
    for output in range(tree.leaf_width):
        scores = update.scores[(tree.output + output) * blocks.stride :]
        scores = cached_block(blocks, scores, block)
        for node in range(tree.n_nodes):
            if tree.nodes[node].left:
                continue
            value = tree.values[node * tree.leaf_width + output]
            for segment in range(2 * block, 2 * block + 2):
                members = rows_of(update.node_rows, segment, node)
                for i in range(len(members)):
                    scores[members[i]] += value


@kernel
def _add_wide_block(update: ScoreUpdate, block: int, thread: int) -> None:
    blocks, tree = update.blocks, update.tree
    places = part_of(update.places, thread, blocks.board.n_threads)[: blocks.size]
    mark_leaves(tree, update.node_rows, block, 2, tree.leaf_width, 0, places)
    add_to_scores(tree, places, update.scores[block * blocks.size :], blocks.stride)
