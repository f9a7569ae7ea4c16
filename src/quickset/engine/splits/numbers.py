"""Finding the best split in one panel of a node's histogram, for eight features at a time."""

from collections.abc import Callable
from functools import cache

import numpy as np

from quickset.data.binning.panels import TILE_LANES
from quickset.engine.histograms.layout import (
    as_sums,
    decoded,
    histogram_of,
    own_histogram,
    planes_of,
)
from quickset.engine.splits.scores import (
    POSITION_MASK,
    as_floats,
    beats,
    leaves_enough_rows,
    left_is_heavier,
    rounded,
)
from quickset.engine.state import NOISE_MASK, NONE, Engine, Node, Panel, Search, Split
from quickset.engine.sums import fetch_ahead
from quickset.runtime.hashing import mix
from quickset.runtime.jit.intrinsics import call
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.memory import Int64s
from quickset.runtime.jit.vector_math import exact_float
from quickset.runtime.jit.vectors import (
    Vector,
    lane_bits,
    lane_numbers,
    load,
    reinterpret,
    splat,
    store,
    where,
)

TRIM = 8 * TILE_LANES
Score = Callable[..., Vector]


@inline
def can_split(engine: Engine, node: Node) -> bool:
    return node.depth < engine.rules.max_depth and node.count >= 2 * engine.rules.min_rows


@inline
def is_allowed(search: Search, position: int, feature: int) -> bool:
    return not len(search.allowed) or search.allowed[position * len(search.features) + feature] > 0


@inline
def found_at(search: Search, position: int, place: int) -> Split:
    return search.found[position * (len(search.panels) + len(search.presorted)) + place]


@inline
def _subtract(engine: Engine, node: Node, panel: Panel, sibling: Int64s, out: Int64s) -> None:
    """The node's slot still holds its parent's histogram."""
    kept, parent = histogram_of(engine.search, node, panel), engine.tree.nodes[node.parent]
    if parent.format.n_planes == node.format.n_planes:
        for i in range(0, node.format.n_planes * panel.n_cells, 8):
            fetch_ahead(kept, i)
            store(out, i, load(kept, i, 8) - load(sibling, i, 8))
        return
    g_shift, h_shift = node.format.g_shift, node.format.h_shift
    for i in range(0, panel.n_cells, 8):
        g, h, count = decoded(parent, load(kept, i, 8), load(kept, panel.n_cells + i, 8))
        store(out, i, (g << g_shift) + (h << h_shift | count) - load(sibling, i, 8))


@kernel
def scan(engine: Engine, pair: int, thread: int) -> None:
    """Finish one panel of a job's two histograms, and search both."""
    search, steps, nodes = engine.search, engine.steps, engine.tree.nodes
    job_index, place = pair // len(search.panels), pair % len(search.panels)
    job, panel = search.jobs[job_index], search.panels[place]
    built = histogram_of(search, nodes[job.built], panel)
    if job.skips_store:
        built = own_histogram(engine, thread)
    for side in range(1 if job.derived == NONE else 2):
        node, position = nodes[job.derived if side else job.built], 2 * job_index + side
        histogram = built if job.skips_store else histogram_of(search, node, panel)
        best = found_at(search, position, place)
        best.score = 0.0
        if not can_split(engine, node):
            continue
        if side:
            _subtract(engine, node, panel, built, histogram)
        call(steps.scan_numbers, engine, panel, node, histogram, position, best)
        if panel.has_categories:
            call(steps.scan_categories, engine, panel, node, histogram, position, best, thread)


@inline
def _wanted_lanes(search: Search, position: int, features: Int64s) -> tuple[int, Vector]:
    """A bit for each of a tile's ordered features that the node may use, and their directions."""
    wanted, signs = 0, splat(0.0, 8)
    for lane in range(min(TILE_LANES, len(features))):
        feature = search.features[features[lane]]
        if not feature.is_category and is_allowed(search, position, features[lane]):
            wanted |= 1 << lane
            signs = where(lane_numbers(8) == lane, float(feature.direction), signs)
    return wanted, signs


@inline
def _worth_scanning(
    engine: Engine, node: Node, hcs: Int64s, start: int, stop: int, hc0: Vector, wanted: int
) -> tuple[int, int]:
    """A tile's cells, less those at each end where no wanted lane leaves enough rows a side."""
    fewest, mask = engine.rules.min_rows, node.format.count_mask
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
def _settle(engine: Engine, panel: Panel, node: Node, cells: Int64s, best: Split) -> None:
    """Fill in the winner's sums and cut. `cells` starts at its missing bin."""
    gs, hcs, ws = planes_of(node, panel, cells)
    at, skipped = best.cut * TILE_LANES, 1 - best.missing_left
    best.g, best.hc = as_sums(engine, node, gs[at] - skipped * gs[0], hcs[at] - skipped * hcs[0])
    best.w = ws[at] - skipped * ws[0]
    if hcs[0] == 0:
        best.missing_left = left_is_heavier(engine, node, best.hc)
    if hcs[at] & node.format.count_mask == node.count:
        best.cut = engine.search.features[best.feature].n_bins - 1
    elif engine.rules.midway:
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
        engine: Engine, panel: Panel, node: Node, histogram: Int64s, position: int, best: Split
    ) -> None:
        search, units, rules = engine.search, engine.units, engine.rules
        gs, hcs, ws = planes_of(node, panel, histogram)
        noise = rules.noise[mix(node.key, panel.first_cell) & NOISE_MASK if is_noisy else 0 :]
        loudness, best_cell = rules.split_noise * units.noise_gain / node.curvature, 0
        for tile in range(len(panel.tile_starts) - 1):
            start, stop = panel.tile_starts[tile], panel.tile_starts[tile + 1]
            features = panel.features[tile * TILE_LANES :]
            wanted, signs = _wanted_lanes(search, position, features)
            missing_hc = load(hcs, start, 8)
            for missing_left in range(2):
                if missing_left:
                    wanted &= lane_bits(missing_hc != 0)
                if not wanted:
                    break
                skipped = missing_left - 1
                g0, hc0 = load(gs, start, 8) & skipped, missing_hc & skipped
                first, end = _worth_scanning(engine, node, hcs, start, stop, hc0, wanted)
                w0 = load(ws, start, 8) & skipped
                tag = splat(POSITION_MASK + 1 - (first - start) // TILE_LANES, 8)
                top = top_score = splat(0.0, 8)
                for i in range(first, end, TILE_LANES):
                    g, h, count = decoded(node, load(gs, i, 8) - g0, load(hcs, i, 8) - hc0)
                    w = exact_float(load(ws, i, 8) - w0)
                    scores = heard = score_of(units, node, exact_float(g), exact_float(h), w, signs)
                    is_valid = leaves_enough_rows(engine, node, count)
                    if is_noisy:
                        is_valid &= scores > 0.0
                        shake = load(noise, i & NOISE_MASK, 8)
                        heard = scores + shake * (scores * rules.split_jitter + loudness)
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
            _settle(engine, panel, node, histogram[best_cell:], best)
            g1, h1, w1 = as_floats(units, splat(best.g, 1), splat(best.hc, 1), splat(best.w, 1))
            best.gain = score_of(units, node, g1, h1, w1, splat(0.0, 1))[0]

    return scan_numbers
