"""Finding the best split in one panel of a node's histogram, for eight features at a time."""

from collections.abc import Callable
from functools import cache

import numpy as np

from quickset.data.binning.panels import TILE_LANES
from quickset.engine.batch import is_allowed
from quickset.engine.histograms.layout import as_sums, decoded_lanes, planes_of
from quickset.engine.noise import NOISE_MASK
from quickset.engine.panels import Panel
from quickset.engine.splits.bounds import (
    BOUNDS_SIZE,
    CUT_MASK,
    MOST_RUNS,
    RUN_CELLS,
    bound_runs,
    bounding_pays,
    drawn_cuts,
    highest,
    runs_reaching,
)
from quickset.engine.splits.scores import (
    POSITION_MASK,
    Score,
    SplitRules,
    as_floats,
    beats,
    leaves_enough_rows,
    left_is_heavier,
    limited_score,
    plain_score,
    rounded,
)
from quickset.engine.splits.sweep import NumberScan, Sweep
from quickset.engine.tree import Node, Split
from quickset.runtime.hashing import mix
from quickset.runtime.jit.intrinsics import stack_array
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.lookups import count_ones
from quickset.runtime.jit.memory import Int64s
from quickset.runtime.jit.vector_math import exact_float
from quickset.runtime.jit.vectors import (
    Vector,
    lane_bits,
    lane_numbers,
    load,
    reinterpret,
    splat,
    where,
)

TRIM = 8 * TILE_LANES


Pair = tuple[Vector, Vector]


@inline
def _wanted_lanes(rules: SplitRules, position: int, features: Int64s) -> tuple[int, Vector]:
    """A bit for each of a tile's ordered features that the node may use, and their directions."""
    wanted, signs = 0, splat(0.0, 8)
    for lane in range(min(TILE_LANES, len(features))):
        index = features[lane]
        if not rules.features[index].is_category and is_allowed(rules.batch, position, index):
            wanted |= 1 << lane
            signs = where(lane_numbers(8) == lane, float(rules.directions[index]), signs)
    return wanted, signs


@inline
def _worth_scanning(rules: SplitRules, sweep: Sweep, wanted: int) -> tuple[int, int]:
    """A tile's cells, less those at each end where no wanted lane leaves enough rows a side."""
    node, hcs, hc0 = sweep.node, sweep.hcs, sweep.hc0
    fewest, mask, first, stop = rules.tree.min_rows, node.format.count_mask, TILE_LANES, len(hcs)
    while stop - TRIM > first:
        if lane_bits((load(hcs, stop - TRIM, 8) - hc0) & mask <= node.count - fewest) & wanted:
            break
        stop -= TRIM
    while first + TRIM < stop:
        if lane_bits((load(hcs, first + TRIM, 8) - hc0) & mask >= fewest) & wanted:
            break
        first += TRIM
    return first, stop


@inline
def _settle(rules: SplitRules, panel: Panel, node: Node, cells: Int64s, best: Split) -> None:
    """Fill in the winner's sums and cut. `cells` starts at its missing bin."""
    gs, hcs, ws = planes_of(node, panel, cells)
    at, skipped = best.cut * TILE_LANES, 1 - best.missing_left
    best.g, best.hc = as_sums(
        rules.units, node, gs[at] - skipped * gs[0], hcs[at] - skipped * hcs[0]
    )
    best.w = ws[at] - skipped * ws[0]
    if hcs[0] == 0:
        best.missing_left = left_is_heavier(rules, node, best.hc)
    if hcs[at] & node.format.count_mask == node.count:
        best.cut = rules.features[best.feature].n_bins - 1
    elif rules.midway:
        last_empty = best.cut
        while hcs[(last_empty + 1) * TILE_LANES] == hcs[at]:
            last_empty += 1
        best.cut = (best.cut + last_empty) >> 1


