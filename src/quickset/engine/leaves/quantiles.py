"""Leaf values that are weighted quantiles, as `objectives.quantiles` defines them."""

from typing import Self

import numpy as np

from quickset.engine.rows import BlockedRows, Blocks
from quickset.engine.sums import scale_for
from quickset.engine.tree import NodeRows, Tree, rows_of
from quickset.model.forest import ranges
from quickset.objectives.objective import Objective
from quickset.objectives.quantiles import WEIGHT_BITS, group_quantiles, whole_weights
from quickset.runtime.communicator import Communicator
from quickset.runtime.hashing import mix
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s, Int64s, Struct
from quickset.runtime.jit.steps import Step, python_step, step
from quickset.runtime.team import Task, share


class QuantileLeaves(Struct):
    blocks: Blocks
    tree: Tree
    node_rows: NodeRows
    target: Float64s
    scores: Float64s
    weight: Float64s  # empty when all are 1
    weight_peak: float
    count_bits: int
    levels: Float64s  # for each output
    residuals: Float64s  # each leaf's together, like the next
    whole_weights: Int64s
    starts: Int64s  # of each leaf's
    fit_leaf: Task[Self]


def quantile_step(
    rows: BlockedRows, objective: Objective, tree: Tree, node_rows: NodeRows, scores: np.ndarray
) -> Step | None:
    if not objective.quantile_leaves:
        return None
    stage = QuantileLeaves(
        blocks=rows.blocks,
        tree=tree,
        node_rows=node_rows,
        target=rows.padded(rows.given.target),
        scores=scores,
        weight=rows.tree_weight,
        weight_peak=rows.weight_peak,
        count_bits=rows.count_bits,
        levels=objective.settings,
    )
    if rows.communicator.size > 1:
        return python_step(lambda: _fit_with_workers(stage, rows.communicator))
    stage.residuals, stage.whole_weights = rows.planes(1), rows.planes(1, np.int64)
    stage.starts, stage.fit_leaf = np.zeros(len(tree.nodes), np.int64), _fit_leaf
    return step(_fit_quantiles, stage)


def _fit_with_workers(stage: QuantileLeaves, communicator: Communicator) -> None:
    tree, blocks, node_rows = stage.tree, stage.blocks, stage.node_rows
    leaves = np.flatnonzero(tree.nodes["left"][: tree.n_nodes] == 0)
    spans = node_rows.ranges[::2, leaves].astype(np.int64)
    firsts = np.arange(blocks.count)[:, None] * blocks.size + np.zeros_like(leaves)
    sizes = (spans[..., 1] - spans[..., 0]).ravel()
    members = node_rows.order[ranges((firsts + spans[..., 0]).ravel(), sizes)]
    members = members + np.repeat(firsts.ravel(), sizes)
    weights = np.ones(len(members))
    if len(stage.weight):
        weights = whole_weights(stage.weight[members], stage.weight_peak, stage.count_bits)
    tree.values[leaves, 0] = group_quantiles(
        stage.target[members] - stage.scores[tree.output, members],
        weights,
        np.repeat(np.tile(np.arange(len(leaves)), blocks.count), sizes),
        len(leaves),
        stage.levels[tree.output],
        communicator,
    )


@inline
def _select(values: Float64s, weights: Int64s, wanted: float) -> float:
    """Quickselect, keeping at each step only the side that holds the answer."""
    size, next_above = len(values), np.inf
    while True:
        pivot = values[(mix(size, 0) & 0xFFFFFFFF) * size >> 32]
        below = through = 0
        for i in range(size):
            weight = weights[i]
            below += weight if values[i] < pivot else 0
            through += weight if values[i] <= pivot else 0
        if below < wanted < through or not np.isfinite(pivot):
            return pivot
        if wanted == through:
            for i in range(size):
                next_above = min(next_above, values[i] if values[i] > pivot else np.inf)
            return 0.5 * (pivot + next_above)
        keeps_low, kept = wanted <= below, 0
        sign = 1.0 if keeps_low else -1.0
        for i in range(size):
            value = values[i]
            values[kept], weights[kept] = value, weights[i]
            kept += value * sign < pivot * sign
        size = kept
        next_above, wanted = (pivot, wanted) if keeps_low else (next_above, wanted - through)


@kernel
def _fit_quantiles(stage: QuantileLeaves) -> None:
    tree, n_gathered = stage.tree, 0
    for index in range(tree.n_nodes):
        stage.starts[index] = n_gathered
        n_gathered += 0 if tree.nodes[index].left else tree.nodes[index].count
    share(stage.blocks.board, stage.fit_leaf, stage, tree.n_nodes)


@kernel
def _fit_leaf(stage: QuantileLeaves, index: int, thread: int) -> None:
    blocks, tree, node = stage.blocks, stage.tree, stage.tree.nodes[index]
    if node.left or not node.count:
        return
    values = stage.residuals[stage.starts[index] :][: node.count]
    weights = stage.whole_weights[stage.starts[index] :][: node.count]
    scale = scale_for(stage.weight_peak, WEIGHT_BITS - stage.count_bits)
    target, scores, given = stage.target, stage.scores[tree.output * blocks.stride :], stage.weight
    size = whole = 0
    for block in range(blocks.count):
        members, first = rows_of(stage.node_rows, 2 * block, index), block * blocks.size
        for i in range(len(members)):
            row = first + members[i]
            weight = int(np.ceil(given[row] * scale)) if len(given) else 1
            values[size], weights[size] = target[row] - scores[row], weight
            size, whole = size + 1, whole + weight
    tree.values[index] = _select(values, weights, stage.levels[tree.output] * whole)
