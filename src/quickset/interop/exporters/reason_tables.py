"""What an export needs besides the walk's tables to give reasons, by TreeSHAP."""

import numpy as np

from quickset.explain.plan import plan_of
from quickset.explain.reasons import smallest_push
from quickset.model.forest import LEAF, Forest, splits_by_depth
from quickset.model.model import Model


def reason_tables(model: Model) -> dict[str, np.ndarray]:
    """
    leaf_covers    (leaves): a split's cover is the sum of those below it.
    points         The Gauss-Legendre rule that suits the deepest tree, with `point_weights`.
    smallest_push  (1): the unit in which reasons are ranked.
    players        (features): each one's, and `entries` (entries, 2): their players and columns.
    """
    forest, plan = model.forest, plan_of(model)
    points, weights = np.polynomial.legendre.leggauss(plan.most_points)
    return {
        "leaf_covers": _covers(forest, plan.rules.share)[forest.feature == LEAF],
        "points": (points + 1) / 2,
        "point_weights": weights / 2,
        "players": plan.players.of_feature,
        "entries": np.column_stack([plan.players.entry_player, plan.players.entry_column]),
        "smallest_push": np.array([smallest_push(model)]),
    }


def _covers(forest: Forest, share: np.ndarray) -> np.ndarray:
    """The model's own if they add up, since counts compress well; else ones of the same shares."""
    reach, adds_up = np.ones(len(share)), True
    for splits, left, right in splits_by_depth(forest):
        adds_up &= np.array_equal(forest.cover[splits], forest.cover[left] + forest.cover[right])
        reach[left], reach[right] = reach[splits] * share[left], reach[splits] * share[right]
    return forest.cover if adds_up else reach