def _cut_ranker(score_of: Score, is_noisy: bool) -> Callable[..., Pair]:
    @inline
    def rank_cuts(scan: NumberScan, sweep: Sweep, begin: int, end: int, tops: Pair) -> Pair:
        """Raise each lane's highest rank, which ends in its cut, and the true score there."""
        rules, node, (top, top_score) = scan.rules, sweep.node, tops
        tag = splat(POSITION_MASK + 1 - begin // TILE_LANES, 8)
        for i in range(begin, end, TILE_LANES):
            first, second = load(sweep.gs, i, 8) - sweep.g0, load(sweep.hcs, i, 8) - sweep.hc0
            g, h, count = decoded_lanes(node, first, second)
            w = exact_float(load(sweep.ws, i, 8) - sweep.w0)
            scores = heard = score_of(
                rules.units, node, exact_float(g), exact_float(h), w, sweep.signs
            )
            is_valid = leaves_enough_rows(rules, node, count)
            if is_noisy:
                is_valid &= scores > 0.0
                shake = load(scan.noise, sweep.noise_at + (i & NOISE_MASK), 8)
                heard = scores + shake * (scores * scan.jitter + sweep.loudness)
            tag -= 1
            ranked = (reinterpret(heard, np.int64) & ~POSITION_MASK) | tag
            ranked_score = where(is_valid, reinterpret(ranked, np.float64), 0.0)
            if is_noisy:
                top_score = where(ranked_score > top, scores, top_score)
            top = max(ranked_score, top)
        return top, top_score if is_noisy else top

    return rank_cuts


def _sweeper(score_of: Score, is_noisy: bool) -> Callable[..., Pair]:
    rank_cuts = _cut_ranker(score_of, is_noisy)

    @inline
    def rank_all(scan: NumberScan, sweep: Sweep, wanted: int, to_beat: float) -> Pair:
        first, end = _worth_scanning(scan.rules, sweep, wanted)
        return rank_cuts(scan, sweep, first, end, (splat(0.0, 8), splat(0.0, 8)))

    @inline
    def rank_drawn(scan: NumberScan, sweep: Sweep, wanted: int, to_beat: float) -> Pair:
        first, end = _worth_scanning(scan.rules, sweep, wanted)
        cells, size, n_runs = splat(first, 8), end - first, 1
        if bounding_pays(sweep, size) and end <= CUT_MASK * TILE_LANES:
            cells = max(drawn_cuts(scan, sweep, first, end) * TILE_LANES, first)
            size = n_runs = TILE_LANES
        tops = splat(0.0, 8), splat(0.0, 8)
        for lane in range(n_runs):
            tops = rank_cuts(scan, sweep, cells[lane], cells[lane] + size, tops)
        return tops

    @inline
    def rank_promising(scan: NumberScan, sweep: Sweep, wanted: int, to_beat: float) -> Pair:
        """The run of cuts with the highest bound, and then any whose bound reaches its score."""
        first, end = _worth_scanning(scan.rules, sweep, wanted)
        bounds, tops = stack_array(BOUNDS_SIZE, np.float32), (splat(0.0, 8), splat(0.0, 8))
        run, factor, n_runs, waiting, done = end - first, 1.0, 0, 1, 0
        if bounding_pays(sweep, run):
            run = RUN_CELLS * ((end - first - 1) // (RUN_CELLS * MOST_RUNS) + 1)
            highs, factor = bound_runs(scan.rules, sweep, first, end, run, bounds)
            n_runs, floor = (
                (end - first - 1) // run + 1,
                max(highest(highs, wanted), to_beat / factor),
            )
            waiting = runs_reaching(bounds, n_runs, floor, wanted)
        while waiting:
            begin = first + run * count_ones(~waiting & (waiting - 1))
            tops = rank_cuts(scan, sweep, begin, min(begin + run, end), tops)
            done, waiting = done | waiting & -waiting, waiting & (waiting - 1)
            if not waiting:
                floor = max(highest(tops[0], wanted), to_beat) / factor
                waiting = runs_reaching(bounds, n_runs, floor, wanted) & ~done
        return tops

    if is_noisy:
        return rank_drawn if score_of is plain_score else rank_all
    return rank_promising if score_of in (plain_score, limited_score) else rank_all


@cache
def number_scanner(score_of: Score, is_noisy: bool) -> Kernel:
    """With noise, each feature offers a cut drawn from its better ones instead of its best.

    Features then compete on those cuts' true scores, which takes away the luck that comes of
    having many cuts to choose from.
    """
    best_cuts = _sweeper(score_of, is_noisy)

    @kernel
    def scan_numbers(
        scan: NumberScan, panel: Panel, node: Node, histogram: Int64s, position: int, best: Split
    ) -> None:
        rules, units, best_cell = scan.rules, scan.rules.units, 0
        noise_at = mix(node.key, panel.first_cell) if is_noisy else 0
        loudness = scan.loudness * units.noise_gain / node.curvature
        for tile in range(len(panel.tile_starts) - 1):
            start, stop = panel.tile_starts[tile], panel.tile_starts[tile + 1]
            features = panel.features[tile * TILE_LANES :]
            gs, hcs, ws = planes_of(node, panel, histogram[start:])
            wanted, signs = _wanted_lanes(rules, position, features)
            for missing_left in range(2):
                if missing_left:
                    wanted &= lane_bits(load(hcs, 0, 8) != 0)
                if not wanted:
                    break
                skipped = missing_left - 1
                g0, hc0, w0 = (
                    load(gs, 0, 8) & skipped,
                    load(hcs, 0, 8) & skipped,
                    load(ws, 0, 8) & skipped,
                )
                sweep = Sweep(
                    node, gs, hcs[: stop - start], ws, g0, hc0, w0, signs,
                    (noise_at + start) & NOISE_MASK, loudness,
                )  # fmt: skip
                top, offered = best_cuts(scan, sweep, wanted, best.score)
                contenders = wanted & lane_bits(offered >= best.score)
                for lane in range(TILE_LANES if contenders else 0):
                    score = rounded(offered[lane])
                    if contenders >> lane & 1 and beats(score, features[lane], best):
                        best.score, best.feature = score, features[lane]
                        best.cut = ~reinterpret(top[lane], np.int64) & POSITION_MASK
                        best.missing_left, best_cell = missing_left, start + lane
        if best.score > 0:
            _settle(rules, panel, node, histogram[best_cell:], best)
            g1, h1, w1 = as_floats(units, splat(best.g, 1), splat(best.hc, 1), splat(best.w, 1))
            best.gain = score_of(units, node, g1, h1, w1, splat(0.0, 1))[0]

    return scan_numbers
