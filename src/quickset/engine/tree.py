"""The tree being grown, and the rows in each of its nodes.

Each block lists its rows in two segments, those that this round learns from and those that are only
scored, and every node owns a range of each segment.
"""

from typing import Annotated

import numpy as np

from quickset.engine.backend import TreeParams
from quickset.engine.quantization import Format
from quickset.engine.rows import BlockedRows
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.memory import Float64s, Int32s, Struct, UInt16s, aligned_zeros
from quickset.runtime.limits import MAX_DEPTH, MAX_LEAVES

NONE = -1


class Node(Struct):
    parent: int
    left: int  # 0 at a leaf; the right child follows the left
    depth: int
    key: int  # seeds this node's randomness
    slot: int  # of its histogram
    format: Format
    count: int
    g: int  # sums, as `quantization` describes them
    hc: int
    w: int
    curvature: float  # hessians plus both children's L2
    base_gain: float  # what a split gains when its score is zero
    lower: float  # monotone bounds
    upper: float
    cover: float


class Split(Struct):
    """A node's best split so far. Bins 1 to `cut` go left, or `levels` against the missing way."""

    score: float  # ranks splits of one node, rounded and penalised; 0 until one is found
    gain: float  # the plain score, until the split is chosen and its gain is known
    feature: int
    cut: int
    missing_left: int
    g: int  # sums on the left
    hc: int
    w: int
    levels_start: int
    levels_stop: int


class Tree(Struct):
    round: int
    output: int  # the first of the `leaf_width` that it serves
    key: int  # seeds its randomness
    dither_key: int  # the same whatever the seed, which matters only where something is sampled
    leaf_width: int
    max_depth: int
    min_rows: int  # in a leaf
    nodes: Annotated[np.ndarray, Node]  # as many as it may have
    splits: Annotated[np.ndarray, Split]
    values: Float64s  # (nodes, leaf_width)
    levels: Int32s
    n_nodes: int  # 0 between trees
    n_levels: int


class NodeRows(Struct):
    order: UInt16s  # each block's rows, grouped by segment and node
    ranges: UInt16s  # (segments, max_nodes, 2)
    block_size: int
    max_nodes: int


def possible_leaves(params: TreeParams, n_training: int) -> int:
    """That the limits on depth and on a leaf's rows allow."""
    return min(2 ** min(params.max_depth or 62, 62), max(1, n_training // params.min_samples_leaf))


def make_tree(params: TreeParams, n_training: int, leaf_width: int, most_levels: int) -> Tree:
    """`most_levels` is that of the largest category."""
    max_nodes = 2 * min(possible_leaves(params, n_training), params.max_leaves or MAX_LEAVES) - 1
    depth = params.max_depth or MAX_DEPTH
    return Tree(
        leaf_width=leaf_width,
        max_depth=depth,
        min_rows=min(params.min_samples_leaf, n_training + 1),
        nodes=Node.zeros(max_nodes),
        splits=Split.zeros(max_nodes),
        values=np.zeros((max_nodes, leaf_width)),
        levels=np.empty(min(max_nodes * most_levels, n_training * min(depth, 256)), np.int32),
    )


def make_node_rows(rows: BlockedRows, tree: Tree) -> NodeRows:
    return NodeRows(
        order=aligned_zeros(rows.stride + 32, np.uint16),  # a vector may run past the end
        ranges=np.zeros((2 * rows.blocks.count, len(tree.nodes), 2), np.uint16),
        block_size=rows.blocks.size,
        max_nodes=len(tree.nodes),
    )


@inline
def can_split(tree: Tree, node: Node) -> bool:
    return node.depth < tree.max_depth and node.count >= 2 * tree.min_rows


@inline
def range_index(node_rows: NodeRows, segment: int, node: int) -> int:
    return 2 * (segment * node_rows.max_nodes + node)


@inline
def rows_of(node_rows: NodeRows, segment: int, node: int) -> UInt16s:
    """A node's rows in one segment, counted from the start of block `segment // 2`."""
    at, first = range_index(node_rows, segment, node), (segment >> 1) * node_rows.block_size
    return node_rows.order[first + node_rows.ranges[at] : first + node_rows.ranges[at + 1]]
