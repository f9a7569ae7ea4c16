"""Leaf values as Newton steps, from full-precision sums of the rows' gradients and hessians."""

from typing import Self

import numpy as np

from quickset.engine.backend import TreeParams
from quickset.engine.gradients.derivatives import Gradients
from quickset.engine.leaves.wide import FEWEST_WIDE, add_to_leaves, mark_leaves
from quickset.engine.rows import BlockedRows, Blocks, fetch_ahead, part_of
from quickset.engine.sums import FULL_BITS, SUM, Reducer, partials_of, scale_for
from quickset.engine.tree import NodeRows, Tree, rows_of
from quickset.runtime.jit.intrinsics import atomic_read, clear, optimization_barrier, view
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s, Int32s, Int64s, Struct, UInt16s
from quickset.runtime.jit.vector_math import nearest_integer
from quickset.runtime.jit.vectors import Vector, load
from quickset.runtime.team import Task, share

CACHED_ROWS = 2**14
ROUNDED_BITS = 50  # that `nearest_integer` can take


class LeafSums(Struct):
    """A node's sums 2k and 2k + 1 are the tree's k-th gradient and hessian; its last is weight."""

    blocks: Blocks
    tree: Tree
    node_rows: NodeRows
    given: Gradients
    weight: Float64s  # empty when all are 1
    weight_peak: float
    bits: int  # that one row's value may take
    l1: float
    l2: float
    smoothing: float
    sums: Reducer  # (nodes, 2 * leaf_width + 1)
    places: Int32s  # for each thread, if leaves are wide
    sum_block: Task[Self]


def make_leaf_sums(
    rows: BlockedRows, params: TreeParams, tree: Tree, node_rows: NodeRows, gradients: Gradients
) -> LeafSums:
    is_wide = tree.leaf_width >= FEWEST_WIDE
    return LeafSums(
        blocks=rows.blocks,
        tree=tree,
        node_rows=node_rows,
        given=gradients,
        weight=rows.tree_weight,
        weight_peak=rows.weight_peak,
        bits=min(FULL_BITS - rows.count_bits, ROUNDED_BITS if is_wide else FULL_BITS),
        l1=params.l1_regularization,
        l2=params.l2_regularization,
        smoothing=params.regularization.smoothing,
        sums=rows.reducer(SUM, (len(tree.nodes) + 1) * (2 * tree.leaf_width + 1)),
        places=rows.per_thread(rows.blocks.size * is_wide, np.int32),
        sum_block=_sum_wide_block if is_wide else _sum_block,
    )


@inline
def _scale_of(stage: LeafSums, kind: int) -> float:
    peak = stage.weight_peak
    if kind < 2 * stage.tree.leaf_width:
        peak = stage.given.peaks[2 * stage.tree.output + kind]
    return scale_for(peak, stage.bits)


@inline
def _sums(stage: LeafSums, node: int, output: int) -> tuple[float, float]:
    """A node's gradient and hessian, once the totals hold them."""
    totals = stage.sums.totals[node * (2 * stage.tree.leaf_width + 1) + 2 * output :]
    g = totals[0] / _scale_of(stage, 2 * output)
    if stage.given.has_unit_hessian:
        return g, float(stage.tree.nodes[node].count)
    return g, totals[1] / _scale_of(stage, 2 * output + 1)


@inline
def _newton_step(stage: LeafSums, g: float, h: float) -> float:
    shrunk = g - min(max(g, -stage.l1), stage.l1)
    return -shrunk / (h + stage.l2) if h + stage.l2 > 0 else 0.0


@inline
def cached_block(blocks: Blocks, values: Float64s, block: int) -> Float64s:
    """Read in order first, which is several times quicker than as each leaf's rows come up.

    So many prefetches at once would be dropped; the compiler cannot drop an atomic read.
    """
    size = blocks.size
    for i in range(block * size, (block + 1) * size if size > CACHED_ROWS else 0, 8):
        atomic_read(view(values, np.int64), i)
    return values[block * size :]


@inline
def _integer_sum(values: Float64s, rows: UInt16s, scale: float) -> int:
    result = 0
    for i in range(len(rows)):
        result += int(values[rows[i]] * scale)
    return result


@inline
def _sum_kind(stage: LeafSums, values: Float64s, kind: int, block: int, sums: Int64s) -> None:
    tree, n_kinds = stage.tree, 2 * stage.tree.leaf_width + 1
    values, scale = cached_block(stage.blocks, values, block), _scale_of(stage, kind)
    for node in range(tree.n_nodes):
        if not tree.nodes[node].left:
            members = rows_of(stage.node_rows, 2 * block, node)
            sums[node * n_kinds + kind] += _integer_sum(values, members, scale)


