"""Each loss's formulas, on vectors of rows.

`derivatives(y, score, setting)` gives the gradient and hessian with respect to the raw score.
`errors(y, score, setting)` gives the loss and the squared error of the prediction, which for
classes is (1 - probability of the true class)².
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from quickset.engine.state import Rows
from quickset.runtime.jit.intrinsics import prefetch
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.lookups import REGISTER_BYTES
from quickset.runtime.jit.memory import Float64s
from quickset.runtime.jit.vector_math import exp, log
from quickset.runtime.jit.vectors import Vector, convert, load, splat, store, where

LANES = REGISTER_BYTES // 2  # four registers, since each step of `exp` waits for the last
Pair = tuple[Vector, Vector]
Formula = Callable[[Vector, Vector, float], Pair]


@inline
def squared_derivatives(y: Vector, score: Vector, _: float) -> Pair:
    return score - y, splat(1.0, LANES)


@inline
def squared_errors(y: Vector, score: Vector, _: float) -> Pair:
    return (score - y) * (score - y), (score - y) * (score - y)


@inline
def absolute_errors(y: Vector, score: Vector, _: float) -> Pair:
    return abs(score - y), (score - y) * (score - y)


@inline
def quantile_derivatives(y: Vector, score: Vector, level: float) -> Pair:
    return where(y > score, -level, where(y < score, 1 - level, 0.0)), splat(1.0, LANES)


@inline
def quantile_errors(y: Vector, score: Vector, level: float) -> Pair:
    return (y - score) * where(y > score, level, level - 1), (score - y) * (score - y)


@inline
def huber_derivatives(y: Vector, score: Vector, delta: float) -> Pair:
    """The hessian is that of a parabola above the loss, so that far leaves take full steps."""
    return min(max(score - y, -delta), delta), delta / max(abs(score - y), delta)


@inline
def huber_errors(y: Vector, score: Vector, delta: float) -> Pair:
    error = abs(score - y)
    return min(error, delta) * (error - 0.5 * min(error, delta)), error * error


@inline
def poisson_derivatives(y: Vector, score: Vector, _: float) -> Pair:
    mean = exp(score)
    return mean - y, mean


@inline
def poisson_errors(y: Vector, score: Vector, _: float) -> Pair:
    excess = exp(score) - y
    return 2.0 * (y * (log(y) - score) + excess), excess * excess


@inline
def gamma_derivatives(y: Vector, score: Vector, _: float) -> Pair:
    ratio = y * exp(-score)
    return 1.0 - ratio, ratio


@inline
def gamma_errors(y: Vector, score: Vector, _: float) -> Pair:
    mean = exp(score)
    return 2.0 * (score - log(y) + y / mean - 1.0), (mean - y) * (mean - y)


@inline
def tweedie_derivatives(y: Vector, score: Vector, power: float) -> Pair:
    observed, expected = y * exp((1 - power) * score), exp((2 - power) * score)
    return expected - observed, (2 - power) * expected + (power - 1) * observed


@inline
def tweedie_errors(y: Vector, score: Vector, power: float) -> Pair:
    saturated = where(y > 0.0, exp((2 - power) * log(y)), 0.0) / ((1 - power) * (2 - power))
    fitted = exp((2 - power) * score) / (2 - power) - y * exp((1 - power) * score) / (1 - power)
    excess = exp(score) - y
    return 2.0 * (saturated + fitted), excess * excess


@inline
def binary_derivatives(y: Vector, score: Vector, _: float) -> Pair:
    odds_against = exp(-score)
    yes = 1.0 / (1.0 + odds_against)
    no = odds_against * yes  # 1 - yes would round to zero
    return where(y > 0.0, -no, yes), yes * no


@inline
def binary_errors(y: Vector, score: Vector, _: float) -> Pair:
    odds_wrong = exp(where(y > 0.0, -score, score))
    wrong = odds_wrong / (1.0 + odds_wrong)
    return log(1.0 + odds_wrong), wrong * wrong


@inline
def _fetch_lanes(values: Float64s, first: int) -> None:
    for i in range(0, LANES, 8):
        prefetch(values, first + i)


@inline
def _target_at(rows: Rows, first: int) -> Vector:
    if len(rows.labels):
        return convert(load(rows.labels, first, LANES), np.float64)
    return load(rows.target, first, LANES)


@cache
def derivative_kernel(derivatives: Formula) -> Kernel:
    @kernel
    def fill_derivatives(rows: Rows, start: int, stop: int) -> None:
        for output in range(rows.n_outputs):
            first, setting = output * rows.stride, rows.loss_settings[output]
            scores, gradients = rows.scores[first:], rows.gradients[first:]
            hessians, skips_hessians = rows.hessians[first:], rows.has_unit_hessian
            for i in range(start, stop, LANES):
                _fetch_lanes(scores, i + 8 * LANES)
                _fetch_lanes(gradients, i + 8 * LANES)
                gradient, hessian = derivatives(
                    _target_at(rows, i), load(scores, i, LANES), setting
                )
                store(gradients, i, gradient)
                if not skips_hessians:
                    _fetch_lanes(hessians, i + 8 * LANES)
                    store(hessians, i, hessian)

    return fill_derivatives


@cache
def error_kernel(errors: Formula) -> Kernel:
    @kernel
    def fill_errors(rows: Rows, start: int, stop: int) -> None:
        """Several outputs, which are quantiles, are averaged."""
        for i in range(start, stop, LANES):
            y, loss_sum, square_sum = _target_at(rows, i), splat(0.0, LANES), splat(0.0, LANES)
            for output in range(rows.n_outputs):
                score = (
                    load(rows.scores, output * rows.stride + i, LANES) + rows.score_shift[output]
                )
                loss, square = errors(y, score, rows.loss_settings[output])
                loss_sum, square_sum = loss_sum + loss, square_sum + square
            store(rows.gradients, i, loss_sum * (1 / rows.n_outputs))
            store(rows.hessians, i, square_sum * (1 / rows.n_outputs))

    return fill_errors


@kernel
def softmax_derivatives(rows: Rows, start: int, stop: int) -> None:
    """The setting is the factor on the hessian."""
    scores, gradients, hessians, stride = rows.scores, rows.gradients, rows.hessians, rows.stride
    factor, end = rows.loss_settings[0], rows.n_outputs * rows.stride
    for i in range(start, stop, LANES):
        top, whole, label = load(scores, i, LANES), splat(0.0, LANES), _target_at(rows, i)
        for at in range(i, end, stride):
            top = max(top, load(scores, at, LANES))
        for at in range(i, end, stride):
            _fetch_lanes(scores, at + 2 * LANES)
            _fetch_lanes(gradients, at + 2 * LANES)
            _fetch_lanes(hessians, at + 2 * LANES)
            odds = exp(load(scores, at, LANES) - top)
            store(gradients, at, odds)
            whole += odds
        share = 1.0 / whole
        for at in range(i, end, stride):
            probability = load(gradients, at, LANES) * share
            store(gradients, at, probability - where(label == 0.0, 1.0, 0.0))
            store(hessians, at, factor * probability * (1.0 - probability))
            label -= 1.0


@kernel
def softmax_errors(rows: Rows, start: int, stop: int) -> None:
    scores, shifts, stride = rows.scores, rows.score_shift, rows.stride
    for i in range(start, stop, LANES):
        top = truth = load(scores, i, LANES) + shifts[0]
        label, whole = _target_at(rows, i), splat(0.0, LANES)
        for output in range(rows.n_outputs):
            score = load(scores, output * stride + i, LANES) + shifts[output]
            top, truth = max(top, score), where(label == float(output), score, truth)
        for output in range(rows.n_outputs):
            whole += exp(load(scores, output * stride + i, LANES) + shifts[output] - top)
        wrong = 1.0 - exp(truth - top) / whole
        store(rows.gradients, i, log(whole) + (top - truth))
        store(rows.hessians, i, wrong * wrong)
