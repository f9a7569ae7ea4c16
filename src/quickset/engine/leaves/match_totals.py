"""Keeping a model's predicted total at the training rows' actual total.

The gamma and Tweedie losses do not do so by themselves, and Poisson does only once converged.
Nor do two rebalanced classes: trees overfit the rare one's heavy rows, so that undoing the prior
alone can leave it a third of its share. Its probabilities are treated like log-link means, which
is nearly true, and each round mends what the last one missed.

Each tree's leaves all move by the one amount that restores the total, so that it holds after
any number of rounds and a checkpoint has nothing to undo.
"""

from typing import Self

import numpy as np

from quickset.engine.backend import TRAIN, UNDERSAMPLED, TreeParams
from quickset.engine.rows import BlockedRows, Blocks, part_of
from quickset.engine.sums import FULL_BITS, MAX, SUM, Reducer, partials_of, scale_for
from quickset.engine.tree import NodeRows, Tree, rows_of
from quickset.runtime.jit.intrinsics import view
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Float64s, Struct
from quickset.runtime.jit.steps import Step, step
from quickset.runtime.jit.vector_math import exp, log
from quickset.runtime.jit.vectors import largest, load, splat, store, where
from quickset.runtime.team import Task, share


class TotalMatcher(Struct):
    blocks: Blocks
    tree: Tree
    node_rows: NodeRows
    scores: Float64s
    score_shift: float
    weight: Float64s  # empty when all are 1
    target_total: float
    rare_side: float  # 1 or -1 where that total is of the second or first class's probabilities
    max_step: float
    learning_rate: float
    bits: int  # that one row's mean may take
    scale: float  # of the means; as in `measuring`, a pass is repeated if it has changed
    means: Float64s  # for each thread, a block's
    maxima: Reducer
    sums: Reducer  # for each node
    sum_block: Task[Self]


def total_step(
    rows: BlockedRows,
    params: TreeParams,
    tree: Tree,
    node_rows: NodeRows,
    scores: np.ndarray,
    totals: np.ndarray | None,
) -> Step | None:
    if totals is None:
        return None
    # Validation rows are not summed, and counting them would change how the sums round.
    roles = rows.given.roles
    n_summed = rows.communicator.count(np.count_nonzero((roles == TRAIN) | (roles == UNDERSAMPLED)))
    matcher = TotalMatcher(
        blocks=rows.blocks,
        tree=tree,
        node_rows=node_rows,
        scores=scores,
        score_shift=0.0 if rows.given.score_shift is None else rows.given.score_shift[0],
        weight=rows.padded(rows.given.score_weight),
        target_total=totals.min(),
        rare_side=0.0 if len(totals) == 1 else 1.0 if totals[1] <= totals[0] else -1.0,
        max_step=params.max_leaf_step or np.inf,
        learning_rate=params.learning_rate,
        bits=FULL_BITS - n_summed.bit_length(),
        means=rows.per_thread(rows.blocks.size, np.float64),
        maxima=rows.reducer(MAX, 1),
        sums=rows.reducer(SUM, len(tree.nodes)),
        sum_block=_sum_means,
    )
    return step(_restore_total, matcher)


@kernel
def _sum_means(stage: TotalMatcher, block: int, thread: int) -> None:
    """For each leaf, the weighted means of its training rows, drawn this round or not."""
    blocks, tree, first = stage.blocks, stage.tree, block * stage.blocks.size
    peaks, sums = (
        view(partials_of(stage.maxima, thread), np.float64),
        partials_of(stage.sums, thread),
    )
    scores, weight, roles = stage.scores, stage.weight, blocks.roles
    means, scale = part_of(stage.means, thread, blocks.board.n_threads), stage.scale
    peak, side, shift = splat(peaks[0], 8), stage.rare_side, stage.score_shift
    for i in range(first, first + blocks.size, 8):
        score, role = load(scores, i, 8) + shift, load(roles, i, 8)
        mean = 1.0 / (1.0 + exp(-side * score)) if side else exp(score)
        if len(weight):
            mean *= load(weight, i, 8)
        mean = where((role == TRAIN) | (role == UNDERSAMPLED), mean, 0.0)
        store(means, i - first, mean)
        peak = max(mean, peak)
    peaks[0] = largest(peak)
    for node in range(tree.n_nodes):
        for segment in range(2 * block, 2 * block + (0 if tree.nodes[node].left else 2)):
            members, whole = rows_of(stage.node_rows, segment, node), 0
            for i in range(len(members)):
                whole += int(means[members[i]] * scale)
            sums[node] += whole


@kernel
def _restore_total(stage: TotalMatcher) -> None:
    """Shift the tree's values, which have not yet been bounded or shrunk."""
    tree, values, rate, scale = stage.tree, stage.tree.values, stage.learning_rate, -1.0
    while scale != stage.scale:
        scale = stage.scale
        share(stage.blocks.board, stage.sum_block, stage, stage.blocks.count)
        stage.maxima.combine(stage.maxima, 1)
        stage.sums.combine(stage.sums, tree.n_nodes)
        stage.scale = scale_for(view(stage.maxima.totals, np.float64)[0], stage.bits)
    top, side = -np.inf, stage.rare_side or 1.0
    for node in range(tree.n_nodes):
        values[node] = min(max(values[node], -stage.max_step), stage.max_step)
        top = top if tree.nodes[node].left else max(top, side * values[node])
    predicted = 0  # an integer, since the order of nodes depends on the threads
    for node in range(tree.n_nodes):
        growth = exp(splat((side * values[node] - top) * rate, 8))[0]
        predicted += 0 if tree.nodes[node].left else int(stage.sums.totals[node] * growth)
    if predicted:
        shift = log(splat(stage.target_total * scale / predicted, 8))[0] / rate - top
        for node in range(tree.n_nodes):
            values[node] += side * shift