@kernel
def _sum_block(stage: LeafSums, block: int, thread: int) -> None:
    tree, given, sums = stage.tree, stage.given, partials_of(stage.sums, thread)
    n_kinds = 2 * tree.leaf_width + 1
    for kind in range(n_kinds if len(stage.weight) else n_kinds - 1):
        if kind & given.has_unit_hessian:
            continue
        values = stage.weight
        if kind < n_kinds - 1:
            values = given.hessians if kind & 1 else given.gradients
            values = values[(tree.output + (kind >> 1)) * stage.blocks.stride :]
        _sum_kind(stage, values, kind, block, sums)


@inline
def _steps(values: Float64s, first: int, scale: float) -> Vector:
    fetch_ahead(values, first)
    return nearest_integer(load(values, first, 4) * scale)


@kernel
def _sum_wide_block(stage: LeafSums, block: int, thread: int) -> None:
    """Rows that were not drawn, whose values may be anything, add to a node past the tree's."""
    tree, given, blocks = stage.tree, stage.given, stage.blocks
    sums, width = partials_of(stage.sums, thread), tree.leaf_width
    places = part_of(stage.places, thread, blocks.board.n_threads)
    spare = sums[tree.n_nodes * (2 * width + 1) :]
    mark_leaves(tree, stage.node_rows, block, 1, 2 * width + 1, tree.n_nodes, places)
    if len(stage.weight):
        _sum_kind(stage, stage.weight, 2 * width, block, sums)
    for output in range(0, width, 2):
        other = min(output + 1, width - 1)
        at, next_at = (
            output * blocks.stride + block * blocks.size,
            other * blocks.stride + block * blocks.size,
        )
        g, h = given.gradients[at:], given.hessians[at:]
        next_g, next_h = given.gradients[next_at:], given.hessians[next_at:]
        a, b = _scale_of(stage, 2 * output), _scale_of(stage, 2 * output + 1)
        c, d = (
            _scale_of(stage, 2 * other) * (other - output),
            _scale_of(stage, 2 * other + 1) * (other - output),
        )
        own = sums[2 * output :]
        for i in range(0, blocks.size, 4):
            optimization_barrier()
            add_to_leaves(
                own,
                places[i:],
                _steps(g, i, a),
                _steps(h, i, b),
                _steps(next_g, i, c),
                _steps(next_h, i, d),
            )
    clear(spare[: 2 * width + 2])


@kernel
def fit_leaves(stage: LeafSums) -> None:
    """Write each leaf's values, and each node's cover."""
    tree, width = stage.tree, stage.tree.leaf_width
    n_kinds = 2 * width + 1
    share(stage.blocks.board, stage.sum_block, stage, stage.blocks.count)
    stage.sums.combine(stage.sums, tree.n_nodes * n_kinds)
    for index in range(tree.n_nodes - 1, -1, -1):
        node = tree.nodes[index]
        if node.left:
            node.cover = tree.nodes[node.left].cover + tree.nodes[node.left + 1].cover
            continue
        node.cover = node.count
        if len(stage.weight):
            weight = stage.sums.totals[(index + 1) * n_kinds - 1]
            node.cover = weight / _scale_of(stage, n_kinds - 1)
        for output in range(width):
            g, h = _sums(stage, index, output)
            tree.values[index * width + output] = _newton_step(stage, g, h)


@kernel
def smooth_leaves(stage: LeafSums) -> None:
    """From the root down, pull each node's value towards its parent's: thin ones the most."""
    tree, totals, values = stage.tree, stage.sums.totals, stage.tree.values
    width, n_kinds = tree.leaf_width, 2 * tree.leaf_width + 1
    for index in range(tree.n_nodes - 1, -1, -1):
        left = tree.nodes[index].left * n_kinds
        for kind in range(n_kinds if left else 0):
            totals[index * n_kinds + kind] = totals[left + kind] + totals[left + n_kinds + kind]
    for output in range(width):
        pull = _sums(stage, 0, output)[1] * stage.smoothing / max(1, tree.nodes[0].count)
        for index in range(tree.n_nodes):
            g, h = _sums(stage, index, output)
            above = values[tree.nodes[index].parent * width + output] if index else 0.0
            values[index * width + output] = _newton_step(stage, g - pull * above, h + pull)
