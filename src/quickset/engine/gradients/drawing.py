"""Drawing the rows that a tree learns from: all equally likely, or by their gradients.

In minimal-variance sampling (Ibragimov and Gusev, 2019) a row's chance grows with its gradient, up
to certainty, and a drawn row is weighted by `subsample` over its chance. Sums then have the same
expectation as in a uniform sample, and less noise. The slope that draws the wanted share of rows is
found on a few probed rows, which are the same on any number of workers.
"""

from typing import Self

import numpy as np

from quickset.engine.backend import TRAIN, TreeParams
from quickset.engine.gradients.derivatives import Gradients
from quickset.engine.rows import MOST_IMPORTANCE, ROWS_AT_ONCE, BlockedRows, Blocks
from quickset.engine.sums import MAX, Reducer, partials_of
from quickset.engine.tree import Tree
from quickset.objectives.objective import Objective
from quickset.runtime.hashing import UNIT, Purpose, mix
from quickset.runtime.jit.intrinsics import stack_array, view
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Bytes, Float64s, Struct
from quickset.runtime.jit.steps import Step, step
from quickset.runtime.jit.vector_math import exact_float
from quickset.runtime.jit.vectors import convert, lane_numbers, largest, load, splat, store, where
from quickset.runtime.team import Task, share

ROW_STREAM = int(Purpose.ROWS)
PROBES = 2048
# A row that is fitted well still tells its leaf to stay put. It counts as if its own Newton step
# were at least this share of the usual one.
LEAST_STEP = 0.4
STEEPEST = 1e300


class Drawing(Struct):
    blocks: Blocks
    tree: Tree
    seed: int
    first_row: int
    subsample: float
    drawn: Bytes  # the result: TRAIN or 0
    draw_block: Task[Self]
    # Only for drawing by gradients:
    given: Gradients  # reweighted in place, peaks too
    scales: Float64s  # that make the gradients of a tree's outputs comparable
    weight: Float64s  # empty when all are 1
    tree_weight: Float64s  # written
    probe_spacing: int
    n_probes: int
    probes: Reducer  # (n_probes, 2): a row's summed |gradients| and hessians, or zeros
    least_step: float
    slope: float  # of a row's chance
    maxima: Reducer


def drawing_step(
    rows: BlockedRows, objective: Objective, params: TreeParams, tree: Tree, gradients: Gradients
) -> Step | None:
    if params.subsample >= 1:
        return None
    stage = Drawing(
        blocks=rows.blocks,
        tree=tree,
        seed=params.seed,
        first_row=rows.given.first_row,
        subsample=params.subsample,
        drawn=rows.drawn,
    )
    if not rows.is_reweighted:
        stage.draw_block = _draw_block_uniformly
        return step(_draw_uniformly, stage)
    stage.given, stage.draw_block = gradients, _draw_block_by_gradients
    stage.weight, stage.tree_weight = rows.padded(rows.given.weight), rows.tree_weight
    stage.scales = objective.output_scales if tree.leaf_width > 1 else np.ones(1)
    stage.probe_spacing = rows.n_training // PROBES + 1
    stage.n_probes = rows.total_rows // stage.probe_spacing + 1
    stage.probes = rows.reducer(MAX, 2 * stage.n_probes)
    stage.maxima = rows.reducer(MAX, 2 * tree.leaf_width)
    return step(_draw_by_gradients, stage)


@kernel
def _draw_uniformly(stage: Drawing) -> None:
    """A round's trees share their rows."""
    if stage.tree.output == 0:
        share(stage.blocks.board, stage.draw_block, stage, stage.blocks.count)


@kernel
def _draw_block_uniformly(stage: Drawing, block: int, thread: int) -> None:
    key, cutoff = mix(mix(stage.seed, ROW_STREAM), stage.tree.round), int(stage.subsample / UNIT)
    roles, drawn, first = stage.blocks.roles, stage.drawn, block * stage.blocks.size
    index = lane_numbers(8) + (stage.first_row + first)
    for i in range(first, first + stage.blocks.size, 8):
        is_drawn = (load(roles, i, 8) == TRAIN) & (mix(key, index) & 0xFFFFFFFF < cutoff)
        store(drawn, i, convert(is_drawn, np.uint8))
        index += 8


