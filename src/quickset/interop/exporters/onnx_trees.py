"""A forest as ONNX's TreeEnsemble operator, which keeps float64 thresholds and sums."""

from typing import Any

import numpy as np

from quickset.interop.exporters.onnx_graph import Graph
from quickset.interop.exporters.onnx_inputs import missing_code
from quickset.model.forest import LEAF, starts_of
from quickset.model.model import Model

BRANCH_LEQ, BRANCH_MEMBER = 0, 6
# The operator has one value to a leaf, so vector leaves are looked up after it, in blocks of
# trees that hold about this many values for each row.
VALUES_PER_BLOCK = 512


def add_trees(graph: Graph, model: Model, features: str, scores: str) -> str:
    """`scores` plus the trees, as (rows, outputs)."""
    forest = model.forest
    if not forest.n_trees:
        no_rows = graph("Shape", features, end=1)
        return graph("Expand", scores, graph("Concat", no_rows, [model.n_outputs], axis=0))
    if forest.leaf_width == 1:
        targets = np.repeat(forest.tree_output, np.diff(forest.tree_starts))
        trees = _attributes(model, 0, forest.n_trees, targets, forest.value[:, 0])
        return graph(
            "Add", scores, graph("TreeEnsemble", features, n_targets=model.n_outputs, **trees)
        )
    block = max(1, VALUES_PER_BLOCK // forest.leaf_width)
    for first in range(0, forest.n_trees, block):
        last = min(first + block, forest.n_trees)
        nodes = slice(forest.tree_starts[first], forest.tree_starts[last])
        is_leaf = forest.feature[nodes] == LEAF
        reached = _numbered_leaves(graph, model, features, first, last, np.cumsum(is_leaf) - 1)
        values = graph("Gather", forest.value[nodes][is_leaf], reached)
        scores = graph("Add", scores, graph("ReduceSum", values, [1], keepdims=0))
    return scores


def leaves_of(graph: Graph, model: Model, features: str) -> str:
    """(rows, trees) int64, counted from each root."""
    starts = model.forest.tree_starts
    numbers = np.arange(starts[-1]) - np.repeat(starts[:-1], np.diff(starts))
    return _numbered_leaves(graph, model, features, 0, model.forest.n_trees, numbers)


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
    branch_ids, leaf_ids = np.cumsum(is_branch) - 1, np.cumsum(is_leaf) - 1
    nodes, roots = start + np.flatnonzero(is_branch), roots[is_branch]
    features = np.maximum(forest.feature[nodes], 0)
    is_set = model.is_category[features] & ~is_leaf[is_branch]
    missing_left = forest.missing_left[nodes]
    left, right = (roots + np.maximum(side[nodes], 0) for side in (forest.left, forest.right))
    attributes = {
        "tree_roots": branch_ids[tree_starts[:-1]].tolist(),
        "nodes_featureids": features.tolist(),
        "nodes_modes": np.where(is_set, BRANCH_MEMBER, BRANCH_LEQ).astype(np.uint8),
        "nodes_splits": np.where(is_set | is_leaf[is_branch], 0.0, forest.threshold[nodes]),
        "nodes_missing_value_tracks_true": (missing_left & ~is_set).astype(int).tolist(),
        "leaf_targetids": targets[is_leaf].tolist(),
        "leaf_weights": weights[is_leaf].astype(np.float64),
    }
    swapped = is_set & missing_left  # a set's members go against the missing way
    for side, child in (
        ("true", np.where(swapped, right, left)),
        ("false", np.where(swapped, left, right)),
    ):
        ids = np.where(is_leaf[child], leaf_ids[child], branch_ids[child])
        attributes[f"nodes_{side}nodeids"] = ids.tolist()
        attributes[f"nodes_{side}leafs"] = is_leaf[child].astype(int).tolist()
    if is_set.any():
        attributes["membership_values"] = _members(model, nodes[is_set])
    return attributes


def _members(model: Model, nodes: np.ndarray) -> np.ndarray:
    """Each node's levels, then NaN. A set cannot be empty, so such a one gets an unused code."""
    forest = model.forest
    starts, stops = forest.set_starts[nodes], forest.set_starts[nodes + 1]
    members = forest.set_levels[starts[0] : stops[-1]].astype(np.float64)
    is_empty = starts == stops
    unused = [missing_code(model.schema.columns[i]) + 1 for i in forest.feature[nodes[is_empty]]]
    members = np.insert(members, starts[is_empty] - starts[0], unused)
    return np.insert(members, starts_of(stops - starts + is_empty)[1:], np.nan)
