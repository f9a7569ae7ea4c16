"""One tree for all classes or targets: its splits follow a random mix of their gradients.

Each leaf still gets a full Newton step for every class, and over the rounds the mixes cover all
directions. That needs a fraction of the trees, and classes borrow strength from each other.
"""

from typing import Self

import numpy as np

from quickset.engine.backend import TRAIN
from quickset.engine.gradients.derivatives import Gradients, make_gradients
from quickset.engine.noise import NOISE_MASK, noise_table
from quickset.engine.rows import BlockedRows, Blocks, fetch_ahead
from quickset.engine.sums import Reducer, partials_of
from quickset.engine.tree import Tree
from quickset.objectives.objective import Objective
from quickset.runtime.hashing import mix
from quickset.runtime.jit.intrinsics import clear, optimization_barrier, view
from quickset.runtime.jit.kernels import inline, kernel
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


@inline
def _mix_planes(stage: Projection, planes: Float64s, is_squared: bool, out: Float64s) -> None:
    """Plane by plane, since a processor can fetch ahead in only a few at once."""
    clear(out)
    for output in range(len(stage.direction)):
        factor, values = stage.direction[output], planes[output * stage.blocks.stride :]
        factor *= factor if is_squared else 1.0
        for i in range(0, len(out), 8):
            optimization_barrier()
            fetch_ahead(values, i)
            store(out, i, load(out, i, 8) + factor * load(values, i, 8))


@kernel
def _project_block(stage: Projection, block: int, thread: int) -> None:
    blocks, peaks = stage.blocks, view(partials_of(stage.maxima, thread), np.float64)
    first, end = block * blocks.size, (block + 1) * blocks.size
    for kind in range(1 if stage.given.has_unit_hessian else 2):
        planes = (stage.given.hessians if kind else stage.given.gradients)[first:]
        out = (stage.out.hessians if kind else stage.out.gradients)[first:end]
        _mix_planes(stage, planes, kind == 1, out)
        peak = splat(peaks[kind], 8)
        for i in range(0, len(out), 8):
            trains = load(blocks.roles, first + i, 8) == TRAIN
            peak = max(where(trains, abs(load(out, i, 8)), 0.0), peak)
        peaks[kind] = largest(peak)
