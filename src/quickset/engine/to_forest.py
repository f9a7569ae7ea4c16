"""Keeping finished trees, which speak of bins, until they become a forest of thresholds."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from quickset.data.binning.bins import Bins
from quickset.data.binning.panels import BinnedRows
from quickset.data.schema import Schema
from quickset.engine.tree import Tree
from quickset.model.forest import LEAF, Forest, ranges, starts_of
from quickset.runtime.errors import DataError
from quickset.runtime.jit.intrinsics import copy_items
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Float64s, Int32s, Int64s, Struct

SPARE_NODES = 2**13


class StoredNode(Struct):
    source: int  # its place in the tree as it was grown
    feature: int
    cut: int
    missing_left: int
    left: int
    cover: float
    rows: int
    gain: float
    n_levels: int


class TreeStore(Struct):
    """Nodes are in the forest's order, which is breadth first so that batching cannot change it."""

    tree: Tree
    nodes: Annotated[np.ndarray, StoredNode]
    values: Float64s  # (nodes, leaf_width)
    levels: Int32s
    sizes: Int64s  # of each tree, like the next
    outputs: Int32s
    n_trees: int
    n_nodes: int
    n_levels: int
    is_full: int  # another tree might not fit


def make_store(tree: Tree) -> TreeStore:
    n_nodes, max_levels = len(tree.nodes) + SPARE_NODES, len(tree.levels)
    return TreeStore(
        tree=tree,
        nodes=np.empty(n_nodes, StoredNode.dtype),
        values=np.empty((n_nodes, tree.leaf_width)),
        levels=np.empty(max_levels + min(64 * max_levels, 2**20), np.int32),
        sizes=np.empty(n_nodes, np.int64),
        outputs=np.empty(n_nodes, np.int32),
    )


@kernel
def store_tree(store: TreeStore) -> None:
    tree, width, nodes = store.tree, store.tree.leaf_width, store.nodes[store.n_nodes :]
    nodes[0].source, n_queued = 0, 1
    for at in range(tree.n_nodes):
        out, source = nodes[at], nodes[at].source
        node, split = tree.nodes[source], tree.splits[source]
        values = tree.values[source * width : (source + 1) * width]
        copy_items(store.values[(store.n_nodes + at) * width :], values)
        out.cover, out.rows, out.feature, out.left = node.cover, node.count, LEAF, LEAF
        out.gain = out.cut = out.missing_left = out.n_levels = 0
        if node.left:
            out.feature, out.left, out.gain = split.feature, n_queued, split.gain
            out.cut, out.missing_left = split.cut, split.missing_left
            out.n_levels = split.levels_stop - split.levels_start
            levels = tree.levels[split.levels_start : split.levels_stop]
            copy_items(store.levels[store.n_levels :], levels)
            store.n_levels += out.n_levels
            nodes[n_queued].source, nodes[n_queued + 1].source = node.left, node.left + 1
            n_queued += 2
    store.sizes[store.n_trees], store.outputs[store.n_trees] = tree.n_nodes, tree.output
    store.n_trees += 1
    store.n_nodes += tree.n_nodes
    has_nodes = store.n_nodes + len(tree.nodes) <= len(store.nodes)
    store.is_full = not has_nodes or store.n_levels + len(tree.levels) > len(store.levels)


def stored_forest(store: TreeStore, table: BinnedRows, schema: Schema) -> Forest:
    """The trees now in the store, as one iteration."""
    nodes, values = store.nodes[: store.n_nodes], store.values[: store.n_nodes]
    if not np.isfinite(values).all():
        raise DataError("Training diverged. Lower learning_rate, or set max_leaf_step.")
    # Only the features in use are looked at. Leaves get the first entry of each array.
    used = np.flatnonzero(np.bincount(nodes["feature"] + 1)[1:])
    places = np.zeros(len(table.features) + 1, np.int64)
    places[used] = np.arange(1, len(used) + 1)
    places, all_bins = places[nodes["feature"]], [table.features[index].bins for index in used]
    parts = [np.zeros(1), *(_bounds(bins, schema) for bins in all_bins)]
    bounds, first_bounds = np.concatenate(parts), starts_of([len(part) for part in parts])[places]
    is_ordered = np.array([False] + [not bins.is_category for bins in all_bins])[places]
    listed = store.levels[: store.n_levels] + np.repeat(first_bounds, nodes["n_levels"])
    first_levels = (bounds[listed - 1] + 0.5).astype(np.int64)
    counts = (bounds[listed] + 0.5).astype(np.int64) - first_levels
    left = nodes["left"].astype(np.int32)
    return Forest(
        iteration_starts=np.array([0, store.n_trees]),
        tree_starts=starts_of(store.sizes[: store.n_trees]),
        tree_output=store.outputs[: store.n_trees].copy(),
        feature=np.array([LEAF] + [bins.column for bins in all_bins], np.int32)[places],
        threshold=bounds[np.where(is_ordered, first_bounds + nodes["cut"], 0)],
        missing_left=nodes["missing_left"] != 0,
        left=left,
        right=left + (left != LEAF),
        value=values + 0.0,
        cover=nodes["cover"].copy(),
        rows=nodes["rows"].copy(),
        gain=nodes["gain"].copy(),
        set_starts=starts_of(counts)[starts_of(nodes["n_levels"])],
        set_levels=ranges(first_levels, counts).astype(np.int32),
    )


def _bounds(bins: Bins, schema: Schema) -> np.ndarray:
    """Bin b runs from entry b - 1 to entry b."""
    top = len(schema.columns[bins.column].levels) - 0.5 if bins.is_category else np.inf
    return np.concatenate([[-0.5], bins.edges, [top]])


def in_rounds(forest: Forest, trees_per_round: int, n_rounds: int) -> Forest:
    starts = np.arange(n_rounds + 1, dtype=np.int64) * trees_per_round
    return replace(forest, iteration_starts=starts).head(n_rounds)
