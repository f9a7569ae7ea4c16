"""The weighted sums of the losses and squared errors of training rows and of validation rows.

An integer sum needs a scale, which follows from the largest value. Rather than keep every row's
loss until that is known, a pass sums at the last scale, and is repeated if the scale has changed.
"""

from collections.abc import Callable
from typing import Self

import numpy as np

from quickset.engine.backend import N_LOSS_SUMS, TRAIN, UNDERSAMPLED, UNUSED, VALIDATE
from quickset.engine.rows import ROWS_AT_ONCE, BlockedRows, Blocks
from quickset.engine.sums import FULL_BITS, MAX, SUM, Reducer, partials_of, scale_for
from quickset.objectives.objective import Objective
from quickset.objectives.pointwise import LossRows
from quickset.runtime.jit.intrinsics import stack_array, view
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Float64s, Struct
from quickset.runtime.jit.vectors import convert, largest, load, splat, total, where
from quickset.runtime.team import Task, share


class Meter(Struct):
    blocks: Blocks
    loss: LossRows
    weight: Float64s  # empty when all are 1
    bits: int  # that one row's value may take
    scales: Float64s  # of the loss, and of the squared error
    maxima: Reducer
    sums: Reducer
    history: Float64s  # (measurements, N_LOSS_SUMS)
    n_measured: int
    errors: Callable[[LossRows, int, int, Float64s, Float64s], None]
    sum_block: Task[Self]


def make_meter(rows: BlockedRows, objective: Objective, scores: np.ndarray, room: int) -> Meter:
    """With `room` for so many measurements between two calls of `take_history`."""
    return Meter(
        blocks=rows.blocks,
        loss=rows.loss_rows(objective, scores),
        weight=rows.padded(rows.given.score_weight),
        bits=FULL_BITS - rows.total_rows.bit_length(),
        scales=np.zeros(2),
        maxima=rows.reducer(MAX, 2),
        sums=rows.reducer(SUM, N_LOSS_SUMS),
        history=np.empty((room, N_LOSS_SUMS)),
        errors=objective.errors,
        sum_block=_sum_block,
    )


def take_history(meter: Meter) -> np.ndarray:
    history = meter.history[: meter.n_measured].copy()
    meter.n_measured = 0
    return history


@kernel
def measure(meter: Meter) -> None:
    """Append a row to the history."""
    is_settled = False
    while not is_settled:
        share(meter.blocks.board, meter.sum_block, meter, meter.blocks.count)
        meter.maxima.combine(meter.maxima, 2)
        meter.sums.combine(meter.sums, N_LOSS_SUMS)
        is_settled = True
        for kind in range(2):
            scale = scale_for(view(meter.maxima.totals, np.float64)[kind], meter.bits)
            is_settled &= scale == meter.scales[kind]
            meter.scales[kind] = scale
    for i in range(N_LOSS_SUMS):
        meter.history[N_LOSS_SUMS * meter.n_measured + i] = (
            meter.sums.totals[i] / meter.scales[i & 1]
        )
    meter.n_measured += 1


@kernel
def _sum_block(meter: Meter, block: int, thread: int) -> None:
    losses, squares = stack_array(ROWS_AT_ONCE, np.float64), stack_array(ROWS_AT_ONCE, np.float64)
    peaks = view(partials_of(meter.maxima, thread), np.float64)
    sums, weight, roles = partials_of(meter.sums, thread), meter.weight, meter.blocks.roles
    end = (block + 1) * meter.blocks.size
    for start in range(block * meter.blocks.size, end, ROWS_AT_ONCE):
        stop = min(end, start + ROWS_AT_ONCE)
        meter.errors(meter.loss, start, stop, losses, squares)
        for kind in range(2):
            values, scale = squares if kind else losses, meter.scales[kind]
            peak = splat(peaks[kind], 8)
            training = validation = splat(0, 8)
            for i in range(start, stop, 8):
                value, role = load(values, i - start, 8), load(roles, i, 8)
                if len(weight):
                    value *= load(weight, i, 8)
                peak = max(where(role != UNUSED, abs(value), 0.0), peak)
                steps = convert(value * scale, np.int64)
                training += where((role == TRAIN) | (role == UNDERSAMPLED), steps, 0)
                validation += where(role == VALIDATE, steps, 0)
            peaks[kind] = largest(peak)
            sums[kind] += total(training)
            sums[2 + kind] += total(validation)
