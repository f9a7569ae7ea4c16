"""Turning the engine's trees, which speak of bins, into a forest of thresholds and levels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quickset.data.binning.panels import BinnedRows
from quickset.data.schema import Schema
from quickset.engine.state import Engine
from quickset.model.forest import LEAF, NODE_FIELDS, Forest, join_forests, starts_of
from quickset.runtime.errors import DataError
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Bytes, Float64s, Int32s, Int64s, Struct
from quickset.runtime.jit.signatures import item_type


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges `start` to `start + size`, end to end."""
    ends = np.cumsum(sizes)
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(starts - (ends - sizes), sizes)


class _Nodes(Struct):
    """Each node in the forest's order, which is breadth first so that batching cannot change it."""

    source: Int64s  # its place in the engine's buffers
    feature: Int64s
    bound: Int64s  # the place of its threshold among its feature's bounds
    missing_left: Bytes
    left: Int32s
    cover: Float64s
    rows: Int64s
    gain: Float64s
    levels_start: Int64s
    n_levels: Int64s


@kernel
def _gather_nodes(engine: Engine, out: _Nodes) -> None:
    root = 0
    for tree in range(engine.n_trees):
        out.source[root], n_queued = root, 1
        for at in range(root, root + engine.tree_sizes[tree]):
            node, split = engine.node_buffer[out.source[at]], engine.split_buffer[out.source[at]]
            out.cover[at], out.rows[at] = node.cover, node.count
            out.feature[at] = out.left[at] = LEAF
            if node.left:
                out.feature[at], out.left[at], out.gain[at] = split.feature, n_queued, split.gain
                out.bound[at], out.missing_left[at] = split.cut, split.missing_left
                out.levels_start[at] = split.levels_start
                out.n_levels[at] = split.levels_stop - split.levels_start
                for side in range(2):
                    out.source[root + n_queued + side] = root + node.left + side
                n_queued += 2
        root += engine.tree_sizes[tree]


class ForestMaker:
    def __init__(self, table: BinnedRows, schema: Schema) -> None:
        bounds = [np.zeros(1)]  # a leaf's feature, -1, reads this last entry of each array
        for bins in (feature.bins for feature in table.features):
            top = len(schema.columns[bins.column].levels) - 0.5 if bins.is_category else np.inf
            bounds.insert(-1, np.concatenate([[-0.5], bins.edges, [top]]))
        self._bounds = np.concatenate(bounds)  # a feature's bin b runs from entry b - 1 to b
        self._bound_starts = starts_of([len(part) for part in bounds])[:-1]
        self._columns = np.array([f.bins.column for f in table.features] + [LEAF], np.int32)
        self._is_ordered = np.array([not f.bins.is_category for f in table.features] + [False])

    def forest(self, engine: Engine, first_tree: int) -> Forest:
        """The trees now in the engine's buffers, as one iteration."""
        sizes, width = engine.tree_sizes[: engine.n_trees], engine.tree.leaf_width
        arrays = _Nodes.annotations.items()
        nodes = _Nodes(**{name: np.zeros(sizes.sum(), item_type(kind)) for name, kind in arrays})
        _gather_nodes(engine, nodes)
        values = engine.value_buffer.take(nodes.source, axis=0)
        if not np.isfinite(values).all():
            raise DataError("Training diverged. Lower learning_rate, or set max_leaf_step.")
        first_bounds, trees = self._bound_starts[nodes.feature], first_tree + np.arange(len(sizes))
        places = np.where(self._is_ordered[nodes.feature], first_bounds + nodes.bound, -1)
        set_starts, set_levels = self._sets(engine, nodes, first_bounds)
        return Forest(
            iteration_starts=np.array([0, len(sizes)]),
            tree_starts=starts_of(sizes),
            tree_output=(trees * width % engine.rows.n_outputs).astype(np.int32),
            feature=self._columns[nodes.feature],
            threshold=self._bounds[places],
            missing_left=nodes.missing_left.view(bool),
            left=nodes.left,
            right=nodes.left + (nodes.left != LEAF),
            value=values + 0.0,
            cover=nodes.cover,
            rows=nodes.rows,
            gain=nodes.gain,
            set_starts=set_starts,
            set_levels=set_levels,
        )

    def _sets(
        self, engine: Engine, nodes: _Nodes, first_bounds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The levels in the listed bins: where each node's begin, and all of them."""
        if not engine.tree.n_levels:
            return np.zeros(len(first_bounds) + 1, np.int64), np.zeros(0, np.int32)
        listed = engine.level_buffer[ranges(nodes.levels_start, nodes.n_levels)]
        listed = listed + np.repeat(first_bounds, nodes.n_levels)
        first_levels = (self._bounds[listed - 1] + 0.5).astype(np.int64)
        counts = (self._bounds[listed] + 0.5).astype(np.int64) - first_levels
        levels = ranges(first_levels, counts).astype(np.int32)
        return starts_of(counts)[starts_of(nodes.n_levels)], levels


def in_rounds(forest: Forest, trees_per_round: int, n_rounds: int) -> Forest:
    starts = np.arange(n_rounds + 1, dtype=np.int64) * trees_per_round
    return replace(forest, iteration_starts=starts).head(n_rounds)


def averaged(members: Sequence[Forest], weights: Sequence[float]) -> Forest:
    """One forest whose every iteration is the weighted sum of the members' iterations."""
    joined, n_rounds = join_forests(members), members[0].n_iterations
    iterations = np.arange(len(members) * n_rounds).reshape(len(members), n_rounds).T.ravel()
    n_trees = np.diff(joined.iteration_starts)[iterations]
    trees = ranges(joined.iteration_starts[iterations], n_trees)
    sizes = np.diff(joined.tree_starts)[trees]
    nodes = ranges(joined.tree_starts[trees], sizes)
    n_levels = np.diff(joined.set_starts)[nodes]
    moved = {name: getattr(joined, name)[nodes] for name in NODE_FIELDS}
    shares = np.repeat(weights, [len(member.feature) for member in members])[nodes]
    moved["value"] *= shares[:, None]
    moved["gain"] *= shares
    return Forest(
        iteration_starts=starts_of(n_trees)[:: len(members)].copy(),
        tree_starts=starts_of(sizes),
        tree_output=joined.tree_output[trees],
        set_starts=starts_of(n_levels),
        set_levels=joined.set_levels[ranges(joined.set_starts[nodes], n_levels)],
        **moved,
    )


def widened(forest: Forest, width: int) -> Forest:
    """The same trees with a value for every output, so that they can join others that have."""
    if forest.leaf_width == width:
        return forest
    value = np.zeros((len(forest.value), width))
    outputs = np.repeat(forest.tree_output, np.diff(forest.tree_starts))
    value[np.arange(len(value)), outputs] = forest.value[:, 0]
    return replace(forest, value=value, tree_output=np.zeros_like(forest.tree_output))
