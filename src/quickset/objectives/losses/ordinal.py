"""Ordered classes, by proportional odds: one score, and cuts between the classes.

The first output is the log-odds of being above the lowest class. Each later one is the log of the
gap to the next cut, so cuts never cross. Their trees have no splits: the gaps are the same for
every row, and widen round by round as the score spreads out.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from quickset.objectives.links import ORDINAL, logistic
from quickset.objectives.losses.log_loss import OfClasses, binary_log_loss, log_sizes
from quickset.objectives.objective import Objective, Sample
from quickset.objectives.pointwise import LOSS_LANES, LossRows, target_at
from quickset.runtime import portable_math
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s
from quickset.runtime.jit.vector_math import EXP_LIMIT, exp, log
from quickset.runtime.jit.vectors import Vector, load, splat, store, where

SMALLEST_SHARE = 1e-15


@inline
def _cuts_around(rows: LossRows, i: int, label: Vector) -> tuple[Vector, Vector, Vector]:
    """The log-odds of reaching the row's class and of passing it, and the gap between them."""
    odds = load(rows.scores, i, LOSS_LANES)
    own_gap = splat(EXP_LIMIT, LOSS_LANES)
    reaches, passes = own_gap, where(label == 0.0, odds, -EXP_LIMIT)
    for output in range(1, rows.n_outputs):
        gap, is_own = exp(load(rows.scores, output * rows.stride + i, LOSS_LANES)), label == output
        reaches, own_gap = where(is_own, odds, reaches), where(is_own, gap, own_gap)
        odds -= gap
        passes = where(is_own, odds, passes)
    return where(label == rows.n_outputs, odds, reaches), passes, own_gap


@kernel
def _derivatives(rows: LossRows, start: int, stop: int) -> None:
    """All outputs step at once, so a gap's hessian also bounds what it shares with the others."""
    for i in range(start, stop, LOSS_LANES):
        label = target_at(rows, i)
        reaches, passes, own_gap = _cuts_around(rows, i, label)
        (below, not_below), (not_above, above) = logistic(reaches), logistic(passes)
        store(rows.gradients, i, above - below)
        store(rows.hessians, i, below * not_below + above * not_above)
        first = load(rows.scores, i, LOSS_LANES)
        lower_bend = below * not_below * (1.0 + first - reaches)
        upper_bend = above * not_above * (1.0 + first - passes)
        rest = exp(-own_gap)
        ratio = own_gap / max(1.0 - rest, SMALLEST_SHARE)
        for output in range(1, rows.n_outputs):
            at, is_lower, is_own = output * rows.stride + i, label > output, label == output
            gap = exp(load(rows.scores, at, LOSS_LANES))
            own = where(is_own, -gap * above - ratio * rest, 0.0)
            store(rows.gradients, at, where(is_lower, gap * (below - above), own))
            own = where(is_own, gap * upper_bend + ratio * ratio * rest, 0.0)
            store(rows.hessians, at, where(is_lower, gap * (lower_bend + upper_bend), own))


@kernel
def _errors(rows: LossRows, start: int, stop: int, losses: Float64s, squares: Float64s) -> None:
    for i in range(start, stop, LOSS_LANES):
        reaches, passes, gap = _cuts_around(rows, i, target_at(rows, i))
        within = max(1.0 - exp(-gap), SMALLEST_SHARE)
        truth = logistic(reaches)[1] * logistic(passes)[0] * within
        store(losses, i - start, -log(truth))
        store(squares, i - start, (1.0 - truth) * (1.0 - truth))


class OrderedClasses(OfClasses):
    first_constant_output = 1
    unsupported = ("class_weight", "balance_classes", "calibration")

    def intercept(self, sample: Sample) -> np.ndarray:
        guess = _giving_shares(sample.class_sizes(len(self.classes)))
        return guess if sample.offset is None else self._refined(guess, sample)

    def neutral_intercept(self, sample: Sample) -> np.ndarray:
        return _giving_shares(np.ones(len(self.classes)))

    @property
    def output_labels(self) -> list[str]:
        return ["score", *(f"gap at {name}" for name in self.class_names[1:-1])]

    def matches_total(self, is_rebalanced: bool) -> bool:
        return False


def _giving_shares(sizes: np.ndarray) -> np.ndarray:
    sizes = np.where(sizes > 0, sizes, sizes[sizes > 0].min() / 1000)
    odds = log_sizes(np.cumsum(sizes[::-1])[::-1][1:]) - log_sizes(np.cumsum(sizes)[:-1])
    gaps = np.maximum(-np.diff(odds), SMALLEST_SHARE)
    return np.array([odds[0], *map(portable_math.log, gaps)])


def ordinal(params: Mapping[str, Any], classes: np.ndarray) -> Objective:
    if len(classes) == 2:
        return binary_log_loss(params, classes)
    settings = np.zeros(len(classes) - 1)
    return OrderedClasses(
        "ordinal", _derivatives, _errors, ORDINAL, settings, classes, loss_per_gradient=1.0
    )
