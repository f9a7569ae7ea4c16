"""A forest as ONNX's TreeEnsemble operator, which keeps float64 thresholds and sums."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from quickset.interop.exporters.onnx_graph import Graph
from quickset.interop.exporters.onnx_inputs import missing_code
from quickset.model.forest import LEAF, starts_of
from quickset.model.model import Model

BRANCH_LEQ, BRANCH_MEMBER = 0, 6
# onnxruntime loads an operator in time quadratic in its trees, so they are given in blocks. The
# operator has one value to a leaf; vector leaves are looked up after it, in smaller blocks.
VALUES_PER_BLOCK = 512


def add_trees(graph: Graph, model: Model, features: str, scores: str) -> str:
    """`scores` plus the trees, as (rows, outputs)."""
    forest = model.forest
    if not forest.n_trees:
        n_rows = graph("Shape", features, end=1)
        return graph("Expand", scores, graph("Concat", n_rows, [model.n_outputs], axis=0))
    for first, last in _blocks(forest.n_trees, forest.leaf_width):
        starts = forest.tree_starts[first : last + 1]
        values = forest.value[starts[0] : starts[-1]]
        if forest.leaf_width == 1:
            targets = np.repeat(forest.tree_output[first:last], np.diff(starts))
            trees = _attributes(model, first, last, targets, values[:, 0])
            total = graph("TreeEnsemble", features, n_targets=model.n_outputs, **trees)
        else:
            is_leaf = forest.feature[starts[0] : starts[-1]] == LEAF
            reached = _numbered_leaves(graph, model, features, first, last, np.cumsum(is_leaf) - 1)
            total = graph("ReduceSum", graph("Gather", values[is_leaf], reached), [1], keepdims=0)
        scores = graph("Add", scores, total)
    return scores


def leaves_of(graph: Graph, model: Model, features: str) -> str:
    """(rows, trees) int64, counted from each root."""
    parts = []
    for first, last in _blocks(model.forest.n_trees, 1):
        starts = model.forest.tree_starts[first : last + 1]
        numbers = np.arange(starts[0], starts[-1]) - np.repeat(starts[:-1], np.diff(starts))
        parts.append(_numbered_leaves(graph, model, features, first, last, numbers))
    return graph("Concat", *parts, axis=1)


def _blocks(n_trees: int, leaf_width: int) -> Iterable[tuple[int, int]]:
    return pairwise([*range(0, n_trees, max(1, VALUES_PER_BLOCK // leaf_width)), n_trees])


def _numbered_leaves(
    graph: Graph, model: Model, features: str, first: int, last: int, numbers: np.ndarray
) -> str:
    sizes = np.diff(model.forest.tree_starts[first : last + 1])
    trees = _attributes(model, first, last, np.repeat(np.arange(len(sizes)), sizes), numbers)
    return graph.cast(graph("TreeEnsemble", features, n_targets=len(sizes), **trees), np.int64)


def _attributes(
    model: Model, first: int, last: int, targets: np.ndarray, weights: np.ndarray
) -> dict[str, Any]:
    """Trees first to last. `targets` and `weights` have one item for each of their nodes."""
    forest = model.forest
    start, stop = forest.tree_starts[[first, last]]
    tree_starts = forest.tree_starts[first : last + 1] - start
    roots = np.repeat(tree_starts[:-1], np.diff(tree_starts))
    is_leaf = forest.feature[start:stop] == LEAF
    # A tree that is only a leaf is written as a split with that leaf on both sides.
    is_branch = ~is_leaf | (roots == np.arange(len(roots)))
    branch_ids = np.cumsum(is_branch) - 1
    nodes, roots = start + np.flatnonzero(is_branch), roots[is_branch]
    features = np.maximum(forest.feature[nodes], 0)
    is_set = model.is_category[features] & ~is_leaf[is_branch]
    missing_left = forest.missing_left[nodes]
    left, right = (roots + np.maximum(side[nodes], 0) for side in (forest.left, forest.right))
    swapped = is_set & missing_left  # a set's members go against the missing way
    children = np.where(swapped, [right, left], [left, right])
    root_ids = branch_ids[tree_starts[:-1]]
    ids, leaves = _child_ids(children, is_leaf, branch_ids, root_ids)
    attributes = {
        "tree_roots": root_ids.tolist(),
        "nodes_featureids": features.tolist(),
        "nodes_modes": np.where(is_set, BRANCH_MEMBER, BRANCH_LEQ).astype(np.uint8),
        "nodes_splits": np.where(is_set | is_leaf[is_branch], 0.0, forest.threshold[nodes]),
        "nodes_missing_value_tracks_true": (missing_left & ~is_set).astype(int).tolist(),
        "leaf_targetids": targets[leaves].tolist(),
        "leaf_weights": weights[leaves].astype(np.float64),
    }
    for side, child, child_ids in zip(("true", "false"), children, ids, strict=True):
        attributes[f"nodes_{side}nodeids"] = child_ids.tolist()
        attributes[f"nodes_{side}leafs"] = is_leaf[child].astype(int).tolist()
    if is_set.any():
        attributes["membership_values"] = _members(model, nodes[is_set])
    return attributes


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


def _members(model: Model, nodes: np.ndarray) -> np.ndarray:
    """Each node's levels, then NaN. A set cannot be empty, so such a one gets an unused code."""
    forest = model.forest
    starts, stops = forest.set_starts[nodes], forest.set_starts[nodes + 1]
    members = forest.set_levels[starts[0] : stops[-1]].astype(np.float64)
    is_empty = starts == stops
    unused = [missing_code(model.schema.columns[i]) + 1 for i in forest.feature[nodes[is_empty]]]
    members = np.insert(members, starts[is_empty] - starts[0], unused)
    return np.insert(members, starts_of(stops - starts + is_empty)[1:], np.nan)
