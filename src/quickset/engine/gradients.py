"""From scores to integer gradients, at a resolution that adapts to their spread.

A histogram pass adds one word per row. Most trees need one pass, of a dithered 13-bit gradient,
a 12-bit hessian and a count; where the hessian is constant the gradient gets its bits too. When
that leaves most rows with next to nothing, because a few gradients dwarf them, the gradient gets
a pass of its own. Leaf values never come from these sums.
"""

import numpy as np

from quickset.engine.partition import row_flags, split_flagged
from quickset.engine.state import SUM, TRAIN, UNUSED, WORD_COUNT_BITS, Engine
from quickset.engine.sums import (
    FULL_BITS,
    bits_for,
    fetch_ahead,
    partials_of,
    range_index,
    scale_for,
)
from quickset.runtime.hashing import GOLDEN, UNIT, Purpose, mix
from quickset.runtime.jit.intrinsics import call, view
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.vector_math import exact_float, nearest_integer
from quickset.runtime.jit.vectors import (
    convert,
    lane_numbers,
    largest,
    load,
    splat,
    store,
    total,
    where,
)
from quickset.runtime.team import share

COARSE_BITS = 12
WORD_BITS = 62 - 2 * WORD_COUNT_BITS
SUM_BITS = 50  # totals must convert to float64 exactly
FAINT = 4.0  # a gradient below this many steps is mostly rounding noise
SPREAD_BITS = 14
ROWS_AT_ONCE = 512  # derivatives are weighed while still in the L1 cache
ROW_STREAM, DITHER_STREAM = int(Purpose.ROWS), int(Purpose.DITHER)
G, HC, W, MAGNITUDE, N_FAINT, SPREAD = range(6)


@kernel
def weigh(engine: Engine, block: int, thread: int) -> None:
    """Fill a block's gradients and hessians, or its losses and squared errors; note the peaks."""
    rows, measuring = engine.rows, engine.measuring
    fill = engine.steps.losses if measuring else engine.steps.derivatives
    weight, roles = rows.score_weight if measuring else rows.weight, rows.roles
    peaks = view(partials_of(engine, thread), np.float64)
    plane_step = 2 if rows.has_unit_hessian and not measuring else 1
    end = (block + 1) * rows.block_size
    for start in range(block * rows.block_size, end, ROWS_AT_ONCE):
        stop = min(end, start + ROWS_AT_ONCE)
        if fill:
            call(fill, rows.loss, start, stop)
        for plane in range(0, 2 if measuring else 2 * rows.n_outputs, plane_step):
            values = (rows.hessians if plane & 1 else rows.gradients)[(plane >> 1) * rows.stride :]
            peak = splat(peaks[plane], 8)
            for i in range(start, stop, 8):
                value, role = load(values, i, 8), load(roles, i, 8)
                if len(weight):
                    value *= load(weight, i, 8)
                    store(values, i, value)
                counts = role != UNUSED if measuring else role == TRAIN
                peak = max(where(counts, abs(value), 0.0), peak)
            peaks[plane] = largest(peak)


