"""What an export needs besides the walk's tables to give reasons, by TreeSHAP."""

import numpy as np

from quickset.explain.plan import plan_of
from quickset.explain.reasons import smallest_push
from quickset.model.forest import LEAF, trees_of_nodes
from quickset.model.model import Model


def reason_tables(model: Model) -> dict[str, np.ndarray]:
    """
    shares         (splits): the part of each split's cover that goes to its first child.
    points         The Gauss-Legendre rule that suits the deepest tree, with `point_weights`.
    smallest_push  (1): the unit in which reasons are ranked.
    """
    forest, plan = model.forest, plan_of(model)
    splits = np.flatnonzero(forest.feature != LEAF)
    is_swapped = model.is_category[forest.feature[splits]] & ~forest.missing_left[splits]
    first = np.where(is_swapped, forest.right[splits], forest.left[splits])
    points, weights = np.polynomial.legendre.leggauss(plan.most_points)
    return {
        "shares": plan.rules.share[forest.tree_starts[trees_of_nodes(forest)[splits]] + first],
        "points": (points + 1) / 2,
        "point_weights": weights / 2,
        "smallest_push": np.array([smallest_push(model)]),
    }
