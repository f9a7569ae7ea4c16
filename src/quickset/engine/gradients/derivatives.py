"""Each row's weighted gradient and hessian for each output, worked out once a round.

A pointwise loss fills them a few rows at a time, just before they are weighted. Any other, such as
a user's function, fills them all in a step of its own beforehand.
"""

from collections.abc import Callable
from typing import Self

import numpy as np

from quickset.engine.backend import TRAIN
from quickset.engine.rows import ROWS_AT_ONCE, BlockedRows, Blocks
from quickset.engine.sums import MAX, Reducer, partials_of
from quickset.objectives.objective import Objective
from quickset.objectives.pointwise import LossRows
from quickset.runtime.jit.intrinsics import view
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Float64s, Struct
from quickset.runtime.jit.vectors import largest, load, splat, store, where
from quickset.runtime.team import Task, share


class Gradients(Struct):
    gradients: Float64s  # (outputs, stride)
    hessians: Float64s
    peaks: Float64s  # (outputs, 2): the largest gradient and hessian of any training row
    has_unit_hessian: int  # every row's is 1, so none is stored or summed


class Derivatives(Struct):
    blocks: Blocks
    loss: LossRows
    weight: Float64s  # empty when all are 1
    out: Gradients
    maxima: Reducer  # its totals are `out.peaks`
    fill: Callable[[LossRows, int, int], None] | None
    weigh_block: Task[Self]


def make_gradients(rows: BlockedRows, n_outputs: int) -> tuple[Gradients, Reducer]:
    maxima = rows.reducer(MAX, 2 * n_outputs)
    planes = {"gradients": rows.planes(n_outputs), "hessians": rows.planes(n_outputs)}
    return Gradients(**planes, peaks=maxima.totals.view(np.float64)), maxima


def make_derivatives(rows: BlockedRows, objective: Objective, scores: np.ndarray) -> Derivatives:
    out, maxima = make_gradients(rows, objective.n_outputs)
    loss = rows.loss_rows(objective, scores)
    loss.gradients, loss.hessians = out.gradients, out.hessians
    out.has_unit_hessian = objective.has_unit_hessian and not rows.has_weights
    loss.skips_hessians = out.has_unit_hessian
    return Derivatives(
        blocks=rows.blocks,
        loss=loss,
        weight=rows.padded(rows.given.weight),
        out=out,
        maxima=maxima,
        fill=objective.derivatives if objective.function is None else None,
        weigh_block=_weigh_block,
    )


def derive_while_measuring(stage: Derivatives, measured: LossRows) -> None:
    """A round starts from the scores that were last measured, so one pass can serve both."""
    measured.gradients, measured.hessians = stage.out.gradients, stage.out.hessians
    stage.fill = None


@kernel
def compute_gradients(stage: Derivatives) -> None:
    share(stage.blocks.board, stage.weigh_block, stage, stage.blocks.count)
    stage.maxima.combine(stage.maxima, 2 * stage.loss.n_outputs)


@kernel
def _weigh_block(stage: Derivatives, block: int, thread: int) -> None:
    blocks, out, weight, roles = stage.blocks, stage.out, stage.weight, stage.blocks.roles
    peaks, end = view(partials_of(stage.maxima, thread), np.float64), (block + 1) * blocks.size
    for start in range(block * blocks.size, end, ROWS_AT_ONCE):
        stop = min(end, start + ROWS_AT_ONCE)
        if stage.fill:
            stage.fill(stage.loss, start, stop)
        for plane in range(0, 2 * stage.loss.n_outputs, 1 + out.has_unit_hessian):
            values = (out.hessians if plane & 1 else out.gradients)[(plane >> 1) * blocks.stride :]
            peak = splat(peaks[plane], 8)
            for i in range(start, stop, 8):
                value = load(values, i, 8)
                if len(weight):
                    value *= load(weight, i, 8)
                    store(values, i, value)
                peak = max(where(load(roles, i, 8) == TRAIN, abs(value), 0.0), peak)
            peaks[plane] = largest(peak)
