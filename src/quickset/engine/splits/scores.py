"""How good a split is, from the sums on its left. Arguments and results are vectors.

A score ranks the splits of one node, and its gain is `base_gain + score * curvature`. It keeps
its first 26 bits, so that rounding cannot decide between equal splits, and the rest are free to
carry the split's position through a vector maximum.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from quickset.engine.backend import TreeParams
from quickset.engine.batch import Batch
from quickset.engine.quantization import Quantization
from quickset.engine.rows import BlockedRows
from quickset.engine.table import Features, KernelTable
from quickset.engine.tree import Node, Split, Tree
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.memory import Int64s, Struct
from quickset.runtime.jit.vector_math import exact_float
from quickset.runtime.jit.vectors import Vector, reinterpret, where

POSITION_MASK = 2**26 - 1
Score = Callable[..., Vector]


class SplitRules(Struct):
    """What every kind of search reads."""

    tree: Tree
    batch: Batch
    units: Quantization
    features: Features
    directions: Int64s  # monotone, for each feature: 1, -1 or 0
    is_constrained: int  # whether splits need the slower, general score
    is_limited: int  # whether leaves have a minimum hessian or weight
    has_weights: int
    midway: int


def make_split_rules(
    rows: BlockedRows,
    table: KernelTable,
    params: TreeParams,
    tree: Tree,
    batch: Batch,
    units: Quantization,
) -> SplitRules:
    directions = table.directions(params.constraints)
    return SplitRules(
        tree=tree,
        batch=batch,
        units=units,
        features=table.features,
        directions=directions,
        is_constrained=params.l1_regularization > 0 or directions.any(),
        is_limited=params.min_hessian_leaf > 0 or params.min_weight_leaf > 0,
        has_weights=rows.has_weights,
        midway=params.midway,
    )


def score_function(rules: SplitRules) -> Score:
    if rules.is_constrained:
        return constrained_score
    return limited_score if rules.is_limited else plain_score


@inline
def plain_score(
    units: Quantization, node: Node, g: Vector, h: Vector, w: Vector, sign: Vector
) -> Vector:
    """Written around the node's mean, so that a large mean cannot cancel the signal away."""
    left = h + units.l2
    excess = g - left * (node.g / node.curvature)
    return excess * excess / (left * (node.curvature - left))


@inline
def _meets_minimums(units: Quantization, node: Node, h: Vector, w: Vector) -> Vector:
    is_heavy = (w >= units.min_w) & (node.w - w >= units.min_w)
    return is_heavy & (h >= units.min_h) & (float(node.hc >> units.count_bits) - h >= units.min_h)


@inline
def limited_score(
    units: Quantization, node: Node, g: Vector, h: Vector, w: Vector, sign: Vector
) -> Vector:
    return where(_meets_minimums(units, node, h, w), plain_score(units, node, g, h, w, sign), 0.0)


@inline
def bounded_value(units: Quantization, node: Node, g: Any, h: Any) -> Any:
    shrunk = g - min(max(g, -units.l1), units.l1)
    return min(max(-shrunk / (h + units.l2), node.lower), node.upper)


@inline
def loss_saved(units: Quantization, g: Any, h: Any, value: Any) -> Any:
    return -(value * (2.0 * g + (h + units.l2) * value) + 2.0 * units.l1 * abs(value))


@inline
def constrained_score(
    units: Quantization, node: Node, g: Vector, h: Vector, w: Vector, sign: Vector
) -> Vector:
    """Also with L1, or a monotone direction `sign` and its bounds."""
    node_g, node_h = float(node.g), float(node.hc >> units.count_bits)
    left = bounded_value(units, node, g, h)
    right = bounded_value(units, node, node_g - g, node_h - h)
    before = loss_saved(units, node_g, node_h, bounded_value(units, node, node_g, node_h))
    gain = loss_saved(units, g, h, left) + loss_saved(units, node_g - g, node_h - h, right) - before
    is_valid = (sign * (right - left) >= 0.0) & _meets_minimums(units, node, h, w)
    return where(is_valid & (gain > abs(before) * 2.0**-44), gain * (1.0 / node.curvature), 0.0)


@inline
def leaves_enough_rows(rules: SplitRules, node: Node, count: Any) -> Any:
    return (count >= rules.tree.min_rows) & (count <= node.count - rules.tree.min_rows)


@inline
def count_of(units: Quantization, hc: int) -> int:
    return hc & units.wide.count_mask


@inline
def as_floats(
    units: Quantization, g: Vector, hc: Vector, w: Vector
) -> tuple[Vector, Vector, Vector]:
    return exact_float(g), exact_float(hc >> units.count_bits), exact_float(w)


@inline
def rounded(score: float) -> float:
    return reinterpret(reinterpret(score, np.int64) & ~POSITION_MASK, np.float64)


@inline
def beats(score: float, feature: int, best: Split) -> bool:
    """Equal splits go to the feature that comes first."""
    return score > best.score or (score == best.score and score > 0 and feature < best.feature)


@inline
def left_is_heavier(rules: SplitRules, node: Node, hc: int) -> bool:
    """By rows or, where rows have weights, by the hessians that carry them."""
    count_bits = rules.units.count_bits
    if rules.has_weights:
        return 2 * (hc >> count_bits) >= node.hc >> count_bits
    return 2 * count_of(rules.units, hc) >= node.count