@inline
def _probe(stage: Drawing) -> Float64s:
    """One row from each stretch, if it trains. Only its own worker gives more than zeros."""
    blocks, tree, spacing = stage.blocks, stage.tree, stage.probe_spacing
    found, key = view(partials_of(stage.probes, 0), np.float64), ~mix(tree.key, ROW_STREAM)
    for probe in range(stage.n_probes):
        row = probe * spacing + ((mix(key, probe) & 0xFFFFFFFF) * spacing >> 32) - stage.first_row
        if 0 <= row < blocks.n_rows and blocks.roles[row] == TRAIN:
            g, h = 0.0, 1 / STEEPEST
            for output in range(tree.leaf_width):
                at = (tree.output + output) * blocks.stride + row
                g += abs(stage.given.gradients[at]) * stage.scales[output]
                h += abs(stage.given.hessians[at])
            found[2 * probe], found[2 * probe + 1] = g, h
    stage.probes.combine(stage.probes, 2 * stage.n_probes)
    return view(stage.probes.totals, np.float64)[: 2 * stage.n_probes]


@inline
def _fit_slope(stage: Drawing, probes: Float64s) -> None:
    """The sum of the chances is concave in the slope, so Newton's method rises to the answer."""
    floor, g_sum, h_sum, count = stage.subsample / MOST_IMPORTANCE, 0.0, 1 / STEEPEST, 0
    for i in range(0, len(probes), 2):
        g_sum, h_sum, count = g_sum + probes[i], h_sum + probes[i + 1], count + (probes[i + 1] > 0)
    least_step, slope = min(LEAST_STEP * g_sum / h_sum, STEEPEST), 0.0
    for _ in range(64):
        missing, growth = (stage.subsample - floor) * count, 0.0
        for i in range(0, len(probes), 2):
            size = max(probes[i], least_step * probes[i + 1])
            missing -= min(size * slope, 1 - floor)
            growth += size if size * slope < 1 - floor else 0.0
        if count and missing < 0.005 * stage.subsample * count:
            break
        slope = min(slope + missing / growth, STEEPEST) if growth else STEEPEST
        if slope == STEEPEST:
            break
    stage.least_step, stage.slope = least_step, slope


@kernel
def _draw_by_gradients(stage: Drawing) -> None:
    _fit_slope(stage, _probe(stage))
    share(stage.blocks.board, stage.draw_block, stage, stage.blocks.count)
    stage.maxima.combine(stage.maxima, 2 * stage.tree.leaf_width)
    for kind in range(2 * stage.tree.leaf_width):
        peak = view(stage.maxima.totals, np.float64)[kind]
        stage.given.peaks[2 * stage.tree.output + kind] = peak


@kernel
def _draw_block_by_gradients(stage: Drawing, block: int, thread: int) -> None:
    blocks, width, stride = stage.blocks, stage.tree.leaf_width, stage.blocks.stride
    gradients = stage.given.gradients[stage.tree.output * stride :]
    hessians = stage.given.hessians[stage.tree.output * stride :]
    roles, drawn, weight, tree_weight = blocks.roles, stage.drawn, stage.weight, stage.tree_weight
    subsample, slope, least_step = stage.subsample, stage.slope, stage.least_step
    key, floor = mix(stage.tree.key, ROW_STREAM), subsample / MOST_IMPORTANCE
    peaks, end = view(partials_of(stage.maxima, thread), np.float64), (block + 1) * blocks.size
    importance, scales = stack_array(ROWS_AT_ONCE, np.float64), stage.scales
    index = lane_numbers(8) + (stage.first_row + block * blocks.size)
    for start in range(block * blocks.size, end, ROWS_AT_ONCE):
        stop = min(end, start + ROWS_AT_ONCE)
        for i in range(start, stop, 8):
            g, h = abs(load(gradients, i, 8)) * scales[0], abs(load(hessians, i, 8))
            for output in range(1, width):
                g += abs(load(gradients, output * stride + i, 8)) * scales[output]
                h += abs(load(hessians, output * stride + i, 8))
            chance = min(max(h * least_step, g) * slope + floor, 1.0)
            is_drawn = exact_float(mix(key, index) & 0xFFFFFFFF) * UNIT < chance
            is_drawn &= load(roles, i, 8) == TRAIN
            factor = where(is_drawn, subsample / chance, 0.0)
            store(drawn, i, convert(is_drawn, np.uint8))
            store(importance, i - start, factor)
            store(tree_weight, i, factor * load(weight, i, 8) if len(weight) else factor)
            index += 8
        for kind in range(2 * width):
            values = (hessians if kind & 1 else gradients)[(kind >> 1) * stride :]
            peak = splat(peaks[kind], 8)
            for i in range(start, stop, 8):
                value = load(values, i, 8) * load(importance, i - start, 8)
                store(values, i, value)
                peak = max(abs(value), peak)
            peaks[kind] = largest(peak)
