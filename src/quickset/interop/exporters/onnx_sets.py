"""Splits on sets of levels, in the two forms that an ONNX export gives them.

TreeEnsemble can list a split's members. But while loading, onnxruntime 1.21 to 1.23 go through the
members' subtree once for each member, so nested sets take exponential time and memory. A set for
which that would be costly is tabled instead: looked up before the operator, as one more feature
that is 0 for members and 1 for other levels.
"""

import numpy as np

from quickset.interop.exporters.onnx_graph import Graph
from quickset.interop.exporters.onnx_inputs import missing_code
from quickset.model.forest import Forest, splits_by_depth, starts_of
from quickset.model.model import Model

MOST_COPIED_NODES = 256  # for one listed set


def tabled_sets(forest: Forest) -> np.ndarray:
    """For each node, whether it is a split whose set is too costly to list."""
    n_members = np.diff(forest.set_starts)
    unrolled, is_tabled = np.ones(len(n_members), np.int64), np.zeros(len(n_members), bool)
    for nodes, left, right in reversed(list(splits_by_depth(forest))):
        members_side = np.where(forest.missing_left[nodes], right, left)
        copied = np.maximum(n_members[nodes] - 1, 0) * (1 + unrolled[members_side])
        is_tabled[nodes] = copied > MOST_COPIED_NODES
        unrolled[nodes] = 1 + unrolled[left] + unrolled[right] + copied * ~is_tabled[nodes]
    return is_tabled


def with_tabled_sets(
    graph: Graph, model: Model, features: str, nodes: np.ndarray
) -> tuple[str, np.ndarray]:
    """`features` followed by one for each of these nodes' sets, and the new features' numbers."""
    if not len(nodes):
        return features, nodes
    forest, flags = model.forest, []
    columns = forest.feature[nodes]
    for column in np.unique(columns).tolist():
        sets = [forest.levels_of(node) for node in nodes[columns == column]]
        levels, rows = np.unique(np.concatenate(sets), return_inverse=True)
        table = np.ones((len(levels) + 1, len(sets)), np.uint8)
        table[rows, np.repeat(np.arange(len(sets)), list(map(len, sets)))] = 0
        row = graph(
            "LabelEncoder",
            graph.cast(graph("Gather", features, column, axis=1), np.int64),
            keys_int64s=levels.tolist(),
            values_int64s=list(range(len(levels))),
            default_int64=len(levels),
        )
        flags.append(graph("Gather", table, row))
    added = graph.cast(graph("Concat", *flags, axis=1), np.float64)
    places = np.argsort(np.argsort(columns, kind="stable"))
    return graph("Concat", features, added, axis=1), len(model.is_category) + places


def listed_members(model: Model, nodes: np.ndarray) -> np.ndarray:
    """Each node's levels, then NaN. A set cannot be empty, so such a one gets an unused code."""
    forest = model.forest
    starts = forest.set_starts[nodes]
    sizes = forest.set_starts[nodes + 1] - starts
    ends = starts_of(sizes)
    members = forest.set_levels[np.arange(ends[-1]) + np.repeat(starts - ends[:-1], sizes)]
    is_empty = sizes == 0
    unused = [missing_code(model.schema.columns[i]) + 1 for i in forest.feature[nodes[is_empty]]]
    members = np.insert(members.astype(np.float64), ends[:-1][is_empty], unused)
    return np.insert(members, starts_of(sizes + is_empty)[1:], np.nan)
