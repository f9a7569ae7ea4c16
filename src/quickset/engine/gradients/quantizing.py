"""From scores to integer gradients, at a resolution that adapts to their spread.

A histogram pass adds one word per row. Most trees need one pass, of a dithered 13-bit gradient,
a 12-bit hessian and a count; where the hessian is constant the gradient gets its bits too. When
that leaves most rows with next to nothing, because a few gradients dwarf them, the gradient gets
a pass of its own. Leaf values never come from these sums.
"""

from typing import Self

import numpy as np

from quickset.engine.backend import PLAIN, TRAIN, TreeParams
from quickset.engine.gradients.derivatives import Gradients
from quickset.engine.partition import Partition, fill_root, row_flags
from quickset.engine.quantization import WORD_COUNT_BITS, WORD_ROWS, Format, Quantization
from quickset.engine.rows import BlockedRows, Blocks, claim_ahead, fetch_ahead
from quickset.engine.sums import FULL_BITS, SUM, Reducer, bits_for, partials_of, scale_for
from quickset.engine.tree import Tree
from quickset.objectives.objective import Objective
from quickset.objectives.quantiles import exponent_of
from quickset.runtime.hashing import GOLDEN, UNIT, Purpose, mix
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Bytes, Float64s, Struct
from quickset.runtime.jit.vector_math import exact_float, nearest_integer
from quickset.runtime.jit.vectors import convert, lane_numbers, load, splat, store, total, where
from quickset.runtime.team import Task, share

COARSE_BITS = 12
WORD_BITS = 62 - 2 * WORD_COUNT_BITS
SUM_BITS = 50  # totals must convert to float64 exactly
FAINT = 4.0  # a gradient below this many steps is mostly rounding noise
SPREAD_BITS = 14
PRECISE_ROWS = 2048  # below this, a second pass costs little beside the search
DITHER_STREAM = int(Purpose.DITHER)
G, HC, W, MAGNITUDE, N_FAINT, SPREAD, N_SUMS = range(7)


class Quantizer(Struct):
    blocks: Blocks
    tree: Tree
    given: Gradients
    weight: Float64s  # empty when all are 1, like the next
    size_weight: Float64s
    weight_peak: float
    drawn: Bytes
    first_row: int
    ignores_hessian: int  # weights stand in for hessians
    precise: int  # never pack gradients coarsely
    always_coarse: int
    l1: float
    l2: float
    min_hessian: float
    min_weight: float
    dither: float  # 1 or 0, for this tree
    spread_scale: float
    units: Quantization  # the result
    partition: Partition  # whose root is filled
    sums: Reducer
    quantize_block: Task[Self]


def make_quantizer(
    rows: BlockedRows,
    objective: Objective,
    params: TreeParams,
    given: Gradients,
    partition: Partition,
) -> Quantizer:
    bits, weight, has_sizes = rows.count_bits, rows.given.weight, params.min_weight_leaf > 0
    ignores_hessian = objective.flat_hessian or params.splits_by_squared_error
    units = Quantization(
        words=rows.planes(3, np.int64),
        stride=rows.stride,
        count_bits=bits,
        h_is_count=ignores_hessian and not rows.has_weights,
        wide=Format(n_planes=2 + has_sizes, h_mask=-1, h_shift=bits, count_mask=2**bits - 1),
        packed=Format(n_planes=1, count_mask=WORD_ROWS),
    )
    if has_sizes:
        peak = rows.training_peak(rows.given.size_weight)
        units.w_scale = 2.0 ** (SUM_BITS - bits - exponent_of(peak))
    return Quantizer(
        blocks=rows.blocks,
        tree=partition.tree,
        given=given,
        weight=rows.tree_weight,
        size_weight=rows.padded(rows.given.size_weight if has_sizes else None),
        weight_peak=rows.weight_peak,
        drawn=rows.drawn,
        first_row=rows.given.first_row,
        ignores_hessian=ignores_hessian,
        precise=params.exact or (rows.n_training < PRECISE_ROWS and params.regularization == PLAIN),
        always_coarse=objective.has_bounded_gradients and weight is None,
        l1=params.l1_regularization,
        l2=params.l2_regularization,
        min_hessian=params.min_hessian_leaf,
        min_weight=params.min_weight_leaf,
        units=units,
        partition=partition,
        sums=rows.reducer(SUM, N_SUMS),
        quantize_block=_quantize_block,
    )


