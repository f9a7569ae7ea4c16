"""Kernels for a loss that treats each row alone, made from two formulas on vectors of rows.

`derivatives(y, score, setting)` gives the gradient and hessian with respect to the raw score.
`errors(y, score, setting)` gives the loss and the squared error of the prediction, which for
classes is (1 - probability of the true class)².
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from quickset.runtime.jit.intrinsics import prefetch
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.lookups import REGISTER_BYTES
from quickset.runtime.jit.memory import Float64s, Struct, UInt16s
from quickset.runtime.jit.vectors import Vector, convert, load, splat, store

LOSS_LANES = REGISTER_BYTES // 2  # four registers, since each step of `exp` waits for the last
Pair = tuple[Vector, Vector]
Formula = Callable[[Vector, Vector, float], Pair]


class LossRows(Struct):
    """What a loss's kernels `(rows, start, stop)` see. Both ends are multiples of LOSS_LANES."""

    stride: int  # rows, with padding; scores and derivatives have as many for each output
    n_outputs: int
    settings: Float64s  # for each output
    target: Float64s  # several targets follow one another, as outputs do
    labels: UInt16s  # instead of the target, for classes
    scores: Float64s
    # Written by `derivatives`:
    gradients: Float64s
    hessians: Float64s
    skips_hessians: int  # where every one is 1
    # Read by `errors`, which writes row i to item i - start of two more arguments:
    score_shift: Float64s  # for each output, added to the scores


@inline
def fetch_lanes(values: Float64s, first: int) -> None:
    for i in range(0, LOSS_LANES, 8):
        prefetch(values, first + i)


@inline
def target_at(rows: LossRows, first: int) -> Vector:
    if len(rows.labels):
        return convert(load(rows.labels, first, LOSS_LANES), np.float64)
    return load(rows.target, first, LOSS_LANES)


@cache
def derivative_kernel(derivatives: Formula) -> Kernel:
    @kernel
    def fill_derivatives(rows: LossRows, start: int, stop: int) -> None:
        for output in range(rows.n_outputs):
            first, setting = output * rows.stride, rows.settings[output]
            scores, gradients = rows.scores[first:], rows.gradients[first:]
            hessians, skips_hessians = rows.hessians[first:], rows.skips_hessians
            for i in range(start, stop, LOSS_LANES):
                fetch_lanes(scores, i + 8 * LOSS_LANES)
                fetch_lanes(gradients, i + 8 * LOSS_LANES)
                score = load(scores, i, LOSS_LANES)
                gradient, hessian = derivatives(target_at(rows, i), score, setting)
                store(gradients, i, gradient)
                if not skips_hessians:
                    fetch_lanes(hessians, i + 8 * LOSS_LANES)
                    store(hessians, i, hessian)

    return fill_derivatives


@cache
def error_kernel(errors: Formula) -> Kernel:
    @kernel
    def fill_errors(
        rows: LossRows, start: int, stop: int, losses: Float64s, squares: Float64s
    ) -> None:
        """Several outputs are averaged."""
        for i in range(start, stop, LOSS_LANES):
            y, loss_sum = target_at(rows, i), splat(0.0, LOSS_LANES)
            square_sum = loss_sum
            for output in range(rows.n_outputs):
                score = load(rows.scores, output * rows.stride + i, LOSS_LANES)
                loss, square = errors(y, score + rows.score_shift[output], rows.settings[output])
                loss_sum, square_sum = loss_sum + loss, square_sum + square
            store(losses, i - start, loss_sum * (1 / rows.n_outputs))
            store(squares, i - start, square_sum * (1 / rows.n_outputs))

    return fill_errors
