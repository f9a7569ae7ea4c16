"""One tree for all classes or targets: its splits follow a random mix of their gradients.

Each leaf still gets a full Newton step for every class, and over the rounds the mixes cover all
directions. That needs a fraction of the trees, and classes borrow strength from each other.
"""

from typing import Self

import numpy as np

from quickset.engine.backend import TRAIN
from quickset.engine.gradients.derivatives import Gradients, make_gradients
from quickset.engine.noise import NOISE_MASK, noise_table
from quickset.engine.rows import BlockedRows, Blocks
from quickset.engine.sums import Reducer, partials_of
from quickset.engine.tree import Tree
from quickset.objectives.objective import Objective
from quickset.runtime.hashing import mix
from quickset.runtime.jit.intrinsics import view
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Float64s, Struct
from quickset.runtime.jit.vectors import largest, load, splat, store, where
from quickset.runtime.team import Task, share


class Projection(Struct):
    blocks: Blocks
    tree: Tree
    given: Gradients
    noise: Float64s
    scales: Float64s  # that make the outputs comparable
    outputs_compete: int
    direction: Float64s  # each output's weight in this tree's mix
    out: Gradients  # of one output
    maxima: Reducer  # its totals are `out.peaks`
    project_block: Task[Self]


def make_projection(
    rows: BlockedRows, objective: Objective, tree: Tree, given: Gradients
) -> Projection:
    out, maxima = make_gradients(rows, 1)
    return Projection(
        blocks=rows.blocks,
        tree=tree,
        given=given,
        noise=noise_table(),
        scales=objective.output_scales,
        outputs_compete=objective.outputs_compete,
        direction=np.zeros(tree.leaf_width),
        out=out,
        maxima=maxima,
        project_block=_project_block,
    )


@kernel
def project(stage: Projection) -> None:
    direction, mean = stage.direction, 0.0
    for output in range(len(direction)):
        direction[output] = stage.noise[mix(stage.tree.key, -2 - output) & NOISE_MASK]
        direction[output] *= stage.scales[output]
        mean += direction[output] / len(direction)
    for output in range(len(direction) if stage.outputs_compete else 0):
        direction[output] -= mean  # a row's gradients sum to zero, so the mean adds only hessian
    share(stage.blocks.board, stage.project_block, stage, stage.blocks.count)
    stage.maxima.combine(stage.maxima, 2)


@kernel
def _project_block(stage: Projection, block: int, thread: int) -> None:
    blocks, peaks = stage.blocks, view(partials_of(stage.maxima, thread), np.float64)
    gradients, hessians, direction = stage.given.gradients, stage.given.hessians, stage.direction
    g_peak, h_peak, stride = splat(peaks[0], 8), splat(peaks[1], 8), blocks.stride
    for i in range(block * blocks.size, (block + 1) * blocks.size, 8):
        g = h = splat(0.0, 8)
        for output in range(len(direction)):
            g += direction[output] * load(gradients, output * stride + i, 8)
            if not stage.given.has_unit_hessian:
                h += direction[output] * direction[output] * load(hessians, output * stride + i, 8)
        store(stage.out.gradients, i, g)
        store(stage.out.hessians, i, h)
        trains = load(blocks.roles, i, 8) == TRAIN
        g_peak, h_peak = max(where(trains, abs(g), 0.0), g_peak), max(where(trains, h, 0.0), h_peak)
    peaks[0], peaks[1] = largest(g_peak), largest(h_peak)
