"""Finding the best split in one panel of a node's histogram, for eight features at a time."""

from functools import cache

import numpy as np

from quickset.data.binning.panels import TILE_LANES
from quickset.engine.backend import TreeParams
from quickset.engine.batch import is_allowed
from quickset.engine.histograms.layout import as_sums, decoded_lanes, planes_of
from quickset.engine.noise import NOISE_MASK, noise_table
from quickset.engine.panels import Panel
from quickset.engine.splits.scores import (
    POSITION_MASK,
    Score,
    SplitRules,
    as_floats,
    beats,
    leaves_enough_rows,
    left_is_heavier,
    rounded,
)
from quickset.engine.tree import Node, Split
from quickset.runtime.hashing import mix
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.memory import Float64s, Int64s, Struct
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


class NumberScan(Struct):
    rules: SplitRules
    noise: Float64s
    loudness: float  # `SplitRegularization.noise`
    jitter: float


def make_number_scan(rules: SplitRules, params: TreeParams) -> NumberScan:
    given = params.regularization
    return NumberScan(rules=rules, noise=noise_table(), loudness=given.noise, jitter=given.jitter)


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
def _worth_scanning(
    rules: SplitRules, node: Node, hcs: Int64s, start: int, stop: int, hc0: Vector, wanted: int
) -> tuple[int, int]:
    """A tile's cells, less those at each end where no wanted lane leaves enough rows a side."""
    fewest, mask = rules.tree.min_rows, node.format.count_mask
    first = start + TILE_LANES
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


@cache
def number_scanner(score_of: Score, is_noisy: bool) -> Kernel:
    """With noise, each feature offers a cut drawn from its better ones instead of its best.

    Features then compete on those cuts' true scores, which takes away the luck that comes of
    having many cuts to choose from.
    """

    @kernel
    def scan_numbers(
        scan: NumberScan, panel: Panel, node: Node, histogram: Int64s, position: int, best: Split
    ) -> None:
        rules, units = scan.rules, scan.rules.units
        gs, hcs, ws = planes_of(node, panel, histogram)
        noise = scan.noise[mix(node.key, panel.first_cell) & NOISE_MASK if is_noisy else 0 :]
        loudness, best_cell = scan.loudness * units.noise_gain / node.curvature, 0
        for tile in range(len(panel.tile_starts) - 1):
            start, stop = panel.tile_starts[tile], panel.tile_starts[tile + 1]
            features = panel.features[tile * TILE_LANES :]
            wanted, signs = _wanted_lanes(rules, position, features)
            missing_hc = load(hcs, start, 8)
            for missing_left in range(2):
                if missing_left:
                    wanted &= lane_bits(missing_hc != 0)
                if not wanted:
                    break
                skipped = missing_left - 1
                g0, hc0 = load(gs, start, 8) & skipped, missing_hc & skipped
                first, end = _worth_scanning(rules, node, hcs, start, stop, hc0, wanted)
                w0 = load(ws, start, 8) & skipped
                tag = splat(POSITION_MASK + 1 - (first - start) // TILE_LANES, 8)
                top = top_score = splat(0.0, 8)
                for i in range(first, end, TILE_LANES):
                    g, h, count = decoded_lanes(node, load(gs, i, 8) - g0, load(hcs, i, 8) - hc0)
                    w = exact_float(load(ws, i, 8) - w0)
                    scores = heard = score_of(units, node, exact_float(g), exact_float(h), w, signs)
                    is_valid = leaves_enough_rows(rules, node, count)
                    if is_noisy:
                        is_valid &= scores > 0.0
                        shake = load(noise, i & NOISE_MASK, 8)
                        heard = scores + shake * (scores * scan.jitter + loudness)
                    tag -= 1
                    ranked = (reinterpret(heard, np.int64) & ~POSITION_MASK) | tag
                    ranked_score = where(is_valid, reinterpret(ranked, np.float64), 0.0)
                    if is_noisy:
                        top_score = where(ranked_score > top, scores, top_score)
                    top = max(ranked_score, top)
                offered = top_score if is_noisy else top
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
