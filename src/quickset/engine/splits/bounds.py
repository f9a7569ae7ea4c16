"""Upper bounds on the plain scores of a tile's cuts, so that few need to be scored exactly.

A bound is worked out in 32 bits, which puts twice as many in a register and divides much faster.
Vectors here have 16 lanes: each feature of a tile at one bin, and then at the next.
"""

from typing import NamedTuple

import numpy as np

from quickset.data.binning.panels import TILE_LANES
from quickset.engine.splits.scores import SplitRules
from quickset.engine.splits.sweep import NumberScan, Sweep
from quickset.engine.sums import bits_for
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.lookups import interleave
from quickset.runtime.jit.memory import Float32s
from quickset.runtime.jit.vectors import (
    Vector,
    convert,
    lane_bits,
    lane_numbers,
    largest,
    load,
    reinterpret,
    splat,
    store,
    where,
)

PAIR = 2 * TILE_LANES
RUN_CELLS, MOST_RUNS = 8 * TILE_LANES, 64  # a run of cuts has one bound for each lane
BOUNDS_SIZE = MOST_RUNS * PAIR
FEWEST_CELLS = 24 * TILE_LANES  # fewer are quicker to score exactly
CUT_MASK = 2**9 - 1  # the low bits of a float32 that may carry a cut
MOST_CURVATURE = 2.0**56  # past which float32 could overflow
ROUNDING = 2.0**-21  # more than a few operations on float32 lose
# For any ε, (x + δ)² is at most (1 + ε)(x² + δ²/ε).
EPSILON = 2.0**-9


@inline
def bounding_pays(sweep: Sweep, n_cells: int) -> bool:
    return n_cells >= FEWEST_CELLS and sweep.node.curvature < MOST_CURVATURE


@inline
def _fields(first: Vector, second: Vector, shift: int) -> Vector:
    """32 bits of each word of two bins, from bit `shift`, which is at most 32."""
    low = reinterpret(reinterpret(first, np.uint64) >> shift, np.int32)
    return where(lane_numbers(PAIR) & 1 == 0, low, reinterpret(second << 32 - shift, np.int32))


class _Bounder(NamedTuple):
    """A sweep's constants, in the units of its 32-bit fields."""

    g_shift: int
    g_mask: int
    g0: Vector
    h_shift: int
    h_mask: int
    h0: Vector
    count_mask: int
    count0: Vector
    count_limit: int
    least_left: float  # of the hessians and L2, where there are no rows
    least_whole: float
    mean: float
    error: float  # of a squared excess
    factor: float  # that makes a bound a score


@inline
def _bounder(rules: SplitRules, sweep: Sweep) -> _Bounder:
    node, g0, hc0 = sweep.node, sweep.g0, sweep.hc0
    units, form, fewest = rules.units, node.format, rules.tree.min_rows
    g_shift = min(32, form.g_shift + max(0, units.g_bits - 30))
    h_dropped = max(0, bits_for(node.hc >> units.count_bits | 1) - 31)
    h_shift, h_error = form.h_shift + h_dropped, 2.0 if h_dropped else 0.0
    g_mask, h_mask = -1 << max(0, form.g_shift - g_shift), form.h_mask >> h_shift
    g_scale, h_scale = (1 << form.g_shift) / (1 << g_shift), 1 / (1 << h_dropped)
    mean = node.g * g_scale / (node.curvature * h_scale)
    error = 2 + 2 * h_error * abs(mean) + ROUNDING * abs(node.g * g_scale)
    return _Bounder(
        g_shift,
        g_mask,
        _fields(g0, g0, g_shift) & g_mask,
        h_shift,
        h_mask,
        _fields(hc0, hc0, h_shift) & h_mask,
        form.count_mask,
        # With this offset, one signed comparison tests a count against both ends of its range.
        (_fields(hc0, hc0, 0) & form.count_mask) + (fewest - 2**31),
        node.count - 2 * fewest - 2**31,
        units.l2 * h_scale - h_error,
        node.curvature * h_scale * (1 - ROUNDING) - 2 * h_error,
        mean,
        error * error / EPSILON,
        (1 + 2 * EPSILON) * (h_scale / g_scale) * (h_scale / g_scale),
    )