@kernel
def _quantize_block(stage: Quantizer, block: int, thread: int) -> None:
    """Write the words of a block's rows, and put them all in the root."""
    units, stride, size = stage.units, stage.blocks.stride, stage.blocks.size
    first, plane = block * size, stage.tree.output * stride
    gradients, words, roles = stage.given.gradients[plane:], units.words, stage.drawn
    hessians = stage.weight if stage.ignores_hessian else stage.given.hessians[plane:]
    sizes, order = stage.size_weight, stage.partition.node_rows.order
    flags = row_flags(stage.partition, thread)
    g_scale, h_scale, w_scale = units.g_scale, units.h_scale, units.w_scale
    g_shift, dither_size, spread_scale = units.g_shift, stage.dither * UNIT, stage.spread_scale
    has_own_pass, h_is_count = g_shift == 0, units.h_is_count
    weight_words = (units.n_passes - 1) * stride
    index = lane_numbers(8) + (stage.first_row + first)
    phase = index * GOLDEN + mix(stage.tree.dither_key, DITHER_STREAM)
    g_sum = h_sum = n_sum = w_sum = magnitude = n_faint = spread = splat(0, 8)
    for i in range(first, first + size, 8):
        fetch_ahead(gradients, i)
        claim_ahead(words, i)
        claim_ahead(order, i)
        drawn = load(roles, i, 8) == TRAIN
        dither = exact_float(phase >> 32) * dither_size
        gradient = where(drawn, load(gradients, i, 8), 0.0)
        steps = gradient * g_scale
        g, h, n = nearest_integer(steps + dither), splat(0, 8), where(drawn, 1, 0)
        if not h_is_count:
            fetch_ahead(hessians, i)
            h = where(drawn, nearest_integer(load(hessians, i, 8) * h_scale + dither), 0)
        if has_own_pass:
            store(words, i, g)
            store(words, stride + i, (h << WORD_COUNT_BITS) + n)
        else:
            store(words, i, (g << g_shift) + (h << WORD_COUNT_BITS) + n)
        if w_scale:
            w = n * int(w_scale)
            if len(sizes):
                w = where(drawn, nearest_integer(load(sizes, i, 8) * w_scale), 0)
            store(words, weight_words + i, w)
            w_sum += w
        g_sum, h_sum, n_sum = g_sum + g, h_sum + h, n_sum + n
        magnitude += max(g, -g)
        n_faint += where((abs(steps) < FAINT) & (steps != 0.0), 1, 0)
        spread += nearest_integer(gradient * spread_scale * (gradient * spread_scale))
        store(flags, i - first, convert(~drawn, np.uint8))
        store(order, i, convert(lane_numbers(8) + (i - first), np.uint16))
        phase += splat(8, 8) * GOLDEN

    sums, n_drawn = partials_of(stage.sums, thread), total(n_sum)
    sums[G] += total(g_sum)
    sums[HC] += ((n_drawn if h_is_count else total(h_sum)) << units.count_bits) + n_drawn
    sums[W] += total(w_sum)
    sums[MAGNITUDE] += total(magnitude) + n_drawn
    sums[N_FAINT] += total(n_faint)
    sums[SPREAD] += total(spread)
    fill_root(stage.partition, block, n_drawn, thread)


@inline
def _set_penalties(stage: Quantizer) -> None:
    """Express the penalties in the tree's units, and fill in its root."""
    units, totals, root = stage.units, stage.sums.totals, stage.tree.nodes[0]
    root.g, root.hc, root.w = totals[G], totals[HC], totals[W]
    units.packed.g_shift, units.packed.h_mask = units.g_shift, ~(-1 << units.g_shift)
    units.packed.h_shift = 0 if units.h_is_count else WORD_COUNT_BITS
    units.g_bits = bits_for(totals[MAGNITUDE] | 1)
    units.l1 = stage.l1 * units.g_scale
    # A floor keeps every denominator positive.
    units.l2 = max(stage.l2 * units.h_scale, 2.0**-40 if units.h_is_count else 0.5)
    units.min_h = stage.min_hessian * units.h_scale or -np.inf
    units.min_w = stage.min_weight * units.w_scale if units.w_scale else -np.inf
    squares = totals[SPREAD] * (units.g_scale / stage.spread_scale) * units.g_scale
    units.noise_gain = squares / stage.spread_scale / ((root.hc >> units.count_bits) + units.l2)


@kernel
def quantize(stage: Quantizer) -> None:
    """Choose the tree's units and quantize its gradients."""
    units, totals, peaks = (
        stage.units,
        stage.sums.totals,
        stage.given.peaks[2 * stage.tree.output :],
    )
    g_peak, h_peak = peaks[0], stage.weight_peak if stage.ignores_hessian else peaks[1]
    row_bits = units.count_bits
    g_bits = min(WORD_BITS, SUM_BITS - row_bits)
    h_bits = min(g_bits, FULL_BITS - 2 * row_bits)
    stage.spread_scale = scale_for(g_peak, SPREAD_BITS)
    is_coarse = not (units.h_is_count or stage.precise)
    stage.dither = 1.0 if is_coarse else 0.0
    units.g_shift = WORD_COUNT_BITS if units.h_is_count else 0
    if is_coarse:
        units.g_shift = 2 * WORD_COUNT_BITS + COARSE_BITS
    units.g_scale = scale_for(g_peak, COARSE_BITS if is_coarse else g_bits)
    while True:
        is_last_try = units.g_shift == 0
        bits = h_bits if is_last_try else min(h_bits, COARSE_BITS)
        units.h_scale = 1.0 if units.h_is_count else scale_for(h_peak, bits)
        units.n_passes = units.wide.n_planes - (0 if is_last_try else 1)
        share(stage.blocks.board, stage.quantize_block, stage, stage.blocks.count)
        stage.sums.combine(stage.sums, N_SUMS)
        n_drawn = totals[HC] & units.wide.count_mask
        if is_last_try or stage.always_coarse or 2 * totals[N_FAINT] <= n_drawn:
            break
        units.g_scale *= 1 << max(0, SUM_BITS - bits_for(totals[MAGNITUDE]))
        units.g_shift = 0
    _set_penalties(stage)
