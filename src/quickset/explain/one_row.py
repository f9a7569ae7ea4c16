"""SHAP values of one row: the sums of `quadrature`, with the points in the vector lanes.

One row cannot pay for a walk, so the walk's course is worked out once for each model. The sums
are taken in the same order, so a row gets the same bits alone as in a batch.
"""

from typing import Annotated, Any

import numpy as np

from quickset.explain.columns import once_per_model
from quickset.explain.plan import Plan, plan_of
from quickset.explain.quadrature import Rules, edge_terms
from quickset.explain.walk import Trees, goes_left
from quickset.model.assembly import summed_upwards
from quickset.model.forest import LEAF, splits_by_depth, trees_of_nodes
from quickset.model.model import Model
from quickset.runtime.jit.intrinsics import one_if, optimization_barrier
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Bytes, Float64s, Struct, aligned_zeros
from quickset.runtime.jit.vectors import load, splat, store, where

POINT_LANES = 8  # enough for 16 columns on a path
MOST_NODES = 2**15  # in a tree, which keeps its cells under 8 MB
# Each node has a cell of three vectors.
PRODUCT, SUM, RISE, CELL = range(0, 4 * POINT_LANES, POINT_LANES)


class Edge(Struct):
    """The edge into a node. Nodes count from their tree's root."""

    node: int
    parent: int
    earlier: int  # the end of the nearest edge above on the same column; 0 if there is none
    column: int
    z_before: float


Edges = Annotated[np.ndarray, Edge]


def suits_one_row(plan: Plan) -> bool:
    return plan.most_points <= POINT_LANES and plan.most_nodes <= MOST_NODES


def row_credits(model: Model, features: np.ndarray, n_trees: int) -> np.ndarray:
    """From one row, (1, features), to its values, (1, players, outputs)."""
    plan = plan_of(model)
    passing = np.empty(plan.most_nodes, np.uint8)
    cells = aligned_zeros(plan.most_nodes * CELL, np.float64)
    credits = np.zeros((model.n_outputs, plan.players.count))
    credit_row(plan.trees, plan.rules, _edges(model), n_trees, features, passing, cells, credits)
    return credits.T[None]


@once_per_model
def _edges(model: Model) -> np.ndarray:
    """In the order in which a walk goes back up them. Each tree ends with a blank for its root."""
    forest, share = model.forest, plan_of(model).rules.share
    tree, n_nodes = trees_of_nodes(forest), len(share)
    roots, place = forest.tree_starts[tree], forest.tree_starts[tree + 1] - 1
    parent, n_leaves = roots.copy(), summed_upwards(forest, np.ones(n_nodes, int))
    depths = list(splits_by_depth(forest))
    for splits, left, right in depths:
        parent[left] = parent[right] = splits
        place[left], place[right] = place[splits] - 2 * n_leaves[right], place[splits] - 1
    column = plan_of(model).players.of_feature[forest.feature[parent]]
    earlier, seeking = parent.copy(), np.arange(n_nodes)
    while len(seeking):
        above = earlier[seeking]
        seeking = seeking[(above != roots[seeking]) & (column[above] != column[seeking])]
        earlier[seeking] = parent[earlier[seeking]]
    z = np.ones(n_nodes)
    for _, left, right in depths:
        z[left], z[right] = z[earlier[left]] * share[left], z[earlier[right]] * share[right]
    edges = Edge.zeros(n_nodes)
    for name, nodes in {"node": np.arange(n_nodes), "parent": parent, "earlier": earlier}.items():
        edges[name][place] = nodes - roots
    edges["column"][place], edges["z_before"][place] = column, z[earlier]
    return edges


@inline
def _choose(passing: int, passed_before: int, passes: Any, fails: Any, had_failed: float) -> Any:
    failing = where(splat(passed_before, POINT_LANES) != 0, fails, had_failed)
    return where(splat(passing, POINT_LANES) != 0, passes, failing)


@kernel
def credit_row(
    trees: Trees,
    rules: Rules,
    edges: Edges,
    n_trees: int,
    row: Float64s,
    passing: Bytes,
    cells: Float64s,
    credits: Float64s,
) -> None:
    """Add to `credits`, (outputs, columns). `passing` and `cells` have room for any one tree."""
    passing[0], width = 1, trees.leaf_width
    for task in range(n_trees * width):
        tree, part = divmod(task, width)
        root, end = trees.tree_starts[tree], trees.tree_starts[tree + 1] - 1
        n_points, first_point = rules.n_points[tree], rules.first_point[tree]
        points = load(rules.points, first_point, POINT_LANES)
        store(cells, PRODUCT, load(rules.weights, first_point, POINT_LANES))
        for index in range(end - 1, root - 1, -1):
            edge = edges[index]
            node, parent, at = root + edge.node, root + edge.parent, edge.node * CELL
            arrives = goes_left(trees, parent, row) == (trees.left[parent] == edge.node)
            before, share = passing[edge.earlier], rules.share[node]
            terms = edge_terms(points, edge.z_before, edge.z_before * share)
            factor = _choose(before & arrives, before, terms[0], terms[1], share)
            product = load(cells, edge.parent * CELL + PRODUCT, POINT_LANES) * factor
            value = trees.value[node * width + part] * one_if(trees.feature[node] == LEAF)
            passing[edge.node] = before & arrives
            store(cells, at + PRODUCT, product)
            store(cells, at + SUM, product * value)
            store(cells, at + RISE, _choose(before & arrives, before, terms[2], terms[3], 0.0))
        own = credits[(trees.tree_output[tree] + part) * trees.n_players :]
        for index in range(root, end):
            edge = edges[index]
            at, above, credit = edge.node * CELL, edge.parent * CELL, own[edge.column]
            below = load(cells, at + SUM, POINT_LANES)
            store(cells, above + SUM, load(cells, above + SUM, POINT_LANES) + below)
            store(cells, at + RISE, below * load(cells, at + RISE, POINT_LANES))
            for point in range(n_points):
                optimization_barrier()
                credit += cells[at + RISE + point]
            own[edge.column] = credit