@inline
def _bounds_at(own: _Bounder, sweep: Sweep, i: int, end: int) -> tuple[Vector, Vector]:
    """At cell `i` and the next bin, unless that is the end; and which cuts leave too few rows."""
    j = min(i + TILE_LANES, end - TILE_LANES)
    hc, next_hc = load(sweep.hcs, i, 8), load(sweep.hcs, j, 8)
    g = (_fields(load(sweep.gs, i, 8), load(sweep.gs, j, 8), own.g_shift) & own.g_mask) - own.g0
    h = (_fields(hc, next_hc, own.h_shift) & own.h_mask) - own.h0
    left = convert(h, np.float32) + own.least_left
    excess = convert(g, np.float32) - left * own.mean
    bounds = (excess * excess + own.error) / max(left * (own.least_whole - left), 2.0**-40)
    return bounds, (_fields(hc, next_hc, 0) & own.count_mask) - own.count0 > own.count_limit


@inline
def _higher_bits(pairs: Vector) -> Vector:
    """For each feature. Floats that are not negative are in the order of their bits."""
    bits = reinterpret(pairs, np.int64)
    return max(bits >> 32, bits & 0xFFFFFFFF)


@inline
def bound_runs(
    rules: SplitRules, sweep: Sweep, first: int, end: int, run: int, out: Float32s
) -> tuple[Vector, float]:
    """Bound each `run` cells from `first` to `end`.

    Returns each feature's highest bound, and the factor that makes a bound a score.
    """
    own, run_end = _bounder(rules, sweep), first + run
    top = of_run = splat(np.float32(0), PAIR)
    for i in range(first, end, PAIR):
        bounds, is_barred = _bounds_at(own, sweep, i, end)
        of_run = max(where(is_barred, 0.0, bounds), of_run)
        if i + PAIR >= min(run_end, end):
            store(out, 0, of_run)
            top, of_run = max(of_run, top), splat(np.float32(0), PAIR)
            out, run_end = out[PAIR:], run_end + run
    tops = reinterpret(convert(_higher_bits(top), np.int32), np.float32)
    return convert(tops, np.float64), own.factor


@inline
def drawn_cuts(scan: NumberScan, sweep: Sweep, first: int, end: int) -> Vector:
    """Each feature's best cut after noise, or 0. Beside noise, a bound serves as a score."""
    own, top, jitter = _bounder(scan.rules, sweep), splat(np.float32(0), PAIR), scan.jitter
    loudness, noise = sweep.loudness / own.factor, scan.paired_noise[2 * sweep.noise_at :]
    tags = convert(CUT_MASK - first // TILE_LANES - (lane_numbers(PAIR) & 1), np.int32)
    for i in range(first, end, PAIR):
        bounds, is_barred = _bounds_at(own, sweep, i, end)
        heard = bounds + load(noise, 2 * i, PAIR) * (bounds * jitter + loudness)
        ranked = reinterpret(reinterpret(heard, np.int32) & ~CUT_MASK | tags, np.float32)
        top, tags = max(where(is_barred, 0.0, ranked), top), tags - 2
    bits = _higher_bits(top)
    return where(bits > 0, min(~bits & CUT_MASK, end // TILE_LANES - 1), 0)


@inline
def _among(lanes: int) -> Vector:
    return (splat(lanes, 8) >> lane_numbers(8)) & 1 != 0


@inline
def highest(scores: Vector, wanted: int) -> float:
    return largest(where(_among(wanted), scores, 0.0))


@inline
def runs_reaching(bounds: Float32s, n_runs: int, floor: float, wanted: int) -> int:
    """A bit for each run in which the bound of a wanted feature reaches its `floor`."""
    short = convert(where(_among(wanted), max(floor, 2.0**-126), np.inf), np.float32)
    floors, found = interleave(short, short), 0
    for run in range(n_runs):
        found |= (lane_bits(load(bounds, run * PAIR, PAIR) >= floors) != 0) << run
    return found
