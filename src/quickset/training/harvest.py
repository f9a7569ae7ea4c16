"""Turning the engine's trees, which speak of bins, into a forest of thresholds and levels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quickset.data.panels import BinnedRows
from quickset.data.schema import Schema
from quickset.model.forest import LEAF, NODE_FIELDS, Forest, join_forests, starts_of
from quickset.runtime.errors import DataError
from quickset.training.state import Engine


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges `start` to `start + size`, end to end."""
    ends = np.cumsum(sizes)
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(starts - (ends - sizes), sizes)


class Harvester:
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
        roots = np.repeat(starts_of(sizes)[:-1], sizes)
        ranks, order = engine.node_buffer["rank"][: len(roots)], np.empty(len(roots), np.int64)
        order[roots + ranks] = np.arange(len(roots))
        nodes, splits = engine.node_buffer.take(order), engine.split_buffer.take(order)
        is_split = nodes["left"] > 0
        feature = np.where(is_split, splits["feature"], LEAF)
        is_ordered, first_bounds = self._is_ordered[feature], self._bound_starts[feature]
        n_listed = np.where(is_split, splits["levels_stop"] - splits["levels_start"], 0)
        listed = engine.level_buffer[ranges(splits["levels_start"], n_listed)]
        listed = listed + np.repeat(first_bounds, n_listed)
        first_levels = (self._bounds[listed - 1] + 0.5).astype(np.int64)
        n_levels = (self._bounds[listed] + 0.5).astype(np.int64) - first_levels
        left = ranks[roots + nodes["left"]].astype(np.int32)
        values = engine.value_buffer[order]
        if not np.isfinite(values).all():
            raise DataError("Training diverged. Lower learning_rate, or set max_leaf_step.")
        trees = first_tree + np.arange(len(sizes))
        return Forest(
            iteration_starts=np.array([0, len(sizes)]),
            tree_starts=starts_of(sizes),
            tree_output=(trees * width % engine.rows.n_outputs).astype(np.int32),
            feature=self._columns[feature],
            threshold=np.where(
                is_ordered, self._bounds[first_bounds + splits["cut"] * is_ordered], 0
            ),
            missing_left=is_split & (splits["missing_left"] > 0),
            left=np.where(is_split, left, LEAF),
            right=np.where(is_split, left + 1, LEAF),
            value=values + 0.0,
            cover=nodes["cover"].copy(),
            rows=nodes["count"].copy(),
            gain=np.where(is_split, splits["gain"], 0.0),
            set_starts=starts_of(n_levels)[starts_of(n_listed)],
            set_levels=ranges(first_levels, n_levels).astype(np.int32),
        )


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
