"""A forest as ONNX's TreeEnsemble operator, which keeps float64 thresholds and sums."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from quickset.interop.exporters.onnx_graph import Graph
from quickset.interop.exporters.onnx_sets import listed_members, tabled_sets, with_tabled_sets
from quickset.model.forest import LEAF, starts_of
from quickset.model.model import Model

BRANCH_LEQ, BRANCH_MEMBER = 0, 6
# onnxruntime loads an operator in time quadratic in its trees, so they are given in blocks. The
# operator has one value to a leaf; vector leaves are looked up after it, and tabled sets before.
# Those take memory for each row, so they make the blocks smaller.
VALUES_PER_BLOCK = 512


@dataclass(frozen=True)
class _Block:
    """The trees of one operator."""

    trees: slice
    nodes: slice
    sizes: np.ndarray  # of each tree
    is_tabled: np.ndarray  # for each node


def add_trees(graph: Graph, model: Model, features: str, scores: str) -> str:
    """`scores` plus the trees, as (rows, outputs)."""
    forest = model.forest
    if not forest.n_trees:
        n_rows = graph("Shape", features, end=1)
        return graph("Expand", scores, graph("Concat", n_rows, [model.n_outputs], axis=0))
    for block in _blocks(model, forest.leaf_width):
        values = forest.value[block.nodes]
        if forest.leaf_width == 1:
            targets = forest.tree_output[block.trees]
            total = _ensemble(graph, model, features, block, model.n_outputs, targets, values[:, 0])
        else:
            is_leaf = forest.feature[block.nodes] == LEAF
            reached = _numbered_leaves(graph, model, features, block, np.cumsum(is_leaf) - 1)
            total = graph("ReduceSum", graph("Gather", values[is_leaf], reached), [1], keepdims=0)
        scores = graph("Add", scores, total)
    return scores


def leaves_of(graph: Graph, model: Model, features: str) -> str:
    """(rows, trees) int64, counted from each root."""
    parts = []
    for block in _blocks(model, 1):
        roots = np.repeat(starts_of(block.sizes)[:-1], block.sizes)
        parts.append(_numbered_leaves(graph, model, features, block, np.arange(len(roots)) - roots))
    return graph("Concat", *parts, axis=1)


def _blocks(model: Model, leaf_width: int) -> Iterator[_Block]:
    starts, is_tabled = model.forest.tree_starts, tabled_sets(model.forest)
    n_values = starts_of(np.maximum(np.diff(starts_of(is_tabled)[starts]), leaf_width))
    first = 0
    while first < model.forest.n_trees:
        fitting = np.searchsorted(n_values, n_values[first] + VALUES_PER_BLOCK, "right") - 1
        last = max(int(fitting), first + 1)
        nodes = slice(starts[first], starts[last])
        yield _Block(slice(first, last), nodes, np.diff(starts[first : last + 1]), is_tabled[nodes])
        first = last


def _numbered_leaves(
    graph: Graph, model: Model, features: str, block: _Block, numbers: np.ndarray
) -> str:
    n_trees = len(block.sizes)
    reached = _ensemble(graph, model, features, block, n_trees, np.arange(n_trees), numbers)
    return graph.cast(reached, np.int64)


def _ensemble(
    graph: Graph,
    model: Model,
    features: str,
    block: _Block,
    n_targets: int,
    targets: np.ndarray,
    weights: np.ndarray,
) -> str:
    """`targets` has an item for each of the block's trees, and `weights` for each of its nodes."""
    forest, tree_starts = model.forest, starts_of(block.sizes)[:-1]
    roots = np.repeat(tree_starts, block.sizes)
    is_leaf = forest.feature[block.nodes] == LEAF
    # A tree that is only a leaf is written as a split with that leaf on both sides.
    is_branch = ~is_leaf | (roots == np.arange(len(roots)))
    branch_ids = np.cumsum(is_branch) - 1
    nodes, roots = block.nodes.start + np.flatnonzero(is_branch), roots[is_branch]

    tested = np.maximum(forest.feature[nodes], 0)
    is_set, is_tabled = model.is_category[tested] & ~is_leaf[is_branch], block.is_tabled[is_branch]
    is_listed = is_set & ~is_tabled
    features, tested[is_tabled] = with_tabled_sets(graph, model, features, nodes[is_tabled])

    missing_left = forest.missing_left[nodes]
    left, right = (roots + np.maximum(side[nodes], 0) for side in (forest.left, forest.right))
    swapped = is_set & missing_left  # a set's members go against the missing way
    children = np.where(swapped, [right, left], [left, right])
    ids, leaves = _child_ids(children, is_leaf, branch_ids, branch_ids[tree_starts])
    attributes = {
        "tree_roots": branch_ids[tree_starts].tolist(),
        "nodes_featureids": tested.tolist(),
        "nodes_modes": np.where(is_listed, BRANCH_MEMBER, BRANCH_LEQ).astype(np.uint8),
        "nodes_splits": np.where(is_set | is_leaf[is_branch], 0.0, forest.threshold[nodes]),
        "nodes_missing_value_tracks_true": (missing_left & ~is_set).astype(int).tolist(),
        "leaf_targetids": np.repeat(targets, block.sizes)[leaves].tolist(),
        "leaf_weights": weights[leaves].astype(np.float64),
    }
    for side, child, child_ids in zip(("true", "false"), children, ids, strict=True):
        attributes[f"nodes_{side}nodeids"] = child_ids.tolist()
        attributes[f"nodes_{side}leafs"] = is_leaf[child].astype(int).tolist()
    if is_listed.any():
        attributes["membership_values"] = listed_members(model, nodes[is_listed])
    return graph("TreeEnsemble", features, n_targets=n_targets, **attributes)


def _child_ids(
    children: np.ndarray, is_leaf: np.ndarray, branch_ids: np.ndarray, root_ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The ids of the (2, branches) children, and the node that each leaf id stands for.

    Leaves and branches are numbered apart, yet onnxruntime 1.21 to 1.23 take a root whose children
    have one id for a leaf. So each side gets its own leaf, and a leaf whose sibling is a root's
    branch is numbered first: the k-th gets k, while its sibling's id is above 2k.
    """
    ends = is_leaf[children]
    is_lone = np.zeros(children.shape[1], bool)
    is_lone[root_ids] = ends[0, root_ids] != ends[1, root_ids]
    branches, sides = np.nonzero(ends.T)
    order = np.argsort(~is_lone[branches], kind="stable")
    places, ids = (sides[order], branches[order]), branch_ids[children]
    ids[places] = np.arange(len(order))
    return ids, children[places]
