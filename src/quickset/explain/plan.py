"""What SHAP values need to know about a model, whatever the rows."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import leggauss

from quickset.explain.columns import once_per_model
from quickset.explain.players import Players
from quickset.explain.quadrature import Rules
from quickset.explain.walk import LANES, Trees, trees_of
from quickset.model.forest import LEAF, node_depths, splits_by_depth, starts_of
from quickset.model.model import Model


@dataclass(frozen=True)
class Plan:
    trees: Trees
    players: Players
    rules: Rules
    biases: np.ndarray  # (iterations + 1, outputs): the expected raw score
    depths: int
    most_points: int
    most_nodes: int


@once_per_model
def plan_of(model: Model) -> Plan:
    forest, roots = model.forest, model.forest.tree_starts[:-1]
    share, reach = np.ones((2, len(forest.feature)))
    for splits, left, right in splits_by_depth(forest):
        both = forest.cover[left] + forest.cover[right]
        for child in (left, right):  # a split without cover is taken to divide its rows evenly
            even = np.full(len(child), 0.5)
            share[child] = np.divide(forest.cover[child], both, out=even, where=both > 0)
            reach[child] = reach[splits] * share[child]
    reach[forest.feature != LEAF] = 0
    depths = np.maximum.reduceat(node_depths(forest), roots)
    players = Players.of(model)
    path_columns = np.clip(depths, 1, players.count)
    # Past 100 columns on a path, 5 sqrt(columns) points already err by less than rounding does.
    n_points = np.ceil(np.minimum(path_columns / 2, 5 * np.sqrt(path_columns))).astype(np.int64)
    sizes = np.union1d(n_points, [1])
    points, weights = np.hstack([*map(leggauss, sizes), np.zeros((2, LANES))])
    rules = Rules(
        share=share,
        n_points=n_points,
        first_point=starts_of(sizes)[np.searchsorted(sizes, n_points)],
        points=(points + 1) / 2,
        weights=weights / 2,
    )
    added = np.zeros((forest.n_iterations + 1, model.n_outputs))
    iterations = np.searchsorted(forest.iteration_starts, np.arange(forest.n_trees), "right")
    outputs = forest.tree_output[:, None] + np.arange(forest.leaf_width)
    means = np.add.reduceat(reach[:, None] * forest.value, roots)
    np.add.at(added, (iterations[:, None], outputs), means)
    return Plan(
        trees_of(model),
        players,
        rules,
        biases=model.bias + added.cumsum(axis=0),
        depths=int(depths.max(initial=0)) + 1,
        most_points=int(sizes[-1]),
        most_nodes=int(np.diff(forest.tree_starts).max(initial=1)),
    )
