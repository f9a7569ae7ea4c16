"""Leaves of many values. Rows are taken in order, four rows and four planes at a time.

Going leaf by leaf, as for one value, would fetch every value of every plane by itself.
"""

import numpy as np

from quickset.engine.tree import NodeRows, Tree, rows_of
from quickset.runtime.jit.intrinsics import optimization_barrier, stack_array
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.lookups import interleave
from quickset.runtime.jit.memory import Float64s, Int32s, Int64s
from quickset.runtime.jit.vectors import Vector, load, splat, store

FEWEST_WIDE = 4  # values in a leaf


@inline
def mark_leaves(
    tree: Tree,
    node_rows: NodeRows,
    block: int,
    n_segments: int,
    size: int,
    other: int,
    places: Int32s,
) -> None:
    """Write `size` times each row's leaf, which is `other` for a row in none of the segments."""
    for i in range(0, node_rows.block_size, 16):
        store(places, i, splat(np.int32(other * size), 16))
    for node in range(tree.n_nodes):
        for segment in range(2 * block, 2 * block + (0 if tree.nodes[node].left else n_segments)):
            members = rows_of(node_rows, segment, node)
            for i in range(len(members)):
                places[members[i]] = node * size


@inline
def _transposed(a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    return interleave(interleave(a, c), interleave(b, d))


@inline
def add_to_leaves(sums: Int64s, places: Int32s, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    """Each vector has one kind of sum for four rows."""
    by_row = stack_array(16, np.int64)
    store(by_row, 0, _transposed(a, b, c, d))
    for row in range(4):
        at = np.int64(places[row])
        store(sums, at, load(sums, at, 4) + load(by_row, 4 * row, 4))


@inline
def add_to_scores(tree: Tree, places: Int32s, scores: Float64s, stride: int) -> None:
    """`places`, of a multiple of four rows, are those of the rows' first values."""
    by_output, in_fours = stack_array(16, np.float64), tree.leaf_width & -4
    for output in range(0, in_fours, 4):
        values, planes = tree.values[output:], scores[output * stride :]
        for i in range(0, len(places), 4):
            optimization_barrier()
            a, b = load(values, places[i], 4), load(values, places[i + 1], 4)
            c, d = load(values, places[i + 2], 4), load(values, places[i + 3], 4)
            store(by_output, 0, _transposed(a, b, c, d))
            for plane in range(4):
                at = plane * stride + i
                store(planes, at, load(planes, at, 4) + load(by_output, 4 * plane, 4))
    for output in range(in_fours, tree.leaf_width):
        values, own = tree.values[output:], scores[output * stride :]
        for i in range(len(places)):
            optimization_barrier()
            own[i] += values[places[i]]