@kernel
def quantize(engine: Engine, block: int, thread: int) -> None:
    """Draw a block's rows for this round, write their words, and put them all in the root."""
    rows, rules, units, stride = engine.rows, engine.rules, engine.units, engine.rows.stride
    first, size = block * rows.block_size, rows.block_size
    plane = (rows.n_outputs if engine.steps.project else engine.tree.output) * stride
    gradients, words, roles = rows.gradients[plane:], rows.words, rows.roles
    hessians = rows.weight if rules.ignores_hessian else rows.hessians[plane:]
    sizes, order = rows.size_weight, rows.order
    flags = row_flags(engine, thread)
    g_scale, h_scale, w_scale = units.g_scale, units.h_scale, units.w_scale
    g_shift, dither_size, spread_scale = units.g_shift, units.dither * UNIT, units.spread_scale
    has_own_pass, h_is_count = g_shift == 0, units.h_is_count
    weight_words = (units.n_passes - 1) * stride
    row_key, samples = mix(mix(rules.seed, ROW_STREAM), engine.round), rules.subsample < 1
    cutoff = int(rules.subsample / UNIT)
    index = lane_numbers(8) + (rows.first_global + first)
    phase = index * GOLDEN + mix(engine.tree.key, DITHER_STREAM)
    g_sum = h_sum = n_sum = w_sum = magnitude = n_faint = spread = splat(0, 8)
    for i in range(first, first + size, 8):
        fetch_ahead(gradients, i)
        fetch_ahead(words, i)
        drawn = load(roles, i, 8) == TRAIN
        if samples:
            drawn &= (mix(row_key, index) & 0xFFFFFFFF) < cutoff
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
        index += 8
        phase += splat(8, 8) * GOLDEN

    sums, n_drawn = partials_of(engine, thread), total(n_sum)
    sums[G] += total(g_sum)
    sums[HC] += ((n_drawn if h_is_count else total(h_sum)) << units.count_bits) + n_drawn
    sums[W] += total(w_sum)
    sums[MAGNITUDE] += total(magnitude) + n_drawn
    sums[N_FAINT] += total(n_faint)
    sums[SPREAD] += total(spread)
    n_rows = max(0, min(size, rows.count - first))
    learning, scored = range_index(engine, 2 * block, 0), range_index(engine, 2 * block + 1, 0)
    rows.ranges[learning + 1] = rows.ranges[scored] = n_drawn
    rows.ranges[scored + 1] = n_rows
    if n_drawn < n_rows:
        split_flagged(engine, order[first : first + n_rows], thread, rows.ranges[scored:])


@inline
def _set_rules(engine: Engine) -> None:
    """Express the rules in the tree's units, and fill in its root."""
    rules, units, totals, root = engine.rules, engine.units, engine.totals, engine.tree.nodes[0]
    root.g, root.hc, root.w = totals[G], totals[HC], totals[W]
    units.packed.g_shift, units.packed.h_mask = units.g_shift, ~(-1 << units.g_shift)
    units.packed.h_shift = 0 if units.h_is_count else WORD_COUNT_BITS
    units.l1 = rules.l1 * units.g_scale
    # A floor keeps every denominator positive.
    units.l2 = max(rules.l2 * units.h_scale, 2.0**-40 if units.h_is_count else 0.5)
    units.min_w = rules.min_weight * units.w_scale if units.w_scale else -np.inf
    squares = totals[SPREAD] * (units.g_scale / units.spread_scale) * units.g_scale
    units.noise_gain = squares / units.spread_scale / ((root.hc >> units.count_bits) + units.l2)


@kernel
def prepare(engine: Engine) -> None:
    """Choose the tree's units and quantize its gradients."""
    rows, rules, units = engine.rows, engine.rules, engine.units
    plane = rows.n_outputs if engine.steps.project else engine.tree.output
    g_peak = engine.peaks[2 * plane]
    h_peak = engine.weight_peak if rules.ignores_hessian else engine.peaks[2 * plane + 1]
    row_bits = units.count_bits
    g_bits = min(WORD_BITS, SUM_BITS - row_bits)
    h_bits = min(g_bits, FULL_BITS - 2 * row_bits)
    units.spread_scale = scale_for(g_peak, SPREAD_BITS)
    is_coarse = not (units.h_is_count or rules.precise)
    units.dither = 1.0 if is_coarse else 0.0
    units.g_shift = WORD_COUNT_BITS if units.h_is_count else 0
    if is_coarse:
        units.g_shift = 2 * WORD_COUNT_BITS + COARSE_BITS
    units.g_scale = scale_for(g_peak, COARSE_BITS if is_coarse else g_bits)
    while True:
        is_last_try = units.g_shift == 0
        bits = h_bits if is_last_try else min(h_bits, COARSE_BITS)
        units.h_scale = 1.0 if units.h_is_count else scale_for(h_peak, bits)
        units.n_passes = engine.search.n_planes - (0 if is_last_try else 1)
        share(engine.board, engine.steps.quantize, engine, rows.n_blocks)
        call(engine.steps.combine, engine, SPREAD + 1, SUM)
        n_drawn = engine.totals[HC] & units.wide.count_mask
        if is_last_try or rules.always_coarse or 2 * engine.totals[N_FAINT] <= n_drawn:
            break
        units.g_scale *= 1 << max(0, SUM_BITS - bits_for(engine.totals[MAGNITUDE]))
        units.g_shift = 0
    _set_rules(engine)
